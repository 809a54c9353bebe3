/* What floodline.viz asks of the program: events from files, and documents from events. */
#include <stdlib.h>

#include "base/shortage.h"
#include "cli/common.h"
#include "cli/compare.h"
#include "cli/each_run.h"
#include "formats/format.h"
#include "formats/gpufl/viewer.h"
#include "inputs/found_files.h"
#include "inputs/inputs.h"
#include "symbols/late_names.h"
#include "views/comparison/comparison.h"
#include "views/documents/pictures.h"

#define PYTHON_ONLY "The Python package starts this itself. Its output may change in any version."

struct listing {
    const struct fl_arguments *arguments;
    struct fl_buffer out;
    size_t skipped;
};

static void list_record(void *listing, const struct fl_json_value *record, int64_t line)
{
    struct fl_buffer *out = &((struct listing *)listing)->out;
    (void)line;
    if (fl_json_member(record, "type")) {
        fl_json_print(out, record);
        fl_buffer_byte(out, '\n');
    }
}

static void count_skipped(void *listing, int64_t line, const char *cause)
{
    (void)line, (void)cause;
    ((struct listing *)listing)->skipped++;
}

/* A file that was named is a log too if it is no other format's. */
static bool is_log(struct fl_source *source, bool named)
{
    const struct fl_importer *const *importer = fl_importers;
    struct fl_bytes head = fl_source_peek(source, FL_HEAD_SIZE);
    head.len = (size_t)fl_min((int64_t)head.len, FL_HEAD_SIZE);
    while (*importer && !(*importer)->recognises(head))
        importer++;
    return *importer ? *importer == &fl_gpufl_importer : named;
}

/* 1 if it was one, 0 if not, or -errno. */
static int list_log(struct listing *listing, const struct fl_found_file *file,
                    struct fl_error *error)
{
    struct fl_record_visitor visitor = { list_record, count_skipped, .context = listing };
    struct fl_source *source;
    int result = fl_source_open(file->path, NULL, &source, error);
    if (result)
        return file->named ? result : 0;
    bool taken = is_log(source, file->named);
    listing->skipped = 0;
    listing->out.failed |= taken && fl_read_json_records(source, NULL, &visitor);
    if (listing->skipped)
        fl_say("%s: lines that are not JSON objects: %zu", file->path, listing->skipped);
    if (taken && fl_source_failure(source))
        fl_say("%s: %s", file->path, fl_source_failure(source));
    fl_source_close(source);
    return taken;
}

static bool list_run(struct listing *listing, const char *const *paths, size_t count)
{
    struct fl_error error = { "out of memory" };
    struct fl_reader *reader = fl_open_operands(listing->arguments, paths, count);
    if (!reader)
        return false;
    for (size_t i = 0; i < fl_reader_info(reader)->damage_count; i++)
        fl_say("the recording is damaged: %s", fl_reader_info(reader)->damage[i]);
    int result = fl_gpufl_write_events(reader, &listing->out, &error);
    if (result)
        fl_say("%s", error.text);
    fl_reader_close(reader);
    return !result;
}

static bool has_selection(const struct fl_arguments *arguments)
{
    const struct fl_option *options[] = { FL_INPUT_OPTIONS };
    bool given = false;
    for (size_t i = 0; i < FL_COUNT(options); i++)
        given |= fl_option_value(arguments, options[i]).text != NULL;
    return given;
}

/* Logs pass as they are, and each recording is a run. Other files are one run together. */
static bool list_files(struct listing *listing, const struct fl_found_files *found,
                       const char **others)
{
    size_t other_count = 0, logs = 0, recordings = 0;
    for (const struct fl_found_file *file = found->items; file < found->items + found->count;
         file++) {
        struct fl_error error;
        int result = file->is_recording ? 0 : list_log(listing, file, &error);
        if (result < 0)
            fl_say("%s", error.text);
        if (result < 0 ||
            (file->is_recording && !list_run(listing, (const char *const *)&file->path, 1)))
            return false;
        logs += (size_t)result;
        recordings += file->is_recording;
        if (!result && !file->is_recording && file->named)
            others[other_count++] = file->path;
    }
    if (logs && has_selection(listing->arguments)) {
        fl_say("only a part of a recording can be loaded; give show() the filters of gpufl's logs");
        return false;
    }
    if (logs || recordings)
        return !other_count || list_run(listing, others, other_count);
    return list_run(listing, (const char *const *)listing->arguments->operands,
                    listing->arguments->operand_count);
}

static int events(const struct fl_arguments *arguments)
{
    struct listing listing = { .arguments = arguments };
    struct fl_found_files found = { 0 };
    struct fl_error error = { "out of memory" };
    int result = 0;
    for (size_t i = 0; i < arguments->operand_count && !result; i++)
        result = fl_find_files(&found, arguments->operands[i], &error);
    const char **others = result ? NULL : (const char **)calloc(found.count + 1, sizeof *others);
    if (!others)
        fl_say("%s", error.text);
    int status =
        others && list_files(&listing, &found, others) ? fl_print(&listing.out) : FL_EXIT_ERROR;
    fl_buffer_free(&listing.out);
    fl_found_files_free(&found);
    free((void *)others);
    return status;
}

const struct fl_command fl_viz_events_command = {
    .name = "viz-events",
    .summary = "Print logs and recordings as gpufl's events for floodline.viz",
    .usage = "[INPUT...] [OPTIONS]",
    .description = PYTHON_ONLY,
    .options = { FL_INPUT_OPTIONS },
    .operand = "input",
    .most_operands = SIZE_MAX,
    .unlisted = true,
    .function = events,
};

/* Adds one table of events to the comparison; without one, writes its documents. */
static bool take_table(const struct fl_arguments *arguments, const char *path,
                       struct fl_comparison *comparison, struct fl_json *json)
{
    static const struct fl_importer *const importers[] = { &fl_gpufl_table_importer, NULL };
    struct fl_inputs_request request = { &path, 1, .importers = importers };
    struct fl_error error = { "out of memory" };
    struct fl_reader *reader;
    fl_stop_at_shortage("out of memory");
    if (fl_inputs_open(&request, &reader, &error)) {
        fl_say("%s", error.text);
        return false;
    }
    fl_name_late(reader);
    if (!comparison)
        fl_say_input_notes(reader);
    if (!(reader = fl_select(arguments, reader)))
        return false;
    struct fl_view view;
    bool failed = fl_view_open(&view, reader) ||
                  (comparison ? fl_comparison_add(comparison, &view, path, NULL, false)
                              : fl_viewer_documents(&view, json));
    if (failed)
        fl_say("out of memory");
    fl_view_close(&view);
    fl_reader_close(reader);
    return !failed;
}

static bool compare_tables(const struct fl_arguments *arguments, const char *metric,
                           struct fl_json *json)
{
    struct fl_comparison *comparison = calloc(1, sizeof *comparison);
    if (!comparison) {
        fl_say("out of memory");
        return false;
    }
    comparison->metric.name = metric;
    bool going = true;
    for (size_t i = 0; going && i < arguments->operand_count; i++)
        going = take_table(arguments, arguments->operands[i], comparison, NULL);
    if (going && !comparison->metric.unit) {
        fl_say_unknown("metric", metric, &comparison->metric.known);
        going = false;
    }
    if (going && !(json->out->failed |= fl_comparison_finish(comparison) != 0))
        fl_comparison_json(comparison, json, true);
    fl_comparison_free(comparison);
    return going;
}

static int documents(const struct fl_arguments *arguments)
{
    const char *metric = fl_option_value(arguments, &fl_metric_option).text;
    struct fl_buffer out = { 0 };
    struct fl_json json = { .out = &out, .compact = true };
    fl_json_open(&json, NULL, '{');
    bool done = metric ? compare_tables(arguments, metric, &json)
                       : take_table(arguments, arguments->operands[0], NULL, &json);
    fl_json_close(&json, '}');
    int status = done ? fl_print(&out) : FL_EXIT_ERROR;
    fl_buffer_free(&out);
    return status;
}

const struct fl_command fl_viz_documents_command = {
    .name = "viz-documents",
    .summary = "Print what floodline.viz draws of a table of events, or of several with --metric",
    .usage = "TABLE... [OPTIONS]",
    .description = PYTHON_ONLY,
    .options = { &fl_metric_option, FL_SELECTION_OPTIONS },
    .operand = "table",
    .least_operands = 1,
    .most_operands = FL_MAX_GROUPS,
    .unlisted = true,
    .function = documents,
};
