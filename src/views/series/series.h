/* What can be charted of a run. A series is read from one track, or joins other series. */
#ifndef FL_SERIES_H
#define FL_SERIES_H
#include "views/documents/documents.h"
#include "views/series/recipes.h"

enum {
    FL_CHART_LIMITS = 2,
    FL_CROWD = 8, /* so many series of one kind can be told apart in a chart */
};

struct fl_series_list {
    struct fl_series **items;
    size_t count, capacity;
};

/* Whom a series is about. Any of these may be NULL. */
struct fl_topic {
    const struct fl_node *node;
    const struct fl_process_facts *process;
    const struct fl_rank_facts *rank;
    const struct fl_gpu *gpu;
};

struct fl_series {
    const char *id; /* NULL if it is only a part of others */
    const char *label, *unit, *role;
    struct fl_topic of;
    double peak;                  /* -INFINITY if it has no data */
    bool suspect;                 /* a finding names it */
    const struct fl_chart *chart; /* the first that shows it, or NULL */
    size_t place;                 /* among those in charts */

    /* The rest is for this folder. */
    const struct fl_recipe *recipe; /* of `track`; or NULL, and it is a `join` of `parts` */
    const struct fl_track *track;
    enum fl_join join;
    struct fl_series_list parts;
    struct fl_series *watch;         /* has a gap wherever the recorder was not looking; or NULL */
    int64_t ceiling;                 /* the verdict's peak, which no sum of extremes passes; or 0 */
    bool prominent;                  /* a chart that is open needs it */
    bool in_crowd;                   /* one of many alike in its chart */
    struct fl_curve overview;        /* the whole run, without `watch` and `ceiling` */
    struct fl_series_reader *reader; /* during a scan that it needs */
};

struct fl_chart {
    const char *id, *title, *section, *kind;
    bool folded;
    struct fl_topic of;
    struct fl_series_list series;
    struct fl_limit {
        const char *label, *unit;
        double value;
    } limits[FL_CHART_LIMITS];
    size_t limit_count;
    const char *crowd; /* what its many series are, such as "ranks"; or NULL */
    struct fl_chart *next;
};

struct fl_heat_map {
    const char *id, *title, *unit;
    struct fl_series_list rows;
};

enum fl_heat_kind {
    FL_HEAT_MEMORY,
    FL_HEAT_GPU_MEMORY,
    FL_HEAT_GPU_USE,
    FL_HEAT_KINDS
};

struct fl_catalogue {
    struct fl_view *view;
    struct fl_chart *charts, **last_chart;  /* in the order of the page */
    struct fl_series_list all;              /* each comes after its parts */
    struct fl_series_list named;            /* those with an id and data */
    struct fl_heat_map heat[FL_HEAT_KINDS]; /* one without rows is not shown */
    struct fl_series **watches, *any_watch; /* by stream, and of all streams */
    size_t shown_count;                     /* the first of `named` are in charts */

    size_t gpus_left_out, counters_left_out; /* for lack of room on a page */
    bool failed;
};

/* Made when first asked for, and kept by the view. NULL when out of memory. */
struct fl_catalogue *fl_catalogue_of(struct fl_view *view);
void fl_catalogue_free(void *catalogue);
/* By the first `length` bytes of `id`; or NULL. */
struct fl_series *fl_series_find(const struct fl_catalogue *catalogue, const char *id,
                                 size_t length);
/* Adds each whose id is like FAMILY.3.QUANTITY. */
void fl_find_all(struct fl_catalogue *catalogue, const char *family, const char *quantity,
                 struct fl_series_list *list);

/* How many points it has over the whole run, as far as is known; and into how many stretches that
 * can be divided without a scan. */
size_t fl_series_points(struct fl_series *series);
size_t fl_series_stretches(struct fl_series *series);
/* Its least value at about that time, or 0. */
double fl_series_level(struct fl_series *series, int64_t time);
/* Whether so many points hold its every sample. */
bool fl_series_is_whole(struct fl_series *series, size_t points);

/* Reads series over the query's range, in at most one scan, and hands each to `take` in turn.
 * 0 or -ENOMEM. */
int fl_series_read(struct fl_catalogue *catalogue, struct fl_series *const *series, size_t count,
                   const struct fl_query *query,
                   void (*take)(void *context, const struct fl_series *series,
                                const struct fl_curve *curve),
                   void *context);

/* Whether the job used it, for all that is known. */
static inline bool fl_is_charted(const struct fl_gpu *gpu)
{
    return gpu->holders || gpu->fault_count || gpu->use >= FL_GPU_PERHAPS ||
           gpu->node->imported_from;
}

/* Of all the processes on it; FL_UNKNOWN if they differ. */
int64_t fl_gpu_rank(const struct fl_gpu *gpu);

/* Where a finding can be seen. */
struct fl_evidence {
    int64_t from, to, at;         /* the last may be FL_UNKNOWN */
    const struct fl_chart *chart; /* NULL if the run has none */
    const struct fl_series *series[2 * FL_CROWD];
    size_t series_count;
};
struct fl_evidence fl_evidence_of(const struct fl_catalogue *catalogue,
                                  const struct fl_finding *finding);
/* Only its times, which need no catalogue. */
struct fl_evidence fl_evidence_times(const struct fl_view *view, const struct fl_finding *finding);
/* The GPU that it is about, or NULL. */
const struct fl_gpu *fl_finding_gpu(const struct fl_facts *facts, const struct fl_finding *finding);
#endif
