/* One screenful of `top`, as lines of text in which a byte below FL_STYLES starts a style. */
#ifndef FL_FRAME_H
#define FL_FRAME_H
#include <stdint.h>

#include "views/screen.h"

enum fl_style {
    FL_STYLE_PLAIN = 1,
    FL_STYLE_STRONG,
    FL_STYLE_FAINT,
    FL_STYLE_BAR,
    FL_STYLE_GOOD,
    FL_STYLE_WARNING,
    FL_STYLE_DANGER,
    FL_STYLE_ACCENT,
    FL_STYLES
};

/* Start with `{ .screen = ... }`. What does not fit the screen is left out. */
struct fl_frame_text {
    struct fl_screen screen;
    struct fl_buffer text;
    size_t line, column;
};

/* Has the C library measure and write UTF-8 if the screen shows it. False if it does not. */
bool fl_use_unicode(const struct fl_screen *screen);

/* The columns that any text takes, once it is safe to show. */
size_t fl_frame_measure(const struct fl_frame_text *frame, const char *text);
/* Adds any text, made safe and cut to `most` columns. */
void fl_frame_put(struct fl_frame_text *frame, enum fl_style style, const char *text, size_t most);
/* The same in up to `lines` lines, broken between words; ends the last. */
void fl_frame_wrap(struct fl_frame_text *frame, enum fl_style style, const char *text,
                   size_t lines);
/* Adds spaces up to this column. */
void fl_frame_pad(struct fl_frame_text *frame, enum fl_style style, size_t column);
void fl_frame_end_line(struct fl_frame_text *frame);

/* Appends it for printing: with colours if the screen has them, and otherwise as text alone. */
void fl_frame_print(const struct fl_frame_text *frame, struct fl_buffer *out);
#endif
