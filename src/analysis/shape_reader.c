#include "analysis/shape_reader.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/fineness.h"
#include "base/array.h"

struct reading {
    struct fl_wanted_shape *wanted;
    size_t count;
    bool failed;
};

static void take_rows(void *context, const struct fl_rows *rows)
{
    struct reading *reading = context;
    if (strcmp(rows->track->kind, rows->layout->name) != 0)
        return;
    for (size_t i = 0; i < reading->count; i++) {
        struct fl_wanted_shape *wanted = &reading->wanted[i];
        const int64_t *values =
            wanted->track == rows->track ? fl_rows_column(rows, wanted->column) : NULL;
        if (values && !fl_shape_add_all(&wanted->shape, rows->times, values, rows->count))
            reading->failed = true;
    }
}

static int64_t resolution_at(const void *context, size_t stream, struct fl_time_range when)
{
    const struct reading *reading = context;
    int64_t resolution = INT64_MAX;
    for (const struct fl_wanted_shape *each = reading->wanted;
         each < reading->wanted + reading->count; each++)
        if (each->track && each->track->stream == stream)
            resolution = fl_min(resolution, fl_resolution_of_shape(&each->shape, when));
    return resolution;
}

int fl_shapes_read(const struct fl_facts *facts, struct fl_wanted_shape *wanted, size_t count)
{
    bool *tracks = calloc(facts->run->track_count + 1, sizeof *tracks);
    if (!tracks)
        return -ENOMEM;
    const struct fl_stream_info *only = NULL;
    bool several = false;
    for (size_t i = 0; i < count; i++) {
        if (!wanted[i].track)
            continue;
        const struct fl_stream_info *stream = &facts->run->streams[wanted[i].track->stream];
        several |= only && only != stream;
        only = stream;
        tracks[wanted[i].track->index] = true;
        const struct fl_process_facts *process = fl_facts_process(facts, wanted[i].track);
        int64_t last = fl_or(facts->nodes[wanted[i].track->stream].stream->last_time, 0);
        int64_t begin = fl_max(process ? process->start : 0, fl_run_begin(facts->run));
        int64_t end = process ? fl_or(process->dying, fl_or(process->end, last)) : last;
        wanted[i].shape = (struct fl_shape){ .begin = begin, .end = fl_max(end, begin + 1) };
    }
    struct reading reading = { wanted, count, false };
    int result = fl_reader_scan(
        facts->reader,
        &(struct fl_visitor){ take_rows, .context = &reading, .stream = several ? NULL : only,
                              .tracks = tracks, .fineness = { resolution_at, &reading } });
    free(tracks);
    return reading.failed ? -ENOMEM : result;
}

void fl_shapes_free(struct fl_wanted_shape *wanted, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fl_shape_free(&wanted[i].shape);
}

int64_t fl_counter_rise(const struct fl_shape *shape, int64_t from, int64_t to)
{
    if (!shape->count)
        return 0;
    /* It had counted before we looked. */
    int64_t first = shape->points[0].low;
    return fl_max(fl_shape_at(shape, to), first) - fl_max(fl_shape_at(shape, from), first);
}
