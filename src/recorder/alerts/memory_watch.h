/* Warns of memory that nears its limit, and has --on-critical done. */
#ifndef FL_MEMORY_WATCH_H
#define FL_MEMORY_WATCH_H
#include "recorder/alerts/actions.h"
#include "recorder/alerts/gauge.h"

/* A threshold fires once, and again only after memory has stayed well below it. */
struct fl_latch {
    bool fired;
    int64_t high_at; /* when memory was last near or above it */
    int64_t rest;    /* for how long it must not be */
};

/* Set the first three members and zero the rest. */
struct fl_memory_watch {
    struct fl_sampler *sampler;
    struct fl_herald *herald;
    struct fl_actions *actions;

    struct fl_gauge gauge;
    int64_t time, usage; /* of the last sample, and the nearest cgroup's usage when last read */
    double speed;        /* the fastest recent growth, in bytes per second */
    struct fl_growth_marks growth;
    struct fl_latch warning, critical;
    bool rehearsed;      /* --on-critical has been, at the first warning */
    int64_t forecast_at; /* or 0 */
    bool grower_named;
    struct fl_memory_trend trend;
};

/* Does nothing unless there has been a sample since the last call. */
void fl_memory_watch_update(struct fl_memory_watch *watch);
/* At a tick between samples that are far apart: whether a threshold may have been passed. */
bool fl_memory_watch_wants_sample(struct fl_memory_watch *watch);
#endif
