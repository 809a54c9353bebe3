#include "sources/public_memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "sources/procfs.h"

#define LONGEST_MAPS (8 * FL_MIB)

/* Python names these at random, for its own children. */
static bool is_pythons(const char *name)
{
    return strstr(name, "sem.mp-") || strstr(name, "sem.loky-");
}

/* The C library maps a new semaphore under a name that it then replaces. */
static bool has_public_name(int folder, uint64_t inode)
{
    DIR *entries = fl_open_entries(folder, "root/dev/shm");
    if (!entries)
        return true;
    const struct dirent *entry;
    while ((entry = readdir(entries)) && entry->d_ino != inode)
        continue;
    bool public = entry && !is_pythons(entry->d_name);
    closedir(entries);
    return public;
}

static bool is_public_mapping(int folder, const char *text)
{
    char line[512], modes[8], inode[24];
    int path_at = 0;
    snprintf(line, sizeof line, "%.*s", (int)strcspn(text, "\n"), text);
    if (sscanf(line, "%*s %7s %*s %*s %23s %n", modes, inode, &path_at) != 2)
        return true;
    const char *path = line + path_at;
    if (!strchr(modes, 's') || *path != '/')
        return false;
    if (fl_starts_with(path, "/SYSV"))
        return !fl_starts_with(path, "/SYSV00000000");
    if (!strstr(path, " (deleted)"))
        return !is_pythons(path);
    return fl_starts_with(path, "/dev/shm/sem.") &&
           has_public_name(folder, strtoull(inode, NULL, 10));
}

bool fl_is_public_memory(int folder, struct fl_buffer *maps, uint64_t address)
{
    if (!maps->len)
        fl_read_file(folder, "maps", maps, LONGEST_MAPS);
    for (const char *line = fl_buffer_text(maps); *line; line += *line == '\n') {
        char *dash;
        if (strtoull(line, &dash, 16) <= address && *dash && address < strtoull(dash + 1, NULL, 16))
            return is_public_mapping(folder, line);
        line += strcspn(line, "\n");
    }
    return true;
}
