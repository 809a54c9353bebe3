/* Names for endings, and the sets of ranks that share one. */
#include <inttypes.h>
#include <signal.h>

#include "analysis/endings.h"

enum {
    TYPE_COLUMNS = 60
};

static const struct {
    const char *name, *words;
} kinds[FL_END_KINDS] = {
    [FL_END_NONE] = { "running", "had not ended" },
    [FL_END_WELL] = { "succeeded", "exited with status 0" },
    [FL_END_UNSEEN] = { "ended", "ended with an unknown status" },
    [FL_END_CUT_OFF] = { "cut_off", "could no longer be recorded" },
    [FL_END_STOPPED] = { "stopped", "got" },
    [FL_END_LOST_PEER] = { "lost_peer", "lost a peer" },
    [FL_END_TIMED_OUT] = { "timed_out", "timed out waiting" },
    [FL_END_KILLED] = { "killed", "got" },
    [FL_END_EXITED] = { "exited", "exited with status" },
    [FL_END_ABORTED] = { "mpi_abort", "called MPI_Abort" },
    [FL_END_CRASHED] = { "crashed", "crashed with" },
    [FL_END_GPU_OOM] = { "gpu_oom", "ran out of GPU memory" },
    [FL_END_OOM_KILLED] = { "oom_killed", "ran out of memory" },
};

const char *fl_ending_name(enum fl_ending_kind kind)
{
    return kinds[kind].name;
}

void fl_describe_ending(struct fl_buffer *out, const struct fl_ending *ending)
{
    fl_buffer_puts(out, ending->mismatched                           ? "met a mismatched collective"
                        : ending->unheard && fl_is_complaint(ending) ? "failed in a collective"
                                                                     : kinds[ending->kind].words);
    if (ending->kind == FL_END_EXITED) {
        fl_buffer_printf(out, " %" PRId64, ending->exit_code);
    } else if (ending->kind == FL_END_STOPPED || ending->kind == FL_END_KILLED) {
        fl_buffer_printf(out, " %s", fl_signal_name((int)fl_or(ending->signal, SIGTERM)).text);
    } else if (ending->kind == FL_END_CRASHED && ending->crash) {
        const struct fl_crash *crash = ending->crash;
        struct fl_place place = fl_blame(crash->stack);
        fl_buffer_byte(out, ' ');
        if (*crash->exception)
            fl_text_for_terminal(out, crash->exception, TYPE_COLUMNS);
        else
            fl_buffer_puts(out, fl_signal_name((int)crash->signal).text);
        if (place.frame && crash->stack_time == crash->time) {
            fl_buffer_puts(out, " at ");
            fl_name_place(out, &place);
        }
    }
}

int64_t fl_ranks_alike(struct fl_rank_ranges *ranges, const struct fl_outcome *outcome,
                       const struct fl_ending *leader, const struct fl_ending *except)
{
    int64_t earliest = INT64_MAX;
    for (const struct fl_ending *at = leader; at < outcome->endings + outcome->attempt->count;
         at++) {
        if (at->leader != leader || at == except)
            continue;
        if (ranges)
            fl_ranges_add(ranges, at->rank->rank, at->rank->rank);
        earliest = fl_min(earliest, at->time);
    }
    return earliest;
}

void fl_name_first(struct fl_buffer *out, const struct fl_outcome *outcome)
{
    const struct fl_ending *first = outcome->first;
    struct fl_rank_ranges ranks = { 0 };
    if (outcome->shared)
        fl_ranks_alike(&ranks, outcome, first->leader, NULL);
    else
        fl_ranges_add(&ranks, first->rank->rank, first->rank->rank);
    fl_name_ranks(out, &ranks);
    fl_ranges_free(&ranks);
}

size_t fl_ending_groups(const struct fl_outcome *outcome, const struct fl_ending **leaders,
                        size_t most)
{
    size_t count = 0;
    for (size_t i = 0; i < outcome->attempt->count; i++) {
        const struct fl_ending *leader = &outcome->endings[i];
        if (leader->leader != leader ||
            (count == most && leaders[most - 1]->alike >= leader->alike))
            continue;
        size_t at = count < most ? count++ : most - 1;
        for (; at && leaders[at - 1]->alike < leader->alike; at--)
            leaders[at] = leaders[at - 1];
        leaders[at] = leader;
    }
    int64_t times[FL_MOST_ENDING_GROUPS];
    for (size_t i = 0; i < count; i++) {
        const struct fl_ending *leader = leaders[i];
        int64_t time = fl_ranks_alike(NULL, outcome, leader, outcome->first);
        size_t at = i;
        for (; at && times[at - 1] > time; at--) {
            leaders[at] = leaders[at - 1];
            times[at] = times[at - 1];
        }
        leaders[at] = leader;
        times[at] = time;
    }
    return count;
}

void fl_unrecorded_ranks(struct fl_rank_ranges *ranges, const struct fl_attempt *attempt)
{
    int64_t next = 0;
    for (size_t i = 0; i < attempt->count && attempt->ranks[i].rank < attempt->world_size; i++) {
        fl_ranges_add(ranges, next, attempt->ranks[i].rank - 1);
        next = attempt->ranks[i].rank + 1;
    }
    fl_ranges_add(ranges, next, attempt->world_size - 1);
}

void fl_cut_off_ranks(struct fl_rank_ranges *ranges, const struct fl_outcome *outcome)
{
    for (size_t i = 0; i < outcome->attempt->count; i++) {
        const struct fl_ending *ending = &outcome->endings[i];
        if (ending->kind == FL_END_CUT_OFF)
            fl_ranges_add(ranges, ending->rank->rank, ending->rank->rank);
    }
}
