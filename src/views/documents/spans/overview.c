#include "views/documents/spans/overview.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "recording/work_totals.h"
#include "views/documents/spans/summed.h"

#define SUMMED_STRETCH (INT64_C(1) << 38) /* about what a recording's totals cover */

enum {
    SCREEN_STRETCHES = 2000,
    OVERVIEW_PIECES = 400000,
    QUICK_SPANS = 250000, /* that a question may have decoded, if the overview is nearly as good */
    NEARLY = 16,
};

static int count_work_totals(struct fl_overview *overview)
{
    bool any = false;
    for (size_t i = 0; i < overview->run->track_count; i++)
        any |= fl_track_is(overview->run->tracks[i], "stream");
    struct fl_work_tally tally = { 0 };
    int result = any ? fl_reader_work_totals(overview->view->reader, &tally) : 0;
    for (size_t i = 0; i < tally.totals.count; i++) {
        const struct fl_work_total *total = &tally.totals.items[i];
        int64_t count = (int64_t)fl_work_total_events(total);
        if (total->longest.kind >= FL_WORK_ALLOCATION || !count)
            continue;
        overview->only_in_totals = fl_saturated_sum(overview->only_in_totals, count);
        if (!total->track)
            continue;
        struct fl_lane_facts *lane =
            &overview->facts[fl_lane_of(overview->run->tracks[total->track - 1], false)];
        lane->first = lane->total_count ? fl_min(lane->first, total->first) : total->first;
        lane->last = fl_max(lane->last, total->last);
        lane->total_count = fl_saturated_sum(lane->total_count, count);
    }
    fl_work_tally_free(&tally);
    return result;
}

/* About the least stretch that the totals show to be needed. Starting there saves merging again and
 * again. */
static int64_t first_stretch(const struct fl_view *view, size_t most)
{
    const struct fl_run_info *run = fl_reader_info(view->reader);
    const struct fl_totals *totals = &view->analysis.scopes.totals;
    int64_t thinned = view->from;
    for (size_t i = 0; i < run->stream_count; i++)
        thinned = fl_max(thinned, run->streams[i].thinned_until);
    double kept = (double)(view->to - thinned) / (double)(view->to - view->from);
    for (int64_t stretch = 1;; stretch *= 2) {
        double pieces = 0;
        for (size_t i = 0; i < totals->count; i++)
            pieces += (double)fl_min(totals->items[i]->count, totals->items[i]->sum / stretch);
        if (pieces * kept <= (double)most || stretch > FL_MAX_TIME)
            return stretch > 1 ? stretch : 0;
    }
}

static int survey(struct fl_overview *overview, int64_t stretch)
{
    const struct fl_view *view = overview->view;
    const struct fl_totals *totals = &view->analysis.scopes.totals;
    size_t lanes = 2 * overview->run->track_count;
    overview->facts = calloc(lanes + 1, sizeof *overview->facts);
    overview->where = fl_place_tracks(&view->analysis.facts);
    if (!overview->facts || !overview->where)
        return -ENOMEM;
    for (size_t i = 0; i < totals->count; i++)
        overview->only_in_totals =
            fl_saturated_sum(overview->only_in_totals, totals->items[i]->count);
    /* Clocks may put a span a little outside the run. */
    int64_t margin = fl_min(view->to - view->from + FL_SECOND, FL_MAX_TIME / 4);
    int result = count_work_totals(overview);
    if (!result)
        result = fl_sheet_begin(&overview->sheet, lanes, view->from - margin, view->to + margin,
                                stretch, OVERVIEW_PIECES);
    if (!result)
        result = fl_read_all_pieces(overview);
    if (!result)
        result = fl_sheet_finish(&overview->sheet);
    for (size_t lane = 0; lane < lanes; lane++)
        overview->only_in_totals -= overview->facts[lane].count;
    return result ? result : fl_order_lanes(overview);
}

void fl_overview_forget(void *kept)
{
    struct fl_overview *overview = kept;
    fl_sheet_free(&overview->sheet);
    fl_dictionary_free(&overview->names);
    fl_whereabouts_free(overview->where, overview->run->track_count);
    free(overview->facts);
    free(overview->lanes);
    free(overview);
}

static struct fl_overview *make(struct fl_view *view, int64_t stretch, bool from_totals)
{
    struct fl_overview *overview = malloc(sizeof *overview);
    if (!overview)
        return NULL;
    *overview =
        (struct fl_overview){ view, fl_reader_info(view->reader), .from_totals = from_totals };
    if (!survey(overview, stretch))
        return overview;
    fl_overview_forget(overview);
    return NULL;
}

struct fl_overview *fl_overview_of(struct fl_view *view)
{
    void **kept = fl_view_kept(view, &fl_spans_document);
    if (!*kept)
        *kept = make(view, first_stretch(view, OVERVIEW_PIECES), false);
    return *kept;
}

struct fl_overview *fl_rough_overview(struct fl_view *view, size_t pieces)
{
    int64_t stretch = first_stretch(view, pieces);
    int64_t pixel = (view->to - view->from) / SCREEN_STRETCHES;
    int64_t fine = first_stretch(view, OVERVIEW_PIECES); /* 0 if spans are few enough to decode */
    if (fine && fl_max(stretch, pixel) >= SUMMED_STRETCH / 2) {
        struct fl_overview *overview = make(view, fl_max(stretch, SUMMED_STRETCH), true);
        if (!overview || !fl_rows_collide(overview))
            return overview;
        fl_overview_forget(overview);
    }
    return make(view, fine, false);
}

struct fl_scope fl_overview_name(const struct fl_overview *overview, uint32_t name)
{
    struct fl_cursor stored = fl_dictionary_entry(&overview->names, name);
    return fl_get_scope(&stored);
}

/* Copies the overview's pieces that touch the sheet's range. With `after`, only the spans that a
 * reading of ends up to then has missed. */
static void copy_lane(const struct fl_overview *overview, struct fl_sheet *sheet, size_t lane,
                      int64_t after)
{
    const struct fl_rows_of_lane *rows = &overview->sheet.lanes[lane];
    bool placed_anew = after != FL_UNKNOWN && (lane % 2 || fl_is_work_lane(overview, lane));
    for (size_t at = 0; at < rows->count; at++) {
        const struct fl_row *row = &rows->items[at];
        for (size_t i = fl_row_find(row, sheet->from); i < row->count; i++) {
            const struct fl_piece *piece = &row->items[i];
            if (piece->begin > sheet->to && at + 1 < FL_MOST_OVERLAPS)
                break;
            if (after == FL_UNKNOWN || piece->flags || (piece->count == 1 && piece->end > after))
                fl_sheet_copy(sheet, lane, placed_anew ? FL_ANY_ROW : (int)at, &overview->sheet,
                              piece);
        }
    }
}

/* Adds about how many spans lie between two times, and the time that their blocks cover. */
static void add_load(const struct fl_rows_of_lane *rows, int64_t from, int64_t to, double *spans,
                     double *merged_time)
{
    for (const struct fl_row *row = rows->items; row < rows->items + rows->count; row++) {
        for (size_t at = fl_row_find(row, from); at < row->count && row->items[at].begin <= to;
             at++) {
            const struct fl_piece *piece = &row->items[at];
            int64_t part = fl_min(piece->end, to) - fl_max(piece->begin, from);
            double share = (double)(part + 1) / (double)(piece->end - piece->begin + 1);
            *spans += piece->count > 1 ? share * (double)piece->count : 1;
            *merged_time += piece->count > 1 ? (double)part : 0;
        }
    }
}

/* A reading decodes all of each stream that has one of the lanes. */
static bool is_quick_to_read(const struct fl_overview *overview, const struct fl_sheet *sheet,
                             const bool *wanted)
{
    const struct fl_run_info *run = overview->run;
    bool *streams = calloc(run->stream_count + 1, sizeof *streams);
    double spans = 0;
    for (size_t i = 0; streams && i < overview->lane_count; i++)
        streams[run->tracks[overview->lanes[i] / 2]->stream] |= wanted[overview->lanes[i]];
    for (size_t i = 0; streams && i < overview->lane_count; i++)
        if (streams[run->tracks[overview->lanes[i] / 2]->stream])
            add_load(&overview->sheet.lanes[overview->lanes[i]], sheet->from, sheet->to, &spans,
                     &(double){ 0 });
    free(streams);
    return spans <= QUICK_SPANS;
}

static void copy_lanes(const struct fl_overview *overview, struct fl_sheet *sheet,
                       const bool *wanted, int64_t after)
{
    for (size_t i = 0; i < overview->lane_count; i++)
        if (wanted[overview->lanes[i]])
            copy_lane(overview, sheet, overview->lanes[i], after);
}

/* About the least stretch at which the wanted lanes fit the sheet; 0 if their spans nearly do. */
static int64_t likely_stretch(const struct fl_overview *overview, const struct fl_sheet *sheet,
                              const bool *wanted)
{
    double spans = 0, time = 0;
    for (size_t i = 0; i < overview->lane_count; i++)
        if (wanted[overview->lanes[i]])
            add_load(&overview->sheet.lanes[overview->lanes[i]], sheet->from, sheet->to, &spans,
                     &time);
    return spans > 4.0 * (double)sheet->most ? (int64_t)(time / (double)sheet->most) : 0;
}

static int fill(struct fl_overview *overview, struct fl_sheet *sheet, const bool *wanted)
{
    bool reads = sheet->stretch < overview->sheet.stretch;
    if (reads && !is_quick_to_read(overview, sheet, wanted)) {
        sheet->stretch =
            fl_max(sheet->stretch, fl_stretch_within(likely_stretch(overview, sheet, wanted)));
        reads = sheet->stretch < overview->sheet.stretch / NEARLY;
    }
    if (!reads) {
        sheet->stretch = fl_max(sheet->stretch, overview->sheet.stretch);
        copy_lanes(overview, sheet, wanted, FL_UNKNOWN);
        return fl_sheet_finish(sheet);
    }
    /* Blocks are found by when their spans ended. One that ends later than this and still touches
     * the range is long, and so the overview has it. */
    struct fl_time_range ends = { sheet->from, sheet->to + overview->sheet.stretch };
    int result = fl_read_pieces(overview, sheet, &ends, wanted);
    copy_lanes(overview, sheet, wanted, ends.to);
    return result ? result : fl_sheet_finish(sheet);
}

int fl_overview_select(struct fl_overview *overview, const struct fl_query *query, size_t most,
                       struct fl_sheet *sheet)
{
    size_t lanes = overview->sheet.lane_count;
    int64_t from = fl_clamp_time(query->from), to = fl_clamp_time(query->to);
    int result = fl_sheet_begin(sheet, lanes, from, to,
                                query->points ? (to - from) / (int64_t)query->points : 0, most);
    bool *wanted = calloc(lanes + 1, sizeof *wanted);
    for (size_t i = 0; wanted && i < overview->lane_count; i++)
        wanted[overview->lanes[i]] = fl_lane_is_listed(overview, overview->lanes[i], query->ids);
    if (!result)
        result = wanted ? fill(overview, sheet, wanted) : -ENOMEM;
    free(wanted);
    return result;
}

static double spans_between(const struct fl_overview *overview, int64_t from, int64_t to)
{
    double spans = 0;
    for (size_t i = 0; i < overview->lane_count; i++)
        add_load(&overview->sheet.lanes[overview->lanes[i]], from, to, &spans, &(double){ 0 });
    return spans;
}

int64_t fl_overview_reach(const struct fl_overview *overview, int64_t moment, size_t spans)
{
    int64_t width = FL_MICROSECOND;
    while (width < moment - overview->view->from &&
           spans_between(overview, moment - width - width / 4, moment + width / 4) <= (double)spans)
        width += width / 4;
    return width;
}
