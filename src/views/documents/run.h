/* What the documents about a run's charts share. */
#ifndef FL_RUN_DOCUMENT_H
#define FL_RUN_DOCUMENT_H
#include "views/series/series.h"
#include "views/verdict_forms.h"

/* Appends its command, or else what was read. */
void fl_run_title(const struct fl_analysis *analysis, struct fl_buffer *out);
void fl_findings_json(struct fl_json *json, const struct fl_catalogue *catalogue);
/* The keys of a `series` answer, up to the open list. */
void fl_open_series_list(struct fl_json *json, const struct fl_query *query);
int fl_embed_series(struct fl_view *view, struct fl_page *page, size_t room);
/* The name of the part of a page that holds a series. */
struct fl_label fl_series_part(const struct fl_series *series);
/* The keys `host`, `rank`, `pid` and `gpu`. */
void fl_subject_json(struct fl_json *json, const struct fl_topic *of);
#endif
