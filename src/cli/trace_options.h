/* The options that choose which Python calls are traced. */
#ifndef FL_TRACE_OPTIONS_H
#define FL_TRACE_OPTIONS_H
#include "base/buffer.h"
#include "cli/options.h"

/* python/floodline/_trace.py reads it. */
#define FL_TRACE_VARIABLE "FLOODLINE_TRACE"

extern const struct fl_option fl_depth_option, fl_include_option, fl_exclude_option,
    fl_min_duration_option, fl_verbose_option, fl_debug_option;

#define FL_TRACE_OPTIONS                                                                           \
    &fl_depth_option, &fl_verbose_option, &fl_debug_option, &fl_include_option,                    \
        &fl_exclude_option, &fl_min_duration_option

/* One of them that was given, or NULL. */
const struct fl_option *fl_given_trace_option(const struct fl_arguments *arguments);

/* Appends the value of FL_TRACE_VARIABLE. Returns the exit status, having explained a failure. */
int fl_trace_settings(const struct fl_arguments *arguments, struct fl_buffer *settings);
#endif
