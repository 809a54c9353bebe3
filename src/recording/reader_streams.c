/* Opens a run's streams, however many, within the limit on descriptors. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/array.h"
#include "recording/definitions.h"
#include "recording/reader_state.h"

enum {
    PARTS_LIMIT = 256 << 20,
    LIMIT_PARTS = 4, /* `check` has two readers, and exports have files of their own */
    SEEN_PARTS = 256,
    STREAMS_WORTH_THREADS = 4,
};

struct opening {
    struct fl_reader *reader;
    const struct fl_run_plan *plan;
    struct fl_stream_access *access; /* by stream */
    atomic_long descriptors_left;
};

/* A place's files all lie in one descriptor. */
static int descriptor_of(const struct fl_stream_place *place)
{
    return place->folder >= 0 || !place->file_count ? place->folder : place->files->fd;
}

/* Neighbours share a descriptor and a listing, which the first of them owns. */
static int gain_access(struct opening *opening, size_t stream)
{
    const struct fl_stream_place *place = &opening->plan->streams[stream];
    struct fl_stream_access *access = &opening->access[stream];
    int fd = descriptor_of(place);
    if (stream && descriptor_of(place - 1) == fd) {
        *access = access[-1];
        access->listing.capacity = 0;
        return 0;
    }
    struct fl_reader *reader = opening->reader;
    access->fd = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (access->fd < 0)
        return fd < 0 ? 0 : -errno;
    reader->descriptors[reader->descriptor_count++] = access->fd;
    return place->folder < 0 ? 0 : fl_list_files(&access->listing, fd, NULL);
}

/* Every segment repeats the parts in use, often byte for byte. That is news only after damage. */
static bool repeats_parts(const struct fl_stream *stream, const struct fl_stream_block *block,
                          const struct fl_stream_block *seen[static SEEN_PARTS])
{
    const struct fl_block *header = &block->found.block;
    const struct fl_stream_block *before = seen[header->checksum % SEEN_PARTS];
    seen[header->checksum % SEEN_PARTS] = block;
    return before && !stream->gap_count && before->file->kind == block->file->kind &&
           before->found.block.checksum == header->checksum &&
           before->found.block.stored_size == header->stored_size &&
           before->found.block.raw_size == header->raw_size;
}

static int load_blocks(struct fl_stream *stream, struct fl_loader *loader, enum fl_block_kind kind)
{
    const struct fl_stream_block *seen[SEEN_PARTS] = { 0 };
    for (size_t i = 0; i < stream->block_count; i++) {
        const struct fl_stream_file *file = stream->blocks[i].file;
        const struct fl_found *found = &stream->blocks[i].found;
        if (found->block.kind != kind ||
            (kind == FL_BLOCK_PARTS && repeats_parts(stream, &stream->blocks[i], seen)))
            continue;
        struct fl_cursor payload;
        int result = fl_block_file_load(&file->blocks, loader, found, &payload);
        if (!result && kind == FL_BLOCK_PARTS)
            result = fl_stack_table_load(&stream->stacks, payload, file->kind == FL_FILE_ARCHIVE);
        else if (!result)
            result = fl_definitions_apply(&stream->catalog, payload);
        if (result == -EBADMSG)
            result = fl_stream_add_gap(
                stream, (struct fl_gap){ FL_GAP_DAMAGED,
                                         fl_file_name(stream->name, file->kind, file->index),
                                         fl_found_end(found) - found->offset, i, found->block });
        if (result)
            return result;
    }
    return 0;
}

static int open_stream(void *context, size_t index)
{
    struct opening *opening = context;
    struct fl_stream *stream = &opening->reader->streams[index];
    struct fl_loader *loader = fl_reader_loader(opening->reader);
    int result =
        fl_stream_open(stream, &opening->plan->streams[index], &opening->access[index], loader);
    result = result ? result : fl_stream_index(stream, loader);
    result = result ? result : load_blocks(stream, loader, FL_BLOCK_DEFINITIONS);
    if (stream->catalog.lost > stream->dropped)
        stream->dropped = stream->catalog.lost;
    fl_catalog_sort_by_id(&stream->catalog);
    long wanted = (long)stream->file_count;
    bool keep_open = atomic_fetch_sub(&opening->descriptors_left, wanted) >= wanted;
    return result ? result : fl_stream_settle(stream, keep_open ? -1 : opening->access[index].fd);
}

static int build_sites(void *context, size_t index)
{
    struct fl_stream *stream = &((struct fl_reader *)context)->streams[index];
    return fl_stack_table_build(&stream->stacks, &stream->catalog);
}

static int load_stacks(struct fl_reader *reader, size_t lanes)
{
    int result = 0;
    reader->parts.parts.limit = PARTS_LIMIT;
    for (size_t i = 0; i < reader->stream_count && !result; i++) {
        struct fl_stream *stream = &reader->streams[i];
        stream->stacks = (struct fl_stack_table){ .store = &reader->parts };
        result = load_blocks(stream, &reader->loader, FL_BLOCK_PARTS);
        stream->unreadable += stream->stacks.left_out;
    }
    result = result ? result : fl_part_store_build(&reader->parts);
    reader->info.stack_count = reader->parts.stack_count;
    reader->info.site_count = reader->parts.site_count;
    return result ? result : fl_in_lanes(lanes, reader->stream_count, build_sites, reader);
}

static long descriptors_to_spare(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit))
        return 0;
    return (long)(limit.rlim_cur < INT32_MAX ? limit.rlim_cur : INT32_MAX) / LIMIT_PARTS;
}

int fl_reader_open_streams(struct fl_reader *reader, const struct fl_run_plan *plan)
{
    size_t count = plan->stream_count, lanes = count < STREAMS_WORTH_THREADS ? 1 : FL_MAX_LANES;
    struct opening opening = { reader, plan, calloc(count + 1, sizeof *opening.access),
                               descriptors_to_spare() };
    reader->streams = calloc(count + 1, sizeof *reader->streams);
    reader->stream_infos = calloc(count + 1, sizeof *reader->stream_infos);
    reader->descriptors = calloc(count + 1, sizeof *reader->descriptors);
    bool ready = opening.access && reader->streams && reader->stream_infos && reader->descriptors;
    int result = ready ? 0 : -ENOMEM;
    for (size_t i = 0; i < count && !result; i++) {
        reader->streams[reader->stream_count++].tail.blocks.fd = -1;
        result = gain_access(&opening, i);
    }
    result = result ? result : fl_in_lanes(lanes, count, open_stream, &opening);
    for (size_t i = 0; opening.access && i < count; i++)
        if (opening.access[i].listing.capacity)
            free(opening.access[i].listing.items);
    free(opening.access);
    return result ? result : load_stacks(reader, lanes);
}
