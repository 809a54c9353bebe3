#include "recorder/heap/heap_copy.h"

static int64_t sane(const _Atomic int64_t *figure)
{
    int64_t value = atomic_load_explicit(figure, memory_order_relaxed);
    return value > 0 && value < FL_MOST_BYTES ? value : 0;
}

static bool is_sane(uint64_t bytes)
{
    return bytes && bytes < (uint64_t)FL_MOST_BYTES;
}

static void copy_block(const struct fl_heap_sites *sites, const struct fl_large_block *shared,
                       struct fl_known_block *block)
{
    uint32_t serial = atomic_load_explicit(&shared->serial, memory_order_acquire);
    if (block->site && serial == block->serial)
        return;
    const volatile struct fl_large_block *entry = shared;
    uint32_t site = entry->site, born = entry->born;
    uint64_t address = entry->address, size = entry->size, weight = entry->weight;
    atomic_thread_fence(memory_order_acquire);
    bool whole = serial % 2 == 0 && atomic_load(&shared->serial) == serial;
    if (!whole || site >= sites->count || sites->items[site].kind == FL_HEAP_KINDS ||
        !is_sane(size) || !is_sane(weight)) {
        *block = (struct fl_known_block){ 0 };
        return;
    }
    *block = (struct fl_known_block){
        .address = address,
        .size = (int64_t)size,
        .weight = (int64_t)weight,
        .serial = serial,
        .born = born,
        .site = (uint16_t)site,
        .shared = sites->items[site].kind == FL_HEAP_SHARED,
    };
}

void fl_copy_blocks(const struct fl_heap_sites *sites, struct fl_known_blocks *blocks)
{
    uint32_t used = atomic_load_explicit(&sites->page->large_count, memory_order_acquire);
    size_t count = (size_t)fl_min(used, FL_PAGE_LARGE_BLOCKS);
    if (FL_RESERVE(blocks->items, blocks->capacity, count))
        while (blocks->count < count)
            blocks->items[blocks->count++] = (struct fl_known_block){ 0 };
    for (size_t place = 0; place < blocks->count; place++)
        copy_block(sites, &sites->page->large[place], &blocks->items[place]);
}

struct fl_block_reading *fl_copy_last_reading(const struct fl_heap_page *page, size_t places)
{
    struct fl_block_reading *reading =
        atomic_load(&page->has_last_readings) ? fl_block_reading_create(places) : NULL;
    if (!reading)
        return NULL;
    reading->done = reading->final = true;
    for (uint32_t place = 0; place < places; place++) {
        const volatile struct fl_last_reading *last = &page->last_readings[place];
        uint32_t serial = atomic_load(&page->last_readings[place].serial);
        struct fl_touched touched = { last->least, last->most };
        if (serial && touched.least >= 0 && touched.most >= touched.least)
            reading->blocks[reading->count++] = (struct fl_read_block){
                .touched = touched, .place = place, .serial = serial, .valid = true
            };
    }
    return reading;
}

void fl_copy_small(const struct fl_heap_sites *sites, struct fl_holding *holdings,
                   struct fl_look *look)
{
    for (size_t id = 0; id < sites->count; id++) {
        const struct fl_page_site *site = &sites->page->sites[id];
        enum fl_heap_kind kind = sites->items[id].kind;
        holdings[id] =
            (struct fl_holding){ .bytes = sane(&site->small_bytes), .blocks = sane(&site->blocks) };
        /* Python's small objects lie in its arenas. */
        if (kind != FL_HEAP_KINDS && kind != FL_HEAP_PYTHON)
            look->sides[kind == FL_HEAP_SHARED].small += holdings[id].bytes;
    }
}

void fl_add_blocks(const struct fl_known_blocks *blocks, struct fl_holding *holdings)
{
    for (size_t place = 0; place < blocks->count; place++) {
        const struct fl_known_block *block = &blocks->items[place];
        holdings[block->site].bytes += fl_block_blamed(block);
        holdings[block->site].untouched += block->weight - fl_block_blamed(block);
    }
}

static int64_t take_off(struct fl_holding *holding, int64_t untouched)
{
    untouched = fl_max(fl_min(untouched, holding->bytes), 0);
    holding->bytes -= untouched;
    holding->untouched += untouched;
    return untouched;
}

/* The sampler has done the same for the blocks that were freed. */
static void take_off_untouched(const struct fl_heap_sites *sites,
                               const struct fl_known_blocks *blocks, const struct fl_peak *peak,
                               struct fl_holding *holdings)
{
    for (size_t place = 0; place < blocks->count; place++) {
        const struct fl_known_block *block = &blocks->items[place];
        if (block->site && block->born != peak->serial)
            take_off(&holdings[block->site], block->weight - fl_block_blamed(block));
    }
    /* What the kernel's count has no room for was touched after the peak. */
    int64_t row[FL_HEAP_COLUMNS];
    fl_heap_sites_total(sites, holdings, row);
    int64_t excess = row[FL_HEAP_LIVE] - peak->most;
    for (size_t place = 0; place < blocks->count && excess > 0; place++) {
        const struct fl_known_block *block = &blocks->items[place];
        if (block->site && block->born != peak->serial)
            excess -= take_off(&holdings[block->site], fl_min(block->gain, excess));
    }
}

static struct fl_holding at_peak(const struct fl_page_site *site, uint32_t serial)
{
    struct fl_holding now = { .bytes = sane(&site->bytes), .blocks = sane(&site->blocks) };
    atomic_thread_fence(memory_order_acquire);
    if (atomic_load_explicit(&site->peak_serial, memory_order_acquire) != serial)
        return now;
    return (struct fl_holding){ .bytes = sane(&site->peak_bytes),
                                .blocks = sane(&site->peak_blocks) };
}

bool fl_copy_peak(const struct fl_heap_sites *sites, struct fl_heap_page *page,
                  const struct fl_known_blocks *blocks, struct fl_holding *holdings,
                  struct fl_peak *peak)
{
    if (!peak->serial || !atomic_load(&page->peak.bytes))
        return false;
    peak->time = atomic_load(&page->peak.time);
    for (size_t id = 0; id < sites->count; id++)
        holdings[id] = at_peak(&page->sites[id], peak->serial);
    take_off_untouched(sites, blocks, peak, holdings);
    if (atomic_load(&page->peak.serial) != peak->serial)
        return false;
    atomic_store(&page->peak.bytes, 0);
    return true;
}

int64_t fl_freed_since_peak(const struct fl_heap_sites *sites)
{
    const struct fl_heap_page *page = sites->page;
    uint32_t serial = atomic_load(&page->peak.serial);
    int64_t freed = 0;
    for (size_t id = 1; id < sites->count && atomic_load(&page->peak.bytes); id++)
        if (sites->items[id].kind != FL_HEAP_PYTHON && sites->items[id].kind != FL_HEAP_SHARED)
            freed +=
                fl_max(at_peak(&page->sites[id], serial).bytes - sane(&page->sites[id].bytes), 0);
    return freed;
}
