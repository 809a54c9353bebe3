#include "heap/blocks.h"

#include <string.h>

#define PEEK(place) atomic_load_explicit(&(place), memory_order_relaxed)
#define POKE(place, value) atomic_store_explicit(&(place), (value), memory_order_release)

_Static_assert((int)FL_MAX_BLOCKS <= (int)FL_PAGE_LARGE_BLOCKS, "every block may be a large one");

_Atomic uint64_t fl_filter[FL_FILTER_PLACES / 64];

void fl_clear_filter(void)
{
    for (size_t i = 0; i < FL_FILTER_PLACES / 64; i++)
        if (PEEK(fl_filter[i]))
            POKE(fl_filter[i], 0);
}

static void count_in_filter(struct fl_heap *heap, uint64_t address, int change)
{
    size_t place = fl_filter_place(address);
    uint8_t *count = &heap->ledger.filter_counts[place];
    if (*count == UINT8_MAX) /* which it then stays at */
        return;
    *count += change;
    uint64_t bit = UINT64_C(1) << place % 64, word = PEEK(fl_filter[place / 64]);
    POKE(fl_filter[place / 64], *count ? word | bit : word & ~bit);
}

static uint16_t take_number(struct fl_numbers *numbers)
{
    if (numbers->spare_count)
        return numbers->spare[--numbers->spare_count];
    return numbers->highest + 1 < FL_MAX_BLOCKS ? (uint16_t)++numbers->highest : 0;
}

static void return_number(struct fl_numbers *numbers, uint16_t number)
{
    numbers->spare[numbers->spare_count++] = number;
}

static _Atomic uint32_t *bucket_of(struct fl_heap *heap, uint64_t address, uint32_t *tag)
{
    uint64_t hash = fl_mix(0, address);
    *tag = (uint32_t)(hash >> 48) << 16;
    return heap->ledger.buckets[(hash >> 32) % FL_BUCKETS];
}

struct fl_block *fl_find_block(struct fl_heap *heap, uint64_t address)
{
    uint32_t tag;
    _Atomic uint32_t *bucket = bucket_of(heap, address, &tag);
    for (int i = 0; i < FL_BUCKET_PLACES; i++) {
        uint32_t number = PEEK(bucket[i]) ^ tag;
        if (number && number < FL_MAX_BLOCKS &&
            PEEK(heap->ledger.blocks[number].address) == address)
            return &heap->ledger.blocks[number];
    }
    return NULL;
}

/* Turns the block's entry on or off. False if its bucket is full. */
static bool index_block(struct fl_heap *heap, uint64_t address, uint16_t number, bool on)
{
    uint32_t tag;
    _Atomic uint32_t *bucket = bucket_of(heap, address, &tag);
    for (int i = 0; i < FL_BUCKET_PLACES; i++) {
        if (PEEK(bucket[i]) == (on ? 0 : tag | number)) {
            POKE(bucket[i], on ? tag | number : 0);
            count_in_filter(heap, address, on ? 1 : -1);
            return true;
        }
    }
    return false;
}

uint32_t fl_find_mapping(const struct fl_heap *heap, uint64_t address)
{
    uint32_t low = 0, high = heap->ledger.mapping_count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        const struct fl_block *block = &heap->ledger.blocks[heap->ledger.mappings[middle]];
        if (block->address + block->size > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void index_mapping(struct fl_heap *heap, uint64_t address, uint16_t number, bool on)
{
    uint32_t place = fl_find_mapping(heap, address), after = heap->ledger.mapping_count - place;
    uint16_t *at = &heap->ledger.mappings[place];
    if (on) {
        memmove(at + 1, at, after * sizeof *at);
        *at = number;
    } else {
        memmove(at, at + 1, (after - 1) * sizeof *at);
    }
    POKE(heap->ledger.mapping_count, place + after + (on ? 1 : -1));
}

static void publish_large(struct fl_heap *heap, const struct fl_block *block, uint32_t site)
{
    struct fl_large_block *entry = &heap->page->large[block->large - 1];
    uint32_t serial = PEEK(entry->serial);
    POKE(entry->serial, serial + 1);
    atomic_thread_fence(memory_order_release);
    entry->site = site;
    entry->address = PEEK(block->address);
    entry->size = block->size;
    entry->weight = block->weight;
    entry->born = block->born;
    POKE(entry->serial, serial + 2);
    POKE(heap->page->large_count, heap->ledger.large_numbers.highest);
}

static void count_block(struct fl_heap *heap, const struct fl_block *block, int64_t sign)
{
    if (!block->site) {
        heap->ledger.reservation_count += sign;
        return;
    }
    struct fl_heap_page *page = heap->page;
    struct fl_page_site *site = &page->sites[block->site];
    fl_keep_peak_of(heap, site);
    uint64_t blocks =
        block->weight == block->size ? 1 : (block->weight + block->size / 2) / block->size;
    POKE(site->bytes, PEEK(site->bytes) + sign * (int64_t)block->weight);
    POKE(site->blocks, PEEK(site->blocks) + sign * (int64_t)blocks);
    if (block->large)
        publish_large(heap, block, sign > 0 ? block->site : 0);
    else
        POKE(site->small_bytes, PEEK(site->small_bytes) + sign * (int64_t)block->weight);
    heap->ledger.total += sign * (int64_t)block->weight;
    if (site->kind == FL_HEAP_PYTHON)
        POKE(heap->ledger.object_bytes,
             PEEK(heap->ledger.object_bytes) + sign * (int64_t)block->weight);
    POKE(page->changes, PEEK(page->changes) + 1);
}

void fl_add_block(struct fl_heap *heap, const struct fl_block *block)
{
    struct fl_ledger *ledger = &heap->ledger;
    uint64_t address = PEEK(block->address);
    uint16_t number = take_number(&ledger->block_numbers);
    if (number && !block->mapped && !index_block(heap, address, number, true)) {
        return_number(&ledger->block_numbers, number);
        number = 0;
    }
    if (!number) {
        heap->page->dropped++;
        return;
    }
    if (block->mapped)
        index_mapping(heap, address, number, true);
    struct fl_block *kept = &ledger->blocks[number];
    POKE(kept->freed, 0);
    POKE(kept->address, address);
    kept->size = block->size;
    kept->weight = block->weight;
    kept->born = block->born;
    kept->route = block->route;
    kept->site = block->site;
    kept->kind = (uint8_t)heap->page->sites[block->site].kind;
    kept->mapped = block->mapped;
    kept->moving = false;
    kept->large =
        kept->site && kept->size >= FL_LARGE_BLOCK ? take_number(&ledger->large_numbers) : 0;
    count_block(heap, kept, 1);
    fl_count_on_route(heap, kept->route, 1);
}

void fl_detach_block(struct fl_heap *heap, struct fl_block *block)
{
    index_block(heap, PEEK(block->address), (uint16_t)(block - heap->ledger.blocks), false);
    block->moving = true;
}

void fl_drop_block(struct fl_heap *heap, struct fl_block *block)
{
    uint16_t number = (uint16_t)(block - heap->ledger.blocks);
    if (block->mapped)
        index_mapping(heap, block->address, number, false);
    else if (!block->moving)
        fl_detach_block(heap, block);
    count_block(heap, block, -1);
    fl_count_on_route(heap, block->route, -1);
    if (block->large)
        return_number(&heap->ledger.large_numbers, block->large);
    POKE(block->address, 0);
    return_number(&heap->ledger.block_numbers, number);
}

void fl_reweigh_block(struct fl_heap *heap, struct fl_block *block, uint64_t weight)
{
    count_block(heap, block, -1);
    block->weight = weight;
    count_block(heap, block, 1);
}

void fl_sweep_freed(struct fl_heap *heap)
{
    heap->has_freed = false;
    for (uint32_t i = 1; i <= heap->ledger.block_numbers.highest; i++) {
        struct fl_block *block = &heap->ledger.blocks[i];
        if (block->address && block->freed == block->address)
            fl_drop_block(heap, block);
    }
}
