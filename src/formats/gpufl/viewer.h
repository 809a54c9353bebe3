/* For floodline.viz, whose table has gpufl's events: docs/viz.md. */
#ifndef FL_GPUFL_VIEWER_H
#define FL_GPUFL_VIEWER_H
#include "base/buffer.h"
#include "inputs/importer.h"
#include "recording/reader.h"

/* Reads rows of that table. They are all one run, and may be of the types that only it has. */
extern const struct fl_importer fl_gpufl_table_importer;

/* Series that gpufl lacks. Each row is an event of the type LAYOUT_sample, with a key for each
 * column, and says whose it is by itself, as the user may drop any other. */
struct fl_recorded_kind {
    const char *type, *track;
    const struct fl_layout *layout;
};
/* By the name of a layout or of a type; or NULL. */
const struct fl_recorded_kind *fl_recorded_kind(const char *name);

struct fl_events_extent {
    int64_t resolution; /* of samples, as in a visitor */
    int64_t since;      /* scopes and work that ended earlier are left out; or FL_UNKNOWN */
};
/* Says what is left out. 0, -ENOMEM, or -E2BIG with the reason. */
int fl_gpufl_choose_extent(struct fl_reader *reader, struct fl_events_extent *extent,
                           struct fl_error *error);
/* Appends that much of the run as events, one a line. Returns likewise. */
int fl_gpufl_write_events(struct fl_reader *reader, struct fl_buffer *out, struct fl_error *error);
#endif
