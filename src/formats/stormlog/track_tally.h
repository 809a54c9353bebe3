/* Adds up a tracker's events, in memory that grows only with its ranks. */
#ifndef FL_STORMLOG_TRACK_TALLY_H
#define FL_STORMLOG_TRACK_TALLY_H
#include "base/json.h"
#include "formats/stormlog/event.h"
#include "views/gpumemprof/console.h"

enum {
    FL_TALLIED_ALERTS = 250
};

struct fl_tallied_rank {
    int64_t device; /* all starts again when it moves to another */
    int64_t time;   /* of its latest sample, or 0 */
    int64_t first, latest, reserved, total;
    int64_t peak, peak_reserved;
    int64_t host_memory; /* of its latest sample, if that is of a GPU; or FL_UNKNOWN */
};

struct fl_track_tally {
    struct fl_tracking_figures figures; /* read them through fl_track_tally_figures */
    int64_t start, interval;
    int64_t alerts, changes[2], changed_bytes[2]; /* up, then down */
    struct fl_tallied_rank *ranks;
    size_t rank_count, rank_capacity;
    struct fl_buffer rows[FL_TALLIED_ALERTS]; /* a ring of the latest alerts and peaks, as JSON */
    size_t row_count;
    struct fl_json_parser parser;
};

void fl_track_tally_begin(struct fl_track_tally *tally);
void fl_track_tally_free(struct fl_track_tally *tally);
/* Returns what is known of the event's rank; NULL when out of memory. */
const struct fl_tallied_rank *fl_track_tally_event(struct fl_track_tally *tally,
                                                   const struct fl_stormlog_event *event,
                                                   const char *metadata);
struct fl_tracking_figures fl_track_tally_figures(const struct fl_track_tally *tally);

bool fl_is_alert_event(const struct fl_stormlog_event *event);

/* For W&B: the keys of its summary, into an open object; and its table of alerts, as an array. */
void fl_track_tally_summary(const struct fl_track_tally *tally, struct fl_json *json);
void fl_track_tally_alerts(const struct fl_track_tally *tally, struct fl_buffer *out);
#endif
