/* Copies what a heap page says now, and leaves out whatever makes no sense. */
#ifndef FL_HEAP_COPY_H
#define FL_HEAP_COPY_H
#include "recorder/heap/heap_sites.h"
#include "recorder/heap/residency.h"

/* A block that is new starts as untouched. */
void fl_copy_blocks(const struct fl_heap_sites *sites, struct fl_known_blocks *blocks);
/* What the process read of its first `places` as it ended; NULL if it read nothing. */
struct fl_block_reading *fl_copy_last_reading(const struct fl_heap_page *page, size_t places);
/* Fills `holdings` with the bytes of each site's small blocks, and adds those up in `look`. */
void fl_copy_small(const struct fl_heap_sites *sites, struct fl_holding *holdings,
                   struct fl_look *look);
void fl_add_blocks(const struct fl_known_blocks *blocks, struct fl_holding *holdings);

struct fl_peak {
    uint32_t serial; /* as it was before the blocks were copied */
    int64_t most;    /* that the process can have had, by the kernel's count */
    int64_t time;    /* CLOCK_MONOTONIC; the one that is filled in */
};
/* Fills `holdings` as they were at the peak since the last call. False if there was none, or a
 * higher one has come since, which is left for the next call. */
bool fl_copy_peak(const struct fl_heap_sites *sites, struct fl_heap_page *page,
                  const struct fl_known_blocks *blocks, struct fl_holding *holdings,
                  struct fl_peak *peak);
/* The touched bytes that have been freed since that peak. */
int64_t fl_freed_since_peak(const struct fl_heap_sites *sites);
#endif
