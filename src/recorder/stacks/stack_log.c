#include "recorder/stacks/stack_log.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "recorder/symbols.h"

/* Time in one place is held back for a share of the process's age, within these bounds. */
#define SHORTEST_HOLD (250 * FL_MILLISECOND)
#define LONGEST_HOLD (10 * FL_SECOND)
#define HOLD_DIVISOR 50
#define HOPE_AFTER_CATCH 200 /* samples */
#define UNCAUGHT_DIVISOR 512

uint32_t fl_masked_python_frame(struct fl_session *session, const struct fl_location *location)
{
    struct fl_buffer function = { 0 }, file = { 0 };
    fl_secrets_mask(&session->secrets, location->function, strlen(location->function), &function);
    fl_secrets_mask(&session->secrets, location->file, strlen(location->file), &file);
    struct fl_location masked = { fl_buffer_text(&function), fl_buffer_text(&file),
                                  location->line };
    uint32_t id = fl_writer_python_frame(session->writer, &masked);
    fl_buffer_free(&function);
    fl_buffer_free(&file);
    return id;
}

static uint64_t mix_text(uint64_t hash, const char *text)
{
    size_t len = strlen(text);
    for (size_t at = 0; at <= len; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, text + at, (size_t)fl_min(sizeof word, (int64_t)(len - at)));
        hash = fl_hash_step(hash, word);
    }
    return hash;
}

static uint64_t hash_stack(const struct fl_look *look, const struct fl_seen_thread *thread)
{
    uint64_t hash = thread->call_count;
    for (size_t i = 0; i < thread->call_count; i++) {
        const struct fl_seen_call *call = &look->calls[thread->first_call + i];
        if (call->module)
            hash = fl_hash_step(mix_text(hash, call->module->path), call->offset);
        else
            hash = fl_hash_step(mix_text(mix_text(hash, look->texts.data + call->function),
                                         look->texts.data + call->file),
                                call->line);
    }
    return hash;
}

static uint32_t define_stack(struct fl_session *session, const struct fl_look *look,
                             const struct fl_seen_thread *thread)
{
    uint32_t frames[FL_MAX_STACK_DEPTH];
    size_t count = 0, half = FL_MAX_STACK_DEPTH / 2;
    for (size_t i = 0; i < thread->call_count; i++) {
        if (i >= half && thread->call_count - i > half)
            continue;
        const struct fl_seen_call *call = &look->calls[thread->first_call + i];
        const char *texts = look->texts.data;
        frames[count] = call->module
                            ? fl_symbols_frame(session, look->pid, call->module, call->offset)
                            : fl_masked_python_frame(
                                  session, &(struct fl_location){ texts + call->function,
                                                                  texts + call->file, call->line });
        count += frames[count] != 0;
    }
    return fl_writer_stack(session->writer, frames, count);
}

static uint32_t recall_stack(struct fl_stack_log *log, const struct fl_look *look,
                             const struct fl_seen_thread *thread, int64_t now)
{
    if (!thread->call_count)
        return 0;
    uint64_t hash = hash_stack(look, thread);
    for (size_t i = 0; i < FL_RECENT_STACKS && i < log->recent_count; i++) {
        struct fl_recent_stack *recent = &log->recent[i];
        if (recent->hash != hash)
            continue;
        if (!fl_writer_knows(log->session->writer, recent->id))
            recent->id = define_stack(log->session, look, thread);
        return recent->id;
    }
    uint32_t id = define_stack(log->session, look, thread);
    log->recent[log->recent_count++ % FL_RECENT_STACKS] = (struct fl_recent_stack){ hash, id };
    log->member->stacks.seen.novel_at = now;
    return id;
}

static void write_thread(struct fl_stack_log *log, struct fl_seen_thread *thread)
{
    struct fl_logged_thread *logged = &thread->logged;
    struct fl_sample sample = {
        .time = logged->seen_until,
        .tid = thread->tid,
        .weight = logged->seen_until - logged->written_until,
        .faults = logged->seen_faults - logged->written_faults,
        .state = logged->state,
        .reason = FL_SAMPLE_PERIODIC,
    };
    if (logged->stack && !fl_writer_knows(log->session->writer, logged->stack))
        thread->moved = log->forgotten = true;
    else if (logged->stack && sample.weight > 0)
        fl_writer_sample(log->session->writer, log->member->track, &sample, logged->stack);
    logged->written_until = logged->seen_until;
    logged->written_faults = logged->seen_faults;
}

void fl_stack_log_flush(struct fl_stack_log *log, struct fl_look *look)
{
    for (size_t i = 0; i < look->thread_count; i++)
        write_thread(log, &look->threads[i]);
    log->flushed_at = log->last_look;
}

static void flush_if_due(struct fl_stack_log *log, struct fl_look *look, int64_t now)
{
    int64_t hold = (now - log->member->first_seen) / HOLD_DIVISOR;
    log->last_look = now;
    if (now - log->flushed_at >= fl_min(fl_max(hold, SHORTEST_HOLD), LONGEST_HOLD))
        fl_stack_log_flush(log, look);
}

static void finish(struct fl_stack_log *log, struct fl_look *look)
{
    struct fl_threads_seen *seen = &log->member->stacks.seen;
    *seen = (struct fl_threads_seen){ .time = look->time - log->session->origin,
                                      .changed_at = seen->changed_at,
                                      .novel_at = seen->novel_at,
                                      .joins_sleepers = fl_look_joins_sleepers(look) };
    for (size_t i = 0; i < look->thread_count; i++) {
        const struct fl_seen_thread *thread = &look->threads[i];
        if (thread->gone || thread->is_ours)
            continue;
        seen->counts[thread->state]++;
        if (thread->tid == look->pid)
            seen->main = thread->state;
    }
    free(look->calls);
    look->calls = NULL;
    look->call_count = look->call_capacity = 0;
    fl_buffer_free(&look->texts);
}

/* Ends the thread's stay in its former place. True if it is in a new one. */
static bool move_on(struct fl_stack_log *log, const struct fl_look *look,
                    struct fl_seen_thread *thread, int64_t now)
{
    struct fl_logged_thread *logged = &thread->logged;
    bool is_new = !logged->seen_until;
    if (is_new) {
        logged->written_until = logged->seen_until =
            log->last_look ? log->last_look : fl_max(log->member->first_seen, 1);
        /* Those from before we attached belong to no sample. */
        if (!log->last_look && !log->member->stat.forked)
            logged->written_faults = logged->seen_faults = thread->faults;
    }
    uint32_t stack = thread->stack == FL_STACK_READ && !thread->gone
                         ? recall_stack(log, look, thread, now)
                         : logged->stack;
    if (is_new || thread->gone || stack != logged->stack)
        log->member->stacks.seen.changed_at = now;
    else if (thread->stack != FL_STACK_MISSED && thread->state == logged->state)
        return false;
    write_thread(log, thread);
    logged->stack = stack;
    logged->state = thread->state;
    return true;
}

/* Faults wait for a sample that is caught at it, which is rare on a busy machine. If none has been
 * of late, one that only runs gets a little of them. */
static void place_faults(struct fl_seen_thread *thread)
{
    struct fl_logged_thread *logged = &thread->logged;
    int64_t waiting = fl_max(thread->faults - logged->seen_faults, 0);
    if (thread->faulting)
        logged->hope = HOPE_AFTER_CATCH;
    if (thread->faulting || thread->state == FL_STATE_DISK)
        logged->seen_faults += waiting;
    else if (thread->state == FL_STATE_RUNNING && logged->hope)
        logged->hope--;
    else if (thread->state == FL_STATE_RUNNING)
        logged->seen_faults += (waiting + UNCAUGHT_DIVISOR - 1) / UNCAUGHT_DIVISOR;
}

void fl_stack_log_look(struct fl_stack_log *log, struct fl_look *look)
{
    int64_t now = look->time - log->session->origin;
    log->forgotten = false;
    /* In two passes, so that the times of a track's samples never fall. */
    bool arrived[FL_MAX_LOOKED_THREADS];
    for (size_t i = 0; i < look->thread_count; i++)
        arrived[i] = move_on(log, look, &look->threads[i], now);
    for (size_t i = 0; i < look->thread_count; i++) {
        struct fl_seen_thread *thread = &look->threads[i];
        if (thread->gone || thread->stack == FL_STACK_MISSED)
            continue;
        thread->logged.seen_until = now;
        place_faults(thread);
        if (arrived[i])
            write_thread(log, thread);
    }
    flush_if_due(log, look, now);
    finish(log, look);
}

void fl_stack_log_rest(struct fl_stack_log *log, struct fl_look *look, int64_t now)
{
    for (size_t i = 0; i < look->thread_count; i++)
        if (!look->threads[i].gone && look->threads[i].stack != FL_STACK_MISSED)
            look->threads[i].logged.seen_until = now;
    log->member->stacks.seen.time = now;
    flush_if_due(log, look, now);
}

void fl_stack_log_dump(struct fl_stack_log *log, struct fl_look *look, int64_t time)
{
    fl_stack_log_flush(log, look);
    for (size_t i = 0; i < look->thread_count; i++) {
        const struct fl_seen_thread *thread = &look->threads[i];
        struct fl_sample sample = {
            .time = time, .tid = thread->tid, .state = thread->state, .reason = FL_SAMPLE_DUMP
        };
        uint32_t stack = thread->stack == FL_STACK_READ && thread->call_count
                             ? define_stack(log->session, look, thread)
                             : 0;
        if (!thread->gone && !thread->is_ours)
            fl_writer_sample(log->session->writer, log->member->track, &sample, stack);
    }
    finish(log, look);
}
