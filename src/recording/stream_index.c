/* Works out which blocks of a stream's files count, and what is missing between them. */
#include <errno.h>

#include "base/array.h"
#include "recording/checked_files.h"
#include "recording/stream.h"

enum {
    SECTOR = 512
};

/* The progress through one file. */
struct walk {
    struct fl_stream *stream;
    struct fl_loader *loader;
    const struct fl_stream_file *file;
    int64_t good_end;     /* of the last intact block */
    int64_t intact_from;  /* the offset since which nothing is missing */
    uint64_t blocks;      /* the sequence number expected next */
    struct fl_block lost; /* what the headers of broken blocks since then tell */
    bool cut_in_block;    /* the file ends inside one of those */
    bool ended, continues;
};

static int add_gap(struct walk *walk, enum fl_gap_kind kind, int64_t amount)
{
    struct fl_stream *stream = walk->stream;
    struct fl_gap gap = { kind, fl_file_name(stream->name, walk->file->kind, walk->file->index),
                          amount, stream->block_count, walk->lost };
    return fl_stream_add_gap(stream, gap);
}

/* A tail that is rewritten as we copy it may look torn anywhere: it ends at its first gap. */
static bool gaps_count(const struct walk *walk)
{
    return walk->file->kind != FL_FILE_TAIL || walk->stream->state != FL_STREAM_GROWING;
}

static int note_gap_before(struct walk *walk, const struct fl_found *found)
{
    if (found->offset > walk->good_end)
        return add_gap(walk, FL_GAP_DAMAGED, found->offset - walk->good_end);
    if (found->block.sequence > walk->blocks)
        return add_gap(walk, FL_GAP_REMOVED, (int64_t)(found->block.sequence - walk->blocks));
    return 0;
}

static int note_end(struct walk *walk, const struct fl_found *found)
{
    struct fl_cursor payload;
    struct fl_end end;
    int result = fl_block_file_load(&walk->file->blocks, walk->loader, found, &payload);
    if (result || fl_end_parse(payload, &end))
        return result == -ENOMEM ? result : 0;
    walk->ended = true;
    walk->continues = end.continues;
    if (end.lost > walk->stream->dropped)
        walk->stream->dropped = end.lost;
    return 0;
}

static int keep(struct fl_stream *stream, const struct fl_stream_file *file,
                const struct fl_found *found)
{
    struct fl_stream_block *last =
        stream->block_count ? &stream->blocks[stream->block_count - 1] : NULL;
    if (last && last->file == file && last->end == found->offset &&
        last->found.block.kind == FL_BLOCK_SPANS && found->block.kind == FL_BLOCK_SPANS) {
        last->end = fl_found_end(found);
        last->found.block.batch = found->block.batch;
        fl_block_cover(&last->found.block, found->block.first, found->block.last);
        return 0;
    }
    if (!FL_RESERVE(stream->blocks, stream->block_capacity, stream->block_count + 1))
        return -ENOMEM;
    stream->blocks[stream->block_count++] =
        (struct fl_stream_block){ *found, fl_found_end(found), file, 0, false };
    return 0;
}

static int note_chapter(struct walk *walk, const struct fl_found *found)
{
    struct fl_cursor payload;
    int result = fl_block_file_load(&walk->file->blocks, walk->loader, found, &payload);
    if (result)
        return result == -ENOMEM ? result : 0;
    return fl_stream_add_chapter(walk->stream, walk->file, found, payload, walk->intact_from);
}

static int step(struct walk *walk, const struct fl_found *found, bool wanted)
{
    const struct fl_block *block = &found->block;
    if (block->sequence < walk->blocks)
        return 0; /* a copy of a block that we have */
    if (!gaps_count(walk) && found->offset != walk->good_end)
        return 0;
    bool follows = found->offset == walk->good_end && block->sequence == walk->blocks;
    bool spare = block->kind == FL_BLOCK_SUMMARY || block->kind == FL_BLOCK_CHAPTER;
    /* A broken summary takes nothing with it. */
    if (!found->intact && !(spare && follows && fl_found_end(found) <= walk->file->blocks.size)) {
        fl_block_add_events(&walk->lost, block->events);
        fl_block_cover(&walk->lost, block->first, block->last);
        walk->cut_in_block = fl_found_end(found) > walk->file->blocks.size;
        return 0;
    }
    int result = wanted ? note_gap_before(walk, found) : 0;
    walk->good_end = fl_found_end(found);
    if (!follows || !found->intact)
        walk->intact_from = found->intact ? found->offset : walk->good_end;
    walk->blocks = (uint64_t)block->sequence + 1;
    walk->lost = fl_block_of(FL_BLOCK_ROWS);
    walk->cut_in_block = false;
    if (result || block->kind == FL_BLOCK_HEAD)
        return result;
    if (block->kind == FL_BLOCK_END)
        return note_end(walk, found);
    if (spare && (!found->intact || walk->file->kind == FL_FILE_TAIL))
        return 0;
    if (spare)
        return block->kind == FL_BLOCK_CHAPTER
                   ? note_chapter(walk, found)
                   : fl_stream_add_summary(walk->stream, walk->file, found);
    return wanted && block->raw_size ? keep(walk->stream, walk->file, found) : 0;
}

static struct walk start_walk(struct fl_stream *stream, struct fl_loader *loader,
                              const struct fl_stream_file *file)
{
    return (struct walk){
        .stream = stream, .loader = loader, .file = file, .lost = fl_block_of(FL_BLOCK_ROWS)
    };
}

/* Whether a file without an END block has all that was ever safely written to it. */
static bool complete_without_end(const struct walk *walk)
{
    const struct fl_stream *stream = walk->stream;
    const struct fl_stream_file *file = walk->file, *tail = &stream->tail;
    if (file->kind != FL_FILE_SEGMENT)
        return false;
    if (file + 1 < stream->files + stream->file_count) {
        const struct fl_stream_file *next = file + 1;
        if (next->has_head && next->index == file->index + 1)
            return walk->blocks >= next->head.blocks_before;
        return false;
    }
    /* A recorder may be stopped in the middle of a fold, but its tail knows the fold before. */
    if (!tail->has_head)
        return tail->blocks.snapshot && (stream->state == FL_STREAM_GROWING ||
                                         (walk->blocks && walk->good_end == file->blocks.size));
    return file->index > tail->head.index ||
           (file->index == tail->head.index && walk->blocks >= tail->head.blocks_before);
}

static int check_blocks(struct walk *walk, struct fl_checked_file *checked)
{
    struct fl_block_walk blocks = { .file = &walk->file->blocks };
    struct fl_found found;
    int result = 0;
    while (!result && !(result = fl_block_walk_next(&blocks, walk->loader, &found))) {
        fl_checked_file_add(checked, &found);
        result = step(walk, &found, true);
    }
    fl_block_walk_end(&blocks);
    return result == -ENODATA ? 0 : result;
}

static int walk_file(struct walk *walk)
{
    struct fl_checked_file *checked =
        walk->stream->state == FL_STREAM_GROWING ? fl_checked_file_take(&walk->file->blocks) : NULL;
    size_t known = checked ? checked->count : 0;
    int result = known ? 0 : check_blocks(walk, checked);
    for (size_t i = 0; i < known && !result; i++)
        result = step(walk, &checked->blocks[i], true);
    fl_checked_file_return(checked);
    if (result)
        return result;
    if (walk->ended || complete_without_end(walk))
        return 0;
    walk->lost.first = walk->lost.last = FL_UNKNOWN; /* more may be gone than the headers tell */
    return add_gap(walk, FL_GAP_CUT, walk->good_end);
}

static int note_missing(struct fl_stream *stream, int64_t first, int64_t last)
{
    if (first > last)
        return 0;
    struct fl_gap gap = { FL_GAP_MISSING,
                          fl_file_name(stream->name, FL_FILE_SEGMENT, (uint32_t)first),
                          last - first + 1, stream->block_count, fl_block_of(FL_BLOCK_ROWS) };
    return fl_stream_add_gap(stream, gap);
}

/* The tail's blocks of older batches are leftovers. 0 if it has no block. */
static int newest_batch(const struct walk *walk, uint32_t *batch)
{
    struct fl_found found;
    int64_t offset = 0;
    int result;
    *batch = 0;
    while (!(result = fl_block_file_next(&walk->file->blocks, walk->loader, &offset, &found)))
        if (found.block.batch > *batch)
            *batch = found.block.batch;
    return result == -ENODATA ? 0 : result;
}

/* One bit for each kind of block that the segments have of `batch`; all if they are past it. */
static uint64_t kinds_folded(const struct fl_stream *stream, uint32_t batch)
{
    uint64_t kinds = 0;
    for (size_t i = stream->block_count; i && stream->blocks[i - 1].found.block.batch >= batch;
         i--) {
        const struct fl_block *block = &stream->blocks[i - 1].found.block;
        kinds |= block->batch > batch ? UINT64_MAX : UINT64_C(1) << block->kind % 64;
    }
    return kinds;
}

static bool blank(const struct fl_block_file *file)
{
    for (int64_t i = 0; i < file->size; i++)
        if (file->snapshot[i])
            return false;
    return true;
}

/* A tail may end anywhere after its last whole block, but a write that was stopped ends on a
 * sector, and its reserved space never shrinks. */
static int check_tail_end(struct walk *walk)
{
    const struct fl_block_file *file = &walk->file->blocks;
    if (walk->ended || !gaps_count(walk))
        return 0;
    walk->lost.first = walk->lost.last = FL_UNKNOWN;
    if (file->size < FL_MIN_TAIL_SIZE || (walk->cut_in_block && file->size % SECTOR))
        return add_gap(walk, FL_GAP_CUT, walk->good_end);
    if (!walk->blocks && (walk->stream->file_count || !blank(file)))
        return add_gap(walk, FL_GAP_DAMAGED, file->size);
    return 0;
}

static int walk_tail(struct fl_stream *stream, struct fl_loader *loader)
{
    struct walk walk = start_walk(stream, loader, &stream->tail);
    uint32_t batch;
    int result = newest_batch(&walk, &batch);
    uint64_t folded = kinds_folded(stream, batch);
    struct fl_found found;
    int64_t offset = 0;
    while (!result && !(result = fl_block_file_next(&walk.file->blocks, loader, &offset, &found)))
        if (found.block.batch == batch)
            result = step(&walk, &found, !(folded >> found.block.kind % 64 & 1));
    if (walk.ended)
        stream->state = FL_STREAM_ABANDONED;
    return result == -ENODATA ? check_tail_end(&walk) : result;
}

int fl_stream_index(struct fl_stream *stream, struct fl_loader *loader)
{
    struct walk walk = { 0 };
    int64_t newest = stream->skipped_files;
    for (size_t i = 0; i < stream->file_count; i++) {
        const struct fl_stream_file *file = &stream->files[i];
        int result = 0;
        if (file->kind == FL_FILE_SEGMENT)
            result = note_missing(stream, newest + 1, (int64_t)file->index - 1);
        walk = start_walk(stream, loader, file);
        if (result || (result = walk_file(&walk)))
            return result;
        newest = file->index;
    }
    if (walk.ended && !walk.continues) {
        stream->state = FL_STREAM_FINISHED;
        return 0;
    }
    if (!stream->tail.blocks.snapshot) {
        stream->state = FL_STREAM_CUT;
        return walk.ended || !newest ? note_missing(stream, newest + 1, newest + 1) : 0;
    }
    int result =
        stream->tail.has_head ? note_missing(stream, newest + 1, stream->tail.head.index) : 0;
    return result ? result : walk_tail(stream, loader);
}
