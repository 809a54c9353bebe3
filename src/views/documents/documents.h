/* A document is one JSON object about a run. `serve` answers with it at /api/NAME, `report` stores
 * it in the page, and `plot` draws from it. To add one, define it in a file of its own, declare it
 * here and list it in documents.c. */
#ifndef FL_DOCUMENTS_H
#define FL_DOCUMENTS_H
#include "analysis/analysis.h"
#include "base/json.h"

struct fl_page;

enum {
    FL_MAX_STRETCHES = 8192,
    FL_MAX_DOCUMENTS = 32,
};

/* A run that is being looked at. For one thread at a time. */
struct fl_view {
    struct fl_reader *reader; /* borrowed */
    struct fl_analysis analysis;
    int64_t from, to;             /* of all its data; `to` is the later */
    void *kept[FL_MAX_DOCUMENTS]; /* see fl_view_kept */
};

struct fl_query {
    int64_t from, to; /* `to` is the later */
    int64_t at;       /* or FL_UNKNOWN */
    size_t points;    /* into how many stretches the range is divided: 1 to FL_MAX_STRETCHES */
    size_t limit;     /* of entries in a list; 0 for the document's own */
    const char *ids;  /* divided by commas; or NULL */
    const char *text; /* to search for; or NULL */
};

struct fl_document {
    const char *name;
    /* Writes the keys of an object that is already open. 0, -ENOMEM, or -EINVAL with the reason. */
    int (*answer)(struct fl_view *view, const struct fl_query *query, struct fl_json *json,
                  struct fl_error *error);
    /* Adds the parts from which a page answers by itself, in at most `room` of its bytes. NULL if
     * no page needs it. 0 or -ENOMEM. */
    int (*embed)(struct fl_view *view, struct fl_page *page, size_t room);
    unsigned share; /* of the room, against those listed after it; what it leaves is theirs */
    void (*forget)(void *kept); /* frees what it kept in a view */
};

extern const struct fl_document fl_analysis_document;
extern const struct fl_document fl_tables_document, fl_heap_document, fl_profile_document;
extern const struct fl_document fl_run_document, fl_findings_document;
extern const struct fl_document fl_series_document, fl_heat_document;
extern const struct fl_document fl_marks_document, fl_stacks_document, fl_output_document;
extern const struct fl_document fl_spans_document, fl_lanes_document;
extern const struct fl_document fl_metrics_document, fl_stages_document, fl_hot_paths_document,
    fl_breakdown_document;

/* Ends with NULL. */
extern const struct fl_document *const fl_documents[];
/* Or NULL. */
const struct fl_document *fl_document_find(const char *name);

/* Analyses the run. Close the view even after a failure, and do not move it. 0 or -ENOMEM. */
int fl_view_open(struct fl_view *view, struct fl_reader *reader);
void fl_view_close(struct fl_view *view);
/* Where a document may keep what it has worked out, for the next query. NULL at first. */
void **fl_view_kept(struct fl_view *view, const struct fl_document *document);

/* All of the run, for about a screen's width. */
struct fl_query fl_whole_query(const struct fl_view *view);
/* Appends the answer as one compact object. Returns as `answer` does. */
int fl_view_answer(struct fl_view *view, const struct fl_document *document,
                   const struct fl_query *query, struct fl_buffer *out, struct fl_error *error);
#endif
