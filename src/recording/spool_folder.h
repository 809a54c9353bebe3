/* With --spool, a host's streams are written to a recording on its own disk and shipped from there.
 * Whoever writes or ships a stream holds its lock, so one that is free was left by the dead.
 * The lock's file holds the path of the run that the stream is for. */
#ifndef FL_SPOOL_FOLDER_H
#define FL_SPOOL_FOLDER_H
#include "recording/folder.h"

struct fl_spool_options {
    const char *path; /* NULL for no spool */
    int64_t period;   /* between shipments */
};

struct fl_spool_folder {
    struct fl_folder folder;
    int lock;
};

/* Makes the directory if it is missing, and proves that it can be written. `drawback` is then
 * NULL, or what follows its name in a warning. */
int fl_spool_folder_check(const char *path, const char **drawback, struct fl_error *error);

/* Finds this host's spool of the run `shared`; `folder.fd` is -1 if there is none. */
void fl_spool_folder_find(const char *path, const struct fl_folder *shared,
                          struct fl_folder *folder);
/* Makes it if need be, and locks and reserves the stream of `shared`. 0 or -errno. */
int fl_spool_folder_open(const char *path, const struct fl_folder *shared, int64_t max_size,
                         struct fl_spool_folder *spool);
/* Leaves word in the run `shared` of where the stream is. May block. 0 or -errno. */
int fl_spool_folder_announce(const struct fl_spool_folder *spool, const struct fl_folder *shared);
/* Removes the stream's files, and the spool if no other is left, and closes it. */
void fl_spool_folder_remove(struct fl_spool_folder *spool);

/* Ships and removes every stream that nobody holds. 0 or the first -errno. */
int fl_spool_folder_rescue(const char *path, const struct fl_folder *shared);
/* Removes them without shipping, for a job that never started. */
void fl_spool_folder_discard(const char *path, const struct fl_folder *shared);
/* Ships what this host's other runs left in the directory, each to its own recording, and calls
 * `report` for each of which something was shipped or has failed. */
void fl_spool_folder_sweep(const char *path, const struct fl_folder *shared,
                           void (*report)(void *context, const char *message), void *context);
size_t fl_spool_folder_count(const struct fl_folder *folder);
/* Whether the spool still has the stream. */
bool fl_spool_folder_holds(const struct fl_folder *folder, const char *stream);
#endif
