#include "probe/nvtx_out.h"

#include <dlfcn.h>
#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.h"
#include "probe/nvtx_abi.h"
#include "probe/probe.h"

enum {
    MOST_SLOTS = 16,
};

/* A positive state is the thread that is introducing us to the tool. */
enum {
    UNTRIED = 0,
    READY = -1,
    UNUSABLE = -2,
};

static _Atomic pid_t state;
static fl_nvtx_function slots[FL_NVTX_MODULES][MOST_SLOTS];
static void *domain;

/* Tools expect every module of a client, even those that it never calls. */
static int slots_of(int module, fl_nvtx_function ***table, unsigned *count)
{
    static const unsigned counts[FL_NVTX_MODULES] = {
        [FL_NVTX_CORE] = FL_NVTX_CORE_SLOTS,
        [FL_NVTX_CUDA] = FL_NVTX_CUDA_SLOTS,
        [FL_NVTX_OPENCL] = FL_NVTX_OPENCL_SLOTS,
        [FL_NVTX_CUDA_RUNTIME] = FL_NVTX_CUDA_RUNTIME_SLOTS,
        [FL_NVTX_DOMAINS] = FL_NVTX_DOMAIN_SLOTS,
        [FL_NVTX_SYNC] = FL_NVTX_SYNC_SLOTS,
    };
    static fl_nvtx_function *addresses[FL_NVTX_MODULES][MOST_SLOTS + 1];

    if (module < FL_NVTX_CORE || module >= FL_NVTX_MODULES)
        return 0;
    for (unsigned slot = 1; slot < counts[module]; slot++)
        addresses[module][slot] = &slots[module][slot];
    if (table)
        *table = addresses[module];
    if (count)
        *count = counts[module];
    return 1;
}

static void ignore_version(uint32_t version)
{
    (void)version;
}

static const void *exports(uint32_t which)
{
    /* Not const, as a tool may count on the writable tables of NVIDIA's client. */
    static struct fl_nvtx_modules modules = { sizeof modules, slots_of };
    static struct fl_nvtx_versions versions = { sizeof versions, FL_NVTX_VERSION, 0,
                                                ignore_version };

    if (which == FL_NVTX_EXPORT_MODULES)
        return &modules;
    return which == FL_NVTX_EXPORT_VERSIONS ? &versions : NULL;
}

/* Read at every call: a tool may fill or empty a slot when it starts or stops collecting. */
static fl_nvtx_function in_slot(enum fl_nvtx_domain_slot slot)
{
    return __atomic_load_n(&slots[FL_NVTX_DOMAINS][slot], __ATOMIC_RELAXED);
}

static bool names_our_library(const char *path)
{
    const char *slash = strrchr(path, '/');
    return fl_starts_with(slash ? slash + 1 : path, "libfloodline-nvtx");
}

static const char *tool_path(void)
{
    const char *path = secure_getenv(FL_NVTX_VARIABLE);
    if (!path || !*path || names_our_library(path))
        return NULL;
    char *target = realpath(path, NULL);
    bool links_to_ours = target && names_our_library(target);
    free(target);
    return links_to_ours ? NULL : path;
}

bool fl_nvtx_tool_named(void)
{
    int saved = errno;
    bool named = tool_path() != NULL;
    errno = saved;
    return named;
}

static fl_nvtx_entry find_entry(void)
{
    const char *path = tool_path();
    if (!path)
        return NULL;
    void *library = dlopen(path, RTLD_LAZY);
    void *entry = library ? dlsym(library, FL_NVTX_ENTRY) : NULL;
    if (!entry) {
        if (library)
            dlclose(library);
        dlerror(); /* or the job would find our failure there */
    }
    return (fl_nvtx_entry)entry;
}

static bool introduce(fl_nvtx_entry entry)
{
    if (!entry || !entry(exports))
        return false;
    void *(*create)(const char *) = (void *(*)(const char *))in_slot(FL_NVTX_CREATE_DOMAIN_NARROW);
    if (create)
        domain = create(FL_NVTX_DOMAIN);
    return true;
}

/* pthread_once would hang if the tool itself began a scope while it starts. */
static void load_once(void)
{
    pid_t self = (pid_t)syscall(SYS_gettid);
    pid_t seen = atomic_load(&state);
    if (seen == UNTRIED) {
        /* Before the claim, as a thread that waits for us may hold the loader's lock. */
        fl_nvtx_entry entry = find_entry();
        if (atomic_compare_exchange_strong(&state, &seen, self))
            atomic_store(&state, introduce(entry) ? READY : UNUSABLE);
    }
    while ((seen = atomic_load(&state)) > 0 && seen != self) {
        bool lost_in_fork = syscall(SYS_tgkill, getpid(), seen, 0) != 0 && errno == ESRCH;
        if (lost_in_fork)
            atomic_compare_exchange_strong(&state, &seen, UNUSABLE);
        sched_yield();
    }
}

bool fl_nvtx_load_tool(void)
{
    if (atomic_load(&state) >= UNTRIED) {
        int saved = errno;
        load_once();
        errno = saved;
    }
    return atomic_load(&state) == READY;
}

static struct fl_nvtx_attributes attributes_of(const char *text)
{
    return (struct fl_nvtx_attributes){
        .version = FL_NVTX_VERSION,
        .size = sizeof(struct fl_nvtx_attributes),
        .message_type = FL_NVTX_NARROW,
        .message = text ? text : "",
    };
}

void fl_nvtx_push(const char *name)
{
    int (*push)(void *, const void *) = (int (*)(void *, const void *))in_slot(FL_NVTX_DOMAIN_PUSH);
    struct fl_nvtx_attributes attributes = attributes_of(name);
    int saved = errno;
    if (push)
        push(domain, &attributes);
    errno = saved;
}

void fl_nvtx_pop(void)
{
    int (*pop)(void *) = (int (*)(void *))in_slot(FL_NVTX_DOMAIN_POP);
    int saved = errno;
    if (pop)
        pop(domain);
    errno = saved;
}

uint64_t fl_nvtx_start(const char *name)
{
    uint64_t (*start)(void *, const void *) =
        (uint64_t(*)(void *, const void *))in_slot(FL_NVTX_DOMAIN_START);
    struct fl_nvtx_attributes attributes = attributes_of(name);
    int saved = errno;
    uint64_t range = start ? start(domain, &attributes) : 0;
    errno = saved;
    return range;
}

void fl_nvtx_end(uint64_t range)
{
    void (*end)(void *, uint64_t) = (void (*)(void *, uint64_t))in_slot(FL_NVTX_DOMAIN_END);
    int saved = errno;
    if (end)
        end(domain, range);
    errno = saved;
}

void fl_nvtx_mark(const char *text)
{
    void (*mark)(void *, const void *) =
        (void (*)(void *, const void *))in_slot(FL_NVTX_DOMAIN_MARK);
    struct fl_nvtx_attributes attributes = attributes_of(text);
    int saved = errno;
    if (mark)
        mark(domain, &attributes);
    errno = saved;
}
