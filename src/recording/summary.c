#include "recording/summary.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "recording/definitions.h"
#include "recording/span_decoder.h"
#include "recording/summary_input.h"
#include "recording/totals_block.h"

#define CHAPTER_TIME (300 * FL_SECOND)
#define SHORTEST_CHAPTER (60 * FL_SECOND)
#define SMALLEST_CHAPTER (64 * FL_KIB)
#define ARCHIVE_CHAPTER (512 * FL_KIB)

enum {
    FINEST_BUCKETS = 32,
    FINEST_OF_ARCHIVE = 8, /* of its own buckets */
    LEVELS = 3,
    ROOM_PARTS = 8,  /* together, summaries get one part in so many of their chapter's size */
    WORTH_PARTS = 2, /* and each likewise of what it stands for */
    /* The writer has forgotten retired tracks, so its memory is no measure of what they take. */
    MANY_RETIRED = 128,
    MOST_RETIRED = 640,
    MOST_TRACKS = 8192,
    MOST_AT_ONCE = 4, /* a receiver writes hundreds of streams, whose chapters end together */
};

struct summariser {
    struct fl_summary_input input;
    struct fl_sealer *sealer;
    struct fl_buffer listing;
    int64_t room, thinned;
    bool crowded;         /* it has too many tracks for summaries of rows */
    struct fl_block span; /* the times of all the chapter */
};

void fl_chapter_grow(struct fl_open_chapter *chapter, const struct fl_buffer *drafts)
{
    struct fl_cursor in = fl_cursor_over(drafts);
    struct fl_block block;
    for (const char *payload; fl_draft_next(&in, &block, &payload);)
        if (block.kind == FL_BLOCK_ROWS)
            fl_block_cover(&chapter->span, fl_clamp_time(block.first), fl_clamp_time(block.last));
}

int fl_summary_read(struct fl_summary_input *input, size_t first, size_t end, uint64_t kinds,
                    fl_payload_reader *read, void *context)
{
    int result = 0;
    for (const struct fl_found *at = input->blocks + first; !result && at < input->blocks + end;
         at++) {
        struct fl_cursor payload;
        if (!(kinds & fl_kind_bit(at->block.kind)))
            continue;
        result = fl_block_file_load(&input->file, &input->loader, at, &payload);
        result = result ? result : read(context, &at->block, payload);
    }
    return result;
}

static size_t count_retired(const struct fl_catalog *catalog)
{
    size_t count = 0;
    for (size_t i = 0; i < catalog->count; i++)
        count += catalog->entries[i]->retired;
    return count;
}

static int define(struct summariser *summariser, const struct fl_found *found, bool earlier)
{
    struct fl_summary_input *input = &summariser->input;
    struct fl_catalog *catalog = &input->batch.catalog;
    struct fl_cursor payload;
    if (summariser->crowded)
        return 0;
    int result = fl_block_file_load(&input->file, &input->loader, found, &payload);
    result = result ? result : fl_definitions_apply(catalog, payload);
    size_t retired = count_retired(catalog);
    /* An archive defines all its tracks first. */
    if (earlier && !summariser->thinned && retired > MANY_RETIRED)
        retired = fl_catalog_cap_retired(catalog, 0);
    summariser->crowded =
        catalog->count > MOST_TRACKS || (!summariser->thinned && retired > MOST_RETIRED);
    return result;
}

static int list_blocks(struct summariser *summariser, int64_t begin)
{
    struct fl_summary_input *input = &summariser->input;
    for (int64_t offset = 0; offset < input->file.size;) {
        struct fl_found found;
        int64_t expected = offset;
        int result = fl_block_file_skim(&input->file, &input->loader, &offset, &found);
        if (result || found.offset != expected || !found.intact)
            return -EBADMSG;
        bool earlier = found.offset < begin;
        if (found.block.kind == FL_BLOCK_DEFINITIONS &&
            (result = define(summariser, &found, earlier)))
            return result;
        if (earlier && !(FL_HEAP_BLOCKS & fl_kind_bit(found.block.kind)))
            continue;
        if (!FL_RESERVE(input->blocks, input->capacity, input->count + 1))
            return -ENOMEM;
        input->blocks[input->count++] = found;
        input->earlier += earlier;
        if (!earlier)
            fl_block_cover(&summariser->span, found.block.first, found.block.last);
    }
    return 0;
}

static int64_t size_of(const struct fl_summary_input *input, uint64_t kinds)
{
    int64_t size = 0;
    for (size_t i = input->earlier; i < input->count; i++)
        if (kinds & fl_kind_bit(input->blocks[i].block.kind))
            size += fl_found_end(&input->blocks[i]) - input->blocks[i].offset;
    return size;
}

/* Takes the summary back if it is too large. */
static void offer(struct summariser *summariser, enum fl_summary_kind kind, int64_t resolution,
                  const struct fl_buffer *drafts)
{
    struct fl_sealer *sealer = summariser->sealer;
    size_t len = sealer->bytes.len;
    uint32_t sequence = sealer->sequence;
    struct fl_cursor in = fl_cursor_over(drafts);
    struct fl_block block;
    for (const char *payload; !drafts->failed && fl_draft_next(&in, &block, &payload);) {
        block.kind = FL_BLOCK_SUMMARY;
        block.events = 0;
        fl_seal(sealer, block, payload);
    }
    int64_t size = (int64_t)(sealer->bytes.len - len);
    if (drafts->failed || size > summariser->room ||
        size > size_of(&summariser->input, fl_summarised_kinds(kind)) / WORTH_PARTS) {
        sealer->bytes.len = len;
        sealer->sequence = sequence;
        return;
    }
    summariser->room -= size;
    fl_put_unsigned(&summariser->listing, kind);
    fl_put_unsigned(&summariser->listing, sealer->sequence - sequence);
    fl_put_signed(&summariser->listing, resolution);
}

static int add_up(void *context, const struct fl_block *block, struct fl_cursor payload)
{
    return fl_decode_spans(context, block->kind, payload);
}

static int draft_totals(struct fl_summary_input *input, struct fl_buffer *drafts)
{
    struct fl_tally tally = { 0 };
    struct fl_span_decoder decoder = { .catalog = &input->batch.catalog,
                                       .tally = &tally,
                                       .by_track = true };
    int result = fl_summary_read_chapter(input, fl_kind_bit(FL_BLOCK_SPANS), add_up, &decoder);
    if (!result)
        fl_totals_draft(&tally, INT64_MAX, drafts);
    /* The first block's times tell a reader where the spans begin. */
    struct fl_cursor in = fl_cursor_over(drafts);
    struct fl_block block;
    const char *payload;
    if (drafts->data && !drafts->failed && fl_draft_next(&in, &block, &payload)) {
        for (size_t i = 0; i < tally.totals.count; i++)
            block.first = fl_min(block.first, fl_clamp_time(tally.totals.items[i]->first));
        memcpy(drafts->data, &block, sizeof block);
    }
    fl_span_decoder_free(&decoder);
    fl_tally_free(&tally);
    return result;
}

static void offer_whole(struct summariser *summariser, enum fl_summary_kind kind,
                        int (*draft)(struct fl_summary_input *, struct fl_buffer *))
{
    struct fl_buffer drafts = { 0 };
    if (size_of(&summariser->input, fl_summarised_kinds(kind)) &&
        !draft(&summariser->input, &drafts))
        offer(summariser, kind, fl_or(summariser->span.last, 0) - fl_or(summariser->span.first, 0),
              &drafts);
    fl_buffer_free(&drafts);
}

/* In the order of their worth for their size. */
static void offer_all(struct summariser *summariser, struct fl_block rows)
{
    static const int64_t widening[LEVELS] = { 1, 4, FINEST_BUCKETS };
    struct fl_summary_input *input = &summariser->input;
    struct fl_buffer levels[LEVELS] = { 0 }, overview = { 0 };
    int64_t thinned = summariser->thinned;
    int64_t finest = thinned ? fl_min(thinned, FL_MAX_TIME >> 8) * FINEST_OF_ARCHIVE
                             : (rows.last - rows.first) / FINEST_BUCKETS + 1;
    int result = summariser->crowded ? -E2BIG : fl_draft_overview(input, !thinned, &overview);
    for (size_t i = 0; i < LEVELS && !result; i++)
        result = fl_draft_extremes(input, i ? &levels[i - 1] : NULL, rows.first,
                                   finest * widening[i], &levels[i]);
    if (!result) {
        offer(summariser, FL_SUMMARY_EXTREMES, finest * widening[LEVELS - 1], &levels[LEVELS - 1]);
        offer(summariser, FL_SUMMARY_OVERVIEW, 0, &overview);
    }
    offer_whole(summariser, FL_SUMMARY_TOTALS, draft_totals);
    offer_whole(summariser, FL_SUMMARY_HEAP, fl_draft_heap_moments);
    offer_whole(summariser, FL_SUMMARY_SAMPLES, fl_draft_sample_sums);
    for (size_t i = LEVELS - 1; i-- && !result;)
        offer(summariser, FL_SUMMARY_EXTREMES, finest * widening[i], &levels[i]);
    for (size_t i = 0; i < LEVELS; i++)
        fl_buffer_free(&levels[i]);
    fl_buffer_free(&overview);
}

static void summarise(const struct fl_open_chapter *chapter, int fd, int64_t end, int64_t thinned,
                      struct fl_sealer *sealer)
{
    struct summariser summariser = { .input.file = fl_block_file_within(fd, 0, end),
                                     .sealer = sealer,
                                     .thinned = thinned,
                                     .room = (end - chapter->begin) / ROOM_PARTS,
                                     .span = fl_block_of(FL_BLOCK_CHAPTER) };
    /* Each read may be a round trip to a file server, and a segment has many thousands of blocks.
     */
    struct fl_window window = { 0 };
    summariser.input.file.window = &window;
    fl_put_unsigned(&summariser.listing, (uint64_t)(end - chapter->begin));
    size_t empty = summariser.listing.len;
    if (!list_blocks(&summariser, chapter->begin))
        offer_all(&summariser, chapter->span);
    struct fl_block block = fl_block_of(FL_BLOCK_CHAPTER);
    block.raw_size = (uint32_t)summariser.listing.len;
    if (summariser.listing.len > empty && !summariser.listing.failed)
        fl_seal(sealer, block, summariser.listing.data);
    fl_buffer_free(&summariser.listing);
    fl_batch_free(&summariser.input.batch);
    fl_loader_free(&summariser.input.loader);
    free(summariser.input.blocks);
    free(window.bytes);
}

bool fl_chapter_close(const struct fl_open_chapter *chapter, int fd, int64_t end, int64_t thinned,
                      bool last, struct fl_sealer *sealer)
{
    static atomic_int busy;
    int64_t time = fl_or(chapter->span.last, 0) - fl_or(chapter->span.first, 0);
    if (end - chapter->begin < (thinned ? ARCHIVE_CHAPTER : SMALLEST_CHAPTER) ||
        time < (last || thinned ? SHORTEST_CHAPTER : CHAPTER_TIME))
        return false;
    bool may = ++busy <= MOST_AT_ONCE;
    if (may)
        summarise(chapter, fd, end, thinned, sealer);
    busy--;
    return may;
}
