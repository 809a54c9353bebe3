/* The memory that the heap sampler shares with the recorder. docs/probe.md explains it. It holds
 * tables, not events, so it is as true after a SIGKILL as before. The job can write anything here,
 * so the recorder trusts nothing. */
#ifndef FL_HEAP_PAGE_H
#define FL_HEAP_PAGE_H
#include <stdatomic.h>
#include <stdint.h>

#include "recording/stacks.h"

enum {
    FL_PAGE_MODULES = 2048,
    FL_PAGE_FRAMES = 32768,
    FL_PAGE_STACKS = 131072,
    FL_PAGE_SITES = 16384,
    FL_PAGE_LARGE_BLOCKS = 16384,
    FL_PAGE_TEXT_BYTES = 1 << 20,
    FL_LARGE_BLOCK = 12 << 10,
};

/* Ids start at 1, and 0 is none. An entry is whole before its count covers it, never changes, and
 * refers only to earlier ones. A text is an offset in `texts`, where it ends with a NUL; 0 is "".
 */
struct fl_stack_tables {
    _Atomic uint32_t module_count, frame_count, stack_count, text_size;
    struct fl_page_module {
        uint32_t path, build_id;
    } modules[FL_PAGE_MODULES];
    struct fl_page_frame {
        uint32_t module; /* 0 for Python */
        uint32_t line;   /* Python's */
        union {
            uint64_t offset;
            struct {
                uint32_t function, file;
            };
        };
    } frames[FL_PAGE_FRAMES];
    struct fl_page_stack {
        uint32_t caller, frame;
    } stacks[FL_PAGE_STACKS];
    char texts[FL_PAGE_TEXT_BYTES];
};

struct fl_page_site {
    uint32_t stack;
    uint32_t scope;                /* an id of the process's fl_probe_page */
    uint32_t kind;                 /* an fl_heap_kind */
    _Atomic uint32_t peak_serial;  /* of the peak that `peak_bytes` and `peak_blocks` belong to */
    _Atomic int64_t bytes, blocks; /* live, with its large blocks, touched or not */
    _Atomic int64_t small_bytes;   /* without them */
    /* Less what was untouched of the large blocks that have been freed since. */
    _Atomic int64_t peak_bytes, peak_blocks;
};

/* A live block of FL_LARGE_BLOCK bytes or more: the recorder asks how much of it was touched. */
struct fl_large_block {
    _Atomic uint32_t serial; /* odd while the entry changes */
    uint32_t site;           /* 0 for a free place */
    uint64_t address, size;
    uint64_t weight; /* what it adds to its site's bytes: its size, unless it was sampled */
    uint32_t born;   /* the peak's serial at the time: it was live at any peak with another */
};

/* What a process that is about to end found of the block at the same place, as an fl_touched. */
struct fl_last_reading {
    int64_t least, most;
    _Atomic uint32_t serial; /* the block's; stored last */
};

/* The moment, just before a free, when the sites' total was highest. A site whose `peak_serial` is
 * not `serial` has not changed since. The recorder reads the sites, sees that `serial` has stayed
 * the same, and then stores 0 in `bytes` to ask for the next peak. */
struct fl_page_peak {
    _Atomic uint32_t serial; /* 0 before the first */
    _Atomic int64_t time;    /* CLOCK_MONOTONIC */
    _Atomic int64_t bytes;
};

/* Of the first fatal signal that nothing of the job's handled. `signal` is stored last. */
struct fl_page_crash {
    _Atomic int32_t signal;
    int32_t code, tid, sender; /* `sender` is a pid, or 0 if the kernel raised it */
    uint32_t stack;
    uint64_t address, stack_pointer;
};

/* One for each process, handed over as FL_HANDOVER_HEAP after its fl_probe_page. */
struct fl_heap_page {
    _Atomic uint64_t changes; /* rises with any change to sites or large blocks */
    _Atomic uint64_t dropped; /* samples that found no room */
    _Atomic uint32_t site_count;
    _Atomic uint32_t large_count; /* places from this one on have never been used */
    _Atomic uint32_t has_last_readings;
    _Atomic float
        refused; /* bytes of the latest large request that failed; the recorder stores 0 */
    struct fl_page_peak peak;
    struct fl_page_crash crash;
    struct fl_page_site sites[FL_PAGE_SITES]; /* by id, from 1 to `site_count` */
    struct fl_large_block large[FL_PAGE_LARGE_BLOCKS];
    struct fl_stack_tables tables;
    struct fl_last_reading last_readings[FL_PAGE_LARGE_BLOCKS];
};
#endif
