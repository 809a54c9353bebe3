/* The table of live samples, and their sums in the page. All need the lock, unless they say not. */
#ifndef FL_HEAP_BLOCKS_H
#define FL_HEAP_BLOCKS_H
#include "heap/state.h"

/* A bit for each place that a sample's address falls on, so that most frees look no further. */
extern FL_HIDDEN _Atomic uint64_t fl_filter[FL_FILTER_PLACES / 64];

/* Neighbours in the heap are neighbours here, which spares the cache. */
static inline size_t fl_filter_place(uint64_t address)
{
    return ((address >> 5) + (address >> 23)) % FL_FILTER_PLACES;
}

static inline bool fl_may_be_sampled(uint64_t address)
{
    size_t place = fl_filter_place(address);
    return atomic_load_explicit(&fl_filter[place / 64], memory_order_relaxed) >> place % 64 & 1;
}

void fl_clear_filter(void);

/* NULL if malloc's block at this address was not sampled. Needs no lock. */
struct fl_block *fl_find_block(struct fl_heap *heap, uint64_t address);
/* The place in `mappings` of the first that ends after this address. */
uint32_t fl_find_mapping(const struct fl_heap *heap, uint64_t address);
/* Adds a copy, unless there is no room. */
void fl_add_block(struct fl_heap *heap, const struct fl_block *block);
void fl_drop_block(struct fl_heap *heap, struct fl_block *block);
/* Its address may be given out again, but it counts until it is dropped. */
void fl_detach_block(struct fl_heap *heap, struct fl_block *block);
void fl_reweigh_block(struct fl_heap *heap, struct fl_block *block, uint64_t weight);
void fl_sweep_freed(struct fl_heap *heap);

static inline uint32_t fl_block_count(const struct fl_heap *heap)
{
    return heap->ledger.block_numbers.highest - heap->ledger.block_numbers.spare_count;
}

/* peak.c */
/* Before a site changes. */
void fl_keep_peak_of(const struct fl_heap *heap, struct fl_page_site *site);
/* Before this part of a block goes, while it is still mapped. Memory can only have been at a peak
 * if it is about to fall. */
void fl_before_release(struct fl_heap *heap, const struct fl_block *block, uint64_t address,
                       uint64_t size, bool falls);

/* thinning.c */
/* Makes room if need be. False if this sample is left out; if not, its weight may have risen. */
bool fl_admit_block(struct fl_heap *heap, struct fl_block *block);

/* sites.c */
/* Where a request came from, as far as is known without unwinding. */
struct fl_origin {
    const void *caller, *frame;
};
#define FL_ORIGIN ((struct fl_origin){ __builtin_return_address(0), __builtin_dwarf_cfa() })

/* Fills in the block's site and route, from the calling thread, which is busy. True if it has
 * taken the lock, which it must not have before. */
bool fl_lock_with_site(struct fl_heap *heap, struct fl_block *block, enum fl_heap_kind kind,
                       struct fl_origin origin);
/* `change` is 1 or -1. */
void fl_count_on_route(struct fl_heap *heap, uint32_t route, int change);
#endif
