#include "views/documents/flames/heap_log.h"

#include <stdlib.h>

#include "base/array.h"

enum {
    MOST_CHANGES = 1 << 22 /* of all streams */
};

struct stream_log {
    struct change {
        size_t site;
        int64_t time, bytes;
    } * changes;
    size_t count, capacity;
    struct chapter {
        size_t first;   /* of the changes */
        int64_t latest; /* of any before it */
    } * chapters;
    size_t chapter_count, chapter_capacity;
    int64_t latest;
    bool full;
};

struct fl_heap_log {
    struct fl_reader *reader;
    size_t stream_count;
    struct stream_log streams[];
};

static bool note_chapter(void *context, size_t stream, size_t chapter)
{
    struct stream_log *log = &((struct fl_heap_log *)context)->streams[stream];
    log->full = log->full || !FL_RESERVE(log->chapters, log->chapter_capacity, chapter + 1);
    if (!log->full)
        log->chapters[log->chapter_count++] = (struct chapter){ log->count, log->latest };
    return !log->full;
}

static void note_changes(void *context, const struct fl_heap_changes *changes)
{
    struct fl_heap_log *all = context;
    struct stream_log *log = &all->streams[changes->track->stream];
    log->latest = fl_max(log->latest, changes->time);
    if (!log->chapter_count) /* there is nothing to skip */
        return;
    size_t count = log->count + changes->count;
    log->full = log->full || count > MOST_CHANGES / all->stream_count ||
                !FL_RESERVE(log->changes, log->capacity, count);
    for (size_t i = 0; i < changes->count && !log->full; i++)
        log->changes[log->count++] = (struct change){ changes->items[i].site->index, changes->time,
                                                      changes->items[i].holding.bytes };
}

/* An archive is small and can't be read in part, so all of it is kept. */
static int64_t resolution_at(const void *context, size_t stream, struct fl_time_range when)
{
    const struct fl_stream_info *info = &((const struct fl_run_info *)context)->streams[stream];
    return info->thinned_until != FL_UNKNOWN &&
                   when.to - info->thinned_resolution <= info->thinned_until
               ? 0
               : INT64_MAX;
}

struct fl_heap_log *fl_heap_log_read(struct fl_reader *reader)
{
    const struct fl_run_info *run = fl_reader_info(reader);
    struct fl_heap_log *log = calloc(1, sizeof *log + run->stream_count * sizeof *log->streams);
    if (!log)
        return NULL;
    log->reader = reader;
    log->stream_count = run->stream_count;
    struct fl_visitor visitor = { .heap = note_changes,
                                  .context = log,
                                  .fineness = { resolution_at, run },
                                  .reads_chapter = note_chapter,
                                  .side_by_side = true };
    /* After a loss, a file's start empties sites, and only a scan that knows them all can do that.
     */
    if (run->damage_count || run->lost_events || fl_is_selected(run) ||
        !fl_reader_scan(reader, &visitor))
        return log;
    fl_heap_log_free(log);
    return NULL;
}

void fl_heap_log_free(struct fl_heap_log *log)
{
    for (size_t i = 0; log && i < log->stream_count; i++) {
        free(log->streams[i].changes);
        free(log->streams[i].chapters);
    }
    free(log);
}

struct question {
    const struct fl_heap_log *log;
    int64_t time, *bytes;
};

static bool replay_chapter(void *context, size_t stream, size_t chapter)
{
    const struct question *question = context;
    const struct stream_log *log = &question->log->streams[stream];
    int64_t thinned = fl_reader_info(question->log->reader)->streams[stream].thinned_until;
    if (chapter + 1 >= log->chapter_count ||
        (log->chapters[chapter + 1].latest > question->time && question->time >= thinned))
        return true;
    for (size_t i = log->chapters[chapter].first; i < log->chapters[chapter + 1].first; i++)
        if (log->changes[i].time <= question->time)
            question->bytes[log->changes[i].site] = log->changes[i].bytes;
    return false;
}

static void take_changes(void *context, const struct fl_heap_changes *changes)
{
    const struct question *question = context;
    for (size_t i = 0; i < changes->count && changes->time <= question->time; i++)
        question->bytes[changes->items[i].site->index] = changes->items[i].holding.bytes;
}

int fl_heap_log_at(const struct fl_heap_log *log, int64_t time, const bool *tracks, int64_t *bytes)
{
    struct question question = { log, time, NULL };
    question.bytes = bytes;
    struct fl_visitor visitor = { .heap = take_changes,
                                  .context = &question,
                                  .tracks = tracks,
                                  .range = &(struct fl_time_range){ time, time },
                                  .reads_chapter = replay_chapter,
                                  .side_by_side = true };
    return fl_reader_scan(log->reader, &visitor);
}
