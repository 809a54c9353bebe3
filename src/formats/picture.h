/* Pictures, which matplotlib draws from documents: see python/floodline/_pictures. */
#ifndef FL_PICTURE_H
#define FL_PICTURE_H
#include "formats/format.h"
#include "formats/python_helper.h"

/* "png", "svg" or "pdf" in any case; or NULL. They are written with fl_export_bytes. */
const struct fl_format *fl_picture_format(const char *name);

struct fl_picture {
    struct fl_python_helper helper;
    int file; /* in memory */
};

/* Start it before reading, as matplotlib is slow to load. After a success, call one of the next. */
int fl_picture_start(struct fl_picture *picture, const struct fl_format *format,
                     struct fl_error *error);
/* `request` is JSON with `kind`, `style` and `documents`. Appends the file's bytes. */
int fl_picture_draw(struct fl_picture *picture, const struct fl_buffer *request,
                    struct fl_buffer *out, struct fl_error *error);
void fl_picture_abandon(struct fl_picture *picture);
#endif
