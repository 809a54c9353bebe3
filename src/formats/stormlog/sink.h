/* Stormlog's append-only telemetry sink: a folder of segments and their manifest, which several
 * writers may share. All functions but the first accept a NULL sink. A sink that fails says so on
 * stderr once, marks its session incomplete and takes no more. */
#ifndef FL_STORMLOG_SINK_H
#define FL_STORMLOG_SINK_H
#include "base/error.h"
#include "formats/stormlog/event.h"

struct fl_sink_settings {
    const char *folder; /* borrowed */
    int64_t flush_period;
    int64_t rollover_bytes;
    int64_t most_files, most_bytes; /* in the folder */
};

struct fl_sink_counters {
    int64_t rollovers, pruned_segments, pruned_bytes; /* by this writer */
    int64_t retained_files, retained_bytes;           /* in the folder */
    bool failed;
};

struct fl_sink;

/* Makes the folder, and fails if it cannot be written. The rest may be called in a child. */
int fl_sink_open(const struct fl_sink_settings *settings, struct fl_sink **sink,
                 struct fl_error *error);
/* Writes nothing. */
void fl_sink_free(struct fl_sink *sink);

/* Takes every event of one session, at its Unix time. The first begins the session. */
void fl_sink_append(struct fl_sink *sink, const struct fl_stormlog_event *event,
                    const char *metadata);
/* Call it after each window: it writes what waits, if the flush period is over. */
void fl_sink_flush(struct fl_sink *sink);
/* The longest that windows may be for the flush period to hold; FL_NEVER for NULL. */
int64_t fl_sink_window(const struct fl_sink *sink);
/* After the last event: writes the rest, and marks the session completed. */
void fl_sink_close(struct fl_sink *sink);

/* All zero for NULL. */
struct fl_sink_counters fl_sink_counters(const struct fl_sink *sink);
#endif
