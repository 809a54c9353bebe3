#include <errno.h>
#include <stdlib.h>

#include "recording/clocks/drift.h"
#include "recording/clocks/hosts.h"
#include "recording/dictionary.h"
#include "recording/open_spans.h"
#include "recording/totals.h"

static const struct {
    const char *name, *wording;
} sources[] = {
    { FL_BY_ROUND_TRIP, "round trips" },
    { FL_BY_FILE_SERVER, "the file server's clock" },
    { FL_BY_NTP, "NTP" },
    { FL_BY_EVENTS, "what the ranks passed together" },
    { FL_BY_EDGES, "its start and end" },
};

const char *fl_clock_source_named(const char *name)
{
    for (size_t i = 0; i < FL_COUNT(sources); i++)
        if (strcmp(sources[i].name, name) == 0)
            return sources[i].name;
    return NULL;
}

const char *fl_clock_source_wording(const char *source)
{
    for (size_t i = 0; source && i < FL_COUNT(sources); i++)
        if (strcmp(sources[i].name, source) == 0)
            return sources[i].wording;
    return "trust";
}

static struct fl_attrs host_attrs(const struct fl_stream *stream)
{
    for (size_t i = 0; i < stream->catalog.count; i++)
        if (fl_track_is(&stream->catalog.entries[i]->track, "host"))
            return stream->catalog.entries[i]->track.attrs;
    return (struct fl_attrs){ 0 };
}

static bool is_packed(const struct fl_stream *stream)
{
    for (size_t i = stream->block_count; i--;)
        if (stream->blocks[i].found.block.kind == FL_BLOCK_PACKED)
            return true;
    return false;
}

/* The wall clock may step between the starts of two recorders, and the monotonic one cannot. That
 * is shared only within a boot, and a container may have its own. */
static int64_t lag_behind_first(const struct fl_clocked_host *host, const struct fl_stream *stream,
                                int64_t monotonic_origin)
{
    const struct fl_identity *first = &host->streams->stream->head.recorder;
    const struct fl_identity *own = &stream->head.recorder;
    bool shared = monotonic_origin >= 0 && host->monotonic_origin >= 0 && *own->boot_id &&
                  strcmp(own->boot_id, first->boot_id) == 0 &&
                  own->pid_namespace == first->pid_namespace;
    return fl_clamp_time(shared ? monotonic_origin - host->monotonic_origin
                                : fl_stream_wall_origin(stream) - host->base);
}

static void survey_track(struct fl_clocked_stream *clocked, const struct fl_track *track)
{
    struct fl_clocked_host *host = clocked->host;
    if (fl_track_is(track, "job")) {
        const char *tool = fl_attrs_text(track->attrs, "imported_from", NULL);
        clocked->imported = tool != NULL;
        host->collected |= tool && strcmp(tool, "MOOSE") == 0;
        host->interval =
            fl_max(host->interval, fl_clamp_time(fl_attrs_number(track->attrs, "interval")));
    } else if (fl_track_is(track, "process")) {
        int64_t rank = fl_attrs_number(track->attrs, "rank");
        int64_t start = fl_attrs_number(track->attrs, "start");
        host->rank = rank >= 0 ? fl_min(host->rank, rank) : host->rank;
        if (start != FL_UNKNOWN)
            clocked->begin = fl_least_known(clocked->begin, fl_clamp_time(start));
    }
}

static void join_host(struct fl_clocked_stream *clocked, struct fl_clocked_host *host,
                      struct fl_attrs attrs)
{
    struct fl_stream *stream = clocked->stream;
    int64_t monotonic_origin = fl_attrs_number(attrs, "monotonic_origin");
    if (host->streams)
        host->last_stream->next = clocked;
    else
        *host = (struct fl_clocked_host){ .streams = clocked,
                                          .base = fl_stream_wall_origin(stream),
                                          .begin = FL_UNKNOWN,
                                          .end = FL_UNKNOWN,
                                          .rank = FL_NEVER,
                                          .monotonic_origin = monotonic_origin,
                                          .clock.uncertainty = FL_UNKNOWN };
    host->last_stream = clocked;
    clocked->host = host;
    stream->shift = lag_behind_first(host, stream, monotonic_origin);
    for (size_t i = 0; i < stream->catalog.count; i++)
        survey_track(clocked, &stream->catalog.entries[i]->track);
    for (size_t i = 0; i < stream->block_count; i++) {
        const struct fl_block *block = &stream->blocks[i].found.block;
        clocked->begin = fl_least_known(clocked->begin, block->first);
        if (block->last != FL_UNKNOWN)
            host->end = fl_max(host->end, fl_clamp_time(block->last + stream->shift));
    }
    if (clocked->begin != FL_UNKNOWN)
        host->begin = fl_least_known(host->begin, fl_clamp_time(clocked->begin + stream->shift));
    host->recorded |= !clocked->imported;
    host->server_time |= fl_attrs_number(attrs, "server_time") == 1;
}

static int gather_hosts(struct fl_reader *reader, struct fl_clocked_stream *streams,
                        struct fl_clocked_hosts *hosts)
{
    struct fl_dictionary names = { 0 };
    uint32_t id = 0;
    for (size_t i = 0; i < reader->stream_count && id != FL_NO_ID; i++) {
        struct fl_stream *stream = &reader->streams[i];
        streams[i] = (struct fl_clocked_stream){ .stream = stream, .begin = FL_UNKNOWN };
        if (fl_stream_wall_origin(stream) == FL_UNKNOWN || is_packed(stream))
            continue;
        struct fl_attrs attrs = host_attrs(stream);
        const char *name = fl_attrs_text(attrs, "name", stream->name);
        id = fl_dictionary_id(&names, name, strlen(name) + 1, true);
        if (id != FL_NO_ID)
            join_host(&streams[i], &hosts->items[id], attrs);
    }
    hosts->count = names.count;
    fl_dictionary_free(&names);
    return id == FL_NO_ID ? -ENOMEM : 0;
}

/* The Unix time, on the run's clock and but for any drift, of a stream's time 0. */
static int64_t true_origin(const struct fl_clocked_stream *clocked)
{
    const struct fl_clocked_host *host = clocked->host;
    return host ? host->base + clocked->stream->shift - host->clock.offset
                : fl_stream_wall_origin(clocked->stream);
}

/* The streams of an import all count from its earliest time, which may be another host's. Once
 * clocks are corrected, nothing happened then. */
static int64_t true_start(const struct fl_clocked_stream *clocked, bool corrected)
{
    if (!clocked->host)
        return true_origin(clocked);
    int64_t start = corrected && clocked->imported ? fl_or(clocked->begin, 0) : 0;
    return true_origin(clocked) + start -
           fl_drift_at(clocked->host->drift, start + clocked->stream->shift);
}

static int place_stream(const struct fl_clocked_stream *clocked, int64_t run_origin, bool corrected)
{
    struct fl_stream *stream = clocked->stream;
    const struct fl_clocked_host *host = clocked->host;
    int64_t origin = true_origin(clocked), lag = stream->shift;
    stream->clock = host ? host->clock : (struct fl_clock_offset){ .uncertainty = FL_UNKNOWN };
    stream->start = FL_UNKNOWN;
    if (origin == FL_UNKNOWN)
        return 0;
    stream->start = fl_clamp_time(fl_saturated_sum(true_start(clocked, corrected), -run_origin));
    stream->shift = fl_clamp_time(fl_saturated_sum(origin, -run_origin));
    if (!host || !host->drift)
        return 0;
    stream->drift = malloc(sizeof *stream->drift);
    if (!stream->drift)
        return -ENOMEM;
    *stream->drift = *host->drift;
    for (size_t i = 0; i < stream->drift->count; i++)
        stream->drift->readings[i].time += stream->shift - lag;
    return 0;
}

static int correct_tracks(const struct fl_stream *stream)
{
    for (size_t i = 0; i < stream->catalog.count; i++) {
        struct fl_entry *entry = stream->catalog.entries[i];
        for (size_t at = 0; at < entry->track.attrs.count; at++)
            if (entry->attrs[at].type == FL_ATTR_TIME)
                entry->attrs[at].number = fl_stream_run_time(stream, entry->attrs[at].number);
        if (fl_open_spans_unpack(entry, stream->shift))
            return -ENOMEM;
        struct fl_open_span *open = (struct fl_open_span *)entry->track.open;
        for (size_t at = 0; at < entry->track.open_count; at++)
            open[at].begin -= fl_drift_at(stream->drift, open[at].begin);
    }
    return 0;
}

static int place_streams(struct fl_reader *reader, const struct fl_clocked_stream *streams,
                         size_t count)
{
    bool corrected = false;
    for (size_t i = 0; i < count; i++)
        corrected |= streams[i].host && streams[i].host->clock.offset;
    int64_t origin = FL_UNKNOWN;
    for (size_t i = 0; i < count; i++)
        origin = fl_least_known(origin, true_start(&streams[i], corrected));
    reader->info.wall_origin = origin;
    int result = 0;
    for (size_t i = 0; i < count && !result; i++) {
        result = place_stream(&streams[i], origin, corrected);
        result = result ? result : correct_tracks(streams[i].stream);
    }
    return result;
}

int fl_align_clocks(struct fl_reader *reader)
{
    size_t count = reader->stream_count;
    struct fl_clocked_stream *streams = calloc(count + 1, sizeof *streams);
    struct fl_clocked_hosts hosts = { calloc(count + 1, sizeof *hosts.items), 0 };
    int result = streams && hosts.items ? gather_hosts(reader, streams, &hosts) : -ENOMEM;
    if (!result)
        result = fl_clocks_by_readings(hosts);
    if (!result)
        result = fl_clocks_by_events(hosts, &reader->loader);
    if (!result) {
        fl_clocks_by_edges(hosts);
        result = place_streams(reader, streams, count);
    }
    for (size_t i = 0; i < hosts.count; i++)
        free(hosts.items[i].drift);
    free(hosts.items);
    free(streams);
    return result;
}
