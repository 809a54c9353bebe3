#include "views/series/scan.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "recording/work.h"

/* No recording has summaries that are finer, so rows are known to be exact without asking. */
#define FINEST_SUMMARY (8 * FL_SECOND)

enum {
    LOOSE_DOTS = 1 << 16
};

struct fl_time_range fl_series_life(const struct fl_view *view, const struct fl_series *series)
{
    const struct fl_facts *facts = &view->analysis.facts;
    const struct fl_process_facts *process = fl_facts_process(facts, series->track);
    int64_t end = fl_max(facts->run->streams[series->track->stream].last_time, view->from);
    const struct fl_track *job = facts->nodes[series->track->stream].job;
    if (job)
        end = fl_max(end, fl_min(fl_attrs_number(job->attrs, "end"), view->to));
    if (process && process->end != FL_UNKNOWN)
        end = fl_max(fl_min(end, process->end), view->from);
    return (struct fl_time_range){ fl_min(fl_max(process ? process->start : 0, view->from), end),
                                   end };
}

static void take_rows(void *context, const struct fl_rows *rows)
{
    struct fl_series_reader **by_track = context;
    for (struct fl_series_reader *reader = by_track[rows->track->index]; reader;
         reader = reader->next_on_track) {
        const char *layout = reader->series->recipe->layout;
        if (layout && strcmp(layout, rows->layout->name) == 0)
            fl_reading_take(&reader->reading, rows);
    }
}

static int earlier(const void *left, const void *right)
{
    const struct fl_curve_point *a = left, *b = right;
    return (a->time > b->time) - (a->time < b->time);
}

/* Kernels are stored in the order in which they were reported, not in which they ran. */
static void settle_dots(struct fl_series_reader *reader)
{
    struct fl_curve before = reader->curve, *curve = &reader->curve;
    size_t kept = 0;
    qsort(reader->dots, reader->dot_count, sizeof *reader->dots, earlier);
    curve->points = NULL;
    curve->count = curve->capacity = 0;
    for (size_t i = 0; i < reader->dot_count || kept < before.count;) {
        bool old = i == reader->dot_count ||
                   (kept < before.count && before.points[kept].time <= reader->dots[i].time);
        fl_curve_add(curve, old ? before.points[kept++] : reader->dots[i++]);
    }
    reader->dot_count = 0;
    fl_curve_free(&before);
}

static void take_work(void *context, const struct fl_track *stream, const struct fl_work *work,
                      const char *name, const struct fl_scope *scope)
{
    (void)name, (void)scope;
    struct fl_series_reader *reader = ((struct fl_series_reader **)context)[stream->index];
    while (reader && !reader->curve.dots)
        reader = reader->next_on_track;
    if (!reader || work->kind != FL_WORK_KERNEL || work->shape.occupancy <= 0 ||
        work->begin < reader->curve.from || work->begin > reader->curve.to)
        return;
    if (!FL_RESERVE(reader->dots, reader->dot_capacity, reader->dot_count + 1)) {
        reader->curve.failed = true;
        return;
    }
    reader->dots[reader->dot_count++] = fl_sample_at(
        work->begin, rint(100 * fl_percent(work->shape.occupancy, FL_FULL_OCCUPANCY)) / 100);
    if (reader->dot_count == LOOSE_DOTS)
        settle_dots(reader);
}

/* A value may hold from long before the range. The overview knows it, unless the range begins among
 * the samples of one of its points. */
static void begin_reading(struct fl_view *view, struct fl_series_reader *reader, int64_t resolution,
                          struct fl_time_range *range)
{
    const struct fl_series *series = reader->series;
    struct fl_curve *curve = &reader->curve;
    reader->reading = (struct fl_reading){ series->recipe,
                                           &view->analysis.facts.nodes[series->track->stream],
                                           curve,
                                           resolution,
                                           FL_UNKNOWN,
                                           FL_UNKNOWN,
                                           { FL_UNKNOWN, FL_UNKNOWN } };
    if (resolution)
        fl_curve_thin(curve);
    const struct fl_curve_point *point = fl_curve_at(&series->overview, curve->from);
    int64_t from = point && point->until > curve->from ? point->time : curve->from;
    if (point && !curve->dots)
        fl_curve_add(curve, fl_held_at(point, curve->from - 1));
    range->from = fl_min(range->from, from - fl_reading_reach(&reader->reading, from));
    range->to = fl_max(range->to, curve->to + fl_reading_reach(&reader->reading, curve->to));
}

static void add_word(struct fl_buffer *words, const char *word)
{
    for (const char *at = fl_buffer_text(words); (at = strstr(at, word)); at++)
        if (at[-1] == ' ' && at[strlen(word)] == ' ')
            return;
    fl_buffer_printf(words, "%s%s ", words->len ? "" : " ", word);
}

int fl_scan_series(struct fl_view *view, struct fl_series_reader *readers, int64_t resolution)
{
    size_t track_count = view->analysis.facts.run->track_count;
    struct fl_series_reader **by_track = calloc(track_count + 1, sizeof(struct fl_series_reader *));
    bool *tracks = calloc(track_count + 1, sizeof *tracks);
    struct fl_time_range range = { INT64_MAX, INT64_MIN };
    struct fl_buffer layouts = { 0 };
    struct fl_visitor visitor = { .context = by_track,
                                  .tracks = tracks,
                                  .range = &range,
                                  .resolution = resolution < FINEST_SUMMARY ? 0 : resolution,
                                  .side_by_side = true };
    int result = by_track && tracks ? 0 : -ENOMEM;
    for (struct fl_series_reader *reader = readers; reader && !result; reader = reader->next) {
        size_t index = reader->series->track->index;
        begin_reading(view, reader, reader->curve.dots ? 0 : visitor.resolution, &range);
        reader->next_on_track = by_track[index];
        by_track[index] = reader;
        tracks[index] = true;
        if (reader->curve.dots) {
            visitor.work = take_work;
        } else {
            visitor.rows = take_rows;
            add_word(&layouts, reader->series->recipe->layout);
        }
    }
    visitor.layouts = fl_buffer_text(&layouts) + (layouts.len != 0);
    if (!result && readers)
        result = layouts.failed ? -ENOMEM : fl_reader_scan(view->reader, &visitor);
    for (struct fl_series_reader *reader = readers; reader; reader = reader->next) {
        if (reader->dot_count)
            settle_dots(reader);
        else if (!result && !reader->curve.dots)
            fl_reading_end(&reader->reading, fl_series_life(view, reader->series).to);
        free(reader->dots);
        result = reader->curve.failed ? -ENOMEM : result;
    }
    fl_buffer_free(&layouts);
    free(by_track);
    free(tracks);
    return result;
}
