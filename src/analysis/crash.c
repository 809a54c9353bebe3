/* The finding "crash": the fault or uncaught exception that the others followed from. */
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/endings.h"
#include "analysis/gpu_ooms.h"
#include "analysis/whole_run.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"

/* Any crash this soon after a crashed process has gone, or after an OOM kill, follows from it. */
#define CRASH_AFTERMATH (2 * FL_SECOND)
#define KILL_AFTERMATH (10 * FL_SECOND)
/* Peers may wait this long for a dead rank before they give up. */
#define LONGEST_TIMEOUT (3600 * FL_SECOND)
/* We may learn of a death after the exception that it caused. */
#define NOTICE_DELAY FL_SECOND
/* A job that fails this soon after a crash has failed by it. */
#define SHUTDOWN (60 * FL_SECOND)

enum {
    MOST_FINDINGS = 3,
    MESSAGE_COLUMNS = 300
};

/* A crash, and those that came of it. */
struct episode {
    const struct fl_crash *first;
    size_t alike, others;
    int64_t last_time;
};

static bool follows(const struct fl_crash *crash, int64_t time)
{
    if (fl_crash_may_follow(crash))
        return crash->time >= time - NOTICE_DELAY && crash->time <= time + LONGEST_TIMEOUT;
    return crash->time >= time && crash->time <= time + KILL_AFTERMATH;
}

static bool answers(const struct fl_crash *crash, const struct fl_crash *first)
{
    int64_t gone = fl_min(fl_max(first->process->end, first->time), first->time + SHUTDOWN);
    bool gives_up = fl_crash_may_follow(crash) || fl_crash_speaks_of_others(crash);
    return crash->time <= gone + (gives_up ? LONGEST_TIMEOUT : CRASH_AFTERMATH);
}

static bool is_explained(const struct fl_analysis *analysis, const struct fl_kills *kills,
                         const struct fl_crashes *crashes, const struct fl_crash *crash)
{
    for (size_t i = 0; i < kills->count; i++)
        if (follows(crash, kills->items[i].time))
            return true;
    if (!fl_crash_may_follow(crash))
        return false;
    const struct fl_event *stop = analysis->last_signal;
    if (stop && stop->signal != SIGUSR1 && stop->signal != SIGUSR2 && follows(crash, stop->time))
        return true;
    /* The cause comes first, though we may have heard of it second. */
    for (const struct fl_crash *later = crash + 1; later < crashes->items + crashes->count; later++)
        if (!fl_crash_may_follow(later) && follows(crash, later->time))
            return true;
    return false;
}

static bool are_alike(const struct fl_crash *a, const struct fl_crash *b)
{
    if (a->gpu_oom || b->gpu_oom)
        return a->gpu_oom && b->gpu_oom && answers(b, a);
    struct fl_place here = fl_blame(a->stack), there = fl_blame(b->stack);
    return a->signal == b->signal && strcmp(a->exception, b->exception) == 0 &&
           fl_place_compare(&here, &there) == 0;
}

/* Keeps the latest episodes, the oldest first, and returns their number. */
static size_t find_episodes(const struct fl_analysis *analysis, const struct fl_kills *kills,
                            const struct fl_crashes *crashes, struct episode *episodes)
{
    size_t count = 0;
    for (size_t i = 0; i < crashes->count; i++) {
        const struct fl_crash *crash = &crashes->items[i];
        if (fl_is_among_endings(analysis, crash) || is_explained(analysis, kills, crashes, crash))
            continue;
        struct episode *episode = count ? &episodes[count - 1] : NULL;
        bool alike = episode && are_alike(episode->first, crash);
        if (episode && (alike || answers(crash, episode->first))) {
            episode->alike += alike && !crash->remote;
            episode->others += !alike && !(episode->first->gpu_oom && fl_crash_is_launchers(crash));
            episode->last_time = crash->time;
        } else if (!fl_crash_is_launchers(crash)) {
            if (count == MOST_FINDINGS)
                memmove(episodes, episodes + 1, --count * sizeof *episodes);
            episodes[count++] = (struct episode){ .first = crash, .last_time = crash->time };
        }
    }
    return count;
}

const struct fl_process_facts *fl_failed_child(const struct fl_facts *facts,
                                               const struct fl_crash *crash)
{
    const struct fl_process_facts *first = NULL;
    for (size_t i = 0; i < facts->process_count; i++) {
        const struct fl_process_facts *child = &facts->processes[i];
        bool failed = child->exit_code > 0 || (child->signal > 0 && child->signal != SIGTERM);
        if (failed && child->ppid == crash->process->pid && child->node == crash->process->node &&
            child->end >= crash->time - SHUTDOWN && child->end <= crash->time + NOTICE_DELAY &&
            (!first || child->end < first->end))
            first = child;
    }
    return first;
}

static const char *scope_of(const struct fl_analysis *analysis, const struct fl_crash *crash)
{
    if (*crash->exception)
        return *crash->scope ? crash->scope : NULL;
    if (fl_has_only_some_scopes(analysis->facts.run))
        return NULL;
    for (size_t i = 0; i < analysis->scopes.open_count && crash->tid != FL_UNKNOWN; i++) {
        const struct fl_open_facts *open = &analysis->scopes.open[i];
        if (open->process == crash->process && open->tid == crash->tid)
            return open->track->open[open->track->open_count - 1].scope.name;
    }
    const struct fl_open_span *span = fl_scopes_innermost(&analysis->scopes, crash->process);
    return span && fl_or(crash->tid, crash->process->pid) == crash->process->pid ? span->scope.name
                                                                                 : NULL;
}

static void describe_raised(struct fl_buffer *out, const char *type, const char *message)
{
    fl_text_for_terminal(out, type, MESSAGE_COLUMNS);
    fl_buffer_puts(out, *message ? ": " : "");
    fl_text_for_terminal(out, message, MESSAGE_COLUMNS);
}

static void describe_what(struct fl_buffer *out, const struct fl_crash *crash,
                          const struct fl_crash_cause *cause)
{
    if (*crash->exception) {
        fl_buffer_puts(out, "uncaught ");
        describe_raised(out, crash->exception, crash->message);
        return;
    }
    fl_buffer_printf(out, "%s, %s", fl_signal_name((int)crash->signal).text, cause->words);
    if ((crash->signal == SIGSEGV || crash->signal == SIGBUS) && crash->address != FL_UNKNOWN &&
        crash->code > 0 && crash->code != SI_KERNEL)
        fl_buffer_printf(out, " (address 0x%" PRIx64 ")", (uint64_t)crash->address);
}

static void describe_where(struct fl_buffer *out, const struct fl_finding *finding,
                           const struct fl_crash *crash)
{
    if (finding->place.frame) {
        if (crash->stack_time < crash->time)
            fl_buffer_printf(out, "last seen %s earlier ",
                             fl_duration(crash->time - crash->stack_time).text);
        fl_buffer_puts(out, "at ");
        fl_name_place(out, &finding->place);
    }
    if (finding->scope) {
        fl_buffer_puts(out, out->len ? ", in scope \"" : "in scope \"");
        fl_text_for_terminal(out, finding->scope, MESSAGE_COLUMNS);
        fl_buffer_byte(out, '"');
    }
}

static void describe(const struct fl_facts *facts, struct fl_finding *finding,
                     const struct episode *episode, const struct fl_crash_cause *cause)
{
    const struct fl_crash *crash = episode->first;
    struct fl_buffer *what = fl_add_detail(finding, "crash"), where = { 0 };
    struct fl_buffer *who = fl_add_detail(finding, "process");
    describe_what(what, crash, cause);
    if (crash->remote && finding->process == crash->process)
        fl_buffer_puts(who, "a worker of ");
    fl_name_process(who, facts, finding->process);
    if (episode->alike)
        fl_buffer_printf(who, ", and %zu more alike", episode->alike);
    describe_where(&where, finding, crash);
    if (where.len)
        fl_buffer_puts(fl_add_detail(finding, "where"), where.data);
    fl_buffer_printf(&finding->summary, "%s crashed at %s: %s%s%s", fl_buffer_text(who),
                     fl_duration(crash->time).text, fl_buffer_text(what), where.len ? "; " : "",
                     fl_buffer_text(&where));
    fl_buffer_free(&where);
    if (*crash->raised_as && !crash->remote) {
        struct fl_buffer *became = fl_add_detail(finding, "became");
        describe_raised(became, crash->raised_as, crash->raised_with);
        fl_buffer_printf(&finding->summary, "; it became %s", fl_buffer_text(became));
    }
    if (cause->printed) {
        fl_text_for_terminal(fl_add_detail(finding, "printed"), cause->printed, MESSAGE_COLUMNS);
        fl_buffer_puts(&finding->summary, "; it printed: ");
        fl_text_for_terminal(&finding->summary, cause->printed, MESSAGE_COLUMNS);
    }
    if (cause->what) {
        fl_text_for_terminal(fl_add_detail(finding, ""), cause->what, MESSAGE_COLUMNS);
        fl_buffer_byte(&finding->summary, ' ');
        fl_text_for_terminal(&finding->summary, cause->what, MESSAGE_COLUMNS);
    }
    if (episode->others)
        fl_buffer_printf(fl_add_detail(finding, "then"), "%zu other process%s failed after it",
                         episode->others, episode->others == 1 ? "" : "es");
}

static void describe_child(const struct fl_facts *facts, struct fl_finding *finding,
                           const struct fl_process_facts *child)
{
    struct fl_buffer *before = fl_add_detail(finding, "before");
    fl_name_process(before, facts, child);
    if (child->signal > 0)
        fl_buffer_printf(before, " was ended by %s", fl_signal_name((int)child->signal).text);
    else
        fl_buffer_printf(before, " exited with status %" PRId64, child->exit_code);
    fl_buffer_printf(&finding->summary, "; before that, %s", fl_buffer_text(before));
}

static const char *or_null(const char *text)
{
    return *text ? text : NULL;
}

static void add_evidence(struct fl_finding *finding, const struct episode *episode,
                         const struct fl_crash_cause *cause)
{
    static const char *const sources[] = { "caught", "output", "status", "shell_status" };
    const struct fl_crash *crash = episode->first;
    fl_add_evidence(
        finding,
        FL_ATTRS(
            FL_TEXT("source", sources[crash->source]), FL_TEXT("cause", cause->name),
            FL_TIME("time_s", crash->time), FL_NUMBER("tid", crash->tid),
            FL_NUMBER("signal", crash->signal), FL_NUMBER("code", crash->code),
            FL_NUMBER("address", crash->address), FL_TEXT("exception", or_null(crash->exception)),
            FL_TEXT("message", or_null(crash->message)),
            FL_TEXT("raised_as", or_null(crash->raised_as)), FL_TEXT("printed", cause->printed),
            FL_NUMBER("alike", (int64_t)episode->alike),
            FL_TIME("stack_age_s", crash->stack ? crash->time - crash->stack_time : FL_UNKNOWN)));
}

static void name_subject(const struct fl_analysis *analysis, struct fl_finding *finding,
                         const struct fl_crash *crash)
{
    const struct fl_outcome *outcome = fl_outcome_of(analysis, finding->process);
    if (outcome && outcome->first && outcome->first->crash == crash) {
        fl_name_first(&finding->headline, outcome);
        fl_buffer_byte(&finding->headline, ' ');
    } else if (outcome) {
        fl_buffer_printf(&finding->headline, "rank %" PRId64 " ", finding->process->rank);
    } else if (finding->process != finding->node->root) {
        fl_buffer_puts(&finding->headline, "one of its processes ");
    }
}

static void add(struct fl_analysis *analysis, const struct episode *episode,
                enum fl_confidence confidence, bool fatal)
{
    const struct fl_crash *crash = episode->first;
    const struct fl_facts *facts = &analysis->facts;
    const struct fl_process_facts *child =
        fl_crash_may_follow(crash) ? fl_failed_child(facts, crash) : NULL;
    /* With a status alone, the signal may have been another's. */
    if (confidence == FL_HIGH && (crash->source != FL_CRASH_CAUGHT || (child && !crash->remote)))
        confidence = FL_MEDIUM;
    struct fl_finding *finding = fl_add_finding(analysis, "crash", confidence);
    if (!finding)
        return;
    finding->process = child && crash->remote ? child : crash->process;
    finding->node = crash->process->node;
    finding->scope = scope_of(analysis, crash);
    finding->stack = crash->stack;
    finding->place = fl_blame(crash->stack);
    struct fl_crash_cause cause = fl_cause_of_crash(facts, crash);
    describe(facts, finding, episode, &cause);
    if (child && !crash->remote)
        describe_child(facts, finding, child);
    const struct fl_outcome *outcome = fl_outcome_of(analysis, finding->process);
    /* A launcher that exits with 0 must not make a lost rank look like a success. */
    if (fatal ||
        (analysis->exit_code == 0 && outcome && outcome->first && outcome->first->crash == crash)) {
        name_subject(analysis, finding, crash);
        fl_buffer_puts(&finding->headline,
                       crash->source == FL_CRASH_SHELL ? "likely crashed" : "crashed");
    }
    fl_buffer_puts(&finding->advice, cause.advice);
    if (crash->source >= FL_CRASH_STATUS)
        fl_buffer_puts(&finding->advice, " Its stack was not caught, nor who sent the signal: "
                                         "`ulimit -c unlimited` keeps a core dump for gdb.");
    add_evidence(finding, episode, &cause);
}

static void add_note(struct fl_analysis *analysis, const struct episode *episode)
{
    const struct fl_crash *crash = episode->first;
    struct fl_crash_cause cause = fl_cause_of_crash(&analysis->facts, crash);
    struct fl_buffer text = { 0 };
    fl_name_process(&text, &analysis->facts, crash->process);
    if (episode->alike)
        fl_buffer_printf(&text, " and %zu more", episode->alike);
    fl_buffer_printf(&text, " crashed at %s, and the job went on: ", fl_duration(crash->time).text);
    describe_what(&text, crash, &cause);
    struct fl_place place = fl_blame(crash->stack);
    if (place.frame && crash->stack_time == crash->time) {
        fl_buffer_puts(&text, "; at ");
        fl_name_place(&text, &place);
    }
    fl_add_note(analysis, "%s", fl_buffer_text(&text));
    fl_buffer_free(&text);
}

/* A script or a pipeline may end with status 0 though the program in it crashed. */
static bool did_the_work(const struct fl_facts *facts, const struct fl_process_facts *process)
{
    bool busiest = true;
    for (size_t i = 0; i < facts->process_count; i++)
        busiest &= facts->processes[i].cpu <= process->cpu;
    return busiest || (process->rank != FL_UNKNOWN && !process->forked && process->node->root &&
                       process->node->root->rank == FL_UNKNOWN);
}

static void judge(struct fl_analysis *analysis, const struct episode *episode, bool latest)
{
    const struct fl_process_facts *process = episode->first->process;
    bool failed = analysis->exit_code != 0 && analysis->status != FL_RUNNING &&
                  analysis->status != FL_OOM_KILLED;
    bool lately = episode->last_time >= fl_or(analysis->duration, 0) - SHUTDOWN;
    bool decisive = process == process->node->root || (failed && latest && lately);
    struct fl_gpu_oom *oom = episode->first->gpu_oom;
    if (oom) {
        oom->fatal |= decisive && latest;
        oom->spared = !failed && !did_the_work(&analysis->facts, oom->process);
        oom->followers = episode->others;
    } else if (decisive) {
        add(analysis, episode, FL_HIGH, latest);
    } else if (failed && (lately || latest)) {
        add(analysis, episode, FL_MEDIUM, false);
    } else if (did_the_work(&analysis->facts, process)) {
        add(analysis, episode, FL_LOW, false);
    } else {
        add_note(analysis, episode);
    }
}

/* The ranks' endings say which crash came first, and what followed. */
static void judge_attempt(struct fl_analysis *analysis, const struct fl_outcome *outcome)
{
    const struct fl_ending *first = outcome->first;
    struct episode episode = { .first = first->crash, .alike = first->alike - 1 };
    bool last = outcome == fl_last_outcome(analysis), alone = true;
    for (size_t i = 0; i < outcome->attempt->count; i++)
        alone &= outcome->endings[i].kind < FL_END_STOPPED || &outcome->endings[i] == first;
    bool fatal = last && (!alone || analysis->exit_code != 0);
    if (first->crash->gpu_oom)
        first->crash->gpu_oom->fatal |= fatal;
    else if (!last || !fl_is_complaint(first) || !fl_has_finding(analysis, "hang"))
        add(analysis, &episode, last && !fatal ? FL_LOW : outcome->confidence, fatal);
}

int fl_find_crash(struct fl_analysis *analysis)
{
    const struct fl_endings *endings = analysis->endings;
    for (size_t i = endings->outcome_count; i--;) {
        const struct fl_outcome *outcome = &endings->outcomes[i];
        if (fl_is_reported(analysis, outcome) && outcome->first->crash && !outcome->stuck &&
            !outcome->odd)
            judge_attempt(analysis, outcome);
    }
    struct episode episodes[MOST_FINDINGS];
    size_t count = find_episodes(analysis, &endings->kills, &endings->crashes, episodes);
    for (size_t i = count; i--;)
        judge(analysis, &episodes[i], i == count - 1);
    return 0;
}
