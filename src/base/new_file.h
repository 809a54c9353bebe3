/* A file or folder that appears whole or not at all. It is written as a hidden draft, which a
 * signal that ends the program removes too. For one thread only. */
#ifndef FL_NEW_FILE_H
#define FL_NEW_FILE_H
#include <signal.h>

#include "base/buffer.h"

/* Start with `{ 0 }`, and do not move it until it is freed. */
struct fl_new_file {
    struct fl_buffer path, draft;
    struct fl_buffer replaced; /* patterns, each with its NUL */
    size_t replaced_count;     /* of the files that matched those, once it is published */
    int fd;                    /* of a file's draft, while `open` */
    bool open;
    struct fl_new_file *next;
};

/* Whether `path` is a pipe, terminal or the like, which can be written but not replaced. */
bool fl_is_stream(const char *path);
bool fl_is_folder(const char *path);
/* Follows no link. */
void fl_remove_tree(const char *path);

/* All return 0 or -errno. */

/* Makes a folder and those above it, unless they are there. */
int fl_make_folders(const char *path);

/* Opens a draft beside `path`, or beside what it links to. Write to file->fd. */
int fl_new_file_open(struct fl_new_file *file, const char *path);
/* Publishing closes it too, but this tells of a failed write before anything is published. */
int fl_new_file_close(struct fl_new_file *file);
/* Makes an empty folder at folder->draft, to be filled. If `path` is a folder already, publishing
 * moves the files into it, replaces those of the same name, and keeps the rest. */
int fl_new_folder_open(struct fl_new_file *folder, const char *path);
/* Makes a private folder in `parent`, at folder->draft, which is never published. */
int fl_scratch_folder_open(struct fl_new_file *folder, const char *parent);
/* Publishing will also remove the folder's files that match this glob, unless the draft has them.
 */
void fl_new_folder_replace(struct fl_new_file *folder, const char *pattern);

/* Puts the draft in its place. */
int fl_new_file_publish(struct fl_new_file *file);
/* Removes a draft that was not published. */
void fl_new_file_free(struct fl_new_file *file);

/* For a program that is about to end at once. Allocates nothing. */
void fl_remove_drafts(void);

/* Holds back the signals that end the program, so that several drafts are published together. */
sigset_t fl_hold_endings(void);
void fl_allow_endings(const sigset_t *before);
/* Names a child that writes in a draft, to be killed before that is removed; or 0. */
void fl_new_file_set_writer(pid_t child);
#endif
