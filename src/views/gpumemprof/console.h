/* What `monitor` and `track` print, in the words that scripts look for. */
#ifndef FL_GPUMEMPROF_CONSOLE_H
#define FL_GPUMEMPROF_CONSOLE_H
#include "base/buffer.h"
#include "base/units.h"

/* A tracker so far. Sizes are FL_UNKNOWN before its first sample. Of several ranks, they are the
 * fullest one's. */
struct fl_tracking_figures {
    const char *backend; /* "cpu", "cuda" or "rocm" */
    int64_t events, samples, cleanups;
    int64_t allocated, reserved, total;
    int64_t change; /* since the first sample */
    int64_t peak, peak_used;
    char health[16], last_error[256];
    int64_t next_retry; /* Unix time, or FL_UNKNOWN */
};

/* "1.50 GB" or "230.53 MB", in powers of 1024. */
struct fl_label fl_gpumemprof_size(int64_t bytes, bool in_gb, const char *unknown);
/* As Python prints a float: "2.0", "0.1". */
struct fl_label fl_gpumemprof_real(double real);

/* A line that ends in a path, or in other text of the user's or the job's. */
void fl_put_labelled(struct fl_buffer *out, const char *label, const char *text);
/* `time` is Unix time. `rank` is FL_UNKNOWN if there is only one. */
void fl_put_alert_line(struct fl_buffer *out, int64_t time, const char *type, const char *text,
                       int64_t rank);

void fl_put_monitor_status(struct fl_buffer *out, const struct fl_tracking_figures *figures,
                           int64_t elapsed);
void fl_put_monitor_summary(struct fl_buffer *out, const struct fl_tracking_figures *figures);
void fl_put_track_status(struct fl_buffer *out, const struct fl_tracking_figures *figures,
                         int64_t elapsed);
void fl_put_track_summary(struct fl_buffer *out, const struct fl_tracking_figures *figures);
#endif
