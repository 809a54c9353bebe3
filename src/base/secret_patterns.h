/* Finds credentials in text by their shape, or by what stands before them. */
#ifndef FL_SECRET_PATTERNS_H
#define FL_SECRET_PATTERNS_H
#include "base/secret_names.h"

/* The secret is from `start` up to `end`. What gave it away, such as its name, begins at `clue`. */
struct fl_secret_match {
    size_t clue, start, end;
};

/* Finds the first secret whose clue is at or after `from`. */
bool fl_secret_find(struct fl_slice line, size_t from, struct fl_secret_match *match);

/* Where the line's last word begins if more text could make it a secret; else the line's end. */
size_t fl_secret_unfinished(struct fl_slice line);
#endif
