#include "heap/next.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/array.h"

struct code {
    uintptr_t start, size;
};

static _Atomic bool found;
static struct code allocator, mappers[8];

void *fl_map_directly(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (void *)syscall(SYS_mmap, address, size, (long)protection, (long)flags, (long)fd,
                           offset);
}

static int unmap_directly(void *address, size_t size)
{
    return (int)syscall(SYS_munmap, address, size);
}

static void *remap_directly(void *address, size_t size, size_t new_size, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    void *target = va_arg(rest, void *);
    va_end(rest);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (void *)syscall(SYS_mremap, address, size, new_size, (long)flags, target);
}

static int protect_directly(void *address, size_t size, int protection)
{
    return (int)syscall(SYS_mprotect, address, size, (long)protection);
}

static void free_at_start(void *block)
{
    if (block && fl_find_next())
        fl_next.free(block);
}

struct fl_next fl_next = {
    .free = free_at_start,
    .mmap = fl_map_directly,
    .munmap = unmap_directly,
    .mremap = remap_directly,
    .mprotect = protect_directly,
};

static bool holds(struct code code, const void *address)
{
    return (uintptr_t)address - code.start < code.size;
}

static int note_module(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)size;
    size_t *count = context;
    const char *slash = strrchr(module->dlpi_name, '/');
    bool is_mapper = slash && (strstr(slash, "malloc") || strstr(slash, "libfloodline"));
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        struct code code = { module->dlpi_addr + segment->p_vaddr, segment->p_memsz };
        /* libc calls malloc on the job's behalf, as in strdup. */
        if (holds(code, fl_next.malloc) && !(slash && strstr(slash, "/libc.")))
            allocator = code;
        else if (is_mapper && *count < FL_COUNT(mappers))
            mappers[(*count)++] = code;
    }
    return 0;
}

#define FIND(name) fl_next.name = dlsym(RTLD_NEXT, #name)

static __attribute__((noinline)) void find_all(void)
{
    FIND(malloc);
    FIND(free);
    FIND(calloc);
    FIND(realloc);
    FIND(posix_memalign);
    FIND(aligned_alloc);
    FIND(memalign);
    FIND(valloc);
    FIND(pvalloc);
    FIND(mmap);
    FIND(munmap);
    FIND(mremap);
    FIND(mprotect);
    FIND(execv);
    FIND(execvp);
    FIND(execve);
    FIND(execvpe);
    FIND(posix_spawn);
    FIND(posix_spawnp);
#ifdef __x86_64__
    /* Before glibc 2.36, dlsym finds the old version, which runs any file through the shell. */
    if (fl_next.posix_spawn == dlvsym(RTLD_NEXT, "posix_spawn", "GLIBC_2.2.5")) {
        fl_next.posix_spawn = dlvsym(RTLD_NEXT, "posix_spawn", "GLIBC_2.15");
        fl_next.posix_spawnp = dlvsym(RTLD_NEXT, "posix_spawnp", "GLIBC_2.15");
    }
#endif
    if (!fl_is_sanitised()) /* whose stand-ins for libc may not be ready yet */
        dl_iterate_phdr(note_module, &(size_t){ 0 });
}

bool fl_find_next(void)
{
    if (found)
        return true;
    if (fl_heap_thread.resolving)
        return false;
    int saved_errno = errno;
    fl_heap_thread.resolving = true;
    find_all();
    found = true;
    fl_heap_thread.resolving = false;
    errno = saved_errno;
    return true;
}

bool fl_is_in_allocator(const void *code)
{
    return holds(allocator, code);
}

bool fl_maps_for_others(const void *code)
{
    for (size_t i = 0; i < FL_COUNT(mappers); i++)
        if (holds(mappers[i], code))
            return true;
    return fl_is_in_allocator(code);
}
