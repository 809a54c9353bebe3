/* Describes a run whose streams come from several places, for fl_reader_assemble. */
#ifndef FL_RUN_PLAN_H
#define FL_RUN_PLAN_H
#include "recording/names.h"
#include "recording/reader.h"

/* One of a stream's files, as a stretch of a descriptor. */
struct fl_held_file {
    enum fl_file_kind kind;
    uint32_t index;
    int fd;
    int64_t offset, size;
    bool trusted; /* this process wrote it to memory, so checksums need no checking */
};

struct fl_stream_place {
    const char *name;
    int folder;                       /* the run's; or -1, and the rest says what it would hold */
    const struct fl_held_file *files; /* all in one descriptor */
    size_t file_count;
    bool outlived;
    bool followed;          /* while it grows, unfinished lines are left out */
    uint32_t skipped_files; /* those up to this number are not read, and not missed */
};

/* Descriptors and places are needed only until the reader is open. */
struct fl_run_plan {
    const char *path, *id;
    size_t runs_in_folder;
    const struct fl_stream_place *streams;
    size_t stream_count;
    struct fl_provenance provenance;
    /* If not NULL, called when the reader closes or fails to open. All text lasts until then. */
    void (*release)(void *owner);
    void *owner;
};

int fl_reader_assemble(const struct fl_run_plan *plan, struct fl_reader **reader,
                       struct fl_error *error);
#endif
