/* A hang of ranks on several hosts. Each recorder judges only its own ranks, which may well wait
 * for one that works elsewhere. So the job hangs only if all of its hosts stand still. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "analysis/hang.h"

/* Between a silence's end and the failure or signal that ended it, as hosts notice them. */
#define REACTION (2 * FL_SECOND)
#define SHORTEST (2 * FL_SECOND)
#define SHORTEST_UNSURE (5 * FL_SECOND)
#define LONG_STALL (30 * FL_SECOND)
#define NOTABLE (10 * FL_SECOND)
/* Older samples are not read. Recorders take stacks again at least every two minutes. */
#define LOOK_BACK (600 * FL_SECOND)
/* Libraries' heartbeats read and write a little. */
#define BULK_BYTES FL_MIB
enum {
    BULK_FAULTS = 256,
    OVERDUE_STEPS = 20,
};

struct host {
    const struct fl_silence_facts *silence; /* that lasted; or NULL */
    bool has_ranks;
};

struct survey {
    struct fl_analysis *analysis;
    struct fl_outcome *outcome;
    struct host *hosts; /* by node */
    struct fl_silence_facts whole;
    struct fl_time_range late; /* the part of the stall in which progress would refute it */
    int64_t (*first)[3];       /* by process: its counters as that began */
    bool moved;
};

/* When the first rank failed or the job was told to stop, or else the end of what is recorded. */
static int64_t end_of_stall(const struct fl_analysis *analysis, const struct fl_outcome *outcome)
{
    int64_t end = 0;
    for (size_t i = 0; i < outcome->attempt->count; i++)
        end = fl_max(end, outcome->endings[i].time);
    end = fl_min(end, fl_or(outcome->failure, end));
    const struct fl_event *signal = analysis->last_signal;
    bool stops = signal && signal->signal != SIGUSR1 && signal->signal != SIGUSR2;
    return stops ? fl_min(end, fl_clamp_time(signal->time)) : end;
}

/* False if no host with ranks was silent until then. */
static bool gather_silences(struct survey *survey, int64_t end)
{
    const struct fl_alert_log *log = &survey->analysis->facts.alerts;
    struct fl_silence_facts *whole = &survey->whole;
    for (size_t i = 0; i < survey->outcome->attempt->count; i++) {
        const struct fl_ending *ending = &survey->outcome->endings[i];
        survey->hosts[ending->process->track->stream].has_ranks |=
            ending->kind == FL_END_NONE || ending->time >= end - FL_SECOND;
    }
    *whole = (struct fl_silence_facts){ .until = end, .step = FL_UNKNOWN };
    for (const struct fl_silence_facts *at = log->silences; at < log->silences + log->silence_count;
         at++) {
        struct host *host = &survey->hosts[at->job->stream];
        if (!host->has_ranks || host->silence || at->since > end - REACTION / 2 ||
            fl_or(at->until, end) < end - REACTION)
            continue;
        host->silence = at;
        whole->job = at->job;
        whole->since = fl_max(whole->since, at->since);
        whole->dump = fl_max(whole->dump, fl_min(at->dump, end));
        whole->step = fl_max(whole->step, at->step);
        whole->grade = at->grade > whole->grade ? at->grade : whole->grade;
    }
    return whole->job;
}

static bool counts(const struct survey *survey, const struct fl_track *track, int64_t time)
{
    const struct host *host = &survey->hosts[track->stream];
    return host->has_ranks && !host->silence && time >= survey->late.from &&
           time <= survey->late.to;
}

static void take_rows(void *context, const struct fl_rows *rows)
{
    static const char *const names[] = { "read", "written", "minor_faults" };
    static const int64_t bulk[] = { BULK_BYTES, BULK_BYTES, BULK_FAULTS };
    struct survey *survey = context;
    const struct fl_facts *facts = &survey->analysis->facts;
    const struct fl_process_facts *process = fl_facts_process(facts, rows->track);
    for (size_t column = 0; column < FL_COUNT(names) && process; column++) {
        const int64_t *values = fl_rows_column(rows, names[column]);
        int64_t *first = &survey->first[process - facts->processes][column];
        for (size_t i = 0; values && i < rows->count; i++) {
            if (values[i] <= 0 || !counts(survey, rows->track, rows->times[i]))
                continue;
            *first = *first ? *first : values[i];
            survey->moved |= values[i] - *first >= bulk[column];
        }
    }
}

static void take_line(void *context, const struct fl_line *line)
{
    struct survey *survey = context;
    survey->moved |=
        counts(survey, line->track, line->time) && !fl_starts_with(line->text, "floodline: ");
}

static void take_spans(void *context, const struct fl_spans *spans)
{
    struct survey *survey = context;
    for (const struct fl_span *span = spans->items; span < spans->items + spans->count; span++)
        survey->moved |= counts(survey, spans->track, span->begin + span->duration);
}

/* A host that marked no silence made progress, or its recorder was still being patient. */
static int seek_progress(struct survey *survey)
{
    const struct fl_facts *facts = &survey->analysis->facts;
    int64_t length = survey->whole.until - survey->whole.since;
    survey->late = (struct fl_time_range){ survey->whole.until - fl_min(length / 2, LOOK_BACK),
                                           survey->whole.until - fl_min(length / 8, REACTION) };
    bool *tracks = calloc(facts->run->track_count, sizeof *tracks);
    survey->first = calloc(facts->process_count, sizeof *survey->first);
    int result = tracks && survey->first ? 0 : -ENOMEM;
    for (size_t i = 0; i < facts->process_count && !result; i++) {
        const struct fl_track *track = facts->processes[i].track;
        tracks[track->index] =
            facts->processes[i].rank != FL_UNKNOWN && counts(survey, track, survey->late.from);
    }
    struct fl_visitor visitor = { .rows = take_rows,
                                  .line = take_line,
                                  .spans = take_spans,
                                  .context = survey,
                                  .layouts = "process",
                                  .tracks = tracks,
                                  .range = &survey->late };
    result = result ? result : fl_reader_scan(facts->reader, &visitor);
    free(tracks);
    free(survey->first);
    return result;
}

/* Of the ranks that had gone, the first. */
static const struct fl_ending *find_departed(const struct survey *survey)
{
    const struct fl_outcome *outcome = survey->outcome;
    const struct fl_ending *departed = NULL;
    for (size_t i = 0; i < outcome->attempt->count; i++) {
        const struct fl_ending *ending = &outcome->endings[i];
        if (ending->kind != FL_END_NONE && ending->time < survey->whole.until - FL_SECOND &&
            (!departed || ending->time < departed->time))
            departed = ending;
    }
    return departed;
}

static bool works(const struct fl_stuck_rank *rank)
{
    return rank->thread.wait == FL_WAIT_NONE || rank->thread.wait == FL_WAIT_DISK;
}

/* With no rhythm to have stopped, one look can't tell a hang from a moment of a healthy step. The
 * time since which all have been seen to stay where they are, or FL_UNKNOWN. */
static int64_t settled_since(const struct fl_stuck_ranks *stuck)
{
    int64_t since = FL_UNKNOWN;
    for (const struct fl_stuck_rank *rank = stuck->items; rank < stuck->items + stuck->count;
         rank++) {
        if (rank->seen == FL_UNKNOWN || (works(rank) ? rank->thread.stack != NULL
                                                     : rank->thread.state == FL_STATE_RUNNING &&
                                                           rank->seen - rank->settled < SHORTEST))
            return FL_UNKNOWN;
        since = fl_max(since, rank->settled);
    }
    return since;
}

/* The time since which no rank of any host has run outside one call to MPI, or FL_UNKNOWN. */
static int64_t still_since(const struct survey *survey)
{
    int64_t since = FL_UNKNOWN;
    for (size_t i = 0; i < survey->analysis->facts.node_count; i++) {
        const struct host *host = &survey->hosts[i];
        if (!host->has_ranks)
            continue;
        if (!host->silence || host->silence->still == FL_UNKNOWN)
            return FL_UNKNOWN;
        since = fl_max(since, host->silence->still);
    }
    return since;
}

static bool some_spin(const struct fl_stuck_ranks *stuck)
{
    for (size_t i = 0; i < stuck->count; i++)
        if (fl_spins_natively(&stuck->items[i].thread))
            return true;
    return false;
}

/* False if it is not to be reported. */
static bool weigh(struct survey *survey, struct fl_hang *hang, const struct fl_ending *departed)
{
    const struct fl_stuck_ranks *stuck = hang->ranks;
    const struct fl_stuck_rank *odd = stuck->odd;
    struct fl_silence_facts *whole = &survey->whole;
    bool meeting = stuck->waiting->thread.wait == FL_WAIT_BARRIER;
    bool timed_out = survey->outcome->first &&
                     (survey->outcome->stuck || survey->outcome->first->kind == FL_END_TIMED_OUT);
    if (stuck->serving && !timed_out)
        return false;
    bool overdue = whole->step != FL_UNKNOWN && hang->length / OVERDUE_STEPS >= whole->step;
    if (odd && works(odd) && odd->thread.stack && !timed_out) {
        hang->confidence = FL_LOW; /* it may be at a long piece of work */
        return overdue && hang->length >= SHORTEST_UNSURE;
    }
    bool shown = (odd && !works(odd)) || departed;
    if (timed_out || whole->grade >= FL_STALL_LIKELY || overdue) {
        hang->confidence = shown && (meeting || timed_out) ? FL_HIGH
                           : shown || meeting || timed_out ? FL_MEDIUM
                                                           : FL_LOW;
        return hang->confidence > FL_LOW || hang->length >= SHORTEST_UNSURE;
    }
    bool spins = some_spin(stuck);
    int64_t still = spins ? still_since(survey) : FL_UNKNOWN;
    int64_t settled = spins ? still : settled_since(stuck);
    hang->confidence = shown && meeting ? FL_MEDIUM : FL_LOW;
    if (settled == FL_UNKNOWN || !meeting)
        return whole->grade == FL_STALL_POSSIBLE && hang->length >= LONG_STALL;
    if (settled > whole->since + SHORTEST_UNSURE + REACTION ||
        (still != FL_UNKNOWN && whole->step == FL_UNKNOWN))
        whole->since = settled;
    hang->length = whole->until - whole->since;
    if (still != FL_UNKNOWN) /* one large collective may take a while */
        return hang->length >= (shown ? SHORTEST : LONG_STALL);
    /* Ranks that spin in one collective whenever we look may just spend their time there. */
    return shown ? hang->length >= SHORTEST
                 : stuck->waiting->thread.state != FL_STATE_RUNNING && hang->length >= LONG_STALL;
}

/* The odd rank's main thread may only wait for its own worker or thread. */
static int look_inside(const struct survey *survey, struct fl_hang *hang)
{
    const struct fl_stuck_ranks *stuck = hang->ranks;
    const struct fl_still_thread *thread = &(stuck->odd ? stuck->odd : stuck->waiting)->thread;
    const struct fl_silence_facts *silence = survey->hosts[thread->process->track->stream].silence;
    const struct fl_facts *facts = &survey->analysis->facts;
    bool depends = thread->wait == FL_WAIT_QUEUE || thread->wait == FL_WAIT_JOIN ||
                   thread->wait == FL_WAIT_CONDITION;
    int result = stuck->odd && silence && depends
                     ? fl_standstill_read(&hang->standstill, facts, silence,
                                          fl_rank_of(facts, thread->process))
                     : 0;
    if (!hang->standstill.culprit)
        hang->standstill.culprit = thread;
    hang->standstill.majority = stuck->odd ? &stuck->waiting->thread : NULL;
    hang->standstill.majority_count = stuck->odd ? stuck->waiting->alike : 0;
    hang->process = hang->standstill.culprit->process;
    return result ? result : fl_find_stuck_scope(survey->analysis, hang);
}

/* Whoever stopped the job may have taken it for hung, and should hear what is known of that. */
static void note_silence(const struct survey *survey, const struct fl_stuck_ranks *stuck,
                         int64_t length)
{
    if (survey->analysis->last_signal && survey->analysis->status != FL_RUNNING &&
        length >= NOTABLE && !stuck->serving && stuck->waiting->thread.state == FL_STATE_RUNNING)
        fl_add_note(survey->analysis,
                    "the ranks were busy but silent for the last %s, and their stacks show no sure "
                    "hang; if that is too long for this job, set --hang-timeout",
                    fl_duration(length).text);
}

static int consider(struct survey *survey)
{
    struct fl_analysis *analysis = survey->analysis;
    struct fl_outcome *outcome = survey->outcome;
    struct fl_silence_facts *whole = &survey->whole;
    struct fl_hang hang = { .silence = whole, .length = whole->until - whole->since };
    if (hang.length < (analysis->status == FL_RUNNING ? SHORTEST_UNSURE : SHORTEST))
        return 0;
    int result = seek_progress(survey);
    if (result || survey->moved)
        return result;
    struct fl_time_range when = { fl_max(whole->since, whole->dump - LOOK_BACK), whole->until };
    result = fl_read_stuck_ranks(analysis, outcome, when, &hang.ranks);
    if (result || !hang.ranks->count)
        return result;
    const struct fl_ending *departed = find_departed(survey);
    const struct fl_stuck_rank *odd = hang.ranks->odd;
    /* It is not missed where one is stuck by itself, as when most have finished. */
    if (departed && (odd ? odd : hang.ranks->waiting)->thread.wait != FL_WAIT_BARRIER &&
        (odd || hang.ranks->count < departed->alike))
        departed = NULL;
    int64_t silent_for = hang.length;
    if (!weigh(survey, &hang, departed)) {
        note_silence(survey, hang.ranks, silent_for);
        return 0;
    }
    if (departed)
        hang.ranks->odd = NULL;
    hang.departed = departed ? departed->process : NULL;
    hang.all_alike = !hang.ranks->odd;
    result = look_inside(survey, &hang);
    if (!result)
        fl_report_hang(analysis, &hang);
    free(hang.standstill.threads);
    return result;
}

/* A rank that failed by itself, while the others waited for it, was at work until then. */
static bool is_explained(const struct fl_analysis *analysis, const struct fl_outcome *outcome)
{
    const struct fl_ending *first = outcome->first;
    /* One that was on its way out, however slowly, ended the wait itself. */
    if (first && first->kind == FL_END_WELL && first->time >= outcome->failure - REACTION)
        return true;
    if (first && first->kind >= FL_END_EXITED && !outcome->stuck)
        return !first->crash || !fl_crash_speaks_of_others(first->crash);
    return analysis->exit_code == 0 && outcome->failure == FL_UNKNOWN && !analysis->last_signal;
}

int fl_find_hang_of_ranks(struct fl_analysis *analysis, struct fl_outcome *outcome)
{
    if (!analysis->facts.alerts.silence_count || is_explained(analysis, outcome))
        return 0;
    struct survey survey = { .analysis = analysis,
                             .outcome = outcome,
                             .hosts = calloc(analysis->facts.node_count, sizeof *survey.hosts) };
    if (!survey.hosts)
        return -ENOMEM;
    int result = gather_silences(&survey, end_of_stall(analysis, outcome)) ? consider(&survey) : 0;
    free(survey.hosts);
    return result;
}
