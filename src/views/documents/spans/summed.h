/* Draws minutes of short spans from their totals, without decoding them. Totals have no depths, so
 * each scope keeps the row that it had in the last spans that were decoded. */
#ifndef FL_SUMMED_H
#define FL_SUMMED_H
#include "views/documents/spans/sheet.h"

/* Start with `{ 0 }`. */
struct fl_known_rows {
    struct fl_dictionary keys; /* a lane and a name */
    int *rows;                 /* by key; FL_ANY_ROW if it had several */
    size_t capacity;
    bool unsure; /* a long span may have moved those inside it */
};
void fl_known_rows_free(struct fl_known_rows *known);

void fl_note_row(struct fl_known_rows *known, const struct fl_sheet *sheet, size_t lane, int row,
                 const struct fl_piece *span);

struct fl_overview;
/* Adds a block to each row that has spans among the totals, whose ranks are tracks. If that would
 * hide a long span, or a row is in doubt, it adds nothing, forgets what it knew, and says false. */
bool fl_add_summed(struct fl_known_rows *known, struct fl_overview *overview,
                   struct fl_sheet *sheet, struct fl_dictionary *names,
                   const struct fl_totals *totals);

/* Whether, in a finished overview, blocks lie in the row of a span that was around them. */
bool fl_rows_collide(const struct fl_overview *overview);
#endif
