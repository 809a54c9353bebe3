/* A sheet holds spans and GPU work in rows, in bounded memory. Time is cut into stretches. In each
 * row, what is shorter than a stretch and ends in the same one becomes a block. When a sheet is
 * full, its stretch doubles. */
#ifndef FL_SHEET_H
#define FL_SHEET_H
#include "recording/dictionary.h"
#include "recording/totals.h"

enum fl_piece_flags {
    FL_PIECE_OPEN = 1 << 0,
};

/* One span, or a block of several. */
struct fl_piece {
    int64_t begin, end;
    int64_t count;
    int64_t busy;  /* the sum of the durations */
    int64_t own;   /* of one span its self time; of a block, the time that `name` took at least */
    uint32_t name; /* of a block, the one that took the most time */
    uint32_t errors, flags;
    uint32_t details; /* of one span: where they are in its sheet's; or FL_NO_ID */
};

/* All but its name. */
static inline void fl_piece_take_in(struct fl_piece *block, const struct fl_piece *next)
{
    block->begin = fl_min(block->begin, next->begin);
    block->end = fl_max(block->end, next->end);
    block->count = fl_saturated_sum(block->count, next->count);
    block->busy = fl_saturated_sum(block->busy, next->busy);
    block->errors += next->errors;
}

enum {
    FL_ANY_ROW = -1,       /* the first in which it overlaps nothing */
    FL_MOST_OVERLAPS = 32, /* any more share the last row */
    FL_ROW_NAMES = 8,
};

struct fl_row {
    struct fl_piece *items;
    size_t count, capacity;
    struct fl_name_time {
        uint32_t name;
        int64_t time;
    } names[FL_ROW_NAMES]; /* of the last piece, if it is a block */
};

struct fl_rows_of_lane {
    struct fl_row *items;
    size_t count, capacity;
};

struct fl_sheet {
    struct fl_rows_of_lane *lanes;
    size_t lane_count;
    int64_t from, to; /* it takes what touches these */
    int64_t stretch;  /* a power of two; 0 while nothing is merged */
    size_t count, most;
    struct fl_buffer details; /* each a length, then what fl_put_span_attrs stores */
    bool failed;              /* memory ran out */
};

/* The widest stretch of at most this time. */
int64_t fl_stretch_within(int64_t time);

/* The stretch starts as the widest within `stretch`. Free the sheet even after a failure. */
int fl_sheet_begin(struct fl_sheet *sheet, size_t lanes, int64_t from, int64_t to, int64_t stretch,
                   size_t most);
void fl_sheet_free(struct fl_sheet *sheet);

/* A row's pieces should come in the order in which they ended. Returns the sheet's copy, until the
 * next call, if it is one span and has not joined a block; otherwise NULL. */
struct fl_piece *fl_sheet_add(struct fl_sheet *sheet, size_t lane, int row,
                              const struct fl_piece *piece);
/* Returns a value for `details`. */
uint32_t fl_sheet_keep_details(struct fl_sheet *sheet, struct fl_cursor stored);
/* Adds a piece of another sheet, with its details. */
void fl_sheet_copy(struct fl_sheet *sheet, size_t lane, int row, const struct fl_sheet *source,
                   const struct fl_piece *piece);
/* Orders each row by time. 0, or -ENOMEM if memory ever ran out. */
int fl_sheet_finish(struct fl_sheet *sheet);

/* In a finished sheet, the place of the first piece that ends at or after `time`. */
size_t fl_row_find(const struct fl_row *row, int64_t time);
/* Empty for FL_NO_ID. */
struct fl_cursor fl_sheet_details(const struct fl_sheet *sheet, uint32_t details);
#endif
