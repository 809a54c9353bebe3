/* The first and last spans in which one of a host's threads may have waited for other hosts. */
#ifndef FL_MEETINGS_H
#define FL_MEETINGS_H
#include "recording/clocks/hosts.h"

enum {
    FL_MOST_MEETINGS = 64
};

enum fl_meeting_kind {
    FL_COLLECTIVE, /* nobody leaves it before everybody has come */
    FL_BACKWARD,   /* these two hold a collective only if the ranks train together */
    FL_STEP,
    FL_MEETING_KINDS
};

struct fl_meetings {
    struct fl_meeting {
        int64_t begin, end;
        uint64_t name; /* a hash */
    } items[FL_MOST_MEETINGS];
    size_t count;
};

struct fl_host_meetings {
    struct fl_meetings first[FL_MEETING_KINDS], last[FL_MEETING_KINDS];
};

/* Decodes a bounded number of spans, however long the run. 0 or -ENOMEM. */
int fl_find_meetings(const struct fl_clocked_host *host, struct fl_loader *loader,
                     struct fl_host_meetings *meetings);
#endif
