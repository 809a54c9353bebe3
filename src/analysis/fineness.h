/* How coarsely a long run may be read without changing what is found in it. */
#ifndef FL_FINENESS_H
#define FL_FINENESS_H
#include "analysis/shape.h"
#include "recording/reader.h"

struct fl_facts;

/* For a series that is followed over `life` as a shape is, and more finely as it starts. */
int64_t fl_resolution_in_life(struct fl_time_range life, struct fl_time_range when);

static inline int64_t fl_resolution_of_shape(const struct fl_shape *shape,
                                             struct fl_time_range when)
{
    return fl_resolution_in_life((struct fl_time_range){ shape->begin, shape->end }, when);
}

/* For shapes over the life of each stream, and of each process that may be a culprit. */
struct fl_fineness fl_fineness_of_lives(const struct fl_facts *facts);
#endif
