/* The hosts of a job, as a user or a scheduler lists them. */
#ifndef FL_HOST_LIST_H
#define FL_HOST_LIST_H
#include <stddef.h>

#include "base/error.h"

enum {
    FL_MAX_HOSTS = 4096,
    FL_MAX_HOST_NAME = 255
};

/* Each host once, and never this one. No name can pass for an option or mean anything to a shell.
 */
struct fl_host_list {
    char **names;
    size_t count, capacity;
};

/* Adds names that are separated by commas or blanks. 0 or -errno. */
int fl_hosts_add_names(struct fl_host_list *list, const char *names, struct fl_error *error);
/* Adds the first word of each line, or all of a file that is one row of names. 0 or -errno. */
int fl_hosts_add_file(struct fl_host_list *list, const char *path, struct fl_error *error);
#endif
