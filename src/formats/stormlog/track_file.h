/* The --output of `track` and `monitor`. It is written as the job runs, and is a whole file after
 * each flush, so that it outlives a kill of us all. All functions but the first accept one that was
 * never prepared, and do nothing. */
#ifndef FL_STORMLOG_TRACK_FILE_H
#define FL_STORMLOG_TRACK_FILE_H
#include "base/error.h"
#include "formats/stormlog/track_tally.h"

/* Start with the first two fields. */
struct fl_track_file {
    bool snapshots; /* monitor's layout, which has only the samples */
    bool json;
    const char *wanted;
    struct fl_buffer path; /* where it went */
    int fd, failure;
    bool is_stream, begun;
    int64_t records;                      /* with those that wait */
    int64_t stored_bytes, stored_records; /* before the closing brackets */
    struct fl_buffer waiting, scratch;
};

/* Fails if `path`, which is borrowed, cannot be written. No file is made or changed yet. */
int fl_track_file_prepare(struct fl_track_file *file, const char *path, struct fl_error *error);
void fl_track_file_free(struct fl_track_file *file);

/* If another tracker is writing to the path, the first call takes a name beside it and says so. */
void fl_track_file_add(struct fl_track_file *file, const struct fl_stormlog_event *event,
                       const char *metadata, const struct fl_tallied_rank *rank);
/* The first failure is said on stderr. The file then keeps what it had, and takes no more. */
void fl_track_file_flush(struct fl_track_file *file);
/* 0, or that failure. */
int fl_track_file_close(struct fl_track_file *file);
#endif
