/* The finding "hang". The recorder judges progress, and marks each silence that may be a stall.
 * This asks whether one lasted to the end, and reads the stacks that were taken in it. */
#include "analysis/hang.h"

#include <signal.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"

/* What a job does between the signal and the recorder's look, and between that and its end. */
#define REACTION FL_SECOND
#define DYING (5 * FL_SECOND)
/* A job that still runs may yet go on. */
#define SHORTEST_WHILE_RUNNING (5 * FL_SECOND)
#define LONG_STALL (30 * FL_SECOND)
#define DEPARTURE (3 * FL_SECOND)
enum {
    TIMEOUT_STATUS = 124,
    SIGNAL_STATUS = 128,
    USUAL_PASSES = 10, /* of a scope, to know how long it takes */
    OVERDUE_TIMES = 20,
    OVERDUE_STEPS = 100,
};

static const int64_t shortest[FL_STALL_GRADES] = {
    [FL_STALL_UNCLEAR] = 3 * FL_SECOND,
    [FL_STALL_POSSIBLE] = 2 * FL_SECOND,
    [FL_STALL_LIKELY] = 2 * FL_SECOND,
    [FL_STALL_CERTAIN] = 1500 * FL_MILLISECOND,
};

static bool ends_silence(const struct fl_silence_facts *silence, int64_t time)
{
    return time > silence->since && time >= silence->until - DYING &&
           time - REACTION <= silence->until;
}

/* Whether a signal from outside, or --on-hang, came just as it ended. */
static bool was_interrupted(const struct fl_facts *facts, const struct fl_silence_facts *silence)
{
    for (size_t i = 0; i < facts->event_count; i++) {
        const struct fl_event *event = &facts->events[i];
        if (event->kind == FL_EVENT_SIGNAL && event->track == silence->job &&
            event->signal != SIGUSR1 && event->signal != SIGUSR2 &&
            ends_silence(silence, event->time))
            return true;
    }
    for (size_t i = 0; i < facts->alerts.count; i++) {
        const struct fl_alert *alert = &facts->alerts.items[i];
        if (alert->job == silence->job && strcmp(alert->kind, "action") == 0 &&
            ends_silence(silence, alert->time))
            return true;
    }
    return false;
}

static bool has_resumed(const struct fl_facts *facts, const struct fl_silence_facts *silence)
{
    for (size_t i = 0; i < facts->alerts.count; i++) {
        const struct fl_alert *alert = &facts->alerts.items[i];
        if (alert->job == silence->job && alert->time >= silence->until &&
            strcmp(alert->kind, "resumed") == 0)
            return true;
    }
    return false;
}

/* Whether the job's end is what ended it. Dying takes time, and looks like progress. */
static bool lasted_to_end(const struct fl_analysis *analysis,
                          const struct fl_silence_facts *silence, int64_t end)
{
    const struct fl_facts *facts = &analysis->facts;
    int64_t code = fl_attrs_number(silence->job->attrs, "exit_code");
    int64_t signal = fl_attrs_number(silence->job->attrs, "signal"), after = end - silence->until;
    if (was_interrupted(facts, silence))
        return after <= LONG_STALL && !(code == 0 && has_resumed(facts, silence));
    if (analysis->last_signal || signal == SIGKILL)
        return code != 0 && after <= REACTION;
    if (signal != FL_UNKNOWN || code == TIMEOUT_STATUS || code > SIGNAL_STATUS)
        return after <= DYING && !has_resumed(facts, silence);
    /* A watchdog, or a collective's timeout, makes it fail. Attached, we may not know its status.
     */
    return code != 0 && silence->grade >= FL_STALL_LIKELY && after <= REACTION &&
           (code != FL_UNKNOWN || silence->grade == FL_STALL_CERTAIN);
}

/* How long it lasted, if the job did not get over it; otherwise 0. */
static int64_t fatal_length(const struct fl_analysis *analysis,
                            const struct fl_silence_facts *silence)
{
    const struct fl_node *node = &analysis->facts.nodes[silence->job->stream];
    int64_t end = fl_attrs_number(silence->job->attrs, "end");
    struct fl_silence_facts whole = *silence;
    whole.until = fl_max(fl_or(silence->until, fl_or(end, node->stream->last_time)), 0);
    int64_t length = whole.until - whole.since;
    if (node->successor || fl_is_remote(node)) /* its end is not the job's */
        return 0;
    if (end != FL_UNKNOWN)
        return end >= 0 && lasted_to_end(analysis, &whole, end) ? length : 0;
    bool sure = silence->grade == FL_STALL_CERTAIN || length >= SHORTEST_WHILE_RUNNING;
    return silence->until == FL_UNKNOWN && sure ? length : 0;
}

static const struct fl_group *scope_named(const struct fl_scope_facts *scopes, const char *name)
{
    for (size_t i = 0; i < scopes->names.count; i++)
        if (strcmp(scopes->names.items[i].total.scope.name, name) == 0)
            return &scopes->names.items[i];
    return NULL;
}

struct scope_search {
    const struct fl_analysis *analysis;
    struct fl_hang *hang;
    int64_t begin;
};

static void take_spans(void *context, const struct fl_spans *spans)
{
    struct scope_search *search = context;
    struct fl_hang *hang = search->hang;
    int64_t moment = hang->silence->dump;
    if (fl_facts_process(&search->analysis->facts, spans->track) != hang->process)
        return;
    for (const struct fl_span *span = spans->items; span < spans->items + spans->count; span++) {
        if (span->begin > moment || span->duration < moment - span->begin ||
            span->begin < search->begin)
            continue;
        const struct fl_group *group =
            scope_named(&search->analysis->scopes, spans->scopes[span->scope].name);
        search->begin = span->begin;
        hang->scope = group ? group->total.scope.name : NULL;
    }
}

/* Ctrl-C unwinds the scopes that a job was stuck in, and they are then among the finished. */
int fl_find_stuck_scope(const struct fl_analysis *analysis, struct fl_hang *hang)
{
    const struct fl_open_span *open = fl_scopes_innermost(&analysis->scopes, hang->process);
    if (open && open->begin <= hang->silence->dump) {
        hang->scope = open->scope.name;
        return 0;
    }
    struct scope_search search = { analysis, hang, INT64_MIN };
    if (!analysis->scopes.names.count)
        return 0;
    return fl_reader_scan(analysis->facts.reader,
                          &(struct fl_visitor){ .spans = take_spans,
                                                .context = &search,
                                                .stream = hang->process->node->stream });
}

/* It is in a scope that it has often passed through, each time far faster. */
static bool is_overdue(const struct fl_analysis *analysis, const struct fl_hang *hang)
{
    const struct fl_group *group = hang->scope ? scope_named(&analysis->scopes, hang->scope) : NULL;
    if (!group || group->total.count < USUAL_PASSES)
        return false;
    const struct fl_total *total = &group->total;
    bool unwound = total->max >= hang->length; /* the longest is this very pass */
    int64_t usual = unwound ? (total->sum - total->max) / (total->count - 1) : total->max;
    return usual < hang->length / OVERDUE_TIMES;
}

/* Whether the stacks show what the states could not: a meeting that nobody is on the way to, or
 * locks that nobody is on the way to release. */
static bool stacks_show_hang(const struct fl_standstill *standstill)
{
    const struct fl_still_thread *locked = NULL;
    bool barrier = false, crossed = false, may_release = false;
    for (size_t i = 0; i < standstill->count; i++) {
        const struct fl_still_thread *thread = &standstill->threads[i];
        bool works = thread->wait == FL_WAIT_NONE || thread->wait == FL_WAIT_DISK;
        if (thread->telling && works)
            return false;
        barrier |= thread->telling && thread->wait == FL_WAIT_BARRIER;
        may_release |= works || (thread->place.is_users && thread->wait != FL_WAIT_LOCK &&
                                 thread->wait != FL_WAIT_JOIN);
        if (thread->wait != FL_WAIT_LOCK || !thread->place.is_users || !thread->place.location.line)
            continue;
        crossed |= locked && fl_place_compare(&locked->place, &thread->place);
        locked = thread;
    }
    return barrier || crossed || (locked && !may_release);
}

static bool waits_for_pool(const struct fl_still_thread *thread)
{
    for (const struct fl_stack *at = thread->stack; at; at = at->caller)
        if (at->frame->location_count &&
            strstr(at->frame->locations->file, "/multiprocessing/pool.py"))
            return thread->wait == FL_WAIT_JOIN;
    return false;
}

/* A sibling or child that ended as the stall began, where the rest wait for it. A pool misses a
 * worker only when all other tasks are done, and itself ends workers with SIGTERM. */
static const struct fl_process_facts *find_departed(const struct fl_facts *facts,
                                                    const struct fl_hang *hang)
{
    const struct fl_still_thread *culprit = hang->standstill.culprit;
    const struct fl_silence_facts *silence = hang->silence;
    const struct fl_process_facts *stuck = hang->process, *departed = NULL;
    for (size_t i = 0; i < facts->process_count && culprit && !hang->standstill.majority; i++) {
        const struct fl_process_facts *other = &facts->processes[i];
        if (other->node != stuck->node || other->end == FL_UNKNOWN || other->end > silence->dump)
            continue;
        bool early = other->end < silence->since - DEPARTURE - 2 * fl_or(silence->step, 0);
        if (early &&
            !(waits_for_pool(culprit) && other->ppid == stuck->pid && other->signal != SIGTERM))
            continue;
        bool sibling =
            other->ppid == stuck->ppid || (culprit->leads_rank && fl_leads_rank(facts, other));
        bool peer = sibling && other->rank != stuck->rank && culprit->wait != FL_WAIT_LOCK;
        bool missed = peer || (sibling && culprit->wait == FL_WAIT_BARRIER);
        bool died = (other->signal != FL_UNKNOWN || other->exit_code > 0) &&
                    (sibling || other->ppid == stuck->pid);
        if ((missed || died) && (!departed || died))
            departed = other;
    }
    return departed;
}

static bool all_ranks_run(const struct fl_standstill *standstill)
{
    const struct fl_still_thread *culprit = standstill->culprit;
    bool several = false;
    for (size_t i = 0; i < standstill->count; i++) {
        const struct fl_still_thread *thread = &standstill->threads[i];
        if (!thread->telling || thread->process->rank == FL_UNKNOWN)
            continue;
        if (thread->wait != FL_WAIT_NONE || thread->stack)
            return false;
        several |= thread->process->rank != culprit->process->rank;
    }
    return several;
}

/* One look at ranks that spin, before their step is long overdue, may be of a healthy moment. */
static bool is_only_a_glimpse(const struct fl_hang *hang)
{
    bool spins = false;
    for (size_t i = 0; i < hang->standstill.count; i++) {
        const struct fl_still_thread *thread = &hang->standstill.threads[i];
        spins |= thread->process->rank != FL_UNKNOWN && fl_spins_natively(thread);
    }
    return spins && hang->length / OVERDUE_TIMES < fl_or(hang->silence->step, INT64_MAX);
}

/* False if it is not to be reported. */
static bool weigh(const struct fl_analysis *analysis, struct fl_hang *hang)
{
    const struct fl_still_thread *culprit = hang->standstill.culprit;
    bool shown = stacks_show_hang(&hang->standstill), has_stack = culprit && culprit->stack;
    bool unseen = hang->all_run || !culprit || culprit->state == FL_STATE_UNKNOWN;
    switch (hang->silence->grade) {
    case FL_STALL_CERTAIN:
        hang->confidence = has_stack ? FL_HIGH : FL_MEDIUM;
        return true;
    case FL_STALL_LIKELY:
        hang->confidence = shown ? FL_HIGH : has_stack ? FL_MEDIUM : FL_LOW;
        return true;
    case FL_STALL_POSSIBLE:
        hang->confidence = shown ? FL_MEDIUM : FL_LOW;
        return shown || hang->silence->step != FL_UNKNOWN || hang->length >= LONG_STALL;
    default:
        hang->confidence = FL_LOW;
        return (shown && !is_only_a_glimpse(hang)) || hang->warned || is_overdue(analysis, hang) ||
               (unseen && hang->length / OVERDUE_STEPS > fl_or(hang->silence->step, INT64_MAX));
    }
}

static bool was_warned_of(const struct fl_facts *facts, const struct fl_silence_facts *silence)
{
    for (size_t i = 0; i < facts->alerts.count; i++)
        if (facts->alerts.items[i].since == silence->since &&
            strcmp(facts->alerts.items[i].kind, "stall") == 0)
            return true;
    return false;
}

/* 1 if it made a finding, 0 if not, or -ENOMEM. */
static int consider(struct fl_analysis *analysis, const struct fl_silence_facts *silence)
{
    const struct fl_facts *facts = &analysis->facts;
    struct fl_hang hang = { .silence = silence,
                            .length = fatal_length(analysis, silence),
                            .warned = was_warned_of(facts, silence) };
    if (hang.length < (hang.warned ? 1 : shortest[silence->grade]))
        return 0;
    int result = fl_standstill_read(&hang.standstill, facts, silence, NULL);
    const struct fl_still_thread *culprit = hang.standstill.culprit;
    hang.process = culprit ? culprit->process : facts->nodes[silence->job->stream].root;
    hang.all_run = culprit && all_ranks_run(&hang.standstill);
    if (!result && hang.process)
        result = fl_find_stuck_scope(analysis, &hang);
    if (!result && hang.process && weigh(analysis, &hang)) {
        hang.departed = find_departed(facts, &hang);
        const struct fl_outcome *outcome = fl_outcome_of(analysis, hang.process);
        struct fl_time_range when = { silence->since, silence->since + hang.length };
        if (outcome && outcome->attempt->count > 1)
            result = fl_read_stuck_ranks(analysis, outcome, when, &hang.ranks);
        if (!result && !(hang.ranks && hang.ranks->serving)) {
            fl_report_hang(analysis, &hang);
            result = 1;
        }
    }
    free(hang.standstill.threads);
    return result;
}

static bool spans_hosts(const struct fl_analysis *analysis, const struct fl_outcome *outcome)
{
    for (size_t i = 0; outcome && i < outcome->attempt->count; i++)
        if (outcome->endings[i].process->node != analysis->node)
            return true;
    return false;
}

int fl_find_hang(struct fl_analysis *analysis)
{
    const struct fl_alert_log *log = &analysis->facts.alerts;
    struct fl_outcome *outcome = fl_last_outcome(analysis);
    /* A collective's timeout ends a stall well before the launcher ends the job. */
    bool timed_out =
        outcome && outcome->first && (outcome->stuck || outcome->first->kind == FL_END_TIMED_OUT);
    if (timed_out || spans_hosts(analysis, outcome))
        return fl_find_hang_of_ranks(analysis, outcome);
    int result = 0;
    /* The oldest that lasted: a job that is told to end may hang again as it tries. */
    for (size_t i = 0; i < log->silence_count && !result && analysis->status != FL_OOM_KILLED; i++)
        result = consider(analysis, &log->silences[i]);
    /* One rank at work is no stall of a host, but the others' stacks may show that they wait. */
    if (!result && outcome && outcome->attempt->count > 1 && analysis->status != FL_OOM_KILLED)
        return fl_find_hang_of_ranks(analysis, outcome);
    return result < 0 ? result : 0;
}
