/* Named stretches of a program. A scope is the name; a span is one pass through it. */
#ifndef FL_SCOPE_H
#define FL_SCOPE_H
#include <stdint.h>

enum fl_scope_origin {
    FL_ORIGIN_API,      /* floodline_begin, floodline.scope and their kin */
    FL_ORIGIN_PROFILER, /* floodline.Profiler */
    FL_ORIGIN_CALL,     /* a traced Python call */
    FL_ORIGIN_NVTX,
    FL_ORIGIN_PHASE,          /* of training, seen through the framework */
    FL_ORIGIN_INFERRED_PHASE, /* the time between two of those */
    FL_ORIGINS
};

/* Two scopes are one if all of this is equal. Absent text is "", and an absent line 0. */
struct fl_scope {
    const char *name, *stage, *file;
    uint32_t line;
    enum fl_scope_origin origin;
};

enum fl_span_flags {
    FL_SPAN_REPEATED = 1 << 0,       /* inside a span of the same scope, whose time covers it */
    FL_SPAN_REPEATED_STAGE = 1 << 1, /* inside a span of the same stage */
    FL_SPAN_FREE = 1 << 2,           /* may overlap others of its thread, and has no depth */
};

/* Times are nanoseconds. */
struct fl_span {
    int64_t begin, duration;
    int64_t self;       /* outside the spans within it */
    int64_t stage_self; /* outside those that have a stage; equals `self` if it has none itself */
    uint32_t scope;     /* an index, whose meaning the function that passes it gives */
    uint16_t depth, flags;
};

/* One that had not ended when last seen. */
struct fl_open_span {
    struct fl_scope scope;
    int64_t begin;
    uint16_t depth, flags;
};
#endif
