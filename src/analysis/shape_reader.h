/* Reads the shapes of a few chosen series in one pass. */
#ifndef FL_SHAPE_READER_H
#define FL_SHAPE_READER_H
#include "analysis/facts.h"
#include "analysis/shape.h"

/* A column of the layout that is named after the track's kind. */
struct fl_wanted_shape {
    const struct fl_track *track;
    const char *column;
    struct fl_shape shape; /* over the life of a process, or else of the stream */
};

/* `track` may be NULL, for an empty shape. Free the shapes even after a failure. 0 or -ENOMEM. */
int fl_shapes_read(const struct fl_facts *facts, struct fl_wanted_shape *wanted, size_t count);
void fl_shapes_free(struct fl_wanted_shape *wanted, size_t count);

/* How much a counter rose between two times. */
int64_t fl_counter_rise(const struct fl_shape *shape, int64_t from, int64_t to);
#endif
