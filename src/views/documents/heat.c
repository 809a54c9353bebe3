/* One value of many ranks or GPUs: a row for each, with its most in each stretch of time. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "views/documents/run.h"
#include "views/html/page.h"

enum {
    MOST_ROWS = 1024, /* beyond that, neighbours share one */
    MOST_CELLS = 1 << 17,
    MOST_STORED_POINTS = 2048,
    COLOUR_DIGITS = 4, /* of a stored value: more than a page shows */
    CELL_BYTES = 4,    /* of a page */
};

struct writing {
    struct fl_json *json;

    const struct fl_heat_map *map;
    size_t taken, in_a_row;
    double *cells;
    bool stored;
};

static void raise_cells(double *cells, const struct fl_curve *curve, int64_t from, int64_t to,
                        double value)
{
    int64_t width = fl_curve_stretch(curve);
    int64_t last = (fl_min(to, curve->to) - curve->from) / width;
    for (int64_t i = (from - curve->from) / width; i <= last; i++)
        cells[i] = value > cells[i] ? value : cells[i];
}

/* A shared row is said to be about the one that went highest. */
static void write_row(struct writing *writing, size_t first, size_t points)
{
    struct fl_json *json = writing->json;
    struct fl_series *const *rows = writing->map->rows.items;
    const struct fl_series *highest = rows[first];
    struct fl_buffer label = { 0 };
    for (size_t i = first; i < writing->taken; i++)
        highest = rows[i]->peak > highest->peak ? rows[i] : highest;
    fl_buffer_puts(&label, rows[first]->label);
    if (writing->taken - first > 1)
        fl_buffer_printf(&label, " to %s", rows[writing->taken - 1]->label);
    fl_json_open(json, NULL, '{');
    fl_json_text(json, "label", fl_buffer_text(&label));
    fl_buffer_free(&label);
    fl_subject_json(json, &highest->of);
    fl_json_flag(json, "suspect", highest->suspect);
    const struct fl_series *own = highest->of.gpu ? highest->parts.items[0] : highest;
    fl_json_text(json, "series", own->id);
    fl_json_text(json, "chart", own->chart ? own->chart->id : NULL);
    fl_json_text(json, "part", own->chart ? fl_series_part(own).text : NULL);
    fl_json_open(json, "max", '[');
    for (size_t i = 0; i < points; i++) {
        if (i)
            fl_buffer_byte(json->out, ',');
        fl_put_value(json->out, writing->stored ? fl_significant(writing->cells[i], COLOUR_DIGITS)
                                                : writing->cells[i]);
    }
    fl_json_close(json, ']');
    fl_json_close(json, '}');
}

static void take_curve(void *context, const struct fl_series *series, const struct fl_curve *curve)
{
    (void)series;
    struct writing *writing = context;
    size_t within = writing->taken++ % writing->in_a_row;
    for (size_t i = 0; !within && i < curve->stretches; i++)
        writing->cells[i] = -INFINITY;
    for (size_t i = 0; i < curve->count; i++) {
        const struct fl_curve_point *point = &curve->points[i];
        raise_cells(writing->cells, curve, point->time, point->time, point->max);
        raise_cells(writing->cells, curve, point->time,
                    i + 1 < curve->count ? point[1].time - 1 : curve->to, point->last);
    }
    if (within + 1 == writing->in_a_row || writing->taken == writing->map->rows.count)
        write_row(writing, writing->taken - within - 1, curve->stretches);
}

static size_t row_count(const struct fl_heat_map *map)
{
    return map->rows.count < MOST_ROWS ? map->rows.count : MOST_ROWS;
}

static int write_map(struct fl_json *json, struct fl_catalogue *catalogue,
                     const struct fl_heat_map *map, const struct fl_query *query, bool stored)
{
    struct fl_query bounded = *query;
    if (query->points * row_count(map) > MOST_CELLS)
        bounded.points = MOST_CELLS / row_count(map);
    struct writing writing = { json,

                               map, .stored = stored,
                               .in_a_row = (map->rows.count + MOST_ROWS - 1) / MOST_ROWS,
                               .cells = calloc(bounded.points + 1, sizeof *writing.cells) };
    if (!writing.cells)
        return -ENOMEM;
    fl_json_seconds(json, "from_s", query->from);
    fl_json_seconds(json, "to_s", query->to);
    fl_json_text(json, "unit", map->unit);
    fl_json_open(json, "rows", '[');
    int result =
        fl_series_read(catalogue, map->rows.items, map->rows.count, &bounded, take_curve, &writing);
    fl_json_close(json, ']');
    free(writing.cells);
    return result;
}

static int answer(struct fl_view *view, const struct fl_query *query, struct fl_json *json,
                  struct fl_error *error)
{
    struct fl_catalogue *catalogue = fl_catalogue_of(view);
    if (!catalogue)
        return -ENOMEM;
    for (const struct fl_heat_map *map = catalogue->heat; map < catalogue->heat + FL_HEAT_KINDS;
         map++)
        if (map->rows.count && (!query->ids || strcmp(query->ids, map->id) == 0))
            return write_map(json, catalogue, map, query, false);
    return fl_fail(error, -EINVAL, "there is no such heat map: `run` lists them under `heat`");
}

static int embed_map(struct fl_catalogue *catalogue, struct fl_page *page,
                     const struct fl_heat_map *map, size_t room)
{
    struct fl_buffer json = { 0 };
    struct fl_query query = fl_whole_query(catalogue->view);
    struct fl_label name;
    snprintf(name.text, sizeof name.text, "heat:%s", map->id);

    int64_t points = fl_min((int64_t)(room / CELL_BYTES / row_count(map)), MOST_STORED_POINTS);
    for (size_t i = 0; i < map->rows.count; i++)
        points = fl_min(points, (int64_t)fl_series_stretches(map->rows.items[i]));
    query.points = (size_t)fl_max(points, 1);
    int result = 0;
    for (bool added = false; !added && !result; query.points /= 2) {
        fl_buffer_clear(&json);
        struct fl_json object = { .out = &json, .compact = true };
        fl_json_open(&object, NULL, '{');
        result = write_map(&object, catalogue, map, &query, true);
        fl_json_close(&object, '}');
        added = fl_page_part(page, name.text, &json, query.points > 1 ? room : SIZE_MAX) ||
                page->out->failed;
    }
    fl_buffer_free(&json);
    return result;
}

static int embed(struct fl_view *view, struct fl_page *page, size_t room)
{
    struct fl_catalogue *catalogue = fl_catalogue_of(view);
    int result = catalogue ? 0 : -ENOMEM;
    size_t maps = 0;
    for (size_t i = 0; i < FL_HEAT_KINDS && !result; i++)
        maps += catalogue->heat[i].rows.count != 0;
    for (size_t i = 0; i < FL_HEAT_KINDS && maps && !result; i++)
        if (catalogue->heat[i].rows.count)
            result = embed_map(catalogue, page, &catalogue->heat[i], room / maps);
    return result;
}

const struct fl_document fl_heat_document = {
    .name = "heat",
    .answer = answer,
    .embed = embed,
    .share = 2,
};
