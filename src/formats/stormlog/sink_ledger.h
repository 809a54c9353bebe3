/* What a sink's folder holds. No lock is needed, as a shared filesystem may have none: each writer
 * keeps its own session and segments in a hidden file that only it changes while it lives, and the
 * manifest is made of those files and of what it said before. Functions return 0 or -errno. */
#ifndef FL_STORMLOG_SINK_LEDGER_H
#define FL_STORMLOG_SINK_LEDGER_H
#include "formats/stormlog/log.h"
#include "formats/stormlog/sink.h"
#include "recording/identity.h"

#define FL_SINK_MANIFEST "manifest.json"
#define FL_LARGEST_MANIFEST (64 << 20)
#define FL_WRITER_FILE ".writer-"
#define FL_DRAFT_FILE ".draft-"
#define FL_SPARE_FILE ".spare-"
/* A writer that cannot be seen from here is dead after this long without a sign. */
#define FL_WRITER_SILENCE_S 120

struct fl_sink_name {
    char text[96];
};

struct fl_sink_session {
    struct fl_stormlog_origin origin;
    const char *source;
    enum fl_session_status status;
    int64_t started, ended;
    bool has_writer; /* file */
    bool gone;       /* that writer will not touch the folder again */
    struct fl_identity writer;
};

struct fl_sink_segment {
    struct fl_sink_name name;
    const char *session; /* or NULL */
    int64_t events, size;
    bool closed;
};

/* Start with `{ 0 }`. */
struct fl_ledger {
    struct fl_sink_session *sessions;
    size_t session_count, session_capacity;
    struct fl_sink_segment *segments;
    size_t segment_count, segment_capacity;
    struct fl_json_parser *parsers; /* which own the texts */
    size_t parser_count, parser_capacity;
};
void fl_ledger_free(struct fl_ledger *ledger);

struct fl_sink_name fl_sink_name(const char *prefix, const char *rest);
/* 0 unless it is named as a segment. */
int64_t fl_segment_number(const char *name);
/* Raises *highest to the number of any in the folder. */
int fl_highest_segment(int folder, int64_t *highest);
/* A filesystem that cannot is no failure. */
int fl_sink_sync(int fd);

/* Adds a manifest or a writer's file. What is there already wins. -EBADMSG if it is broken, and
 * -EPROTO if it is some other JSON. */
int fl_ledger_add_file(struct fl_ledger *ledger, int folder, const char *name);
/* Every writer's file, and then the manifest. */
int fl_ledger_read(struct fl_ledger *ledger, int folder);
struct fl_sink_session *fl_ledger_session(const struct fl_ledger *ledger, const char *id);
struct fl_sink_segment *fl_ledger_segment(const struct fl_ledger *ledger, const char *name);
int fl_ledger_add_segment(struct fl_ledger *ledger, const struct fl_sink_segment *segment);
void fl_ledger_remove_segment(struct fl_ledger *ledger, size_t index);
/* Puts it in order, measures the closed segments, and forgets those that are gone. */
void fl_ledger_tidy(struct fl_ledger *ledger, int folder);

/* Replaces the file of `session`'s writer, or with NULL the manifest. `own_id` names the draft. */
int fl_ledger_save(const struct fl_ledger *ledger, const struct fl_sink_session *session,
                   int folder, const char *own_id, bool durably);

/* In sink_manifest.c and sink_upkeep.c. `own` is the caller's session, whose file was just saved.
 */

/* 0 if the folder has none, or one that may be replaced: a sink's, however broken; or -EPROTO. */
int fl_check_manifest(int folder);
/* Does the next two, and writes the manifest. */
int fl_publish_manifest(int folder, const struct fl_sink_session *own,
                        const struct fl_sink_settings *settings, struct fl_sink_counters *counters,
                        bool durably);
/* Ends the sessions of dead writers, and lists the segments that nobody claims. */
int fl_ledger_recover(struct fl_ledger *ledger, int folder, const struct fl_sink_session *own);
/* Deletes old segments, and counts them and the rest. */
void fl_ledger_prune(struct fl_ledger *ledger, int folder, const struct fl_sink_session *own,
                     const struct fl_sink_settings *settings, struct fl_sink_counters *counters);
/* Removes the writers' files, if all of them have gone and the manifest says what they do. */
void fl_clear_writers(int folder);
#endif
