#include "cli/common.h"
#include "formats/format.h"

static const struct fl_option output = {
    .name = "output",
    .letter = 'o',
    .type = FL_OPTION_TEXT,
    .placeholder = "FILE",
    .fallback = "floodline-report.html",
    .help = "The file to write, or - for standard output",
};

static const struct fl_option max_size = {
    .name = "max-size",
    .type = FL_OPTION_SIZE,
    .placeholder = "SIZE",
    .least = FL_MIB,
    .most = 256 * FL_MIB,
    .help = "Keep as much detail as fits in this size (default 10 MB)",
};

static int report(const struct fl_arguments *arguments)
{
    struct fl_export_option limit = { max_size.name, fl_option_value(arguments, &max_size).text };
    struct fl_export_request request = { fl_option_value(arguments, &output).text, &limit,
                                         limit.text != NULL };
    return fl_write_input(arguments, &fl_html_format, &request);
}

const struct fl_command fl_report_command = {
    .name = "report",
    .summary = "Write a web page of a run: the verdict, then its evidence",
    .usage = "[INPUT...] [-o FILE] [OPTIONS]",
    .description =
        "Writes one HTML file that needs no network. Long runs are thinned to fit, and no peak is "
        "lost by that.\n"
        FL_INPUT_HELP,
    .options = { &output, &max_size, FL_INPUT_OPTIONS },
    .examples = {
        { "Make a page of the newest recording here", "floodline report" },
        { "Keep all the detail of its last minutes",
          "floodline report train.flood --last 5m -o end.html" },
    },
    .operand = "input",
    .most_operands = SIZE_MAX,
    .function = report,
};
