#include <stdio.h>

#include "analysis/cross_rank.h"
#include "cli/common.h"
#include "cli/compare.h"
#include "formats/pack/pack.h"
#include "formats/picture.h"
#include "recording/locate.h"
#include "views/documents/pictures.h"

static const struct fl_option output = {
    .name = "output",
    .letter = 'o',
    .type = FL_OPTION_TEXT,
    .placeholder = "FILE",
    .help = "The file to write, or - for standard output (default floodline-plot.png)",
};

static const struct fl_option format = {
    .name = "format",
    .type = FL_OPTION_TEXT,
    .placeholder = "NAME",
    .choices = (const char *const[]){ "png", "svg", "pdf", NULL },
    .help = "png, svg or pdf (default: as the file's name ends)",
};

static const struct fl_option kind = {
    .name = "kind",
    .type = FL_OPTION_TEXT,
    .placeholder = "NAME",
    .choices = (const char *const[]){ "timeline", "ranks", "overlay", NULL },
    .help = "timeline, ranks or overlay (default: overlay for several runs, ranks if one grew "
            "first and nothing failed, and otherwise timeline)",
};

static bool is_kind(const struct fl_arguments *arguments, const char *name)
{
    const char *text = fl_option_value(arguments, &kind).text;
    return text && strcmp(text, name) == 0;
}

static bool has_overlay_option(const struct fl_arguments *arguments)
{
    const struct fl_option *options[] = { FL_OVERLAY_OPTIONS };
    bool given = false;
    for (size_t i = 0; i < FL_COUNT(options); i++)
        given |= fl_option_value(arguments, options[i]).text != NULL;
    return given;
}

/* A recording is a whole job, while other tools' files are mostly parts of one. */
static bool are_whole_jobs(const struct fl_arguments *arguments)
{
    bool any = false;
    for (size_t i = 0; arguments->operand_count > 1 && i < arguments->operand_count; i++)
        any |= fl_is_recording(arguments->operands[i]) || fl_is_pack(arguments->operands[i]);
    return any;
}

/* But MOOSE writes one file for a job, and the files may prove to be of different runs. */
static bool are_several_runs(const struct fl_arguments *arguments, const struct fl_reader *reader)
{
    const struct fl_provenance *from = &fl_reader_info(reader)->provenance;
    bool several = false;
    for (size_t i = 0; arguments->operand_count > 1 && i < from->input_count; i++)
        several |= (strcmp(from->inputs[i].format, fl_moose_importer.name) == 0 &&
                    from->inputs[i].file_count > 1) ||
                   (from->inputs[i].run_count > 1 && !fl_wanted_run(arguments));
    return several;
}

static bool describe_run(struct fl_drawing *drawing, struct fl_view *view,
                         struct fl_json *documents)
{
    const struct fl_cross_rank *cross = view->analysis.cross_rank;
    bool named = fl_option_value(drawing->arguments, &kind).text;
    bool by_rank = named ? is_kind(drawing->arguments, "ranks")
                         : cross && cross->suspect_count && !cross->remark &&
                               !fl_ending_is_explained(&view->analysis);
    if (by_rank && !cross) {
        fl_say("--kind ranks needs the memory of two ranks or more, which this run lacks");
        return false;
    }
    drawing->kind = by_rank ? "ranks" : "timeline";
    drawing->meaning = !by_rank ? "the timeline"
                       : named  ? "memory by rank"
                                : "memory by rank; --kind timeline draws the rest";
    int result = (by_rank ? fl_rank_documents : fl_timeline_documents)(view, documents);
    if (result)
        fl_say("out of memory");
    return !result;
}

static bool describe_input(struct fl_drawing *drawing, struct fl_reader *reader,
                           struct fl_json *documents)
{
    const struct fl_run_info *run = fl_reader_info(reader);
    struct fl_error error = { "out of memory" };
    struct fl_view view;
    fl_say_input_notes(reader);
    if (run->damage_count)
        fl_say("the recording is damaged: %s", run->damage[0]);
    bool opened =
        !fl_view_open(&view, reader) && !fl_export_spare_input(run, drawing->path, &error);
    if (!opened)
        fl_say("%s", error.text);
    bool done = opened && describe_run(drawing, &view, documents);
    fl_view_close(&view);
    fl_reader_close(reader);
    return done;
}

static bool describe(struct fl_drawing *drawing, struct fl_json *documents)
{
    const struct fl_arguments *arguments = drawing->arguments;
    bool named = fl_option_value(arguments, &kind).text;
    if (is_kind(arguments, "overlay") || has_overlay_option(arguments) ||
        (!named && are_whole_jobs(arguments)))
        return fl_describe_overlay(drawing, documents);
    struct fl_reader *reader = fl_open_run((const char *const *)arguments->operands,
                                           arguments->operand_count, fl_wanted_run(arguments));
    if (reader && !named && are_several_runs(arguments, reader)) {
        fl_reader_close(reader);
        return fl_describe_overlay(drawing, documents);
    }
    reader = fl_select(arguments, reader);
    return reader && describe_input(drawing, reader, documents);
}

static int check(const struct fl_arguments *arguments, const char *name, struct fl_error *error)
{
    const char *named = fl_option_value(arguments, &kind).text;
    if (!fl_picture_format(name))
        return fl_fail(error, -EINVAL, "a picture is png, svg or pdf, not '%s'%s", name,
                       strcmp(name, "html") == 0 ? "; 'floodline report' makes a page" : "");
    if (!named || is_kind(arguments, "overlay"))
        return 0;
    if (!is_kind(arguments, "timeline") && !is_kind(arguments, "ranks"))
        return fl_fail(error, -EINVAL, "--kind takes timeline, ranks or overlay, not '%s'", named);
    return has_overlay_option(arguments)
               ? fl_fail(error, -EINVAL, "--metric, --group-by and --label are for --kind overlay")
               : 0;
}

static int plot(const struct fl_arguments *arguments)
{
    const char *path = fl_option_value(arguments, &output).text;
    const char *name =
        fl_format_name(fl_option_value(arguments, &format).text, path ? path : "", "png");
    struct fl_error error;
    if (check(arguments, name, &error))
        return fl_bad_usage(arguments->command, &error);
    struct fl_drawing drawing = { arguments, .format = fl_picture_format(name) };
    char usual[32];
    snprintf(usual, sizeof usual, "floodline-plot%s", drawing.format->extension);
    drawing.path = path ? path : usual;
    return fl_draw(&drawing, describe);
}

const struct fl_command fl_plot_command = {
    .name = "plot",
    .summary = "Draw a run, its ranks or several runs as PNG, SVG or PDF",
    .usage = "[INPUT...] [-o FILE] [OPTIONS]",
    .description =
        "The timeline has memory, GPUs, hosts, scopes and kernels on one axis, under the verdict. "
        "The picture of ranks marks which grew first. An overlay has a curve for each run, from "
        "its own time zero. It needs matplotlib, and no display.\n"
        "INPUT is a recording, or another tool's file or a folder of them. Left out, it is the "
        "newest recording in the working directory.",
    .options = { &output, &format, &kind, FL_PICTURE_OPTIONS, FL_OVERLAY_OPTIONS, FL_INPUT_OPTIONS },
    .examples = {
        { "Draw the newest recording here", "floodline plot -o train.png" },
        { "Draw each rank's memory for a slide",
          "floodline plot train.flood --kind ranks --size 1920x1080 --dark -o ranks.png" },
        { "Overlay two runs", "floodline plot old.flood new.flood -o both.svg" },
    },
    .operand = "input",
    .most_operands = SIZE_MAX,
    .function = plot,
};
