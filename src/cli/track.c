#include <float.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "cli/allocator_options.h"
#include "cli/identity_options.h"
#include "cli/oom_options.h"
#include "cli/sink_options.h"
#include "cli/tracking.h"
#include "cli/tracking_identity.h"
#include "cli/wandb_options.h"

static const struct fl_option duration = {
    .name = "duration",
    .type = FL_OPTION_SECONDS,
    .placeholder = "SECONDS",
    .least = FL_ANY_NUMBER,
    .help = "Stop watching after this long, unless it is 0; a command runs on",
};

static const struct fl_option warning = {
    .name = "warning-threshold",
    .type = FL_OPTION_REAL,
    .placeholder = "PERCENT",
    .fallback = "80",
    .help = "Warn at this share of the GPU's memory, or without a GPU of the nearest limit",
};

static const struct fl_option critical = {
    .name = "critical-threshold",
    .type = FL_OPTION_REAL,
    .placeholder = "PERCENT",
    .fallback = "95",
    .help = "Give a critical alert at this share",
};

static void put_opening(struct fl_buffer *out, const struct fl_arguments *arguments,
                        const char *backend)
{
    struct fl_value device = fl_option_value(arguments, &fl_device_option);
    struct fl_value length = fl_option_value(arguments, &duration);
    const char *sink = fl_option_value(arguments, &fl_sink_options[0]).text;
    fl_buffer_printf(
        out, "Starting real-time memory tracking...\nDevice: %s\nSampling interval: %ss\n",
        device.given ? device.text : "current",
        fl_gpumemprof_real(fl_option_value(arguments, &fl_tracking_interval_option).real).text);
    if (length.number)
        fl_buffer_printf(out, "Duration: %ss\n", fl_gpumemprof_real(length.real).text);
    else
        fl_buffer_puts(out, "Duration: indefinite\n");
    fl_buffer_puts(out, "Press Ctrl+C to stop\n\n");
    if (sink)
        fl_put_labelled(out, "Append-only telemetry sink: ", sink);
    fl_put_oom_settings(out, arguments);
    if (strcmp(backend, "cpu") == 0)
        fl_buffer_printf(out, "Running CPU memory tracker%s.\n",
                         device.number < 0 ? "" : " (no GPU backend available)");
    else if (fl_option_value(arguments, &fl_watchdog_option).given && arguments->operand_count)
        fl_buffer_puts(out, "Memory watchdog enabled - automatic cleanup activated\n");
}

/* To those who are given it, 0 means none. Here it is always reached. */
static double threshold(const struct fl_arguments *arguments, const struct fl_option *option)
{
    double percent = fl_option_value(arguments, option).real;
    return percent > 0 ? percent : FLT_MIN;
}

static int track(const struct fl_arguments *arguments)
{
    int64_t length = fl_option_value(arguments, &duration).number;
    struct fl_tracking_plan plan = {
        .duration = length < 0 ? 1 : length,
        .warning = threshold(arguments, &warning),
        .critical = threshold(arguments, &critical),
        .activity = "Tracking",
        .status_period = 10 * FL_SECOND,
        .put_opening = put_opening,
        .put_status = fl_put_track_status,
        .put_summary = fl_put_track_summary,
    };
    struct fl_rank rank;
    int status = fl_read_tracker_rank(arguments, &rank);
    plan.rank = rank.rank == FL_UNKNOWN ? NULL : &rank;
    if (!status)
        status = fl_prepare_wandb(arguments);
    if (!status)
        status = fl_open_oom_recorder(arguments, &plan.oom);
    if (!status)
        status = fl_open_sink(arguments, &plan.sink);
    if (!status)
        status = fl_track_target(arguments, &plan);
    fl_sink_free(plan.sink);
    fl_oom_recorder_free(plan.oom);
    return status;
}

const struct fl_command fl_track_command = {
    .name = "track",
    .summary = "Follow memory with events and alerts, as gpumemprof does",
    .usage = "[OPTIONS] [--pid PID | -- COMMAND [ARGUMENTS]]",
    .description = "Stands in for Stormlog's 'gpumemprof track', with its options, lines and "
                   "files.\n" FL_TRACKING_TARGET_HELP,
    .options = { &fl_device_option, &duration, &fl_tracking_interval_option,
                 &fl_tracking_output_option, &fl_tracking_format_option, &warning, &critical,
                 FL_IDENTITY_OPTIONS, FL_OOM_OPTIONS, FL_SINK_OPTIONS, &fl_watchdog_option,
                 FL_WANDB_OPTIONS, &fl_pid_option, &fl_recording_option, &fl_status_to_option,
                 &fl_native_history_option, &fl_history_entries_option },
    .last_old_option = &fl_wandb_options[9],
    .examples = {
        { "Save every event of a job", "floodline track --format json --output run.json -- python train.py" },
        { "Keep a sink, and a bundle for each OOM",
          "floodline track --telemetry-sink-dir sink --oom-flight-recorder -- python train.py" },
        { "Watch the second GPU until Ctrl-C", "floodline track --device 1" },
    },
    .operand = "command",
    .most_operands = SIZE_MAX,
    .takes_command_line = true,
    .function = track,
};
