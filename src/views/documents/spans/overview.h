/* All of a run's spans and GPU work on one sheet, which a view keeps. Questions that need more
 * detail than it has read the recording again. */
#ifndef FL_OVERVIEW_H
#define FL_OVERVIEW_H
#include "analysis/whereabouts.h"
#include "views/documents/documents.h"
#include "views/documents/spans/sheet.h"

/* Each track has two lanes: one for its nested spans or its work, and one for spans that overlap.
 */
static inline size_t fl_lane_of(const struct fl_track *track, bool overlapping)
{
    return 2 * track->index + overlapping;
}

struct fl_lane_facts {
    int64_t count;       /* of what was kept one by one */
    int64_t total_count; /* of work: with what is only in totals, between `first` and `last` */
    int64_t first, last;
};

struct fl_overview {
    struct fl_view *view;
    const struct fl_run_info *run;
    struct fl_sheet sheet;
    struct fl_dictionary names;   /* as scopes. Work has its kind for a stage */
    struct fl_lane_facts *facts;  /* by lane */
    struct fl_whereabouts *where; /* by track */
    size_t *lanes, lane_count;    /* those in use, by rank, process and thread */
    int64_t only_in_totals;
    bool from_totals; /* see summed.h */
};

/* The view's, made at the first call. NULL when out of memory. */
struct fl_overview *fl_overview_of(struct fl_view *view);
/* One that need be no finer than so many pieces, and is not kept: forget it. Or NULL. */
struct fl_overview *fl_rough_overview(struct fl_view *view, size_t pieces);
void fl_overview_forget(void *kept);

/* Makes a sheet of the query's range and lanes, with about `most` pieces at most. With no `points`,
 * only that limits its detail. Free the sheet even after a failure. 0 or -ENOMEM. */
int fl_overview_select(struct fl_overview *overview, const struct fl_query *query, size_t most,
                       struct fl_sheet *sheet);
/* How far before a moment, and a fifth as far after it, there are about so many spans. */
int64_t fl_overview_reach(const struct fl_overview *overview, int64_t moment, size_t spans);
struct fl_scope fl_overview_name(const struct fl_overview *overview, uint32_t name);

/* In reading.c. The first fills the overview's sheet. The second adds what ends in the range, of
 * the lanes that are `wanted`. 0 or -ENOMEM. */
int fl_read_all_pieces(struct fl_overview *overview);
int fl_read_pieces(struct fl_overview *overview, struct fl_sheet *sheet,
                   const struct fl_time_range *ends, const bool *wanted);

/* In lane_facts.c. */
int fl_order_lanes(struct fl_overview *overview);
bool fl_is_work_lane(const struct fl_overview *overview, size_t lane);
struct fl_label fl_lane_id(const struct fl_overview *overview, size_t lane);
int fl_check_lane_ids(const char *ids, struct fl_error *error);
/* Whether a query's `ids` name it or its rank. NULL names all. */
bool fl_lane_is_listed(const struct fl_overview *overview, size_t lane, const char *ids);
/* These write keys: of a lane, and those that every answer has. */
void fl_lane_keys(struct fl_json *json, const struct fl_overview *overview, size_t lane);
void fl_sheet_keys(struct fl_json *json, const struct fl_overview *overview,
                   const struct fl_sheet *sheet);
/* As fl_sheet_details gives them. */
void fl_details_json(struct fl_json *json, const char *key, struct fl_cursor stored);
#endif
