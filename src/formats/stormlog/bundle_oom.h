/* The OOM flight recorder: it keeps a tracker's latest events, and saves them as one of Stormlog's
 * bundles each time that the job runs out of memory. All functions accept a NULL recorder. */
#ifndef FL_STORMLOG_BUNDLE_OOM_H
#define FL_STORMLOG_BUNDLE_OOM_H
#include "formats/stormlog/event.h"
#include "recording/reader.h"

struct fl_oom_settings {
    const char *folder;             /* borrowed */
    int64_t events;                 /* how many are kept */
    int64_t most_dumps, most_bytes; /* in the folder; 0 for no limit */
};

struct fl_oom_recorder;

/* It makes no folder, but fails if none could be made or written. */
int fl_oom_recorder_open(const struct fl_oom_settings *settings, struct fl_oom_recorder **recorder,
                         struct fl_error *error);
void fl_oom_recorder_free(struct fl_oom_recorder *recorder);

/* Takes every event, in order, at its Unix time. `metadata` is a JSON object. */
void fl_oom_recorder_take(struct fl_oom_recorder *recorder, const struct fl_stormlog_event *event,
                          const char *metadata);
/* Looks for OOMs in the window (after, until], before or after its events are given. A bundle is
 * written about a second after its OOM, and named on stderr. */
void fl_oom_recorder_look(struct fl_oom_recorder *recorder, struct fl_reader *reader, int64_t after,
                          int64_t until);
/* After the last event, with the whole run. -errno if any bundle could not be written, which has
 * been explained. */
int fl_oom_recorder_finish(struct fl_oom_recorder *recorder, struct fl_reader *reader);

/* The path of the latest bundle, or NULL. */
const char *fl_oom_recorder_latest(const struct fl_oom_recorder *recorder);
#endif
