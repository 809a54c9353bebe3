/* The values of series over a range. */
#include <errno.h>

#include "views/documents/run.h"

enum {
    MOST_IDS = 256,
    MOST_POINTS = 1 << 18, /* of one answer */
    SHOWN_ID_BYTES = 80,
};

static void write_curve(void *context, const struct fl_series *series, const struct fl_curve *curve)
{

    fl_curve_json(context, series->id, curve, (struct fl_curve_form){ 0 });
}

void fl_open_series_list(struct fl_json *json, const struct fl_query *query)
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
    fl_open_series_list(json, query);
    result = fl_series_read(catalogue, chosen, count, &bounded, write_curve, json);
    fl_json_close(json, ']');
    return result;
}

const struct fl_document fl_series_document = {
    .name = "series",
    .answer = answer,
    .embed = fl_embed_series,
    .share = 8,
    .forget = fl_catalogue_free,
};
