/* Short names for people to read, safe for a terminal. */
#ifndef FL_LOCATION_NAME_H
#define FL_LOCATION_NAME_H
#include "base/buffer.h"
#include "recording/stacks.h"

void fl_name_function(struct fl_buffer *out, const char *function);
/* Without its folder, unless the name alone says nothing. */
void fl_name_file(struct fl_buffer *out, const char *path);
/* "dataset.py:88 in __getitem__" */
void fl_name_location(struct fl_buffer *out, const struct fl_location *location);
#endif
