/* A table of `top`, with as many of its columns as fit. */
#ifndef FL_TOP_TABLE_H
#define FL_TOP_TABLE_H
#include "views/top/columns.h"

struct fl_top_table {
    const struct fl_present *present;
    const struct fl_top_column *columns;
    struct fl_parties parties;
    size_t first, count; /* those that are shown */
    bool focused;
    size_t *widths; /* by column, the most so far; so that columns stay where they are */
};

/* Adds its heading and rows. */
void fl_draw_table(struct fl_frame_text *frame, const struct fl_top_table *table);
#endif
