/* Turns the job's raw output into stored lines: redraws collapsed, terminal codes removed, secrets
 * masked, and a flood cut down to its newest part. */
#ifndef FL_OUTPUT_LOG_H
#define FL_OUTPUT_LOG_H
#include "base/secrets.h"
#include "recorder/alerts/pulses.h"
#include "recorder/recorder.h"
#include "recording/writer.h"

struct fl_output_log;

/* `origin` is the stream's time 0 on CLOCK_MONOTONIC. All arguments are borrowed. NULL when out of
 * memory. */
struct fl_output_log *fl_output_log_open(int64_t max_size, struct fl_writer *writer, uint32_t job,
                                         const struct fl_secrets *secrets, int64_t origin);

/* Adds a "console" track under the job's. False when out of memory. */
bool fl_output_log_add(struct fl_output_log *log, const struct fl_console_feed *feed);
void fl_output_log_label(struct fl_output_log *log, const struct fl_output_ring *ring,
                         struct fl_attr label);
/* Stores a console's last output, and retires its track. */
void fl_output_log_remove(struct fl_output_log *log, const struct fl_output_ring *ring,
                          int64_t importance);

/* From now on, tells `pulses` of each line. Accepts a NULL log. */
void fl_output_log_share(struct fl_output_log *log, struct fl_pulses *pulses);

/* Stores what the rings hold, in a bounded time. True if more is waiting and worth an early call.
 */
bool fl_output_log_drain(struct fl_output_log *log);
/* Stores lines that still lack their newline; called before each commit. */
void fl_output_log_snapshot(struct fl_output_log *log);
/* Stores the last output whatever the budget says, and frees the log. Accepts NULL. */
void fl_output_log_close(struct fl_output_log *log);
#endif
