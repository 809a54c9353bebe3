/* Nested scopes in every case, however rare. fast_path.h has the common one.
 *
 * A thread counts the ticks that its finished scopes have covered, and each scope notes the count
 * at its begin. What the count has gained by its end was spent inside it. */
#ifndef FL_STACK_H
#define FL_STACK_H
#include "probe/names.h"
#include "probe/probe.h"
#include "probe/thread.h"

/* `kind` is FL_TOKEN_BY_BEGIN or 0. */
fl_token fl_begin_carefully(uint32_t scope, uint64_t kind);
/* Leaves no span if it took less than `least` nanoseconds. `details` may be NULL. */
void fl_end_carefully(fl_token token, int64_t least, const struct fl_probe_details *details);
/* Ends the innermost scope that has FL_TOKEN_BY_BEGIN. */
void fl_end_begun_carefully(void);

/* The thread is busy for these two. Sweeping removes the scopes that other threads have ended. */
void fl_sweep_stack(struct fl_thread *thread);
void fl_end_all_stacked(struct fl_thread *thread);

void fl_copy_stacked(struct fl_stacked_scope *to, const struct fl_stacked_scope *from);
void fl_hide_stacked(struct fl_stacked_scope *entry);
uint32_t fl_stacked_id(const struct fl_stacked_scope *entry);

/* The job may have written over its ring, so what is read from there is kept within the tables. */
static inline uint32_t fl_possible_id(uint32_t scope)
{
    return scope < FL_MAX_SCOPES ? scope : FL_MAX_SCOPES;
}

static inline uint32_t fl_shown_id(const struct fl_open_scope *open)
{
    return fl_possible_id(atomic_load_explicit(&open->scope, memory_order_relaxed));
}

static inline uint32_t fl_stack_depth(const struct fl_ring *ring)
{
    uint32_t depth = ring->depth;
    return depth < FL_MAX_DEPTH ? depth : FL_MAX_DEPTH;
}

static inline bool fl_is_within_stage(const struct fl_ring *ring, uint32_t depth, uint32_t stage)
{
    while (depth-- > 0)
        if (fl_stage_of[fl_shown_id(&ring->stack[depth].open)] == stage)
            return true;
    return false;
}

static inline fl_token fl_push(struct fl_thread *thread, struct fl_stacked_scope *entry,
                               uint32_t scope, uint64_t kind, uint64_t now)
{
    atomic_store_explicit(&entry->open.begin, now, memory_order_relaxed);
    atomic_store_explicit(&entry->open.scope, scope, memory_order_relaxed);
    fl_token token = (thread->last_token += FL_TOKEN_STEP) | kind;
    atomic_store_explicit(&entry->token, token, memory_order_relaxed);
    entry->before.all = thread->covered.all;
    /* Copied as one with what follows, it would stall on the recent store to it. */
    atomic_signal_fence(memory_order_seq_cst);
    entry->before.staged = thread->covered.staged;
    entry->resident = thread->resident;
    thread->scopes[scope].open_count++;
    thread->free_place = entry + 1;
    _Atomic uint32_t *depth = &thread->ring->depth;
    atomic_store_explicit(depth, atomic_load_explicit(depth, memory_order_relaxed) + 1,
                          memory_order_release);
    return token;
}
#endif
