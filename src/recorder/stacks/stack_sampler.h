/* Samples the stacks of the job's threads. docs/stacks.md explains when. Only the recorder's main
 * thread calls these; the reading is done in the background. A sampler may be
 * NULL. What was last seen of each member is in its `stacks.seen`. */
#ifndef FL_STACK_SAMPLER_H
#define FL_STACK_SAMPLER_H
#include "recorder/tree.h"
#include "sources/bonds.h"

struct fl_stack_sampler;

/* NULL when out of memory. */
struct fl_stack_sampler *fl_stack_sampler_open(struct fl_tree *tree,
                                               const struct fl_recorder_options *options);
/* Before the tree is closed. */
void fl_stack_sampler_close(struct fl_stack_sampler *sampler);

/* At each tick: decides whom to read, and when. `headroom` is the job's, in bytes. */
void fl_stack_sampler_plan(struct fl_stack_sampler *sampler, int64_t headroom);
/* Writes what has been read, and starts the reads that are due. True if there is news that must not
 * wait for the next regular commit. */
bool fl_stack_sampler_serve(struct fl_stack_sampler *sampler);
/* Milliseconds until work is due, or -1. */
int fl_stack_sampler_patience(const struct fl_stack_sampler *sampler);

/* Asks for a fresh look at what the threads of every process wait on, Python or not. It pauses
 * nothing and records nothing. */
void fl_stack_sampler_survey(struct fl_stack_sampler *sampler);
/* What the last survey found; all unknown if it did not reach the member. */
const struct fl_bonds *fl_surveyed_bonds(const struct fl_member *member);
/* Asks for the Python and native stack of every thread, as FL_SAMPLE_DUMP samples
 * whose time is `time`. A running thread's native stack needs --pstack, or `pause_ranks` in a rank
 * that is not Python; with --no-stacks, the samples have only states. */
void fl_stack_sampler_dump(struct fl_stack_sampler *sampler, int64_t time, bool pause_ranks);
/* Whether a survey or a dump is under way. It gives up on a process after 2 s. */
bool fl_stack_sampler_busy(const struct fl_stack_sampler *sampler);
#endif
