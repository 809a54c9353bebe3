/* Every file of a recording is a run of blocks: a checksummed header, then a payload. */
#ifndef FL_BLOCK_H
#define FL_BLOCK_H
#include "recording/codec.h"
#include "recording/wire.h"

#define FL_BLOCK_MAGIC "\xf1\x00\x44\x4c"
enum {
    FL_BLOCK_MAGIC_SIZE = 4,
    FL_BLOCK_HEADER_SIZE = 52,
};

enum fl_block_kind {
    FL_BLOCK_HEAD = 1,
    FL_BLOCK_DEFINITIONS,
    FL_BLOCK_ROWS,
    FL_BLOCK_MARKS,
    FL_BLOCK_LINES,
    FL_BLOCK_END,
    FL_BLOCK_CARRIED, /* rows repeated from before, so that a segment stands alone */
    FL_BLOCK_SPANS,
    FL_BLOCK_SAMPLES = 10,
    FL_BLOCK_HEAP,
    FL_BLOCK_PARTS,
    FL_BLOCK_LIVE, /* holdings repeated from before */
    FL_BLOCK_TOTALS,
    FL_BLOCK_WORK = 16,
    FL_BLOCK_WORK_TOTALS,
    FL_BLOCK_PACKED,
    FL_BLOCK_SUMMARY,
    FL_BLOCK_CHAPTER,
};

enum {
    FL_CODEC_PLAIN,
    FL_CODEC_ZSTD,
};

struct fl_block {
    uint8_t kind, codec;
    uint32_t sequence, batch, events;
    uint32_t stored_size, raw_size, checksum;
    int64_t first, last; /* FL_UNKNOWN if it holds no times */
};

static inline struct fl_block fl_block_of(enum fl_block_kind kind)
{
    return (struct fl_block){ .kind = (uint8_t)kind, .first = FL_UNKNOWN, .last = FL_UNKNOWN };
}

/* The count stops at the most that a header holds. */
static inline void fl_block_add_events(struct fl_block *block, uint64_t events)
{
    block->events =
        events < UINT32_MAX - block->events ? block->events + (uint32_t)events : UINT32_MAX;
}

/* Widens the block's time range to include `first` and `last`. */
void fl_block_cover(struct fl_block *block, int64_t first, int64_t last);

/* False unless FL_BLOCK_HEADER_SIZE bytes are an intact header within the format's limits. */
bool fl_block_parse(const char *header, struct fl_block *block);

/* Drafts are blocks in memory that are not yet numbered, compressed or checksummed. Begin one,
 * append its payload to the same buffer, and end it with what begin returned. A draft is as
 * long as its uncompressed block. */
size_t fl_draft_begin(struct fl_buffer *drafts);
void fl_draft_end(struct fl_buffer *drafts, size_t start, struct fl_block block);
bool fl_draft_next(struct fl_cursor *drafts, struct fl_block *block, const char **payload);

/* Turns drafts into the bytes of a file. */
struct fl_sealer {
    struct fl_buffer bytes;
    struct fl_codec *codec; /* NULL: no compression */
    uint32_t sequence;      /* of the next block */
    uint32_t batch;
};
void fl_seal(struct fl_sealer *sealer, struct fl_block block, const char *payload);
void fl_seal_drafts(struct fl_sealer *sealer, const struct fl_buffer *drafts);
/* Writes the sealed bytes at `offset`. 0 or -errno. */
int fl_sealer_write(const struct fl_sealer *sealer, int fd, int64_t offset);
#endif
