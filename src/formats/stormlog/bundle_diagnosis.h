/* The bundle of `diagnose`. docs/bundles.md says what it holds. */
#ifndef FL_STORMLOG_BUNDLE_DIAGNOSIS_H
#define FL_STORMLOG_BUNDLE_DIAGNOSIS_H
#include "formats/stormlog/bundle.h"
#include "formats/stormlog/bundle_figures.h"

enum fl_risk {
    FL_RISK_OOM,
    FL_RISK_UTILIZATION,
    FL_RISK_FRAGMENTATION,
    FL_RISKS
};
extern const char *const fl_risk_names[FL_RISKS];

/* Start with `{ 0 }`, and do not move it. */
struct fl_diagnosis {
    struct fl_bundle bundle;
    struct fl_diagnosis_figures figures;
    bool risks[FL_RISKS], at_risk;
};

struct fl_diagnosis_request {
    const char *output; /* NULL for the working directory */
    const char *command_line;
    struct fl_diagnosed watched;
    struct fl_bundle_session session;
    bool timeline, native_history;
};

/* Drafts all but the manifest. A failure is in the bundle. */
void fl_draft_diagnosis(struct fl_diagnosis *diagnosis, const struct fl_diagnosis_request *request,
                        struct fl_analysis *analysis);
/* Appends the bundle's whole path. 0 or -errno. */
int fl_publish_diagnosis(struct fl_diagnosis *diagnosis, const struct fl_diagnosis_request *request,
                         int exit_code, struct fl_buffer *path);
void fl_diagnosis_free(struct fl_diagnosis *diagnosis);

/* In bundle_history.c: adds PyTorch's snapshot from the recording, and what is made of it. False if
 * the job left none. */
bool fl_add_native_history(struct fl_diagnosis *diagnosis, const struct fl_facts *facts);
#endif
