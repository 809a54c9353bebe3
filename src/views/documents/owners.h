/* Whose a span, mark, line or sample is, and which of them a query asks for. */
#ifndef FL_OWNERS_H
#define FL_OWNERS_H
#include "analysis/whereabouts.h"
#include "views/documents/documents.h"

/* The keys `host`, `rank` and `pid`. */
void fl_owner_keys(struct fl_json *json, const struct fl_whereabouts *where);
/* An object with `from_s` and `to_s`, in a list. */
void fl_range_json(struct fl_json *json, int64_t from, int64_t to);

/* Whether a query's `ids` has this one, or "rank:N". */
bool fl_ids_name(const char *ids, const char *id);
bool fl_ids_name_rank(const char *ids, int64_t rank);
/* -EINVAL unless each of `ids`, which may be NULL, is "rank:N" or passes the test. `others` says
 * what would. */
int fl_check_ids(const char *ids, bool (*passes)(const char *id), const char *others,
                 struct fl_error *error);

static inline size_t fl_limit_of(const struct fl_query *query, size_t usual, size_t highest)
{
    return !query->limit ? usual : query->limit < highest ? query->limit : highest;
}

/* In which of a query's `points` a time of its range lies. */
static inline size_t fl_stretch_of(const struct fl_query *query, int64_t time)
{
    double share = ((double)time - (double)query->from) / ((double)query->to - (double)query->from);
    return (size_t)fl_min((int64_t)(share * (double)query->points), (int64_t)query->points - 1);
}

/* Adds a part that `write` makes of the whole run, with the highest limit that fits, from `most`
 * down. `write` returns how many entries it wrote, or -ENOMEM; a part without any is left out. */
int fl_store_fitting(struct fl_view *view, struct fl_page *page, const char *name, size_t room,
                     size_t most,
                     int (*write)(struct fl_view *view, const struct fl_query *query,
                                  struct fl_json *json));
#endif
