/* One stream as a reader found it: its files, its intact blocks in order, and its gaps. */
#ifndef FL_STREAM_H
#define FL_STREAM_H
#include "recording/block_file.h"
#include "recording/catalog.h"
#include "recording/folder_listing.h"
#include "recording/head.h"
#include "recording/run_plan.h"
#include "recording/stack_table.h"
#include "recording/summary.h"
#include "recording/tally.h"

struct fl_stream_file {
    struct fl_block_file blocks;
    enum fl_file_kind kind;
    uint32_t index;
    bool has_head;
    struct fl_head head;
};

/* SPANS blocks that follow one another share one of these, so that the list stays short. */
struct fl_stream_block {
    struct fl_found found; /* the first, but with the times of all and the last one's batch */
    int64_t end;
    const struct fl_stream_file *file;
    uint64_t
        tracks;     /* once its rows were decoded, a bit for each track's id modulo 64; before, 0 */
    bool malformed; /* found so while scanning, and counted as lost */
};

static inline int64_t fl_stream_block_size(const struct fl_stream_block *block)
{
    return block->end - block->found.offset;
}

/* A block's part of fl_reader_extent. */
int64_t fl_stream_block_extent(const struct fl_stream_block *block,
                               const struct fl_visitor *visitor);

struct fl_summary {
    enum fl_summary_kind kind;
    size_t first, count; /* of the stream's summary blocks */
    int64_t resolution;
};

/* Intact blocks, for which intact summaries may stand. */
struct fl_chapter {
    size_t first, end;        /* of the stream's blocks */
    struct fl_block span;     /* their times */
    uint64_t kinds, timeless; /* a bit for each kind among them, and among those without times */
    struct fl_summary summaries[8];
    size_t summary_count;
};

enum fl_gap_kind {
    FL_GAP_DAMAGED, /* `amount` bytes are unreadable */
    FL_GAP_REMOVED, /* `amount` blocks are gone without trace */
    FL_GAP_CUT,     /* the file ends early, after `amount` bytes */
    FL_GAP_MISSING, /* `amount` files are gone, from this one on */
};

struct fl_gap {
    enum fl_gap_kind kind;
    struct fl_file_name file;
    int64_t amount;
    size_t position;      /* how many of the stream's blocks come before it */
    struct fl_block lost; /* the events and times that surviving headers tell of */
};

enum {
    FL_GAPS_KEPT = 32
};

struct fl_stream {
    const char *name;
    struct fl_stream_file tail; /* its snapshot is NULL if there is none */
    struct fl_stream_file *files;
    size_t file_count, file_capacity;
    struct fl_stream_block *blocks; /* definitions and data */
    size_t block_count, block_capacity;
    struct fl_stream_block *summaries;
    struct fl_chapter *chapters;
    size_t summary_count, summary_capacity, chapter_count, chapter_capacity;
    struct fl_gap *gaps; /* the first FL_GAPS_KEPT */
    size_t gap_count, gap_capacity;
    size_t first_damage, damage_count; /* its sentences among the run's */
    uint64_t unreadable, dropped;      /* events */
    enum fl_stream_state state;
    bool outlived;
    bool followed;              /* as in fl_stream_place */
    uint32_t skipped_files;     /* likewise */
    struct fl_head head;        /* any file's; `version` is 0 if none was readable */
    int64_t shift;              /* from its clock to the run's */
    struct fl_clock_log *drift; /* see clocks/drift.h; or NULL */
    int64_t start;              /* on the run's clock; FL_UNKNOWN if it has no date */
    struct fl_clock_offset clock;
    struct fl_catalog catalog;
    struct fl_stack_table stacks;
};

static inline int64_t fl_stream_wall_origin(const struct fl_stream *stream)
{
    return stream->head.version ? stream->head.wall_origin : FL_UNKNOWN;
}

struct fl_stream_access {
    int fd; /* in place of the folder's or the held files'; it lasts as long as the stream */
    struct fl_listing listing; /* of the folder */
};

/* Opens a stream's files as they are at one moment, and sets `state` to GROWING if its recorder
 * lives. Its name is borrowed. 0 or -errno; -ENOTSUP leaves the newer format in `head`. */
int fl_stream_open(struct fl_stream *stream, const struct fl_stream_place *place,
                   const struct fl_stream_access *access, struct fl_loader *loader);
/* Once it is indexed. With its `folder`, and not -1, it keeps no file open. 0 or -ENOMEM. */
int fl_stream_settle(struct fl_stream *stream, int folder);
void fl_stream_close(struct fl_stream *stream);

/* Finds the blocks, the gaps and the state. 0 or -ENOMEM. */
int fl_stream_index(struct fl_stream *stream, struct fl_loader *loader);
/* Notes a gap and counts its events, at least one. 0 or -ENOMEM. */
int fl_stream_add_gap(struct fl_stream *stream, struct fl_gap gap);
/* Appends a sentence about a gap. */
void fl_stream_describe_gap(const struct fl_stream *stream, const struct fl_gap *gap,
                            struct fl_buffer *out);

/* While indexing. The file has had no gap since `intact_from`. 0 or -ENOMEM. */
int fl_stream_add_summary(struct fl_stream *stream, const struct fl_stream_file *file,
                          const struct fl_found *found);
int fl_stream_add_chapter(struct fl_stream *stream, const struct fl_stream_file *file,
                          const struct fl_found *found, struct fl_cursor in, int64_t intact_from);
struct fl_time_range fl_chapter_times(const struct fl_stream *stream,
                                      const struct fl_chapter *chapter);
/* What the visitor can bear there. */
int64_t fl_chapter_resolution(const struct fl_stream *stream, const struct fl_chapter *chapter,
                              const struct fl_visitor *visitor);
/* The coarsest of that kind that is fine enough, or NULL. */
const struct fl_summary *fl_chapter_summary(const struct fl_chapter *chapter,
                                            enum fl_summary_kind kind, int64_t resolution);
/* Offers a summary of totals to `instead_of_spans`. 1 if it was taken; else 0 or -ENOMEM. */
int fl_offer_summed_spans(struct fl_stream *stream, struct fl_loader *loader,
                          const struct fl_summary *totals, const struct fl_visitor *visitor);

/* Tells by its header whether a block, the stream's `at`, need not be decoded. May be `{ 0 }`. */
struct fl_block_test {
    bool (*holds)(const void *context, size_t at, const struct fl_block *block);
    const void *context;
};

/* Whether a visitor's options let these through. `layout` is NULL for what is not rows. */
bool fl_visitor_takes(const struct fl_visitor *visitor, const struct fl_track *track,
                      const struct fl_layout *layout);
bool fl_visitor_takes_stream(const struct fl_visitor *visitor, const struct fl_stream *stream);

/* Visits the stream's data, and adds it to each tally that is not NULL. 0 or -ENOMEM. */
int fl_stream_scan(struct fl_stream *stream, struct fl_loader *loader,
                   const struct fl_visitor *visitor, struct fl_block_test skips,
                   struct fl_tally *tally, struct fl_work_tally *work);
#endif
