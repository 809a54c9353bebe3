/* The host, rank, process and GPU of each track, and a name for it. */
#ifndef FL_WHEREABOUTS_H
#define FL_WHEREABOUTS_H
#include "analysis/facts.h"

struct fl_whereabouts {
    const char *host;
    int64_t rank, pid, tid, gpu;
    struct fl_buffer name;
};

/* One for each track, or NULL. */
struct fl_whereabouts *fl_place_tracks(const struct fl_facts *facts);
void fl_whereabouts_free(struct fl_whereabouts *all, size_t count);
#endif
