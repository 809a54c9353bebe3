/* The findings, each with the time and the chart in which it can be seen. */
#include <errno.h>

#include "views/documents/run.h"
#include "views/verdict_forms.h"

static void write_evidence(struct fl_json *json, struct fl_evidence evidence)
{
    fl_json_seconds(json, "from_s", evidence.from);
    fl_json_seconds(json, "to_s", evidence.to);
    fl_json_seconds(json, "at_s", evidence.at);
    fl_json_text(json, "chart", evidence.chart ? evidence.chart->id : NULL);
    fl_json_open(json, "series", '[');
    for (size_t i = 0; i < evidence.series_count; i++)
        fl_json_text(json, NULL, evidence.series[i]->id);
    fl_json_close(json, ']');
}

void fl_findings_json(struct fl_json *json, const struct fl_catalogue *catalogue)
{
    const struct fl_analysis *analysis = &catalogue->view->analysis;
    fl_json_open(json, "findings", '[');
    for (size_t i = 0; i < analysis->finding_count; i++) {
        const struct fl_finding *finding = &analysis->findings[i];
        fl_json_open(json, NULL, '{');
        fl_finding_keys(json, finding);
        fl_json_text(json, "headline", finding->headline.len ? finding->headline.data : NULL);
        fl_json_flag(json, "minor", finding->minor);
        fl_json_open(json, "details", '[');
        for (size_t d = 0; d < finding->detail_count; d++) {
            fl_json_open(json, NULL, '{');
            fl_json_text(json, "label", finding->details[d].label);
            fl_json_text(json, "text", fl_buffer_text(&finding->details[d].text));
            fl_json_close(json, '}');
        }
        fl_json_close(json, ']');
        write_evidence(json, fl_evidence_of(catalogue, finding));
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}

static int answer(struct fl_view *view, const struct fl_query *query, struct fl_json *json,
                  struct fl_error *error)
{
    (void)query, (void)error;
    const struct fl_catalogue *catalogue = fl_catalogue_of(view);
    if (catalogue)
        fl_findings_json(json, catalogue);
    return catalogue ? 0 : -ENOMEM;
}

const struct fl_document fl_findings_document = {
    .name = "findings",
    .answer = answer,
};
