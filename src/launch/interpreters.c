#include "launch/interpreters.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/new_file.h"

static bool join(char path[static PATH_MAX], const char *folder, size_t len, const char *name)
{
    return len && snprintf(path, PATH_MAX, "%.*s/%s", (int)len, folder, name) < PATH_MAX;
}

static bool is_program(const char *path)
{
    return access(path, X_OK) == 0 && !fl_is_folder(path);
}

static bool find_in_environment(const char *prefix, char path[static PATH_MAX])
{
    return prefix && join(path, prefix, strlen(prefix), "bin/python") && is_program(path);
}

/* A Python beside a floodline in /usr/bin or ~/.local/bin has no claim over the user's PATH. */
static bool find_in_own_environment(char path[static PATH_MAX])
{
    static const char *const signs[] = { "pyvenv.cfg", "conda-meta" };
    char prefix[PATH_MAX] = "";
    if (readlink("/proc/self/exe", prefix, sizeof prefix - 1) <= 0)
        return false;
    for (int levels = 0; levels < 2 && strchr(prefix, '/'); levels++)
        *strrchr(prefix, '/') = '\0';
    for (size_t i = 0; i < FL_COUNT(signs); i++)
        if (join(path, prefix, strlen(prefix), signs[i]) && access(path, F_OK) == 0)
            return find_in_environment(prefix, path);
    return false;
}

/* python3 goes first in each folder, as python can still be Python 2. */
static bool find_on_path(int skipped, char path[static PATH_MAX])
{
    static const char *const names[] = { "python3", "python" };
    for (const char *folder = getenv("PATH"); folder && *folder; folder += *folder == ':') {
        size_t len = strcspn(folder, ":");
        bool found = false;
        for (size_t i = 0; i < FL_COUNT(names) && !found; i++)
            found = join(path, folder, len, names[i]) && is_program(path);
        if (found && !skipped--)
            return true;
        folder += len;
    }
    return false;
}

bool fl_next_interpreter(int *place, char path[static PATH_MAX])
{
    static const char *const variables[] = { "VIRTUAL_ENV", "CONDA_PREFIX" };
    const int own = FL_COUNT(variables);
    for (;;) {
        int at = (*place)++;
        if (at > own)
            return find_on_path(at - own - 1, path);
        if (at == own ? find_in_own_environment(path)
                      : find_in_environment(getenv(variables[at]), path))
            return true;
    }
}
