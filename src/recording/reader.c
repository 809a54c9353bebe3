#include "recording/reader.h"
#include "recording/launcher_ranks.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "recording/clocks/clocks.h"
#include "recording/clocks/drift.h"
#include "recording/reader_state.h"
#include "recording/unshipped.h"

static struct fl_stream_info summarise(const struct fl_stream *stream)
{
    struct fl_stream_info info = {
        .clock = stream->clock,
        .name = stream->name,
        .state = stream->state,
        .outlived = stream->outlived,
        .origin = stream->start,
        .last_time = FL_UNKNOWN,
        .thinned_until = FL_UNKNOWN,
        .thinned_resolution = FL_UNKNOWN,
    };
    for (size_t i = 0; i < stream->block_count; i++) {
        const struct fl_stream_file *file = stream->blocks[i].file;
        int64_t last = stream->blocks[i].found.block.last;
        if (last == FL_UNKNOWN)
            continue;
        info.last_time = fl_max(info.last_time, fl_stream_run_time(stream, last));
        if (file->kind == FL_FILE_ARCHIVE) {
            info.thinned_until = info.last_time;
            info.thinned_resolution = file->has_head ? file->head.resolution : FL_UNKNOWN;
        }
    }
    return info;
}

int fl_reader_add_damage(struct fl_reader *reader, struct fl_buffer *sentence)
{
    if (sentence->failed ||
        !FL_RESERVE(reader->damage, reader->damage_capacity, reader->info.damage_count + 1)) {
        fl_buffer_free(sentence);
        return -ENOMEM;
    }
    reader->damage[reader->info.damage_count++] = sentence->data;
    reader->info.damage = (const char *const *)reader->damage;
    return 0;
}

static int describe_damage(struct fl_reader *reader, const struct fl_stream *stream)
{
    int result = 0;
    for (size_t i = 0; i < stream->gap_count && i <= FL_GAPS_KEPT && !result; i++) {
        struct fl_buffer sentence = { 0 };
        if (i < FL_GAPS_KEPT)
            fl_stream_describe_gap(stream, &stream->gaps[i], &sentence);
        else
            fl_buffer_printf(&sentence, "%s is damaged in %zu more places", stream->name,
                             stream->gap_count - i);
        result = fl_reader_add_damage(reader, &sentence);
    }
    return result;
}

static int describe_unshipped(struct fl_reader *reader, const struct fl_run_plan *plan)
{
    struct fl_buffer sentence = { 0 };
    fl_unshipped_describe(reader, plan, &sentence);
    return sentence.len || sentence.failed ? fl_reader_add_damage(reader, &sentence) : 0;
}

static int list_tracks(struct fl_reader *reader)
{
    size_t count = 0;
    for (size_t i = 0; i < reader->stream_count; i++)
        count += reader->streams[i].catalog.count;
    reader->tracks = (const struct fl_track **)calloc(count + 1, sizeof(struct fl_track *));
    if (!reader->tracks)
        return -ENOMEM;
    reader->info.tracks = reader->tracks;
    for (size_t i = 0; i < reader->stream_count; i++) {
        const struct fl_catalog *catalog = &reader->streams[i].catalog;
        for (size_t at = 0; at < catalog->count; at++) {
            struct fl_track *track = &catalog->entries[at]->track;
            track->stream = i;
            track->index = reader->info.track_count++;
            reader->tracks[track->index] = track;
        }
    }
    return 0;
}

static uint64_t died_with_recorder(const struct fl_stream *stream)
{
    const struct fl_catalog *catalog = &stream->catalog;
    bool held = stream->state == FL_STREAM_ABANDONED && catalog->totalled > catalog->released;
    return held ? catalog->totalled - catalog->released : 0;
}

static uint64_t add_events(uint64_t sum, uint64_t more)
{
    return __builtin_add_overflow(sum, more, &sum) || sum > INT64_MAX ? INT64_MAX : sum;
}

uint64_t fl_stream_losses(const struct fl_stream *stream)
{
    return add_events(add_events(stream->dropped, stream->unreadable),
                      add_events(stream->catalog.unreadable, died_with_recorder(stream)));
}

void fl_reader_count_losses(struct fl_reader *reader)
{
    uint64_t lost = reader->info.provenance.skipped_records;
    for (size_t i = 0; i < reader->stream_count; i++)
        lost = add_events(lost, fl_stream_losses(&reader->streams[i]));
    reader->info.lost_events = lost;
}

static int load_packed(struct fl_reader *reader, size_t index)
{
    struct fl_stream *stream = &reader->streams[index];
    for (size_t i = stream->block_count; i--;) {
        const struct fl_stream_block *block = &stream->blocks[i];
        if (block->found.block.kind != FL_BLOCK_PACKED)
            continue;
        struct fl_cursor payload;
        int result =
            fl_block_file_load(&block->file->blocks, &reader->loader, &block->found, &payload);
        result = result ? result : fl_packed_apply(reader, index, payload);
        stream->unreadable += result == -EBADMSG;
        return result == -EBADMSG ? 0 : result;
    }
    return 0;
}

static int load(struct fl_reader *reader, const struct fl_run_plan *plan)
{
    int result = fl_reader_open_streams(reader, plan);
    if (result)
        return result;
    reader->info.streams = reader->stream_infos;
    reader->info.stream_count = reader->stream_count;
    result = fl_align_clocks(reader);
    for (size_t i = 0; i < reader->stream_count && !result; i++) {
        struct fl_stream *stream = &reader->streams[i];
        fl_drop_launcher_ranks(&stream->catalog);
        reader->stream_infos[i] = summarise(stream);
        stream->first_damage = reader->info.damage_count;
        result = i ? 0 : describe_unshipped(reader, plan);
        result = result ? result : describe_damage(reader, stream);
        if (!result)
            result = load_packed(reader, i);
        stream->damage_count = reader->info.damage_count - stream->first_damage;
    }
    result = result ? result : fl_packed_finish(reader);
    fl_reader_count_losses(reader);
    result = result ? result : fl_reader_group_hosts(reader);
    return result ? result : list_tracks(reader);
}

static void explain(const struct fl_reader *reader, int result, struct fl_error *error)
{
    const char *path = reader->info.path;
    const struct fl_head *head = NULL;
    for (size_t i = 0; result == -ENOTSUP && !head && i < reader->stream_count; i++)
        if (reader->streams[i].head.version > FL_FORMAT_VERSION ||
            reader->streams[i].head.required_features)
            head = &reader->streams[i].head;
    if (!head) {
        fl_fail(error, result, "cannot read '%s': %s", path, strerror(-result));
        return;
    }
    fl_fail(error, result,
            "'%s' is in a newer format (version %" PRIu64 ", required features 0x%" PRIx64
            "); it needs a newer floodline",
            path, head->version, head->required_features);
}

int fl_reader_assemble(const struct fl_run_plan *plan, struct fl_reader **reader,
                       struct fl_error *error)
{
    *reader = NULL;
    struct fl_reader *opened = calloc(1, sizeof *opened);
    if (!opened) {
        if (plan->release)
            plan->release(plan->owner);
        return fl_fail(error, -ENOMEM, "out of memory");
    }
    opened->release = plan->release;
    opened->owner = plan->owner;
    opened->info = (struct fl_run_info){ .path = plan->path,
                                         .id = plan->id,
                                         .runs_in_folder = plan->runs_in_folder,
                                         .provenance = plan->provenance,
                                         .selected = { .from = FL_UNKNOWN, .to = FL_UNKNOWN } };
    fl_raise_descriptor_limit();
    int result = load(opened, plan);
    if (result)
        explain(opened, result, error);
    if (result)
        fl_reader_close(opened);
    else
        *reader = opened;
    return result;
}

void fl_reader_close(struct fl_reader *reader)
{
    if (!reader)
        return;
    fl_selector_free(reader->selector);
    fl_packed_free(&reader->packed);
    for (size_t i = 0; i < reader->stream_count; i++)
        fl_stream_close(&reader->streams[i]);
    for (size_t i = 0; i < reader->info.damage_count; i++)
        free(reader->damage[i]);
    while (reader->descriptor_count)
        close(reader->descriptors[--reader->descriptor_count]);
    free(reader->descriptors);
    fl_part_store_free(&reader->parts);
    free((void *)reader->damage);
    free((void *)reader->tracks);
    free((void *)reader->hosts);
    free(reader->stream_infos);
    free(reader->streams);
    fl_loader_free(&reader->loader);
    for (size_t i = 0; i < FL_COUNT(reader->side_loaders); i++)
        fl_loader_free(&reader->side_loaders[i]);
    if (reader->release)
        reader->release(reader->owner);
    free(reader);
}

const struct fl_run_info *fl_reader_info(const struct fl_reader *reader)
{
    return &reader->info;
}

const struct fl_track *fl_reader_track(const struct fl_reader *reader, const struct fl_track *near,
                                       int64_t id)
{
    if (id <= 0 || id > UINT32_MAX)
        return NULL;
    const struct fl_entry *entry =
        fl_catalog_find(&reader->streams[near->stream].catalog, (uint32_t)id);
    return entry && !entry->hidden ? &entry->track : NULL;
}

const struct fl_frame *fl_reader_frames(const struct fl_reader *reader, size_t *count)
{
    *count = reader->parts.frame_count;
    return reader->parts.frames;
}

void fl_reader_name_frame(struct fl_reader *reader, size_t frame,
                          const struct fl_location *locations, size_t count)
{
    fl_part_store_name(&reader->parts, frame, locations, count);
}

const struct fl_site *fl_reader_sites(const struct fl_reader *reader, size_t stream, size_t *count)
{
    *count = reader->streams[stream].stacks.site_count;
    return reader->streams[stream].stacks.sites;
}
