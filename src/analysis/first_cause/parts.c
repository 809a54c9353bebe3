/* Chooses the series that stand for each rank's memory. */
#include <errno.h>
#include <stdlib.h>

#include "analysis/first_cause/course.h"
#include "base/clock.h"

/* Times in a damaged recording can be anything, and sums of lengths must not overflow. */
#define LATEST (INT64_MAX / 64)
#define LATEST_FIRST_STEP (3600 * FL_SECOND)
#define FASTEST_GPU_READINGS (FL_SECOND / 20)

struct survey {
    const struct fl_facts *facts;
    struct fl_memory_parts *parts;
    size_t count;
    struct fl_memory_part *trackers; /* by track index */
    unsigned *tracked; /* by process: a bit for each kind of memory that a tracker has */
};

static int64_t in_range(int64_t time)
{
    return fl_min(fl_max(time, 0), LATEST);
}

static const struct fl_rank_facts *rank_of(const struct fl_facts *facts,
                                           const struct fl_track *track)
{
    return fl_rank_of(facts, fl_facts_process(facts, track));
}

static const int64_t *first_known(const struct fl_rows *rows, const char *const *names)
{
    for (; *names; names++) {
        const int64_t *values = fl_rows_column(rows, *names);
        if (values && rows->count && (values[0] >= 0 || values[rows->count - 1] >= 0))
            return values;
    }
    return NULL;
}

const int64_t *fl_memory_part_values(const struct fl_memory_part *part, const struct fl_rows *rows)
{
    static const char *const tracker[] = { "device_used_bytes", "allocator_reserved_bytes",
                                           "allocator_allocated_bytes", NULL };
    static const char *const host[] = { "own", "anon", "rss", NULL };
    static const char *const gpu[] = { "used", "reserved", "allocated", NULL };
    if (part->fork)
        return first_known(rows, host + 1);
    return first_known(rows, part->samples ? tracker : part->memory == FL_HOST_MEMORY ? host : gpu);
}

static void count_samples(void *context, const struct fl_rows *rows)
{
    struct survey *survey = context;
    struct fl_memory_part *part = &survey->trackers[rows->track->index];
    const int64_t *is_sample = fl_rows_column(rows, "sample");
    for (size_t i = 0; is_sample && i < rows->count; i++) {
        if (is_sample[i] != 1)
            continue;
        part->end = in_range(rows->times[i]);
        if (!part->samples++)
            part->begin = part->end;
    }
}

static void find_first_steps(struct fl_memory_parts *parts, const struct fl_scope_facts *scopes)
{
    const struct fl_facts *facts = scopes->facts;
    for (size_t i = 0; i < scopes->counter_count; i++) {
        const struct fl_counter_facts *counter = &scopes->counters[i];
        const struct fl_rank_facts *rank = fl_rank_of(facts, counter->process);
        if (!rank || strcmp(counter->name, "step") != 0 || counter->first_count == FL_UNKNOWN)
            continue;
        int64_t *first = &parts->by_rank[rank - facts->ranks.items].first_step;
        *first = fl_min(fl_or(*first, LATEST), in_range(counter->first_count));
    }
}

static bool has_stepped(const struct fl_memory_parts *parts, const struct fl_facts *facts,
                        const struct fl_attempt *attempt)
{
    const struct fl_rank_parts *first = &parts->by_rank[attempt->ranks - facts->ranks.items];
    for (size_t i = 0; i < attempt->count; i++)
        if (first[i].first_step != FL_UNKNOWN)
            return true;
    return false;
}

/* Its beginning was recorded, and it did not last longer than a start-up may. */
static bool is_brief(const struct fl_facts *facts, const struct fl_process_facts *process)
{
    const struct fl_stream_info *stream = process->node->stream;
    return process->start >= fl_max(fl_run_begin(facts->run), stream->origin) &&
           in_range(fl_or(process->end, stream->last_time)) - process->start <= LATEST_FIRST_STEP;
}

static void read_start_ups(struct fl_memory_parts *parts, const struct fl_analysis *analysis)
{
    const struct fl_facts *facts = &analysis->facts;
    const struct fl_attempt *attempts = facts->ranks.attempts;
    bool counts_steps = false;
    find_first_steps(parts, &analysis->scopes);
    for (size_t i = 0; i < facts->ranks.attempt_count; i++)
        counts_steps |= has_stepped(parts, facts, &attempts[i]);
    for (size_t i = 0; i < facts->ranks.attempt_count; i++) {
        bool stalled = counts_steps && !has_stepped(parts, facts, &attempts[i]);
        for (size_t at = 0; at < attempts[i].count; at++) {
            const struct fl_rank_facts *rank = &attempts[i].ranks[at];
            struct fl_rank_parts *own = &parts->by_rank[rank - facts->ranks.items];
            own->never_started = stalled && is_brief(facts, rank->main);
            if (own->first_step > in_range(rank->main->start) + LATEST_FIRST_STEP)
                own->first_step = FL_UNKNOWN;
            own->imports = analysis->imports ? &analysis->imports[rank - facts->ranks.items] : NULL;
        }
    }
}

static int scan_trackers(struct survey *survey)
{
    const struct fl_run_info *run = survey->facts->run;
    bool *wanted = calloc(run->track_count + 1, sizeof *wanted), any = false;
    if (!wanted)
        return -ENOMEM;
    for (size_t i = 0; i < run->track_count; i++) {
        const struct fl_track *track = run->tracks[i];
        wanted[i] = fl_track_is(track, "tracker") && rank_of(survey->facts, track);
        any |= wanted[i];
    }
    struct fl_visitor visitor = {
        .rows = count_samples, .context = survey, .tracks = wanted, .side_by_side = true
    };
    int result = any ? fl_reader_scan(survey->facts->reader, &visitor) : 0;
    free(wanted);
    return result;
}

static void add_tracker(struct survey *survey, const struct fl_track *track)
{
    struct fl_memory_part part = survey->trackers[track->index];
    part.track = track;
    part.process = fl_facts_process(survey->facts, track);
    part.memory = fl_attrs_number(track->attrs, "device_id") < 0 ? FL_HOST_MEMORY : FL_GPU_MEMORY;
    /* Sampling takes longer than it was told to, and old files do not say. */
    int64_t stated = part.process->node->interval;
    int64_t mean = (part.end - part.begin) / fl_max(part.samples - 1, 1);
    part.interval = in_range(stated <= mean && mean < 2 * stated ? stated : mean ? mean : stated);
    survey->tracked[part.process - survey->facts->processes] |= 1U << part.memory;
    survey->parts->items[survey->count++] = part;
}

static void add_series(struct survey *survey, const struct fl_track *track,
                       enum fl_memory_kind memory)
{
    const struct fl_process_facts *process = fl_facts_process(survey->facts, track);
    const struct fl_node *node = &survey->facts->nodes[track->stream];
    if (survey->tracked[process - survey->facts->processes] & 1U << memory ||
        (memory == FL_HOST_MEMORY && process->peak_rss <= 0 && process->peak_own <= 0))
        return;
    int64_t end = fl_or(process->dying, fl_or(process->end, node->stream->last_time));
    int64_t begin = fl_max(process->start, fl_run_begin(survey->facts->run));
    survey->parts->items[survey->count++] = (struct fl_memory_part){
        .track = track,
        .process = process,
        .memory = memory,
        .begin = in_range(fl_max(begin, node->stream->origin)),
        .end = in_range(fl_min(end, fl_or(survey->facts->run->selected.to, end))),
        .interval = in_range(fl_max(node->interval, memory == FL_GPU_MEMORY ? FASTEST_GPU_READINGS
                                                                            : FL_MILLISECOND)),
    };
}

/* The driver's figure for a process includes its allocator's. */
static bool is_gpu_series(const struct fl_gpus *gpus, const struct fl_track *track)
{
    const struct fl_gpu_holder *holder = gpus->slots ? fl_gpu_holder_of(gpus, track) : NULL;
    return holder && fl_track_is(track, holder->peak_used > 0 ? "device_use" : "allocator");
}

static void choose_parts(struct survey *survey)
{
    const struct fl_run_info *run = survey->facts->run;
    for (size_t i = 0; i < run->track_count; i++)
        if (survey->trackers[i].samples)
            add_tracker(survey, run->tracks[i]);
    for (size_t i = 0; i < run->track_count; i++) {
        const struct fl_track *track = run->tracks[i];
        if (!rank_of(survey->facts, track))
            continue;
        if (fl_track_is(track, "process"))
            add_series(survey, track, FL_HOST_MEMORY);
        else if (is_gpu_series(&survey->facts->gpus, track))
            add_series(survey, track, FL_GPU_MEMORY);
    }
}

static int by_rank(const void *left, const void *right)
{
    const struct fl_memory_part *a = left, *b = right;
    if (a->process->restart != b->process->restart)
        return a->process->restart < b->process->restart ? -1 : 1;
    if (a->process->rank != b->process->rank)
        return a->process->rank < b->process->rank ? -1 : 1;
    return (a->track->index > b->track->index) - (a->track->index < b->track->index);
}

static void group_parts(const struct survey *survey)
{
    struct fl_memory_part *items = survey->parts->items;
    qsort(items, survey->count, sizeof *items, by_rank);
    for (struct fl_memory_part *part = items; part < items + survey->count; part++) {
        const struct fl_rank_facts *rank = fl_rank_of(survey->facts, part->process);
        struct fl_rank_parts *group = &survey->parts->by_rank[rank - survey->facts->ranks.items];
        group->items = group->count++ ? group->items : part;
        part->passing = part->process != rank->main;
        part->fork = part->passing && part->process->forked && fl_track_is(part->track, "process");
        part->inherited = part->fork ? FL_UNKNOWN : 0;
    }
}

int fl_memory_parts_gather(struct fl_memory_parts *parts, const struct fl_analysis *analysis)
{
    const struct fl_facts *facts = &analysis->facts;
    size_t tracks = facts->run->track_count + 1;
    *parts = (struct fl_memory_parts){ calloc(tracks, sizeof *parts->items),
                                       calloc(facts->ranks.count + 1, sizeof *parts->by_rank) };
    struct survey survey = { facts, parts, 0, calloc(tracks, sizeof *survey.trackers),
                             calloc(facts->process_count + 1, sizeof *survey.tracked) };
    int result = parts->items && parts->by_rank && survey.trackers && survey.tracked ? 0 : -ENOMEM;
    for (size_t i = 0; !result && i < facts->ranks.count; i++)
        parts->by_rank[i].first_step = FL_UNKNOWN;
    if (!result)
        result = scan_trackers(&survey);
    if (!result) {
        read_start_ups(parts, analysis);
        choose_parts(&survey);
        group_parts(&survey);
    }
    free(survey.trackers);
    free(survey.tracked);
    return result;
}

void fl_memory_parts_free(struct fl_memory_parts *parts)
{
    free(parts->items);
    free(parts->by_rank);
}

int64_t fl_rank_samples(const struct fl_rank_parts *parts)
{
    int64_t counted = 0, longest = 0;
    for (size_t i = 0; i < parts->count; i++) {
        const struct fl_memory_part *part = &parts->items[i];
        counted += part->samples;
        longest = fl_max(longest, (part->end - part->begin) / part->interval + 1);
    }
    return counted ? counted : longest;
}
