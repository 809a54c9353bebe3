/* What `analyze --json` prints. */
#include "views/documents/documents.h"
#include "views/verdict_forms.h"

static int answer(struct fl_view *view, const struct fl_query *query, struct fl_json *json,
                  struct fl_error *error)
{
    (void)query, (void)error;
    fl_verdict_keys(json, &view->analysis);
    return 0;
}

const struct fl_document fl_analysis_document = {
    .name = "analysis",
    .answer = answer,
};
