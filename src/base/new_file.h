/* A file that appears whole or not at all. */
#ifndef FL_NEW_FILE_H
#define FL_NEW_FILE_H
#include "base/buffer.h"

/* Start with `{ 0 }`. */
struct fl_new_file {
    struct fl_buffer path, draft;
};

/* Whether `path` is a pipe, terminal or the like, which can be written but not replaced. */
bool fl_is_stream(const char *path);

/* Writes the contents beside `path`, or beside what it links to. 0 or -errno. */
int fl_new_file_draft(struct fl_new_file *file, const char *path, const struct fl_buffer *contents);
/* Puts the draft in its place. 0 or -errno. */
int fl_new_file_publish(struct fl_new_file *file);
/* Removes a draft that was not published. */
void fl_new_file_free(struct fl_new_file *file);
#endif
