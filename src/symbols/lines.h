/* The two ways to find frames' files, lines and inlined functions in the debug information of the
 * file open at `fd`. Each is false if it could not read it. */
#ifndef FL_SYMBOLS_LINES_H
#define FL_SYMBOLS_LINES_H
#include <stdbool.h>

#include "symbols/libdw.h"
#include "symbols/names.h"

bool fl_lines_by_libdw(const struct fl_libdw *libdw, int fd, struct fl_frame_names *names);
bool fl_lines_by_addr2line(int fd, struct fl_frame_names *names);

/* Whether PATH has binutils' addr2line. */
bool fl_has_addr2line(void);
#endif
