/* What `monitor` and `track` print, in the words that scripts look for. */
#ifndef FL_GPUMEMPROF_CONSOLE_H
#define FL_GPUMEMPROF_CONSOLE_H
#include "base/units.h"

/* "1.50 GB" or "230.53 MB", in powers of 1024. */
struct fl_label fl_gpumemprof_size(int64_t bytes, bool in_gb, const char *unknown);
#endif
