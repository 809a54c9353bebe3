/* The options of a picture, for `plot` and `compare`, and the steps that make one. */
#ifndef FL_PICTURE_OPTIONS_H
#define FL_PICTURE_OPTIONS_H
#include "base/json.h"
#include "cli/options.h"
#include "formats/format.h"

extern const struct fl_option fl_title_option, fl_dark_option, fl_size_option, fl_legend_option,
    fl_marks_option, fl_trim_text_option, fl_rotate_text_option, fl_move_text_option;
#define FL_PICTURE_OPTIONS                                                                         \
    &fl_title_option, &fl_dark_option, &fl_size_option, &fl_legend_option, &fl_marks_option,       \
        &fl_trim_text_option, &fl_rotate_text_option, &fl_move_text_option

/* `named` if it is not NULL, or else what follows the path's last dot, or else `fallback`. */
const char *fl_format_name(const char *named, const char *path, const char *fallback);

struct fl_drawing {
    const struct fl_arguments *arguments;
    const struct fl_format *format;
    const char *path;
    const char *kind, *meaning; /* `describe` sets these: the Python module, and words for it */
};

/* Checks the options, has `describe` write the keys of the documents, and writes the picture.
 * `describe` returns false after saying why. Returns the exit status. */
int fl_draw(struct fl_drawing *drawing,
            bool (*describe)(struct fl_drawing *drawing, struct fl_json *documents));
#endif
