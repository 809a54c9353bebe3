/* Turns the records of a ring into spans, rows and marks. */
#ifndef FL_DRAIN_H
#define FL_DRAIN_H
#include "recorder/intake/lane.h"

/* Passes about `most` records to the writer, and returns how many. */
uint64_t fl_drain(struct fl_lane *lane, uint64_t most);
#endif
