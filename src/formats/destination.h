/* What the path of an export leads to. format.h declares the checks that follow from it. */
#ifndef FL_DESTINATION_H
#define FL_DESTINATION_H
#include <stdbool.h>

bool fl_export_is_stdout(const char *path);
bool fl_export_is_terminal(const char *path);
/* For appending. The descriptor, or -1 with errno set. */
int fl_export_open_stream(const char *path, int flags);
#endif
