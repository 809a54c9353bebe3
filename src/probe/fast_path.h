/* The innermost scope begins or ends, and nothing else is due: no lock, call or atomic operation.
 * Any other case is left, untouched, to the careful way of stack.h. */
#ifndef FL_FAST_PATH_H
#define FL_FAST_PATH_H
#include "base/clock.h"
#include "probe/names.h"
#include "probe/stack.h"

#define FL_RARELY(condition) __builtin_expect(!!(condition), 0)
#define FL_FAST static inline __attribute__((always_inline))
#define FL_PEEK(place) atomic_load_explicit(&(place), memory_order_relaxed)

FL_FAST void fl_leave_fast(struct fl_thread *thread)
{
    atomic_signal_fence(memory_order_seq_cst);
    thread->mode = FL_THREAD_FAST;
}

FL_FAST bool fl_enter_fast(struct fl_thread *thread)
{
    if (FL_RARELY(thread->mode != FL_THREAD_FAST))
        return false;
    thread->mode = FL_THREAD_BUSY;
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

FL_FAST fl_token fl_begin(uint32_t scope, uint64_t kind)
{
    struct fl_thread *thread = fl_this_thread;
    if (!fl_enter_fast(thread))
        return fl_begin_carefully(scope, kind);
    uint64_t now = fl_ring_ticks(FL_FAST_CLOCK);
    struct fl_ring *ring = thread->ring;
    uint32_t depth = FL_PEEK(ring->depth);
    if (FL_RARELY(now >= FL_PEEK(thread->fast_until) || depth >= FL_MAX_DEPTH)) {
        fl_leave_fast(thread);
        return fl_begin_carefully(scope, kind);
    }
    fl_token token = fl_push(thread, ring, depth, scope, kind, now);
    fl_leave_fast(thread);
    return token;
}

/* Ends the top scope if its token has these bits. `least` is in nanoseconds. */
FL_FAST bool fl_end_top(struct fl_thread *thread, uint64_t mask, uint64_t bits, int64_t least)
{
    uint64_t now = fl_ring_ticks(FL_FAST_CLOCK);
    struct fl_ring *ring = thread->ring;
    uint32_t depth = FL_PEEK(ring->depth) - 1;
    if (FL_RARELY(depth >= FL_MAX_DEPTH || now >= FL_PEEK(thread->fast_until)))
        return false;
    const struct fl_stacked_scope *entry = &ring->stack[depth];
    if (FL_RARELY((FL_PEEK(entry->token) & mask) != bits))
        return false;
    uint32_t scope = FL_PEEK(entry->open.scope);
    uint64_t begin = FL_PEEK(entry->open.begin), duration = now - begin;
    if (FL_RARELY(duration >= thread->long_span))
        return false;

    if (least > 0 && (double)duration * FL_MILLISECOND <
                         (double)least * (double)thread->session->recorder.ticks_per_ms) {
        thread->open_count[scope]--;
    } else {
        uint64_t written = FL_PEEK(ring->written);
        if (FL_RARELY(written >= thread->chunk_end || fl_stage_of[scope]))
            return false;
        struct fl_record *record = &thread->chunk[written % FL_CHUNK_RECORDS];
        uint64_t before = entry->before.all;
        record->begin = begin;
        record->end = now;
        record->inner = thread->covered.all - before;
        record->scope = scope;
        record->depth = (uint16_t)depth;
        record->kind = FL_RECORD_SPAN;
        record->flags = --thread->open_count[scope] ? FL_SPAN_REPEATED : 0;
        thread->covered.all = before + duration;
        atomic_store_explicit(&ring->written, written + 1, memory_order_release);
    }
    atomic_store_explicit(&ring->depth, depth, memory_order_release);
    return true;
}

FL_FAST bool fl_try_end(uint64_t mask, uint64_t bits, int64_t least)
{
    struct fl_thread *thread = fl_this_thread;
    if (!fl_enter_fast(thread))
        return false;
    bool ended = fl_end_top(thread, mask, bits, least);
    fl_leave_fast(thread);
    return ended;
}
#endif
