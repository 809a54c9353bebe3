#include <errno.h>
#include <string.h>

#include "cli/common.h"
#include "cli/wandb_options.h"
#include "formats/format.h"

static const struct fl_option format_option = {
    .name = "format",
    .type = FL_OPTION_TEXT,
    .placeholder = "NAME",
    .choices = (const char *const[]){ "csv", "json", "parquet", "folded", "perfetto", "wandb",
                                      "stormlog", "moose", NULL },
    .help = "The format to write: csv, json, parquet, folded, perfetto, wandb, stormlog, moose",
};

static const struct fl_option output_option = {
    .name = "output",
    .letter = 'o',
    .type = FL_OPTION_TEXT,
    .placeholder = "PATH",
    .fallback = "-",
    .help = "The file or folder to write to, or - for standard output",
};

static const struct fl_option table_option = {
    .name = "table",
    .type = FL_OPTION_LIST,
    .placeholder = "NAMES",
    .help = "For csv, json and parquet: only these of runs, findings, processes, tracks, series, "
            "spans, scopes, marks, work, work_totals, output, samples and heap",
};

static const struct fl_option metric_option = {
    .name = "metric",
    .type = FL_OPTION_TEXT,
    .placeholder = "NAME",
    .choices = (const char *const[]){ "time", "cpu", "bytes", NULL },
    .help = "Write only this: time (running or waiting), cpu (running) or bytes (the live heap)",
};

static const struct fl_option at_option = {
    .name = "at",
    .type = FL_OPTION_TEXT,
    .placeholder = "WHEN",
    .help = "Write only the live heap, at the peak, the end, or a time such as 1h30m",
};

static int parse_format(const char *name, const struct fl_format **format, struct fl_error *error)
{
    struct fl_buffer names = { 0 };
    *format = NULL;
    for (const struct fl_format *const *known = fl_formats; *known; known++) {
        fl_buffer_printf(&names, "%s%s", names.len ? ", " : "", (*known)->name);
        if (name && strcmp((*known)->name, name) == 0)
            *format = *known;
    }
    if (!name)
        fl_fail(error, -EINVAL, "--format is needed; the formats are: %s", fl_buffer_text(&names));
    else if (!*format)
        fl_fail(error, -EINVAL, "unknown format '%s'; the formats are: %s", name,
                fl_buffer_text(&names));
    fl_buffer_free(&names);
    return *format ? 0 : -EINVAL;
}

static bool takes(const struct fl_format *format, const char *option)
{
    for (const char *const *name = format->options; name && *name; name++)
        if (strcmp(*name, option) == 0)
            return true;
    return false;
}

/* Fails if the option belongs to other formats only. */
static int check_owner(const struct fl_format *format, const char *option, struct fl_error *error)
{
    struct fl_buffer owners = { 0 };
    for (const struct fl_format *const *known = fl_formats; *known; known++)
        if (takes(*known, option))
            fl_buffer_printf(&owners, "%s%s", owners.len ? " or " : "", (*known)->name);
    int result = 0;
    if (owners.len && !takes(format, option))
        result = fl_fail(error, -EINVAL, "--%s is for --format %s, not %s", option, owners.data,
                         format->name);
    fl_buffer_free(&owners);
    return result;
}

/* A list gives one for each of its values. */
static int gather_options(const struct fl_arguments *arguments, const struct fl_format *format,
                          struct fl_export_option *given, size_t *count, struct fl_error *error)
{
    for (const struct fl_option *const *each = arguments->command->options; *each; each++) {
        const struct fl_option *option = *each;
        struct fl_value value = fl_option_value(arguments, option);
        bool typed = option->type == FL_OPTION_FLAG ? value.number : value.text != option->fallback;
        if (typed && check_owner(format, option->name, error))
            return -EINVAL;
        if ((typed || value.text) && option->type != FL_OPTION_LIST)
            given[(*count)++] =
                (struct fl_export_option){ option->name, value.text ? value.text : "" };
    }
    for (size_t i = 0; i < arguments->listed_count; i++)
        given[(*count)++] = (struct fl_export_option){ arguments->listed[i].option->name,
                                                       arguments->listed[i].text };
    return 0;
}

static int export(const struct fl_arguments *arguments)
{
    struct fl_export_option options[FL_MAX_OPTIONS + FL_MAX_LISTED];
    struct fl_export_request request = {
        .path = fl_option_value(arguments, &output_option).text,
        .options = options,
    };
    const struct fl_format *format;
    struct fl_error error;
    if (parse_format(fl_option_value(arguments, &format_option).text, &format, &error) ||
        gather_options(arguments, format, options, &request.option_count, &error))
        return fl_bad_usage(arguments->command, &error);
    return fl_write_input(arguments, format, &request);
}

const struct fl_command fl_export_command = {
    .name = "export",
    .summary = "Write a recording in another tool's format",
    .usage = "[INPUT...] --format NAME [-o PATH] [OPTIONS]",
    .description =
        "The formats csv, json and parquet hold the run as tidy tables, in nanoseconds and bytes. "
        "One CSV file gets the table series unless --table names another, and a folder gets them "
        "all. Many runs can be exported into one folder of Parquet, which needs pyarrow.\n"
        "The format folded is for flamegraph.pl and speedscope: one line for each stack, under its "
        "process. A file holds one unit, so -o out.folded gets time in milliseconds, and "
        "out.bytes.folded beside it the live bytes at the peak. If the run has only one of the "
        "two, or --metric chooses one, that goes to out.folded. A folder gets time.folded and "
        "bytes.folded.\n"
        "The format stormlog is a JSON array of its events, or JSON Lines in a .jsonl file.\n"
        "The format perfetto is a trace for ui.perfetto.dev. The format wandb sends the timeline, "
        "summary, alerts and findings to Weights & Biases, and needs its SDK.\n"
        FL_INPUT_HELP,
    .options = { &format_option, &output_option, &table_option, &metric_option, &at_option,
                 FL_INPUT_OPTIONS, FL_WANDB_OPTIONS },
    .examples = {
        { "Write every sample for pandas", "floodline export train.flood --format csv -o out.csv" },
        { "Add a run to a folder for DuckDB", "floodline export train.flood --format parquet -o fleet" },
        { "Write both time and live bytes", "floodline export train.flood --format folded -o out.folded" },
        { "Write a trace", "floodline export train.flood --format perfetto -o train.pftrace" },
        { "Draw what a killed job held",
          "floodline export --format folded --at end | flamegraph.pl > heap.svg" },
    },
    .operand = "input",
    .most_operands = SIZE_MAX,
    .function = export,
};
