#include "symbols/libdw.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define FIND(name) (*(void **)&functions.name = dlsym(library, "dwarf_" #name))

static const struct fl_libdw *load(const char *path)
{
    static struct fl_libdw functions;
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return NULL;
    if (FIND(begin) && FIND(end) && FIND(get_units) && FIND(ranges) && FIND(child) &&
        FIND(siblingof) && FIND(tag) && FIND(attr_integrate) && FIND(formstring) &&
        FIND(formudata) && FIND(getsrc_die) && FIND(lineno) && FIND(linesrc) && FIND(getsrcfiles) &&
        FIND(filesrc))
        return &functions;
    dlclose(library);
    return NULL;
}

const struct fl_libdw *fl_libdw_load(const char *package)
{
    const char *chosen = getenv(FL_LIBDW_VARIABLE);
    if (chosen && *chosen)
        return load(chosen);
    char ours[PATH_MAX + 32];
    snprintf(ours, sizeof ours, "%s/libdw/libdw.so.1", package);
    const struct fl_libdw *libdw = *package ? load(ours) : NULL;
    return libdw ? libdw : load("libdw.so.1");
}
