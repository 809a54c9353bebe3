/* The NVTX ranges that are open. Scope 0 stands for a range that is not to be recorded.
 * The limits leave most of the probe's room to other scopes, however many ranges never end. */
#ifndef FL_NVTX_RANGES_H
#define FL_NVTX_RANGES_H
#include <stdint.h>

#include "probe/probe.h"

enum {
    FL_NVTX_MAX_PUSHED = 1024,  /* on one thread */
    FL_NVTX_MAX_STARTED = 8192, /* in the process */
};

/* These return the range's level in its domain and thread, from 0, or -1 if there is none. */
int fl_nvtx_range_push(const struct fl_probe *probe, unsigned domain, uint32_t scope);
int fl_nvtx_range_pop(const struct fl_probe *probe, unsigned domain);

/* Returns an id that is never 0. Ending what is not an open range's id does nothing. */
uint64_t fl_nvtx_range_start(const struct fl_probe *probe, uint32_t scope);
void fl_nvtx_range_end(const struct fl_probe *probe, uint64_t id);
#endif
