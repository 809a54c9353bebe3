/* Keeps what each site held when the total was highest, for a recorder that looks only now and
 * then. A peak costs one increment: each site puts its figures aside when it next changes. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "heap/blocks.h"

enum {
    LEAST_RISE = 1 << 20,
    WINDOW_PAGES = 256,
    MOST_WINDOWS = 64,
};

void fl_keep_peak_of(const struct fl_heap *heap, struct fl_page_site *site)
{
    uint32_t serial = heap->page->peak.serial;
    if (site->peak_serial == serial)
        return;
    atomic_store_explicit(&site->peak_bytes, site->bytes, memory_order_relaxed);
    atomic_store_explicit(&site->peak_blocks, site->blocks, memory_order_relaxed);
    atomic_store_explicit(&site->peak_serial, serial, memory_order_release);
}

/* Of its whole pages, or of windows spread over them. */
static double untouched_share(uint64_t address, uint64_t size)
{
    uint64_t page = (uint64_t)getpagesize();
    uint64_t first = (address + page - 1) / page, end = (address + size) / page;
    if (end <= first)
        return 0;
    uint64_t stride = (end - first) / MOST_WINDOWS, asked = 0, absent = 0;
    if (stride < WINDOW_PAGES)
        stride = WINDOW_PAGES;
    for (uint64_t at = first; at < end; at += stride) {
        unsigned char resident[WINDOW_PAGES];
        uint64_t count = end - at < WINDOW_PAGES ? end - at : WINDOW_PAGES;
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        if (mincore((void *)(at * page), count * page, resident))
            return 1;
        for (uint64_t i = 0; i < count; i++)
            absent += !(resident[i] & 1);
        asked += count;
    }
    return (double)absent / (double)asked;
}

/* A loop that frees what it never touched would otherwise be measured at every turn. */
static bool is_worth_trying(struct fl_ledger *ledger)
{
    int64_t now = fl_now();
    if (ledger->total <= ledger->tried_total && now - ledger->tried_at < FL_MILLISECOND)
        return false;
    ledger->tried_total = ledger->total;
    ledger->tried_at = now;
    return true;
}

void fl_before_release(struct fl_heap *heap, const struct fl_block *block, uint64_t address,
                       uint64_t size, bool falls)
{
    if (!block->site)
        return;
    struct fl_page_peak *peak = &heap->page->peak;
    struct fl_ledger *ledger = &heap->ledger;
    int64_t to_beat = peak->bytes + LEAST_RISE;
    bool may_be_peak = falls && ledger->total >= to_beat && is_worth_trying(ledger);
    if (!may_be_peak && block->born == peak->serial)
        return;
    double part = (double)block->weight * (double)size / (double)block->size;
    int64_t untouched = block->large ? (int64_t)(part * untouched_share(address, size)) : 0;
    if (may_be_peak && ledger->total - untouched >= to_beat) {
        peak->time = ledger->tried_at;
        peak->serial++;
        peak->bytes = ledger->total;
    }
    if (untouched && block->born != peak->serial) {
        struct fl_page_site *site = &heap->page->sites[block->site];
        fl_keep_peak_of(heap, site);
        site->peak_bytes -= untouched;
        peak->bytes -= untouched;
    }
}
