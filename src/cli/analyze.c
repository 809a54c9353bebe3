#include <errno.h>

#include "cli/analyze_report.h"
#include "cli/common.h"
#include "views/verdict.h"

static const struct fl_option json = {
    .name = "json",
    .help = "Print one JSON object, with sizes in bytes and times in seconds",
};

static int tell_of_run(const struct fl_arguments *arguments, struct fl_reader *reader, bool as_json)
{
    bool report_only = fl_report_is_printed(arguments);
    struct fl_buffer text = { 0 };
    struct fl_view view;
    if (fl_view_open(&view, reader))
        text.failed = true;
    else if (!report_only)
        fl_verdict_of(&view.analysis, as_json ? FL_VERDICT_JSON : FL_VERDICT_FULL, &text);
    int status = fl_print(&text);
    if (!status && fl_wants_report(arguments, fl_reader_info(reader)))
        status = fl_give_report(arguments, &view, as_json || report_only);
    fl_view_close(&view);
    return status;
}

static int analyze(const struct fl_arguments *arguments)
{
    bool as_json = fl_option_value(arguments, &json).number;
    struct fl_error error;
    if (as_json && fl_report_is_printed(arguments)) {
        fl_fail(&error, -EINVAL, "--json and --output - both need standard output");
        return fl_bad_usage(arguments->command, &error);
    }
    struct fl_reader *reader = fl_open_run((const char *const *)arguments->operands,
                                           arguments->operand_count, fl_wanted_run(arguments));
    if (!reader)
        return as_json ? FL_EXIT_ERROR
                       : fl_give_report(arguments, NULL, fl_report_is_printed(arguments));
    reader = fl_select(arguments, reader);
    if (!reader)
        return FL_EXIT_ERROR;
    int status = tell_of_run(arguments, reader, as_json);
    fl_reader_close(reader);
    return status;
}

const struct fl_command fl_analyze_command = {
    .name = "analyze",
    .summary = "Say how a recorded job ended and what it needed",
    .usage = "[INPUT...] [OPTIONS]",
    .description =
        "Prints how the job ended, its peak memory against the limit, what to request next time, "
        "a table of its processes and its last output. For Stormlog's files, or with the options of "
        "'gpumemprof analyze', that tool's summary follows.\n"
        FL_INPUT_HELP,
    .options = { FL_REPORT_OPTIONS, &fl_session_id_option, &json, &fl_run_option, FL_SELECTION_OPTIONS },
    .last_old_option = &fl_session_id_option,
    .examples = {
        { "Read the newest recording here", "floodline analyze" },
        { "Use the peak in a script",
          "floodline analyze train.flood --json | jq .memory.peak_bytes" },
        { "Write gpumemprof's report and picture",
          "floodline analyze train.flood --output report.json --visualization" },
    },
    .operand = "input",
    .most_operands = SIZE_MAX,
    .function = analyze,
};
