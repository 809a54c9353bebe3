/* The export of a run as Stormlog's events. One scan sorts the run's data into the queues of feeds,
 * each of which can give its own events in order of time. The feeds are then merged.
 * A tracker (tracker.h) does the same for one window after another. */
#ifndef FL_STORMLOG_EXPORT_H
#define FL_STORMLOG_EXPORT_H
#include "base/spool.h"
#include "formats/format.h"
#include "formats/stormlog/event.h"

struct fl_stormlog_export;

/* The first member of each kind's own struct. */
struct fl_feed {
    const struct fl_feed_kind *kind;
    int64_t time, order; /* of its next event; FL_NEVER when it has no more */
};

struct fl_feed_kind {
    size_t size;
    /* Sets `time`, and perhaps `order`. It is called first, and after each `write`. */
    void (*advance)(struct fl_stormlog_export *export, struct fl_feed *feed);
    void (*write)(struct fl_stormlog_export *export, struct fl_feed *feed);
    void (*release)(struct fl_feed *feed); /* may be NULL */
    /* Readies it for the next window, with a new spool and reader. If NULL, it lasts for one. */
    void (*resume)(struct fl_stormlog_export *export, struct fl_feed *feed);
};

/* At one instant, readings come before the events that repeat their counters. */
enum {
    FL_ORDER_READINGS,
    FL_ORDER_TICK,
    FL_ORDER_PHASES,
    FL_ORDER_MARKS,
    FL_ORDER_STOP,
};

struct fl_exported_track {
    struct fl_feed *feed;                  /* that of its rows */
    size_t queue;                          /* of those */
    struct fl_feed *phases;                /* that of its spans */
    struct fl_feed *marks;                 /* of a job: that of its stream's marks */
    const struct fl_stormlog_event *state; /* of a process or job: its main series */
};

struct fl_stormlog_export {
    const struct fl_facts *facts;
    int64_t after, until; /* the window */
    /* Gets each event, at its time on the run's clock. `metadata` is a JSON object. */
    void (*emit)(struct fl_stormlog_export *export, const struct fl_stormlog_event *event,
                 const char *metadata);
    struct fl_export *export;
    struct fl_spool spool;
    struct fl_exported_track *tracks; /* by index */
    bool *verbatim;                   /* by stream: it came from Stormlog's files */
    struct fl_feed **feeds;
    size_t feed_count, feed_capacity;
    struct fl_buffer *out, session, scratch;
    bool in_lines, stopped;
    int64_t world_size, sequence, feeds_made;
    int64_t brief_spans; /* how many more may be queued */
    int64_t expected, written, spans_left_out;
};

/* Zeroed. NULL when out of memory, which fails the export. */
void *fl_add_feed(struct fl_stormlog_export *export, const struct fl_feed_kind *kind,
                  int64_t order);
/* Emits the window's events. */
void fl_merge_feeds(struct fl_stormlog_export *export);
/* Frees the feeds; without `all`, only those that cannot resume. */
void fl_drop_feeds(struct fl_stormlog_export *export, bool all);
/* An item and the bytes of `text`, which may be several strings. */
void fl_queue_item(struct fl_stormlog_export *export, size_t queue, const void *item, size_t size,
                   const struct fl_buffer *text);
bool fl_next_item(struct fl_stormlog_export *export, size_t queue, void *item, size_t size,
                  struct fl_buffer *text);

/* Events that were imported go out as they came. */
void fl_feed_tracker(struct fl_stormlog_export *export, const struct fl_track *track);
void fl_queue_telemetry(struct fl_stormlog_export *export, const struct fl_rows *rows);
void fl_queue_event_texts(struct fl_stormlog_export *export, const struct fl_mark *mark);

/* Any other run's series. This also gives each process and job its `state`. */
void fl_feed_readings(struct fl_stormlog_export *export);
void fl_queue_readings(struct fl_stormlog_export *export, const struct fl_rows *rows);
/* Stormlog rejects blank text. Accepts NULL. */
const char *fl_unless_blank(const char *text, const char *fallback);
/* Fills an event's counters from those that were read. */
void fl_derive_counters(const int64_t *known, int64_t total, int64_t *counters);
/* Appends a JSON object with the exit code or signal of a process or job, which may be NULL. */
void fl_put_ending(struct fl_buffer *out, const struct fl_track *owner);
/* The track's own, or else that of its process's or its job's main series; or NULL. */
const struct fl_stormlog_event *fl_state_of(const struct fl_stormlog_export *export,
                                            const struct fl_track *track);

void fl_queue_mark(struct fl_stormlog_export *export, const struct fl_mark *mark);
/* The event's context is in `scratch`. */
void fl_queue_mark_as(struct fl_stormlog_export *export, const struct fl_mark *mark,
                      const char *type);
void fl_queue_spans(struct fl_stormlog_export *export, const struct fl_spans *spans);
/* After the finished ones. */
void fl_queue_open_spans(struct fl_stormlog_export *export, const struct fl_track *track);
#endif
