/* The part of ncursesw that we use. It is loaded at run time, so building needs neither the library
 * nor its headers, and the recorder never has it in memory. */
#ifndef FL_CURSES_H
#define FL_CURSES_H
#include <stdbool.h>
#include <stdio.h>

#define FL_CURSES_VARIABLE "FLOODLINE_CURSES"

/* The same in versions 5 and 6. */
enum {
    FL_CURSES_PAIR_SHIFT = 8,
    FL_CURSES_REVERSE = 1 << 18,
    FL_CURSES_DIM = 1 << 20,
    FL_CURSES_BOLD = 1 << 21,

    FL_CURSES_RED = 1,
    FL_CURSES_GREEN = 2,
    FL_CURSES_YELLOW = 3,
    FL_CURSES_CYAN = 6,

    FL_CURSES_DOWN = 0402,
    FL_CURSES_UP = 0403,
    FL_CURSES_HOME = 0406,
    FL_CURSES_NEXT_PAGE = 0522,
    FL_CURSES_PREVIOUS_PAGE = 0523,
    FL_CURSES_BACK_TAB = 0541,
    FL_CURSES_END = 0550,
    FL_CURSES_RESIZE = 0632,
};

struct fl_curses {
    void *(*newterm)(const char *type, FILE *out, FILE *in);
    void *(*newwin)(int lines, int columns, int y, int x);
    int (*endwin)(void), (*cbreak)(void), (*noecho)(void);
    int (*start_color)(void), (*use_default_colors)(void);
    int (*init_pair)(short pair, short foreground, short background);
    int (*curs_set)(int visibility), (*set_escdelay)(int milliseconds);
    int (*resizeterm)(int lines, int columns);
    int (*wresize)(void *window, int lines, int columns);
    char *(*tigetstr)(const char *capability);
    int (*keypad)(void *window, bool on), (*nodelay)(void *window, bool on);
    int (*clearok)(void *window, bool on);
    int (*wgetch)(void *window), (*werase)(void *window), (*wrefresh)(void *window);
    int (*getmaxx)(const void *window), (*getmaxy)(const void *window);
    int (*wmove)(void *window, int y, int x);
    int (*wattrset)(void *window, int attributes);
    int (*waddnstr)(void *window, const char *text, int bytes);
};

/* The one that FL_CURSES_VARIABLE names if it is set, and otherwise the system's; or NULL. */
const struct fl_curses *fl_curses_load(void);
#endif
