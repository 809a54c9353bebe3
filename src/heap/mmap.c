/* Mappings that take memory: anonymous ones, and shared memory. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "heap/next.h"
#include "heap/samples.h"

enum {
    KEEPS_OLD_RANGE = 4, /* MREMAP_DONTUNMAP, which older headers lack */
    PAGE_PRESENT = 63,   /* bits of /proc/PID/pagemap */
    PAGE_OF_FILE = 61,
};

static uint64_t whole_pages(uint64_t size)
{
    uint64_t page = (uint64_t)getpagesize();
    return (size + page - 1) & -page;
}

/* The kernel refuses any other range, and leaves it mapped. */
static bool is_valid(const void *address, size_t size)
{
    uint64_t start = (uintptr_t)address;
    return start == whole_pages(start) && size && !((start | size) >> 56);
}

static bool is_shared_memory(int fd)
{
    int saved_errno = errno;
    struct stat file;
    struct statfs system;
    bool shared = fstatfs(fd, &system) == 0 && system.f_type == TMPFS_MAGIC &&
                  fstat(fd, &file) == 0 && S_ISREG(file.st_mode);
    errno = saved_errno;
    return shared;
}

/* `fd` is -1 unless the mapping counts only if that is shared memory. */
static void consider(struct fl_block *sample, enum fl_heap_kind kind, int fd,
                     struct fl_origin origin)
{
    sample->mapped = true;
    sample->weight = fl_weigh_request(sample->size);
    if (sample->weight && (fd < 0 || is_shared_memory(fd)) && fl_wants_sample(sample->weight))
        fl_record_sample(sample, kind, origin, NULL);
}

static void reserve(uint64_t address, uint64_t size)
{
    if (size >= FL_HEAP_PERIOD && fl_wants_sample(size))
        fl_note_reservation(address, size);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
FL_EXPORTED void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    struct fl_origin origin = FL_ORIGIN;
    if (!fl_find_next() || fl_maps_for_others(origin.caller))
        return fl_next.mmap(address, size, protection, flags, fd, offset);
    if (flags & MAP_FIXED && is_valid(address, size))
        fl_note_unmap((uintptr_t)address, whole_pages(size), true, NULL);
    void *memory = fl_next.mmap(address, size, protection, flags, fd, offset);
    if (memory == MAP_FAILED || !memory || flags & MAP_HUGETLB)
        return memory;
    struct fl_block sample = { .address = (uintptr_t)memory, .size = whole_pages(size) };
    bool anonymous = flags & MAP_ANONYMOUS, writable = protection & PROT_WRITE;
    if (writable && flags & MAP_SHARED)
        consider(&sample, FL_HEAP_SHARED, anonymous ? -1 : fd, origin);
    else if (writable && anonymous)
        consider(&sample, FL_HEAP_MMAP, -1, origin);
    else if (anonymous && !(flags & MAP_SHARED))
        reserve(sample.address, sample.size);
    return memory;
}

FL_EXPORTED __typeof__(mmap64) mmap64 __attribute__((alias("mmap")));

/* Before the call: after it, another thread may be given the same addresses. */
FL_EXPORTED int munmap(void *address, size_t size)
{
    if (fl_find_next() && is_valid(address, size))
        fl_note_unmap((uintptr_t)address, whole_pages(size), true, NULL);
    return fl_next.munmap(address, size);
}

/* Known only if its first page is present. */
static bool is_private_memory(const void *address)
{
    int saved_errno = errno;
    uint64_t entry = 0;
    long fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        syscall(SYS_pread64, fd, &entry, sizeof entry,
                (uintptr_t)address / (uint64_t)getpagesize() * sizeof entry);
        syscall(SYS_close, fd);
    }
    errno = saved_errno;
    return entry >> PAGE_PRESENT & 1 && !(entry >> PAGE_OF_FILE & 1);
}

static void follow(const struct fl_block *former, uint64_t address, uint64_t size, bool grew,
                   struct fl_origin origin)
{
    if (!former->site) {
        reserve(address, size);
        return;
    }
    struct fl_block sample = { .address = address,
                               .size = size,
                               .weight = size,
                               .site = grew ? 0 : former->site,
                               .mapped = true };
    if (!grew && former->weight != former->size)
        sample.weight = (uint64_t)((double)former->weight * (double)size / (double)former->size);
    if (fl_wants_sample(sample.weight))
        fl_record_sample(&sample, former->kind, origin, NULL);
}

FL_EXPORTED void *mremap(void *address, size_t size, size_t new_size, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    void *target = flags & (MREMAP_FIXED | KEEPS_OLD_RANGE) ? va_arg(rest, void *) : NULL;
    va_end(rest);
    struct fl_origin origin = FL_ORIGIN;
    if (!fl_find_next() || fl_maps_for_others(origin.caller) || !is_valid(address, size))
        return fl_next.mremap(address, size, new_size, flags, target);
    struct fl_block former;
    fl_note_unmap((uintptr_t)address, whole_pages(size), new_size < size, &former);
    void *memory = fl_next.mremap(address, size, new_size, flags, target);
    if (memory != MAP_FAILED && flags & MREMAP_FIXED)
        fl_note_unmap((uintptr_t)memory, whole_pages(new_size), false, NULL);
    if (former.size && memory == MAP_FAILED)
        follow(&former, (uintptr_t)address, whole_pages(size), false, origin);
    else if (former.size)
        follow(&former, (uintptr_t)memory, whole_pages(new_size), new_size > size, origin);
    else if (memory != MAP_FAILED && new_size >= FL_HEAP_PERIOD && is_private_memory(memory))
        consider(&(struct fl_block){ .address = (uintptr_t)memory, .size = whole_pages(new_size) },
                 FL_HEAP_MMAP, -1, origin); /* it was too small to be sampled */
    return memory;
}

/* Reserved addresses belong to the line that makes them writable. */
FL_EXPORTED int mprotect(void *address, size_t size, int protection)
{
    struct fl_origin origin = FL_ORIGIN;
    fl_find_next();
    int result = fl_next.mprotect(address, size, protection);
    if (result || !(protection & PROT_WRITE))
        return result;
    uint64_t at = (uintptr_t)address, end = at + whole_pages(size);
    for (uint64_t part = end - at; part && fl_take_reserved(&at, &part); part = end - at) {
        consider(&(struct fl_block){ .address = at, .size = part }, FL_HEAP_MMAP, -1, origin);
        at += part;
    }
    return result;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
