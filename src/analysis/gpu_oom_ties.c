/* Decides which processes a GPU's OOM ended, and finds those that only a message tells of. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/gpu_oom_output.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/traceback.h"

/* Output and an allocator's counters are timed when they are read. */
#define DELAY FL_SECOND
/* A large Python takes a while to end. */
#define SHUTDOWN (15 * FL_SECOND)
/* Without a word of why it ends, a process must end this soon. */
#define SILENT_SHUTDOWN (2 * FL_SECOND)

struct tying {
    struct fl_analysis *analysis;
    struct fl_crashes *crashes;
    struct fl_complaints *complaints;
    bool failed;
};

static bool shortly_precedes(int64_t time, int64_t later, int64_t most)
{
    return later != FL_UNKNOWN && time - DELAY <= later && later - most <= time;
}

static bool is_pending(const struct fl_gpu_oom *oom, int64_t time)
{
    return oom && !oom->went_on && shortly_precedes(oom->time, time, SHUTDOWN);
}

static bool may_be_from(const struct fl_complaint *complaint,
                        const struct fl_process_facts *process)
{
    return complaint->console->stream == process->track->stream &&
           (complaint->rank == FL_UNKNOWN ||
            fl_or(process->rank, complaint->rank) == complaint->rank);
}

/* Whether it may be the words of an OOM that has ended a process already. */
static bool is_claimed(const struct fl_analysis *analysis, const struct fl_complaint *complaint)
{
    for (size_t i = 0; i < analysis->gpu_oom_count; i++) {
        const struct fl_gpu_oom *oom = &analysis->gpu_ooms[i];
        if (oom->ended && may_be_from(complaint, oom->process) &&
            shortly_precedes(oom->time, complaint->time, SHUTDOWN * 4))
            return true;
    }
    return false;
}

static bool same_request(const struct fl_gpu_oom *oom, const struct fl_gpu_oom_text *text)
{
    return oom && oom->said.requested > 0 && text->requested > 0 &&
           llabs(oom->said.requested - text->requested) <= text->requested / 100;
}

/* The observer's figures are exact, and go before the message's. */
static void add_figures(struct fl_gpu_oom_text *said, const struct fl_gpu_oom_text *text)
{
    struct fl_gpu_oom_text exact = *said;
    *said = *text;
    said->ordinal = fl_or(exact.ordinal, text->ordinal);
    said->requested = fl_or(exact.requested, text->requested);
    said->total = fl_or(exact.total, text->total);
    said->free = fl_or(exact.free, text->free);
    said->limit = fl_or(exact.limit, text->limit);
    said->private_cached = fl_or(exact.private_cached, text->private_cached);
}

/* The process's OOM of which a message tells: the one that was observed, or else a new one. */
static struct fl_gpu_oom *told_of(struct tying *tying, const struct fl_process_facts *process,
                                  int64_t time, const char *message,
                                  const struct fl_gpu_oom_text *text)
{
    struct fl_gpu_oom *oom = fl_gpu_oom_of(tying->analysis, process);
    if (!same_request(oom, text) && !(is_pending(oom, time) && text->asker == FL_ASKER_PYTORCH)) {
        if ((oom = fl_begin_gpu_oom(tying->analysis, process, time)))
            oom->source = FL_OOM_RAISED;
    } else if (oom->source == FL_OOM_COUNTED) {
        oom->source = FL_OOM_RAISED;
        oom->time = fl_min(oom->time, time);
    }
    tying->failed |= !oom;
    if (oom) {
        add_figures(&oom->said, text);
        oom->message = fl_analysis_keep(tying->analysis, message);
    }
    return oom;
}

static struct fl_gpu_oom *printed_by(struct tying *tying, const struct fl_process_facts *process,
                                     const struct fl_complaint *complaint)
{
    struct fl_gpu_oom *oom = told_of(tying, process, complaint->time,
                                     fl_buffer_text(&complaint->line), &complaint->text);
    if (!oom || oom->source == FL_OOM_OBSERVED)
        return oom;
    oom->source = FL_OOM_PRINTED;
    struct fl_traceback traceback;
    char *text = fl_analysis_keep(tying->analysis, fl_buffer_text(&complaint->traceback));
    if (text && fl_parse_traceback(text, &traceback) && traceback.call_count)
        oom->stack = fl_stack_of_traceback(tying->analysis, &traceback);
    return oom;
}

static void tie(struct fl_crash *crash, struct fl_gpu_oom *oom)
{
    if (!oom)
        return;
    crash->gpu_oom = oom;
    oom->ended = true;
    if (!oom->stack && crash->stack_time == crash->time)
        oom->stack = crash->stack;
    if (!oom->scope && *crash->scope && oom->process == crash->process)
        oom->scope = crash->scope;
}

/* The one of its descendants that raised what a process has raised again, or else itself. */
static const struct fl_process_facts *raiser_of(const struct tying *tying,
                                                const struct fl_crash *crash)
{
    const struct fl_analysis *analysis = tying->analysis;
    const struct fl_gpu_oom *first = NULL;
    for (size_t i = 0; i < analysis->gpu_oom_count && crash->remote; i++) {
        const struct fl_gpu_oom *oom = &analysis->gpu_ooms[i];
        const struct fl_process_facts *ancestor = oom->process;
        while (ancestor && ancestor != crash->process)
            ancestor = fl_parent_of(&analysis->facts, ancestor);
        if (ancestor && shortly_precedes(oom->time, crash->time, 4 * SHUTDOWN) &&
            (!first || (first->went_on && !oom->went_on) ||
             (first->went_on == oom->went_on && oom->time < first->time)))
            first = oom;
    }
    const struct fl_process_facts *child =
        crash->remote ? fl_failed_child(&analysis->facts, crash) : NULL;
    return first ? first->process : child ? child : crash->process;
}

static bool read_raised(struct fl_buffer *line, const char *type, const char *message,
                        struct fl_gpu_oom_text *text)
{
    fl_buffer_clear(line);
    fl_buffer_printf(line, "%s: %s", type, message);
    return fl_read_gpu_oom(fl_buffer_text(line), text);
}

static void tie_by_exception(struct tying *tying, struct fl_crash *crash)
{
    struct fl_buffer line = { 0 };
    struct fl_gpu_oom_text text;
    bool first = read_raised(&line, crash->exception, crash->message, &text);
    if (first || read_raised(&line, crash->raised_as, crash->raised_with, &text)) {
        /* Only the first line of a message is kept with the crash. */
        const struct fl_complaint *complaint;
        for (size_t age = 0; (complaint = fl_complaint_at(tying->complaints, age)); age++)
            if (text.requested == FL_UNKNOWN && may_be_from(complaint, crash->process) &&
                strcmp(fl_buffer_text(&complaint->line), fl_buffer_text(&line)) == 0)
                text = complaint->text;
        tie(crash, told_of(tying, raiser_of(tying, crash), crash->time, line.data, &text));
    }
    if (crash->gpu_oom && first && *crash->raised_as && !crash->remote) {
        crash->gpu_oom->raised_as = crash->raised_as;
        crash->gpu_oom->raised_with = crash->raised_with;
    }
    fl_buffer_free(&line);
}

/* As a batch-size search does when nothing fits, and cuDNN when no algorithm has room. */
static bool gives_up(const struct fl_crash *crash)
{
    static const char *const words[] = { "out of memory", "OutOfMemory", "batch size",
                                         "unable to find" };
    for (size_t i = 0; i < FL_COUNT(words); i++)
        if (strcasestr(crash->exception, words[i]) || strcasestr(crash->message, words[i]))
            return true;
    return strstr(crash->message, "OOM");
}

/* Its exception says nothing of memory, but its traceback does; or it aborted with such words. */
static void tie_by_context(struct tying *tying, struct fl_crash *crash)
{
    struct fl_gpu_oom *observed = fl_gpu_oom_of(tying->analysis, crash->process);
    bool aborted = crash->signal == SIGABRT;
    const struct fl_complaint *complaint;
    for (size_t age = 0; !crash->gpu_oom && (complaint = fl_complaint_at(tying->complaints, age));
         age++) {
        if (!may_be_from(complaint, crash->process) || is_claimed(tying->analysis, complaint) ||
            (same_request(observed, &complaint->text) && !is_pending(observed, crash->time)))
            continue;
        /* NCCL logs the reason, and then has an error raised that gives none. */
        bool logged = aborted || strstr(crash->message, "unhandled cuda error");
        bool traced = complaint->traceback.len && *crash->exception &&
                      complaint->superseded >= fl_or(crash->process->end, INT64_MAX);
        if ((traced || (logged && complaint->went_on > crash->time)) &&
            shortly_precedes(complaint->time, crash->time, logged ? SHUTDOWN : DELAY))
            tie(crash, printed_by(tying, crash->process, complaint));
    }
    if (!crash->gpu_oom && is_pending(observed, crash->time) && gives_up(crash))
        tie(crash, observed);
    if (crash->gpu_oom && *crash->exception) {
        crash->gpu_oom->raised_as = crash->exception;
        crash->gpu_oom->raised_with = crash->message;
    }
}

static void end_without_crash(struct tying *tying, struct fl_gpu_oom *oom)
{
    struct fl_crash *crash = oom ? fl_begin_crash(tying->crashes, oom->process, oom->time) : NULL;
    tying->failed |= !crash;
    if (!crash)
        return;
    crash->source = FL_CRASH_PRINTED;
    oom->inferred = !oom->ended;
    tie(crash, oom);
}

static bool has_failed(const struct fl_analysis *analysis, const struct fl_process_facts *process)
{
    return process->exit_code > 0 || (process->exit_code == FL_UNKNOWN &&
                                      process->signal == FL_UNKNOWN && analysis->exit_code > 0);
}

static bool holds_gpu(const struct fl_facts *facts, const struct fl_process_facts *process)
{
    for (size_t i = 0; i < facts->gpus.holder_count; i++)
        if (facts->gpus.holders[i].process == process)
            return true;
    return false;
}

/* The failed process that likely printed it: one with a GPU, or else the largest. A wrapper that
 * fails after a larger program has ended well is none. */
static const struct fl_process_facts *printer_of(const struct tying *tying,
                                                 const struct fl_complaint *complaint)
{
    const struct fl_facts *facts = &tying->analysis->facts;
    const struct fl_process_facts *best = NULL;
    int64_t healthy_size = 0;
    bool best_holds = false;
    for (const struct fl_process_facts *process = facts->processes;
         process < facts->processes + facts->process_count; process++) {
        if (!may_be_from(complaint, process) || process->start > complaint->time ||
            !shortly_precedes(complaint->time, process->end, SHUTDOWN))
            continue;
        if (process->exit_code == 0)
            healthy_size = fl_max(healthy_size, process->peak_rss);
        if (!has_failed(tying->analysis, process) || (process->forked && process->exit_code < 0))
            continue;
        bool holds = holds_gpu(facts, process);
        bool larger = !best || process->peak_rss > best->peak_rss ||
                      (process->ppid == best->pid && process->peak_rss > best->peak_rss / 2);
        if (holds > best_holds || (holds == best_holds && larger)) {
            best = process;
            best_holds = holds;
        }
    }
    return best && (best_holds || fl_or(best->peak_rss, 0) >= healthy_size / 2) ? best : NULL;
}

/* Lines are dated when a relay reads them, which on a busy host is after their printer's end. */
static int64_t heard_until(const struct fl_process_facts *process,
                           const struct fl_complaint *complaint)
{
    if (process->end == FL_UNKNOWN)
        return process->end;
    return fl_max(process->end, complaint->time + 1) + (process == process->node->root ? DELAY : 0);
}

static void tie_by_complaint(struct tying *tying, const struct fl_complaint *complaint)
{
    const struct fl_process_facts *process =
        is_claimed(tying->analysis, complaint) ? NULL : printer_of(tying, complaint);
    if (!process || fl_crash_of(tying->crashes, process))
        return;
    struct fl_gpu_oom *observed = fl_gpu_oom_of(tying->analysis, process);
    bool same = same_request(observed, &complaint->text) ||
                (observed && complaint->text.requested == FL_UNKNOWN &&
                 shortly_precedes(observed->time, complaint->time, DELAY));
    if (complaint->went_on < heard_until(process, complaint) ||
        complaint->superseded < process->end) {
        if (same)
            observed->went_on = true;
    } else if (!(same && observed->went_on)) {
        end_without_crash(tying, printed_by(tying, process, complaint));
    }
}

static void tie_by_status(struct tying *tying, struct fl_gpu_oom *oom)
{
    /* Of several ranks that print it without a label, one has claimed all the lines. */
    bool printed = false;
    const struct fl_complaint *complaint;
    for (size_t age = 0; (complaint = fl_complaint_at(tying->complaints, age)); age++)
        printed |= may_be_from(complaint, oom->process) && same_request(oom, &complaint->text) &&
                   complaint->went_on >= heard_until(oom->process, complaint);
    if (!oom->went_on && !fl_crash_of(tying->crashes, oom->process) &&
        has_failed(tying->analysis, oom->process) &&
        shortly_precedes(oom->time, oom->process->end, printed ? SHUTDOWN : SILENT_SHUTDOWN))
        end_without_crash(tying, oom);
}

/* As a search does that tries each size in a process of its own, or a launcher that restarts. */
static bool was_replaced(const struct fl_facts *facts, const struct fl_process_facts *process)
{
    size_t program = strcspn(process->command, " ");
    for (const struct fl_process_facts *later = process + 1;
         later < facts->processes + facts->process_count; later++)
        if (later->node == process->node && later->ppid == process->ppid &&
            process->end != FL_UNKNOWN && later->start >= process->end - DELAY / 4 &&
            later->start > process->start + (process->end - process->start) / 2 &&
            later->peak_rss >= process->peak_rss / 2 &&
            strncmp(later->command, process->command, program) == 0)
            return true;
    return false;
}

static void forget_retried(struct tying *tying)
{
    struct fl_crashes *crashes = tying->crashes;
    size_t kept = 0;
    for (size_t i = 0; i < crashes->count; i++) {
        struct fl_gpu_oom *oom = crashes->items[i].gpu_oom;
        if (oom && was_replaced(&tying->analysis->facts, crashes->items[i].process))
            oom->spared = true;
        else
            crashes->items[kept++] = crashes->items[i];
    }
    crashes->count = kept;
}

int fl_tie_gpu_ooms(struct fl_analysis *analysis, struct fl_crashes *crashes)
{
    bool all_well = !crashes->count;
    for (size_t i = 0; i < analysis->facts.process_count; i++)
        all_well &= !has_failed(analysis, &analysis->facts.processes[i]);
    if (all_well)
        return 0;
    struct tying tying = { analysis, crashes, fl_read_complaints(&analysis->facts), false };
    if (!tying.complaints)
        return -ENOMEM;
    for (size_t i = 0; i < crashes->count; i++)
        tie_by_exception(&tying, &crashes->items[i]);
    for (size_t i = 0; i < crashes->count; i++)
        if (!crashes->items[i].gpu_oom && !fl_crash_is_launchers(&crashes->items[i]))
            tie_by_context(&tying, &crashes->items[i]);
    const struct fl_complaint *complaint;
    for (size_t age = 0; (complaint = fl_complaint_at(tying.complaints, age)); age++)
        tie_by_complaint(&tying, complaint);
    for (size_t i = 0; i < analysis->gpu_oom_count; i++)
        tie_by_status(&tying, &analysis->gpu_ooms[i]);
    forget_retried(&tying);
    fl_complaints_free(tying.complaints);
    return tying.failed ? -ENOMEM : 0;
}
