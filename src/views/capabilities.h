/* What this machine lets floodline see, and why not the rest. */
#ifndef FL_CAPABILITIES_H
#define FL_CAPABILITIES_H
#include "base/buffer.h"

/* Tries each source now, and appends a report that is `width` columns wide. */
/* `package` is the folder of our Python package, or "". */
void fl_capabilities(size_t width, const char *package, struct fl_buffer *out);
#endif
