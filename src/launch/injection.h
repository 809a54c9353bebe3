/* The environment through which the job's processes find the probe and the recorder. */
#ifndef FL_INJECTION_H
#define FL_INJECTION_H
#include <limits.h>
#include <stdbool.h>

#include "launch/preloading.h"
#include "launch/supervisor.h"
#include "recorder/intake/probe_port.h"

struct fl_injection {
    struct fl_probe_port port;
    char package[PATH_MAX]; /* the Python package's folder; empty if it was not found */
    const char *state;      /* as fl_recorder_options has it */
    const char *kernels;    /* likewise */
    struct fl_preloading heap;
};

/* Where our Python package and the libraries in it were installed. */
bool fl_find_package(char package[static PATH_MAX]);
/* Opens the port and finds the package, unless the job is to be watched from outside. */
void fl_injection_prepare(struct fl_injection *injection, const struct fl_launch *launch);
/* Sets the variables in our own environment, and closes our copy of the port. */
void fl_injection_export(struct fl_injection *injection, const char *recording, int64_t interval);
/* For a process that a launcher took to another node: points the variables at this node's files. */
void fl_injection_renew(const char *command);
#endif
