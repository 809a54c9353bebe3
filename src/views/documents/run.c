/* All that a page needs for its first paint: the verdict, and which charts there are. */
#include "views/documents/run.h"

#include <errno.h>
#include <stdio.h>

#include "views/html/page.h"
#include "views/verdict_forms.h"

enum {
    TITLE_COLUMNS = 120,
    INDENT = 2, /* this and the next are as fl_verdict_line writes */
    LABEL_COLUMNS = 9,
};

static void write_line(struct fl_json *json, const char *label, const char *text)
{
    fl_json_open(json, NULL, '{');
    fl_json_text(json, "label", label);
    fl_json_text(json, "text", text);
    fl_json_close(json, '}');
}

static void write_verdict(struct fl_json *json, const struct fl_analysis *analysis)
{
    struct fl_buffer text = { 0 };
    fl_json_open(json, "verdict", '{');
    fl_headline(analysis, &text);
    fl_json_text(json, "headline", fl_buffer_text(&text));
    fl_buffer_clear(&text);
    fl_verdict_figures(analysis, &text);
    fl_json_open(json, "lines", '[');
    for (char *line = text.data, *end; line && (end = strchr(line, '\n')); line = end + 1) {
        char label[LABEL_COLUMNS + 1] = "";
        *end = '\0';
        if (end - line < INDENT + LABEL_COLUMNS)
            continue;
        memcpy(label, line + INDENT, LABEL_COLUMNS);
        for (size_t last = LABEL_COLUMNS; last-- && label[last] == ' ';)
            label[last] = '\0';
        write_line(json, label, line + INDENT + LABEL_COLUMNS);
    }
    fl_json_close(json, ']');
    fl_json_close(json, '}');
    json->out->failed |= text.failed;
    fl_buffer_free(&text);
}

static void write_size(struct fl_json *json, const char *label, int64_t bytes)
{
    if (bytes != FL_UNKNOWN)
        write_line(json, label, fl_size(bytes).text);
}

static void write_count(struct fl_json *json, const char *label, size_t count)
{
    struct fl_label text;
    snprintf(text.text, sizeof text.text, "%zu", count);
    if (count > 1)
        write_line(json, label, text.text);
}

static void write_facts(struct fl_json *json, const struct fl_catalogue *catalogue)
{
    const struct fl_analysis *analysis = &catalogue->view->analysis;
    const struct fl_facts *facts = &analysis->facts;
    bool several = facts->hosts.measured > 1;
    size_t gpus = 0;
    int64_t gpu_peak = FL_UNKNOWN;
    for (const struct fl_gpu *gpu = facts->gpus.items; gpu < facts->gpus.items + facts->gpus.count;
         gpu++)
        if (fl_is_charted(gpu) && !gpu->partitioned) {
            gpus++;
            gpu_peak = fl_max(gpu_peak, gpu->peak_used);
        }
    fl_json_open(json, "facts", '[');
    if (analysis->duration != FL_UNKNOWN)
        write_line(json, "Duration", fl_duration(analysis->duration).text);
    write_size(json, "Peak", analysis->peak);
    write_size(json, "Fullest host", several ? analysis->host_peak : FL_UNKNOWN);
    write_size(json, several ? "Limit per host" : "Limit", analysis->limit);
    write_size(json, several ? "Request per host" : "Request", analysis->request);
    write_size(json, gpus > 1 ? "Fullest GPU" : "GPU peak", gpu_peak);
    write_count(json, "Ranks",
                facts->ranks.attempt_count
                    ? facts->ranks.attempts[facts->ranks.attempt_count - 1].count
                    : 0);
    write_count(json, "Hosts", facts->run->host_count);
    write_count(json, "GPUs", gpus);
    fl_json_close(json, ']');
}

static void write_left_out(struct fl_json *json, size_t count, const char *what)
{
    char text[128];
    snprintf(text, sizeof text, "%zu more %s have no chart here: choose fewer ranks with --rank",
             count, what);
    if (count)
        fl_json_text(json, NULL, text);
}

void fl_subject_json(struct fl_json *json, const struct fl_topic *of)
{
    int64_t rank = of->rank ? of->rank->rank : of->process ? of->process->rank : FL_UNKNOWN;

    fl_json_text(json, "host", of->node ? of->node->name : NULL);
    fl_json_integer(json, "rank", of->gpu ? fl_gpu_rank(of->gpu) : rank);
    fl_json_integer(json, "pid", of->process ? of->process->pid : FL_UNKNOWN);
    fl_json_integer(json, "gpu", of->gpu ? of->gpu->index : FL_UNKNOWN);
}

static void write_series(struct fl_json *json, const struct fl_series *series)
{
    fl_json_open(json, NULL, '{');
    fl_json_text(json, "id", series->id);
    fl_json_text(json, "label", series->label);
    fl_json_text(json, "unit", series->unit);
    fl_json_text(json, "role", series->role);
    fl_subject_json(json, &series->of);
    fl_json_real(json, "peak", series->peak);
    fl_json_flag(json, "suspect", series->suspect);
    fl_json_text(json, "part", fl_series_part(series).text);
    fl_json_close(json, '}');
}

static void write_chart(struct fl_json *json, const struct fl_chart *chart)
{
    fl_json_open(json, NULL, '{');
    fl_json_text(json, "id", chart->id);
    fl_json_text(json, "title", chart->title);
    fl_json_text(json, "section", chart->section);
    fl_json_text(json, "kind", chart->kind);
    fl_json_flag(json, "folded", chart->folded);
    fl_json_open(json, "series", '[');
    for (size_t i = 0; i < chart->series.count; i++)
        write_series(json, chart->series.items[i]);
    fl_json_close(json, ']');
    fl_json_open(json, "limits", '[');
    for (size_t i = 0; i < chart->limit_count; i++) {
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "label", chart->limits[i].label);
        fl_json_real(json, "value", chart->limits[i].value);
        fl_json_text(json, "unit", chart->limits[i].unit);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
    fl_json_close(json, '}');
}

static void write_heat_maps(struct fl_json *json, const struct fl_heat_map *maps)
{
    fl_json_open(json, "heat", '[');
    for (const struct fl_heat_map *map = maps; map < maps + FL_HEAT_KINDS; map++) {
        if (!map->rows.count)
            continue;
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "id", map->id);
        fl_json_text(json, "title", map->title);
        fl_json_text(json, "unit", map->unit);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}

void fl_run_title(const struct fl_analysis *analysis, struct fl_buffer *out)
{
    const struct fl_run_info *run = analysis->facts.run;
    if (analysis->command && *analysis->command)
        fl_short_command(out, analysis->command, TITLE_COLUMNS);
    else
        fl_short_command(out,
                         run->provenance.operand_count ? run->provenance.operands[0] : run->path,
                         TITLE_COLUMNS);
}

static int answer(struct fl_view *view, const struct fl_query *query, struct fl_json *json,
                  struct fl_error *error)
{
    (void)query, (void)error;
    const struct fl_analysis *analysis = &view->analysis;
    const struct fl_catalogue *catalogue = fl_catalogue_of(view);
    if (!catalogue)
        return -ENOMEM;
    struct fl_buffer title = { 0 };
    fl_run_title(analysis, &title);
    fl_json_text(json, "title", fl_buffer_text(&title));
    fl_buffer_free(&title);
    fl_json_text(json, "status", fl_status_names[analysis->status]);
    fl_json_integer(json, "exit_code", analysis->exit_code);
    fl_json_flag(json, "live",
                 analysis->status == FL_RUNNING && analysis->facts.run->selected.to == FL_UNKNOWN);
    fl_json_seconds(json, "from_s", view->from);
    fl_json_seconds(json, "to_s", view->to);
    fl_json_seconds(json, "wall_origin_s", analysis->facts.run->wall_origin);
    write_verdict(json, analysis);
    write_facts(json, catalogue);
    fl_findings_json(json, catalogue);
    fl_json_open(json, "notes", '[');
    fl_notes_json(json, analysis);
    write_left_out(json, catalogue->gpus_left_out, "GPUs");
    write_left_out(json, catalogue->counters_left_out, "counters");
    fl_json_close(json, ']');
    fl_json_open(json, "charts", '[');
    for (const struct fl_chart *chart = catalogue->charts; chart; chart = chart->next)
        write_chart(json, chart);
    fl_json_close(json, ']');
    write_heat_maps(json, catalogue->heat);
    return 0;
}

static int embed(struct fl_view *view, struct fl_page *page, size_t room)
{
    (void)room;
    struct fl_buffer json = { 0 };
    struct fl_query query = fl_whole_query(view);
    int result = fl_view_answer(view, &fl_run_document, &query, &json, &(struct fl_error){ 0 });
    fl_page_plain_part(page, fl_run_document.name, &json);
    fl_buffer_free(&json);
    return result;
}

const struct fl_document fl_run_document = {
    .name = "run",
    .answer = answer,
    .embed = embed,
};
