/* What this machine lets floodline see, and why not the rest. */
#ifndef FL_CAPABILITIES_H
#define FL_CAPABILITIES_H
#include "base/buffer.h"
#include "base/units.h"

struct fl_gpu_choice {
    bool detailed;
    int64_t only; /* the one to list, as a job here counts them, or FL_UNKNOWN */
};

/* Tries each source now, and appends a report that is `width` columns wide. `package` is the folder
 * of our Python package, or "". False if there are GPUs, but not the one asked for. */
bool fl_capabilities(size_t width, const char *package, struct fl_gpu_choice gpus,
                     struct fl_buffer *out);
#endif
