#include "views/documents/documents.h"

#include <errno.h>

#include "base/clock.h"

enum {
    USUAL_POINTS = 1000
};

const struct fl_document *const fl_documents[] = {
    &fl_analysis_document,  &fl_metrics_document,   &fl_stages_document,
    &fl_hot_paths_document, &fl_breakdown_document, &fl_run_document,
    &fl_findings_document,  &fl_tables_document,    &fl_heap_document,
    &fl_profile_document,   &fl_marks_document,     &fl_stacks_document,
    &fl_output_document,    &fl_heat_document,      &fl_series_document,
    &fl_spans_document,     &fl_lanes_document,     NULL,
};
_Static_assert(FL_COUNT(fl_documents) <= FL_MAX_DOCUMENTS, "a view has room for each");

const struct fl_document *fl_document_find(const char *name)
{
    const struct fl_document *const *document = fl_documents;
    while (*document && strcmp((*document)->name, name) != 0)
        document++;
    return *document;
}

int fl_view_open(struct fl_view *view, struct fl_reader *reader)
{
    const struct fl_run_info *run = fl_reader_info(reader);
    *view = (struct fl_view){ .reader = reader, .from = fl_run_begin(run) };
    view->to = view->from + FL_MICROSECOND;
    for (size_t i = 0; i < run->stream_count; i++)
        view->to = fl_max(view->to, run->streams[i].last_time);
    int result = fl_analyze(&view->analysis, reader);
    view->to = fl_max(view->to, view->analysis.duration); /* a job may end after its last data */
    return result;
}

void fl_view_close(struct fl_view *view)
{
    for (size_t i = 0; fl_documents[i]; i++)
        if (view->kept[i])
            fl_documents[i]->forget(view->kept[i]);
    fl_analysis_free(&view->analysis);
}

void **fl_view_kept(struct fl_view *view, const struct fl_document *document)
{
    size_t i = 0;
    while (fl_documents[i] != document)
        i++;
    return &view->kept[i];
}

struct fl_query fl_whole_query(const struct fl_view *view)
{
    return (struct fl_query){ view->from, view->to, FL_UNKNOWN, .points = USUAL_POINTS };
}

int fl_view_answer(struct fl_view *view, const struct fl_document *document,
                   const struct fl_query *query, struct fl_buffer *out, struct fl_error *error)
{
    struct fl_json json = { .out = out, .compact = true };
    fl_fail(error, 0, "out of memory");
    fl_json_open(&json, NULL, '{');
    int result = document->answer(view, query, &json, error);
    fl_json_close(&json, '}');
    return !result && out->failed ? -ENOMEM : result;
}
