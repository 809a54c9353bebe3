/* The screen of `top`, and what its keys do. */
#ifndef FL_TOP_H
#define FL_TOP_H
#include "views/top/columns.h"

enum fl_top_order {
    FL_ORDER_TREND,
    FL_ORDER_MEMORY,
    FL_ORDER_CPU,
    FL_ORDER_GPU,
    FL_ORDER_RANK,
    FL_ORDERS
};
extern const char *const fl_order_names[FL_ORDERS];

enum fl_top_panel {
    FL_PANEL_HOSTS,
    FL_PANEL_GPUS,
    FL_PANEL_RANKS,
    FL_PANEL_PROCESSES,
    FL_PANEL_ALERTS,
    FL_PANEL_OUTPUT,
    FL_PANELS
};

/* Beside characters. */
enum fl_top_key {
    FL_KEY_UP = 0x110000,
    FL_KEY_DOWN,
    FL_KEY_PAGE_UP,
    FL_KEY_PAGE_DOWN,
    FL_KEY_HOME,
    FL_KEY_END,
    FL_KEY_BACK_TAB,
};

/* Start with the first three; the rest are zero. */
struct fl_top {
    struct fl_present *present; /* whose parties it sorts */
    enum fl_top_order order;
    bool interactive;
    const char *headline; /* of the verdict, or NULL */

    bool reversed, zoomed, helping, paused;
    bool focus_chosen;
    size_t draws; /* since the widths of columns were last found afresh */
    enum fl_top_panel focus;
    struct fl_top_view {
        int64_t scrolled; /* from the first row; in alerts and output, back from the last */
        size_t shown;
        size_t widths[FL_MOST_TOP_COLUMNS];
    } views[FL_PANELS];
};

/* In order.c. */
void fl_top_sort(const struct fl_top *top);
/* In keys.c. */
void fl_top_press(struct fl_top *top, int key);
void fl_top_draw_help(struct fl_frame_text *frame);
/* In draw.c. */
size_t fl_top_rows(const struct fl_top *top, enum fl_top_panel panel);
void fl_top_draw(struct fl_top *top, struct fl_frame_text *frame);
#endif
