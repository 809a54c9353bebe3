/* Builds each subject's series of gaps, a stream at a time, and has it judged. */
#include <errno.h>
#include <stdlib.h>

#include "analysis/gaps.h"
#include "base/clock.h"

/* The allocator is read ten times a second, by a thread that waits for the GIL. */
#define SLACK (400 * FL_MILLISECOND)
#define QUICKEST_READINGS (50 * FL_MILLISECOND)
#define LONGEST_EXIT (5 * FL_SECOND)
#define LATEST_TIME (INT64_MAX / 8)
#define MOST_BYTES (INT64_C(1) << 50)
#define LEAST_RISE (64 * FL_MIB)
enum {
    ALL_POINTS = 1 << 20,
    FEWEST_POINTS = 2048,
    ALL_PEAKS = 1 << 17,
    FEWEST_PEAKS = 8,
};

struct course {
    struct fl_gap_subject *subject;
    const struct fl_track *driver; /* NULL with a tracker */
    struct fl_gap_series used, reserved, gaps;
    int64_t last_used, last_reserved, last_work;
    struct sample {
        int64_t time, gap, reserved;
    } before, latest; /* a tracker's; the latest waits for the next */
    int64_t samples;
    bool may_be_fragmented;
    struct fl_idleness idleness;
};

struct reading {
    struct fl_analysis *analysis;
    struct fl_gaps *gaps;
    struct course *courses, **by_track;
    bool *tracks;
    struct course **begun; /* in this stream */
    size_t begun_count, stream;
    bool failed;
};

static bool is_bytes(int64_t value)
{
    return value >= 0 && value < MOST_BYTES;
}

static bool is_about(int64_t bytes, int64_t expected)
{
    return llabs(bytes - expected) <= expected / 16;
}

/* An event's two figures are not read at quite one moment either. A gap that is there for one
 * sample, and is just what the allocator gained next or had given up before, never was. */
static void settle_latest(struct course *course, const struct sample *next)
{
    struct sample *latest = &course->latest;
    int64_t rise = latest->gap - course->before.gap;
    if (next && course->samples > 1 && rise >= LEAST_RISE &&
        is_about(latest->gap - next->gap, rise) &&
        (is_about(next->reserved - latest->reserved, rise) ||
         is_about(course->before.reserved - latest->reserved, rise)))
        latest->gap = course->before.gap;
    if (course->samples)
        fl_gap_series_add(&course->gaps, latest->time, latest->gap);
    course->before = *latest;
}

static void take_events(struct course *course, const struct fl_rows *rows)
{
    const int64_t *is_sample = fl_rows_column(rows, "sample"),
                  *used = fl_rows_column(rows, "device_used_bytes");
    const int64_t *reserved = fl_rows_column(rows, "allocator_reserved_bytes");
    const int64_t *allocated =
        course->may_be_fragmented ? fl_rows_column(rows, "allocator_allocated_bytes") : NULL;
    const int64_t *inactive = allocated ? fl_rows_column(rows, "allocator_inactive_bytes") : NULL;
    for (size_t i = 0; is_sample && used && reserved && i < rows->count; i++) {
        if (is_sample[i] != 1 || !is_bytes(used[i]) || !is_bytes(reserved[i]))
            continue;
        struct sample sample = { fl_min(rows->times[i], LATEST_TIME), used[i] - reserved[i],
                                 reserved[i] };
        settle_latest(course, &sample);
        course->latest = sample;
        course->samples++;
        if (inactive)
            fl_take_idleness(&course->idleness, sample.time, reserved[i], allocated[i],
                             inactive[i]);
    }
}

static void take_allocator(struct course *course, const struct fl_rows *rows)
{
    const int64_t *reserved = fl_rows_column(rows, "reserved"),
                  *high = fl_rows_column(rows, "high");
    const int64_t *allocated = course->may_be_fragmented ? fl_rows_column(rows, "allocated") : NULL;
    const int64_t *inactive = allocated ? fl_rows_column(rows, "inactive") : NULL;
    for (size_t i = 0; reserved && high && i < rows->count; i++) {
        int64_t time = fl_min(rows->times[i], LATEST_TIME);
        if (!is_bytes(reserved[i]))
            continue;
        course->last_work = time;
        /* It was reserved and given back between two rows, but the driver may have seen it. */
        if (high[i] > fl_max(reserved[i], course->last_reserved) && is_bytes(high[i]))
            fl_gap_series_add(&course->reserved, time, course->last_reserved = high[i]);
        if (reserved[i] != course->last_reserved)
            fl_gap_series_add(&course->reserved, time, course->last_reserved = reserved[i]);
        if (inactive)
            fl_take_idleness(&course->idleness, time, reserved[i], allocated[i], inactive[i]);
    }
}

/* A whole GPU's use is the process's only while it is alone there. */
static void take_driver(struct course *course, const struct fl_rows *rows)
{
    bool whole = rows->track != course->subject->holder->use;
    const int64_t *used = fl_rows_column(rows, "used");
    const int64_t *processes = whole ? fl_rows_column(rows, "processes") : NULL;
    for (size_t i = 0; used && (processes || !whole) && i < rows->count; i++) {
        int64_t bytes = is_bytes(used[i]) && (!whole || processes[i] == 1) ? used[i] : 0;
        if (bytes != course->last_used)
            fl_gap_series_add(&course->used, fl_min(rows->times[i], LATEST_TIME),
                              course->last_used = bytes);
    }
}

static void pair(struct course *course)
{
    const struct fl_process_facts *process = course->subject->holder->process;
    const struct fl_stream_info *stream = process->node->stream;
    int64_t interval = course->subject->lag, slack = fl_max(SLACK, 2 * interval);
    int64_t end = fl_min(fl_max(fl_or(process->end, stream->last_time), 0), LATEST_TIME);
    fl_gap_series_finish(&course->used);
    fl_gap_series_finish(&course->reserved);
    fl_pair_gap_series(
        &course->gaps,
        &(struct fl_gap_pairing){
            .used = &course->used,
            .reserved = &course->reserved,
            .interval = interval,
            /* A drift rests while its process exits. */
            .end =
                course->last_work > end / 2 ? fl_max(course->last_work, end - LONGEST_EXIT) : end,
            .slack = slack,
            .thinned_until = stream->thinned_until,
            .thinned_resolution = fl_min(fl_max(stream->thinned_resolution, 0), LATEST_TIME),
        });
}

static void judge_begun(struct reading *reading)
{
    for (size_t i = 0; i < reading->begun_count; i++) {
        struct course *course = reading->begun[i];
        if (course->driver)
            pair(course);
        else
            settle_latest(course, NULL);
        fl_gap_series_finish(&course->gaps);
        fl_seek_gap_fragmentation(reading->gaps, course->subject, &course->gaps, &course->idleness);
        reading->failed |=
            fl_seek_gap_spikes(reading->analysis, reading->gaps, course->subject, &course->gaps) ||
            course->used.failed || course->reserved.failed || course->gaps.failed;
        fl_seek_gap_drift(reading->gaps, course->subject, &course->gaps);
        fl_gap_series_free(&course->used);
        fl_gap_series_free(&course->reserved);
        fl_gap_series_free(&course->gaps);
    }
    reading->begun_count = 0;
}

static void take_rows(void *context, const struct fl_rows *rows)
{
    struct reading *reading = context;
    struct course *course = reading->by_track[rows->track->index];
    if (!course)
        return;
    if (rows->track->stream != reading->stream)
        judge_begun(reading);
    reading->stream = rows->track->stream;
    if (course->samples == FL_UNKNOWN) {
        course->samples = 0;
        reading->begun[reading->begun_count++] = course;
    }
    if (!course->driver)
        take_events(course, rows);
    else if (rows->track == course->driver)
        take_driver(course, rows);
    else
        take_allocator(course, rows);
}

/* Most processes take their memory early and keep it, and need not be read again. */
static bool has_settled(const struct fl_gpu_holder *holder)
{
    int64_t since = fl_max(holder->since, 0);
    int64_t end = fl_max(fl_or(holder->process->end, holder->process->node->stream->last_time), 0);
    int64_t twelfth = (end - since) / 12;
    return holder->use && !fl_may_be_fragmented(holder) &&
           holder->last_rise < since + 4 * twelfth &&
           (!holder->first_fall || holder->first_fall > since + 9 * twelfth);
}

static void add_course(struct reading *reading, const struct fl_gpu_holder *holder,
                       const struct fl_track *tracker, const struct fl_track *driver)
{
    struct fl_gaps *gaps = reading->gaps;
    struct course *course = &reading->courses[gaps->subject_count];
    struct fl_gap_subject *subject = &gaps->subjects[gaps->subject_count++];
    int64_t interval = fl_min(holder->process->node->interval, 3600 * FL_SECOND);
    *subject = (struct fl_gap_subject){ .holder = holder,
                                        .tracker = tracker,
                                        .total = holder->gpu->total,
                                        .lag = tracker ? 0 : fl_max(interval, QUICKEST_READINGS) };
    *course = (struct course){
        .subject = subject,
        .driver = driver,
        .last_reserved = FL_UNKNOWN,
        .samples = FL_UNKNOWN,
        .may_be_fragmented = fl_may_be_fragmented(holder),
    };
    const struct fl_track *tracks[] = { tracker ? tracker : driver,
                                        tracker ? tracker : holder->allocator };
    for (size_t i = 0; i < FL_COUNT(tracks); i++) {
        reading->by_track[tracks[i]->index] = course;
        reading->tracks[tracks[i]->index] = true;
    }
}

/* A process's tracks follow each other, so a tracker's allocator is near it. */
static const struct fl_gpu_holder *holder_of_tracker(const struct fl_facts *facts,
                                                     const struct fl_track *tracker)
{
    const struct fl_run_info *run = facts->run;
    const struct fl_process_facts *process = fl_facts_process(facts, tracker);
    int64_t device = fl_attrs_number(tracker->attrs, "device_id");
    for (size_t i = process && device >= 0 ? process->track->index + 1 : run->track_count;
         i < run->track_count && !fl_track_is(run->tracks[i], "process"); i++) {
        const struct fl_gpu_holder *holder = fl_gpu_holder_of(&facts->gpus, run->tracks[i]);
        if (holder && holder->process == process && holder->allocator &&
            fl_attrs_number(holder->allocator->attrs, "ordinal") == device)
            return holder;
    }
    return NULL;
}

static void list_courses(struct reading *reading, bool *tracked)
{
    const struct fl_facts *facts = &reading->analysis->facts;
    const struct fl_gpus *gpus = &facts->gpus;
    for (size_t i = 0; i < facts->run->track_count; i++) {
        const struct fl_track *track = facts->run->tracks[i];
        const struct fl_gpu_holder *holder =
            fl_track_is(track, "tracker") ? holder_of_tracker(facts, track) : NULL;
        if (!holder)
            continue;
        tracked[holder - gpus->holders] = true;
        add_course(reading, holder, track, NULL);
    }
    for (size_t i = 0; i < gpus->holder_count; i++) {
        const struct fl_gpu_holder *holder = &gpus->holders[i];
        bool alone = holder->gpu->holders == holder && !holder->next;
        const struct fl_track *driver = holder->use ? holder->use
                                        : alone     ? holder->gpu->device
                                                    : NULL;
        if (!tracked[i] && driver && !has_settled(holder) && holder->allocator &&
            driver->stream == holder->allocator->stream)
            add_course(reading, holder, NULL, driver);
    }
}

static int read_courses(struct reading *reading)
{
    struct fl_gaps *gaps = reading->gaps;
    size_t count = gaps->subject_count;
    if (!count)
        return 0;
    size_t most = (size_t)fl_max((int64_t)(ALL_POINTS / count / 4 * 4), FEWEST_POINTS);
    for (struct course *course = reading->courses; course < reading->courses + count; course++)
        course->used.most = course->reserved.most = course->gaps.most = most;
    gaps->most_peaks = (size_t)fl_max((int64_t)(ALL_PEAKS / count), FEWEST_PEAKS);
    gaps->items =
        fl_analysis_allocate(reading->analysis, count * FL_GAP_CLASSES * sizeof *gaps->items);
    if (!gaps->items)
        return -ENOMEM;
    struct fl_visitor visitor = { .rows = take_rows,
                                  .context = reading,
                                  .tracks = reading->tracks };
    int result = fl_reader_scan(reading->analysis->facts.reader, &visitor);
    judge_begun(reading);
    return reading->failed ? -ENOMEM : result;
}

int fl_read_gaps(struct fl_analysis *analysis, struct fl_gaps *gaps)
{
    const struct fl_facts *facts = &analysis->facts;
    size_t tracks = facts->run->track_count, most = facts->gpus.holder_count;
    for (size_t i = 0; i < tracks; i++)
        most += fl_track_is(facts->run->tracks[i], "tracker");
    gaps->subjects = fl_analysis_allocate(analysis, most * sizeof *gaps->subjects);
    struct reading reading = {
        .analysis = analysis,
        .gaps = gaps,
        .courses = calloc(most + 1, sizeof *reading.courses),
        .by_track = calloc(tracks + 1, sizeof(struct course *)),
        .tracks = calloc(tracks + 1, sizeof *reading.tracks),
        .begun = calloc(most + 1, sizeof(struct course *)),
    };
    bool *tracked = calloc(most + 1, sizeof *tracked);
    int result = -ENOMEM;
    if (gaps->subjects && reading.courses && reading.by_track && reading.tracks && reading.begun &&
        tracked) {
        list_courses(&reading, tracked);
        result = read_courses(&reading);
    }
    free(tracked);
    free((void *)reading.begun);
    free(reading.tracks);
    free((void *)reading.by_track);
    free(reading.courses);
    return result;
}
