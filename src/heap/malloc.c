/* The malloc family. Most calls only count down, or look at one bit, and jump to the next. */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

#include "heap/next.h"
#include "heap/samples.h"

#define FAST static inline __attribute__((always_inline))
#define SLOW static __attribute__((noinline))

/* A thread's first request is never usual, so `fl_next` is known to any that is. */
FAST bool is_usual(size_t size)
{
    if (__builtin_expect(size >= fl_heap_thread.countdown, 0))
        return false;
    fl_heap_thread.countdown -= size;
    return true;
}

FAST bool may_be_sampled(const void *block)
{
    return __builtin_expect(fl_may_be_sampled((uintptr_t)block), 0);
}

static void *out_of_memory(void)
{
    errno = ENOMEM;
    return NULL;
}

static uint64_t weigh(const void *block, size_t size, struct fl_origin origin)
{
    uint64_t weight = fl_weigh_request(size);
    return weight && block && !fl_is_in_allocator(origin.caller) && fl_wants_sample(weight) ? weight
                                                                                            : 0;
}

/* The job may catch the failure, and then nothing else tells of it. */
static void note_refusal(size_t size)
{
    if (size < FL_HEAP_PERIOD || size > PTRDIFF_MAX || !fl_wants_sample(size))
        return;
    bool may_intern;
    struct fl_heap_page *page = fl_heap_seize_page(&may_intern);
    if (page)
        page->refused = (float)size;
    fl_heap_release_page();
}

static void *consider(void *block, size_t size, struct fl_origin origin)
{
    struct fl_heap_thread *thread = &fl_heap_thread;
    struct fl_block sample = { .address = (uintptr_t)block, .size = thread->object_size };
    enum fl_heap_kind kind = sample.size ? FL_HEAP_PYTHON : FL_HEAP_MALLOC;
    if (kind == FL_HEAP_PYTHON) {
        thread->object_size = 0;
        sample.weight = block && fl_wants_sample(thread->object_weight) ? thread->object_weight : 0;
    } else {
        sample.size = size;
        sample.weight = weigh(block, size, origin);
    }
    if (sample.weight)
        fl_record_sample(&sample, kind, origin, NULL);
    else if (!block && errno == ENOMEM)
        note_refusal(size);
    return block;
}

/* Each slow half is reached by a jump, so it has the return address of the call. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define ALLOCATOR(name, parameters, arguments, bytes)                                              \
    SLOW void *slow_##name parameters                                                              \
    {                                                                                              \
        return fl_find_next() ? consider(fl_next.name arguments, bytes, FL_ORIGIN)                 \
                              : out_of_memory();                                                   \
    }                                                                                              \
    FL_EXPORTED void *name parameters                                                              \
    {                                                                                              \
        return is_usual(bytes) ? fl_next.name arguments : slow_##name arguments;                   \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
ALLOCATOR(malloc, (size_t size), (size), size)
ALLOCATOR(calloc, (size_t count, size_t size), (count, size), (count) * (size))
ALLOCATOR(aligned_alloc, (size_t alignment, size_t size), (alignment, size), size)
ALLOCATOR(memalign, (size_t alignment, size_t size), (alignment, size), size)
ALLOCATOR(valloc, (size_t size), (size), size)
ALLOCATOR(pvalloc, (size_t size), (size), size)

SLOW int slow_posix_memalign(void **block, size_t alignment, size_t size)
{
    int error = fl_find_next() ? fl_next.posix_memalign(block, alignment, size) : ENOMEM;
    if (!error)
        consider(*block, size, FL_ORIGIN);
    else if (error == ENOMEM)
        note_refusal(size);
    return error;
}

FL_EXPORTED int posix_memalign(void **block, size_t alignment, size_t size)
{
    return is_usual(size) ? fl_next.posix_memalign(block, alignment, size)
                          : slow_posix_memalign(block, alignment, size);
}

SLOW void slow_free(void *block)
{
    if (block)
        fl_note_free((uintptr_t)block);
    fl_next.free(block);
}

FL_EXPORTED void free(void *block)
{
    if (may_be_sampled(block))
        slow_free(block);
    else
        fl_next.free(block);
}

/* A buffer belongs to the line that last made it larger. It counts all through the call, in which
 * a job is likely to be killed. */
SLOW void *slow_realloc(void *old, size_t size)
{
    if (!fl_find_next())
        return out_of_memory();
    struct fl_origin origin = FL_ORIGIN;
    uint64_t address = (uintptr_t)old;
    struct fl_block *former = old && may_be_sampled(old) ? fl_begin_move(address, size) : NULL;
    void *block = fl_next.realloc(old, size);
    struct fl_block sample = { .address = (uintptr_t)block, .size = size };
    if (former && !block && size) {
        sample =
            (struct fl_block){ .address = address, .size = former->size, .weight = former->weight };
    } else {
        sample.weight = weigh(block, size, origin);
    }
    if (former && sample.size <= former->size)
        sample.site = former->site;
    if (sample.weight)
        fl_record_sample(&sample, FL_HEAP_MALLOC, origin, former);
    else if (former)
        fl_end_move(former);
    if (!block)
        note_refusal(size);
    return block;
}

FL_EXPORTED void *realloc(void *block, size_t size)
{
    return !may_be_sampled(block) && is_usual(size) ? fl_next.realloc(block, size)
                                                    : slow_realloc(block, size);
}

/* These call whichever realloc and free the program has. */
FL_EXPORTED void *reallocarray(void *block, size_t count, size_t size)
{
    size_t bytes;
    return __builtin_mul_overflow(count, size, &bytes) ? out_of_memory() : realloc(block, bytes);
}

FL_EXPORTED void free_sized(void *block, size_t size)
{
    (void)size;
    free(block);
}

FL_EXPORTED void free_aligned_sized(void *block, size_t alignment, size_t size)
{
    (void)alignment;
    free_sized(block, size);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

bool fl_malloc_is_ours(void)
{
    if (fl_heap_thread.drawn)
        return true;
    /* Addresses can't tell: the program's may be a stub for ours, or a wrapper around it. */
    void *(*volatile allocate)(size_t) = malloc;
    void (*volatile release)(void *) = free;
    release(allocate(1));
    return fl_heap_thread.drawn;
}
