/* The options of the OOM flight recorder. */
#ifndef FL_OOM_OPTIONS_H
#define FL_OOM_OPTIONS_H
#include "cli/options.h"
#include "formats/stormlog/bundle_oom.h"

extern const struct fl_option fl_oom_options[5];

#define FL_OOM_OPTIONS                                                                             \
    &fl_oom_options[0], &fl_oom_options[1], &fl_oom_options[2], &fl_oom_options[3],                \
        &fl_oom_options[4]

/* Call it before the job starts. *recorder is NULL without --oom-flight-recorder. Returns the exit
 * status, having explained a failure. */
int fl_open_oom_recorder(const struct fl_arguments *arguments, struct fl_oom_recorder **recorder);
/* Appends the lines in which `track` repeats them, if the recorder is on. */
void fl_put_oom_settings(struct fl_buffer *out, const struct fl_arguments *arguments);
#endif
