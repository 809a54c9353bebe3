#include "analysis/gate.h"
#include "base/text.h"
#include "cli/common.h"
#include "formats/pack/pack.h"
#include "recording/locate.h"

static const struct fl_option max_peak = {
    .name = "max-peak",
    .type = FL_OPTION_SIZE,
    .placeholder = "SIZE",
    .least = 1,
    .help = "Fail if the job's peak memory, on all hosts together, is above this, or it was killed "
            "for lack of memory",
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
static bool take_input(struct input *input, struct fl_reader *reader, bool needs_peak)
{
    input->reader = reader;
    if (!reader)
        return false;
    fl_say_input_notes(reader);
    if (fl_analyze(&input->analysis, input->reader)) {
        fl_say("out of memory");
        return false;
    }
    bool usable = input->analysis.node && (!needs_peak || input->analysis.peak > 0);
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

static int check_one(const struct fl_gate *gate, struct fl_reader *reader)
{
    struct input input = { 0 };
    int status = FL_EXIT_ERROR;
    if (take_input(&input, reader, gate->max_peak || gate->baseline)) {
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

/* A recording is a whole job, while other tools' files are parts of one. */
static int check_all(const struct fl_gate *gate, const struct fl_arguments *arguments)
{
    const char **parts = (const char **)arguments->operands;
    size_t part_count = 0;
    int status = FL_EXIT_OK;
    for (size_t i = 0; status != FL_EXIT_ERROR && i < arguments->operand_count; i++) {
        const char *operand = arguments->operands[i];
        int result = FL_EXIT_OK;
        if (fl_is_recording(operand) || fl_is_pack(operand))
            result = check_one(gate, fl_open_operands(arguments, &operand, 1));
        else
            parts[part_count++] = operand;
        status = result ? result : status;
    }
    if (status == FL_EXIT_ERROR || (arguments->operand_count && !part_count))
        return status;
    int result = check_one(gate, fl_open_operands(arguments, parts, part_count));
    return result ? result : status;
}

static int check(const struct fl_arguments *arguments)
{
    const char *baseline_path = fl_option_value(arguments, &baseline).text;
    struct input before = { 0 };
    int status =
        !baseline_path ||
                take_input(&before, fl_select(arguments, fl_open_operands(NULL, &baseline_path, 1)),
                           true)
            ? 0
            : FL_EXIT_ERROR;
    struct fl_gate gate = {
        .max_peak = fl_option_value(arguments, &max_peak).number,
        .no_leaks = fl_option_value(arguments, &no_leaks).number,
        .baseline = baseline_path ? &before.analysis : NULL,
        .tolerance = (double)fl_option_value(arguments, &tolerance).number / 100,
    };
    if (!status)
        status = check_all(&gate, arguments);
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
        "Other tools' files are checked together, as one run. Left out, INPUT is the newest recording in the working directory.",
    .options = { &max_peak, &no_leaks, &baseline, &tolerance, FL_INPUT_OPTIONS },
    .examples = {
        { "Hold a job to a budget", "floodline check train.flood --max-peak 2G --no-leaks" },
        { "Compare a branch with main", "floodline check branch.flood --baseline main.flood" },
    },
    .operand = "input",
    .most_operands = SIZE_MAX,
    .function = check,
};
