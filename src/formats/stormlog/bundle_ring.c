#include "formats/stormlog/bundle_ring.h"

#include <errno.h>
#include <stdlib.h>

#include "formats/stormlog/bundle.h"

enum {
    MOST_LATER_EVENTS = 50000
};

void fl_put_legacy_event(struct fl_buffer *out, const struct fl_stormlog_event *event,
                         const char *metadata)
{
    static const char *const keys[FL_TELEMETRY_COUNTERS] = {
        "memory_allocated", "memory_reserved", "active_memory", "inactive_memory",
        "memory_change",    "device_used",     "device_free",   "device_total",
    };
    const struct fl_stormlog_origin *origin = &event->origin;
    struct fl_json json = { .out = out, .compact = true };
    fl_json_open(&json, NULL, '{');
    fl_json_seconds(&json, "timestamp", event->time);
    fl_json_text(&json, "event_type", event->type);
    fl_json_text(&json, "session_id", origin->session);
    for (size_t i = 0; i < FL_TELEMETRY_COUNTERS; i++)
        fl_json_integer(&json, keys[i], event->counters[i]);
    fl_json_integer(&json, "device_id", origin->numbers.device);
    fl_json_text(&json, "context", event->context);
    fl_bundle_identity_keys(&json, origin);
    fl_json_text(&json, "backend",
                 origin->numbers.device == FL_STORMLOG_CPU ? "cpu"
                 : strstr(origin->collector, "rocm")       ? "rocm"
                                                           : "cuda");
    fl_buffer_printf(out, ",\"metadata\":%s}", metadata);
}

int fl_event_ring_add(struct fl_event_ring *ring, const struct fl_stormlog_event *event,
                      const char *metadata)
{
    fl_buffer_clear(&ring->scratch);
    fl_put_legacy_event(&ring->scratch, event, metadata);
    if (ring->scratch.failed || !FL_RESERVE(ring->items, ring->capacity, ring->count + 1))
        return -ENOMEM;
    struct fl_ring_event *item = &ring->items[ring->count];
    *item = (struct fl_ring_event){ event->time, event->origin.numbers,
                                    .is_error = strcmp(event->type, "error") == 0,
                                    .text = strdup(ring->scratch.data) };
    memcpy(item->counters, event->counters, sizeof item->counters);
    ring->count += item->text != NULL;
    return item->text ? 0 : -ENOMEM;
}

void fl_event_ring_trim(struct fl_event_ring *ring, int64_t time, size_t kept)
{
    while (ring->count - ring->first > kept &&
           (ring->items[ring->first + kept].time <= time ||
            ring->count - ring->first - kept > MOST_LATER_EVENTS))
        free(ring->items[ring->first++].text);
    if (ring->first > ring->count / 2) {
        ring->count -= ring->first;
        memmove(ring->items, ring->items + ring->first, ring->count * sizeof *ring->items);
        ring->first = 0;
    }
}

void fl_event_ring_free(struct fl_event_ring *ring)
{
    for (size_t i = ring->first; i < ring->count; i++)
        free(ring->items[i].text);
    free(ring->items);
    fl_buffer_free(&ring->scratch);
}
