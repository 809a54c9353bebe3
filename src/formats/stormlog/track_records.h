/* An event as a row of `track`'s CSV, and a sample as one of `monitor`'s snapshots. */
#ifndef FL_STORMLOG_TRACK_RECORDS_H
#define FL_STORMLOG_TRACK_RECORDS_H
#include "formats/stormlog/track_tally.h"

void fl_put_event_headings(struct fl_buffer *out);
void fl_put_event_row(struct fl_buffer *out, const struct fl_stormlog_event *event,
                      const char *metadata, struct fl_buffer *scratch);

void fl_put_snapshot_headings(struct fl_buffer *out);
void fl_put_snapshot_row(struct fl_buffer *out, const struct fl_stormlog_event *sample);
void fl_put_snapshot_object(struct fl_buffer *out, const struct fl_stormlog_event *sample,
                            const struct fl_tallied_rank *rank);
#endif
