/* What `track` tells Weights & Biases beyond the recording. */
#ifndef FL_CLI_TRACKING_WANDB_H
#define FL_CLI_TRACKING_WANDB_H
#include "cli/options.h"
#include "formats/stormlog/sink.h"
#include "formats/stormlog/track_tally.h"
#include "recording/reader.h"

struct fl_tracked_run {
    const struct fl_stormlog_origin *origin;
    const struct fl_track_tally *tally;
    int64_t device;             /* the driver's index of the GPU that was chosen, or negative */
    const char *output, *dump;  /* each may be NULL */
    const struct fl_sink *sink; /* likewise */
};

/* As fl_send_to_wandb. */
bool fl_send_tracked_run(const struct fl_arguments *arguments, struct fl_reader *reader,
                         const struct fl_tracked_run *run);
#endif
