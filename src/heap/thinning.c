/* Fits any heap into a fixed table. When it fills, the sites with the most samples keep only a
 * quota, each of more weight, so a small line is known as well in a huge heap as in a small one. */
#include "heap/blocks.h"

enum {
    FULL = FL_MAX_BLOCKS - 64, /* the rest is for mappings that are cut in two */
    THINNED = FL_MAX_BLOCKS * 3 / 4,
    FIRST_QUOTA = 4096,
    CERTAIN = 1 << 16,
};

/* What a sample of this site must weigh. Sites with too few for a quota are thinned last. */
static uint64_t least_weight(const struct fl_heap *heap, uint32_t site, uint32_t quota)
{
    if (quota == 1)
        return (uint64_t)heap->ledger.total / THINNED * 2;
    return (uint64_t)heap->page->sites[site].bytes / quota;
}

/* Each block's chance is added to a site's running sum, which starts at random, and the block that
 * takes it past a whole number stays. That is fair to each, and hardly moves the site's total. */
static void thin(struct fl_heap *heap, uint32_t quota)
{
    struct fl_ledger *ledger = &heap->ledger;
    for (uint32_t site = 1; site <= ledger->site_count; site++)
        ledger->owed[site] = (uint16_t)fl_random_bits();
    for (uint32_t i = 1; i <= ledger->block_numbers.highest; i++) {
        struct fl_block *block = &ledger->blocks[i];
        if (!block->address || !block->site || block->moving)
            continue;
        uint64_t least = least_weight(heap, block->site, quota);
        if (block->weight >= least)
            continue;
        uint32_t sum =
            ledger->owed[block->site] + (uint32_t)((double)block->weight / (double)least * CERTAIN);
        ledger->owed[block->site] = (uint16_t)sum;
        if (sum >= CERTAIN)
            fl_reweigh_block(heap, block, least);
        else
            fl_drop_block(heap, block);
    }
}

bool fl_admit_block(struct fl_heap *heap, struct fl_block *block)
{
    if (fl_block_count(heap) >= FULL) {
        for (uint32_t quota = FIRST_QUOTA; quota && fl_block_count(heap) > THINNED; quota /= 2)
            thin(heap, heap->ledger.quota = quota);
    } else if (fl_block_count(heap) < FIRST_QUOTA / 2) {
        heap->ledger.quota = 0;
    }
    if (!heap->ledger.quota || !block->site)
        return true;
    uint64_t least = least_weight(heap, block->site, heap->ledger.quota);
    if (block->weight >= least)
        return true;
    bool kept = fl_random_bits() % least < block->weight;
    block->weight = least;
    return kept;
}
