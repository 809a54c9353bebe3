/* Works series out: from their overviews where those are fine enough, else from the recording. */
#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "views/series/building.h"
#include "views/series/scan.h"

#define SUMMARY_STRETCH (10 * FL_SECOND) /* holds a bucket of the finest summary */

enum {
    OVERVIEW_POINTS = 1 << 20, /* of all measured series together */
    FEWEST_STRETCHES = 128,
    MOST_STRETCHES = 1 << 16,
    PROMINENT_WEIGHT = 8, /* so many times the stretches of another */
    ROWS_OF_A_SUMMARY = 3,
    /* Rather than scan more ticks than this, an answer has fewer points, and comes from summaries.
     */
    MOST_TICKS = 80000,
    FEWEST_SUMMARISED = 100,
    /* Likewise for summaries, where overviews have at least one point in so many. */
    MOST_SUMMARISED_TICKS = 16 * MOST_TICKS,
    NEARLY = 3,
};

struct request {
    int64_t from, to;
    size_t stretches;
    struct fl_series_reader *readers;
    bool failed;
};

static bool is_dots(const struct fl_series *series)
{
    while (!series->recipe)
        series = series->parts.items[0];
    return !series->recipe->layout;
}

/* A join of one series is that series. */
static struct fl_series *source_of(struct fl_series *series)
{
    while (series->parts.count == 1)
        series = series->parts.items[0];
    return series;
}

static struct fl_curve empty_curve(const struct request *request, const struct fl_series *series)
{
    return fl_curve_begin(request->from, request->to, request->stretches, is_dots(series));
}

static bool overview_serves(const struct request *request, const struct fl_series *series)
{
    const struct fl_curve *overview = &series->overview;
    return overview->stretches &&
           overview->width <= (request->to - request->from) / (int64_t)request->stretches + 1;
}

static void add_reader(struct request *request, struct fl_series *series)
{
    series->reader = malloc(sizeof *series->reader);
    request->failed |= !series->reader;
    if (!series->reader)
        return;
    *series->reader =
        (struct fl_series_reader){ series, empty_curve(request, series), .next = request->readers };
    request->readers = series->reader;
}

/* NOLINTNEXTLINE(misc-no-recursion): parts are nested only a few deep */
static void ask_for(struct request *request, struct fl_series *series)
{
    if (!series || series->reader || overview_serves(request, series))
        return;
    for (size_t i = 0; i < series->parts.count; i++)
        ask_for(request, series->parts.items[i]);
    if (series->recipe && (series->overview.count || !series->overview.stretches))
        add_reader(request, series);
}

static void forget_readers(struct request *request)
{
    for (struct fl_series_reader *reader; (reader = request->readers); free(reader)) {
        request->readers = reader->next;
        reader->series->reader = NULL;
        fl_curve_free(&reader->curve);
    }
}

static void join_dots(struct fl_curve *curve, const struct fl_curve *a, const struct fl_curve *b)
{
    curve->failed |= a->failed || b->failed;
    if (a->width > 1 || b->width > 1)
        fl_curve_thin(curve);
    for (size_t i = 0, k = 0; i < a->count || k < b->count;) {
        bool first = k == b->count || (i < a->count && a->points[i].time <= b->points[k].time);
        fl_curve_add(curve, first ? a->points[i++] : b->points[k++]);
    }
}

static struct fl_curve work_out(const struct request *request, struct fl_series *series);

/* By halves, so that the work grows only a little faster than the number of parts. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static struct fl_curve join_parts(const struct request *request, const struct fl_series *series,
                                  size_t first, size_t count)
{
    if (count == 1)
        return work_out(request, series->parts.items[first]);
    struct fl_curve a = join_parts(request, series, first, count / 2);
    struct fl_curve b = join_parts(request, series, first + count / 2, count - count / 2);
    struct fl_curve curve = empty_curve(request, series);
    if (curve.dots)
        join_dots(&curve, &a, &b);
    else
        fl_curve_join(&curve, series->join, &a, &b);
    fl_curve_free(&a);
    fl_curve_free(&b);
    return curve;
}

/* NOLINTNEXTLINE(misc-no-recursion): parts are nested only a few deep */
static struct fl_curve work_out(const struct request *request, struct fl_series *series)
{
    series = source_of(series);
    if (!series->recipe && !overview_serves(request, series))
        return join_parts(request, series, 0, series->parts.count);
    struct fl_curve curve = empty_curve(request, series);
    fl_curve_copy(&curve, series->reader ? &series->reader->curve : &series->overview);
    return curve;
}

static struct fl_curve finish(const struct request *request, struct fl_series *series)
{
    struct fl_curve curve = work_out(request, series);
    struct fl_curve watch =
        series->watch ? work_out(request, series->watch) : (struct fl_curve){ 0 };
    watch.begun = series->watch && fl_curve_at(&source_of(series->watch)->overview, request->from);
    if (watch.count > 1 || (watch.begun && !fl_curve_at(&watch, request->from))) {
        struct fl_curve masked = empty_curve(request, series);
        fl_curve_join(&masked, FL_JOIN_MASK, &curve, &watch);
        fl_curve_free(&curve);
        curve = masked;
    }
    curve.failed |= watch.failed;
    fl_curve_free(&watch);
    for (size_t i = 0; series->ceiling > 0 && i < curve.count; i++) {
        struct fl_curve_point *point = &curve.points[i];
        double *values[] = { &point->min, &point->max, &point->low, &point->last };
        for (size_t k = 0; k < FL_COUNT(values); k++)
            if (*values[k] > (double)series->ceiling && !isinf(*values[k]))
                *values[k] = (double)series->ceiling;
    }
    return curve;
}

static int scan(struct fl_view *view, const struct request *request)
{
    int64_t width = (request->to - request->from) / (int64_t)request->stretches;
    return request->failed ? -ENOMEM
                           : fl_scan_series(view, request->readers, width * ROWS_OF_A_SUMMARY);
}

static void ask_for_all(struct request *request, struct fl_series *const *series, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        ask_for(request, series[i]);
        ask_for(request, series[i]->watch);
    }
}

/* A stream's rows are stored together, so a scan costs much the same for one track as for all. */
static double ticks_to_scan(const struct fl_view *view, const struct request *request,
                            bool thinned_too)
{
    const struct fl_facts *facts = &view->analysis.facts;
    bool *counted = calloc(facts->node_count + 1, sizeof *counted);
    double ticks = 0;
    for (const struct fl_series_reader *reader = request->readers; reader && counted;
         reader = reader->next) {
        size_t stream = reader->series->track->stream;
        const struct fl_node *node = &facts->nodes[stream];
        int64_t from = fl_max(request->from, view->from);
        from = thinned_too ? from : fl_max(from, node->stream->thinned_until);
        int64_t length = fl_min(request->to, view->to) - from;
        if (!counted[stream] && !node->imported_from && length > 0)
            ticks += (double)length / (double)fl_max(node->interval, FL_MILLISECOND);
        counted[stream] = true;
    }
    free(counted);
    return ticks;
}

/* Into how many stretches the readers' overviews divide the range. */
static size_t overview_stretches(const struct request *request)
{
    int64_t widest = 1;
    for (const struct fl_series_reader *reader = request->readers; reader; reader = reader->next)
        widest = fl_max(widest, reader->series->overview.width);
    return (size_t)((request->to - request->from) / widest);
}

/* Perhaps fewer than were asked for. */
static size_t affordable_stretches(const struct fl_view *view, const struct request *request)
{
    size_t asked = request->stretches, kept = overview_stretches(request);
    size_t summarised = (size_t)((request->to - request->from) / SUMMARY_STRETCH);
    if (summarised < FEWEST_SUMMARISED || !request->readers)
        return asked;
    if (kept < asked && kept * NEARLY >= asked &&
        ticks_to_scan(view, request, true) > MOST_SUMMARISED_TICKS)
        return kept;
    return summarised * ROWS_OF_A_SUMMARY < asked &&
                   ticks_to_scan(view, request, false) > MOST_TICKS
               ? summarised
               : asked;
}

int fl_series_read(struct fl_catalogue *catalogue, struct fl_series *const *series, size_t count,
                   const struct fl_query *query,
                   void (*take)(void *context, const struct fl_series *series,
                                const struct fl_curve *curve),
                   void *context)
{
    struct request request = { query->from, query->to, .stretches = query->points };
    ask_for_all(&request, series, count);
    request.stretches = affordable_stretches(catalogue->view, &request);
    if (request.stretches < query->points) {
        forget_readers(&request);
        ask_for_all(&request, series, count);
    }
    int result = request.readers || request.failed ? scan(catalogue->view, &request) : 0;
    for (size_t i = 0; i < count && !result; i++) {
        struct fl_curve curve = finish(&request, series[i]);
        result = curve.failed ? -ENOMEM : 0;
        take(context, series[i], &curve);
        fl_curve_free(&curve);
    }
    forget_readers(&request);
    return result;
}

size_t fl_series_points(struct fl_series *series)
{
    return source_of(series)->overview.count;
}

double fl_series_level(struct fl_series *series, int64_t time)
{
    const struct fl_curve_point *point = fl_curve_at(&source_of(series)->overview, time);
    return point && !fl_is_gap(point->max) ? point->min : 0;
}

bool fl_series_is_whole(struct fl_series *series, size_t points)
{
    return source_of(series)->overview.width == 1 && fl_series_points(series) <= points;
}

size_t fl_series_stretches(struct fl_series *series)
{
    return source_of(series)->overview.stretches;
}

/* NOLINTNEXTLINE(misc-no-recursion): parts are nested only a few deep */
static void mark_prominent(struct fl_series *series)
{
    if (!series || series->prominent)
        return;
    series->prominent = true;
    mark_prominent(series->watch);
    for (size_t i = 0; i < series->parts.count; i++)
        mark_prominent(series->parts.items[i]);
}

/* For one that is not prominent. One that lasts a moment takes only a moment's share. */
static double usual_stretches(const struct fl_catalogue *catalogue)
{
    const struct fl_view *view = catalogue->view;
    double lives = 1;
    for (size_t i = 0; i < catalogue->all.count; i++) {
        const struct fl_series *series = catalogue->all.items[i];
        if (!series->recipe)
            continue;
        struct fl_time_range life = fl_series_life(view, series);
        lives += (series->prominent ? PROMINENT_WEIGHT : 1) * (double)(life.to - life.from) /
                 (double)(view->to - view->from);
    }
    return fmax(OVERVIEW_POINTS / lives, FEWEST_STRETCHES);
}

static void find_peak(struct fl_series *series)
{
    series->peak = fl_curve_peak(&source_of(series)->overview);
    if (series->ceiling > 0)
        series->peak = fmin(series->peak, (double)series->ceiling);
}

static int scan_overviews(struct fl_catalogue *catalogue, size_t stretches, bool only_prominent)
{
    struct fl_view *view = catalogue->view;
    struct request request = { view->from, view->to, .stretches = stretches };
    for (size_t i = 0; i < catalogue->all.count; i++) {
        struct fl_series *series = catalogue->all.items[i];
        if (series->recipe && !series->overview.stretches && (series->prominent || !only_prominent))
            add_reader(&request, series);
    }
    int result = scan(view, &request);
    for (struct fl_series_reader *reader = request.readers; reader; reader = reader->next) {
        reader->series->overview = reader->curve;
        reader->curve.points = NULL;
    }
    forget_readers(&request);
    return result;
}

int fl_read_overviews(struct fl_catalogue *catalogue)
{
    for (const struct fl_chart *chart = catalogue->charts; chart; chart = chart->next)
        for (size_t i = 0; i < chart->series.count && !chart->folded; i++)
            mark_prominent(chart->series.items[i]);
    mark_prominent(catalogue->any_watch);
    double usual = usual_stretches(catalogue);
    int result = scan_overviews(catalogue, (size_t)fmin(usual * PROMINENT_WEIGHT, MOST_STRETCHES),
                                usual * PROMINENT_WEIGHT < MOST_STRETCHES);
    return result ? result : scan_overviews(catalogue, (size_t)usual, false);
}

int fl_join_overviews(struct fl_catalogue *catalogue, size_t first)
{
    for (size_t i = first; i < catalogue->all.count; i++) {
        struct fl_series *series = catalogue->all.items[i];
        struct request request = { catalogue->view->from, catalogue->view->to,
                                   .stretches = MOST_STRETCHES };
        for (size_t part = 0; part < series->parts.count; part++) {
            size_t stretches = fl_series_stretches(series->parts.items[part]);
            request.stretches = stretches < request.stretches ? stretches : request.stretches;
        }
        if (series->parts.count > 1)
            series->overview = work_out(&request, series);
        if (series->overview.failed)
            return -ENOMEM;
        find_peak(series);
    }
    return 0;
}
