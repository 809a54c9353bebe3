#include "views/gpumemprof/console.h"

#include <stdio.h>

struct fl_label fl_gpumemprof_size(int64_t bytes, bool in_gb, const char *unknown)
{
    struct fl_label label;
    if (bytes == FL_UNKNOWN)
        snprintf(label.text, sizeof label.text, "%s", unknown);
    else
        snprintf(label.text, sizeof label.text, "%.2f %s",
                 (double)bytes / (double)(in_gb ? FL_GIB : FL_MIB), in_gb ? "GB" : "MB");
    return label;
}
