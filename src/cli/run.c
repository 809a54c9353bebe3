#include "cli/run.h"
#include "base/shortage.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "cli/nesting.h"
#include "cli/run_service.h"
#include "cli/trace_options.h"
#include "launch/supervisor.h"

#define DEFAULT_SHIPPING_PERIOD (60 * FL_SECOND)

const struct fl_option fl_no_output_option = {
    .name = "no-output",
    .help = "Leave the job's output alone: it is neither relayed nor recorded",
};

static const struct fl_option outside = {
    .name = "outside",
    .help = "Load nothing into the job and leave its environment alone: no scopes or phases",
};

const struct fl_option fl_no_heap_option = {
    .name = "no-heap",
    .help = "Do not sample the job's allocations, and add nothing to its LD_PRELOAD",
};

const struct fl_option fl_kernels_option = {
    .name = "kernels",
    .help = "Record the kernels, copies and allocations on NVIDIA GPUs, each with the scope that "
            "launched it",
};

const struct fl_option fl_spool_option = {
    .name = "spool",
    .type = FL_OPTION_TEXT,
    .placeholder = "DIR",
    .help = "Write to this directory on the node's own disk, and ship to the recording from there, "
            "to spare a shared filesystem",
};

const struct fl_option fl_ship_every_option = {
    .name = "ship-every",
    .type = FL_OPTION_DURATION,
    .placeholder = "TIME",
    .least = 100 * FL_MILLISECOND,
    .most = 3600 * FL_SECOND,
    .help = "Time between shipments from the spool, from 100ms to 1h (default 1m)",
};

static const struct fl_option trace = {
    .name = "trace",
    .help = "Record every call in the job's Python processes as a scope; the options below choose "
            "which",
};

bool fl_is_disabled(void)
{
    const char *setting = getenv("FLOODLINE_DISABLE");
    return setting && *setting && strcmp(setting, "0") != 0;
}

static bool end_was_recorded(const struct fl_reader *reader, const char *stream)
{
    const struct fl_run_info *run = fl_reader_info(reader);
    for (size_t i = 0; i < run->track_count; i++) {
        const struct fl_track *track = run->tracks[i];
        if (strcmp(track->kind, "job") == 0 &&
            strcmp(run->streams[track->stream].name, stream) == 0)
            return fl_attrs_number(track->attrs, "end") != FL_UNKNOWN;
    }
    return false;
}

static void say_how_job_ended(int wait_status, const char *caveat)
{
    if (WIFSIGNALED(wait_status))
        fl_say("the job was killed by %s; %s", fl_signal_name(WTERMSIG(wait_status)).text, caveat);
    else
        fl_say("the job exited with status %d; %s", WEXITSTATUS(wait_status), caveat);
}

static void report(const struct fl_folder *folder, int wait_status)
{
    struct fl_error error;
    fl_stop_at_shortage("no verdict: out of memory");
    struct fl_reader *reader = fl_open_recorded(folder, &error);
    if (!reader) {
        say_how_job_ended(wait_status, error.text);
        return;
    }
    if (folder->seat < 0 && !end_was_recorded(reader, folder->stream))
        say_how_job_ended(wait_status, "the recording stops before that");
    fl_print_brief_verdict(reader);
    fl_reader_close(reader);
}

static int export_trace_settings(const struct fl_arguments *arguments)
{
    struct fl_buffer settings = { 0 };
    int status = fl_trace_settings(arguments, &settings);
    if (!status && !fl_is_disabled() &&
        (settings.failed || setenv(FL_TRACE_VARIABLE, settings.data, true))) {
        fl_say("out of memory");
        status = FL_EXIT_ERROR;
    }
    fl_buffer_free(&settings);
    return status;
}

static int read_spool_options(const struct fl_arguments *arguments, struct fl_spool_options *spool)
{
    int64_t period = fl_option_value(arguments, &fl_ship_every_option).number;
    *spool = (struct fl_spool_options){ fl_option_value(arguments, &fl_spool_option).text,
                                        period ? period : DEFAULT_SHIPPING_PERIOD };
    if (spool->path || !period)
        return FL_EXIT_OK;
    struct fl_error error;
    fl_fail(&error, -EINVAL, "--ship-every needs --spool");
    return fl_bad_usage(arguments->command, &error);
}

int fl_plan_launch(const struct fl_arguments *arguments, char *const *argv,
                   struct fl_launch *launch)
{
    *launch = (struct fl_launch){
        .argv = argv,
        .output = fl_option_value(arguments, &fl_output_option).text,
        .names.job_id = fl_option_value(arguments, &fl_job_id_option).text,
        .interval = fl_option_value(arguments, &fl_interval_option).number,
        .max_size = fl_option_value(arguments, &fl_max_size_option).number,
        .gpus = !fl_option_value(arguments, &fl_no_gpus_option).number,
        .record_output = !fl_option_value(arguments, &fl_no_output_option).number,
        .outside = fl_option_value(arguments, &outside).number,
        .heap = !fl_option_value(arguments, &fl_no_heap_option).number,
        .kernels = fl_option_value(arguments, &fl_kernels_option).number,
    };
    int status = fl_read_stack_options(arguments, &launch->stacks);
    if (!status)
        status = read_spool_options(arguments, &launch->spool);
    if (!status)
        status = fl_read_identity_options(arguments, argv, &launch->membership);
    if (!status && !fl_is_disabled())
        status = fl_read_remote_options(arguments, &launch->membership, &launch->remote);
    return status;
}

void fl_start_launch(const struct fl_arguments *arguments, struct fl_launch *launch)
{
    const struct fl_membership *membership = &launch->membership;
    launch->names.launcher = membership->shared ? membership->launcher : NULL;
    if (membership->stated)
        fl_environment_state_rank(membership->rank);
    fl_export_allocator_options(arguments, &launch->alerts);
    fl_supervise(launch);
}

int fl_run_job(const struct fl_arguments *arguments, char *const *argv, bool traced)
{
    struct fl_alert_settings alerts;
    int status = fl_alert_settings(arguments, &alerts);
    if (!status)
        status = fl_check_allocator_options(arguments, fl_option_value(arguments, &outside).number);
    struct fl_launch launch;
    if (!status)
        status = fl_plan_launch(arguments, argv, &launch);
    if (!status && traced)
        status = export_trace_settings(arguments);
    if (status)
        return status;
    if (fl_is_disabled())
        fl_exec_bare(argv);
    char **invocation = fl_invocation_before_launcher(arguments, argv);
    fl_yield_to_wrapped_tasks(invocation, argv);
    status = fl_prepare_service(arguments, &launch.membership, &launch.service);
    if (status)
        return status;
    if (invocation) /* again, without the token */
        launch.names.invocation = fl_invocation_before_launcher(arguments, argv);
    launch.alerts = alerts;
    launch.report = fl_option_value(arguments, &fl_quiet_option).number ? NULL : report;
    fl_start_launch(arguments, &launch);
}

static int run(const struct fl_arguments *arguments)
{
    bool traced = fl_option_value(arguments, &trace).number;
    const struct fl_option *given = fl_given_trace_option(arguments);
    struct fl_error error;
    if (traced && fl_option_value(arguments, &outside).number)
        fl_fail(&error, -EINVAL, "--trace works inside the job, so it cannot go with --outside");
    else if (fl_option_value(arguments, &fl_kernels_option).number &&
             fl_option_value(arguments, &outside).number)
        fl_fail(&error, -EINVAL, "--kernels works inside the job, so it cannot go with --outside");
    else if (given && !traced)
        fl_fail(&error, -EINVAL, "--%s needs --trace", given->name);
    else
        return fl_run_job(arguments, arguments->operands, traced);
    return fl_bad_usage(arguments->command, &error);
}

const struct fl_command fl_run_command = {
    .name = "run",
    .summary = "Record a command and say how it ended",
    .usage = "[OPTIONS] [--] COMMAND [ARGUMENTS]",
    .description =
        "Runs COMMAND unchanged, records its whole process tree and its output, and prints a brief "
        "verdict on standard error when it ends. Everything from COMMAND on belongs to the job.\n"
        "floodline ends as the job ended, with the same exit status or signal. It exits with 127 "
        "if COMMAND is not found, with 126 if it cannot be run, and with 1, before the job "
        "starts, if the recording cannot be created; one task of a launch then runs unrecorded.\n"
        "With FLOODLINE_DISABLE=1 in the environment, COMMAND just runs and nothing is recorded.",
    .options = { FL_RUN_OPTIONS, &outside, &trace, FL_TRACE_OPTIONS },
    .examples = {
        { "Record a training script", "floodline run -- python train.py --epochs 10" },
        { "Record for days, in at most 100 MiB",
          "floodline run -o solver.flood --interval 1s --max-size 100M -- ./solver" },
        { "Have the job checkpoint before memory runs out, and end it if it hangs",
          "floodline run --on-critical USR1 --on-hang TERM -- python train.py" },
        { "Watch it in a browser while it runs", "floodline run --listen " FL_USUAL_PORT " -- python train.py" },
        { "Record a pipeline", "floodline run -- sh -c 'zcat data.gz | sort > sorted'" },
        { "Trace the Python calls of every rank",
          "floodline run --trace --depth 4 -- torchrun --nproc-per-node 2 train.py" },
    },
    .operand = "command to record",
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .takes_command_line = true,
    .function = run,
};
