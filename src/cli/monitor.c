#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "cli/tracking.h"

static const struct fl_option duration = {
    .name = "duration",
    .type = FL_OPTION_SECONDS,
    .placeholder = "SECONDS",
    .fallback = "10",
    .least = FL_ANY_NUMBER,
    .help = "Stop watching after this long; a command runs on",
};

static void put_opening(struct fl_buffer *out, const struct fl_arguments *arguments,
                        const char *backend)
{
    fl_buffer_printf(out, "Starting memory monitoring for %s seconds...\n",
                     fl_gpumemprof_real(fl_option_value(arguments, &duration).real).text);
    if (strcmp(backend, "cpu") == 0)
        fl_buffer_puts(out, "Mode: CPU\n");
    else
        fl_buffer_printf(out, "Mode: GPU (%s)\n", backend);
    fl_buffer_printf(
        out, "Sampling interval: %ss\nPress Ctrl+C to stop early\n\n",
        fl_gpumemprof_real(fl_option_value(arguments, &fl_tracking_interval_option).real).text);
}

static int monitor(const struct fl_arguments *arguments)
{
    const struct fl_tracking_plan plan = {
        .duration = fl_max(fl_option_value(arguments, &duration).number, 1),
        .snapshots = true,
        .activity = "Monitoring",
        .status_period = 5 * FL_SECOND,
        .put_opening = put_opening,
        .put_status = fl_put_monitor_status,
        .put_summary = fl_put_monitor_summary,
    };
    return fl_track_target(arguments, &plan);
}

const struct fl_command fl_monitor_command = {
    .name = "monitor",
    .summary = "Take snapshots of memory for a while, as gpumemprof does",
    .usage = "[OPTIONS] [--pid PID | -- COMMAND [ARGUMENTS]]",
    .description = "Stands in for Stormlog's 'gpumemprof monitor', with its options, lines and "
                   "files.\n" FL_TRACKING_TARGET_HELP,
    .options = { &fl_device_option, &duration, &fl_tracking_interval_option,
                 &fl_tracking_output_option, &fl_tracking_format_option, &fl_pid_option,
                 &fl_recording_option, &fl_status_to_option },
    .last_old_option = &fl_tracking_format_option,
    .examples = {
        { "Watch the first GPU for 10 s", "floodline monitor" },
        { "Save a minute of a running job", "floodline monitor --pid 4121 --duration 60 --output memory.csv" },
    },
    .operand = "command",
    .most_operands = SIZE_MAX,
    .takes_command_line = true,
    .function = monitor,
};
