#include "views/comparison/metric.h"

#include <stdio.h>
#include <stdlib.h>

#include "views/series/building.h"

/* clang-format off */
static const struct alias {
    const char *name, *title;
    const char *family, *quantity; /* as in the ids of series; the first is NULL for a whole id */
} aliases[] = {
    { "memory", "Memory of the job", NULL, "memory" },
    { "gpu_memory", "GPU memory", "gpu", "used" },
    { "gpu_memory", "GPU memory", "gpu", "reserved" },
    { "gpu", "GPU utilisation", "gpu", "busy" },
    { "cpu", "Host CPU", "host", "cpu" },
    { "ram", "Host RAM", "host", "ram" },
    { "cores", "Cores used by the job", NULL, "cpu" },
};

/* Those of columns, as charts name them. Any other is a count. */
static const struct {
    const char *stored, *shown;
    double scale;
} units[] = {
    { "bytes", "bytes", 1 }, { "bytes/s", "bytes_per_s", 1 }, { "percent", "percent", 1 },
    { "celsius", "celsius", 1 }, { "mW", "watts", 1e-3 }, { "MHz", "mhz", 1 }, { "ns", "seconds", 1e-9 },
};
/* clang-format on */

struct search {
    struct fl_catalogue *catalogue;
    const char *name;
    struct fl_words *known;
    struct fl_series_list found;
    bool of_counters;
    struct fl_words seen; /* pairs of a track and a layout */
};

static void find_alias(struct search *search, const struct alias *alias)
{
    if (alias->family)
        fl_find_all(search->catalogue, alias->family, alias->quantity, &search->found);
    else
        fl_list_add(search->catalogue, &search->found,
                    fl_series_find(search->catalogue, alias->quantity, strlen(alias->quantity)));
}

static bool is_alias(const char *name)
{
    for (size_t i = 0; i < FL_COUNT(aliases); i++)
        if (strcmp(aliases[i].name, name) == 0)
            return true;
    return false;
}

/* The one that was found, or NULL. Without a name, any will do. */
static const struct alias *search_aliases(struct search *search)
{
    for (const struct alias *alias = aliases; alias < aliases + FL_COUNT(aliases); alias++) {
        find_alias(search, alias);
        if (search->found.count && (!search->name || strcmp(search->name, alias->name) == 0))
            return alias;
        fl_words_add(search->known, search->found.count ? alias->name : NULL);
        search->found.count = 0;
    }
    return NULL;
}

/* "gpu.power" stands for "gpu.0.power" and all like it. */
static void search_charts(struct search *search)
{
    const struct fl_series_list *named = &search->catalogue->named;
    for (size_t i = 0; i < named->count; i++) {
        struct fl_series *series = named->items[i];
        char general[64] = "";
        if (series->of.gpu || fl_starts_with(series->id, "host.") || series->of.rank)
            snprintf(general, sizeof general, "%.*s%s", (int)strcspn(series->id, "."), series->id,
                     strrchr(series->id, '.'));
        fl_words_add(search->known, general);
        if (strcmp(general, search->name) == 0 || strcmp(series->id, search->name) == 0)
            fl_list_add(search->catalogue, &search->found, series);
    }
}

static void add_measured(struct search *search, const struct fl_track *track,
                         const struct fl_recipe *recipe, const char *unit)
{
    struct fl_naming naming = { search->name, search->name, unit, .role = "line" };
    fl_list_add(search->catalogue, &search->found,
                fl_named(fl_track_series(search->catalogue, track, recipe), naming));
}

static void search_counters(struct search *search)
{
    static const struct fl_recipe value = { "counter", FL_LEVEL, { "value" }, .on_change = true };
    const struct fl_run_info *run = search->catalogue->view->analysis.facts.run;
    for (size_t i = 0; i < run->track_count; i++) {
        const char *name = fl_attrs_text(run->tracks[i]->attrs, "name", "");
        if (!fl_track_is(run->tracks[i], "counter"))
            continue;
        const char *whole = fl_kept_text(search->catalogue, "counter.%s", name);
        fl_words_add(search->known, is_alias(name) ? whole : name);
        if (strcmp(name, search->name) == 0 || strcmp(whole, search->name) == 0)
            add_measured(search, run->tracks[i], &value, "count");
    }
}

static void add_column(struct search *search, const struct fl_rows *rows,
                       const struct fl_column *column)
{
    struct fl_catalogue *catalogue = search->catalogue;
    struct fl_recipe *recipe = fl_analysis_allocate(&catalogue->view->analysis, sizeof *recipe);
    const char *unit = "count";
    catalogue->failed |= !recipe;
    if (!recipe)
        return;
    *recipe = (struct fl_recipe){ fl_kept_text(catalogue, "%s", rows->layout->name),
                                  .columns = { fl_kept_text(catalogue, "%s", column->name) },
                                  .on_change = true };
    for (size_t i = 0; i < FL_COUNT(units); i++) {
        if (strcmp(units[i].stored, column->unit) == 0) {
            unit = units[i].shown;
            recipe->scale = units[i].scale;
        }
    }
    add_measured(search, rows->track, recipe, unit);
}

static void search_columns(void *context, const struct fl_rows *rows)
{
    struct search *search = context;
    const struct fl_layout *layout = rows->layout;
    size_t before = search->seen.all.count;
    char name[256];
    snprintf(name, sizeof name, "%zu %s", rows->track->index, layout->name);
    fl_words_add(&search->seen, name);
    if (search->seen.all.count == before || fl_track_is(rows->track, "counter"))
        return;
    for (size_t i = 0; i < layout->column_count; i++) {
        snprintf(name, sizeof name, "%s.%s", layout->name, layout->columns[i].name);
        fl_words_add(search->known, name);
        if (strcmp(name, search->name) == 0)
            add_column(search, rows, &layout->columns[i]);
    }
}

static int search_recording(struct search *search)
{
    struct fl_catalogue *catalogue = search->catalogue;
    struct fl_visitor visitor = { .rows = search_columns,
                                  .context = search,
                                  .resolution = catalogue->view->to - catalogue->view->from };
    search_counters(search);
    search->of_counters = search->found.count > 0;
    int result = search->found.count ? 0 : fl_reader_scan(catalogue->view->reader, &visitor);
    return result || search->seen.failed || catalogue->failed ? -ENOMEM : 0;
}

struct means {
    struct fl_curve *curve; /* gets that of the last series */
    const struct fl_series *last;
    struct fl_time_range life;
    size_t left; /* to be counted; a join of them may follow */
    double sum, count;
};

/* Where a stretch has several samples, its last stands for all. */
static double mean_of(const struct fl_curve *curve, struct fl_time_range life)
{
    double sum = 0, weights = 0;
    for (size_t i = 0; i < curve->count; i++) {
        const struct fl_curve_point *point = &curve->points[i];
        int64_t end = i + 1 < curve->count ? point[1].time : curve->to;
        int64_t length = fl_min(end, life.to) - fl_max(point->time, life.from);
        double weight = curve->dots ? 1 : (double)fl_max(length, 1);
        if (!fl_is_gap(point->last) && (curve->dots || length >= 0)) {
            sum += (point->low + point->last) / 2 * weight;
            weights += weight;
        }
    }
    return weights ? sum / weights : NAN;
}

static void take_curve(void *context, const struct fl_series *series, const struct fl_curve *curve)
{
    struct means *means = context;
    double mean = means->left ? mean_of(curve, means->life) : NAN;
    means->left -= means->left > 0;
    means->sum += isnan(mean) ? 0 : mean;
    means->count += !isnan(mean);
    if (series == means->last) {
        *means->curve = fl_curve_begin(curve->from, curve->to, curve->stretches, curve->dots);
        fl_curve_copy(means->curve, curve);
    }
}

static int read_found(struct search *search, struct fl_time_range life,
                      struct fl_measure_of_run *found)
{
    struct fl_catalogue *catalogue = search->catalogue;
    struct fl_series_list *list = &search->found, parts = { 0 };
    struct means means = { &found->curve, .life = life, .left = list->count };
    struct fl_query query = fl_whole_query(catalogue->view);
    query.points = FL_MAX_STRETCHES;
    for (size_t i = 0; list->count > 1 && i < list->count; i++)
        fl_list_add(catalogue, &parts, list->items[i]);
    fl_list_add(catalogue, list, fl_joined(catalogue, FL_JOIN_BAND, &parts));
    if (catalogue->failed)
        return -ENOMEM;
    means.last = list->items[list->count - 1];
    int result = fl_series_read(catalogue, list->items, list->count, &query, take_curve, &means);
    found->mean = means.count ? means.sum / means.count : NAN;
    return found->curve.failed ? -ENOMEM : result;
}

static double limit_of(const struct fl_view *view, const struct fl_series *series)
{
    /* The job's limit is not that of some of its processes. */
    if (view->analysis.facts.run->selected.some_processes && strcmp(series->id, "memory") == 0)
        return NAN;
    for (size_t i = 0; series->chart && i < series->chart->limit_count; i++)
        if (strcmp(series->chart->limits[i].unit, series->unit) == 0)
            return series->chart->limits[i].value;
    return NAN;
}

int fl_metric_measure(struct fl_metric *metric, struct fl_view *view, struct fl_time_range life,
                      struct fl_measure_of_run *found)
{
    struct search search = { fl_catalogue_of(view), metric->name, .known = &metric->known };
    *found = (struct fl_measure_of_run){ .mean = NAN, .limit = NAN };
    if (!search.catalogue)
        return -ENOMEM;
    const struct alias *alias = search_aliases(&search);
    if (!search.found.count && search.name)
        search_charts(&search);
    int result = !search.found.count && search.name ? search_recording(&search) : 0;
    /* An alias must not mean one thing in one run, and a series or counter in the next. */
    size_t count = !alias && search.name && is_alias(search.name) ? 0 : search.found.count;
    if (!result && count)
        result = read_found(&search, life, found);
    if (!result && count && !fl_is_gap(fl_curve_peak(&found->curve))) {
        found->limit = limit_of(view, search.found.items[0]);
        metric->name = alias ? alias->name : metric->name;
        metric->title = alias ? alias->title : metric->name;
        metric->unit = search.found.items[0]->unit;
        metric->is_counter = search.of_counters;
        metric->dots = found->curve.dots;
        metric->joined |= count > 1;
    }
    free(search.found.items);
    fl_words_free(&search.seen);
    return result;
}
