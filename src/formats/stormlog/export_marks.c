/* Alerts, refusals of GPU memory, clean-ups and the job's own marks as events. */
#include <inttypes.h>

#include "base/clock.h"
#include "formats/stormlog/export.h"

/* Its context follows. */
struct item {
    int64_t time;
    const struct fl_stormlog_event *state;
    const char *type;
};

struct marks {
    struct fl_feed feed;
    size_t queue;
    struct item next;
    struct fl_buffer text;
};

static void advance(struct fl_stormlog_export *export, struct fl_feed *feed)
{
    struct marks *marks = (struct marks *)feed;
    bool more = fl_next_item(export, marks->queue, &marks->next, sizeof marks->next, &marks->text);
    feed->time = more ? marks->next.time : FL_NEVER;
}

static void write_mark(struct fl_stormlog_export *export, struct fl_feed *feed)
{
    const struct marks *marks = (struct marks *)feed;
    struct fl_stormlog_event event = *marks->next.state;
    event.time = feed->time;
    event.type = marks->next.type;
    event.context = fl_buffer_text(&marks->text);
    export->emit(export, &event, "{}");
}

static void release(struct fl_feed *feed)
{
    fl_buffer_free(&((struct marks *)feed)->text);
}

static const struct fl_feed_kind kind = { sizeof(struct marks), advance, write_mark, release,
                                          NULL };

/* Appends the context, and returns the event's type; or NULL if Stormlog has none for it. */
static const char *describe(const struct fl_mark *mark, struct fl_buffer *text)
{
    const char *level = fl_attrs_text(mark->attrs, "kind", fl_attrs_text(mark->attrs, "level", ""));
    bool critical = strcmp(level, "critical") == 0;
    int64_t requested = fl_attrs_number(mark->attrs, "requested");
    fl_buffer_puts(text, fl_attrs_text(mark->attrs, "text", ""));
    if (strcmp(mark->name, "mark") == 0)
        return "mark";
    if (strcmp(mark->name, "alert") == 0) {
        if (strcmp(level, "action") == 0 || strcmp(level, "resumed") == 0)
            return "mark";
        return critical ? "critical" : "warning";
    }
    if (strcmp(mark->name, "cleanup") == 0) {
        fl_buffer_puts(text, critical ? "aggressive clean-up" : "clean-up");
        return "cleanup";
    }
    if (strcmp(mark->name, "gpu_oom") != 0)
        return NULL;
    fl_buffer_puts(text, "GPU out of memory.");
    if (requested >= 0)
        fl_buffer_printf(text, " Tried to allocate %" PRId64 " bytes.", requested);
    return "error";
}

void fl_queue_mark(struct fl_stormlog_export *export, const struct fl_mark *mark)
{
    fl_buffer_clear(&export->scratch);
    fl_queue_mark_as(export, mark, describe(mark, &export->scratch));
}

void fl_queue_mark_as(struct fl_stormlog_export *export, const struct fl_mark *mark,
                      const char *type)
{
    const struct fl_track *job = export->facts->nodes[mark->track->stream].job;
    struct item item = { mark->time, fl_state_of(export, mark->track), type };
    if (!job || !item.state || !item.type)
        return;
    struct marks *marks = (struct marks *)export->tracks[job->index].marks;
    if (!marks) {
        if (!(marks = fl_add_feed(export, &kind, FL_ORDER_MARKS)))
            return;
        marks->queue = fl_spool_add(&export->spool);
        export->tracks[job->index].marks = &marks->feed;
    }
    fl_queue_item(export, marks->queue, &item, sizeof item, &export->scratch);
    export->expected++;
}
