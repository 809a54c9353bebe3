/* What the manifest of a sink or bundle, and the files beside it, say of a folder's events. */
#ifndef FL_STORMLOG_FOLDER_H
#define FL_STORMLOG_FOLDER_H
#include "formats/stormlog/log.h"

#define FL_SINK_FORMAT "stormlog.append_only_telemetry_sink"

enum fl_folder_kind {
    FL_FOLDER_PLAIN,
    FL_FOLDER_SINK,
    FL_FOLDER_OOM,
    FL_FOLDER_DIAGNOSIS
};

struct fl_document {
    struct fl_json_parser parser;
    const struct fl_json_value *value; /* NULL if the file is absent or broken */
};

struct fl_stormlog_folder {
    const char *path; /* ends with a slash, or is empty */
    enum fl_folder_kind kind;
    struct fl_document manifest, environment, details;
    struct fl_bundle_facts *bundle; /* NULL unless it is one */
    /* For the events of a bundle, which do not say these. */
    struct fl_stormlog_event usual;
};

extern const struct fl_stormlog_origin fl_stormlog_nobody;

void fl_stormlog_folder_open(struct fl_stormlog_folder *folder, struct fl_stormlog_log *log,
                             const char *path);
void fl_stormlog_folder_close(struct fl_stormlog_folder *folder);

/* Both read a session as a manifest gives it. The second leaves a host or pid that is not there. */
enum fl_session_status fl_summary_status(const struct fl_json_value *summary);
void fl_summary_identity(struct fl_stormlog_origin *origin, const struct fl_json_value *summary);

bool fl_is_segment_name(const char *name);
/* The manifest's entry for a sink's segment, or NULL. */
const struct fl_json_value *fl_stormlog_segment(const struct fl_stormlog_folder *folder,
                                                const char *name);
/* Fills in the look at the GPU that ends a diagnosis. False if it has none. */
bool fl_stormlog_last_look(const struct fl_stormlog_folder *folder,
                           struct fl_stormlog_event *event);
#endif
