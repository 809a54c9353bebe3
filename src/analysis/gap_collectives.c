/* Puts spikes down to collectives, by markers nearby and by other ranks that spike with them. The
 * scores are Stormlog's. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "analysis/gaps.h"
#include "base/clock.h"

#define TOGETHER (120 * FL_MILLISECOND)
#define PADDING (120 * FL_MILLISECOND)
#define MOST_UNCERTAINTY FL_SECOND
#define LEAST_CONFIDENCE 0.5
enum {
    PHASES_ASKED = 4 /* of an interval */
};

static const struct fl_process_facts *process_of(const struct fl_gap_peak *peak)
{
    return peak->subject->holder->process;
}

static int compare(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int by_attempt_and_time(const void *left, const void *right)
{
    const struct fl_gap_peak *a = *(struct fl_gap_peak *const *)left;
    const struct fl_gap_peak *b = *(struct fl_gap_peak *const *)right;
    int order = compare(process_of(a)->restart, process_of(b)->restart);
    return order ? order : compare(a->time, b->time);
}

/* `present` is by rank, and begins at 0. */
static void count_in_window(const struct fl_facts *facts, struct fl_gap_peak **peaks, size_t count,
                            int64_t window, size_t *present)
{
    qsort((void *)peaks, count, sizeof(struct fl_gap_peak *), by_attempt_and_time);
    int64_t ranks = 0;
    for (size_t i = 0, from = 0, to = 0; i < count; i++) {
        int64_t restart = process_of(peaks[i])->restart, time = peaks[i]->time;
        for (; to < count && process_of(peaks[to])->restart == restart &&
               peaks[to]->time - window <= time;
             to++)
            ranks += !present[fl_rank_of(facts, process_of(peaks[to])) - facts->ranks.items]++;
        for (; process_of(peaks[from])->restart != restart || peaks[from]->time + window < time;
             from++)
            ranks -= !--present[fl_rank_of(facts, process_of(peaks[from])) - facts->ranks.items];
        peaks[i]->ranks = ranks;
    }
}

static int count_ranks_together(const struct fl_facts *facts, struct fl_gaps *gaps, size_t most)
{
    struct fl_gap_peak **peaks = calloc(most, sizeof(struct fl_gap_peak *));
    size_t *present = calloc(facts->ranks.count + 1, sizeof *present), count = 0;
    int64_t doubt = 0;
    for (size_t i = 0; peaks && i < gaps->subject_count; i++) {
        const struct fl_gap_subject *subject = &gaps->subjects[i];
        const struct fl_process_facts *process = subject->holder->process;
        int64_t uncertainty = fl_max(process->node->stream->clock.uncertainty, 0);
        if (!subject->tracker)
            doubt = fl_max(doubt, subject->lag + fl_min(uncertainty, MOST_UNCERTAINTY));
        for (size_t p = 0; p < subject->peak_count; p++) {
            subject->peaks[p].ranks = 1;
            if (fl_rank_of(facts, process))
                peaks[count++] = &subject->peaks[p];
        }
    }
    bool fits = peaks && present;
    if (fits)
        count_in_window(facts, peaks, count, TOGETHER + doubt, present);
    free(present);
    free((void *)peaks);
    return fits ? 0 : -ENOMEM;
}

static int64_t world_size_of(const struct fl_facts *facts, const struct fl_process_facts *process)
{
    for (size_t i = 0; fl_rank_of(facts, process) && i < facts->ranks.attempt_count; i++)
        if (facts->ranks.attempts[i].restart == process->restart)
            return facts->ranks.attempts[i].world_size;
    return 1;
}

static struct fl_collective score(const struct fl_gap_peak *peak, int64_t world_size, int64_t begin)
{
    int64_t markers = fl_max(peak->markers, peak->in_collective);
    double synchrony =
        world_size > 1 ? fmin((double)(peak->ranks - 1) / (double)(world_size - 1), 1) : 0;
    double confidence = 0.32 + 0.34 * synchrony + (markers ? 0.34 : -0.15) -
                        (peak->ranks == 1 ? 0.15 : 0) - (peak->subject->total > 0 ? 0 : 0.05);
    /* Every rank has the same steps, so a cycle is in step too. */
    if (!markers && !peak->subject->outstanding)
        confidence = 0;
    return (struct fl_collective){
        .first = peak,
        .last = peak,
        .from = fl_max(peak->first_marker - PADDING, begin),
        .to = peak->last_marker + PADDING,
        .confidence = fl_rounded(confidence, 3),
        .synchrony = synchrony,
        .robust_z = peak->robust_z,
        .markers = markers,
        .ranks = peak->ranks,
        .world_size = world_size,
        .gap = peak->gap,
        .unmarked = !markers,
        .alone = peak->ranks == 1,
    };
}

static void merge(struct fl_collective *into, const struct fl_collective *next)
{
    into->last = next->last;
    into->from = fl_min(into->from, next->from);
    into->to = fl_max(into->to, next->to);
    into->confidence = fmax(into->confidence, next->confidence);
    into->synchrony = fmax(into->synchrony, next->synchrony);
    into->robust_z = fmax(into->robust_z, next->robust_z);
    into->markers = fl_max(into->markers, next->markers);
    into->ranks = fl_max(into->ranks, next->ranks);
    into->gap = fl_max(into->gap, next->gap);
    into->unmarked |= next->unmarked;
    into->alone |= next->alone;
}

static size_t list_intervals(const struct fl_facts *facts, const struct fl_gaps *gaps,
                             struct fl_collective *intervals)
{
    size_t count = 0;
    for (size_t i = 0; i < gaps->subject_count; i++) {
        const struct fl_gap_subject *subject = &gaps->subjects[i];
        int64_t world_size = world_size_of(facts, subject->holder->process);
        for (size_t p = 0, first = count; p < subject->peak_count; p++) {
            struct fl_collective next =
                score(&subject->peaks[p], world_size, fl_run_begin(facts->run));
            if (next.confidence < LEAST_CONFIDENCE)
                continue;
            subject->peaks[p].attributed = next.markers > 0;
            if (count > first && next.from <= intervals[count - 1].to)
                merge(&intervals[count - 1], &next);
            else
                intervals[count++] = next;
        }
    }
    return count;
}

static int by_rank_and_time(const void *left, const void *right)
{
    const struct fl_collective *a = left, *b = right;
    int order = compare(process_of(a->first)->rank, process_of(b->first)->rank);
    order = order ? order : compare(a->from, b->from);
    return order ? order : compare(a->first->subject - b->first->subject, 0);
}

static int largest_first(const void *left, const void *right)
{
    const struct fl_collective *a = left, *b = right;
    return a->gap != b->gap ? compare(b->gap, a->gap) : by_rank_and_time(a, b);
}

/* The findings' too, in the same scan. */
static int find_phases(struct fl_analysis *analysis, struct fl_gaps *gaps)
{
    size_t own = gaps->collective_count * PHASES_ASKED;
    struct fl_phase_query *queries = calloc(own + gaps->count + 1, sizeof *queries);
    if (!queries)
        return -ENOMEM;
    for (size_t i = 0; i < gaps->collective_count; i++) {
        const struct fl_collective *interval = &gaps->collectives[i];
        size_t rest = (size_t)(interval->last - interval->first);
        for (size_t n = 0; n < PHASES_ASKED && n <= rest; n++) {
            const struct fl_gap_peak *peak =
                interval->first + (rest < PHASES_ASKED ? n : rest * n / (PHASES_ASKED - 1));
            queries[i * PHASES_ASKED + n] =
                (struct fl_phase_query){ .process = process_of(peak), .time = peak->time };
        }
    }
    for (size_t i = 0; i < gaps->count; i++)
        queries[own + i] = gaps->items[i].at;
    int result = fl_phases_at(analysis, queries, own + gaps->count);
    for (size_t i = 0; i < own && !result; i++)
        result =
            fl_phase_merge(analysis, &gaps->collectives[i / PHASES_ASKED].phase, &queries[i].phase);
    for (size_t i = 0; i < gaps->count; i++)
        gaps->items[i].at = queries[own + i];
    free(queries);
    return result;
}

static int attribute(struct fl_analysis *analysis, struct fl_gaps *gaps, size_t peaks)
{
    struct fl_collective *intervals = calloc(peaks, sizeof *intervals);
    int result = intervals ? count_ranks_together(&analysis->facts, gaps, peaks) : -ENOMEM;
    size_t count = result ? 0 : list_intervals(&analysis->facts, gaps, intervals);
    if (count > FL_MOST_COLLECTIVES) {
        qsort(intervals, count, sizeof *intervals, largest_first);
        gaps->unlisted_collectives = count - FL_MOST_COLLECTIVES;
        count = FL_MOST_COLLECTIVES;
    }
    gaps->collectives = fl_analysis_allocate(analysis, count * sizeof *intervals);
    if (count && gaps->collectives) {
        qsort(intervals, count, sizeof *intervals, by_rank_and_time);
        memcpy(gaps->collectives, intervals, count * sizeof *intervals);
        gaps->collective_count = count;
    }
    free(intervals);
    return gaps->collectives ? result : -ENOMEM;
}

int fl_attribute_to_collectives(struct fl_analysis *analysis, struct fl_gaps *gaps)
{
    size_t peaks = 0;
    for (size_t i = 0; i < gaps->subject_count; i++)
        peaks += gaps->subjects[i].peak_count;
    int result = fl_find_gap_markers(analysis, gaps);
    result = result || !peaks ? result : attribute(analysis, gaps, peaks);
    for (struct fl_gap *gap = gaps->items; gap < gaps->items + gaps->count; gap++)
        for (size_t p = 0; gap->class == FL_GAP_SPIKE && p < gap->subject->peak_count; p++)
            gap->collective |=
                gap->subject->peaks[p].time == gap->at.time && gap->subject->peaks[p].attributed;
    return result ? result : find_phases(analysis, gaps);
}
