/* The values of series over a range. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "views/documents/run.h"
#include "views/html/page.h"

enum {
    MOST_IDS = 256,
    MOST_POINTS = 1 << 18, /* of one answer */
    SHOWN_ID_BYTES = 80,
    SERIES_OF_A_PART = 8,
    POINT_BYTES = 22, /* of a page, for a thinned point */
    SERIES_BYTES = 120,
    OPEN_WEIGHT = 6, /* a series that is seen at once gets so many times the points of another */
    FEWEST_POINTS = 16,
};

struct writing {
    struct fl_json *json;
    bool stored;
};

static void write_curve(void *context, const struct fl_series *series, const struct fl_curve *curve)
{
    const struct writing *writing = context;
    fl_curve_json(writing->json, series->id, curve,
                  (struct fl_curve_form){ .stored = writing->stored });
}

static void open_list(struct fl_json *json, const struct fl_query *query)
{
    fl_json_seconds(json, "from_s", query->from);
    fl_json_seconds(json, "to_s", query->to);
    fl_json_open(json, "series", '[');
}

/* Without any ids, those of the charts that are open. */
static int choose(struct fl_catalogue *catalogue, const char *ids, struct fl_series **chosen,
                  size_t *count, struct fl_error *error)
{
    for (const struct fl_chart *chart = catalogue->charts; chart && !ids; chart = chart->next)
        for (size_t i = 0; i < chart->series.count && !chart->folded && *count < MOST_IDS; i++)
            chosen[(*count)++] = chart->series.items[i];
    for (const char *id = ids; id && *id; id += *id == ',') {
        size_t length = strcspn(id, ",");
        if (*count == MOST_IDS)
            return fl_fail(error, -EINVAL, "ask for at most %d series at a time", MOST_IDS);
        if (!(chosen[(*count)++] = fl_series_find(catalogue, id, length)))
            return fl_fail(error, -EINVAL,
                           "there is no series '%.*s': the charts of `run` list them",
                           (int)fl_min((int64_t)length, SHOWN_ID_BYTES), id);
        id += length;
    }
    return 0;
}

static int answer(struct fl_view *view, const struct fl_query *query, struct fl_json *json,
                  struct fl_error *error)
{
    struct fl_catalogue *catalogue = fl_catalogue_of(view);
    struct fl_series *chosen[MOST_IDS];
    size_t count = 0;
    int result = catalogue ? choose(catalogue, query->ids, chosen, &count, error) : -ENOMEM;
    if (result)
        return result;
    struct fl_query bounded = *query;
    if (count * query->points > MOST_POINTS)
        bounded.points = MOST_POINTS / count;
    open_list(json, query);
    result = fl_series_read(catalogue, chosen, count, &bounded, write_curve,
                            &(struct writing){ json, false });
    fl_json_close(json, ']');
    return result;
}

struct fl_label fl_series_part(const struct fl_series *series)
{
    struct fl_label name;
    snprintf(name.text, sizeof name.text, "series:%zu", series->place / SERIES_OF_A_PART);
    return name;
}

static size_t weight_of(const struct fl_series *series)
{
    return series->chart && !series->chart->folded ? OPEN_WEIGHT : 1;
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

static int write_part(struct fl_catalogue *catalogue, size_t first, size_t per_weight,
                      struct fl_buffer *out)
{
    struct fl_json json = { .out = out, .compact = true };
    struct fl_query query = fl_whole_query(catalogue->view);
    int result = 0;
    fl_buffer_clear(out);
    fl_json_open(&json, NULL, '{');
    open_list(&json, &query);
    for (size_t i = first; i < first + SERIES_OF_A_PART && i < catalogue->shown_count && !result;
         i++) {
        struct fl_series *series = catalogue->named.items[i];
        query.points =
            (size_t)fl_min(fl_max((int64_t)(per_weight * weight_of(series)), FEWEST_POINTS),
                           (int64_t)fl_series_stretches(series));
        result = fl_series_read(catalogue, &series, 1, &query, write_curve,
                                &(struct writing){ &json, true });
    }
    fl_json_close(&json, ']');
    fl_json_close(&json, '}');
    return result;
}

static int embed(struct fl_view *view, struct fl_page *page, size_t room)
{
    struct fl_catalogue *catalogue = fl_catalogue_of(view);
    if (!catalogue)
        return -ENOMEM;
    struct fl_buffer json = { 0 };
    size_t start = page->out->len, per_weight = points_per_weight(catalogue, room);
    int result = 0;
    for (size_t first = 0; first < catalogue->shown_count && !result;) {
        size_t used = page->out->len - start;
        bool coarsest = per_weight * OPEN_WEIGHT <= FEWEST_POINTS;
        result = write_part(catalogue, first, per_weight, &json);
        if (fl_page_part(page, fl_series_part(catalogue->named.items[first]).text, &json,
                         coarsest ? SIZE_MAX : room - used)) {
            first += SERIES_OF_A_PART;
        } else { /* the points took more room than most do */
            page->out->len = start;
            per_weight = per_weight * 2 / 3;
            first = 0;
        }
    }
    fl_buffer_free(&json);
    return result;
}

const struct fl_document fl_series_document = {
    .name = "series",
    .answer = answer,
    .embed = embed,
    .share = 8,
    .forget = fl_catalogue_free,
};
