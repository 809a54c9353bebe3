/* Names the frames that a recorder was killed too soon to name, where their files are still here.
 * The recording is not changed. */
#ifndef FL_LATE_NAMES_H
#define FL_LATE_NAMES_H
#include "recording/reader.h"

/* Takes a few seconds at most. Only a build id shows that a file is the same, so one is needed. */
void fl_name_late(struct fl_reader *reader);
#endif
