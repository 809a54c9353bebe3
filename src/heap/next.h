/* The functions that ours stand in front of: libc's, or a preloaded allocator's. */
#ifndef FL_HEAP_NEXT_H
#define FL_HEAP_NEXT_H
#include <spawn.h>
#include <sys/types.h>

#include "heap/state.h"

struct fl_next {
    void *(*malloc)(size_t);
    void (*free)(void *); /* may be called before fl_find_next */
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    int (*posix_memalign)(void **, size_t, size_t);
    void *(*aligned_alloc)(size_t, size_t);
    void *(*memalign)(size_t, size_t);
    void *(*valloc)(size_t);
    void *(*pvalloc)(size_t);

    /* So may these. */
    void *(*mmap)(void *, size_t, int, int, int, off_t);
    int (*munmap)(void *, size_t);
    void *(*mremap)(void *, size_t, size_t, int, ...);
    int (*mprotect)(void *, size_t, int);

    int (*execv)(const char *, char *const *);
    int (*execvp)(const char *, char *const *);
    int (*execve)(const char *, char *const *, char *const *);
    int (*execvpe)(const char *, char *const *, char *const *);
    __typeof__(posix_spawn) *posix_spawn, *posix_spawnp;
};
extern FL_HIDDEN struct fl_next fl_next;

/* False while this thread is looking them up: the loader then does without memory. */
bool fl_find_next(void);
/* Whether this code is part of the next malloc, whose own requests must not count twice. */
bool fl_is_in_allocator(const void *code);
/* Likewise for mappings, of which ours and those of any other allocator are left out too. */
bool fl_maps_for_others(const void *code);
/* False if the program, or a library loaded before ours, has a malloc that does not call ours. */
bool fl_malloc_is_ours(void);
void *fl_map_directly(void *address, size_t size, int protection, int flags, int fd, off_t offset);
#endif
