/* Stores the series of all charts in a page, as finely as the room allows. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/lanes.h"
#include "views/documents/run.h"
#include "views/html/page.h"

enum {
    SERIES_OF_A_PART = 8,
    POINT_BYTES = 18, /* of a page, for a thinned point */
    SERIES_BYTES = 120,
    OPEN_WEIGHT = 12, /* a series that is seen at once gets so many times the points of another */
    FEWEST_POINTS = 4,
    CLOSE_UPS = 3,
    CLOSE_UP_POINTS = 800,
    CLOSE_UP_SHARE = 4, /* together they get one part in so many of the room */
    LEAST_ZOOM = 4,     /* that is worth a close-up */
    END_ZOOM = 200,     /* of the one of the run's end */
};

struct storing {
    struct fl_catalogue *catalogue;
    struct fl_json json;
    size_t per_weight;
    struct fl_time_range ranges[CLOSE_UPS]; /* in order */
    size_t range_count, range;
    struct fl_curve (*close_ups)[CLOSE_UPS]; /* by a series' place */
};

struct fl_label fl_series_part(const struct fl_series *series)
{
    struct fl_label name;
    snprintf(name.text, sizeof name.text, "series:%zu", series->place / SERIES_OF_A_PART);
    return name;
}

static size_t weight_of(const struct fl_series *series)
{
    return series->chart->folded ? 1 : OPEN_WEIGHT;
}

/* What one series leaves unused goes to the others. */
static size_t points_per_weight(const struct fl_catalogue *catalogue, size_t room)
{
    size_t low = 1, high = room / POINT_BYTES + 2;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2, bytes = 0;
        for (size_t i = 0; i < catalogue->shown_count; i++) {
            struct fl_series *series = catalogue->named.items[i];
            size_t wanted = fl_series_points(series), given = middle * weight_of(series);
            bytes += SERIES_BYTES + POINT_BYTES * (wanted < given ? wanted : given);
        }
        *(bytes <= room ? &low : &high) = middle;
    }
    return low;
}

static void add_range(struct storing *storing, int64_t from, int64_t to)
{
    const struct fl_view *view = storing->catalogue->view;
    struct fl_time_range *ranges = storing->ranges;
    size_t at = 0;
    while (at < storing->range_count && ranges[at].to < from)
        at++;
    if (storing->range_count == CLOSE_UPS || to - from > (view->to - view->from) / LEAST_ZOOM ||
        (at < storing->range_count && ranges[at].from <= to))
        return;
    memmove(ranges + at + 1, ranges + at, (storing->range_count++ - at) * sizeof *ranges);
    ranges[at] = (struct fl_time_range){ from, to };
}

static void keep_close_up(void *context, const struct fl_series *series,
                          const struct fl_curve *curve)
{
    struct storing *storing = context;
    struct fl_curve *kept = &storing->close_ups[series->place][storing->range];
    *kept = fl_curve_begin(curve->from, curve->to, curve->stretches, curve->dots);
    fl_curve_copy(kept, curve);
}

/* A click on a finding zooms to its evidence, and everyone looks at the end. Even in a week's run
 * there must be something to see. Takes what they need from *room. */
static int read_close_ups(struct storing *storing, size_t *room)
{
    struct fl_catalogue *catalogue = storing->catalogue;
    const struct fl_view *view = catalogue->view;
    struct fl_series **open = calloc(catalogue->shown_count + 1, sizeof(struct fl_series *));
    size_t count = 0, per_weight = points_per_weight(catalogue, *room);
    if (!open)
        return -ENOMEM;
    for (size_t i = 0; i < catalogue->shown_count; i++) {
        struct fl_series *series = catalogue->named.items[i];
        if (!series->chart->folded && !fl_series_is_whole(series, per_weight * OPEN_WEIGHT))
            open[count++] = series;
    }
    for (size_t i = 0; i < view->analysis.finding_count; i++) {
        struct fl_evidence evidence = fl_evidence_times(view, &view->analysis.findings[i]);
        add_range(storing, evidence.from, evidence.to);
    }
    add_range(storing, view->to - (view->to - view->from) / END_ZOOM - 1, view->to);
    size_t bytes = count * storing->range_count * POINT_BYTES;
    size_t points =
        bytes ? (size_t)fl_min((int64_t)(*room / CLOSE_UP_SHARE / bytes), CLOSE_UP_POINTS) : 0;
    int result = 0;
    *room -= points * bytes;
    for (size_t i = 0; i < storing->range_count && points && !result; i++) {
        struct fl_query query = { storing->ranges[i].from, storing->ranges[i].to,
                                  .points = points };
        storing->range = i;
        result = fl_series_read(catalogue, open, count, &query, keep_close_up, storing);
    }
    free(open);
    return result;
}

static void write_curve(void *context, const struct fl_series *series, const struct fl_curve *curve)
{
    struct storing *storing = context;
    struct fl_curve finer[CLOSE_UPS];
    size_t count = 0;
    for (size_t i = 0; i < storing->range_count; i++) {
        const struct fl_curve *close_up = &storing->close_ups[series->place][i];
        storing->json.out->failed |= close_up->failed;
        if (close_up->stretches && close_up->width < curve->width)
            finer[count++] = *close_up;
    }
    fl_spliced_json(&storing->json, series->id, curve, finer, count,
                    (struct fl_curve_form){ .stored = true });
}

static int write_part(struct storing *storing, size_t first, struct fl_buffer *out)
{
    struct fl_catalogue *catalogue = storing->catalogue;
    struct fl_query query = fl_whole_query(catalogue->view);
    int result = 0;
    fl_buffer_clear(out);
    storing->json = (struct fl_json){ .out = out, .compact = true };
    fl_json_open(&storing->json, NULL, '{');
    fl_open_series_list(&storing->json, &query);
    for (size_t i = first; i < first + SERIES_OF_A_PART && i < catalogue->shown_count && !result;
         i++) {
        struct fl_series *series = catalogue->named.items[i];
        int64_t given = fl_max((int64_t)(storing->per_weight * weight_of(series)), FEWEST_POINTS);
        query.points = (size_t)fl_min(given, (int64_t)fl_series_stretches(series));
        result = fl_series_read(catalogue, &series, 1, &query, write_curve, storing);
    }
    fl_json_close(&storing->json, ']');
    fl_json_close(&storing->json, '}');
    return result;
}

struct part {
    struct fl_label name;
    struct fl_buffer json, packed;
};

static int pack(void *parts, size_t which)
{
    struct part *part = (struct part *)parts + which;
    fl_buffer_clear(&part->packed);
    fl_page_part(&(struct fl_page){ .out = &part->packed }, part->name.text, &part->json, SIZE_MAX);
    return part->packed.failed ? -ENOMEM : 0;
}

/* Compressing is half of the work, and is done side by side. */
static int pack_all(struct storing *storing, struct part *parts, size_t count, size_t *size)
{
    int result = 0;
    for (size_t i = 0; i < count && !result; i++) {
        parts[i].name = fl_series_part(storing->catalogue->named.items[i * SERIES_OF_A_PART]);
        result = write_part(storing, i * SERIES_OF_A_PART, &parts[i].json);
    }
    result = result ? result : fl_in_lanes(FL_MAX_LANES, count, pack, parts);
    *size = 0;
    for (size_t i = 0; i < count; i++)
        *size += parts[i].packed.len;
    return result;
}

static int write_parts(struct storing *storing, struct fl_page *page, size_t room)
{
    size_t count = (storing->catalogue->shown_count + SERIES_OF_A_PART - 1) / SERIES_OF_A_PART,
           size;
    struct part *parts = calloc(count + 1, sizeof *parts);
    if (!parts)
        return -ENOMEM;
    int result;
    /* The points may take more room than most do. */
    while (!(result = pack_all(storing, parts, count, &size)) && size > room && storing->per_weight)
        storing->per_weight = storing->per_weight * 3 / 5;
    for (size_t i = 0; i < count; i++) {
        fl_buffer_append(page->out, parts[i].packed.data, parts[i].packed.len);
        fl_buffer_free(&parts[i].json);
        fl_buffer_free(&parts[i].packed);
    }
    free(parts);
    return result;
}

int fl_embed_series(struct fl_view *view, struct fl_page *page, size_t room)
{
    struct storing storing = { .catalogue = fl_catalogue_of(view) };
    if (storing.catalogue)
        storing.close_ups = calloc(storing.catalogue->shown_count + 1, sizeof *storing.close_ups);
    if (!storing.close_ups)
        return -ENOMEM;
    size_t rest = room;
    int result = read_close_ups(&storing, &rest);
    storing.per_weight = points_per_weight(storing.catalogue, rest);
    result = result ? result : write_parts(&storing, page, room);
    for (size_t i = 0; i < storing.catalogue->shown_count; i++)
        for (size_t k = 0; k < CLOSE_UPS; k++)
            fl_curve_free(&storing.close_ups[i][k]);
    free(storing.close_ups);
    return result;
}
