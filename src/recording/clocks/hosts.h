/* What the ways of finding a host's offset share. */
#ifndef FL_CLOCK_HOSTS_H
#define FL_CLOCK_HOSTS_H
#include "base/clock.h"
#include "recording/clocks/clocks.h"

#define FL_BY_ROUND_TRIP "round_trip"
#define FL_BY_FILE_SERVER "file_server"
#define FL_BY_NTP "ntp"
#define FL_BY_EVENTS "common_events"
#define FL_BY_EDGES "start_and_end"

/* While offsets are sought, a stream's `shift` leads to its host's clock, which starts at `base`.
 */
struct fl_clocked_stream {
    struct fl_stream *stream;
    struct fl_clocked_stream *next; /* of its host */
    struct fl_clocked_host *host;   /* NULL if it has no date, or was aligned when it was packed */
    bool imported;
    int64_t begin; /* of its data, on its own clock; or FL_UNKNOWN */
};

struct fl_clocked_host {
    struct fl_clocked_stream *streams, *last_stream;
    int64_t base;       /* Unix time */
    int64_t begin, end; /* of its data; FL_UNKNOWN if it has none */
    int64_t interval;   /* between its samples, or 0 */
    int64_t rank;       /* its lowest, or FL_NEVER */
    int64_t monotonic_origin;
    bool recorded;    /* by floodline, at least in part */
    bool collected;   /* its times are those of a collector on another host */
    bool server_time; /* it saw that another clock dates its files */
    bool in_step;     /* common events showed that it needs no offset, but not how surely */
    struct fl_clock_offset clock;
    struct fl_clock_log *drift; /* the further offset at each time, if that changes */
};

struct fl_clocked_hosts {
    struct fl_clocked_host *items;
    size_t count;
};

/* Sorts the values. */
int64_t fl_median_time(int64_t *values, size_t count);

/* Sets a host's clock from one or more readings, which this reorders. 0 or -ENOMEM. */
int fl_fit_clock(struct fl_clocked_host *host, struct fl_clock_reading *readings, size_t count,
                 const char *source);

/* Each of these sets the clocks of some hosts that have no `source` yet. 0 or -ENOMEM. */
int fl_clocks_by_readings(struct fl_clocked_hosts hosts);
int fl_clocks_by_events(struct fl_clocked_hosts hosts, struct fl_loader *loader);
void fl_clocks_by_edges(struct fl_clocked_hosts hosts);
#endif
