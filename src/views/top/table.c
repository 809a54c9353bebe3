#include "views/top/table.h"

enum {
    GAP = 2
};

struct layout {
    size_t widths[FL_MOST_TOP_COLUMNS]; /* 0 for one that is left out */
    size_t wanted[FL_MOST_TOP_COLUMNS];
    size_t count;
};

static const char *fill(struct fl_top_cell *cell, const struct fl_top_column *column,
                        const struct fl_party *party)
{
    fl_buffer_clear(&cell->text);
    cell->style = party->current || !cell->present->live ? FL_STYLE_PLAIN : FL_STYLE_FAINT;
    column->fill(cell, party);
    return fl_buffer_text(&cell->text);
}

static size_t total_width(const struct layout *layout)
{
    size_t total = 0;
    for (size_t i = 0; i < layout->count; i++)
        total += layout->widths[i] ? layout->widths[i] + (total ? GAP : 0) : 0;
    return total;
}

static void measure(struct layout *layout, const struct fl_frame_text *frame,
                    const struct fl_top_table *table, struct fl_top_cell *cell)
{
    for (const struct fl_top_column *column = table->columns; column->title; column++) {
        int64_t widest = (int64_t)table->widths[layout->count];
        for (size_t row = table->first; row < table->first + table->count; row++)
            widest = fl_max(widest, (int64_t)fl_frame_measure(
                                        frame, fill(cell, column, &table->parties.items[row])));
        if (widest || column == table->columns)
            widest = fl_max(widest, (int64_t)strlen(column->title));
        table->widths[layout->count] = layout->wanted[layout->count] = (size_t)widest;
        layout->widths[layout->count++] =
            (size_t)(column->least ? fl_min(widest, (int64_t)column->least) : widest);
    }
}

/* Leaves out the least telling columns until the rest fit, then shares the spare room. */
static void fit(struct layout *layout, const struct fl_top_column *columns, size_t room)
{
    while (total_width(layout) > room) {
        size_t least_telling = 0;
        for (size_t i = 0; i < layout->count; i++)
            if (layout->widths[i] && columns[i].rank > columns[least_telling].rank)
                least_telling = i;
        if (!least_telling)
            return;
        layout->widths[least_telling] = 0;
    }
    for (size_t spare = room - total_width(layout), before = SIZE_MAX; spare != before;) {
        before = spare;
        for (size_t i = 0; i < layout->count && spare; i++) {
            bool grows = layout->widths[i] && layout->widths[i] < layout->wanted[i];
            layout->widths[i] += grows;
            spare -= grows;
        }
    }
}

static void draw_row(struct fl_frame_text *frame, const struct fl_top_table *table,
                     const struct layout *layout, struct fl_top_cell *cell,
                     const struct fl_party *party)
{
    enum fl_style ground = party ? FL_STYLE_PLAIN : table->focused ? FL_STYLE_BAR : FL_STYLE_STRONG;
    for (size_t i = 0, start = 0; i < layout->count; i++) {
        const struct fl_top_column *column = &table->columns[i];
        size_t width = layout->widths[i];
        if (!width)
            continue;
        const char *text = party ? fill(cell, column, party) : column->title;
        bool unknown = !*text && column->is_number;
        text = unknown ? "-" : text;
        size_t indent = column->is_number ? width - fl_frame_measure(frame, text) : 0;
        fl_frame_pad(frame, ground, start + indent);
        fl_frame_put(frame, unknown ? FL_STYLE_FAINT : party ? cell->style : ground, text, width);
        start += width + GAP;
    }
    if (!party)
        fl_frame_pad(frame, ground, SIZE_MAX);
    fl_frame_end_line(frame);
}

void fl_draw_table(struct fl_frame_text *frame, const struct fl_top_table *table)
{
    struct fl_top_cell cell = { .present = table->present, .unicode = frame->screen.unicode };
    struct layout layout = { 0 };
    measure(&layout, frame, table, &cell);
    fit(&layout, table->columns, frame->screen.width);
    draw_row(frame, table, &layout, &cell, NULL);
    for (size_t row = table->first; row < table->first + table->count; row++)
        draw_row(frame, table, &layout, &cell, &table->parties.items[row]);
    fl_buffer_free(&cell.text);
}
