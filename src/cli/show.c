#include <errno.h>
#include <unistd.h>

#include "cli/common.h"
#include "views/chart.h"

static const struct fl_option output = {
    .name = "output",
    .help = "Put each line that the job printed under its row",
};

static const struct fl_option pid = {
    .name = "pid",
    .type = FL_OPTION_INTEGER,
    .placeholder = "PID",
    .least = 1,
    .help = "Chart the resident memory of one process, not the whole job",
};

static const struct fl_option gpu = {
    .name = "gpu",
    .help = "Chart the memory of the fullest GPU, not the host's",
};

static const struct fl_option width = {
    .name = "width",
    .type = FL_OPTION_INTEGER,
    .placeholder = "N",
    .least = FL_NARROWEST,
    .most = FL_WIDEST,
    .help = "Use N columns (default COLUMNS, or the terminal's width)",
};

static const struct fl_option rows = {
    .name = "rows",
    .type = FL_OPTION_INTEGER,
    .placeholder = "N",
    .least = 1,
    .most = FL_CHART_MAX_ROWS,
    .help = "Divide the run into at most N rows (default about a screenful)",
};

static int show(const struct fl_arguments *arguments)
{
    struct fl_chart_options options = {
        .screen = fl_screen_of(STDOUT_FILENO),
        .rows = (size_t)fl_option_value(arguments, &rows).number,
        .pid = fl_option_value(arguments, &pid).number,
        .gpu = fl_option_value(arguments, &gpu).number,
        .output = fl_option_value(arguments, &output).number,
    };
    if (fl_option_value(arguments, &width).text)
        options.screen.width = (size_t)fl_option_value(arguments, &width).number;
    struct fl_reader *reader = fl_open_input(arguments);
    if (!reader)
        return FL_EXIT_ERROR;
    struct fl_error error;
    int result = fl_chart(reader, &options, STDOUT_FILENO, &error);
    result = result == -EPIPE ? 0 : result;
    if (result)
        fl_say("%s", error.text);
    fl_reader_close(reader);
    return result ? FL_EXIT_ERROR : FL_EXIT_OK;
}

const struct fl_command fl_show_command = {
    .name = "show",
    .summary = "Chart a recording in the terminal",
    .usage = "[INPUT...] [OPTIONS]",
    .description =
        "Draws memory, CPU and GPUs with time running down the page. Each row shows the most memory in "
        "its stretch of time, so no spike is averaged away. Signals, deaths by signal and OOM "
        "kills are noted under their row. Colour is used only on a terminal, and never when "
        "NO_COLOR is set.\n"
        FL_INPUT_HELP,
    .options = { FL_INPUT_OPTIONS, &output, &pid, &gpu, &width, &rows },
    .examples = {
        { "Chart the newest recording here", "floodline show" },
        { "See what the job printed while it grew", "floodline show train.flood --output | less" },
        { "Look closely at one worker", "floodline show --pid 4121 --rows 200" },
    },
    .operand = "input",
    .most_operands = SIZE_MAX,
    .finds_nothing = true,
    .function = show,
};
