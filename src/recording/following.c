#include "recording/following.h"

#include <string.h>

#include "base/clock.h"
#include "recording/clocks/drift.h"
#include "recording/reader_state.h"
#include "recording/writer_state.h"

#define LONGEST_SEGMENT (310 * FL_SECOND) /* a chapter */
#define SHORTEST_SEGMENT (15 * FL_SECOND) /* each takes a descriptor of any reader */

enum {
    MOST_NEW_TRACKS = 500
};

bool fl_follower_wants_opening(const struct fl_writer *writer)
{
    bool crowded = writer->last_track - writer->opened_after >= MOST_NEW_TRACKS;
    return writer->earliest > 0 &&
           writer->now - writer->opened_at >= (crowded ? SHORTEST_SEGMENT : LONGEST_SEGMENT);
}

void fl_writer_settle(struct fl_writer *writer, uint32_t host, int64_t time)
{
    time -= time % FL_MILLISECOND; /* as periodic samples are cut */
    if (time < writer->earliest)
        return;
    writer->earliest = time + FL_MILLISECOND;
    /* In a write of its own, as definitions come before their commit's data. */
    fl_writer_annotate(writer, host, FL_ATTRS(FL_TIME("settled", time)));
    fl_writer_commit(writer, writer->now);
}

int64_t fl_reader_settled(const struct fl_reader *reader, const struct fl_stream_info *stream)
{
    const struct fl_catalog *catalog = &reader->streams[stream - reader->info.streams].catalog;
    int64_t settled = FL_UNKNOWN;
    for (size_t i = 0; i < catalog->count && settled == FL_UNKNOWN; i++)
        settled = fl_attrs_number(catalog->entries[i]->track.attrs, "settled");
    return stream->state == FL_STREAM_GROWING ? settled : fl_max(settled, stream->last_time);
}

static uint32_t spent_files(const struct fl_stream *stream, int64_t since)
{
    const struct fl_stream_file *needed =
        stream->file_count ? &stream->files[stream->file_count - 1] : NULL;
    for (size_t i = 0; needed && i < stream->block_count; i++) {
        const struct fl_stream_block *block = &stream->blocks[i];
        int64_t last = block->found.block.last;
        if (block->file != &stream->tail && last != FL_UNKNOWN &&
            fl_stream_run_time(stream, last) > since) {
            needed = block->file;
            break;
        }
    }
    return needed && needed->index ? needed->index - 1 : stream->skipped_files;
}

uint32_t fl_reader_spent_files(const struct fl_reader *reader, const char *stream, int64_t since)
{
    for (size_t i = 0; reader && i < reader->stream_count; i++)
        if (strcmp(reader->streams[i].name, stream) == 0)
            return spent_files(&reader->streams[i], since);
    return 0;
}
