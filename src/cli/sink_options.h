/* The options of the telemetry sink. */
#ifndef FL_SINK_OPTIONS_H
#define FL_SINK_OPTIONS_H
#include "cli/options.h"
#include "formats/stormlog/sink.h"

extern const struct fl_option fl_sink_options[5]; /* the first is the folder */

#define FL_SINK_OPTIONS                                                                            \
    &fl_sink_options[0], &fl_sink_options[1], &fl_sink_options[2], &fl_sink_options[3],            \
        &fl_sink_options[4]

/* Call it before the job starts. *sink is NULL without --telemetry-sink-dir. Returns the exit
 * status, having explained a failure. */
int fl_open_sink(const struct fl_arguments *arguments, struct fl_sink **sink);
#endif
