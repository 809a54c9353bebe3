#include "views/series/building.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    TEXT_BYTES = 512,
    COMMAND_COLUMNS = 32,
};

static const struct fl_facts *facts_of(const struct fl_catalogue *catalogue)
{
    return &catalogue->view->analysis.facts;
}

const char *fl_kept_text(struct fl_catalogue *catalogue, const char *format, ...)
{
    char text[TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const char *kept = fl_analysis_keep(&catalogue->view->analysis, text);
    catalogue->failed |= !kept;
    return kept ? kept : "";
}

void fl_list_add(struct fl_catalogue *catalogue, struct fl_series_list *list,
                 struct fl_series *series)
{
    if (series && FL_RESERVE(list->items, list->capacity, list->count + 1))
        list->items[list->count++] = series;
    else if (series)
        catalogue->failed = true;
}

static struct fl_series *add_series(struct fl_catalogue *catalogue, struct fl_series model)
{
    struct fl_series *series = fl_analysis_allocate(&catalogue->view->analysis, sizeof *series);
    fl_list_add(catalogue, &catalogue->all, series);
    catalogue->failed |= !series;
    if (series)
        *series = model;
    return catalogue->failed ? NULL : series;
}

struct fl_series *fl_track_series(struct fl_catalogue *catalogue, const struct fl_track *track,
                                  const struct fl_recipe *recipe)
{
    if (!track)
        return NULL;
    struct fl_series *watch = recipe->layout ? catalogue->watches[track->stream] : NULL;
    return add_series(catalogue,
                      (struct fl_series){ .recipe = recipe, .track = track, .watch = watch });
}

struct fl_series *fl_joined(struct fl_catalogue *catalogue, enum fl_join join,
                            struct fl_series_list *parts)
{
    struct fl_series *series =
        parts->count ? add_series(catalogue, (struct fl_series){ .join = join }) : NULL;
    if (series) {
        series->parts = *parts;
        series->watch = parts->items[0]->watch;
        for (size_t i = 1; i < parts->count && series->watch; i++)
            if (parts->items[i]->watch != series->watch)
                series->watch = parts->items[i]->watch ? catalogue->any_watch : NULL;
    } else {
        free(parts->items);
    }
    *parts = (struct fl_series_list){ 0 };
    return series;
}

/* Two tools on one host most likely watched the same processes, so only one is believed. */
struct fl_series *fl_sum_of_jobs(struct fl_catalogue *catalogue, size_t host,
                                 const struct fl_recipe *recipe)
{
    const struct fl_facts *facts = facts_of(catalogue);
    const struct fl_node *fullest = facts->hosts.items[host].fullest;
    struct fl_series_list jobs = { 0 };
    for (const struct fl_stream_info *each = facts->run->hosts[host]; each && fullest;
         each = each->next_on_host) {
        const struct fl_node *node = fl_node_of(facts, each);
        const char *tool = node->imported_from, *believed = fullest->imported_from;
        if (tool && believed ? strcmp(tool, believed) == 0 : tool == believed)
            fl_list_add(catalogue, &jobs, fl_track_series(catalogue, node->job, recipe));
    }
    return fl_joined(catalogue, FL_JOIN_SUM, &jobs);
}

struct fl_series *fl_named(struct fl_series *series, struct fl_naming naming)
{
    if (!series)
        return NULL;
    series->id = naming.id;
    series->label = naming.label;
    series->unit = naming.unit;
    series->role = naming.role;
    series->of = naming.of;
    return series;
}

struct fl_chart *fl_add_chart(struct fl_catalogue *catalogue, struct fl_chart chart)
{
    struct fl_chart *added = fl_analysis_allocate(&catalogue->view->analysis, sizeof *added);
    catalogue->failed |= !added;
    if (added) {
        *added = chart;
        *catalogue->last_chart = added;
        catalogue->last_chart = &added->next;
    }
    return added;
}

void fl_chart_show(struct fl_catalogue *catalogue, struct fl_chart *chart, struct fl_series *series)
{
    if (chart)
        fl_list_add(catalogue, &chart->series, series);
}

void fl_chart_crowd(struct fl_catalogue *catalogue, struct fl_chart *chart,
                    struct fl_series *series, bool suspect)
{
    if (!series)
        return;
    series->in_crowd = true;
    series->suspect = suspect;
    fl_chart_show(catalogue, chart, series);
}

void fl_chart_limit(struct fl_chart *chart, const char *label, int64_t value, const char *unit)
{
    if (chart && value > 0 && chart->limit_count < FL_CHART_LIMITS)
        chart->limits[chart->limit_count++] = (struct fl_limit){ label, unit, (double)value };
}

static bool is_about(const struct fl_facts *facts, const struct fl_finding *finding,
                     struct fl_topic subject)
{
    if (subject.rank)
        return finding->process && finding->process->rank == subject.rank->rank;
    if (subject.process)
        return finding->process == subject.process;
    if (subject.gpu) {
        const struct fl_gpu *named = fl_finding_gpu(facts, finding);
        const struct fl_gpu_holder *holder = subject.gpu->holders;
        while (holder && holder->process != finding->process)
            holder = holder->next;
        return named ? named == subject.gpu : holder != NULL;
    }
    return finding->node && finding->node->stream->host == subject.node->stream->host;
}

bool fl_is_suspect(const struct fl_catalogue *catalogue, struct fl_topic subject)
{
    const struct fl_analysis *analysis = &catalogue->view->analysis;
    for (size_t i = 0; i < analysis->finding_count; i++)
        if (is_about(&analysis->facts, &analysis->findings[i], subject))
            return true;
    return false;
}

const char *fl_host_label(struct fl_catalogue *catalogue, const struct fl_node *node)
{
    return node->name ? node->name : fl_kept_text(catalogue, "host %zu", node->stream->host);
}

const char *fl_process_label(struct fl_catalogue *catalogue, const struct fl_process_facts *process)
{
    struct fl_buffer text = { 0 };
    if (facts_of(catalogue)->run->host_count > 1 && process->rank == FL_UNKNOWN)
        fl_buffer_printf(&text, "%s, ", fl_host_label(catalogue, process->node));
    fl_name_briefly(&text, process);
    if (process->forked) {
        fl_buffer_puts(&text, " (a fork)");
    } else if (*process->command) {
        fl_buffer_puts(&text, " (");
        fl_short_command(&text, process->command, COMMAND_COLUMNS);
        fl_buffer_byte(&text, ')');
    }
    const char *label = fl_kept_text(catalogue, "%s", fl_buffer_text(&text));
    fl_buffer_free(&text);
    return label;
}
