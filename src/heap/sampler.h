/* What the heap sampler offers the other parts of its library. Nothing here changes errno. */
#ifndef FL_HEAP_SAMPLER_H
#define FL_HEAP_SAMPLER_H
#include <stdbool.h>

#include "recording/heap_page.h"

/* The mean bytes between samples. A block of this size or more is always recorded. */
enum {
    FL_HEAP_PERIOD = 256 << 10
};

/* Whether a recorder listens, and the sampler has not stepped aside. */
bool fl_heap_is_on(void);

/* The bytes up to the next sample, drawn at random. */
uint64_t fl_heap_draw_gap(uint64_t period);
/* The bytes that a block stands for if such a gap ended within it. */
uint64_t fl_heap_weight(size_t size, uint64_t period);
/* The next block that this thread gets from malloc or calloc is a sample of Python's small objects.
 * It counts as `weight / size` of them, until free or realloc. */
void fl_heap_expect_object(size_t size, uint64_t weight);
/* Ends that, and says whether there was such a block. */
bool fl_heap_object_came(void);
/* What this process's small objects are thought to hold. */
int64_t fl_heap_object_bytes(void);
/* While set, what this thread maps or allocates is FL_HEAP_ARENA. */
void fl_heap_expect_arena(bool expected);

/* For the handler of a fatal signal: the page, handed over now if need be, or NULL. `may_intern`
 * says whether the caller now has the tables to itself, until fl_heap_release_page. It has not if
 * the signal came from within the sampler. */
struct fl_heap_page *fl_heap_seize_page(bool *may_intern);
void fl_heap_release_page(void);
#endif
