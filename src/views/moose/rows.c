#include "views/moose/rows.h"

#include <errno.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/spool.h"
#include "views/moose/level.h"

/* Where a host's memory comes from, the best last. */
enum {
    NO_MEMORY,
    FROM_DEVICE,
    FROM_ALLOCATOR,
    FROM_JOB,
    FROM_LOG,
    SOURCES
};
static const struct {
    const char *layout, *column;
} sources[SOURCES] = {
    [FROM_DEVICE] = { "device", "used" },
    [FROM_ALLOCATOR] = { "allocator", "allocated" },
    [FROM_JOB] = { "job", "memory" },
    [FROM_LOG] = { "memory_logger", "this_host" },
};

/* A reading, a sample, or text, which follows it in its queue. */
struct item {
    int64_t time;
    int64_t row; /* of an imported log */
    int64_t memory, total;
    int64_t since;
    const struct fl_stack *stack;
    size_t len;
};

enum {
    OUTPUT,
    BACKTRACES,
    TEXTS
};

struct queue {
    size_t index;
    struct item next; /* its time is FL_NEVER at the end */
};

struct series {
    struct queue readings;
    struct host *host;
    int64_t memory;
};

struct host {
    int source;
    const struct fl_process_facts *sampled; /* the largest with stacks */
    struct queue texts[TEXTS];
    struct fl_moose_level level;
    size_t series_left;
    int64_t memory;
};

struct merge {
    const struct fl_facts *facts;
    struct fl_moose_visitor *visitor;
    struct fl_spool spool;
    struct host *hosts; /* by stream */
    struct series *series;
    size_t series_count;
    struct fl_buffer texts[TEXTS];
    int64_t total;
    bool stopped;
};

static void survey_rows(void *context, const struct fl_rows *rows)
{
    struct host *host = &((struct merge *)context)->hosts[rows->track->stream];
    for (int source = host->source + 1; source < SOURCES; source++)
        if (strcmp(rows->layout->name, sources[source].layout) == 0 &&
            fl_rows_highest(rows, sources[source].column, FL_UNKNOWN) >= 0)
            host->source = source;
}

static void survey_sample(void *context, const struct fl_track *track,
                          const struct fl_sample *sample, const struct fl_stack *stack)
{
    (void)sample;
    struct merge *merge = context;
    struct host *host = &merge->hosts[track->stream];
    const struct fl_process_facts *process = fl_facts_process(merge->facts, track);
    if (stack && process && (!host->sampled || process->peak_rss > host->sampled->peak_rss))
        host->sampled = process;
}

/* Host memory and GPU memory are never added up. */
static void choose_memory(struct merge *merge)
{
    int best = NO_MEMORY;
    for (size_t i = 0; i < merge->facts->node_count; i++)
        best = (int)fl_max(best, merge->hosts[i].source);
    merge->visitor->of_gpus = best < FROM_JOB;
    for (size_t i = 0; i < merge->facts->node_count; i++) {
        struct host *host = &merge->hosts[i];
        if (best >= FROM_JOB && host->source < FROM_JOB)
            host->source = NO_MEMORY;
        for (size_t text = 0; text < TEXTS; text++)
            host->texts[text].index = merge->facts->run->track_count + i * TEXTS + text;
    }
}

static void spool_rows(void *context, const struct fl_rows *rows)
{
    struct merge *merge = context;
    struct host *host = &merge->hosts[rows->track->stream];
    int source = host->source;
    if (source == NO_MEMORY || strcmp(rows->layout->name, sources[source].layout) != 0)
        return;
    const int64_t *memory = fl_rows_column(rows, sources[source].column);
    const int64_t *totals = fl_rows_column(rows, "all_hosts"),
                  *numbers = fl_rows_column(rows, "row");
    for (size_t i = 0; memory && i < rows->count; i++) {
        struct item item = { .time = rows->times[i],
                             .row = numbers ? numbers[i] : FL_UNKNOWN,
                             .memory = memory[i],
                             .total = totals ? totals[i] : FL_UNKNOWN };
        if (item.memory >= 0 && source == FROM_JOB && merge->visitor->with_peaks) {
            fl_moose_level_note(&host->level, fl_moose_reading_at(rows, i));
            item.memory = fl_moose_level_take(&host->level);
        }
        if (item.memory >= 0)
            fl_spool_put(&merge->spool, rows->track->index, &item, sizeof item);
    }
}

static void spool_text(struct merge *merge, const struct queue *queue, struct item item,
                       const char *text, int64_t ends, char end)
{
    size_t len = strlen(text);
    item.len = len + (size_t)ends;
    fl_spool_put(&merge->spool, queue->index, &item, sizeof item);
    fl_spool_put(&merge->spool, queue->index, text, len);
    while (ends--)
        fl_spool_put(&merge->spool, queue->index, &end, 1);
}

static void spool_mark(void *context, const struct fl_mark *mark)
{
    struct merge *merge = context;
    const struct host *host = &merge->hosts[mark->track->stream];
    bool is_output = strcmp(mark->name, "output") == 0;
    if (host->source == FROM_LOG && (is_output || strcmp(mark->name, "backtrace") == 0))
        spool_text(merge, &host->texts[is_output ? OUTPUT : BACKTRACES],
                   (struct item){ .time = mark->time, .row = fl_attrs_number(mark->attrs, "row") },
                   fl_attrs_text(mark->attrs, "text", ""),
                   fl_min(fl_max(fl_attrs_number(mark->attrs, "nuls"), 0), FL_MAX_TEXT), '\0');
}

static void spool_line(void *context, const struct fl_line *line)
{
    struct merge *merge = context;
    const struct host *host = &merge->hosts[line->track->stream];
    if (host->source != FROM_LOG)
        spool_text(merge, &host->texts[OUTPUT],
                   (struct item){ .time = line->time, .row = FL_UNKNOWN }, line->text, 1, '\n');
}

static void spool_sample(void *context, const struct fl_track *track,
                         const struct fl_sample *sample, const struct fl_stack *stack)
{
    struct merge *merge = context;
    const struct host *host = &merge->hosts[track->stream];
    const struct fl_process_facts *process = host->sampled;
    if (host->source == FROM_LOG || !stack || !process || process->track != track ||
        (sample->tid != process->pid && process->pid != FL_UNKNOWN))
        return;
    struct item item = { .time = sample->time,
                         .row = FL_UNKNOWN,
                         .since = sample->time - sample->weight,
                         .stack = stack };
    fl_spool_put(&merge->spool, host->texts[BACKTRACES].index, &item, sizeof item);
}

static void advance(struct merge *merge, struct queue *queue)
{
    if (!fl_spool_get(&merge->spool, queue->index, &queue->next, sizeof queue->next))
        queue->next = (struct item){ .time = FL_NEVER, .since = FL_NEVER };
}

static bool precedes(const struct item *a, const struct item *b)
{
    return a->time != b->time ? a->time < b->time : a->row < b->row;
}

/* All text up to a reading; and the stack that covers it, or else the latest. */
static struct fl_moose_text collect(struct merge *merge, struct host *host, size_t kind,
                                    const struct item *reading)
{
    struct queue *queue = &host->texts[kind];
    struct fl_buffer *text = &merge->texts[kind];
    const struct fl_stack *stack = NULL;
    fl_buffer_clear(text);
    for (; !precedes(reading, &queue->next) && !merge->spool.failure; advance(merge, queue)) {
        char *room = fl_buffer_room(text, queue->next.len);
        if (room && fl_spool_get(&merge->spool, queue->index, room, queue->next.len))
            fl_buffer_advance(text, queue->next.len);
        merge->spool.failure = room ? merge->spool.failure : -ENOMEM;
        stack = queue->next.stack;
    }
    bool covered = queue->next.stack && queue->next.since < reading->time;
    fl_backtrace_put(text, covered ? queue->next.stack : stack);
    return fl_moose_text_of(text);
}

/* It takes the texts up to `until`. */
static void visit(struct merge *merge, struct host *host, const struct item *reading, int64_t until)
{
    const struct fl_node *node = &merge->facts->nodes[host - merge->hosts];
    const char *name = node->host ? fl_attrs_text(node->host->attrs, "name", "unknown") : "unknown";
    struct item last = { .time = until, .row = reading->row };
    struct fl_moose_row row = {
        .time = fl_saturated_sum(fl_or(merge->facts->run->wall_origin, 0), reading->time),
        .total = fl_or(reading->total, merge->total),
        .memory = host->memory,
        .output = collect(merge, host, OUTPUT, &last),
        .backtrace = collect(merge, host, BACKTRACES, &last),
        .host = { name, strlen(name) },
    };
    merge->stopped |= merge->spool.failure || !merge->visitor->row(merge->visitor->context, &row);
}

/* In whole KiB, so that the total is the sum of what is written. */
static void set_memory(struct merge *merge, struct host *host, int64_t *part, int64_t memory)
{
    memory = fl_min(memory, INT64_MAX >> 16) / FL_KIB * FL_KIB;
    int64_t change = memory - *part;
    host->memory += change;
    merge->total += change;
    *part = memory;
}

static struct series *earliest(const struct merge *merge)
{
    struct series *first = NULL;
    for (struct series *at = merge->series; at < merge->series + merge->series_count; at++)
        if (at->readings.next.time != FL_NEVER &&
            (!first || precedes(&at->readings.next, &first->readings.next)))
            first = at;
    return first;
}

/* A job that has ended gets a closing row on each host. */
static void schedule_end(struct merge *merge, struct series *series, int64_t time)
{
    const struct fl_node *node = &merge->facts->nodes[series->host - merge->hosts];
    int64_t end = node->job ? fl_attrs_number(node->job->attrs, "end") : FL_UNKNOWN;
    if (end != FL_UNKNOWN && series->host->source != FROM_LOG && series->host->memory)
        series->readings.next = (struct item){ .time = fl_max(end, time + FL_MICROSECOND),
                                               .row = FL_UNKNOWN,
                                               .memory = FL_UNKNOWN,
                                               .total = FL_UNKNOWN };
}

static void merge_series(struct merge *merge)
{
    for (struct series *series = earliest(merge), *next; series && !merge->stopped; series = next) {
        struct item reading = series->readings.next;
        struct host *host = series->host;
        bool is_end = reading.memory == FL_UNKNOWN;
        if (is_end)
            set_memory(merge, host, &host->memory, 0);
        else
            set_memory(merge, host, &series->memory, reading.memory);
        advance(merge, &series->readings);
        if (!is_end && series->readings.next.time == FL_NEVER && !--host->series_left)
            schedule_end(merge, series, reading.time);
        bool is_last = !host->series_left && series->readings.next.time == FL_NEVER;
        next = earliest(merge);
        if (host->source == FROM_LOG || !next || next->host != host ||
            next->readings.next.time != reading.time)
            visit(merge, host, &reading, is_last ? FL_NEVER - 1 : reading.time);
    }
}

static void open_queues(struct merge *merge)
{
    const struct fl_run_info *run = merge->facts->run;
    for (size_t i = 0; i < run->track_count; i++) {
        struct series series = { .readings.index = i,
                                 .host = &merge->hosts[run->tracks[i]->stream] };
        advance(merge, &series.readings);
        if (series.readings.next.time == FL_NEVER)
            continue;
        series.host->series_left++;
        merge->series[merge->series_count++] = series;
    }
    for (size_t i = 0; i < merge->facts->node_count; i++)
        for (size_t text = 0; text < TEXTS; text++)
            advance(merge, &merge->hosts[i].texts[text]);
}

static int read_run(struct merge *merge, struct fl_error *error)
{
    struct fl_visitor survey = { .rows = survey_rows,
                                 .sample = survey_sample,
                                 .context = merge,
                                 .progress = merge->visitor->progress };
    struct fl_visitor spooling = { .rows = spool_rows,
                                   .mark = spool_mark,
                                   .line = spool_line,
                                   .sample = spool_sample,
                                   .context = merge,
                                   .progress = merge->visitor->progress };
    if (survey.progress)
        survey.progress->total = fl_reader_extent(merge->facts->reader, &survey) +
                                 fl_reader_extent(merge->facts->reader, &spooling);
    if (!merge->hosts || !merge->series || fl_reader_scan(merge->facts->reader, &survey))
        return fl_fail(error, -ENOMEM, "out of memory");
    choose_memory(merge);
    if (fl_reader_scan(merge->facts->reader, &spooling))
        return fl_fail(error, -ENOMEM, "out of memory");
    open_queues(merge);
    merge_series(merge);
    int failure = merge->spool.failure;
    if (failure)
        return fl_fail(error, failure, "cannot merge the rows in a temporary file: %s; set TMPDIR",
                       strerror(-failure));
    return merge->series_count ? 0 : fl_fail(error, -ENODATA, "this run has no readings of memory");
}

int fl_moose_visit_rows(const struct fl_facts *facts, struct fl_moose_visitor *visitor,
                        struct fl_error *error)
{
    struct merge merge = { .facts = facts,
                           .visitor = visitor,
                           .hosts = calloc(facts->node_count + 1, sizeof *merge.hosts),
                           .series = calloc(facts->run->track_count + 1, sizeof *merge.series) };
    fl_spool_open(&merge.spool, facts->run->track_count + facts->node_count * TEXTS);
    int result = read_run(&merge, error);
    fl_spool_close(&merge.spool);
    for (size_t i = 0; i < TEXTS; i++)
        fl_buffer_free(&merge.texts[i]);
    free(merge.hosts);
    free(merge.series);
    return result;
}
