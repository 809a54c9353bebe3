#include "views/chart_buckets.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"

#define MINUTE (60 * FL_SECOND)
#define HOUR (60 * MINUTE)
#define USUAL_INTERVAL (100 * FL_MILLISECOND)
/* Above any real time or amount, and low enough that a few can be added. */
#define CEILING (INT64_C(1) << 59)

struct sample {
    int64_t time, memory, high, cpu;
};

/* One stream's part of a bucket. */
struct cell {
    int64_t memory, high;
    double cpu, cpu_span;
    bool watched; /* the recorder was sampling */
};

struct gathering {
    const struct fl_run_info *run;
    const struct fl_track *process;
    struct fl_buckets *buckets;
    int64_t first, last, coarsest_interval;
    size_t ticks, most_ticks;

    /* Of the stream being scanned: */
    const struct fl_track *job;
    struct cell *cells;
    struct sample previous;
    int64_t first_tick, last_tick, high_water_mark;
};

int64_t fl_chart_time(int64_t time)
{
    return fl_min(fl_max(time, 0), CEILING);
}

size_t fl_bucket_at(const struct fl_buckets *buckets, int64_t time)
{
    int64_t index = (fl_chart_time(time) - buckets->start) / buckets->step;
    return (size_t)fl_min(fl_max(index, 0), (int64_t)buckets->count - 1);
}

static int64_t amount(const int64_t *column, size_t row)
{
    return column && column[row] >= 0 ? fl_min(column[row], CEILING) : FL_UNKNOWN;
}

static int64_t interval_of(const struct fl_track *job)
{
    int64_t interval = job ? fl_attrs_number(job->attrs, "interval") : 0;
    return interval > 0 ? fl_min(interval, HOUR) : USUAL_INTERVAL;
}

static int64_t shortest_interval(const struct fl_run_info *run)
{
    int64_t interval = HOUR;
    for (size_t i = 0; i < run->track_count; i++)
        if (strcmp(run->tracks[i]->kind, "job") == 0)
            interval = fl_min(interval, interval_of(run->tracks[i]));
    return interval;
}

static bool are_ticks(const struct gathering *gathering, const struct fl_rows *rows)
{
    return strcmp(rows->layout->name, "job") == 0 && strcmp(rows->track->kind, "job") == 0 &&
           (!gathering->process || gathering->process->stream == rows->track->stream);
}

static bool are_of_gpus(const struct fl_rows *rows)
{
    const char *name = rows->layout->name;
    return strcmp(name, "device") == 0 || strcmp(name, "device_use") == 0 ||
           strcmp(name, "allocator") == 0;
}

static bool are_of_process(const struct gathering *gathering, const struct fl_rows *rows)
{
    return rows->track == gathering->process && strcmp(rows->layout->name, "process") == 0;
}

/* The first scan finds the time that the samples span, and how many there are. */
static void survey(void *context, const struct fl_rows *rows)
{
    struct gathering *gathering = context;
    bool ticks = are_ticks(gathering, rows);
    if (!rows->count || !(ticks || are_of_process(gathering, rows)))
        return;
    gathering->last = fl_max(gathering->last, fl_chart_time(rows->times[rows->count - 1]));
    if (!ticks || !gathering->process)
        gathering->first = fl_min(gathering->first, fl_chart_time(rows->times[0]));
    if (!ticks)
        return;
    gathering->ticks = rows->count + (rows->track == gathering->job ? gathering->ticks : 0);
    gathering->job = rows->track;
    if (gathering->ticks > gathering->most_ticks)
        gathering->most_ticks = gathering->ticks;
    gathering->coarsest_interval = fl_max(gathering->coarsest_interval, interval_of(rows->track));
    int64_t end = fl_attrs_number(rows->track->attrs, "end");
    gathering->last = fl_max(gathering->last, fl_chart_time(end));
}

/* In its place, for a chart of the GPUs alone. */
static void survey_gpus(void *context, const struct fl_rows *rows)
{
    struct gathering *gathering = context;
    if (!rows->count || !are_of_gpus(rows))
        return;
    gathering->first = fl_min(gathering->first, fl_chart_time(rows->times[0]));
    gathering->last = fl_max(gathering->last, fl_chart_time(rows->times[rows->count - 1]));
    gathering->most_ticks += rows->count;
}

/* The next step that reads well on a clock. */
static int64_t next_step(int64_t step)
{
    static const int64_t units[] = { FL_MILLISECOND, 100 * FL_MILLISECOND, FL_SECOND, MINUTE,
                                     HOUR };
    static const int64_t multiples[][9] = {
        { 1, 2, 3, 5, 10, 20, 30, 40, 50 }, { 1, 2, 3, 4, 5 },
        { 1, 2, 3, 4, 5, 10, 15, 20, 30 },  { 1, 2, 3, 4, 5, 10, 15, 20, 30 },
        { 1, 2, 3, 4, 6, 8, 12, 24 },
    };
    for (size_t unit = 0; unit < FL_COUNT(units); unit++)
        for (size_t i = 0; i < FL_COUNT(multiples[unit]); i++)
            if (units[unit] * multiples[unit][i] > step)
                return units[unit] * multiples[unit][i];
    return 2 * step;
}

static void divide_time(const struct gathering *gathering, size_t most)
{
    int64_t rows = fl_max(fl_min((int64_t)most, (int64_t)gathering->most_ticks), 1);
    int64_t step = next_step(gathering->coarsest_interval - 1);
    while (gathering->last / step - gathering->first / step >= rows)
        step = next_step(step);
    struct fl_buckets *buckets = gathering->buckets;
    buckets->step = step;
    buckets->start = gathering->first / step * step;
    buckets->count = (size_t)((gathering->last - buckets->start) / step + 1);
}

static bool is_thinned(const struct gathering *gathering, const struct fl_track *track,
                       int64_t time)
{
    return time <= gathering->run->streams[track->stream].thinned_until;
}

/* Whether the recorder kept sampling between two rows. A late tick is no gap, nor is thinning.
 * Another tool may write only what has changed. */
static bool is_unbroken(const struct gathering *gathering, int64_t from, int64_t to)
{
    const struct fl_track *job = gathering->job;
    int64_t spacing = interval_of(job);
    if (is_thinned(gathering, job, from))
        spacing += fl_chart_time(gathering->run->streams[job->stream].thinned_resolution);
    return to - from <= 2 * spacing || fl_attrs_text(job->attrs, "imported_from", NULL);
}

static void raise_cell(struct cell *cell, int64_t memory, int64_t high)
{
    cell->memory = fl_max(cell->memory, memory);
    cell->high = fl_max(cell->high, fl_max(memory, high));
}

/* Spreads CPU time evenly over the buckets between two moments. */
static void spread_cpu(struct gathering *gathering, int64_t from, int64_t to, int64_t cpu)
{
    const struct fl_buckets *buckets = gathering->buckets;
    for (size_t i = fl_bucket_at(buckets, from); i <= fl_bucket_at(buckets, to); i++) {
        int64_t start = buckets->start + (int64_t)i * buckets->step;
        int64_t overlap = fl_min(to, start + buckets->step) - fl_max(from, start);
        if (overlap <= 0)
            continue;
        gathering->cells[i].cpu += (double)cpu * (double)overlap / (double)(to - from);
        gathering->cells[i].cpu_span += (double)overlap;
    }
}

/* Lets the previous sample stand for the buckets that follow its own, up to that of `until`. */
static void hold_previous(struct gathering *gathering, int64_t until)
{
    const struct sample *previous = &gathering->previous;
    size_t last = fl_bucket_at(gathering->buckets, until);
    for (size_t i = fl_bucket_at(gathering->buckets, previous->time) + 1; i <= last; i++)
        raise_cell(&gathering->cells[i], previous->memory, FL_UNKNOWN);
}

static void add_sample(struct gathering *gathering, struct sample sample)
{
    const struct fl_buckets *buckets = gathering->buckets;
    const struct sample *previous = &gathering->previous;
    size_t index = fl_bucket_at(buckets, sample.time);
    if (previous->time != FL_UNKNOWN) {
        hold_previous(gathering, buckets->start + (int64_t)index * buckets->step - 1);
        if (previous->cpu != FL_UNKNOWN && sample.cpu >= previous->cpu)
            spread_cpu(gathering, previous->time, sample.time, sample.cpu - previous->cpu);
    }
    raise_cell(&gathering->cells[index], sample.memory, sample.high);
    /* A sample is proof of watching, even where the job's own rows were lost. */
    gathering->cells[index].watched = true;
    gathering->previous = sample;
}

/* A process has no rows while nothing changes, so its last one stands until `time`. */
static void stand_still(struct gathering *gathering, int64_t time)
{
    struct sample *previous = &gathering->previous;
    if (previous->time == FL_UNKNOWN || time <= previous->time)
        return;
    hold_previous(gathering, time);
    if (previous->cpu != FL_UNKNOWN)
        spread_cpu(gathering, previous->time, time, 0);
    previous->time = time;
}

static void add_tick(struct gathering *gathering, int64_t time)
{
    int64_t before = gathering->last_tick;
    bool unbroken = before != FL_UNKNOWN && is_unbroken(gathering, before, time);
    size_t last = fl_bucket_at(gathering->buckets, time);
    for (size_t i = unbroken ? fl_bucket_at(gathering->buckets, before) : last; i <= last; i++)
        gathering->cells[i].watched = true;
    gathering->first_tick = fl_or(gathering->first_tick, time);
    gathering->last_tick = time;
}

static void add_job_rows(struct gathering *gathering, const struct fl_rows *rows)
{
    const int64_t *memory = fl_rows_column(rows, "memory"), *high = fl_rows_column(rows, "high");
    const int64_t *cpu = fl_rows_column(rows, "cpu");
    for (size_t i = 0; i < rows->count; i++) {
        int64_t time = fl_chart_time(rows->times[i]);
        add_tick(gathering, time);
        if (!gathering->process)
            add_sample(gathering,
                       (struct sample){ time, amount(memory, i), amount(high, i), amount(cpu, i) });
    }
}

static void add_process_rows(struct gathering *gathering, const struct fl_rows *rows)
{
    const int64_t *rss = fl_rows_column(rows, "rss"), *hwm = fl_rows_column(rows, "hwm");
    const int64_t *user = fl_rows_column(rows, "cpu_user");
    const int64_t *system = fl_rows_column(rows, "cpu_system");
    for (size_t i = 0; i < rows->count; i++) {
        struct sample sample = { fl_chart_time(rows->times[i]), amount(rss, i), FL_UNKNOWN,
                                 FL_UNKNOWN };
        if (amount(user, i) != FL_UNKNOWN && amount(system, i) != FL_UNKNOWN)
            sample.cpu = amount(user, i) + amount(system, i);
        /* A high-water mark dates a spike only when it rises. */
        if (gathering->high_water_mark != FL_UNKNOWN && amount(hwm, i) > gathering->high_water_mark)
            sample.high = amount(hwm, i);
        gathering->high_water_mark = fl_or(amount(hwm, i), gathering->high_water_mark);

        int64_t interval = gathering->coarsest_interval, before = gathering->previous.time;
        if (!is_thinned(gathering, rows->track, before) && before < sample.time - interval * 3 / 2)
            stand_still(gathering, sample.time - interval);
        add_sample(gathering, sample);
    }
}

static void begin_stream(struct gathering *gathering)
{
    for (size_t i = 0; i < gathering->buckets->count; i++)
        gathering->cells[i] = (struct cell){ .memory = FL_UNKNOWN, .high = FL_UNKNOWN };
    gathering->previous.time = FL_UNKNOWN;
    gathering->first_tick = gathering->last_tick = gathering->high_water_mark = FL_UNKNOWN;
}

static void add_cell(struct fl_bucket *bucket, const struct cell *cell)
{
    bucket->memory = fl_min(fl_or(bucket->memory, 0) + fl_or(cell->memory, 0), CEILING);
    bucket->high = fl_min(fl_or(bucket->high, 0) + cell->high, CEILING);
    if (cell->cpu_span > 0)
        bucket->cores = (bucket->cores < 0 ? 0 : bucket->cores) + cell->cpu / cell->cpu_span;
}

static void end_stream(struct gathering *gathering)
{
    struct fl_buckets *buckets = gathering->buckets;
    int64_t end = gathering->job ? fl_attrs_number(gathering->job->attrs, "end") : FL_UNKNOWN;
    if (end > gathering->last_tick)
        end = fl_chart_time(end);
    if (gathering->last_tick != FL_UNKNOWN && end > gathering->last_tick &&
        is_unbroken(gathering, gathering->last_tick, end))
        add_tick(gathering, end);
    if (gathering->process)
        stand_still(gathering, gathering->last);
    else
        hold_previous(gathering, gathering->last_tick);

    size_t first = fl_bucket_at(buckets, gathering->first_tick);
    size_t last = fl_bucket_at(buckets, gathering->last_tick);
    for (size_t i = 0; i < buckets->count; i++) {
        if (gathering->cells[i].watched && gathering->cells[i].high != FL_UNKNOWN)
            add_cell(&buckets->items[i], &gathering->cells[i]);
        else if (!buckets->only_gpus && i >= first && i <= last)
            buckets->items[i].incomplete = true;
        buckets->peak = fl_max(buckets->peak, buckets->items[i].high);
    }
    buckets->streams++;
}

static void fill(void *context, const struct fl_rows *rows)
{
    struct gathering *gathering = context;
    if (are_of_process(gathering, rows))
        add_process_rows(gathering, rows);
    if (!are_ticks(gathering, rows))
        return;
    if (gathering->job && gathering->job->stream != rows->track->stream) {
        end_stream(gathering);
        begin_stream(gathering);
    }
    gathering->job = rows->track;
    add_job_rows(gathering, rows);
}

static int scan_memory(struct fl_reader *reader, struct gathering *gathering,
                       void (*take)(void *context, const struct fl_rows *rows))
{
    const struct fl_track *process = gathering->process;
    struct fl_visitor visitor = { .rows = take,
                                  .context = gathering,
                                  .layouts = process ? "job process" : "job",
                                  .stream =
                                      process ? &gathering->run->streams[process->stream] : NULL };
    return fl_reader_scan(reader, &visitor);
}

static int fill_buckets(struct fl_reader *reader, struct gathering *gathering)
{
    struct fl_buckets *buckets = gathering->buckets;
    buckets->items = calloc(buckets->count, sizeof *buckets->items);
    gathering->cells = calloc(buckets->count, sizeof *gathering->cells);
    int result = -ENOMEM;
    if (buckets->items && gathering->cells) {
        for (size_t i = 0; i < buckets->count; i++)
            buckets->items[i] =
                (struct fl_bucket){ .memory = FL_UNKNOWN, .high = FL_UNKNOWN, .cores = -1 };
        gathering->job = NULL;
        begin_stream(gathering);
        result = buckets->only_gpus ? 0 : scan_memory(reader, gathering, fill);
        if (!buckets->only_gpus)
            end_stream(gathering);
    }
    free(gathering->cells);
    return result;
}

int fl_buckets_gather(struct fl_reader *reader, const struct fl_track *process, size_t most,
                      bool only_gpus, struct fl_buckets *buckets)
{
    *buckets = (struct fl_buckets){ .peak = FL_UNKNOWN, .gpu_total = FL_UNKNOWN };
    struct gathering gathering = {
        .run = fl_reader_info(reader),
        .process = process,
        .buckets = buckets,
        .first = INT64_MAX,
    };
    int result = only_gpus ? 0 : scan_memory(reader, &gathering, survey);
    if (!result && gathering.first == INT64_MAX) {
        buckets->only_gpus = true;
        gathering.coarsest_interval = shortest_interval(gathering.run);
        result = fl_reader_scan(reader,
                                &(struct fl_visitor){ .rows = survey_gpus, .context = &gathering });
    }
    if (result || gathering.first == INT64_MAX)
        return result;
    int64_t end = process ? fl_attrs_number(process->attrs, "end") : FL_UNKNOWN;
    gathering.last = fl_max(gathering.first, fl_chart_time(fl_or(end, gathering.last)));
    divide_time(&gathering, most);
    return fill_buckets(reader, &gathering);
}
