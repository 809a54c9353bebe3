#include "heap/own_space.h"

#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/array.h"
#include "heap/interposed.h"
#include "heap/python_guest.h"

enum {
    SMALLEST_PAGE = 4096,
    DEEPEST_KNOWN_STACK = 1 << 20,
    MOST_MODULES = 16384
};

extern void *__libc_stack_end;

/* glibc 2.35's struct dl_find_object, with room to spare. */
struct found_object {
    uint64_t flags, start, end;
    const struct link_map *map;
    uint64_t rest[16];
};

static int (*find_object)(uint64_t address, struct found_object *found);
static _Atomic uint32_t generation;

/* The thread's own stack is readable from `low` to `high`, and does not reach down to `floor`. */
static __thread __attribute__((tls_model("initial-exec"))) struct {
    uint64_t floor, low, high;
} thread_stack;

static const void *pointer(uint64_t address)
{
    return (const void *)address; // NOLINT(performance-no-int-to-ptr)
}

static uint64_t page_of(uint64_t address)
{
    return address & -(uint64_t)SMALLEST_PAGE;
}

/* The kernel fetches the mask before it rejects the request. No sandbox forbids this call, as some
 * do process_vm_readv, and it also fails where a truncated file would give SIGBUS. */
static bool is_readable(uint64_t page)
{
    int saved = errno;
    bool readable =
        page && syscall(SYS_rt_sigprocmask, -1, page, NULL, sizeof(uint64_t)) && errno == EINVAL;
    errno = saved;
    return readable;
}

/* A thread's descriptor is at the top of its stack, except for the first thread's. */
static void learn_thread_stack(uint64_t here)
{
    if (!thread_stack.high) {
        bool first = syscall(SYS_gettid) == getpid();
        uint64_t top = first ? (uint64_t)__libc_stack_end : pthread_self();
        thread_stack.low = page_of(top);
        atomic_signal_fence(memory_order_release);
        thread_stack.high = page_of(top) + SMALLEST_PAGE;
    }
    if (here <= thread_stack.floor || thread_stack.high - here > DEEPEST_KNOWN_STACK)
        return;
    /* Upwards, since a read beneath the first thread's stack would make it grow. */
    for (uint64_t page = here; page < thread_stack.low; page += SMALLEST_PAGE) {
        if (!is_readable(page)) {
            thread_stack.floor = page;
            return;
        }
    }
    thread_stack.low = here;
}

void fl_own_space_open(struct fl_own_space *own)
{
    uint64_t here = page_of((uint64_t)__builtin_frame_address(0));
    if (!thread_stack.high || here < thread_stack.low)
        learn_thread_stack(here);
    bool at_home = here >= thread_stack.low && here < thread_stack.high;
    own->stack_start = here;
    own->stack_reach = (at_home ? thread_stack.high - here : SMALLEST_PAGE) - sizeof(uint64_t) + 1;
    own->page_count = 0;
}

static _Atomic uint64_t *place_of_page(uint64_t page)
{
    static _Atomic uint64_t readable_pages[2048];
    return &readable_pages[page / SMALLEST_PAGE % FL_COUNT(readable_pages)];
}

bool fl_was_readable(uint64_t address, size_t size)
{
    for (uint64_t page = page_of(address); page < address + size; page += SMALLEST_PAGE) {
        _Atomic uint64_t *place = place_of_page(page);
        if (page && atomic_load_explicit(place, memory_order_relaxed) == page)
            continue;
        if (!is_readable(page))
            return false;
        atomic_store_explicit(place, page, memory_order_relaxed);
    }
    return true;
}

void fl_forget_readable(uint64_t address, size_t size)
{
    for (uint64_t page = page_of(address); page < address + size; page += SMALLEST_PAGE)
        atomic_store_explicit(place_of_page(page), 0, memory_order_relaxed);
}

static bool vouch_for_page(struct fl_own_space *own, uint64_t page)
{
    for (size_t i = 0; i < own->page_count && i < FL_COUNT(own->pages); i++)
        if (own->pages[i] == page)
            return true;
    if (!is_readable(page))
        return false;
    own->pages[own->page_count++ % FL_COUNT(own->pages)] = page;
    return true;
}

__attribute__((noinline)) static bool read_anywhere(struct fl_own_space *own, uint64_t address,
                                                    void *out, size_t size)
{
    if (address + size < address)
        return false;
    for (uint64_t page = page_of(address); page < address + size; page += SMALLEST_PAGE)
        if (!vouch_for_page(own, page))
            return false;
    memcpy(out, pointer(address), size);
    return true;
}

bool fl_own_read(void *context, uint64_t address, void *out, size_t size)
{
    struct fl_own_space *own = context;
    if (size != sizeof(uint64_t) || address - own->stack_start >= own->stack_reach)
        return read_anywhere(own, address, out, size);
    memcpy(out, pointer(address), sizeof(uint64_t));
    return true;
}

static bool holds(const struct fl_space *space, uint64_t header, uint64_t address,
                  struct fl_image *image)
{
    return fl_read_image(space, header, image) && address >= image->start && address < image->end;
}

static uint64_t program_header(void)
{
    return page_of(getauxval(AT_PHDR));
}

/* Reads the loader's list as a debugger would. dl_iterate_phdr takes a lock, which a thread that
 * waits for us may hold, or one that a fork has left behind. */
static bool search_modules(const struct fl_space *space, uint64_t address,
                           struct fl_own_module *module)
{
    struct link_map map = { .l_next = _r_debug.r_map }, nearest = { 0 };
    for (int i = 0; i < MOST_MODULES && map.l_next; i++) {
        if (!space->read(space->context, (uint64_t)map.l_next, &map, sizeof map))
            break;
        if (map.l_addr <= address && map.l_addr > nearest.l_addr)
            nearest = map;
    }
    module->name = nearest.l_name;
    return holds(space, nearest.l_addr, address, &module->image);
}

bool fl_find_own_module(struct fl_own_space *own, uint64_t address, struct fl_own_module *module)
{
    const struct fl_space space = { fl_own_read, own };
    struct found_object found;
    if (!find_object) {
        if (search_modules(&space, address, module))
            return true;
    } else if (!find_object(address, &found)) {
        module->name = found.map->l_name;
        if (holds(&space, found.start, address, &module->image) ||
            holds(&space, found.map->l_addr, address, &module->image))
            return true;
    }
    /* A program that is loaded at a fixed address has no bias to find its header by. */
    module->name = "";
    return holds(&space, program_header(), address, &module->image);
}

static char *append_hex(char *text, uint64_t number)
{
    for (int shift = (63 - __builtin_clzll(number | 1)) & ~3; shift >= 0; shift -= 4)
        *text++ = "0123456789abcdef"[number >> shift & 15];
    *text = 0;
    return text;
}

static bool read_link(const char *link, char path[static PATH_MAX])
{
    static const char deleted[] = " (deleted)";
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    if (length <= 0)
        return false;
    path[length] = 0;
    ssize_t kept = length - (ssize_t)strlen(deleted);
    if (kept > 0 && !strcmp(path + kept, deleted))
        path[kept] = 0;
    return true;
}

/* Only the kernel knows what a relative name meant: the working folder may have changed since. */
static bool ask_kernel_for_path(const struct fl_image *image, char path[static PATH_MAX])
{
    char link[64];
    uint64_t page = getauxval(AT_PAGESZ);
    char *end = append_hex(stpcpy(link, "/proc/self/map_files/"), image->start);
    append_hex(stpcpy(end, "-"), (image->first_end + page - 1) & -page);
    return read_link(link, path);
}

static void guess_path(const char *name, char path[static PATH_MAX])
{
    if (!*name) {
        if (read_link("/proc/thread-self/exe", path))
            return;
        name = pointer(getauxval(AT_EXECFN));
    }
    size_t length = 0;
    if (*name != '/' && syscall(SYS_getcwd, path, PATH_MAX - 1) > 0)
        length = stpcpy(path + strlen(path), "/") - path;
    *stpncpy(path + length, name, strnlen(name, PATH_MAX - 1 - length)) = 0;
}

void fl_own_module_path(const struct fl_own_module *module, char path[static PATH_MAX])
{
    int saved = errno;
    if (module->image.start == getauxval(AT_SYSINFO_EHDR))
        stpcpy(path, "[vdso]");
    else if (*module->name == '/' || !ask_kernel_for_path(&module->image, path))
        guess_path(module->name, path);
    errno = saved;
}

uint32_t fl_own_generation(void)
{
    return atomic_load_explicit(&generation, memory_order_relaxed);
}

FL_EXPORTED int dlclose(void *handle)
{
    static void *_Atomic next;
    fl_python_pin();
    int result = ((int (*)(void *))fl_next_function(&next, "dlclose"))(handle);
    generation++;
    return result;
}

__attribute__((constructor)) static void choose_module_search(void)
{
    int saved = errno;
    find_object = (__typeof__(find_object))dlsym(RTLD_DEFAULT, "_dl_find_object");
    if (!find_object)
        dlerror();
    errno = saved;
}
