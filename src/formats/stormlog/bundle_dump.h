/* Writes the bundle of one OOM. */
#ifndef FL_STORMLOG_BUNDLE_DUMP_H
#define FL_STORMLOG_BUNDLE_DUMP_H
#include "analysis/shortages.h"
#include "formats/stormlog/bundle.h"
#include "formats/stormlog/bundle_oom.h"
#include "formats/stormlog/bundle_ring.h"

struct fl_oom_dump {
    const struct fl_oom_settings *settings;
    const struct fl_bundle_session *session;
    const struct fl_event_ring *ring;
    const struct fl_analysis *analysis;
    const struct fl_shortage *shortage;
};

/* Appends its path. *sequence is the last number used in a name. 0 or -errno. */
int fl_write_oom_bundle(const struct fl_oom_dump *dump, int64_t *sequence, struct fl_buffer *path);
/* Replaces the files of one that was written when less was known, if it is still there. */
void fl_update_oom_bundle(const struct fl_oom_dump *dump, const char *path);
#endif
