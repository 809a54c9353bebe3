/* What Stormlog's two kinds of bundle share: a folder of JSON files that appears whole. */
#ifndef FL_STORMLOG_BUNDLE_H
#define FL_STORMLOG_BUNDLE_H
#include "analysis/analysis.h"
#include "base/json.h"
#include "base/new_file.h"
#include "formats/stormlog/event.h"

#define FL_VERDICT_TEXT_FILE "verdict.txt"
#define FL_MANIFEST_FILE "manifest.json"

/* Start with `{ 0 }`, and do not move it. After a failure the other calls do nothing. */
struct fl_bundle {
    struct fl_new_file folder;
    struct fl_buffer names; /* of its files, each with its NUL */
    struct fl_buffer text;  /* of the file being written */
    struct fl_json json;    /* which writes there */
    int64_t size;
    int failure;
};

/* Fails unless `path` is a folder that can be written, or could be made one. It makes nothing. */
int fl_check_bundle_folder(const char *path, struct fl_error *error);

/* Begins a draft in `parent`, which is made if need be. */
void fl_bundle_open(struct fl_bundle *bundle, const char *parent);
/* Begins the text of a file with '{' or '['. */
struct fl_json *fl_bundle_json(struct fl_bundle *bundle, char bracket);
/* Closes that, if it is open, and writes the text as this file. */
void fl_bundle_save(struct fl_bundle *bundle, const char *name);
/* Lists a file that is put in the draft by other means. */
void fl_bundle_list(struct fl_bundle *bundle, const char *name);
/* -EEXIST if the path is taken; another may then be tried. */
int fl_bundle_publish(struct fl_bundle *bundle, const char *path);
void fl_bundle_free(struct fl_bundle *bundle);

/* floodline's findings, as a file for people, and as the key `verdict` for programs. The job's
 * output is left out. */
void fl_bundle_verdict_key(struct fl_json *json, const struct fl_analysis *analysis);
void fl_bundle_add_verdict(struct fl_bundle *bundle, const struct fl_analysis *analysis);

struct fl_bundle_session {
    struct fl_stormlog_origin origin;
    const char *source;
    int64_t started, ended; /* Unix times; the second is FL_UNKNOWN while it runs */
};

/* The session as an object, which a sink's manifest has too. */
void fl_session_summary(struct fl_json *json, const char *key,
                        const struct fl_bundle_session *session, const char *status);
/* Each writes keys of the open object: `session_id`, `session_status` and `session`; `job_id` and
 * the ranks; `files`, with the manifest itself; and `system`. */
void fl_bundle_session_keys(struct fl_json *json, const struct fl_bundle_session *session);
void fl_bundle_identity_keys(struct fl_json *json, const struct fl_stormlog_origin *origin);
void fl_bundle_files_key(struct fl_bundle *bundle);
void fl_bundle_system_key(struct fl_json *json, const struct fl_facts *facts, const char *backend);

/* "cuda" or "rocm"; "cpu" for NULL. */
const char *fl_backend_of(const struct fl_gpu *gpu);
/* A Unix time in UTC, as strftime words it. */
struct fl_label fl_utc_label(const char *format, int64_t time);

/* In bundle_retention.c: removes the folder's oldest OOM bundles, but never the newest, while there
 * are too many or they are too large. A limit of 0 is none. */
void fl_prune_oom_bundles(const char *folder, int64_t most_dumps, int64_t most_bytes);
#endif
