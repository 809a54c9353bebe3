/* What each lane is, whose it is, and where it lacks spans that were kept only as totals. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "recording/span_attrs.h"
#include "views/documents/owners.h"
#include "views/documents/spans/overview.h"
#include "views/verdict_forms.h"

#define LEAST_HELD_TIME (10 * FL_SECOND) /* for which a writer keeps only totals of work */
enum {
    MOST_HELD_TIMES = 1000
};

static const struct fl_track *track_of(const struct fl_overview *overview, size_t lane)
{
    return overview->run->tracks[lane / 2];
}

static const struct fl_process_facts *process_of(const struct fl_overview *overview, size_t lane)
{
    return fl_facts_process(&overview->view->analysis.facts, track_of(overview, lane));
}

bool fl_is_work_lane(const struct fl_overview *overview, size_t lane)
{
    return fl_track_is(track_of(overview, lane), "stream");
}

static bool is_main_thread(const struct fl_whereabouts *where)
{
    return where->tid != FL_UNKNOWN && where->tid == where->pid;
}

/* Many threads must not bury the other lanes. */
static int place_in_process(const struct fl_overview *overview, size_t lane)
{
    const struct fl_whereabouts *where = &overview->where[lane / 2];
    if (fl_is_work_lane(overview, lane))
        return 2;
    if (lane % 2)
        return 1;
    return is_main_thread(where) || where->tid == FL_UNKNOWN ? 0 : 3;
}

static int in_reading_order(const void *left, const void *right, void *context)
{
    const struct fl_overview *overview = context;
    const size_t lanes[] = { *(const size_t *)left, *(const size_t *)right };
    int64_t keys[2][4];
    for (size_t i = 0; i < 2; i++) {
        const struct fl_whereabouts *where = &overview->where[lanes[i] / 2];
        const struct fl_process_facts *process = process_of(overview, lanes[i]);
        keys[i][0] = fl_or(where->rank, INT64_MAX);
        keys[i][1] = (int64_t)(process ? process->track->index : lanes[i] / 2);
        keys[i][2] = place_in_process(overview, lanes[i]);
        keys[i][3] = (int64_t)lanes[i];
    }
    size_t at = 0;
    while (at + 1 < FL_COUNT(keys[0]) && keys[0][at] == keys[1][at])
        at++;
    return (keys[0][at] > keys[1][at]) - (keys[0][at] < keys[1][at]);
}

int fl_order_lanes(struct fl_overview *overview)
{
    overview->lanes = calloc(overview->sheet.lane_count + 1, sizeof *overview->lanes);
    if (!overview->lanes)
        return -ENOMEM;
    for (size_t lane = 0; lane < overview->sheet.lane_count; lane++)
        if (overview->sheet.lanes[lane].count || overview->facts[lane].total_count)
            overview->lanes[overview->lane_count++] = lane;
    qsort_r(overview->lanes, overview->lane_count, sizeof *overview->lanes, in_reading_order,
            overview);
    return 0;
}

/* A track's index changes as a run grows, but its id does not. */
struct fl_label fl_lane_id(const struct fl_overview *overview, size_t lane)
{
    const struct fl_track *track = track_of(overview, lane);
    struct fl_label id;
    snprintf(id.text, sizeof id.text, "%u.%" PRIu32 "%s", (unsigned)track->stream, track->id,
             lane % 2 ? "o" : "");
    return id;
}

/* One that no lane has is no mistake: thinning may have taken its track. */
static bool looks_like_lane(const char *id)
{
    return strchr(id, '.') && !id[strspn(id, "0123456789.o")];
}

int fl_check_lane_ids(const char *ids, struct fl_error *error)
{
    return fl_check_ids(ids, looks_like_lane, "the ids of lanes", error);
}

bool fl_lane_is_listed(const struct fl_overview *overview, size_t lane, const char *ids)
{
    return !ids || fl_ids_name(ids, fl_lane_id(overview, lane).text) ||
           fl_ids_name_rank(ids, overview->where[lane / 2].rank);
}

static void put_label(struct fl_buffer *out, const struct fl_overview *overview, size_t lane)
{
    const struct fl_whereabouts *where = &overview->where[lane / 2];
    const char *name = fl_attrs_text(track_of(overview, lane)->attrs, "name", "");
    if (fl_is_work_lane(overview, lane)) {
        if (where->gpu != FL_UNKNOWN)
            fl_buffer_printf(out, "GPU %" PRId64 " ", where->gpu);
        fl_buffer_puts(out, fl_buffer_text(&where->name));
    } else if (lane % 2) {
        fl_buffer_puts(out, "overlapping scopes");
    } else if (is_main_thread(where)) {
        fl_buffer_puts(out, "main thread");
    } else if (where->tid != FL_UNKNOWN) {
        fl_buffer_printf(out, "%s %" PRId64, *name ? name : "thread", where->tid);
    } else {
        fl_buffer_puts(out, *name ? name : "scopes");
    }
}

/* Totals of work say only when the first and the last ran, so any long pause may hide some. */
static void write_held_times(struct fl_json *json, const struct fl_overview *overview, size_t lane,
                             int64_t since)
{
    const struct fl_rows_of_lane *rows = &overview->sheet.lanes[lane];
    const struct fl_lane_facts *facts = &overview->facts[lane];
    size_t count = rows->count ? rows->items->count : 0, written = 0;
    for (size_t i = 0; i < count && written < MOST_HELD_TIMES; i++) {
        const struct fl_piece *piece = &rows->items->items[i];
        if (piece->begin - since >= LEAST_HELD_TIME) {
            fl_range_json(json, since, piece->begin);
            written++;
        }
        since = fl_max(since, piece->end);
    }
    if (since < facts->last)
        fl_range_json(json, since, facts->last);
}

static void write_totals_only(struct fl_json *json, const struct fl_overview *overview, size_t lane)
{
    const struct fl_lane_facts *facts = &overview->facts[lane];
    int64_t thinned = overview->run->streams[track_of(overview, lane)->stream].thinned_until;
    const struct fl_process_facts *process = process_of(overview, lane);
    int64_t start = fl_max(overview->view->from, process ? process->start : FL_UNKNOWN);
    fl_json_open(json, "totals_only", '[');
    if (thinned > start)
        fl_range_json(json, start, thinned);
    if (facts->total_count > facts->count)
        write_held_times(json, overview, lane, fl_max(facts->first, thinned));
    fl_json_close(json, ']');
}

void fl_lane_keys(struct fl_json *json, const struct fl_overview *overview, size_t lane)
{
    const struct fl_whereabouts *where = &overview->where[lane / 2];
    const struct fl_process_facts *process = process_of(overview, lane);
    struct fl_buffer label = { 0 }, owner = { 0 };
    put_label(&label, overview, lane);
    if (process)
        fl_name_process(&owner, &overview->view->analysis.facts, process);
    fl_json_text(json, "id", fl_lane_id(overview, lane).text);
    fl_json_text(json, "kind",
                 fl_is_work_lane(overview, lane) ? "gpu"
                 : lane % 2                      ? "overlapping"
                                                 : "scopes");
    fl_json_text(json, "label", fl_buffer_text(&label));
    fl_json_text(json, "process", process ? fl_buffer_text(&owner) : NULL);
    fl_owner_keys(json, where);
    fl_json_integer(json, "tid", where->tid);
    fl_json_integer(json, "gpu", where->gpu);
    fl_json_integer(json, "rows", (int64_t)overview->sheet.lanes[lane].count);
    fl_json_integer(json, "count", overview->facts[lane].count);
    write_totals_only(json, overview, lane);
    json->out->failed |= label.failed || owner.failed;
    fl_buffer_free(&label);
    fl_buffer_free(&owner);
}

void fl_sheet_keys(struct fl_json *json, const struct fl_overview *overview,
                   const struct fl_sheet *sheet)
{
    fl_json_seconds(json, "from_s", sheet->from);
    fl_json_seconds(json, "to_s", sheet->to);
    fl_json_seconds(json, "stretch_s", sheet->stretch);
    fl_json_integer(json, "only_in_totals", fl_max(overview->only_in_totals, 0));
}

void fl_details_json(struct fl_json *json, const char *key, struct fl_cursor stored)
{
    struct fl_attr items[FL_MAX_ATTRS];
    fl_json_attrs(json, key,
                  stored.left ? fl_get_span_attrs(&stored, items, 0) : (struct fl_attrs){ 0 });
}
