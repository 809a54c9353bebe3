/* The live heap of a job at one moment, by site and by line. Its figures are estimates. */
#ifndef FL_ANALYSIS_HEAP_H
#define FL_ANALYSIS_HEAP_H
#include "analysis/blame.h"
#include "analysis/facts.h"

/* What one line holds, through all the stacks and scopes that lead to it. */
struct fl_heap_line {
    struct fl_place place;
    struct fl_holding holding;
    const struct fl_site *site;             /* its largest */
    const struct fl_process_facts *process; /* that site's */
    size_t processes;                       /* that hold some of it */
};

/* Python's arenas are among the sites, but not in lines or totals: their objects are. */
struct fl_heap {
    struct fl_site_change *sites; /* those that hold or reserve something */
    size_t site_count;
    struct fl_heap_line *lines; /* of all processes together; the largest first */
    size_t line_count;
    struct fl_holding total;
    bool counted; /* the run has sites of this sort, on the host or on GPUs */
};

/* Free the heap even after a failure. It borrows from the reader. Each returns 0 or -ENOMEM. */

/* Each process that lived between the two times, at its fullest then. `node` may be NULL. */
int fl_heap_between(struct fl_heap *heap, const struct fl_facts *facts, const struct fl_node *node,
                    int64_t from, int64_t to);
/* Each host's processes at the job's peak there. */
int fl_heap_at_peak(struct fl_heap *heap, const struct fl_facts *facts);
/* Each process as it ended, or as it was last seen. */
int fl_heap_at_end(struct fl_heap *heap, const struct fl_facts *facts);
/* Both, in one scan. */
int fl_heap_at_peak_and_end(struct fl_heap *peak, struct fl_heap *end,
                            const struct fl_facts *facts);
/* In place of the heap, what each process's allocators held on GPUs at its fullest; and at
 * one time, which may be INT64_MAX. */
int fl_heap_on_devices(struct fl_heap *heap, const struct fl_facts *facts);
int fl_heap_on_devices_at(struct fl_heap *heap, const struct fl_facts *facts, int64_t time);
void fl_heap_free(struct fl_heap *heap);
/* The largest first. */
void fl_heap_sort_sites(struct fl_heap *heap);
/* For heap.c: fills the lines and the total. */
int fl_heap_group_lines(struct fl_heap *heap, const struct fl_facts *facts);

/* "malloc", "mmap", "python", "shared" or "arena". */
const char *fl_heap_kind_name(enum fl_heap_kind kind);
#endif
