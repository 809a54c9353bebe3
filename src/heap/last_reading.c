#include "heap/last_reading.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "heap/state.h"
#include "sources/pagemap.h"

#define LONGEST_READING (20 * FL_MILLISECOND) /* of CPU time, so a busy host reads as much */

enum {
    WORTH_READING = 8 << 20, /* live bytes */
    HEAVY = 4 << 20,
};

/* From the highest place down, where a heap that grows has its newest blocks. */
static void read_blocks(struct fl_heap_page *page, int pagemap, bool heavy, int64_t deadline)
{
    uint32_t count = page->large_count;
    for (uint32_t place = count <= FL_PAGE_LARGE_BLOCKS ? count : 0; place--;) {
        const struct fl_large_block *block = &page->large[place];
        uint32_t serial = block->serial, site = block->site;
        if (!site || site >= FL_PAGE_SITES || (block->size >= HEAVY) != heavy)
            continue;
        struct fl_touched touched;
        if (fl_read_clock(CLOCK_THREAD_CPUTIME_ID) > deadline ||
            !fl_pagemap_touched(pagemap, block->address, (int64_t)block->size,
                                page->sites[site].kind == FL_HEAP_SHARED, &touched))
            return;
        page->last_readings[place].least = touched.least;
        page->last_readings[place].most = touched.most;
        page->last_readings[place].serial = serial;
    }
}

__attribute__((destructor)) void fl_take_last_reading(void)
{
    const struct fl_heap *heap = fl_heap;
    if (!heap || !heap->page || heap->ledger.total < WORTH_READING || heap->pid != getpid() ||
        !fl_heap_is_on())
        return;
    int saved_errno = errno;
    int pagemap = (int)syscall(SYS_openat, AT_FDCWD, "/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (pagemap >= 0) {
        int64_t deadline = fl_read_clock(CLOCK_THREAD_CPUTIME_ID) + LONGEST_READING;
        heap->page->has_last_readings = true;
        read_blocks(heap->page, pagemap, true, deadline);
        read_blocks(heap->page, pagemap, false, deadline);
        syscall(SYS_close, pagemap);
    }
    errno = saved_errno;
}
