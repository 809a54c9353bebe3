#include "formats/moose/live.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/units.h"
#include "views/moose/level.h"
#include "views/moose/row.h"

#define MOST_OUTPUT (4 * FL_MIB) /* that waits for a row */

struct fl_moose_host {
    struct fl_buffer name, backtrace;
    struct fl_moose_level level;
    int64_t due;    /* of its next row; 0 before the first */
    int64_t seen;   /* when it last had any memory */
    int64_t ended;  /* the time of its latest reading */
    int64_t logged; /* the memory in its last row */
    int64_t *sizes; /* of its processes, by track id */
    size_t size_count, size_capacity;
    uint32_t sampled; /* the process whose backtrace it is */
};

/* Of equal times, in this order. */
enum kind {
    LINE,
    SAMPLE,
    READING
};

struct event {
    int64_t time;
    enum kind kind;
    size_t order, host;
    const struct fl_track *track;
    const struct fl_stack *stack;
    size_t text; /* its place in the window's */
    struct fl_moose_reading reading;
};

struct window {
    struct fl_moose_live *live;
    struct fl_reader *reader;
    int64_t after, until;
    int64_t shift; /* of the run's origin, which another host's stream may move */
    struct event *events;
    size_t count, capacity;
    struct fl_buffer texts;
    bool failed;
};

static struct fl_moose_host *host_of(struct window *window, const struct fl_track *track)
{
    struct fl_moose_live *live = window->live;
    const char *stream = fl_reader_info(window->reader)->streams[track->stream].name;
    size_t known = live->streams.count;
    bool room = FL_RESERVE(live->hosts, live->host_capacity, known + 1);
    uint32_t id = fl_dictionary_id(&live->streams, stream, strlen(stream), room);
    window->failed |= id == FL_NO_ID;
    if (id == known) {
        while (track && !fl_track_is(track, "host"))
            track = fl_reader_track(window->reader, track, track->parent);
        live->hosts[id] = (struct fl_moose_host){ 0 };
        fl_buffer_puts(&live->hosts[id].name,
                       track ? fl_attrs_text(track->attrs, "name", "unknown") : "unknown");
    }
    return id == FL_NO_ID ? NULL : &live->hosts[id];
}

static bool add_event(struct window *window, struct event event)
{
    if (event.time <= window->after || event.time > window->until)
        return false;
    const struct fl_moose_host *host = host_of(window, event.track);
    window->failed |= !FL_RESERVE(window->events, window->capacity, window->count + 1);
    if (!host || window->failed)
        return false;
    event.time += window->shift;
    event.order = window->count;
    event.host = (size_t)(host - window->live->hosts);
    window->events[window->count++] = event;
    return true;
}

static void note_size(struct window *window, const struct fl_rows *rows)
{
    struct fl_moose_host *host = host_of(window, rows->track);
    const int64_t *sizes = fl_rows_column(rows, "rss");
    size_t id = rows->track->id;
    if (!host || !sizes || !FL_RESERVE(host->sizes, host->size_capacity, id + 1))
        return;
    while (host->size_count <= id)
        host->sizes[host->size_count++] = 0;
    for (size_t i = 0; i < rows->count && rows->times[i] <= window->until; i++)
        host->sizes[id] = sizes[i];
}

static void take_rows(void *context, const struct fl_rows *rows)
{
    if (fl_track_is(rows->track, "process")) {
        note_size(context, rows);
        return;
    }
    for (size_t i = 0; i < rows->count; i++)
        add_event(context, (struct event){ rows->times[i], READING, .track = rows->track,
                                           .reading = fl_moose_reading_at(rows, i) });
}

static void take_line(void *context, const struct fl_line *line)
{
    struct window *window = context;
    struct event event = { line->time, LINE, .track = line->track, .text = window->texts.len };
    if (add_event(window, event))
        fl_buffer_append(&window->texts, line->text, strlen(line->text) + 1);
}

static void take_sample(void *context, const struct fl_track *process,
                        const struct fl_sample *sample, const struct fl_stack *stack)
{
    if (stack && sample->tid == fl_attrs_number(process->attrs, "pid"))
        add_event(context,
                  (struct event){ sample->time, SAMPLE, .track = process, .stack = stack });
}

static int by_time(const void *left, const void *right)
{
    const struct event *a = left, *b = right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

static void put_row(struct fl_moose_live *live, struct fl_moose_host *host, int64_t time,
                    int64_t memory)
{
    memory = memory / FL_KIB * FL_KIB; /* so that the total is the sum of what is written */
    live->total += memory - host->logged;
    live->peak = fl_max(live->peak, live->total);
    live->time = fl_max(live->origin + time, live->time + FL_MICROSECOND);
    live->rows++;
    host->logged = memory;
    if (!memory)
        fl_buffer_clear(&host->backtrace);
    fl_moose_put_row(&live->out, &(struct fl_moose_row){
                                     .time = live->time,
                                     .total = live->total,
                                     .memory = memory,
                                     .output = fl_moose_text_of(&live->output),
                                     .backtrace = fl_moose_text_of(&host->backtrace),
                                     .host = fl_moose_text_of(&host->name),
                                 });
    fl_buffer_clear(&live->output);
}

static void take_reading(struct fl_moose_live *live, struct fl_moose_host *host,
                         const struct event *event)
{
    if (event->reading.memory < 0)
        return;
    fl_moose_level_note(&host->level, event->reading);
    host->seen = event->reading.memory ? event->time : host->seen;
    host->ended = event->time;
    bool early = event->time < fl_max(host->due, live->delay);
    if (early && live->output.len < MOST_OUTPUT)
        return;
    int64_t memory = fl_moose_level_take(&host->level);
    if (!memory && !host->logged) /* the job is not on this host now */
        return;
    put_row(live, host, event->time, memory);
    if (early)
        return;
    /* Half-way between two readings, so that their jitter changes nothing. */
    int64_t due = host->due ? host->due : event->time - live->interval / 2;
    host->due = due + ((event->time - due) / live->period + 1) * live->period;
}

static int64_t size_of(const struct fl_moose_host *host, uint32_t process)
{
    return process < host->size_count ? host->sizes[process] : 0;
}

/* A host's backtrace is the latest of its largest process. */
static void take_stack(const struct window *window, struct fl_moose_host *host,
                       const struct event *event)
{
    const struct fl_track *rival = fl_reader_track(window->reader, event->track, host->sampled);
    if (host->backtrace.len && rival &&
        fl_or(fl_attrs_number(rival->attrs, "end"), FL_NEVER) > event->time &&
        size_of(host, rival->id) > size_of(host, event->track->id))
        return;
    host->sampled = event->track->id;
    fl_buffer_clear(&host->backtrace);
    fl_backtrace_put(&host->backtrace, event->stack);
}

int fl_moose_live_advance(struct fl_moose_live *live, struct fl_reader *reader, int64_t after,
                          int64_t until)
{
    struct window window = { .live = live, .reader = reader, .after = after, .until = until };
    int64_t origin = fl_or(fl_reader_info(reader)->wall_origin, live->origin);
    live->origin = live->origin ? live->origin : origin;
    window.shift = origin - live->origin;
    struct fl_visitor visitor = { .rows = take_rows,
                                  .line = take_line,
                                  .sample = take_sample,
                                  .context = &window,
                                  .layouts = "job process",
                                  .range = &(struct fl_time_range){ after, until } };
    bool failed = fl_reader_scan(reader, &visitor) || window.failed || window.texts.failed;
    if (window.count)
        qsort(window.events, window.count, sizeof *window.events, by_time);
    for (size_t i = 0; i < window.count && !failed; i++) {
        const struct event *event = &window.events[i];
        if (event->kind == LINE)
            fl_buffer_printf(&live->output, "%s\n", window.texts.data + event->text);
        else if (event->kind == SAMPLE)
            take_stack(&window, &live->hosts[event->host], event);
        else
            take_reading(live, &live->hosts[event->host], event);
    }
    free(window.events);
    fl_buffer_free(&window.texts);
    return failed ? -ENOMEM : 0;
}

static int64_t largest_process(const struct fl_reader *reader)
{
    const struct fl_run_info *run = fl_reader_info(reader);
    int64_t largest = 0;
    for (size_t i = 0; i < run->track_count; i++)
        largest = fl_max(largest, fl_attrs_number(run->tracks[i]->attrs, "peak_rss"));
    return largest;
}

void fl_moose_live_end(struct fl_moose_live *live, const struct fl_reader *reader, bool cut)
{
    if (!live->streams.count)
        return;
    if (reader && !live->peak && !live->hosts->level.high) /* it was gone before any reading */
        live->hosts->level.high = largest_process(reader);
    struct fl_moose_host *end = live->hosts + live->streams.count;
    for (struct fl_moose_host *host = live->hosts; host < end; host++)
        if (host->level.high >= host->logged + FL_KIB)
            put_row(live, host, host->seen, host->level.high);
    for (struct fl_moose_host *host = live->hosts; host < end; host++)
        if (host->logged && !cut)
            put_row(live, host, host->ended, 0);
    if (live->output.len || !live->rows)
        put_row(live, live->hosts, live->hosts->ended, live->hosts->logged);
}

void fl_moose_live_free(struct fl_moose_live *live)
{
    for (size_t i = 0; i < live->streams.count; i++) {
        fl_buffer_free(&live->hosts[i].name);
        fl_buffer_free(&live->hosts[i].backtrace);
        free(live->hosts[i].sizes);
    }
    free(live->hosts);
    fl_dictionary_free(&live->streams);
    fl_buffer_free(&live->output);
    fl_buffer_free(&live->out);
}
