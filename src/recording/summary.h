/* Summaries stand in for a chapter, some minutes of a file's blocks, so that a reader of a long run
 * need not decode them all. They hold nothing that the chapter does not. */
#ifndef FL_SUMMARY_H
#define FL_SUMMARY_H
#include "recording/block.h"

/* A GPU that is less busy is idle. */
#define FL_WORKING_PERCENT 10

enum fl_summary_kind {
    FL_SUMMARY_EXTREMES = 1,
    FL_SUMMARY_OVERVIEW,
    FL_SUMMARY_TOTALS,
    FL_SUMMARY_SAMPLES,
    FL_SUMMARY_HEAP,
};

#define FL_HEAP_BLOCKS (fl_kind_bit(FL_BLOCK_HEAP) | fl_kind_bit(FL_BLOCK_LIVE))

static inline uint64_t fl_kind_bit(uint8_t kind)
{
    return kind < 64 ? UINT64_C(1) << kind : 0;
}

/* The kinds of block that it stands for. */
static inline uint64_t fl_summarised_kinds(enum fl_summary_kind kind)
{
    return kind == FL_SUMMARY_HEAP      ? FL_HEAP_BLOCKS
           : kind == FL_SUMMARY_SAMPLES ? fl_kind_bit(FL_BLOCK_SAMPLES)
           : kind == FL_SUMMARY_TOTALS  ? fl_kind_bit(FL_BLOCK_SPANS)
                                        : fl_kind_bit(FL_BLOCK_ROWS);
}

/* The stretch of a file that is not summarised yet. */
struct fl_open_chapter {
    int64_t begin;        /* its offset */
    struct fl_block span; /* the times of its rows */
};

static inline struct fl_open_chapter fl_chapter_from(int64_t offset)
{
    return (struct fl_open_chapter){ offset, fl_block_of(FL_BLOCK_CHAPTER) };
}

/* Takes note of drafts that were written. */
void fl_chapter_grow(struct fl_open_chapter *chapter, const struct fl_buffer *drafts);

/* Reads the chapter back from `fd`, where it ends at `end`, and seals the summaries that are worth
 * their room: none if memory or reading fails. `thinned` is an archive's resolution, or 0. False if
 * it is too early, unless the chapter is its file's `last`. */
bool fl_chapter_close(const struct fl_open_chapter *chapter, int fd, int64_t end, int64_t thinned,
                      bool last, struct fl_sealer *sealer);
#endif
