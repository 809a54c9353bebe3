#include "sources/pagemap.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/array.h"

#define PRESENT (UINT64_C(1) << 63)
#define SWAPPED (UINT64_C(1) << 62)
#define FILE_OR_SHARED (UINT64_C(1) << 61)
#define EXCLUSIVE (UINT64_C(1) << 56)

enum {
    PAGES_PER_READ = 512,
    MOST_READ_WHOLE = 16384,
    WINDOWS = 128,
    WINDOW_PAGES = 32,
    MOST_EDGES = 8, /* more suggest scattered pages, of which plain samples give a fairer count */
};

struct probe {
    int pagemap;
    bool shared, failed;
};

struct pages {
    double least, most;
};

struct window {
    int64_t first;
    struct pages touched;
};

static void add(struct pages *sum, struct pages pages, double times)
{
    sum->least += pages.least * times;
    sum->most += pages.most * times;
}

static struct pages count_pages(struct probe *probe, int64_t first, int64_t end)
{
    int64_t least = 0, most = 0;
    for (; first < end && !probe->failed; first += PAGES_PER_READ) {
        uint64_t entries[PAGES_PER_READ];
        size_t count = (size_t)fl_min(end - first, PAGES_PER_READ), size = count * sizeof *entries;
        /* Not pread, at which a thread of the job could be cancelled. */
        probe->failed = syscall(SYS_pread64, probe->pagemap, entries, size,
                                first * (off_t)sizeof *entries) != (long)size;
        for (size_t i = 0; i < count && !probe->failed; i++) {
            bool present = entries[i] & PRESENT, swapped = entries[i] & SWAPPED;
            /* The huge page of zeros is marked as a file's. */
            bool counts = present && (probe->shared || !(entries[i] & FILE_OR_SHARED));
            least += swapped || (counts && (probe->shared || entries[i] & EXCLUSIVE));
            most += swapped || counts;
        }
    }
    return (struct pages){ (double)least, (double)most };
}

static struct window window_at(struct probe *probe, int64_t first)
{
    return (struct window){ first, count_pages(probe, first, first + WINDOW_PAGES) };
}

static bool is_edge(struct window left, struct window right)
{
    return (left.touched.least > 0) != (right.touched.least > 0) ||
           (left.touched.most > 0) != (right.touched.most > 0);
}

static void add_gap(struct pages *sum, struct window left, struct window right)
{
    double windows = (double)(right.first - left.first - WINDOW_PAGES) / WINDOW_PAGES;
    add(sum, left.touched, windows / 2);
    add(sum, right.touched, windows / 2);
}

/* Halves the gap until it is known where the touched pages begin or end. */
static void add_edge(struct probe *probe, struct pages *sum, struct window left,
                     struct window right)
{
    while (right.first - left.first > PAGES_PER_READ) {
        struct window middle = window_at(probe, (left.first + right.first) / 2);
        add(sum, middle.touched, 1);
        if (is_edge(left, middle)) {
            add_gap(sum, middle, right);
            right = middle;
        } else {
            add_gap(sum, left, middle);
            left = middle;
        }
    }
    add(sum, count_pages(probe, left.first + WINDOW_PAGES, right.first), 1);
}

static struct pages sample_pages(struct probe *probe, int64_t first, int64_t end)
{
    struct window windows[WINDOWS + 1];
    int64_t stride = (end - first - WINDOW_PAGES) / WINDOWS, edges = 0;
    windows[0] = window_at(probe, first);
    for (int64_t i = 1; i <= WINDOWS; i++) {
        /* Uneven, so that a matrix's rows can't fall into step with them, but always the same. */
        uint64_t shift =
            ((uint64_t)(i * i) * UINT64_C(0x9e3779b97f4a7c15) >> 24) % (uint64_t)(stride / 2);
        int64_t at = first + i * stride - stride / 4 + (int64_t)shift;
        windows[i] = window_at(probe, i == WINDOWS ? end - WINDOW_PAGES : at);
        edges += is_edge(windows[i - 1], windows[i]);
    }
    struct pages sum = windows[0].touched;
    for (size_t i = 1; i <= WINDOWS; i++) {
        add(&sum, windows[i].touched, 1);
        if (edges <= MOST_EDGES && is_edge(windows[i - 1], windows[i]))
            add_edge(probe, &sum, windows[i - 1], windows[i]);
        else
            add_gap(&sum, windows[i - 1], windows[i]);
    }
    return sum;
}

bool fl_pagemap_touched(int pagemap, uint64_t address, int64_t size, bool shared,
                        struct fl_touched *touched)
{
    uint64_t page = (uint64_t)getpagesize();
    if (size <= 0 || address + (uint64_t)size < address)
        return false;
    int64_t first = (int64_t)(address / page);
    int64_t end = (int64_t)((address + (uint64_t)size - 1) / page) + 1;
    struct probe probe = { .pagemap = pagemap, .shared = shared };
    struct pages pages = end - first <= MOST_READ_WHOLE ? count_pages(&probe, first, end)
                                                        : sample_pages(&probe, first, end);
    double all = (double)(end - first);
    *touched = (struct fl_touched){ (int64_t)((double)size * (pages.least / all)),
                                    (int64_t)((double)size * (pages.most / all)) };
    return !probe.failed;
}
