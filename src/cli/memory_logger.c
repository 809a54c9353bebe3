/* The options of MOOSE's memory_logger.py. */
#include "cli/memory_logger.h"

#include <unistd.h>

#include "base/clock.h"
#include "cli/common.h"
#include "cli/remote_options.h"
#include "cli/watch.h"
#include "views/screen.h"

#define LONGEST_WAIT (FL_SECOND * 3600 * 24 * 365)

enum {
    FURTHEST = 100000 /* degrees, characters or points */
};

static const struct fl_option run = {
    .name = "run",
    .type = FL_OPTION_TEXT,
    .placeholder = "COMMAND",
    .help = "Run this and log its memory. It is split at spaces, with no shell and no quoting; "
            "words after -- are added as they are",
};

static const struct fl_option outfile = {
    .name = "outfile",
    .type = FL_OPTION_TEXT,
    .placeholder = "FILE",
    .help = "The log (default WORD_memory.log if the command has -i WORD, or else named after "
            "the command). It is added to if the command has --recover",
};

static const struct fl_option repeat_rate = {
    .name = "repeat-rate",
    .type = FL_OPTION_SECONDS,
    .placeholder = "SECONDS",
    .fallback = "0.25",
    .most = LONGEST_WAIT,
    .help = "Time between rows",
};

static const struct fl_option sample_delay = {
    .name = "sample-delay",
    .type = FL_OPTION_SECONDS,
    .placeholder = "SECONDS",
    .fallback = "0.25",
    .most = LONGEST_WAIT,
    .help = "Time before the first row",
};

static const struct fl_option pstack = {
    .name = "pstack",
    .help = "Log a backtrace in each row; with --read and --plot, show them",
};

static const struct fl_option debugger = {
    .name = "debugger",
    .type = FL_OPTION_CHOICE,
    .placeholder = "gdb|lldb",
    .choices = (const char *const[]){ "gdb", "lldb", NULL },
    .help = "Changes nothing: floodline takes backtraces without one",
};

static const struct fl_option pbs_delay = {
    .name = "pbs-delay",
    .type = FL_OPTION_SECONDS,
    .placeholder = "SECONDS",
    .fallback = "1.0",
    .most = LONGEST_WAIT,
    .help = "With --pbs, the least time before the first row",
};

static const struct fl_option call_back_host = {
    .name = "call-back-host",
    .type = FL_OPTION_TEXT,
    .placeholder = "HOST PORT",
    .value_count = 2,
    .unlisted = true,
};

static const struct fl_option read_option = {
    .name = "read",
    .type = FL_OPTION_TEXT,
    .placeholder = "FILE",
    .help = "Chart a log or a recording as text",
};

static const struct fl_option stdout_option = {
    .name = "stdout",
    .help = "With --read and --plot, show what the job printed",
};

static const struct fl_option separate = {
    .name = "separate",
    .help = "With --read, show each row's host and its memory",
};

static const struct fl_option plot = {
    .name = "plot",
    .type = FL_OPTION_TEXT,
    .placeholder = "FILE...",
    .value_count = FL_ONE_OR_MORE,
    .help = "Draw a curve for each, in a window; without a display, in a page",
};

static const struct fl_option legend = {
    .name = "legend",
    .type = FL_OPTION_CHOICE,
    .placeholder = "PLACE",
    .fallback = "lower left",
    .choices = (const char *const[]){ "best", "center", "left", "right", "center left",
                                      "center right", "upper center", "upper left", "upper right",
                                      "lower center", "lower left", "lower right", NULL },
    .help = "Where the plot has its legend: best, center, 'upper right' and so on",
};

static const struct fl_option rotate_text = {
    .name = "rotate-text",
    .type = FL_OPTION_INTEGER,
    .placeholder = "DEGREES",
    .fallback = "30",
    .least = -FURTHEST,
    .most = FURTHEST,
    .help = "Turn the labels of output and stacks anticlockwise",
};

static const struct fl_option trim_text = {
    .name = "trim-text",
    .type = FL_OPTION_INTEGER,
    .placeholder = "N",
    .fallback = "15",
    .most = FURTHEST,
    .help = "Cut those labels to this many characters; 0 leaves them out",
};

static const struct fl_option move_text = {
    .name = "move-text",
    .type = FL_OPTION_INTEGER,
    .placeholder = "X Y",
    .value_count = 2,
    .least = -FURTHEST,
    .most = FURTHEST,
    .help = "Move those labels right and up, in points",
};

static const struct fl_option darkmode = {
    .name = "darkmode",
    .help = "Plot light on dark",
};

static const struct fl_option no_color = {
    .name = "no-color",
    .help = "Print no colours, even on a terminal",
};

static const struct fl_option page = {
    .name = "page",
    .type = FL_OPTION_TEXT,
    .placeholder = "FILE",
    .help = "With --plot, write this page and open no window (without a display, the default is "
            "floodline-memory.html)",
};

static int64_t number_of(const struct fl_arguments *arguments, const struct fl_option *option)
{
    return fl_option_value(arguments, option).number;
}

static struct fl_moose_look look_of(const struct fl_arguments *arguments)
{
    return (struct fl_moose_look){
        .output = number_of(arguments, &stdout_option),
        .stacks = number_of(arguments, &pstack),
        .separate = number_of(arguments, &separate),
        .color = !number_of(arguments, &no_color) && fl_screen_of(STDOUT_FILENO).color,
        .on_terminal = isatty(STDOUT_FILENO),
        .dark = number_of(arguments, &darkmode),
        .legend = fl_option_value(arguments, &legend).text,
        .legend_chosen = fl_option_value(arguments, &legend).given,
        .rotate_text = number_of(arguments, &rotate_text),
        .trim_text = number_of(arguments, &trim_text),
        .move_text = { fl_option_value_at(arguments, &move_text, 0).number,
                       fl_option_value_at(arguments, &move_text, 1).number },
    };
}

static int log_command(const struct fl_arguments *arguments)
{
    bool on_nodes = number_of(arguments, &fl_pbs_option);
    struct fl_logging logging = {
        .command = fl_option_value(arguments, &run).text,
        .outfile = fl_option_value(arguments, &outfile).text,
        .delay = fl_max(number_of(arguments, &sample_delay),
                        on_nodes ? number_of(arguments, &pbs_delay) : 0),
        .period = number_of(arguments, &repeat_rate),
        .stacks = number_of(arguments, &pstack),
    };
    return fl_logger_run(arguments, &logging);
}

static int plot_logs(const struct fl_arguments *arguments)
{
    const char *paths[FL_MAX_LISTED];
    size_t count = 0;
    for (struct fl_value value; (value = fl_option_value_at(arguments, &plot, count)).given;)
        paths[count++] = value.text;
    return fl_logger_plot(arguments, paths, count, fl_option_value(arguments, &page).text,
                          look_of(arguments));
}

static int memory_logger(const struct fl_arguments *arguments)
{
    if (fl_option_value(arguments, &call_back_host).given) {
        fl_say("--call-back-host is refused: memory_logger's agents report to a TCP port that "
               "anyone may use. floodline opens none; --pbs starts agents that answer through ssh");
        return FL_EXIT_ERROR;
    }
    const char *path = fl_option_value(arguments, &read_option).text;
    bool runs = fl_option_value(arguments, &run).given;
    if (runs + (path != NULL) + fl_option_value(arguments, &plot).given != 1) {
        fl_say("memory-logger needs exactly one of --run, --read and --plot");
        return FL_EXIT_ERROR;
    }
    if (runs)
        return log_command(arguments);
    if (arguments->operand_count) {
        struct fl_error error;
        fl_fail(&error, 0, "unexpected argument '%s'", arguments->operands[0]);
        return fl_bad_usage(arguments->command, &error);
    }
    return path ? fl_logger_read(arguments, path, look_of(arguments)) : plot_logs(arguments);
}

const struct fl_command fl_memory_logger_command = {
    .name = "memory-logger",
    .summary = "Log, chart and plot memory as MOOSE's memory_logger.py does",
    .usage = "--run COMMAND | --read FILE | --plot FILE... [OPTIONS]",
    .description =
        "--run writes memory_logger's CSV while the job runs, and ends as the job ended. Its memory "
        "is that of the whole process tree, with shared pages once and spikes between rows "
        "included.\n"
        "--read and --plot take such a log, a recording, or another tool's file. In a plot, a "
        "click on a mark shows the output or the stack.",
    .options = { &run, &outfile, &repeat_rate, &sample_delay, &pstack, &debugger, &fl_pbs_option,
                 &pbs_delay, &call_back_host, &read_option, &stdout_option, &separate, &plot,
                 &legend, &rotate_text, &trim_text, &move_text, &darkmode, &no_color, &page,
                 &fl_recording_option, &fl_hosts_option, &fl_remote_shell_option,
                 &fl_remote_floodline_option, &fl_remote_timeout_option, &fl_session_id_option,
                 FL_SELECTION_OPTIONS },
    .last_old_option = &no_color,
    .examples = {
        { "Write input_memory.log",
          "floodline memory-logger --run 'mpiexec -n 4 ./app-opt -i input.i'" },
        { "Chart it beside the output", "floodline memory-logger --read input_memory.log --stdout" },
        { "Compare two runs", "floodline memory-logger --plot old.log new.log --stdout" },
    },
    .operand = "word for the command",
    .most_operands = SIZE_MAX,
    .finds_nothing = true,
    .function = memory_logger,
};
