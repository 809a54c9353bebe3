/* What `run` shares with `trace`, and with the commands that watch. */
#ifndef FL_CLI_RUN_H
#define FL_CLI_RUN_H
#include "cli/alert_options.h"
#include "cli/allocator_options.h"
#include "cli/common.h"
#include "cli/identity_options.h"
#include "cli/listen_options.h"
#include "cli/remote_options.h"
#include "cli/stack_options.h"
#include "launch/supervisor.h"

extern const struct fl_option fl_no_output_option, fl_no_heap_option, fl_kernels_option;
extern const struct fl_option fl_spool_option, fl_ship_every_option;

#define FL_RUN_OPTIONS                                                                             \
    &fl_output_option, &fl_interval_option, &fl_max_size_option, &fl_quiet_option,                 \
        &fl_no_output_option, &fl_no_heap_option, &fl_no_gpus_option, &fl_kernels_option,          \
        &fl_spool_option, &fl_ship_every_option, FL_IDENTITY_OPTIONS, FL_REMOTE_OPTIONS,           \
        FL_STACK_OPTIONS, FL_ALERT_OPTIONS, FL_ALLOCATOR_OPTIONS, FL_LISTEN_OPTIONS

/* Records the command `argv` and ends as it ended. Returns, with the exit status, only if the
 * options are wrong. */
int fl_run_job(const struct fl_arguments *arguments, char *const *argv, bool traced);

/* Its parts. The first returns the exit status, and leaves out alerts, service and report. */
int fl_plan_launch(const struct fl_arguments *arguments, char *const *argv,
                   struct fl_launch *launch);
_Noreturn void fl_start_launch(const struct fl_arguments *arguments, struct fl_launch *launch);
/* By FLOODLINE_DISABLE. */
bool fl_is_disabled(void);
#endif
