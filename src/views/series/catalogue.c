/* Lists all that a run might have, reads it once, and keeps what has data. */
#include <stdlib.h>

#include "views/series/building.h"

enum {
    LINES_OF_A_CROWD = 5,
    FEWEST_HEAT_ROWS = FL_CROWD + 1,
};

static void add_watches(struct fl_catalogue *catalogue)
{
    static const struct fl_recipe ticks = { "job", .form = FL_WATCHED };
    const struct fl_facts *facts = &catalogue->view->analysis.facts;
    struct fl_series_list all = { 0 };
    for (size_t i = 0; i < facts->node_count; i++) {
        const struct fl_track *job = facts->nodes[i].job;
        if (job && !facts->nodes[i].imported_from && fl_attrs_number(job->attrs, "interval") > 0)
            catalogue->watches[i] = fl_track_series(catalogue, job, &ticks);
        fl_list_add(catalogue, &all, catalogue->watches[i]);
    }
    catalogue->any_watch = fl_joined(catalogue, FL_JOIN_BAND, &all);
}

static void drop_empty(struct fl_series_list *list)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (!fl_is_gap(list->items[i]->peak))
            list->items[kept++] = list->items[i];
    list->count = kept;
}

/* Some tools give the size of a thing only among its readings. */
static void take_limits(struct fl_chart *chart)
{
    size_t kept = 0;
    for (size_t i = 0; i < chart->series.count; i++) {
        struct fl_series *series = chart->series.items[i];
        if (strcmp(series->role, "limit") != 0)
            chart->series.items[kept++] = series;
        else if (!chart->limit_count)
            fl_chart_limit(chart, series->label, (int64_t)series->peak, series->unit);
    }
    chart->series.count = kept;
}

static bool outranks(const struct fl_series *a, const struct fl_series *b)
{
    return a->suspect != b->suspect ? a->suspect : a->peak > b->peak;
}

/* The foremost of a crowd, the first first. Returns how many it has in all. */
static size_t choose_lines(const struct fl_chart *chart, const struct fl_series **lines)
{
    size_t count = 0;
    for (size_t i = 0; i < chart->series.count; i++) {
        const struct fl_series *series = chart->series.items[i];
        if (!series->in_crowd)
            continue;
        size_t at = count < LINES_OF_A_CROWD ? count : LINES_OF_A_CROWD;
        for (count++; at && outranks(series, lines[at - 1]); at--)
            lines[at] = lines[at - 1];
        lines[at] = series;
    }
    return count;
}

static void thin_crowd(struct fl_catalogue *catalogue, struct fl_chart *chart)
{
    const struct fl_series *lines[LINES_OF_A_CROWD + 1];
    if (choose_lines(chart, lines) <= FL_CROWD)
        return;
    struct fl_series_list rest = { 0 };
    size_t kept = 0;
    double peak = 0;
    for (size_t i = 0; i < chart->series.count; i++) {
        struct fl_series *series = chart->series.items[i];
        bool shown = !series->in_crowd;
        for (size_t line = 0; line < LINES_OF_A_CROWD; line++)
            shown |= lines[line] == series;
        if (shown) {
            chart->series.items[kept++] = series;
        } else {
            fl_list_add(catalogue, &rest, series);
            peak = series->ceiling ? fmax(peak, series->peak) : peak;
        }
    }
    chart->series.count = kept;
    /* Under a total, the lines should account for it. */
    const struct fl_series *first = chart->series.items[0];
    bool sum = strcmp(first->role, "total") == 0;
    struct fl_naming naming = { fl_kept_text(catalogue, "%s.rest", chart->id),
                                fl_kept_text(catalogue, "%zu other %s%s", rest.count, chart->crowd,
                                             sum ? " together" : ""),
                                lines[0]->unit, .role = sum ? "line" : "band" };
    struct fl_series *others =
        fl_named(fl_joined(catalogue, sum ? FL_JOIN_SUM : FL_JOIN_BAND, &rest), naming);
    if (others)
        others->ceiling = sum ? first->ceiling : (int64_t)peak;
    fl_chart_show(catalogue, chart, others);
}

static void settle_charts(struct fl_catalogue *catalogue)
{
    for (struct fl_chart **link = &catalogue->charts, *chart; (chart = *link);) {
        drop_empty(&chart->series);
        take_limits(chart);
        if (chart->series.count == 1 && strcmp(chart->kind, "counter") == 0)
            chart->series.items[0]->label = chart->title;
        if (chart->crowd)
            thin_crowd(catalogue, chart);
        for (size_t i = 0; i < chart->series.count; i++)
            if (!chart->series.items[i]->chart)
                chart->series.items[i]->chart = chart;
        if (chart->series.count) {
            link = &chart->next;
        } else {
            free(chart->series.items);
            *link = chart->next;
        }
    }
    for (struct fl_heat_map *map = catalogue->heat; map < catalogue->heat + FL_HEAT_KINDS; map++) {
        drop_empty(&map->rows);
        if (map->rows.count < FEWEST_HEAT_ROWS)
            map->rows.count = 0;
    }
}

static void list_named(struct fl_catalogue *catalogue)
{
    for (const struct fl_chart *chart = catalogue->charts; chart; chart = chart->next)
        for (size_t i = 0; i < chart->series.count; i++)
            if (chart->series.items[i]->chart == chart) {
                chart->series.items[i]->place = catalogue->shown_count++;
                fl_list_add(catalogue, &catalogue->named, chart->series.items[i]);
            }
    for (size_t i = 0; i < catalogue->all.count; i++) {
        struct fl_series *series = catalogue->all.items[i];
        if (series->id && !series->chart && !fl_is_gap(series->peak))
            fl_list_add(catalogue, &catalogue->named, series);
    }
}

static void fill(struct fl_catalogue *catalogue)
{
    add_watches(catalogue);
    fl_add_memory_charts(catalogue);
    fl_add_gpu_charts(catalogue);
    fl_add_host_charts(catalogue);
    fl_add_counter_charts(catalogue);
    fl_add_rank_charts(catalogue);
    size_t count = catalogue->all.count;
    catalogue->failed =
        catalogue->failed || fl_read_overviews(catalogue) || fl_join_overviews(catalogue, 0);
    if (!catalogue->failed)
        settle_charts(catalogue);
    catalogue->failed = catalogue->failed || fl_join_overviews(catalogue, count);
    if (!catalogue->failed)
        list_named(catalogue);
}

struct fl_catalogue *fl_catalogue_of(struct fl_view *view)
{
    void **kept = fl_view_kept(view, &fl_series_document);
    struct fl_catalogue *catalogue = *kept ? *kept : calloc(1, sizeof *catalogue);
    if (*kept || !catalogue)
        return catalogue;
    catalogue->view = view;
    catalogue->last_chart = &catalogue->charts;
    catalogue->watches = calloc(view->analysis.facts.node_count + 1, sizeof(struct fl_series *));
    if (catalogue->watches)
        fill(catalogue);
    if (catalogue->watches && !catalogue->failed)
        return *kept = catalogue;
    fl_catalogue_free(catalogue);
    return NULL;
}

void fl_catalogue_free(void *kept)
{
    struct fl_catalogue *catalogue = kept;
    for (size_t i = 0; i < catalogue->all.count; i++) {
        fl_curve_free(&catalogue->all.items[i]->overview);
        free(catalogue->all.items[i]->parts.items);
    }
    for (struct fl_chart *chart = catalogue->charts; chart; chart = chart->next)
        free(chart->series.items);
    for (size_t i = 0; i < FL_HEAT_KINDS; i++)
        free(catalogue->heat[i].rows.items);
    free(catalogue->all.items);
    free(catalogue->named.items);
    free(catalogue->watches);
    free(catalogue);
}

struct fl_series *fl_series_find(const struct fl_catalogue *catalogue, const char *id,
                                 size_t length)
{
    for (size_t i = 0; i < catalogue->named.count; i++) {
        struct fl_series *series = catalogue->named.items[i];
        if (strncmp(series->id, id, length) == 0 && !series->id[length])
            return series;
    }
    return NULL;
}

void fl_find_all(struct fl_catalogue *catalogue, const char *family, const char *quantity,
                 struct fl_series_list *list)
{
    for (size_t i = 0; i < catalogue->all.count; i++) {
        struct fl_series *series = catalogue->all.items[i];
        const char *dot = series->id ? strrchr(series->id, '.') : NULL;
        if (dot && fl_starts_with(series->id, family) && series->id[strlen(family)] == '.' &&
            strcmp(dot + 1, quantity) == 0 && !fl_is_gap(series->peak))
            fl_list_add(catalogue, list, series);
    }
}
