/* The document `lanes`: what `spans` says, as rows of integers, for the page. */
#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "views/documents/owners.h"
#include "views/documents/spans/overview.h"
#include "views/html/page.h"
#include "views/kernel_forms.h"
#include "views/series/series.h"
#include "views/verdict_forms.h"

enum {
    USUAL_LIMIT = 30000,
    HIGHEST_LIMIT = 400000,
    LEAST_PIECE_BYTES = 8, /* of a page */
    USUAL_PIECE_BYTES = 24,
    FEWEST_PIECES = 64,
    STORED_OVERVIEW = 100000,
    STORED_WINDOW = 24000,
    MOST_WINDOWS = 6,
    GRAINS = 64, /* in a stretch: the unit of a block's times */
    LABEL_COLUMNS = 60,
};

struct writing {
    struct fl_json *json;
    const struct fl_overview *overview;
    const struct fl_sheet *sheet;
    struct fl_dictionary names, details; /* those in use; a name as a `used_name` */
    int64_t grain;
};

struct used_name {
    uint32_t id, of_work;
};

/* Or -1 for no bytes. */
static int64_t number_of(struct writing *writing, struct fl_dictionary *all, const void *bytes,
                         size_t len)
{
    if (!len)
        return -1;
    uint32_t number = fl_dictionary_id(all, bytes, len, true);
    writing->json->out->failed |= number == FL_NO_ID;
    return number;
}

/* Seven integers for each piece, of which docs/spans.md has the meaning. */
static void write_row(struct writing *writing, const struct fl_row *row, bool is_work)
{
    int64_t since = 0, grain = writing->grain;
    fl_json_open(writing->json, NULL, '[');
    for (const struct fl_piece *piece = row->items; piece < row->items + row->count; piece++) {
        struct used_name used = { piece->name, is_work };
        int64_t name = number_of(writing, &writing->names, &used, sizeof used);
        int64_t unit = piece->count > 1 ? grain : 1;
        int64_t gap = (piece->begin - since) / unit;
        int64_t length = (piece->end - since) / unit - gap;
        int64_t numbers[] = { piece->count, gap, length, name, 0, 0, piece->errors };
        if (piece->count > 1) {
            numbers[4] = (int64_t)fl_percent(piece->busy, piece->end - piece->begin);
            numbers[5] = (int64_t)fl_percent(piece->own, piece->busy);
        } else {
            numbers[4] = piece->flags & FL_PIECE_OPEN ? -1 : piece->busy - piece->own;
            struct fl_cursor details = fl_sheet_details(writing->sheet, piece->details);
            numbers[5] = number_of(writing, &writing->details, details.at, details.left);
        }
        since += (gap + length) * unit;
        for (size_t i = 0; i < FL_COUNT(numbers); i++)
            fl_json_integer(writing->json, NULL, numbers[i]);
    }
    fl_json_close(writing->json, ']');
}

static void write_names(const struct writing *writing)
{
    struct fl_json *json = writing->json;
    struct fl_buffer label = { 0 };
    fl_json_open(json, "names", '[');
    for (uint32_t i = 0; i < writing->names.count; i++) {
        struct used_name used;
        memcpy(&used, fl_dictionary_entry(&writing->names, i).at, sizeof used);
        struct fl_scope scope = fl_overview_name(writing->overview, used.id);
        fl_buffer_clear(&label);
        if (used.of_work)
            fl_short_kernel_name(&label, scope.name, LABEL_COLUMNS);
        else
            fl_name_scope(&label, &scope, LABEL_COLUMNS);
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "name", scope.name);
        fl_json_text(json, "label", fl_buffer_text(&label));
        fl_json_text(json, "stage", scope.stage);
        fl_json_text(json, "file", scope.file);
        fl_json_integer(json, "line", scope.line);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
    fl_buffer_free(&label);
}

static void write_lanes(struct writing *writing, const char *ids, bool described)
{
    const struct fl_overview *overview = writing->overview;
    struct fl_json *json = writing->json;
    fl_json_open(json, "lanes", '[');
    for (size_t i = 0; i < overview->lane_count; i++) {
        size_t lane = overview->lanes[i];
        const struct fl_rows_of_lane *rows = &writing->sheet->lanes[lane];
        if (!fl_lane_is_listed(overview, lane, ids))
            continue;
        fl_json_open(json, NULL, '{');
        if (described)
            fl_lane_keys(json, overview, lane);
        else
            fl_json_text(json, "id", fl_lane_id(overview, lane).text);
        fl_json_open(json, "pieces", '[');
        for (size_t row = 0; row < rows->count; row++)
            write_row(writing, &rows->items[row], fl_is_work_lane(overview, lane));
        fl_json_close(json, ']');
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}

static void write_sheet(struct fl_json *json, const struct fl_overview *overview,
                        const struct fl_sheet *sheet, const char *ids, bool described)
{
    struct writing writing = { json, overview, sheet, .grain = fl_max(sheet->stretch / GRAINS, 1) };
    fl_sheet_keys(json, overview, sheet);
    fl_json_integer(json, "grain_ns", writing.grain);
    write_lanes(&writing, ids, described);
    write_names(&writing);
    fl_json_open(json, "details", '[');
    for (uint32_t i = 0; i < writing.details.count; i++)
        fl_details_json(json, NULL, fl_dictionary_entry(&writing.details, i));
    fl_json_close(json, ']');
    fl_dictionary_free(&writing.names);
    fl_dictionary_free(&writing.details);
}

static int answer(struct fl_view *view, const struct fl_query *query, struct fl_json *json,
                  struct fl_error *error)
{
    if (fl_check_lane_ids(query->ids, error))
        return -EINVAL;
    struct fl_overview *overview = fl_overview_of(view);
    if (!overview)
        return -ENOMEM;
    struct fl_sheet sheet;
    int result =
        fl_overview_select(overview, query, fl_limit_of(query, USUAL_LIMIT, HIGHEST_LIMIT), &sheet);
    if (!result)
        write_sheet(json, overview, &sheet, query->ids, !query->ids);
    fl_sheet_free(&sheet);
    return result;
}

struct storing {
    struct fl_overview *overview;
    struct fl_page *page;
    size_t room;
    struct fl_time_range windows[MOST_WINDOWS];
    size_t window_count;
};

/* False if it would take more than `room`. */
static bool store(struct storing *storing, const struct fl_sheet *sheet, bool is_window,
                  size_t room)
{
    struct fl_buffer out = { 0 };
    struct fl_json json = { .out = &out, .compact = true };
    char name[32] = "lanes";
    if (is_window)
        snprintf(name, sizeof name, "lanes/%zu", storing->window_count);
    fl_json_open(&json, NULL, '{');
    write_sheet(&json, storing->overview, sheet, NULL, !is_window);
    fl_json_open(&json, "windows", '[');
    for (size_t i = 0; !is_window && i < storing->window_count; i++)
        fl_range_json(&json, storing->windows[i].from, storing->windows[i].to);
    fl_json_close(&json, ']');
    fl_json_close(&json, '}');
    size_t size = fl_page_part(storing->page, name, &out, room);
    storing->room -= size;
    fl_buffer_free(&out);
    return size > 0;
}

/* Most of a window lies before its moment, since what led up to that matters. */
static int store_window(struct storing *storing, int64_t moment, size_t room)
{
    for (size_t i = 0; i < storing->window_count; i++)
        if (storing->windows[i].from <= moment && moment <= storing->windows[i].to)
            return 0;
    size_t most = (size_t)fl_min((int64_t)room / USUAL_PIECE_BYTES, STORED_WINDOW);
    int64_t width = fl_overview_reach(storing->overview, moment, most * 3 / 4);
    for (int tries = 0; tries < 4 && most >= FEWEST_PIECES; tries++, width /= 4) {
        struct fl_query query = { moment - width, moment + width / 5 + 1, .points = 0 };
        struct fl_sheet sheet;
        int result = fl_overview_select(storing->overview, &query, most, &sheet);
        bool empty = !sheet.count; /* as where only totals were kept */
        if (!result && !empty && (!sheet.stretch || tries == 3))
            result = store(storing, &sheet, true, room);
        fl_sheet_free(&sheet);
        if (result > 0)
            storing->windows[storing->window_count++] =
                (struct fl_time_range){ query.from, query.to };
        if (result || empty)
            return result < 0 ? result : 0;
    }
    return 0;
}

/* When the last span ended that was not left open. */
static int64_t last_end(const struct fl_overview *overview)
{
    int64_t last = overview->view->from;
    for (size_t i = 0; i < overview->lane_count; i++) {
        const struct fl_rows_of_lane *rows = &overview->sheet.lanes[overview->lanes[i]];
        for (const struct fl_row *row = rows->items; row < rows->items + rows->count; row++) {
            size_t count = row->count;
            while (count && row->items[count - 1].flags)
                count--;
            last = count ? fl_max(last, row->items[count - 1].end) : last;
        }
    }
    return last;
}

static int store_windows(struct storing *storing)
{
    struct fl_view *view = storing->overview->view;
    int64_t moments[MOST_WINDOWS] = { last_end(storing->overview) };
    size_t count = 1, room = storing->room / 2;
    for (size_t i = 0; i < view->analysis.finding_count && count < MOST_WINDOWS; i++) {
        moments[count] = fl_evidence_times(view, &view->analysis.findings[i]).at;
        count += moments[count] != FL_UNKNOWN;
    }
    int result = 0;
    for (size_t i = 0; i < count && !result; i++)
        result = store_window(storing, moments[i], room / count);
    return result;
}

static int store_overview(struct storing *storing)
{
    struct fl_query query = fl_whole_query(storing->overview->view);
    query.points = 0;
    int result = 0;
    for (size_t most = (size_t)fl_min((int64_t)storing->room / LEAST_PIECE_BYTES, STORED_OVERVIEW);
         !result && most >= FEWEST_PIECES; most /= 2) {
        struct fl_sheet sheet;
        result = fl_overview_select(storing->overview, &query, most, &sheet);
        if (!result)
            result = store(storing, &sheet, false, storing->room);
        fl_sheet_free(&sheet);
    }
    return result;
}

/* Positive if it stored anything. */
static int store_all(struct storing *storing)
{
    const struct fl_sheet *all = &storing->overview->sheet;
    if (!storing->overview->lane_count && storing->overview->only_in_totals <= 0)
        return 0;
    if (!all->stretch && all->count <= storing->room / LEAST_PIECE_BYTES &&
        store(storing, all, false, storing->room))
        return 1;
    int result = store_windows(storing);
    return result ? result : store_overview(storing);
}

static int embed(struct fl_view *view, struct fl_page *page, size_t room)
{
    struct storing storing = { fl_rough_overview(view, STORED_OVERVIEW), page, .room = room };
    if (!storing.overview)
        return -ENOMEM;
    int result = store_all(&storing);
    fl_overview_forget(storing.overview);
    return result < 0 ? result : 0;
}

const struct fl_document fl_lanes_document = {
    .name = "lanes",
    .answer = answer,
    .embed = embed,
    .share = 8,
    .forget = fl_overview_forget,
};
