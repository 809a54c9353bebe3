#include "formats/stormlog/export.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/array.h"
#include "base/clock.h"

void *fl_add_feed(struct fl_stormlog_export *export, const struct fl_feed_kind *kind, int64_t order)
{
    struct fl_feed *feed = FL_RESERVE(export->feeds, export->feed_capacity, export->feed_count + 1)
                               ? calloc(1, kind->size)
                               : NULL;
    if (!feed) {
        export->spool.failure = -ENOMEM;
        return NULL;
    }
    *feed = (struct fl_feed){ kind, FL_NEVER, order };
    export->feeds_made++;
    return export->feeds[export->feed_count++] = feed;
}

void fl_queue_item(struct fl_stormlog_export *export, size_t queue, const void *item, size_t size,
                   const struct fl_buffer *text)
{
    if (text->failed)
        export->spool.failure = -ENOMEM;
    fl_spool_put(&export->spool, queue, item, size);
    fl_spool_put(&export->spool, queue, &text->len, sizeof text->len);
    fl_spool_put(&export->spool, queue, text->data, text->len);
}

bool fl_next_item(struct fl_stormlog_export *export, size_t queue, void *item, size_t size,
                  struct fl_buffer *text)
{
    size_t len;
    if (!fl_spool_get(&export->spool, queue, item, size) ||
        !fl_spool_get(&export->spool, queue, &len, sizeof len))
        return false;
    fl_buffer_clear(text);
    char *room = fl_buffer_room(text, len);
    if (!room)
        export->spool.failure = -ENOMEM;
    if (!fl_spool_get(&export->spool, queue, room, len))
        return false;
    fl_buffer_advance(text, len);
    return true;
}

static void begin_event(struct fl_stormlog_export *export)
{
    /* Stormlog reads a folder's segments whatever their names, and none of its own has this one. */
    if (!export->out)
        export->out = fl_export_file(export->export, "segment-export.jsonl", "Stormlog's events");
    if (!export->in_lines)
        fl_buffer_puts(export->out, export->written ? ",\n" : "[\n");
}

static void show_progress(const struct fl_stormlog_export *export)
{
    struct fl_progress *progress = export->export->progress;
    double share = (double)export->written / (double)fl_max(export->expected, export->written);
    int64_t done = (int64_t)((double)progress->total * (1 + 9 * share) / 10);
    fl_progress_advance(progress, fl_max(done - progress->done, 0));
}

static void write_event(struct fl_stormlog_export *export, const struct fl_stormlog_event *event,
                        const char *metadata)
{
    struct fl_stormlog_event dated = *event;
    dated.time = fl_saturated_sum(fl_or(export->facts->run->wall_origin, 0), event->time);
    begin_event(export);
    fl_put_stormlog_event(export->out, &dated, metadata);
    fl_buffer_puts(export->out, export->in_lines ? "\n" : "");
    if (++export->written % 1024 == 0)
        show_progress(export);
    export->stopped |= !fl_export_drain(export->export);
}

static void take_rows(void *context, const struct fl_rows *rows)
{
    struct fl_stormlog_export *export = context;
    if (export->tracks[rows->track->index].feed)
        (export->verbatim[rows->track->stream] ? fl_queue_telemetry : fl_queue_readings)(export,
                                                                                         rows);
}

static void take_mark(void *context, const struct fl_mark *mark)
{
    struct fl_stormlog_export *export = context;
    if (!export->verbatim[mark->track->stream])
        fl_queue_mark(export, mark);
    else if (export->tracks[mark->track->index].feed)
        fl_queue_event_texts(export, mark);
}

static void take_spans(void *context, const struct fl_spans *spans)
{
    struct fl_stormlog_export *export = context;
    if (!export->verbatim[spans->track->stream])
        fl_queue_spans(export, spans);
}

static int fill_queues(struct fl_stormlog_export *export)
{
    const struct fl_run_info *run = export->facts->run;
    for (size_t i = 0; i < run->track_count; i++) {
        if (strcmp(run->tracks[i]->kind, "tracker") == 0) {
            export->verbatim[run->tracks[i]->stream] = true;
            fl_feed_tracker(export, run->tracks[i]);
        }
    }
    fl_feed_readings(export);
    struct fl_visitor visitor = { .rows = take_rows,
                                  .mark = take_mark,
                                  .spans = take_spans,
                                  .context = export,
                                  .progress = export->export->progress };
    int result = export->spool.failure ? 0 : fl_reader_scan(export->facts->reader, &visitor);
    for (size_t i = 0; i < run->track_count; i++)
        if (!export->verbatim[run->tracks[i]->stream])
            fl_queue_open_spans(export, run->tracks[i]);
    return result;
}

static bool precedes(const struct fl_feed *a, const struct fl_feed *b)
{
    return a->time != b->time ? a->time < b->time : a->order < b->order;
}

/* The feeds are a heap, with the earliest on top. */
static void sink(struct fl_feed **feeds, size_t count, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && precedes(feeds[child + 1], feeds[child]);
        if (!precedes(feeds[child], feeds[at]))
            return;
        struct fl_feed *later = feeds[at];
        feeds[at] = feeds[child];
        feeds[child] = later;
    }
}

void fl_merge_feeds(struct fl_stormlog_export *export)
{
    struct fl_feed **feeds = export->feeds;
    for (size_t i = export->feed_count; i-- > 0 && !export->spool.failure;) {
        feeds[i]->kind->advance(export, feeds[i]);
        sink(feeds, export->feed_count, i);
    }
    while (export->feed_count && feeds[0]->time != FL_NEVER && feeds[0]->time <= export->until &&
           !export->stopped && !export->spool.failure) {
        feeds[0]->kind->write(export, feeds[0]);
        feeds[0]->kind->advance(export, feeds[0]);
        sink(feeds, export->feed_count, 0);
    }
}

void fl_drop_feeds(struct fl_stormlog_export *export, bool all)
{
    size_t kept = 0;
    for (size_t i = 0; i < export->feed_count; i++) {
        struct fl_feed *feed = export->feeds[i];
        if (!all && feed->kind->resume) {
            export->feeds[kept++] = feed;
            continue;
        }
        if (feed->kind->release)
            feed->kind->release(feed);
        free(feed);
    }
    export->feed_count = kept;
}

static int write_run(struct fl_stormlog_export *export, struct fl_error *error)
{
    export->export->progress->total *= 10;
    if (!export->tracks || !export->verbatim || fill_queues(export))
        return -ENOMEM;
    fl_merge_feeds(export);
    fl_progress_erase(export->export->progress);
    int failure = export->spool.failure;
    if (failure == -ENOMEM)
        return failure;
    if (failure)
        return fl_fail(error, failure,
                       "cannot merge the events in a temporary file: %s; set TMPDIR",
                       strerror(-failure));
    if (!export->written)
        return fl_fail(error, -ENODATA, "this run has no readings of memory, and no scopes");
    fl_buffer_puts(export->out, export->in_lines ? "" : "\n]\n");
    if (export->spans_left_out)
        fl_say("left out %" PRId64 " spans that are nested too deeply or overlap too many others",
               export->spans_left_out);
    return 0;
}

static bool has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

static int write_events(struct fl_export *request, struct fl_error *error)
{
    const struct fl_run_info *run = request->facts->run;
    struct fl_stormlog_export export = {
        .facts = request->facts,
        .after = INT64_MIN,
        .until = FL_NEVER,
        .emit = write_event,
        .export = request,
        .brief_spans = INT64_MAX,
        .tracks = calloc(run->track_count + 1, sizeof *export.tracks),
        .verbatim = calloc(run->stream_count + 1, sizeof *export.verbatim),
        .in_lines =
            request->destination == FL_TO_FOLDER || has_extension(request->request->path, ".jsonl"),
    };
    fl_spool_open(&export.spool, 0);
    int result = write_run(&export, error);
    fl_drop_feeds(&export, true);
    fl_spool_close(&export.spool);
    fl_buffer_free(&export.session);
    fl_buffer_free(&export.scratch);
    free((void *)export.feeds);
    free(export.verbatim);
    free(export.tracks);
    return result;
}

static int check_name(const struct fl_export_request *request, struct fl_error *error)
{
    if (!has_extension(request->path, ".csv"))
        return 0;
    return fl_fail(error, -EINVAL,
                   "Stormlog cannot load CSV; name a .json or .jsonl file, or use --format csv");
}

const struct fl_format fl_stormlog_format = {
    .name = "stormlog",
    .extension = ".json",
    .check = check_name,
    .write = write_events,
};
