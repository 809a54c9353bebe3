/* Chooses the ending that an attempt's others followed from. The earliest is often not it: a rank
 * closes its sockets before it dies, and a launcher's clean-up takes only microseconds. */
#include <signal.h>
#include <string.h>

#include "analysis/endings.h"

/* Deaths this close together may be recorded in either order. */
#define MOMENT (100 * FL_MILLISECOND)
/* From a death to our word of it. */
#define NOTICE (20 * FL_MILLISECOND)
/* What clocks that nobody compared are taken to differ by. */
#define TRUSTED_CLOCK (50 * FL_MILLISECOND)
/* From closing its sockets to its exception, or to its exit. */
#define UNWINDING (15 * FL_SECOND)
#define EXITING (5 * FL_SECOND)
#define CLEAR_LEAD (500 * FL_MILLISECOND)
/* It is a second in version 4, but may be cut short. */
#define OPEN_MPI_PAUSE (200 * FL_MILLISECOND)
#define LONGEST_TIMEOUT (3600 * FL_SECOND)
#define LONGEST_GRACE (600 * FL_SECOND)
enum {
    TIMEOUT_STATUS = 124
};

enum strength {
    ANSWER,    /* to something else */
    ABRUPT,    /* it may be the cause, or the clean-up */
    OWN_CAUSE, /* no other rank brings this about */
    KERNELS,
};

struct judging {
    const struct fl_analysis *analysis;
    struct fl_outcome *outcome;
    const struct fl_ending *begin, *end, *earliest;
};

/* How far apart two hosts' times may be and yet be the same moment. */
static int64_t clock_doubt(const struct fl_node *a, const struct fl_node *b)
{
    if (a == b || (a->name && b->name && strcmp(a->name, b->name) == 0))
        return 0;
    return fl_clamp_time(fl_or(a->stream->clock.uncertainty, TRUSTED_CLOCK)) +
           fl_clamp_time(fl_or(b->stream->clock.uncertainty, TRUSTED_CLOCK));
}

static int64_t doubt(const struct fl_ending *a, const struct fl_ending *b)
{
    return clock_doubt(a->process->node, b->process->node);
}

static enum strength strength_of(const struct fl_ending *ending)
{
    /* Libraries abort when a peer is lost, and with a status alone we can't tell. */
    if (ending->kind == FL_END_CRASHED && ending->crash->signal == SIGABRT &&
        ending->crash->source != FL_CRASH_CAUGHT && !ending->said)
        return ABRUPT;
    if (ending->unheard && !fl_is_complaint(ending))
        return ABRUPT;
    return ending->kind == FL_END_OOM_KILLED ? KERNELS
           : ending->kind >= FL_END_ABORTED  ? OWN_CAUSE
           : ending->kind >= FL_END_KILLED   ? ABRUPT
                                             : ANSWER;
}

static bool is_rare(const struct judging *judging, const struct fl_ending *ending)
{
    return ending->alike == 1 || 2 * ending->alike < judging->outcome->attempt->count;
}

/* How long after the earliest failure this one may be recorded, and still be its cause. */
static int64_t allowance(const struct judging *judging, const struct fl_ending *ending)
{
    const struct fl_ending *earliest = judging->earliest;
    bool own = strength_of(ending) >= OWN_CAUSE;
    /* A mismatch is a cause, and what may be its echo is taken for one. */
    if (earliest->mismatched && ending->unheard)
        return -EXITING;
    if (earliest->kind == FL_END_LOST_PEER && own)
        return UNWINDING;
    if (earliest->kind == FL_END_LOST_PEER &&
        (is_rare(judging, ending) || ending->kind == FL_END_TIMED_OUT))
        return ending->kind == FL_END_KILLED ? CLEAR_LEAD : EXITING;
    if (ending->kind == FL_END_ABORTED && strength_of(earliest) == ANSWER)
        return EXITING;
    /* Many ranks that exit alike have caught an error, as of a lost peer. */
    return own && earliest->kind == FL_END_EXITED && !is_rare(judging, earliest) ? EXITING : MOMENT;
}

static bool outweighs(const struct fl_ending *a, const struct fl_ending *b)
{
    if (strength_of(a) != strength_of(b))
        return strength_of(a) > strength_of(b);
    /* The clean-up is the same for many. Of a kill and an exit, it is the kill. */
    if (strength_of(a) == ABRUPT && a->alike != b->alike)
        return a->alike < b->alike;
    if (strength_of(a) == ABRUPT && a->unheard != b->unheard)
        return b->unheard;
    if (strength_of(a) == ABRUPT && a->kind != b->kind)
        return a->kind > b->kind;
    /* A rank that times out closes its connections before it says so. */
    if (fl_is_complaint(a) && fl_is_complaint(b) && a->kind != b->kind)
        return a->kind == FL_END_TIMED_OUT;
    return a->time < b->time;
}

static const struct fl_ending *weightiest(const struct judging *judging)
{
    const struct fl_ending *best = judging->earliest;
    for (const struct fl_ending *at = judging->begin; at < judging->end; at++)
        if (at->kind >= FL_END_STOPPED && outweighs(at, best) &&
            at->time <=
                judging->earliest->time + allowance(judging, at) + doubt(at, judging->earliest))
            best = at;
    return best;
}

/* Of the kinds from `least` to `most`. `unlike` may be NULL. */
static const struct fl_ending *earliest_of(const struct judging *judging, enum fl_ending_kind least,
                                           enum fl_ending_kind most, const struct fl_ending *unlike)
{
    const struct fl_ending *found = NULL;
    for (const struct fl_ending *at = judging->begin; at < judging->end; at++)
        if (at->kind >= least && at->kind <= most && at != unlike &&
            (!found || at->time < found->time))
            found = at;
    return found;
}

/* Whether the job was told to stop before `time`; with a `node`, before that on its clock beyond
 * doubt. A launcher's clean-up of wrapped tasks looks the same, but comes after the failure. */
static bool was_stopped(const struct judging *judging, int64_t time, const struct fl_node *node)
{
    const struct fl_analysis *analysis = judging->analysis;
    const struct fl_facts *facts = &analysis->facts;
    for (size_t i = 0; i < facts->event_count; i++) {
        const struct fl_event *event = &facts->events[i];
        int64_t margin = node ? clock_doubt(node, &facts->nodes[event->track->stream]) : 0;
        if (event->kind == FL_EVENT_SIGNAL && event->time <= time - margin &&
            event->time >= fl_max(time - LONGEST_GRACE, judging->begin->process->start) &&
            (event->signal == SIGTERM || event->signal == SIGINT || event->signal == SIGHUP))
            return true;
    }
    return analysis->exit_code == TIMEOUT_STATUS &&
           time >= fl_or(analysis->duration, 0) - EXITING &&
           (!node || (judging->earliest && judging->earliest->kind == FL_END_STOPPED));
}

static const struct fl_ending *find_lost_host(const struct judging *judging)
{
    const struct fl_ending *lost = earliest_of(judging, FL_END_CUT_OFF, FL_END_CUT_OFF, NULL);
    const struct fl_ending *earliest = judging->earliest;
    int64_t patience = fl_is_complaint(earliest) ? LONGEST_TIMEOUT : LONGEST_GRACE / 2;
    if (!lost || lost->process->node->stream->outlived ||
        lost->time > earliest->time + MOMENT + doubt(lost, earliest) ||
        lost->time < earliest->time - patience)
        return NULL;
    /* A kill of the whole job takes recorders with it, and their last moments. */
    bool killed = !fl_is_complaint(earliest) && lost->time > earliest->time - CLEAR_LEAD;
    return killed || was_stopped(judging, lost->time + CLEAR_LEAD, NULL) ? NULL : lost;
}

/* No clean-up interrupts, nor signals the launcher itself before any rank has failed. */
static bool was_cancelled(const struct judging *judging)
{
    const struct fl_facts *facts = &judging->analysis->facts;
    for (size_t i = 0; i < facts->event_count; i++) {
        const struct fl_event *event = &facts->events[i];
        const struct fl_process_facts *root = facts->nodes[event->track->stream].root;
        bool to_launcher = event->signal == SIGTERM && root && root->rank == FL_UNKNOWN;
        if (event->kind == FL_EVENT_SIGNAL && (to_launcher || event->signal == SIGINT) &&
            event->time <= judging->earliest->time + NOTICE &&
            event->time >= judging->earliest->time - LONGEST_GRACE)
            return true;
    }
    return false;
}

/* Only Open MPI answers a status of 0 with a request to stop, and it pauses first. Other launchers
 * let the rest run, or kill them outright. */
static bool was_stopped_for_other_reasons(const struct judging *judging,
                                          const struct fl_ending *leaver)
{
    const struct fl_ending *earliest = judging->earliest;
    bool told = was_stopped(judging, earliest->time, NULL);
    if (leaver->kind != FL_END_WELL || (earliest->kind != FL_END_STOPPED && !told))
        return false;
    int64_t delay = earliest->time - leaver->time;
    return strcmp(fl_attrs_text(leaver->process->track->attrs, "ranked_by", ""), "Open MPI") != 0 ||
           delay > EXITING || (told && delay < OPEN_MPI_PAUSE - doubt(leaver, earliest));
}

/* One that ended quietly, and was missed. */
static const struct fl_ending *find_leaver(const struct judging *judging)
{
    const struct fl_ending *leaver = earliest_of(judging, FL_END_WELL, FL_END_UNSEEN, NULL);
    const struct fl_ending *earliest = judging->earliest;
    if (!leaver || was_stopped(judging, leaver->time, NULL) || was_cancelled(judging) ||
        was_stopped_for_other_reasons(judging, leaver))
        return NULL;
    int64_t before = fl_is_complaint(earliest) ? LONGEST_TIMEOUT : EXITING;
    int64_t after = earliest->kind != FL_END_LOST_PEER ? 0
                    : leaver->kind == FL_END_WELL      ? EXITING
                                                       : MOMENT;
    size_t gone = 0;
    for (const struct fl_ending *at = judging->begin; at < judging->end; at++)
        gone += at->kind == leaver->kind && at->time <= earliest->time;
    bool missed = fl_is_complaint(earliest) || gone <= earliest->alike;
    return missed && leaver->time >= earliest->time - before &&
                   leaver->time <= earliest->time + after + doubt(leaver, earliest)
               ? leaver
               : NULL;
}

/* All the others complained. */
static const struct fl_ending *find_silent(const struct judging *judging, bool timed_out)
{
    const struct fl_attempt *attempt = judging->outcome->attempt;
    const struct fl_ending *silent = NULL;
    for (const struct fl_ending *at = judging->begin; at < judging->end; at++) {
        if (silent && !fl_is_complaint(at))
            return NULL;
        silent = fl_is_complaint(at) ? silent : at;
    }
    /* A rank that outlived the complaints was not the peer that they lost. */
    const struct fl_ending *earliest = judging->earliest;
    bool enough = timed_out || (attempt->count > 2 && silent && silent->kind != FL_END_NONE &&
                                silent->time <= earliest->time + NOTICE + doubt(silent, earliest));
    return enough && (int64_t)attempt->count == attempt->world_size ? silent : NULL;
}

static bool is_of_plain_socket(const struct fl_ending *ending)
{
    return ending->kind == FL_END_LOST_PEER && ending->crash &&
           !fl_crash_is_of_collective(ending->crash);
}

/* The ranks talk through a library, and the connection that this one lost was not the library's. */
static bool has_lost_a_server(const struct judging *judging, const struct fl_ending *ending)
{
    for (const struct fl_ending *at = judging->begin; at < judging->end; at++)
        if (at != ending && is_of_plain_socket(at))
            return false;
    return is_of_plain_socket(ending);
}

static void choose(struct fl_outcome *outcome, const struct fl_ending *first,
                   enum fl_confidence confidence)
{
    outcome->first = first;
    outcome->confidence = first->unheard && !outcome->stuck ? FL_LOW : confidence;
}

static bool leads_clearly(const struct judging *judging, const struct fl_ending *ending,
                          int64_t lead)
{
    const struct fl_ending *next = earliest_of(judging, ending->kind, ending->kind, ending);
    return !next || next->time > ending->time + lead + doubt(ending, next);
}

/* No rank has a failure that is clearly its own. */
static void judge_by_others(const struct judging *judging, const struct fl_ending *best)
{
    struct fl_outcome *outcome = judging->outcome;
    const struct fl_ending *found;
    if ((found = find_lost_host(judging))) {
        choose(outcome, found, FL_MEDIUM);
    } else if ((found = find_leaver(judging))) {
        bool sure = found->alike == 1 && found->kind == FL_END_WELL && fl_is_complaint(best);
        choose(outcome, found, sure ? FL_HIGH : FL_MEDIUM);
    } else if (was_stopped(judging, best->time + MOMENT, NULL) && best->kind != FL_END_TIMED_OUT) {
        return;
    } else if (has_lost_a_server(judging, best)) {
        choose(outcome, best, FL_MEDIUM);
    } else if (fl_is_complaint(best) && !outcome->mismatched &&
               (found = find_silent(judging, best->kind == FL_END_TIMED_OUT))) {
        outcome->stuck = best->kind == FL_END_TIMED_OUT;
        choose(outcome, found, outcome->stuck ? FL_MEDIUM : FL_LOW);
    } else if (fl_is_complaint(best)) {
        choose(outcome, best, FL_LOW);
    } else if (best->kind == FL_END_STOPPED) {
        bool missed = earliest_of(judging, FL_END_LOST_PEER, FL_END_LOST_PEER, NULL);
        if ((missed || best->alike > 1) &&
            leads_clearly(judging, best, missed ? MOMENT / 2 : CLEAR_LEAD))
            choose(outcome, best, missed ? FL_MEDIUM : FL_LOW);
    } else if (best->crash || best->alike < outcome->attempt->count ||
               leads_clearly(judging, best, CLEAR_LEAD)) {
        choose(outcome, best, best->crash ? FL_MEDIUM : FL_LOW);
    }
}

/* Before Linux 6.15, the order in which a launcher's children ended may be all that is known. */
static void judge_by_order(const struct judging *judging)
{
    const struct fl_analysis *analysis = judging->analysis;
    const struct fl_ending *first = earliest_of(judging, FL_END_UNSEEN, FL_END_UNSEEN, NULL);
    if (first && first->alike > 1 && analysis->exit_code > 0 &&
        judging->outcome == fl_last_outcome(analysis) && !was_stopped(judging, first->time, NULL) &&
        first->time >= fl_or(analysis->duration, 0) - FL_CLEAN_UP_TIME &&
        leads_clearly(judging, first, CLEAR_LEAD))
        choose(judging->outcome, first, FL_LOW);
}

static void judge_failures(const struct judging *judging)
{
    const struct fl_ending *best = weightiest(judging);
    enum strength strength = strength_of(best);
    if (strength == ANSWER || (strength == ABRUPT && !is_rare(judging, best))) {
        judge_by_others(judging, best);
        return;
    }
    /* What goes wrong as a job obeys an order to stop is not why it stopped. */
    if (was_stopped(judging, best->time - (best->kind == FL_END_ABORTED ? MOMENT : NOTICE),
                    best->process->node))
        return;
    bool contested = false;
    for (const struct fl_ending *at = judging->begin; at < judging->end; at++)
        contested |= at->leader != best->leader && strength_of(at) == strength &&
                     is_rare(judging, at) && at->time <= best->time + doubt(at, best);
    choose(judging->outcome, best, contested ? FL_MEDIUM : FL_HIGH);
}

/* A status or a signal may be the answer to another rank's, but one error at one line is not. */
static bool is_shared(const struct judging *judging, const struct fl_ending *first)
{
    if (first->alike == 1 || first->kind < FL_END_KILLED)
        return false;
    return strength_of(first) >= OWN_CAUSE || !leads_clearly(judging, first, CLEAR_LEAD);
}

void fl_judge_outcome(const struct fl_analysis *analysis, struct fl_outcome *outcome)
{
    struct judging judging = { analysis, outcome, outcome->endings,
                               outcome->endings + outcome->attempt->count, NULL };
    judging.earliest = earliest_of(&judging, FL_END_STOPPED, FL_END_KINDS, NULL);
    outcome->failure = judging.earliest ? judging.earliest->time : FL_UNKNOWN;
    outcome->lead = FL_UNKNOWN;
    /* With ranks left out, the first of those that are read need not be the first. */
    if (analysis->facts.run->selected.some_processes || outcome->attempt->count < 2)
        return;
    if (judging.earliest)
        judge_failures(&judging);
    else
        judge_by_order(&judging);
    const struct fl_ending *first = outcome->first;
    const struct fl_ending *next = judging.earliest
                                       ? earliest_of(&judging, FL_END_STOPPED, FL_END_KINDS, first)
                                       : earliest_of(&judging, FL_END_UNSEEN, FL_END_UNSEEN, first);
    if (first && next && !outcome->stuck)
        outcome->lead = next->time - first->time;
    outcome->shared = first && !outcome->stuck && is_shared(&judging, first);
}
