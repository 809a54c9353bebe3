/* Offsets from the readings that recorders took. */
#include <errno.h>
#include <stdlib.h>

#include "recording/clocks/hosts.h"

#define SERVER_AGREES FL_SECOND

static const char *const source_names[] = {
    [FL_CLOCK_ROUND_TRIP] = FL_BY_ROUND_TRIP,
    [FL_CLOCK_FILE_SERVER] = FL_BY_FILE_SERVER,
    [FL_CLOCK_NTP] = FL_BY_NTP,
};

static size_t count_readings(const struct fl_clocked_host *host, enum fl_clock_source source)
{
    size_t count = 0;
    for (const struct fl_clocked_stream *at = host->streams; at; at = at->next)
        count += at->stream->catalog.clocks[source] ? at->stream->catalog.clocks[source]->count : 0;
    return count;
}

/* Files that each host dates itself agree with any clock, so they count only once some host has
 * seen that another does it. */
static bool is_usable(struct fl_clocked_hosts hosts, enum fl_clock_source source)
{
    size_t measured = 0;
    bool server_time = false;
    for (size_t i = 0; i < hosts.count; i++) {
        measured += count_readings(&hosts.items[i], source) > 0;
        server_time |= hosts.items[i].server_time;
    }
    if (source == FL_CLOCK_ROUND_TRIP)
        return measured > 0;
    return measured > 1 && (server_time || source != FL_CLOCK_FILE_SERVER);
}

static int fit_host(struct fl_clocked_host *host, enum fl_clock_source source)
{
    size_t count = count_readings(host, source), taken = 0;
    if (!count)
        return 0;
    struct fl_clock_reading *readings = calloc(count, sizeof *readings);
    if (!readings)
        return -ENOMEM;
    for (const struct fl_clocked_stream *at = host->streams; at; at = at->next) {
        const struct fl_stream *stream = at->stream;
        const struct fl_clock_log *log = stream->catalog.clocks[source];
        int64_t moved = host->base + stream->shift - fl_stream_wall_origin(stream);
        for (size_t i = 0; log && i < log->count; i++)
            readings[taken++] =
                (struct fl_clock_reading){ fl_clamp_time(log->readings[i].time + stream->shift),
                                           fl_clamp_offset(log->readings[i].offset + moved),
                                           log->readings[i].uncertainty };
    }
    int result = fl_fit_clock(host, readings, count, source_names[source]);
    free(readings);
    return result;
}

/* A file server's own clock may be anything. The run's dates are those of the host that is nearest
 * to it, or if none agrees with it, of the middle one. */
static int leave_server_time(struct fl_clocked_hosts hosts)
{
    int64_t *offsets = calloc(hosts.count, sizeof *offsets), nearest = INT64_MAX;
    if (!offsets)
        return -ENOMEM;
    size_t count = 0;
    for (size_t i = 0; i < hosts.count; i++) {
        int64_t offset = hosts.items[i].clock.offset;
        if (hosts.items[i].clock.source) {
            offsets[count++] = offset;
            nearest = llabs(offset) < llabs(nearest) ? offset : nearest;
        }
    }
    int64_t own = llabs(nearest) <= SERVER_AGREES ? nearest : fl_median_time(offsets, count);
    for (size_t i = 0; i < hosts.count; i++)
        if (hosts.items[i].clock.source)
            hosts.items[i].clock.offset = fl_clamp_offset(hosts.items[i].clock.offset - own);
    free(offsets);
    return 0;
}

int fl_clocks_by_readings(struct fl_clocked_hosts hosts)
{
    /* Sources differ from one another, so one serves the whole run. */
    enum fl_clock_source source = FL_CLOCK_ROUND_TRIP;
    while (source < FL_CLOCK_SOURCES && !is_usable(hosts, source))
        source++;
    int result = 0;
    for (size_t i = 0; source < FL_CLOCK_SOURCES && i < hosts.count && !result; i++)
        result = fit_host(&hosts.items[i], source);
    if (!result && source == FL_CLOCK_FILE_SERVER)
        result = leave_server_time(hosts);
    /* A clock that may well be right is better than our reading of it. */
    for (struct fl_clocked_host *host = hosts.items; host < hosts.items + hosts.count; host++) {
        if (!host->drift && llabs(host->clock.offset) <= host->clock.uncertainty) {
            host->clock.uncertainty += llabs(host->clock.offset);
            host->clock.offset = 0;
        }
    }
    return result;
}
