#include "cli/analyze_report.h"

#include <errno.h>
#include <fts.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/new_file.h"
#include "base/text.h"
#include "cli/common.h"
#include "cli/picture_options.h"
#include "formats/picture.h"
#include "inputs/unread.h"
#include "views/documents/pictures.h"
#include "views/gpumemprof/report.h"
#include "views/input_forms.h"

#define PICTURE "cross_rank_timeline.png"

enum {
    AS_JSON,
    AS_TEXT
};

const struct fl_option fl_report_output_option = {
    .name = "output",
    .letter = 'o',
    .type = FL_OPTION_TEXT,
    .placeholder = "FILE",
    .help = "Write gpumemprof's report to this file, or - for standard output",
};

const struct fl_option fl_report_format_option = {
    .name = "format",
    .type = FL_OPTION_CHOICE,
    .placeholder = "NAME",
    .choices = (const char *const[]){ [AS_JSON] = "json", [AS_TEXT] = "txt", NULL },
    .help = "Of that file: json (the default), or txt for its summary",
};

const struct fl_option fl_visualization_option = {
    .name = "visualization",
    .help = "Draw the memory of each rank as " PICTURE ", if there are several",
};

const struct fl_option fl_plot_dir_option = {
    .name = "plot-dir",
    .type = FL_OPTION_TEXT,
    .placeholder = "DIR",
    .fallback = "plots",
    .help = "The folder for that picture",
};

static const char *output_of(const struct fl_arguments *arguments)
{
    const char *path = fl_option_value(arguments, &fl_report_output_option).text;
    return path && *path ? path : NULL;
}

bool fl_wants_report(const struct fl_arguments *arguments, const struct fl_run_info *run)
{
    return fl_stormlog_input(run) || output_of(arguments) ||
           fl_option_value(arguments, &fl_report_format_option).text ||
           fl_option_value(arguments, &fl_visualization_option).number ||
           fl_option_value(arguments, &fl_session_id_option).text;
}

bool fl_report_is_printed(const struct fl_arguments *arguments)
{
    return output_of(arguments) && strcmp(output_of(arguments), "-") == 0;
}

static bool is_one_document(const char *path)
{
    const char *ending = strrchr(path, '.');
    struct stat status;
    return strcmp(path, "-") != 0 && !(ending && strcasecmp(ending, ".jsonl") == 0) &&
           !stat(path, &status) && S_ISREG(status.st_mode);
}

/* The input, if it is one file of JSON that does not look like events; otherwise NULL. Some such
 * files are imported, as `monitor`'s are, but a long list of events is not read twice for that. */
static const struct fl_json_value *read_other_json(const struct fl_arguments *arguments,
                                                   bool imported, struct fl_json_parser *parser)
{
    struct fl_source *source;
    struct fl_error ignored;
    if (arguments->operand_count != 1 || !is_one_document(arguments->operands[0]) ||
        fl_source_open(arguments->operands[0], NULL, &source, &ignored))
        return NULL;
    const struct fl_json_value *value = NULL;
    struct fl_bytes head = fl_source_peek(source, FL_HEAD_SIZE);
    if (imported ? !strstr(head.data, "\"event_type\"") : !fl_is_exported_json(head)) {
        struct fl_bytes text = fl_source_peek(source, FL_MAX_RECORD);
        if (text.len < (size_t)FL_MAX_RECORD && !fl_source_failure(source))
            value = fl_json_parse(parser, text.data, text.len);
    }
    fl_source_close(source);
    return value && !fl_looks_like_events(value) ? value : NULL;
}

/* Of a file, or of all files in a folder. */
static int64_t size_of(const char *path)
{
    int64_t size = 0;
    FTS *walk = fts_open((char *[]){ (char *)path, NULL },
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));)
        size += entry->fts_info == FTS_F ? entry->fts_statp->st_size : 0;
    if (walk)
        fts_close(walk);
    return size;
}

static void summarise(const struct fl_arguments *arguments, const struct fl_run_info *run,
                      const struct fl_buffer *report, struct fl_buffer *out)
{
    struct fl_buffer names = { 0 };
    int64_t size = 0;
    for (size_t i = 0; i < arguments->operand_count; i++) {
        fl_buffer_printf(&names, "%s%s", i ? " " : "", arguments->operands[i]);
        size += size_of(arguments->operands[i]);
    }
    if (run && !arguments->operand_count)
        fl_buffer_puts(&names, run->path);
    if (run && !size) /* a glob, or the newest recording */
        for (size_t i = 0; i < run->provenance.input_count; i++)
            for (size_t j = 0; j < run->provenance.inputs[i].file_count; j++)
                size += size_of(run->provenance.inputs[i].files[j]);
    fl_gpumemprof_report_lines(report, fl_buffer_text(&names), size, out);
    fl_buffer_free(&names);
}

static int tell(bool quiet, const char *label, const char *text)
{
    struct fl_buffer line = { 0 };
    if (quiet)
        return FL_EXIT_OK;
    fl_buffer_printf(&line, "%s: ", label);
    fl_text_for_terminal(&line, text, SIZE_MAX);
    fl_buffer_byte(&line, '\n');
    return fl_print(&line);
}

/* Makes the folders above the file, and refuses to replace the input. */
static int prepare(const char *path, const struct fl_run_info *run, struct fl_error *error)
{
    const char *slash = strrchr(path, '/');
    struct fl_buffer folder = { 0 };
    if (slash)
        fl_buffer_append(&folder, path, (size_t)(slash - path));
    int result = folder.len ? fl_make_folders(fl_buffer_text(&folder)) : 0;
    fl_buffer_free(&folder);
    if (!result && fl_is_folder(path))
        result = -EISDIR;
    return result ? fl_fail(error, result, "cannot write '%s': %s", path, strerror(-result))
                  : fl_export_spare_input(run, path, error);
}

static int save(const char *path, const struct fl_run_info *run, const struct fl_buffer *contents)
{
    static const struct fl_format format = { .name = "report", .extension = "" };
    struct fl_error error;
    int result = prepare(path, run, &error);
    result = result ? result : fl_export_bytes(&format, path, contents, "", &error);
    if (result && result != -EPIPE)
        fl_say("%s", error.text);
    return result && result != -EPIPE ? FL_EXIT_ERROR : FL_EXIT_OK;
}

struct rank_drawing {
    struct fl_drawing drawing;
    struct fl_view *view;
};

static bool describe_ranks(struct fl_drawing *drawing, struct fl_json *documents)
{
    int result = fl_rank_documents(((struct rank_drawing *)drawing)->view, documents);
    if (result)
        fl_say("out of memory");
    return !result;
}

/* As in gpumemprof, a picture that cannot be made is no failure. */
static int visualise(const struct fl_arguments *arguments, struct fl_view *view, bool quiet)
{
    static const char skipped[] = "Visualization skipped";
    if (!view || !view->analysis.cross_rank)
        return tell(quiet, skipped, "cross-rank plots require multi-rank telemetry input.");
    const char *folder = fl_option_value(arguments, &fl_plot_dir_option).text;
    struct fl_buffer path = { 0 };
    struct fl_arguments style;
    struct fl_error error;
    fl_buffer_printf(&path, "%s%s" PICTURE, folder,
                     *folder && folder[strlen(folder) - 1] != '/' ? "/" : "");
    struct rank_drawing ranks = {
        { &style, fl_picture_format("png"), fl_buffer_text(&path), "ranks", "" }, view
    };
    int status;
    if (fl_parse_arguments(&fl_plot_command, (char *[]){ NULL }, &style, &error) ||
        prepare(ranks.drawing.path, view->analysis.facts.run, &error))
        status = tell(quiet, skipped, error.text);
    else if (fl_draw(&ranks.drawing, describe_ranks))
        status = tell(quiet, skipped, "it could not be drawn; standard error says why.");
    else
        status = tell(quiet, "Visualization saved to", ranks.drawing.path);
    fl_buffer_free(&path);
    return status;
}

static int deliver(const struct fl_arguments *arguments, struct fl_view *view,
                   const struct fl_buffer *report, bool quiet)
{
    const struct fl_run_info *run = view ? view->analysis.facts.run : NULL;
    const struct fl_run_info unread = { .provenance = {
                                            .operands = (const char *const *)arguments->operands,
                                            .operand_count = arguments->operand_count } };
    const char *path = output_of(arguments);
    bool as_text = fl_option_value(arguments, &fl_report_format_option).number == AS_TEXT;
    struct fl_buffer summary = { 0 }, lines = { 0 };
    summarise(arguments, run, report, &summary);
    fl_buffer_printf(&lines, "%s%s", view ? "\n" : "", fl_buffer_text(&summary));
    if (view)
        fl_gpumemprof_session_line(&view->analysis, &lines);
    lines.failed |= summary.failed;
    int status = quiet ? FL_EXIT_OK : fl_print(&lines);
    if (path && !status)
        status = save(path, run ? run : &unread, as_text ? &summary : report);
    if (path && !status)
        status = tell(quiet, "Analysis report saved to", path);
    if (fl_option_value(arguments, &fl_visualization_option).number && !status)
        status = visualise(arguments, view, quiet);
    fl_buffer_free(&lines);
    fl_buffer_free(&summary);
    return status;
}

int fl_give_report(const struct fl_arguments *arguments, struct fl_view *view, bool quiet)
{
    struct fl_json_parser parser = { 0 };
    struct fl_buffer report = { 0 };
    bool may_be_other =
        !view || (output_of(arguments) && fl_stormlog_input(view->analysis.facts.run));
    const struct fl_json_value *other =
        may_be_other ? read_other_json(arguments, view, &parser) : NULL;
    int status = FL_EXIT_ERROR;
    if (view || other) {
        fl_gpumemprof_report(view ? &view->analysis : NULL, other, &report);
        status = deliver(arguments, view, &report, quiet);
    }
    fl_buffer_free(&report);
    fl_json_parser_free(&parser);
    return status;
}
