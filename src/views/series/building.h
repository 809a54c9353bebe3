/* For the files that fill a catalogue. When memory runs out these return NULL, accept that in
 * place of a series or chart, and mark the catalogue as failed. */
#ifndef FL_SERIES_BUILDING_H
#define FL_SERIES_BUILDING_H
#include "views/series/series.h"

/* Text that lasts as long as the view; never NULL. */
__attribute__((format(printf, 2, 3))) const char *fl_kept_text(struct fl_catalogue *catalogue,
                                                               const char *format, ...);
void fl_list_add(struct fl_catalogue *catalogue, struct fl_series_list *list,
                 struct fl_series *series);

/* Accepts a NULL track. */
struct fl_series *fl_track_series(struct fl_catalogue *catalogue, const struct fl_track *track,
                                  const struct fl_recipe *recipe);
/* Takes over the list, and leaves it empty. NULL if it was. */
struct fl_series *fl_joined(struct fl_catalogue *catalogue, enum fl_join join,
                            struct fl_series_list *parts);

/* Of the streams of a host, as the verdict adds them up. NULL if none has a job. */
struct fl_series *fl_sum_of_jobs(struct fl_catalogue *catalogue, size_t host,
                                 const struct fl_recipe *recipe);

struct fl_naming {
    const char *id, *label, *unit, *role;
    struct fl_topic of;
};
struct fl_series *fl_named(struct fl_series *series, struct fl_naming naming);

struct fl_chart *fl_add_chart(struct fl_catalogue *catalogue, struct fl_chart chart);
void fl_chart_show(struct fl_catalogue *catalogue, struct fl_chart *chart,
                   struct fl_series *series);
/* As one of many, of which only the suspects and the largest get a line. */
void fl_chart_crowd(struct fl_catalogue *catalogue, struct fl_chart *chart,
                    struct fl_series *series, bool suspect);
/* Does nothing unless the value is above 0. */
void fl_chart_limit(struct fl_chart *chart, const char *label, int64_t value, const char *unit);

/* Whether a finding is about the rank, or else the process, or else the GPU, or else the host. */
bool fl_is_suspect(const struct fl_catalogue *catalogue, struct fl_topic subject);
/* "pid 4121 (python train.py)" or the like. */
const char *fl_process_label(struct fl_catalogue *catalogue,
                             const struct fl_process_facts *process);
const char *fl_host_label(struct fl_catalogue *catalogue, const struct fl_node *node);

/* In the order of the page. */
void fl_add_memory_charts(struct fl_catalogue *catalogue);
void fl_add_gpu_charts(struct fl_catalogue *catalogue);
void fl_add_host_charts(struct fl_catalogue *catalogue);
void fl_add_counter_charts(struct fl_catalogue *catalogue);
void fl_add_rank_charts(struct fl_catalogue *catalogue);

/* In reading.c. The first gives an overview to each series of a track. The second gives one to the
 * joins from `first` on, and a peak to all from there. 0 or -ENOMEM. */
int fl_read_overviews(struct fl_catalogue *catalogue);
int fl_join_overviews(struct fl_catalogue *catalogue, size_t first);
#endif
