/* Puts imported events together again, from a tracker's attributes, rows and marks. */
#include <errno.h>

#include "base/clock.h"
#include "formats/stormlog/export.h"
#include "formats/stormlog/metadata.h"

struct row {
    int64_t time, values[FL_TELEMETRY_COLUMNS];
};

/* Its type, context and metadata follow. */
struct texts {
    int64_t time, number;
    bool has_context;
};

struct tracker {
    struct fl_feed feed;
    struct fl_stormlog_origin origin;
    const char *usual_context, *usual_text;
    const struct fl_json_value *usual;
    struct fl_json_parser usual_parser, parser;
    int64_t clock_offset; /* which the reader took off, and the events get back */
    size_t rows_queue, texts_queue;
    struct row row;
    struct texts texts;
    struct fl_buffer text;
};

static bool has_texts(const struct tracker *tracker)
{
    return tracker->texts.time == tracker->row.time && tracker->texts.number == tracker->feed.order;
}

/* A selection may leave a row without its mark, or a mark without its row. */
static void advance(struct fl_stormlog_export *export, struct fl_feed *feed)
{
    struct tracker *tracker = (struct tracker *)feed;
    struct texts *texts = &tracker->texts;
    while (fl_spool_get(&export->spool, tracker->rows_queue, &tracker->row, sizeof tracker->row)) {
        int64_t time = tracker->row.time;
        feed->time = time + tracker->clock_offset;
        feed->order = tracker->row.values[FL_TELEMETRY_EVENT];
        while (texts->time != time ? texts->time < time : texts->number < feed->order)
            if (!fl_next_item(export, tracker->texts_queue, texts, sizeof *texts, &tracker->text))
                *texts = (struct texts){ FL_NEVER, FL_NEVER, false };
        if (tracker->row.values[FL_TELEMETRY_SAMPLE] == 1 || has_texts(tracker))
            return;
    }
    feed->time = FL_NEVER;
}

static void write_event(struct fl_stormlog_export *export, struct fl_feed *feed)
{
    struct tracker *tracker = (struct tracker *)feed;
    struct fl_stormlog_event event = {
        tracker->origin, feed->time, "sample", tracker->usual_context, { 0 }
    };
    const char *metadata = tracker->usual_text;
    memcpy(event.counters, tracker->row.values, sizeof event.counters);
    if (has_texts(tracker)) {
        event.type = tracker->text.data;
        const char *context = event.type + strlen(event.type) + 1;
        event.context = tracker->texts.has_context ? context : NULL;
        metadata = context + strlen(context) + 1;
    }
    export->emit(export, &event, metadata);
}

static void release(struct fl_feed *feed)
{
    struct tracker *tracker = (struct tracker *)feed;
    fl_json_parser_free(&tracker->usual_parser);
    fl_json_parser_free(&tracker->parser);
    fl_buffer_free(&tracker->text);
}

static const struct fl_feed_kind kind = { sizeof(struct tracker), advance, write_event, release,
                                          NULL };

void fl_feed_tracker(struct fl_stormlog_export *export, const struct fl_track *track)
{
    const struct fl_process_facts *process = fl_facts_process(export->facts, track);
    struct tracker *tracker = process ? fl_add_feed(export, &kind, 0) : NULL;
    if (!tracker)
        return;
    struct fl_attrs attrs = track->attrs;
    tracker->clock_offset = export->facts->run->streams[track->stream].clock.offset;
    const char *host = process->node->name;
    tracker->origin = (struct fl_stormlog_origin){
        .session = fl_attrs_text(attrs, "session_id", "unknown"),
        .collector = fl_attrs_text(attrs, "collector", "unknown"),
        .host = host && *host ? host : FL_STORMLOG_NO_HOST,
        .job = fl_attrs_text(attrs, "job_id", NULL),
        .numbers = { .version = fl_attrs_number(attrs, "schema_version"),
                     .interval_ms = fl_attrs_number(attrs, "sampling_interval_ms"),
                     .pid = fl_or(process->pid, FL_STORMLOG_NO_PID),
                     .rank = fl_or(fl_attrs_number(attrs, "rank"), process->rank),
                     .local_rank = fl_attrs_number(attrs, "local_rank"),
                     .world_size = fl_attrs_number(attrs, "world_size"),
                     .device = fl_attrs_number(attrs, "device_id") },
    };
    const char *usual = fl_attrs_text(attrs, "metadata", "");
    tracker->usual = fl_json_parse(&tracker->usual_parser, usual, strlen(usual));
    tracker->usual_text = tracker->usual ? usual : "{}";
    tracker->usual_context = fl_attrs_text(attrs, "context", NULL);
    tracker->rows_queue = fl_spool_add(&export->spool);
    tracker->texts_queue = fl_spool_add(&export->spool);
    tracker->texts.time = INT64_MIN;
    export->tracks[track->index].feed = &tracker->feed;
}

void fl_queue_telemetry(struct fl_stormlog_export *export, const struct fl_rows *rows)
{
    const struct tracker *tracker = (struct tracker *)export->tracks[rows->track->index].feed;
    const int64_t *columns[FL_TELEMETRY_COLUMNS];
    for (size_t i = 0; i < FL_TELEMETRY_COLUMNS; i++)
        columns[i] = fl_rows_column(rows, fl_telemetry_layout.columns[i].name);
    for (size_t at = 0; at < rows->count; at++) {
        struct row row = { .time = rows->times[at] };
        for (size_t i = 0; i < FL_TELEMETRY_COLUMNS; i++)
            row.values[i] = columns[i] ? columns[i][at] : FL_UNKNOWN;
        fl_spool_put(&export->spool, tracker->rows_queue, &row, sizeof row);
    }
    export->expected += (int64_t)rows->count;
}

/* Adds an attribute of the mark to the object that ends `text`, unless `own` has it. */
static void add_member(struct fl_buffer *text, const struct fl_json_value *own,
                       const struct fl_mark *mark, const char *key)
{
    const char *said = fl_attrs_text(mark->attrs, key, NULL);
    if (!said || text->failed || fl_json_member(own, key))
        return;
    text->len--;
    fl_buffer_printf(text, "%s\"%s\": ", text->data[text->len - 1] == '{' ? "" : ", ", key);
    fl_text_for_json(text, said);
    fl_buffer_byte(text, '}');
}

void fl_queue_event_texts(struct fl_stormlog_export *export, const struct fl_mark *mark)
{
    struct tracker *tracker = (struct tracker *)export->tracks[mark->track->index].feed;
    const char *context = fl_attrs_text(mark->attrs, "context", NULL);
    const char *whole = fl_attrs_text(mark->attrs, "all_metadata", NULL);
    const char *own = whole ? whole : fl_attrs_text(mark->attrs, "metadata", "{}");
    struct texts texts = { mark->time, fl_attrs_number(mark->attrs, "event"), context };
    struct fl_buffer *text = &export->scratch;
    fl_buffer_clear(text);
    fl_buffer_printf(text, "%s%c%s%c", fl_attrs_text(mark->attrs, "type", "sample"), '\0',
                     context ? context : "", '\0');
    const struct fl_json_value *members = fl_json_parse(&tracker->parser, own, strlen(own));
    fl_put_overlaid(text, members, whole ? NULL : tracker->usual);
    add_member(text, members, mark, FL_STORMLOG_OOM_MESSAGE);
    add_member(text, members, mark, FL_STORMLOG_OOM_CONTEXT);
    if (tracker->parser.out_of_memory)
        export->spool.failure = -ENOMEM;
    fl_queue_item(export, tracker->texts_queue, &texts, sizeof texts, text);
}
