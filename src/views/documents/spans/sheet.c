#include "views/documents/spans/sheet.h"

#include <errno.h>
#include <stdlib.h>

#include "base/order.h"

enum {
    MOST_DETAIL_BYTES = 256 << 20,
    FIRST_STRETCHES = 1 << 22,
};

int64_t fl_stretch_within(int64_t time)
{
    return time > 0 ? INT64_C(1) << (63 - __builtin_clzll((uint64_t)time)) : 0;
}

int fl_sheet_begin(struct fl_sheet *sheet, size_t lanes, int64_t from, int64_t to, int64_t stretch,
                   size_t most)
{
    *sheet = (struct fl_sheet){ .lanes = calloc(lanes + 1, sizeof *sheet->lanes),
                                .from = from,
                                .to = to,
                                .stretch = fl_stretch_within(stretch),
                                .most = most };
    sheet->lane_count = sheet->lanes ? lanes : 0;
    return sheet->lanes ? 0 : -ENOMEM;
}

void fl_sheet_free(struct fl_sheet *sheet)
{
    for (size_t lane = 0; lane < sheet->lane_count; lane++) {
        for (size_t row = 0; row < sheet->lanes[lane].count; row++)
            free(sheet->lanes[lane].items[row].items);
        free(sheet->lanes[lane].items);
    }
    free(sheet->lanes);
    fl_buffer_free(&sheet->details);
    *sheet = (struct fl_sheet){ 0 };
}

static inline bool is_short(const struct fl_piece *piece, int64_t stretch)
{
    return piece->count > 1 || (piece->end - piece->begin < stretch && !piece->flags);
}

static inline bool joins(const struct fl_piece *last, const struct fl_piece *next, int64_t stretch)
{
    return (uint64_t)(last->end ^ next->end) < (uint64_t)stretch && is_short(last, stretch) &&
           is_short(next, stretch);
}

static inline int64_t time_of_name(const struct fl_piece *piece)
{
    return piece->count > 1 ? piece->own : piece->busy;
}

/* A name for which there is no room replaces the least, so each time is a lower bound. */
static inline const struct fl_name_time *count_name(struct fl_row *row, const struct fl_piece *next)
{
    struct fl_name_time *slot = row->names, *end = slot + FL_ROW_NAMES;
    while (slot < end && slot->name != next->name)
        slot++;
    if (slot == end) {
        slot = row->names;
        for (struct fl_name_time *other = slot; other < end; other++)
            slot = other->time < slot->time ? other : slot;
        *slot = (struct fl_name_time){ next->name, 0 };
    }
    slot->time = fl_saturated_sum(slot->time, time_of_name(next));
    return slot;
}

static inline void join(struct fl_row *row, struct fl_piece *block, const struct fl_piece *next)
{
    if (row->names[0].name == FL_NO_ID) {
        block->own = time_of_name(block);
        block->details = FL_NO_ID;
        row->names[0] = (struct fl_name_time){ block->name, block->own };
        for (size_t i = 1; i < FL_ROW_NAMES; i++)
            row->names[i] = (struct fl_name_time){ FL_NO_ID, -1 };
    }
    const struct fl_name_time *name = count_name(row, next);
    if (name->time > block->own) {
        block->name = name->name;
        block->own = name->time;
    }
    fl_piece_take_in(block, next);
}

/* The row has room. False if the piece joined a block. */
static inline bool append(struct fl_row *row, const struct fl_piece *piece, int64_t stretch)
{
    if (row->count && joins(&row->items[row->count - 1], piece, stretch)) {
        join(row, &row->items[row->count - 1], piece);
        return false;
    }
    row->items[row->count++] = *piece;
    row->names[0].name = FL_NO_ID;
    return true;
}

static void coarsen(struct fl_sheet *sheet)
{
    int64_t first = fl_stretch_within((sheet->to - sheet->from) / FIRST_STRETCHES);
    sheet->stretch = fl_max(2 * sheet->stretch, fl_max(first, 1));
    sheet->count = 0;
    for (size_t lane = 0; lane < sheet->lane_count; lane++) {
        for (size_t at = 0; at < sheet->lanes[lane].count; at++) {
            struct fl_row *row = &sheet->lanes[lane].items[at];
            size_t count = row->count;
            row->count = 0;
            for (size_t i = 0; i < count; i++) {
                struct fl_piece piece = row->items[i];
                append(row, &piece, sheet->stretch);
            }
            sheet->count += row->count;
        }
    }
}

static size_t row_with_room(const struct fl_rows_of_lane *rows, const struct fl_piece *piece)
{
    size_t at = 0;
    for (; at < rows->count && at + 1 < FL_MOST_OVERLAPS; at++) {
        const struct fl_row *row = &rows->items[at];
        const struct fl_piece *last = row->count ? &row->items[row->count - 1] : NULL;
        if (!last || last->end <= piece->begin || piece->end <= last->begin)
            break;
    }
    return at;
}

static struct fl_row *reach(struct fl_rows_of_lane *rows, size_t at)
{
    if (at >= rows->count && !FL_RESERVE(rows->items, rows->capacity, at + 1))
        return NULL;
    while (rows->count <= at)
        rows->items[rows->count++] = (struct fl_row){ 0 };
    struct fl_row *row = &rows->items[at];
    return row->count < row->capacity || FL_RESERVE(row->items, row->capacity, row->count + 1)
               ? row
               : NULL;
}

struct fl_piece *fl_sheet_add(struct fl_sheet *sheet, size_t lane, int row,
                              const struct fl_piece *piece)
{
    if (piece->end < sheet->from || piece->begin > sheet->to)
        return NULL;
    while (sheet->count >= sheet->most && sheet->stretch <= sheet->to - sheet->from)
        coarsen(sheet);
    struct fl_rows_of_lane *rows = &sheet->lanes[lane];
    struct fl_row *into = reach(rows, row == FL_ANY_ROW ? row_with_room(rows, piece) : (size_t)row);
    sheet->failed |= !into;
    if (!into || !append(into, piece, sheet->stretch))
        return NULL;
    sheet->count++;
    struct fl_piece *added = &into->items[into->count - 1];
    added->details = FL_NO_ID;
    return added->count == 1 ? added : NULL;
}

uint32_t fl_sheet_keep_details(struct fl_sheet *sheet, struct fl_cursor stored)
{
    size_t start = sheet->details.len;
    if (start >= MOST_DETAIL_BYTES)
        return FL_NO_ID;
    fl_put_unsigned(&sheet->details, stored.left);
    fl_buffer_append(&sheet->details, stored.at, stored.left);
    sheet->failed |= sheet->details.failed;
    return sheet->details.failed ? FL_NO_ID : (uint32_t)start;
}

struct fl_cursor fl_sheet_details(const struct fl_sheet *sheet, uint32_t details)
{
    if (details == FL_NO_ID)
        return (struct fl_cursor){ 0 };
    struct fl_cursor in = { sheet->details.data + details, sheet->details.len - details, false };
    return fl_get_bytes(&in, fl_get_at_most(&in, UINT32_MAX));
}

void fl_sheet_copy(struct fl_sheet *sheet, size_t lane, int row, const struct fl_sheet *source,
                   const struct fl_piece *piece)
{
    struct fl_piece *added = fl_sheet_add(sheet, lane, row, piece);
    if (added && piece->details != FL_NO_ID)
        added->details = fl_sheet_keep_details(sheet, fl_sheet_details(source, piece->details));
}

static int by_end(const void *left, const void *right)
{
    const struct fl_piece *a = left, *b = right;
    if (a->end != b->end)
        return a->end < b->end ? -1 : 1;
    return (a->begin > b->begin) - (a->begin < b->begin);
}

int fl_sheet_finish(struct fl_sheet *sheet)
{
    for (size_t lane = 0; lane < sheet->lane_count; lane++) {
        for (size_t at = 0; at < sheet->lanes[lane].count; at++) {
            struct fl_row *row = &sheet->lanes[lane].items[at];
            size_t ordered = 1;
            while (ordered < row->count && row->items[ordered - 1].end <= row->items[ordered].end)
                ordered++;
            if (ordered < row->count)
                qsort(row->items, row->count, sizeof *row->items, by_end);
        }
    }
    return sheet->failed ? -ENOMEM : 0;
}

size_t fl_row_find(const struct fl_row *row, int64_t time)
{
    return FL_COUNT_BELOW(row->items, row->count, end, time);
}
