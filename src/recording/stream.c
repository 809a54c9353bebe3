#include "recording/stream.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"

enum {
    LISTING_ATTEMPTS = 8,
};

static int read_head(struct fl_stream *stream, struct fl_stream_file *file,
                     struct fl_loader *loader)
{
    int64_t offset = 0;
    struct fl_found found;
    struct fl_cursor payload;
    int result = fl_block_file_next(&file->blocks, loader, &offset, &found);
    if (!result && found.block.kind != FL_BLOCK_HEAD)
        result = -EBADMSG;
    if (!result)
        result = fl_block_file_load(&file->blocks, loader, &found, &payload);
    if (!result)
        result = fl_head_parse(payload, &file->head);
    file->has_head = result == 0;
    if (!result || result == -ENOTSUP)
        stream->head = file->head;
    return result == -EBADMSG || result == -ENODATA ? 0 : result;
}

static int read_tail(struct fl_stream *stream, int folder, struct fl_loader *loader)
{
    struct fl_stream_file *tail = &stream->tail;
    fl_block_file_close(&tail->blocks);
    tail->has_head = false;
    int result =
        fl_block_file_open(folder, fl_file_name(stream->name, FL_FILE_TAIL, 0).text, &tail->blocks);
    if (result)
        return result == -ENOENT || result == -EINVAL ? 0 : result;
    result = fl_block_file_snapshot(&tail->blocks);
    return result ? result : read_head(stream, tail, loader);
}

static void close_files(struct fl_stream *stream)
{
    while (stream->file_count)
        fl_block_file_close(&stream->files[--stream->file_count].blocks);
}

/* By index; an archive comes after the last segment that it replaces. */
static int by_age(const void *left, const void *right)
{
    const struct fl_stream_file *a = left, *b = right;
    if (a->index != b->index)
        return a->index < b->index ? -1 : 1;
    return (a->kind == FL_FILE_ARCHIVE) - (b->kind == FL_FILE_ARCHIVE);
}

/* Sorts the files, and drops those that the newest archive replaces. */
static void order_files(struct fl_stream *stream)
{
    if (!stream->file_count)
        return;
    qsort(stream->files, stream->file_count, sizeof *stream->files, by_age);
    size_t first = stream->file_count - 1;
    while (first && stream->files[first].kind != FL_FILE_ARCHIVE)
        first--;
    for (size_t i = 0; i < first; i++)
        fl_block_file_close(&stream->files[i].blocks);
    stream->file_count -= first;
    memmove(stream->files, stream->files + first, stream->file_count * sizeof *stream->files);
}

static int add_file(struct fl_stream *stream, enum fl_file_kind kind, uint32_t index)
{
    if (stream->skipped_files && index <= stream->skipped_files)
        return 0;
    if (!FL_RESERVE(stream->files, stream->file_capacity, stream->file_count + 1))
        return -ENOMEM;
    stream->files[stream->file_count++] =
        (struct fl_stream_file){ .blocks.fd = -1, .kind = kind, .index = index };
    return 0;
}

static int take_listing(struct fl_stream *stream, struct fl_listing listing)
{
    int result = 0;
    for (size_t i = 0; i < listing.count && !result; i++)
        result = add_file(stream, listing.items[i].kind, listing.items[i].index);
    order_files(stream);
    return result;
}

static int list_files(struct fl_stream *stream, int folder)
{
    struct fl_listing listing;
    int result = fl_list_files(&listing, folder, stream->name);
    result = result ? result : take_listing(stream, listing);
    free(listing.items);
    return result;
}

/* The run's listing is older than our copy of the tail, so segments may have come since. */
static int recall_files(struct fl_stream *stream, const struct fl_stream_access *access)
{
    int result = take_listing(stream, fl_listing_of(&access->listing, stream->name));
    uint32_t newest = stream->file_count ? stream->files[stream->file_count - 1].index : 0;
    while (!result && newest < UINT32_MAX &&
           !faccessat(access->fd, fl_file_name(stream->name, FL_FILE_SEGMENT, newest + 1).text,
                      F_OK, 0))
        result = add_file(stream, FL_FILE_SEGMENT, ++newest);
    bool behind = stream->tail.has_head ? stream->tail.head.index > newest : !newest;
    return result || !behind ? result : -EAGAIN;
}

/* Opens the listed files, leaving out those that are gone; -EAGAIN if any is, or was not listed. */
static int open_files(struct fl_stream *stream, int folder)
{
    size_t listed = stream->file_count;
    uint32_t before = stream->skipped_files;
    int verdict = 0;
    stream->file_count = 0;
    for (size_t i = 0; i < listed; i++) {
        struct fl_stream_file file = stream->files[i];
        int result = fl_block_file_open(
            folder, fl_file_name(stream->name, file.kind, file.index).text, &file.blocks);
        if (result && result != -ENOENT && result != -ESTALE && result != -EINVAL)
            return result;
        if (result || (file.kind == FL_FILE_SEGMENT && file.index != before + 1))
            verdict = -EAGAIN;
        if (!result)
            stream->files[stream->file_count++] = file;
        before = file.index;
    }
    return verdict;
}

/* Thinning may replace files between our listing them and opening them. */
static int gather_files(struct fl_stream *stream, const struct fl_stream_access *access,
                        struct fl_loader *loader)
{
    int folder = access->fd;
    int result = -EAGAIN;
    for (int attempt = 0; result == -EAGAIN && attempt < LISTING_ATTEMPTS; attempt++) {
        close_files(stream);
        result = attempt ? list_files(stream, folder) : recall_files(stream, access);
        if (!result)
            result = open_files(stream, folder);
    }
    result = result == -EAGAIN ? 0 : result;
    for (size_t i = 0; !result && i < stream->file_count; i++)
        result = read_head(stream, &stream->files[i], loader);
    return result;
}

static int open_once(struct fl_stream *stream, const struct fl_stream_access *access,
                     struct fl_loader *loader, bool *nameless)
{
    int folder = access->fd;
    /* Whether the recorder lives is settled first: what is read after its death is final. */
    int result = read_tail(stream, folder, loader);
    if (!result && stream->tail.blocks.snapshot) {
        if (!stream->tail.has_head)
            result = gather_files(stream, access, loader);
        *nameless = !stream->head.recorder.pid;
        if (!result && fl_identity_writing(&stream->head.recorder, folder,
                                           fl_file_name(stream->name, FL_FILE_TAIL, 0).text))
            stream->state = FL_STREAM_GROWING;
        /* The tail is read before the segments: whatever leaves it is in them by then. */
        if (!result)
            result = read_tail(stream, folder, loader);
    }
    return result ? result : gather_files(stream, access, loader);
}

static int hold_tail(struct fl_stream *stream, const struct fl_held_file *held, int fd,
                     struct fl_loader *loader)
{
    struct fl_block_file *blocks = &stream->tail.blocks;
    fl_block_file_close(blocks);
    *blocks = fl_block_file_within(fd, held->offset, held->size);
    int result = fl_block_file_snapshot(blocks);
    return result ? result : read_head(stream, &stream->tail, loader);
}

static int hold_files(struct fl_stream *stream, const struct fl_stream_place *place, int fd,
                      struct fl_loader *loader)
{
    int result = 0;
    for (size_t i = 0; i < place->file_count && !result; i++) {
        const struct fl_held_file *held = &place->files[i];
        if (held->kind == FL_FILE_TAIL)
            result = hold_tail(stream, held, fd, loader);
        if (held->kind != FL_FILE_SEGMENT && held->kind != FL_FILE_ARCHIVE)
            continue;
        if (!FL_RESERVE(stream->files, stream->file_capacity, stream->file_count + 1))
            return -ENOMEM;
        struct fl_stream_file *file = &stream->files[stream->file_count++];
        *file = (struct fl_stream_file){ .kind = held->kind, .index = held->index };
        file->blocks = fl_block_file_within(fd, held->offset, held->size);
        file->blocks.trusted = held->trusted;
        if (!result)
            result = read_head(stream, file, loader);
    }
    order_files(stream);
    return result;
}

int fl_stream_open(struct fl_stream *stream, const struct fl_stream_place *place,
                   const struct fl_stream_access *access, struct fl_loader *loader)
{
    int folder = place->folder;
    *stream = (struct fl_stream){
        .name = place->name,
        .tail = { .blocks.fd = -1, .kind = FL_FILE_TAIL },
        .state = FL_STREAM_ABANDONED,
        .outlived = place->outlived,
        .followed = place->followed,
        .skipped_files = place->skipped_files,
    };
    if (folder < 0)
        return hold_files(stream, place, access->fd, loader);
    stream->outlived = faccessat(folder, fl_outlived_name(place->name).text, F_OK, 0) == 0;
    bool nameless = false;
    int result = open_once(stream, access, loader, &nameless);
    /* A recorder that is just starting may have said who it is only since we asked. */
    if (!result && nameless && stream->head.recorder.pid)
        result = open_once(stream, access, loader, &nameless);
    return result;
}

int fl_stream_settle(struct fl_stream *stream, int folder)
{
    struct fl_stream_block *blocks =
        stream->block_count ? reallocarray(stream->blocks, stream->block_count, sizeof *blocks)
                            : NULL;
    if (blocks) {
        stream->blocks = blocks;
        stream->block_capacity = stream->block_count;
    }
    int result = 0;
    for (size_t i = 0; i < stream->file_count && !result; i++) {
        struct fl_stream_file *file = &stream->files[i];
        file->blocks.trusted = true; /* no listed block is ever rewritten */
        if (folder >= 0 && !file->blocks.borrowed)
            result = fl_block_file_park(&file->blocks, folder,
                                        fl_file_name(stream->name, file->kind, file->index).text);
    }
    return result;
}

void fl_stream_close(struct fl_stream *stream)
{
    close_files(stream);
    fl_block_file_close(&stream->tail.blocks);
    fl_stack_table_free(&stream->stacks);
    fl_catalog_free(&stream->catalog);
    free(stream->files);
    free(stream->blocks);
    free(stream->summaries);
    free(stream->chapters);
    free(stream->gaps);
    free(stream->drift);
}
