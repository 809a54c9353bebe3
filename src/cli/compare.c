#include "cli/compare.h"

#include <stdlib.h>
#include <strings.h>

#include "cli/common.h"
#include "cli/each_run.h"
#include "formats/picture.h"
#include "views/comparison/comparison.h"

const struct fl_option fl_metric_option = {
    .name = "metric",
    .type = FL_OPTION_TEXT,
    .placeholder = "NAME",
    .help = "Compare memory (the default), gpu_memory, gpu, cpu, ram, cores, a series such as "
            "gpu.power or process.threads, or one of the job's counters",
};

const struct fl_option fl_group_by_option = {
    .name = "group-by",
    .type = FL_OPTION_TEXT,
    .placeholder = "FIELD",
    .help = "Compare by app, command, host, rank, gpu, env.NAME or any other attribute",
};

const struct fl_option fl_label_option = {
    .name = "label",
    .type = FL_OPTION_LIST,
    .placeholder = "TEXT",
    .help = "Call the next run or group this. May be repeated",
};

static const struct fl_option output = {
    .name = "output",
    .letter = 'o',
    .type = FL_OPTION_TEXT,
    .placeholder = "FILE",
    .help = "Also write a page (.html) or a picture (.png, .svg or .pdf)",
};

static const struct fl_option json_option = {
    .name = "json",
    .help = "Print one JSON object in place of the tables",
};

struct gathering {
    struct fl_comparison *comparison;
    const char *path; /* that will be written, or NULL */
};

static bool take_run(void *context, const struct fl_one_run *run)
{
    const struct gathering *gathering = context;
    struct fl_error error = { "out of memory" };
    struct fl_view view;
    bool failed =
        fl_view_open(&view, run->reader) ||
        (gathering->path &&
         fl_export_spare_input(fl_reader_info(run->reader), gathering->path, &error)) ||
        fl_comparison_add(gathering->comparison, &view, run->name, run->group, run->is_part);
    fl_view_close(&view);
    if (failed)
        fl_say("%s", error.text);
    return !failed;
}

static bool apply_labels(struct fl_comparison *comparison, const struct fl_arguments *arguments)
{
    size_t used = 0;
    for (size_t i = 0; i < arguments->listed_count; i++) {
        if (arguments->listed[i].option != &fl_label_option)
            continue;
        if (used == comparison->group_count) {
            fl_say("there are more labels than the %zu %s%s", used,
                   comparison->field ? "group" : "run", used > 1 ? "s" : "");
            return false;
        }
        char *label = strdup(arguments->listed[i].text);
        if (!label) {
            fl_say("out of memory");
            return false;
        }
        free(comparison->groups[used].label);
        comparison->groups[used++].label = label;
    }
    return true;
}

static bool check_metric(const struct fl_comparison *comparison, const char *typed)
{
    const struct fl_metric *metric = &comparison->metric;
    size_t lacking = 0;
    const char *first = NULL;
    if (typed && !metric->unit) {
        fl_say_unknown("metric", typed, &metric->known);
        return false;
    }
    for (size_t i = 0; metric->unit && i < comparison->run_count; i++)
        if (isnan(comparison->runs[i].figures[FL_METRIC_PEAK]) && !lacking++)
            first = comparison->groups[comparison->runs[i].group].label;
    if (lacking == 1)
        fl_say("%s has no reading of %s", first, metric->name);
    else if (lacking)
        fl_say("%s and %zu more have no reading of %s", first, lacking - 1, metric->name);
    return true;
}

/* NULL after saying why. */
static struct fl_comparison *gather(const struct fl_arguments *arguments, const char *path,
                                    bool with_marks, bool with_tables)
{
    const char *metric = fl_option_value(arguments, &fl_metric_option).text;
    const char *field = fl_option_value(arguments, &fl_group_by_option).text;
    struct gathering gathering = { calloc(1, sizeof *gathering.comparison), path };
    struct fl_comparison *comparison = gathering.comparison;
    if (!comparison) {
        fl_say("out of memory");
        return NULL;
    }
    /* The host's memory would be the same for every GPU. */
    bool by_gpu = field && strcmp(fl_filter_key(field), "gpu") == 0;
    comparison->metric.name = metric || !by_gpu ? metric : "gpu_memory";
    comparison->field = field;
    comparison->with_marks = with_marks;
    comparison->with_tables = with_tables;
    struct fl_run_visitor visitor = { field, take_run, &gathering };
    if (fl_each_run(arguments, &visitor) && apply_labels(comparison, arguments) &&
        check_metric(comparison, metric)) {
        if (!fl_comparison_finish(comparison))
            return comparison;
        fl_say("out of memory");
    }
    fl_comparison_free(comparison);
    return NULL;
}

static bool has_several(const struct fl_comparison *comparison)
{
    if (comparison->run_count < 2 && !comparison->field)
        fl_say("%s is only one run: name another, or divide it with --group-by, as in --group-by "
               "rank",
               comparison->runs[0].name);
    return comparison->run_count > 1 || comparison->field;
}

static int print_tables(const struct fl_arguments *arguments,
                        const struct fl_comparison *comparison)
{
    struct fl_buffer text = { 0 };
    struct fl_json json = { .out = &text };
    if (fl_option_value(arguments, &json_option).number) {
        fl_json_open(&json, NULL, '{');
        fl_comparison_json(comparison, &json, false);
        fl_json_close(&json, '}');
        fl_buffer_byte(&text, '\n');
    } else {
        fl_comparison_text(comparison, &text);
    }
    return fl_print(&text);
}

bool fl_describe_overlay(struct fl_drawing *drawing, struct fl_json *documents)
{
    const struct fl_arguments *arguments = drawing->arguments;
    bool with_tables = arguments->command == &fl_compare_command;
    struct fl_comparison *comparison = gather(arguments, drawing->path, true, with_tables);
    bool done = comparison &&
                (!with_tables || (has_several(comparison) && !print_tables(arguments, comparison)));
    drawing->kind = "overlay";
    drawing->meaning = "each run from its own start";
    if (done)
        fl_comparison_json(comparison, documents, true);
    fl_comparison_free(comparison);
    return done;
}

static int write_page(const struct fl_arguments *arguments, const struct fl_comparison *comparison,
                      const char *path)
{
    struct fl_buffer page = { 0 };
    struct fl_error error;
    fl_comparison_page(comparison, fl_option_value(arguments, &fl_title_option).text, &page);
    int result = fl_export_bytes(&fl_html_format, path, &page, "open it in a browser", &error);
    fl_buffer_free(&page);
    if (result)
        fl_say("%s", error.text);
    return result ? FL_EXIT_ERROR : FL_EXIT_OK;
}

static int compare(const struct fl_arguments *arguments)
{
    const char *path = fl_option_value(arguments, &output).text;
    const char *kind = path ? fl_format_name(NULL, path, "") : "html";
    struct fl_drawing drawing = { arguments, fl_picture_format(kind), .path = path };
    if (drawing.format)
        return fl_draw(&drawing, fl_describe_overlay);
    if (strcasecmp(kind, "html") != 0 && strcasecmp(kind, "htm") != 0) {
        struct fl_error error;
        fl_fail(&error, 0, "-o takes a name that ends with .html, .png, .svg or .pdf, not '%s'",
                path);
        return fl_bad_usage(arguments->command, &error);
    }
    struct fl_comparison *comparison = gather(arguments, path, false, true);
    int status =
        comparison && has_several(comparison) ? print_tables(arguments, comparison) : FL_EXIT_ERROR;
    if (!status && path)
        status = write_page(arguments, comparison, path);
    fl_comparison_free(comparison);
    return status;
}

const struct fl_command fl_compare_command = {
    .name = "compare",
    .summary = "Set runs side by side: what changed in peak, time, scopes and lines",
    .usage = "[INPUT...] [OPTIONS]",
    .description =
        "Each INPUT is a run of its own, from its own time zero, and the first is the baseline. "
        "Given one INPUT, or none for the newest recording here, it compares the runs in that.\n"
        "An INPUT is a recording, or another tool's file or a folder of them. The options that "
        "choose a part apply to every run. Those about drawing are for a picture, which needs "
        "matplotlib.",
    .options = { &output, &json_option, FL_OVERLAY_OPTIONS, FL_PICTURE_OPTIONS, FL_INPUT_OPTIONS },
    .examples = {
        { "See what a branch changed", "floodline compare main.flood branch.flood" },
        { "Make a page of each rank's memory",
          "floodline compare train.flood --group-by rank -o ranks.html" },
        { "Draw how busy each application kept the GPU",
          "floodline compare logs/ --group-by app --metric gpu -o apps.png" },
    },
    .operand = "input",
    .most_operands = SIZE_MAX,
    .function = compare,
};
