#include "probe/fast_path.h"

static bool is_fast(enum fl_thread_mode mode)
{
    return mode == FL_THREAD_FAST_COUNTER || mode == FL_THREAD_FAST_MONOTONIC;
}

fl_token fl_begin_unusual(uint32_t scope, uint64_t kind)
{
    struct fl_thread *thread = fl_this_thread;
    enum fl_thread_mode mode = thread->mode;
    fl_token token;
    if (is_fast(mode) && fl_try_begin(thread, mode, scope, kind, &token))
        return token;
    return fl_begin_carefully(scope, kind);
}

FL_FAST uint32_t stage_of(const struct fl_top *top)
{
    return fl_stage_of[fl_shown_id(&top->entry->open)];
}

FL_FAST void write_staged_top(struct fl_thread *thread, const struct fl_top *top, uint64_t number)
{
    const struct fl_coverage *before = &top->entry->before;
    uint64_t inner = thread->covered.staged - before->staged;
    if (inner != thread->covered.all - before->all)
        thread->chunk[number++ % FL_CHUNK_RECORDS] =
            (struct fl_record){ .kind = FL_RECORD_STAGE_INNER, .inner = inner };
    thread->covered.staged = before->staged + (top->end - top->begin);
    bool repeated = fl_is_within_stage(thread->ring, (uint32_t)(top->entry - thread->ring->stack),
                                       stage_of(top));
    fl_write_top(thread, top, number, repeated ? FL_SPAN_REPEATED_STAGE : 0);
}

/* Its time is still not its parent's own. */
FL_FAST void drop_top(struct fl_thread *thread, const struct fl_top *top)
{
    uint64_t duration = top->end - top->begin;
    thread->covered.all = top->entry->before.all + duration;
    if (stage_of(top))
        thread->covered.staged = top->entry->before.staged + duration;
    fl_count_overflow(thread, 2);
    fl_pop_top(thread, top);
}

FL_FAST bool end_top(struct fl_thread *thread, enum fl_thread_mode mode, uint64_t mask,
                     uint64_t bits, int64_t least)
{
    struct fl_top top;
    if (!fl_find_top(thread, mask, bits, &top))
        return false;
    uint64_t written = FL_PEEK(thread->ring->written);
    bool staged = stage_of(&top);
    bool fits = written + staged < thread->chunk_end;
    if ((!fits && FL_PEEK(thread->ring->read) >= thread->full_until) ||
        !fl_time_top(thread, mode, &top))
        return false;
    if (fl_is_too_short(thread, &top, least))
        fl_pop_top(thread, &top);
    else if (!fits)
        drop_top(thread, &top);
    else if (staged)
        write_staged_top(thread, &top, written);
    else
        fl_write_top(thread, &top, written, 0);
    return true;
}

FL_FAST bool try_end(uint64_t mask, uint64_t bits, int64_t least)
{
    struct fl_thread *thread = fl_this_thread;
    enum fl_thread_mode mode = thread->mode;
    if (!is_fast(mode))
        return false;
    fl_set_mode(thread, FL_THREAD_BUSY);
    bool ended = end_top(thread, mode, mask, bits, least);
    fl_set_mode(thread, mode);
    return ended;
}

void fl_end_unusual(fl_token token, int64_t least)
{
    if (!try_end(UINT64_MAX, token, least))
        fl_end_carefully(token, least, NULL);
}

void fl_end_begun_unusual(void)
{
    if (!try_end(FL_TOKEN_BY_BEGIN, FL_TOKEN_BY_BEGIN, 0))
        fl_end_begun_carefully();
}
