/* The folders of a recording: NAME.flood/RUN/ holds the streams of one run. */
#ifndef FL_FOLDER_H
#define FL_FOLDER_H
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "recording/meeting.h"

struct fl_folder {
    char path[PATH_MAX]; /* of the recording, as the user would type it */
    char run_id[64];
    char stream[128]; /* this process's stream in the run */
    int fd;           /* the run's folder; close-on-exec */
    bool in_memory;   /* on tmpfs: it counts against the job's limit and dies with the node */
    size_t made_from; /* length of the outermost part of `path` that was made; 0 if none */
    bool joined;      /* another task made the run, and gives the warnings that are common to all */
    bool alone_before; /* we made the run, and the last with its key had only one task */
    int64_t seat;      /* ours among the run's tasks; -1 if the run is ours alone */
};

/* Adds a run to the recording at `path` (NULL: floodline-DATE-TIME.flood in the working
 * directory), for the owner alone, and proves that its stream can be written. */
int fl_folder_create(const char *path, int64_t max_size, struct fl_folder *folder,
                     struct fl_error *error);

/* Like fl_folder_create, but finds or makes the one run of all who come to `meeting`, which may be
 * NULL, and reserves nothing for a stream. */
int fl_folder_join(const char *path, const struct fl_meeting *meeting, struct fl_folder *folder,
                   struct fl_error *error);
/* Names a new stream after this process, and proves that it can be written by making its tail. */
int fl_folder_add_stream(struct fl_folder *folder, int64_t max_size, struct fl_error *error);
/* Makes the tail of a stream that has its name. 0 or -errno. */
int fl_folder_reserve_tail(const struct fl_folder *folder, int64_t max_size);
/* Makes and opens a new run, named after the Unix time `now` or, if the recording has a later one,
 * just after that. */
int fl_folder_add_run(int recording, int64_t now, struct fl_folder *folder);

/* Leaves word that the job outlived this stream's recorder, so that no reader infers that the two
 * were killed together. */
void fl_folder_note_outlived(const struct fl_folder *folder);

/* Removes what fl_folder_create and this stream's writer made, for a job that never started. */
void fl_folder_discard(struct fl_folder *folder);
#endif
