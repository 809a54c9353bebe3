#include "analysis/gate.h"
#include "base/text.h"
#include "cli/common.h"

static const struct fl_option max_peak = {
    .name = "max-peak",
    .type = FL_OPTION_SIZE,
    .placeholder = "SIZE",
    .least = 1,
    .help = "Fail if the job's peak memory is above this, or it was killed for lack of memory",
};

static const struct fl_option no_leaks = {
    .name = "no-leaks",
    .help = "Fail if memory, shared memory or open files keep growing",
};

static const struct fl_option baseline = {
    .name = "baseline",
    .type = FL_OPTION_TEXT,
    .placeholder = "INPUT",
    .help = "Fail if the peak is higher than in this recording, or there is a new kind of finding",
};

static const struct fl_option tolerance = {
    .name = "tolerance",
    .type = FL_OPTION_INTEGER,
    .placeholder = "PERCENT",
    .fallback = "10",
    .most = 100000,
    .help = "Allow a peak this much above the baseline's, and at least 8 MiB",
};

struct input {
    struct fl_reader *reader;
    struct fl_analysis analysis;
};

/* False after saying why not. Close it either way. */
static bool open_input(struct input *input, const char *path, const char *run_id, bool needs_peak)
{
    struct fl_error error;
    if (fl_reader_open(path, run_id, &input->reader, &error)) {
        input->reader = NULL;
        fl_say("%s", error.text);
        return false;
    }
    if (fl_analyze(&input->analysis, input->reader)) {
        fl_say("out of memory");
        return false;
    }
    bool usable = input->analysis.node && (!needs_peak || input->analysis.peak != FL_UNKNOWN);
    if (!usable)
        fl_say("%s holds no reading of the job's memory", input->analysis.facts.run->path);
    return usable;
}

static void close_input(struct input *input)
{
    if (!input->reader)
        return;
    fl_analysis_free(&input->analysis);
    fl_reader_close(input->reader);
}

static int check_one(const struct fl_gate *gate, const char *path, const char *run_id)
{
    struct input input = { 0 };
    int status = FL_EXIT_ERROR;
    if (open_input(&input, path, run_id, gate->max_peak || gate->baseline)) {
        struct fl_buffer text = { 0 };
        fl_text_for_terminal(&text, input.analysis.facts.run->path, SIZE_MAX);
        fl_buffer_byte(&text, '\n');
        int failures = fl_gate_check(gate, &input.analysis, &text);
        text.failed |= failures < 0;
        status = fl_print(&text);
        if (!status && failures)
            status = FL_EXIT_CHECK_FAILED;
    }
    close_input(&input);
    return status;
}

static int check(const struct fl_arguments *arguments)
{
    const char *baseline_path = fl_option_value(arguments, &baseline).text;
    const char *run_id = fl_option_value(arguments, &fl_run_option).text;
    struct input before = { 0 };
    int status =
        !baseline_path || open_input(&before, baseline_path, NULL, true) ? 0 : FL_EXIT_ERROR;
    struct fl_gate gate = {
        .max_peak = fl_option_value(arguments, &max_peak).number,
        .no_leaks = fl_option_value(arguments, &no_leaks).number,
        .baseline = baseline_path ? &before.analysis : NULL,
        .tolerance = (double)fl_option_value(arguments, &tolerance).number / 100,
    };
    for (size_t i = 0; status != FL_EXIT_ERROR && (!i || i < arguments->operand_count); i++) {
        int result = check_one(&gate, arguments->operands[i], run_id);
        status = result ? result : status;
    }
    close_input(&before);
    return status;
}

const struct fl_command fl_check_command = {
    .name = "check",
    .summary = "Fail a CI job on a peak, a leak or a regression",
    .usage = "[INPUT...] [OPTIONS]",
    .description =
        "Prints the result of each check on each recording, and exits with 3 if any failed. With "
        "no check named, any finding fails.\n"
        "A recording that stops before its job's end fails too, since the rest is not known. "
        "Left out, INPUT is the newest recording in the working directory.",
    .options = { &max_peak, &no_leaks, &baseline, &tolerance, &fl_run_option },
    .examples = {
        { "Hold a job to a budget", "floodline check train.flood --max-peak 2G --no-leaks" },
        { "Compare a branch with main", "floodline check branch.flood --baseline main.flood" },
    },
    .operand = "recording",
    .most_operands = SIZE_MAX,
    .function = check,
};
