/* The document `spans`: each span or block as an object, for scripts. */
#include <errno.h>

#include "views/documents/owners.h"
#include "views/documents/spans/overview.h"

enum {
    USUAL_LIMIT = 5000,
    HIGHEST_LIMIT = 100000,
};

static void write_piece(struct fl_json *json, const struct fl_overview *overview,
                        const struct fl_sheet *sheet, bool is_work, const struct fl_piece *piece)
{
    struct fl_scope name = fl_overview_name(overview, piece->name);
    fl_json_text(json, "kind", is_work ? name.stage : "scope");
    fl_json_text(json, "name", name.name);
    fl_json_seconds(json, "begin_s", piece->begin);
    fl_json_seconds(json, "duration_s", piece->end - piece->begin);
    fl_json_integer(json, "count", piece->count);
    if (piece->count > 1) {
        fl_json_seconds(json, "busy_s", piece->busy);
        fl_json_seconds(json, "name_busy_s", piece->own);
        fl_json_integer(json, "errors", piece->errors);
        return;
    }
    if (!is_work) {
        fl_json_flag(json, "open", piece->flags & FL_PIECE_OPEN);
        fl_json_seconds(json, "self_s", piece->flags & FL_PIECE_OPEN ? FL_UNKNOWN : piece->own);
        fl_json_text(json, "stage", fl_text_or_null(name.stage));
        fl_json_text(json, "file", fl_text_or_null(name.file));
        fl_json_integer(json, "line", name.line ? (int64_t)name.line : FL_UNKNOWN);
    }
    fl_details_json(json, "attributes", fl_sheet_details(sheet, piece->details));
}

/* Returns how many spans had no room. */
static int64_t write_lane(struct fl_json *json, const struct fl_overview *overview,
                          const struct fl_sheet *sheet, size_t lane, size_t *room)
{
    const struct fl_rows_of_lane *rows = &sheet->lanes[lane];
    struct fl_label id = fl_lane_id(overview, lane);
    int64_t left_out = 0;
    for (size_t depth = 0; depth < rows->count; depth++) {
        for (size_t i = 0; i < rows->items[depth].count; i++) {
            const struct fl_piece *piece = &rows->items[depth].items[i];
            if (!*room) {
                left_out += piece->count;
                continue;
            }
            --*room;
            fl_json_open(json, NULL, '{');
            write_piece(json, overview, sheet, fl_is_work_lane(overview, lane), piece);
            fl_json_text(json, "lane", id.text);
            fl_json_integer(json, "depth", (int64_t)depth);
            fl_owner_keys(json, &overview->where[lane / 2]);
            fl_json_close(json, '}');
        }
    }
    return left_out;
}

static void write_sheet(struct fl_json *json, const struct fl_overview *overview,
                        const struct fl_sheet *sheet, const char *ids)
{
    fl_sheet_keys(json, overview, sheet);
    fl_json_open(json, "lanes", '[');
    for (size_t i = 0; i < overview->lane_count; i++) {
        if (!fl_lane_is_listed(overview, overview->lanes[i], ids))
            continue;
        fl_json_open(json, NULL, '{');
        fl_lane_keys(json, overview, overview->lanes[i]);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
    size_t room = sheet->most;
    int64_t left_out = 0;
    fl_json_open(json, "spans", '[');
    for (size_t i = 0; i < overview->lane_count; i++)
        left_out += write_lane(json, overview, sheet, overview->lanes[i], &room);
    fl_json_close(json, ']');
    fl_json_integer(json, "left_out", left_out);
}

static int answer(struct fl_view *view, const struct fl_query *query, struct fl_json *json,
                  struct fl_error *error)
{
    if (fl_check_lane_ids(query->ids, error))
        return -EINVAL;
    struct fl_overview *overview = fl_overview_of(view);
    if (!overview)
        return -ENOMEM;
    /* A script wants the spans themselves whenever they fit. */
    struct fl_query finest = *query;
    finest.points = 0;
    struct fl_sheet sheet;
    int result = fl_overview_select(overview, &finest,
                                    fl_limit_of(query, USUAL_LIMIT, HIGHEST_LIMIT), &sheet);
    if (!result)
        write_sheet(json, overview, &sheet, query->ids);
    fl_sheet_free(&sheet);
    return result;
}

const struct fl_document fl_spans_document = {
    .name = "spans",
    .answer = answer,
    .forget = fl_overview_forget,
};
