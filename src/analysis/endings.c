/* Reads how each rank ended. */
#include "analysis/endings.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/gpu_ooms.h"
#include "recording/dictionary.h"

/* A program may take this long to fail after its worker has. */
#define SHUTDOWN (60 * FL_SECOND)
/* We may learn of a death after what it caused. */
#define NOTICE_DELAY FL_SECOND
/* A stream that seems to grow, but is this far behind a failure, has lost its host. */
#define LONGEST_LAG (120 * FL_SECOND)
enum {
    SHELL_SIGNALS = 128,
    WRAPPER_PARTS = 4
};

/* A script may run several programs in turn, and it is the last that ends the rank. */
static const struct fl_process_facts *last_program(const struct fl_rank_facts *rank)
{
    const struct fl_process_facts *program = rank->main;
    for (size_t i = 0; i < rank->member_count && program->exit_code == 0; i++) {
        const struct fl_process_facts *next = rank->members[i];
        if (next != program && program->end != FL_UNKNOWN && next->start > program->start &&
            next->start >= program->end - NOTICE_DELAY / 4 &&
            fl_or(next->end, INT64_MAX) > program->end &&
            next->peak_rss >= program->peak_rss / WRAPPER_PARTS)
            program = next;
    }
    return program;
}

static bool is_request_to_stop(int64_t signal)
{
    return signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
}

static void read_status(struct fl_ending *ending)
{
    const struct fl_process_facts *process = ending->process, *told = process;
    const struct fl_process_facts *outer = ending->rank->members[0];
    bool unknown = process->exit_code == FL_UNKNOWN && process->signal == FL_UNKNOWN;
    /* The shell around it passes its status on. */
    if (unknown && process->end != FL_UNKNOWN && outer->end != FL_UNKNOWN &&
        outer->end <= process->end + NOTICE_DELAY)
        told = outer;
    ending->exit_code = told->exit_code;
    ending->signal = told->signal;
    int64_t by_shell = told->exit_code > SHELL_SIGNALS ? told->exit_code - SHELL_SIGNALS : 0;
    if (is_request_to_stop(by_shell) || by_shell == SIGKILL) {
        ending->signal = by_shell;
        ending->exit_code = FL_UNKNOWN;
    }
    ending->time = fl_or(process->dying, fl_or(process->end, process->node->stream->last_time));
    ending->time = fl_clamp_time(fl_or(ending->time, 0));
    if (process->end == FL_UNKNOWN)
        ending->kind = fl_breaks_off(process->node) ? FL_END_CUT_OFF : FL_END_NONE;
    else if (ending->signal != FL_UNKNOWN)
        ending->kind = is_request_to_stop(ending->signal) ? FL_END_STOPPED : FL_END_KILLED;
    else if (ending->exit_code == FL_UNKNOWN)
        ending->kind = FL_END_UNSEEN;
    else
        ending->kind = ending->exit_code ? FL_END_EXITED : FL_END_WELL;
}

/* A worker's death counts if the program then failed by itself. */
static bool is_ended_by(const struct fl_ending *ending, const struct fl_process_facts *process,
                        int64_t time)
{
    if (process == ending->process)
        return true;
    return (ending->kind >= FL_END_KILLED || ending->kind == FL_END_UNSEEN) &&
           time >= ending->time - SHUTDOWN &&
           time <= ending->time + (ending->kind < FL_END_CRASHED ? NOTICE_DELAY : 0);
}

/* A C++ exception's message has no rank's label, and is printed just before the abort. */
static bool is_mismatch(const struct fl_crash *crash, const struct fl_rank_words *words)
{
    return fl_crash_is_mismatch(crash) ||
           (fl_crash_is_bare_abort(crash) && words->mismatch_time != FL_UNKNOWN &&
            llabs(fl_clamp_time(crash->time) - words->mismatch_time) <= NOTICE_DELAY);
}

static enum fl_ending_kind kind_of_crash(const struct fl_crash *crash,
                                         const struct fl_rank_words *words)
{
    if (crash->gpu_oom)
        return FL_END_GPU_OOM;
    if (fl_crash_is_launchers(crash))
        return FL_END_STOPPED;
    bool by_watchdog =
        crash->signal == SIGABRT && words->timeouts.from != FL_UNKNOWN &&
        crash->time >= words->timeouts.from - NOTICE_DELAY &&
        crash->time <= words->timeouts.to + FL_WATCHDOG_DELAY &&
        (!crash->stack || crash->stack_time < crash->time || fl_crash_lost_peer(crash));
    if (by_watchdog || fl_crash_timed_out(crash))
        return FL_END_TIMED_OUT;
    return fl_crash_lost_peer(crash) || is_mismatch(crash, words) ? FL_END_LOST_PEER
                                                                  : FL_END_CRASHED;
}

static void read_crashes(struct fl_ending *ending, const struct fl_crashes *crashes,
                         const struct fl_rank_words *words)
{
    const struct fl_process_facts *program = ending->process;
    /* The program's own comes first, since it says whether the workers' count. */
    for (size_t i = 0; i <= ending->rank->member_count; i++) {
        const struct fl_process_facts *member = i ? ending->rank->members[i - 1] : program;
        const struct fl_crash *crash = fl_crash_of(crashes, member);
        if (!crash || (i && member == program) || !is_ended_by(ending, member, crash->time))
            continue;
        enum fl_ending_kind kind = kind_of_crash(crash, words);
        if (ending->crash && (kind < FL_END_CRASHED || fl_crash_may_follow(crash)))
            continue;
        ending->kind = kind;
        ending->crash = crash;
        ending->mismatched = kind == FL_END_LOST_PEER && is_mismatch(crash, words);
        ending->process = member;
        ending->time = fl_clamp_time(crash->time);
    }
}

/* The trouble dates from the watchdog's word, whether its abort or the clean-up then came first. */
static void take_at_its_word(struct fl_ending *ending)
{
    bool aborted = ending->crash && ending->crash->signal == SIGABRT;
    bool complained = ending->said == FL_END_LOST_PEER || ending->said == FL_END_TIMED_OUT;
    if (!ending->said || ending->kind == FL_END_GPU_OOM ||
        !(aborted || (complained && !ending->crash && ending->kind >= FL_END_STOPPED)))
        return;
    ending->kind = ending->said;
    if (ending->said != FL_END_STOPPED)
        ending->time = fl_min(ending->time, ending->said_at);
}

static bool has_output(const struct fl_facts *facts)
{
    for (size_t i = 0; i < facts->run->track_count; i++)
        if (fl_track_is(facts->run->tracks[i], "console"))
            return true;
    return false;
}

/* Without its probe, all that is left of Python's exception is a status of 1. */
static bool is_unheard(const struct fl_ending *ending, bool output)
{
    if (ending->crash && (ending->kind == FL_END_CRASHED || ending->kind == FL_END_LOST_PEER))
        return fl_crash_lacks_message(ending->crash) ||
               (!output && !ending->mismatched && fl_crash_is_bare_abort(ending->crash));
    return !output && ending->kind == FL_END_EXITED && ending->exit_code == 1 &&
           !ending->process->probed && strstr(ending->process->command, "python");
}

static struct fl_ending *ending_of(const struct fl_analysis *analysis,
                                   const struct fl_process_facts *process)
{
    const struct fl_rank_facts *rank = fl_rank_of(&analysis->facts, process);
    return rank && analysis->endings->outcome_count
               ? &analysis->endings->items[rank - analysis->facts.ranks.items]
               : NULL;
}

const struct fl_ending *fl_ending_of(const struct fl_analysis *analysis,
                                     const struct fl_process_facts *process)
{
    return ending_of(analysis, process);
}

static void read_shortages(const struct fl_analysis *analysis)
{
    for (size_t i = 0; i < analysis->gpu_oom_count; i++) {
        const struct fl_gpu_oom *oom = &analysis->gpu_ooms[i];
        struct fl_ending *ending = ending_of(analysis, oom->process);
        if (ending && oom->ended && oom->process == ending->process) {
            ending->kind = FL_END_GPU_OOM;
            ending->time = fl_min(ending->time, fl_clamp_time(oom->time));
        }
    }
    const struct fl_kills *kills = &analysis->endings->kills;
    for (const struct fl_kill *kill = kills->items; kill < kills->items + kills->count; kill++) {
        struct fl_ending *ending = ending_of(analysis, kill->victim);
        if (!ending || ending->kind == FL_END_OOM_KILLED ||
            !is_ended_by(ending, kill->victim, kill->time - NOTICE_DELAY))
            continue;
        ending->kind = FL_END_OOM_KILLED;
        ending->process = kill->victim;
        ending->crash = NULL;
        ending->time = fl_clamp_time(kill->time);
    }
}

/* MPI_Abort asks the launcher to end all ranks, so the caller's status may be like any other. */
static void read_abort(struct fl_outcome *outcome, const struct fl_rank_words *words)
{
    for (size_t i = 0; i < outcome->attempt->count && words->aborter != FL_UNKNOWN; i++) {
        struct fl_ending *ending = &outcome->endings[i];
        if (ending->rank->rank == words->aborter && ending->kind > FL_END_WELL && !ending->crash &&
            ending->kind < FL_END_ABORTED && llabs(ending->time - words->abort_time) <= SHUTDOWN) {
            ending->kind = FL_END_ABORTED;
            ending->time = fl_min(ending->time, words->abort_time);
        }
    }
}

static void find_laggards(struct fl_outcome *outcome)
{
    int64_t complaint = FL_UNKNOWN;
    for (size_t i = 0; i < outcome->attempt->count; i++)
        if (fl_is_complaint(&outcome->endings[i]))
            complaint = fl_max(complaint, outcome->endings[i].time);
    for (size_t i = 0; i < outcome->attempt->count && complaint != FL_UNKNOWN; i++) {
        struct fl_ending *ending = &outcome->endings[i];
        if (ending->kind == FL_END_NONE && ending->time < complaint - LONGEST_LAG &&
            ending->process->node->stream->state == FL_STREAM_GROWING)
            ending->kind = FL_END_CUT_OFF;
    }
}

/* Messages differ by addresses and sizes, so exceptions are alike by their type and line. */
static void spell_likeness(struct fl_buffer *key, const struct fl_ending *ending)
{
    const struct fl_crash *crash = ending->crash;
    fl_buffer_clear(key);
    fl_buffer_byte(key, (char)ending->kind);
    fl_buffer_byte(key, (char)ending->mismatched);
    if (ending->kind == FL_END_CRASHED) {
        struct fl_location at = fl_blame(crash->stack).location;
        fl_buffer_printf(key, "%d %s %u %s", (int)fl_or(crash->signal, 0), crash->exception,
                         at.line, at.file ? at.file : "");
    } else if (ending->kind == FL_END_STOPPED || ending->kind == FL_END_KILLED ||
               ending->kind == FL_END_EXITED) {
        int64_t status[] = { ending->exit_code, ending->signal };
        fl_buffer_append(key, status, sizeof status);
    }
}

static int group(struct fl_outcome *outcome)
{
    size_t count = outcome->attempt->count, groups = 0;
    struct fl_ending **leaders = calloc(count, sizeof(struct fl_ending *));
    struct fl_dictionary ids = { 0 };
    struct fl_buffer key = { 0 };
    size_t done = 0;
    for (; leaders && done < count; done++) {
        spell_likeness(&key, &outcome->endings[done]);
        uint32_t id = key.failed ? FL_NO_ID : fl_dictionary_id(&ids, key.data, key.len, true);
        if (id > groups)
            break;
        if (id == groups)
            leaders[groups++] = &outcome->endings[done];
        leaders[id]->alike++;
        outcome->endings[done].leader = leaders[id];
    }
    for (size_t i = 0; i < done; i++)
        outcome->endings[i].alike = outcome->endings[i].leader->alike;
    fl_buffer_free(&key);
    fl_dictionary_free(&ids);
    free((void *)leaders);
    return done == count ? 0 : -ENOMEM;
}

static void read_mismatch(struct fl_analysis *analysis, struct fl_outcome *outcome,
                          const struct fl_rank_words *words)
{
    for (size_t i = 0; i < outcome->attempt->count && !outcome->mismatch_line; i++) {
        const struct fl_ending *ending = &outcome->endings[i];
        outcome->mismatched |= ending->mismatched;
        if (ending->mismatched && words->mismatch_time != FL_UNKNOWN &&
            llabs(ending->time - words->mismatch_time) <= NOTICE_DELAY)
            outcome->mismatch_line = fl_analysis_keep(analysis, fl_buffer_text(&words->mismatch));
    }
}

static bool has_several_ranks(const struct fl_ranks *ranks)
{
    for (size_t i = 0; i < ranks->attempt_count; i++)
        if (ranks->attempts[i].world_size > 1)
            return true;
    return false;
}

static int read_ranks(struct fl_analysis *analysis, struct fl_endings *endings)
{
    const struct fl_ranks *ranks = &analysis->facts.ranks;
    endings->items = calloc(ranks->count, sizeof *endings->items);
    endings->outcomes = calloc(ranks->attempt_count, sizeof *endings->outcomes);
    if (!endings->items || !endings->outcomes)
        return -ENOMEM;
    endings->outcome_count = ranks->attempt_count;
    bool all_well = true;
    for (size_t i = 0; i < ranks->count; i++) {
        endings->items[i].rank = &ranks->items[i];
        endings->items[i].process = last_program(&ranks->items[i]);
        read_status(&endings->items[i]);
        all_well &= endings->items[i].kind <= FL_END_WELL;
    }
    struct fl_rank_words words = {
        FL_UNKNOWN, FL_UNKNOWN, { FL_UNKNOWN, FL_UNKNOWN }, .mismatch_time = FL_UNKNOWN
    };
    int result = all_well ? 0 : fl_read_rank_words(analysis, &words);
    for (size_t i = 0; i < ranks->count; i++) {
        read_crashes(&endings->items[i], &endings->crashes, &words);
        take_at_its_word(&endings->items[i]);
    }
    read_shortages(analysis);
    bool output = all_well || has_output(&analysis->facts);
    for (size_t i = 0; i < ranks->count; i++)
        endings->items[i].unheard = is_unheard(&endings->items[i], output);
    for (size_t i = 0; i < ranks->attempt_count && !result; i++) {
        struct fl_outcome *outcome = &endings->outcomes[i];
        outcome->attempt = &ranks->attempts[i];
        outcome->endings = endings->items + (outcome->attempt->ranks - ranks->items);
        read_abort(outcome, &words);
        read_mismatch(analysis, outcome, &words);
        find_laggards(outcome);
        result = group(outcome);
        if (!result)
            fl_judge_outcome(analysis, outcome);
        result = result ? result : fl_find_odd_rank(analysis, outcome);
    }
    fl_buffer_free(&words.mismatch);
    return result;
}

int fl_gather_endings(struct fl_analysis *analysis)
{
    struct fl_endings *endings = analysis->endings = calloc(1, sizeof *endings);
    if (!endings || !analysis->node)
        return endings ? 0 : -ENOMEM;
    bool several = has_several_ranks(&analysis->facts.ranks);
    int result = fl_gather_crashes(analysis, &endings->crashes);
    if (!result && (several || endings->crashes.count))
        result = fl_find_kills(&analysis->facts, &endings->kills);
    return result || !several ? result : read_ranks(analysis, endings);
}

void fl_endings_free(struct fl_endings *endings)
{
    if (!endings)
        return;
    fl_crashes_free(&endings->crashes);
    free(endings->kills.items);
    free(endings->items);
    free(endings->outcomes);
    free(endings);
}

struct fl_outcome *fl_last_outcome(const struct fl_analysis *analysis)
{
    const struct fl_endings *endings = analysis->endings;
    return endings && endings->outcome_count ? &endings->outcomes[endings->outcome_count - 1]
                                             : NULL;
}

struct fl_outcome *fl_outcome_of(const struct fl_analysis *analysis,
                                 const struct fl_process_facts *process)
{
    const struct fl_ending *ending = ending_of(analysis, process);
    struct fl_outcome *outcome = ending ? fl_last_outcome(analysis) : NULL;
    while (outcome && outcome->endings > ending)
        outcome--;
    return outcome;
}
