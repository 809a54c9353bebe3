/* Self time for work that interleaves. A strand is the stack of what is open in one task, or in one
 * thread outside its tasks. Time passes to whatever is on top of a strand, so it's never counted
 * twice there and never negative, in whatever order things end. While any task of a thread has
 * something open, that covers the thread's own strand.
 *
 * Each profiler keeps its own ledger of strands. The ledger NULL is the probe's: it allows for
 * nested scopes within what it holds, and charges the nested scope around. */
#ifndef FL_PYTHON_STRAND_H
#define FL_PYTHON_STRAND_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Its owner keeps it, zeroed but for `stage`. Times are nanoseconds. */
struct fl_node {
    struct fl_links {
        struct fl_node *below, *above;
    } links[2]; /* among all nodes, and among those with a stage */
    struct fl_strand *strand;
    intptr_t stage; /* tells stages apart; 0 for none */
    int64_t self, stage_self;
    /* For its owner. */
    uint32_t scope;
    const void *generator;
};

/* `task` is NULL outside tasks. False when out of memory. */
bool fl_strand_push(const void *ledger, const void *task, struct fl_node *node, int64_t now);
/* These do nothing to a node that is on no strand. */
void fl_strand_remove(struct fl_node *node, int64_t now);
/* For a generator that yields: sets aside a node and those above it, which then gain no time. */
void fl_strand_suspend(struct fl_node *node, int64_t now);
/* Puts them on top of a strand of this thread. */
void fl_strand_resume(const void *ledger, const void *task, struct fl_node *node, int64_t now);
/* Takes `time` from the node below this one, as far as that has any. */
void fl_strand_borrow(struct fl_node *node, int64_t time);

/* Whether that task of this thread has anything open, in any ledger. */
bool fl_task_has_strand(const void *task);

/* How many threads have anything in the probe's ledger, and whether this one has. */
extern size_t fl_threads_with_strands;
bool fl_thread_has_strand(void);
/* Call on both sides of the end of a nested scope, which changes the thread's depth. */
void fl_strand_before_nested_end(void);
void fl_strand_after_nested_end(void);
#endif
