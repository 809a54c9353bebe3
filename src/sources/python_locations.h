/* Turns another process's Python frames into locations, and remembers them to save reads. */
#ifndef FL_PYTHON_LOCATIONS_H
#define FL_PYTHON_LOCATIONS_H
#include "recording/stacks.h"
#include "unwind/python_frames.h"

struct fl_python_locations;

/* NULL when out of memory. */
struct fl_python_locations *fl_python_locations_open(struct fl_python_view view);
void fl_python_locations_close(struct fl_python_locations *locations);

/* Stores a call for each frame that has begun, and returns their number. Their text lasts until the
 * next time. -EAGAIN if a frame makes no sense, or -ENOMEM. */
int fl_python_locations_find(struct fl_python_locations *locations,
                             const struct fl_python_frame *frames, size_t count,
                             struct fl_location *calls);
#endif
