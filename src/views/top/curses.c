#include "views/top/curses.h"

#include <dlfcn.h>
#include <stdlib.h>

#define FIND(name) (*(void **)&functions.name = dlsym(library, #name))

static const struct fl_curses *load(const char *path)
{
    static struct fl_curses functions;
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return NULL;
    if (FIND(newterm) && FIND(newwin) && FIND(endwin) && FIND(cbreak) && FIND(noecho) &&
        FIND(start_color) && FIND(use_default_colors) && FIND(init_pair) && FIND(curs_set) &&
        FIND(set_escdelay) && FIND(resizeterm) && FIND(wresize) && FIND(tigetstr) && FIND(keypad) &&
        FIND(nodelay) && FIND(clearok) && FIND(wgetch) && FIND(werase) && FIND(wrefresh) &&
        FIND(getmaxx) && FIND(getmaxy) && FIND(wmove) && FIND(wattrset) && FIND(waddnstr))
        return &functions;
    dlclose(library);
    return NULL;
}

const struct fl_curses *fl_curses_load(void)
{
    const char *chosen = getenv(FL_CURSES_VARIABLE);
    if (chosen && *chosen)
        return load(chosen);
    const struct fl_curses *curses = load("libncursesw.so.6");
    return curses ? curses : load("libncursesw.so.5");
}
