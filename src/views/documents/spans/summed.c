#include "views/documents/spans/summed.h"

#include <stdlib.h>

#include "views/documents/spans/overview.h"

enum {
    MOST_STRETCHES = 2, /* that one block may cover */
    MOST_KNOWN = 1 << 16,
};

struct placed {
    size_t lane;
    int row;
    struct fl_piece piece;
};

void fl_known_rows_free(struct fl_known_rows *known)
{
    fl_dictionary_free(&known->keys);
    free(known->rows);
    *known = (struct fl_known_rows){ 0 };
}

static uint32_t key_of(struct fl_known_rows *known, size_t lane, uint32_t name, bool may_add)
{
    uint32_t key[] = { (uint32_t)lane, name };
    return fl_dictionary_id(&known->keys, key, sizeof key, may_add);
}

void fl_note_row(struct fl_known_rows *known, const struct fl_sheet *sheet, size_t lane, int row,
                 const struct fl_piece *span)
{
    size_t count = known->keys.count;
    known->unsure = known->unsure || span->busy >= sheet->stretch || count >= MOST_KNOWN ||
                    !FL_RESERVE(known->rows, known->capacity, count + 1);
    uint32_t key = known->unsure ? FL_NO_ID : key_of(known, lane, span->name, true);
    if (key == FL_NO_ID)
        known->unsure = true;
    else
        known->rows[key] = key == count || known->rows[key] == row ? row : FL_ANY_ROW;
}

static bool place(struct fl_known_rows *known, const struct fl_overview *overview, int64_t stretch,
                  uint32_t name, const struct fl_total *total, struct placed *placed)
{
    if (total->rank == FL_UNKNOWN || total->max >= stretch ||
        (total->last - total->first) / MOST_STRETCHES > stretch)
        return false;
    size_t lane = fl_lane_of(overview->run->tracks[total->rank], false);
    uint32_t key = key_of(known, lane, name, false);
    *placed = (struct placed){ lane,
                               key == FL_NO_ID ? FL_ANY_ROW : known->rows[key],
                               { total->first, total->last, total->count, total->sum,
                                 total->count > 1 ? total->sum : total->self, name,
                                 .errors = (uint32_t)fl_min(total->error_count, INT32_MAX) } };
    return placed->row != FL_ANY_ROW;
}

static int by_row_and_busiest(const void *left, const void *right)
{
    const struct placed *a = left, *b = right;
    if (a->lane != b->lane)
        return a->lane < b->lane ? -1 : 1;
    if (a->row != b->row)
        return a->row - b->row;
    return (a->piece.busy < b->piece.busy) - (a->piece.busy > b->piece.busy);
}

static void add_blocks(struct fl_overview *overview, struct fl_sheet *sheet, struct placed *all,
                       size_t count)
{
    qsort(all, count, sizeof *all, by_row_and_busiest);
    for (struct placed *first = all, *next; first < all + count; first = next) {
        struct fl_piece block = first->piece;
        for (next = first + 1;
             next < all + count && next->lane == first->lane && next->row == first->row; next++) {
            block.own = first->piece.busy;
            fl_piece_take_in(&block, &next->piece);
        }
        int64_t *spans = &overview->facts[first->lane].count;
        *spans = fl_saturated_sum(*spans, block.count);
        fl_sheet_add(sheet, first->lane, first->row, &block);
    }
}

bool fl_add_summed(struct fl_known_rows *known, struct fl_overview *overview,
                   struct fl_sheet *sheet, struct fl_dictionary *names,
                   const struct fl_totals *totals)
{
    struct placed *all = known->unsure ? NULL : malloc((totals->count + 1) * sizeof *all);
    bool sure = all;
    for (size_t i = 0; sure && i < totals->count; i++)
        sure = place(known, overview, sheet->stretch,
                     fl_dictionary_scope(names, &totals->items[i]->scope, false), totals->items[i],
                     &all[i]);
    if (sure)
        add_blocks(overview, sheet, all, totals->count);
    else
        fl_known_rows_free(known);
    free(all);
    return sure;
}

static bool collides(const struct fl_row *row)
{
    for (size_t i = 1; i < row->count; i++) {
        const struct fl_piece *before = &row->items[i - 1], *piece = &row->items[i];
        if (piece->begin < before->end && (piece->count > 1 || before->count > 1))
            return true;
    }
    return false;
}

bool fl_rows_collide(const struct fl_overview *overview)
{
    for (size_t i = 0; i < overview->run->track_count; i++) {
        size_t lane = fl_lane_of(overview->run->tracks[i], false);
        const struct fl_rows_of_lane *rows = &overview->sheet.lanes[lane];
        for (size_t at = 0; at < rows->count && !fl_is_work_lane(overview, lane); at++)
            if (collides(&rows->items[at]))
                return true;
    }
    return false;
}
