/* The innermost scope begins or ends, and nothing else is due: no lock, system call or allocation.
 * Each path is compiled twice: inline for the commonest case, and once in fast_path.c for the
 * monotonic clock, stages and a full ring. All other cases go, untouched, to stack.h. */
#ifndef FL_FAST_PATH_H
#define FL_FAST_PATH_H
#include "base/clock.h"
#include "probe/names.h"
#include "probe/stack.h"

#define FL_RARELY(condition) __builtin_expect(!!(condition), 0)
#define FL_FAST static inline __attribute__((always_inline))
#define FL_PEEK(place) atomic_load_explicit(&(place), memory_order_relaxed)

#ifdef __x86_64__
#define FL_USUAL_MODE FL_THREAD_FAST_COUNTER
#else
#define FL_USUAL_MODE FL_THREAD_FAST_MONOTONIC
#endif

fl_token fl_begin_unusual(uint32_t scope, uint64_t kind);
void fl_end_unusual(fl_token token, int64_t least);
void fl_end_begun_unusual(void);

FL_FAST uint64_t fl_ticks_in_mode(enum fl_thread_mode mode)
{
    return fl_ring_ticks(mode == FL_THREAD_FAST_COUNTER ? FL_CLOCK_COUNTER : FL_CLOCK_MONOTONIC);
}

/* False, here and below, if it has done nothing. The thread is in `mode`, a fast one. */
FL_FAST bool fl_try_begin(struct fl_thread *thread, enum fl_thread_mode mode, uint32_t scope,
                          uint64_t kind, fl_token *token)
{
    fl_set_mode(thread, FL_THREAD_BUSY);
    uint64_t now = fl_ticks_in_mode(mode);
    struct fl_stacked_scope *entry = thread->free_place;
    bool possible = !FL_RARELY(now >= FL_PEEK(thread->fast_until) || entry == thread->stack_end ||
                               !thread->scopes[scope].is_brief);
    if (possible)
        *token = fl_push(thread, entry, scope, kind, now);
    fl_set_mode(thread, mode);
    return possible;
}

FL_FAST fl_token fl_begin(uint32_t scope, uint64_t kind)
{
    struct fl_thread *thread = fl_this_thread;
    fl_token token;
    if (FL_RARELY(thread->mode != FL_USUAL_MODE))
        return fl_begin_unusual(scope, kind);
    if (FL_RARELY(!fl_try_begin(thread, FL_USUAL_MODE, scope, kind, &token)))
        return fl_begin_carefully(scope, kind);
    return token;
}

/* The innermost scope, as it ends. */
struct fl_top {
    struct fl_stacked_scope *entry;
    uint64_t begin, end;
};

/* Whether there is one, and its token has these bits. */
FL_FAST bool fl_find_top(const struct fl_thread *thread, uint64_t mask, uint64_t bits,
                         struct fl_top *top)
{
    top->entry = thread->free_place - 1;
    return !FL_RARELY((FL_PEEK(top->entry->token) & mask) != bits);
}

/* False if the process's memory is to be read first. */
FL_FAST bool fl_time_top(const struct fl_thread *thread, enum fl_thread_mode mode,
                         struct fl_top *top)
{
    top->end = fl_ticks_in_mode(mode);
    top->begin = FL_PEEK(top->entry->open.begin);
    return !FL_RARELY(top->end >= FL_PEEK(thread->fast_until)) &&
           !FL_RARELY(top->end - top->begin >= thread->long_span);
}

/* `least` is in nanoseconds. */
FL_FAST bool fl_is_too_short(const struct fl_thread *thread, const struct fl_top *top,
                             int64_t least)
{
    return least > 0 && (double)(top->end - top->begin) * FL_MILLISECOND <
                            (double)least * (double)thread->session->recorder.ticks_per_ms;
}

FL_FAST void fl_pop_top(struct fl_thread *thread, const struct fl_top *top)
{
    struct fl_ring *ring = thread->ring;
    thread->free_place = top->entry;
    thread->scopes[fl_shown_id(&top->entry->open)].open_count--;
    atomic_store_explicit(&ring->depth, FL_PEEK(ring->depth) - 1, memory_order_release);
}

/* Writes it as record `number`, publishes all up to that, and pops it. The order of the steps
 * keeps few values alive, which saves saving registers. */
FL_FAST void fl_write_top(struct fl_thread *thread, const struct fl_top *top, uint64_t number,
                          uint8_t flags)
{
    struct fl_record *record = &thread->chunk[number % FL_CHUNK_RECORDS];
    record->begin = top->begin;
    atomic_signal_fence(memory_order_seq_cst);
    record->end = top->end;
    uint64_t before = top->entry->before.all;
    record->inner = thread->covered.all - before;
    thread->covered.all = before + (top->end - top->begin);
    thread->free_place = top->entry;
    uint32_t scope = record->scope = fl_shown_id(&top->entry->open);
    record->flags = flags | (--thread->scopes[scope].open_count ? FL_SPAN_REPEATED : 0);
    struct fl_ring *ring = thread->ring;
    uint32_t depth = FL_PEEK(ring->depth) - 1;
    record->depth = (uint16_t)depth;
    record->kind = FL_RECORD_SPAN;
    atomic_store_explicit(&ring->written, number + 1, memory_order_release);
    atomic_store_explicit(&ring->depth, depth, memory_order_release);
}

FL_FAST bool fl_end_usual_top(struct fl_thread *thread, uint64_t mask, uint64_t bits, int64_t least)
{
    struct fl_top top;
    if (!fl_find_top(thread, mask, bits, &top))
        return false;
    uint64_t written = FL_PEEK(thread->ring->written);
    if (FL_RARELY(written >= thread->chunk_end || fl_stage_of[fl_shown_id(&top.entry->open)]) ||
        !fl_time_top(thread, FL_USUAL_MODE, &top))
        return false;
    if (fl_is_too_short(thread, &top, least))
        fl_pop_top(thread, &top);
    else
        fl_write_top(thread, &top, written, 0);
    return true;
}

FL_FAST bool fl_try_end(uint64_t mask, uint64_t bits, int64_t least)
{
    struct fl_thread *thread = fl_this_thread;
    if (FL_RARELY(thread->mode != FL_USUAL_MODE))
        return false;
    fl_set_mode(thread, FL_THREAD_BUSY);
    bool ended = fl_end_usual_top(thread, mask, bits, least);
    fl_set_mode(thread, FL_USUAL_MODE);
    return ended;
}
#endif
