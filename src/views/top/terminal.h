/* The whole terminal, taken over until it is closed. A process has only one. */
#ifndef FL_TOP_TERMINAL_H
#define FL_TOP_TERMINAL_H
#include <stdio.h>

#include "views/top/frame.h"

struct fl_terminal {
    const struct fl_curses *curses;
    void *window;
    FILE *keys;
    struct fl_screen screen; /* kept up to date */
};

/* What a wait may end with, beside a key. */
enum {
    FL_TERMINAL_TIME_UP = -1,
    FL_TERMINAL_CHANGED = -2, /* it is to be drawn again */
    FL_TERMINAL_QUIT = -3,    /* it is gone, or a signal says to end */
};

/* For the `screen` that is set. False if standard output is no terminal that can do this. */
bool fl_terminal_open(struct fl_terminal *terminal);
void fl_terminal_show(struct fl_terminal *terminal, const struct fl_frame_text *frame);
/* Returns a character, an fl_top_key or one of the above. Ctrl-Z stops the process in here. */
int fl_terminal_wait(struct fl_terminal *terminal, int64_t deadline);
/* Leaves it as it was found. If a signal said to end, the process then dies of it. */
void fl_terminal_close(struct fl_terminal *terminal);
#endif
