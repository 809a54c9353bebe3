#include "sources/activity.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/io.h"
#include "sources/procfs.h"

static uint64_t mask_after(const char *status, const char *label)
{
    const char *line = strstr(status, label);
    return line ? strtoull(line + strlen(label), NULL, 16) : 0;
}

struct fl_signal_masks fl_signal_masks(int folder)
{
    char status[16384]; /* the list of groups comes first, and can be long */
    if (fl_read_small(folder, "status", status, sizeof status) <= 0)
        return (struct fl_signal_masks){ 0 };
    return (struct fl_signal_masks){ mask_after(status, "\nSigCgt:"),
                                     mask_after(status, "\nSigBlk:") };
}

int64_t fl_main_thread_clock(int folder)
{
    char text[96];
    int64_t clock = fl_read_small(folder, "schedstat", text, sizeof text) > 0 ? fl_proc_number(text)
                                                                              : FL_UNKNOWN;
    return clock > 0 ? clock : FL_UNKNOWN;
}

static bool cgroup_says(const char *mount, const char *line, const char *file, const char *words)
{
    char path[PATH_MAX], text[256];
    snprintf(path, sizeof path, "%s%.*s/%s", mount, (int)strcspn(line, "\n"), line, file);
    return fl_read_small(AT_FDCWD, path, text, sizeof text) > 0 && strstr(text, words);
}

bool fl_is_frozen(int folder)
{
    char text[8192];
    if (fl_read_small(folder, "wchan", text, sizeof text) > 0 &&
        (strstr(text, "freezer") || strstr(text, "refrigerator") || strstr(text, "get_signal")))
        return true;
    if (fl_read_small(folder, "cgroup", text, sizeof text) <= 0)
        return false;
    const char *v1 = strstr(text, ":freezer:"), *v2 = strstr(text, "0::");
    return (v1 && cgroup_says("/sys/fs/cgroup/freezer", v1 + strlen(":freezer:"), "freezer.state",
                              "FROZEN")) ||
           (v2 && (cgroup_says("/sys/fs/cgroup", v2 + 3, "cgroup.events", "frozen 1") ||
                   cgroup_says("/sys/fs/cgroup/unified", v2 + 3, "cgroup.events", "frozen 1")));
}
