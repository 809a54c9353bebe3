/* Readings of a stream's clock against another, as DEFINITIONS keep them. */
#ifndef FL_CLOCK_LOG_H
#define FL_CLOCK_LOG_H
#include "recording/wire.h"

/* What the stream's clock was compared with, the most trusted first. */
enum fl_clock_source {
    FL_CLOCK_ROUND_TRIP,  /* the host that started the recorders */
    FL_CLOCK_FILE_SERVER, /* whoever dates the files of the run's folder */
    FL_CLOCK_NTP,         /* this host's wall clock, while its kernel says that it is in step */
    FL_CLOCK_SOURCES
};

enum {
    FL_MOST_CLOCK_READINGS = 32
};

struct fl_clock_reading {
    int64_t time, offset, uncertainty;
};

struct fl_clock_log {
    uint64_t stamp; /* the catalog's, at the latest change */
    size_t count;
    struct fl_clock_reading readings[FL_MOST_CLOCK_READINGS + 1]; /* times rise */
};

/* A full log forgets the reading that its neighbours best foretell. One that is not the newest, or
 * is out of range, is ignored. */
void fl_clock_log_add(struct fl_clock_log *log, struct fl_clock_reading reading);
/* On the line between two readings. */
int64_t fl_clock_between(const struct fl_clock_reading *before,
                         const struct fl_clock_reading *after, int64_t time);

void fl_clock_log_put(struct fl_buffer *out, const struct fl_clock_log *log);
/* Replaces the readings. 0 or -EBADMSG. */
int fl_clock_log_get(struct fl_cursor *in, struct fl_clock_log *log);
#endif
