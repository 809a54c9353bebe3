#include "heap/python_guest.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "heap/next.h"
#include "heap/own_space.h"
#include "heap/python_objects.h"

enum stage {
    ABSENT,
    EXAMINING,
    PRESENT
};

enum {
    MOST_NAPS = 1000 /* of a millisecond */
};

struct fl_python_api fl_python_api;

static _Atomic enum stage stage;
static struct fl_python_runtime runtime;
static _Atomic bool distrusted;
/* The state of the thread that has begun to shut Python down, or 0. */
static const _Atomic uint64_t *finaliser;
static _Atomic int visitors, naps;
static void (*plain_free)(void *);

static bool read_own(void *context, uint64_t address, void *out, size_t size)
{
    (void)context;
    memcpy(out, fl_python_pointer(address), size);
    return true;
}

static const struct fl_space own_space = { .read = read_own };

const struct fl_python_runtime *fl_own_python(void)
{
    return stage == PRESENT ? &runtime : NULL;
}

struct fl_export fl_python_export(const char *name)
{
    return fl_exports_find(&own_space, &runtime.exports, name);
}

static bool is_doomed(uint64_t thread)
{
    uint64_t survivor = *finaliser;
    return survivor && survivor != thread;
}

/* Python frees the states of daemon threads while they run. It says so first, so what was read
 * before it has said so is sound. Nothing is unmapped meanwhile, as freeing waits for visitors. */
static bool read_unless_doomed(void *context, uint64_t address, void *out, size_t size)
{
    const struct fl_python_visit *visit = context;
    if (distrusted)
        fl_forget_readable(address, size);
    if (!fl_was_readable(address, size))
        return false;
    read_own(NULL, address, out, size);
    atomic_thread_fence(memory_order_acquire);
    return !is_doomed(visit->thread);
}

bool fl_python_visit_begin(struct fl_python_visit *visit)
{
    if (stage != PRESENT)
        return false;
    fl_keep_watching_arenas();
    visitors++;
    visit->thread = (uintptr_t)fl_python_api.this_thread();
    visit->space = (struct fl_space){ read_unless_doomed, visit };
    visit->view = (struct fl_python_view){ &visit->space, &runtime.layout };
    if (visit->thread && !is_doomed(visit->thread))
        return true;
    fl_python_visit_end();
    return false;
}

void fl_python_visit_end(void)
{
    visitors--;
}

static __attribute__((noinline)) void nap_while_visited(void)
{
    int saved_errno = errno;
    struct timespec nap = fl_timespec(FL_MILLISECOND);
    /* Not libc's, in which a thread may be cancelled. */
    for (; visitors > 0 && naps < MOST_NAPS; naps++)
        syscall(SYS_nanosleep, &nap, NULL);
    errno = saved_errno;
}

void fl_python_await_visitors(void)
{
    if (*finaliser && visitors)
        nap_while_visited();
}

static void free_after_visitors(void *block)
{
    fl_python_await_visitors();
    plain_free(block);
}

#define FIND(member, name)                                                                         \
    (fl_python_api.member = fl_python_pointer(fl_python_export(name).address))

static bool find_api(void)
{
    return FIND(this_thread, "PyGILState_GetThisThreadState") &&
           FIND(newest_interpreter, "PyInterpreterState_Head") &&
           FIND(main_interpreter, "PyInterpreterState_Main") &&
           FIND(allocator_name, "_PyMem_GetCurrentAllocatorName") &&
           FIND(get_allocator, "PyMem_GetAllocator") && FIND(set_allocator, "PyMem_SetAllocator") &&
           FIND(get_arena_allocator, "PyObject_GetArenaAllocator") &&
           FIND(set_arena_allocator, "PyObject_SetArenaAllocator");
}

void fl_python_notice(uint64_t header)
{
    struct fl_python_runtime found;
    if (stage != ABSENT || fl_python_recognise(&own_space, header, &found) != 0 ||
        !fl_find_next() ||
        !atomic_compare_exchange_strong(&stage, &(enum stage){ ABSENT }, EXAMINING))
        return;
    runtime = found;
    if (!find_api())
        return;
    finaliser = fl_python_pointer(runtime.address + runtime.layout.roots.finalizing);
    plain_free = fl_next.free;
    __atomic_store_n(&fl_next.free, free_after_visitors, __ATOMIC_SEQ_CST);
    stage = PRESENT;
    fl_watch_arenas();
}

void fl_python_pin(void)
{
    static _Atomic bool pinned;
    Dl_info library;
    if (stage != PRESENT || pinned)
        return;
    int saved_errno = errno;
    /* The program itself stays anyway. */
    if (dladdr(fl_python_pointer(runtime.address), &library) &&
        runtime.exports.bias != _r_debug.r_map->l_addr)
        dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    pinned = true;
    errno = saved_errno;
}

void fl_distrust_python(void)
{
    distrusted = true;
}

static int notice_module(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size, (void)context;
    for (size_t i = 0; i < module->dlpi_phnum; i++)
        if (module->dlpi_phdr[i].p_type == PT_LOAD && module->dlpi_phdr[i].p_offset == 0)
            fl_python_notice(module->dlpi_addr + module->dlpi_phdr[i].p_vaddr);
    return stage != ABSENT;
}

static void forget_other_threads(void)
{
    visitors = 0;
}

static __attribute__((constructor)) void look_for_python(void)
{
    if (!fl_heap_is_on())
        return;
    pthread_atfork(NULL, NULL, forget_other_threads);
    dl_iterate_phdr(notice_module, NULL);
}
