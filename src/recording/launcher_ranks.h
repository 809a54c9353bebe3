/* An attribute cannot be taken back, so a job says whose ranks turned out to be launchers'. */
#ifndef FL_LAUNCHER_RANKS_H
#define FL_LAUNCHER_RANKS_H
#include "recording/catalog.h"

/* Takes those ranks from the tracks of a stream that has been loaded. */
void fl_drop_launcher_ranks(struct fl_catalog *catalog);
#endif
