/* Compares the ranks of each attempt in each kind of memory, and keeps the best answer. */
#include <errno.h>
#include <stdlib.h>

#include "analysis/first_cause/rise.h"
#include "base/clock.h"

/* Long enough to see that growth just before it was kept. */
#define AFTER_HANG (2 * FL_SECOND)
enum {
    MOST_ATTEMPTS = 16,
    /* These are parts of a rank's life. */
    EXIT_PARTS = 4,
    BLUR_PARTS = 4,
    ONSET_PARTS = 10, /* of a leak's length */
};

struct trial {
    const struct fl_attempt *attempt;
    struct fl_courses courses;
    struct fl_wave wave;
    enum fl_outcome outcome;
    int64_t blamed; /* the rank that the shortage is laid to, if the memory ran out */
};

static void free_trial(struct trial *trial)
{
    free(trial->wave.rises);
    fl_courses_free(&trial->courses);
}

static const struct fl_rank_parts *parts_of(const struct fl_memory_parts *parts,
                                            const struct fl_facts *facts,
                                            const struct fl_rank_facts *rank)
{
    return &parts->by_rank[rank - facts->ranks.items];
}

/* Returns the time after which growth is no cause: that of a kill, or of a hang's beginning. */
static int64_t read_outcome(struct trial *trial, const struct fl_analysis *analysis)
{
    const struct fl_ranks *ranks = &analysis->facts.ranks;
    bool last = trial->attempt == &ranks->attempts[ranks->attempt_count - 1];
    bool ended = analysis->status == FL_EXITED && analysis->exit_code <= 0;
    trial->outcome = !last || (!ended && analysis->status != FL_RUNNING) ? FL_FAILED
                     : analysis->exit_code == 0                          ? FL_SUCCEEDED
                                                                         : FL_NO_FAILURE;
    const char *shortage = trial->courses.memory == FL_HOST_MEMORY ? "oom_kill" : "gpu_oom";
    int64_t end = INT64_MAX;
    for (size_t i = 0; i < analysis->finding_count; i++) {
        const struct fl_finding *finding = &analysis->findings[i];
        struct fl_attrs evidence = { finding->evidence, finding->evidence_count };
        const struct fl_rank_facts *rank = fl_rank_of(&analysis->facts, finding->process);
        if (finding->minor || (rank ? rank->restart != trial->attempt->restart : !last))
            continue;
        if (strcmp(finding->kind, shortage) == 0 && trial->outcome != FL_RAN_OUT) {
            trial->outcome = FL_RAN_OUT;
            trial->blamed = fl_blamed_rank(&analysis->facts, finding);
        }
        if (strcmp(finding->kind, "oom_kill") == 0)
            end = fl_min(end, fl_or(fl_attrs_number(evidence, "time_s"), end));
        else if (strcmp(finding->kind, "hang") == 0 && finding->confidence > FL_LOW)
            end = fl_min(end, fl_saturated_sum(fl_or(fl_attrs_number(evidence, "since_s"), end),
                                               AFTER_HANG));
    }
    return end;
}

/* A rank lasts as long as its program; or, for memory that only its workers have, as they do. */
static bool plan_course(struct fl_course *course, enum fl_memory_kind memory, int64_t end)
{
    bool has_main = false;
    for (size_t i = 0; i < course->parts->count; i++)
        has_main |= course->parts->items[i].memory == memory && !course->parts->items[i].passing;
    course->from = INT64_MAX;
    for (size_t i = 0; i < course->parts->count; i++) {
        const struct fl_memory_part *part = &course->parts->items[i];
        if (part->memory != memory || (has_main && part->passing))
            continue;
        course->from = fl_min(course->from, part->begin);
        course->to = fl_max(course->to, fl_min(part->end, end));
        course->interval = fl_max(course->interval, part->interval);
        course->sampled |= part->samples > 0;
    }
    return course->from < course->to;
}

/* In so few buckets, a steady climb looks like a first load. */
static bool is_thinned_too_far(const struct fl_course *course, const struct fl_run_info *run)
{
    const struct fl_stream_info *stream = &run->streams[course->parts->items->track->stream];
    return stream->thinned_until != FL_UNKNOWN &&
           fl_min(stream->thinned_resolution, stream->thinned_until - course->from) >
               (course->to - course->from) / BLUR_PARTS;
}

/* The leak findings know more than the totals show. Many ranks that leak alike are one finding. */
static void read_leaks(struct trial *trial, const struct fl_analysis *analysis)
{
    const struct fl_courses *courses = &trial->courses;
    const struct fl_rank_facts *leakers[FL_MAX_FINDINGS];
    size_t count = 0;
    bool many = false, one = true;
    for (size_t i = 0; i < analysis->finding_count; i++) {
        const struct fl_finding *finding = &analysis->findings[i];
        struct fl_attrs evidence = { finding->evidence, finding->evidence_count };
        const struct fl_rank_facts *rank = fl_rank_of(&analysis->facts, finding->process);
        if (!rank || !fl_is_leak_in(finding, courses->memory))
            continue;
        many |= fl_attrs_number(evidence, "alike") >= (int64_t)rank->member_count;
        leakers[count++] = rank;
        one &= rank == leakers[0];
    }
    bool sampled = courses->memory == FL_HOST_MEMORY && analysis->facts.run->site_count;
    for (struct fl_course *course = courses->items;
         !many && course < courses->items + courses->count; course++) {
        bool leaks = false;
        for (size_t i = 0; i < count; i++)
            leaks |= leakers[i] == course->rank;
        course->leaks_alone = leaks && one;
        course->fatal = course->leaks_alone && trial->outcome == FL_RAN_OUT &&
                        course->rank->rank == trial->blamed;
        course->cleared = sampled && !leaks;
    }
}

/* A worker's leak ends with the worker, and a rank may take a while to exit after that. */
static void end_with_leaking_worker(struct fl_courses *courses, const struct fl_analysis *analysis)
{
    int64_t end = 0;
    for (size_t i = 0; i < analysis->finding_count; i++) {
        const struct fl_finding *finding = &analysis->findings[i];
        const struct fl_rank_facts *rank = fl_rank_of(&analysis->facts, finding->process);
        if (rank && fl_is_leak_in(finding, courses->memory))
            end = fl_max(end, finding->process == rank->main
                                  ? INT64_MAX
                                  : fl_or(finding->process->end, INT64_MAX));
    }
    for (struct fl_course *course = courses->items; course < courses->items + courses->count;
         course++)
        if (end > course->to - (course->to - course->from) / EXIT_PARTS)
            course->to = fl_min(course->to, end);
}

static const struct fl_finding *sampled_leak_of(const struct fl_analysis *analysis,
                                                const struct fl_course *course)
{
    for (size_t i = 0; i < analysis->finding_count; i++) {
        const struct fl_finding *finding = &analysis->findings[i];
        struct fl_attrs evidence = { finding->evidence, finding->evidence_count };
        if (fl_is_leak_in(finding, FL_HOST_MEMORY) &&
            fl_rank_of(&analysis->facts, finding->process) == course->rank &&
            strcmp(fl_attrs_text(evidence, "source", ""), "heap") == 0)
            return finding;
    }
    return NULL;
}

static int64_t evidence_of(const struct fl_finding *finding, const char *key)
{
    return fl_attrs_number((struct fl_attrs){ finding->evidence, finding->evidence_count }, key);
}

/* A line's own bytes time a leak better than a rank's total, which each step swings. */
static bool all_leak_alike(const struct trial *trial, const struct fl_analysis *analysis)
{
    const struct fl_rise *rise = trial->wave.rises;
    const struct fl_finding *first = sampled_leak_of(analysis, rise->course);
    if (!first || trial->courses.memory != FL_HOST_MEMORY || !rise->climbing ||
        rise->bytes / 2 > evidence_of(first, "total_bytes"))
        return false;
    for (size_t i = 0; i < trial->courses.count; i++) {
        const struct fl_finding *other = sampled_leak_of(analysis, &trial->courses.items[i]);
        if (!other || fl_place_compare(&first->place, &other->place) ||
            other->bytes_per_s < first->bytes_per_s / 3 * 2 ||
            evidence_of(other, "since_s") - evidence_of(first, "since_s") >
                evidence_of(first, "growth_s") / ONSET_PARTS)
            return false;
    }
    return true;
}

static int try(struct trial *trial, const struct fl_analysis *analysis,
               const struct fl_memory_parts *parts)
{
    const struct fl_facts *facts = &analysis->facts;
    struct fl_courses *courses = &trial->courses;
    int64_t end = read_outcome(trial, analysis);
    if (!(courses->items = calloc(trial->attempt->count, sizeof *courses->items)))
        return -ENOMEM;
    for (size_t i = 0; i < trial->attempt->count; i++) {
        const struct fl_rank_facts *rank = &trial->attempt->ranks[i];
        struct fl_course course = { .rank = rank, .parts = parts_of(parts, facts, rank) };
        if (plan_course(&course, courses->memory, end) && !is_thinned_too_far(&course, facts->run))
            courses->items[courses->count++] = course;
    }
    read_leaks(trial, analysis);
    if (trial->outcome >= FL_NO_FAILURE)
        end_with_leaking_worker(courses, analysis);
    int result = courses->count > 1 ? fl_courses_read(courses, facts, true) : 0;
    result = result ? result : fl_find_wave(&trial->wave, courses, facts, trial->outcome);
    if (!result && trial->wave.count && !trial->wave.remark && all_leak_alike(trial, analysis))
        trial->wave.remark = "all ranks leak at the same line, from about the same time";
    return result;
}

/* A culprit counts most, and above all in memory that ran out. */
static int merit(const struct trial *trial)
{
    if (!trial->wave.count || trial->wave.remark)
        return trial->wave.count > 0;
    return trial->outcome == FL_RAN_OUT ? 3 : 2;
}

static bool is_better(const struct trial *trial, const struct trial *best)
{
    if (!best->attempt || merit(trial) != merit(best))
        return !best->attempt || merit(trial) > merit(best);
    if (merit(trial) < 2)
        return true;
    if (trial->attempt != best->attempt)
        return false;
    return trial->wave.confidence != best->wave.confidence
               ? trial->wave.confidence > best->wave.confidence
               : trial->wave.rises->time <= best->wave.rises->time;
}

/* A rank of which nothing is known may have been first. */
static void doubt_missing(struct trial *trial)
{
    struct fl_wave *wave = &trial->wave;
    if ((int64_t)trial->courses.count < trial->attempt->world_size)
        wave->confidence = wave->count == 1 && wave->confidence == FL_HIGH ? FL_MEDIUM : FL_LOW;
}

/* The leaders, and the ranks that came next. */
static size_t count_suspects(const struct fl_wave *wave)
{
    size_t count = wave->leaders;
    while (wave->leaders == 1 && count < wave->count &&
           wave->rises[count].turn == wave->rises[1].turn)
        count++;
    return count;
}

static int list_suspects(struct fl_analysis *analysis, struct fl_cross_rank *cross,
                         const struct fl_wave *wave)
{
    const struct fl_rise *rises = wave->rises;
    size_t count = count_suspects(wave);
    struct fl_suspect *suspects = fl_analysis_allocate(analysis, count * sizeof *suspects);
    struct fl_phase_query *queries = calloc(count, sizeof *queries);
    for (size_t i = 0; queries && i < count; i++)
        queries[i] = (struct fl_phase_query){ .process = rises[i].course->rank->main,
                                              .time = rises[i].time };
    int result = suspects && queries ? fl_phases_at(analysis, queries, count) : -ENOMEM;
    if (wave->count > 1)
        cross->onset = rises[1].turn <= rises->turn ? rises->time : rises[1].time;
    for (size_t i = 0; i < count && !result; i++) {
        const struct fl_rise *rise = &rises[i];
        bool leads = !i || (i < wave->leaders && !wave->larger && rise->turn == rises->turn);
        int64_t interval = rise->course->interval;
        suspects[cross->suspect_count++] = (struct fl_suspect){
            .rank = rise->course->rank,
            .time = rise->time,
            .lead = i ? 0 : fl_or(cross->onset, rise->time) - rise->time,
            .bytes = rise->bytes,
            .samples = (rise->until - rise->time + interval / 2) / interval + 1,
            .confidence = leads ? wave->confidence : FL_LOW,
            .phase = queries[i].phase,
        };
    }
    cross->suspects = suspects;
    free(queries);
    return result;
}

static int conclude(struct fl_analysis *analysis, const struct fl_memory_parts *parts,
                    struct trial *best)
{
    const struct fl_attempt *attempt = best->attempt;
    struct fl_cross_rank *cross = fl_analysis_allocate(analysis, sizeof *cross);
    int64_t *counts = fl_analysis_allocate(analysis, attempt->count * sizeof *counts);
    if (!cross || !counts)
        return -ENOMEM;
    for (size_t i = 0; i < attempt->count; i++)
        counts[i] = fl_rank_samples(parts_of(parts, &analysis->facts, &attempt->ranks[i]));
    *cross = (struct fl_cross_rank){ .attempt = attempt,
                                     .sample_counts = counts,
                                     .memory = best->courses.memory,
                                     .onset = FL_UNKNOWN,
                                     .remark = best->wave.remark };
    analysis->cross_rank = cross;
    if (!best->wave.count)
        return 0;
    doubt_missing(best);
    int result = list_suspects(analysis, cross, &best->wave);
    return result || cross->remark ? result : fl_report_first_cause(analysis, cross, &best->wave);
}

int fl_find_first_cause(struct fl_analysis *analysis)
{
    const struct fl_ranks *ranks = &analysis->facts.ranks;
    if (!analysis->node || ranks->count == ranks->attempt_count)
        return 0;
    struct fl_memory_parts parts;
    struct trial best = { 0 };
    int result = fl_memory_parts_gather(&parts, analysis);
    for (size_t i = 0; i < ranks->attempt_count && !result; i++) {
        if (ranks->attempts[i].count < 2 ||
            (i + 1 >= MOST_ATTEMPTS && i + 1 < ranks->attempt_count))
            continue;
        for (enum fl_memory_kind memory = 0; memory < FL_MEMORY_KINDS && !result; memory++) {
            struct trial trial = { .attempt = &ranks->attempts[i], .courses.memory = memory };
            result = try(&trial, analysis, &parts);
            bool better = !result && is_better(&trial, &best);
            free_trial(better ? &best : &trial);
            best = better ? trial : best;
        }
    }
    if (!result && best.attempt)
        result = conclude(analysis, &parts, &best);
    free_trial(&best);
    fl_memory_parts_free(&parts);
    return result;
}
