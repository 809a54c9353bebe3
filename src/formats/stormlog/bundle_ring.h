/* A tracker's latest events, as an OOM bundle spells them. An OOM is known only a while after it
 * happened, so the ring also holds what came since. */
#ifndef FL_STORMLOG_BUNDLE_RING_H
#define FL_STORMLOG_BUNDLE_RING_H
#include "formats/stormlog/event.h"

struct fl_ring_event {
    int64_t time;
    struct fl_stormlog_numbers numbers;
    int64_t counters[FL_TELEMETRY_COUNTERS];
    bool is_error;
    char *text; /* one JSON object */
};

/* Start with `{ 0 }`. Those from `first` to before `count` are there, oldest first. */
struct fl_event_ring {
    struct fl_ring_event *items;
    size_t first, count, capacity;
    struct fl_buffer scratch;
};

/* Appends the event in the keys of events.json. `metadata` is a JSON object. */
void fl_put_legacy_event(struct fl_buffer *out, const struct fl_stormlog_event *event,
                         const char *metadata);

/* 0 or -ENOMEM. */
int fl_event_ring_add(struct fl_event_ring *ring, const struct fl_stormlog_event *event,
                      const char *metadata);
/* Forgets all but the last `kept` up to `time`, and within reason those after it. */
void fl_event_ring_trim(struct fl_event_ring *ring, int64_t time, size_t kept);
void fl_event_ring_free(struct fl_event_ring *ring);
#endif
