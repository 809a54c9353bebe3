/* The temporary recordings of the commands that watch. */
#ifndef FL_WATCH_FOLDER_H
#define FL_WATCH_FOLDER_H
#include <limits.h>
#include <stdbool.h>

/* Names one that does not exist yet. True if it would be in memory. */
bool fl_name_temporary_recording(char path[static PATH_MAX]);
/* Guards it while this process lives, and removes the old ones beside it that nobody guards. */
void fl_hold_temporary_recording(const char *path);
#endif
