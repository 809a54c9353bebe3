/* The stage profiler's running statistics, for one stage, function or place in the code. */
#ifndef FL_PYTHON_TALLY_H
#define FL_PYTHON_TALLY_H
#include "python/state.h"

/* Bytes. Any may be FL_UNKNOWN. */
struct fl_memory_use {
    int64_t before, after, peak;
};

struct fl_outcome {
    double duration, self; /* seconds */
    struct fl_memory_use host, gpu;
    PyObject *error;    /* a str, or None */
    PyObject *metadata; /* a dict */
};

#define FL_BYTES_PER_MIB 1048576.0

/* Adds to the tally of `key` in a dict, making it if need be. 0, or -1 with an exception. */
int fl_tally_add(struct fl_state *state, PyObject *tallies, PyObject *key,
                 const struct fl_outcome *outcome);
#endif
