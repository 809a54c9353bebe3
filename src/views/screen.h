/* What the terminal can show, and text fitted to it. */
#ifndef FL_SCREEN_H
#define FL_SCREEN_H
#include "base/buffer.h"

enum {
    FL_NARROWEST = 40,
    FL_WIDEST = 1000,
};

struct fl_screen {
    size_t width, height;
    bool color, unicode;
};

/* Asks `fd` and the environment. Something that is no terminal gets a usual size. */
struct fl_screen fl_screen_of(int fd);
/* The terminal's width, up to what is comfortable to read. */
size_t fl_prose_width(int fd);

/* Appends `text`, escaped and broken between words, and ends the line. The cursor is at column
 * `indent`, where further lines start too. "\n" starts a new paragraph. */
void fl_wrap(struct fl_buffer *out, const char *text, size_t indent, size_t width);
#endif
