#include "python/trace.h"

#include <fnmatch.h>

#include "recording/ring.h"

static bool matches(const char *glob, const char *text)
{
    return fnmatch(glob, text, 0) == 0;
}

static bool matches_module_or_package(const char *glob, const char *module)
{
    char name[FL_MAX_NAME];
    snprintf(name, sizeof name, "%s", module);
    while (!matches(glob, name)) {
        char *dot = strrchr(name, '.');
        if (!dot)
            return false;
        *dot = '\0';
    }
    return true;
}

/* The whole path, or its end from a folder on; a glob without a slash names no folder. */
static bool matches_file(const char *glob, const char *file)
{
    bool names_folder = strchr(glob, '/') != NULL;
    for (const char *slash = strchr(file, '/'); slash; slash = strchr(slash + 1, '/'))
        if ((names_folder || !strchr(slash + 1, '/')) && matches(glob, slash + 1))
            return true;
    return matches(glob, file);
}

static bool any_matches_place(const struct fl_globs *globs, const struct fl_function *function)
{
    for (size_t i = 0; i < globs->count; i++)
        if (matches_module_or_package(globs->items[i], function->module) ||
            (function->run_as && matches_module_or_package(globs->items[i], function->run_as)) ||
            matches_file(globs->items[i], function->file))
            return true;
    return false;
}

static bool any_matches(const struct fl_globs *globs, const char *range)
{
    for (size_t i = 0; i < globs->count; i++)
        if (matches(globs->items[i], range))
            return true;
    return false;
}

/* False only if no class could make the range match: the glob's plain ends already disagree. */
static bool could_match(const char *glob, const struct fl_function *function)
{
    const char *prefix = function->prefix, *name = function->name;
    for (size_t i = 0; prefix[i] && (!glob[i] || !strchr("*?[\\", glob[i])); i++)
        if (glob[i] != prefix[i])
            return false;
    for (size_t i = strlen(glob), j = strlen(name); j && (!i || !strchr("*?]\\", glob[i - 1]));)
        if (!i || glob[--i] != name[--j])
            return false;
    return !strchr(glob, '/');
}

/* As "*.forward" does, whatever the class. */
static bool any_always_matches(const struct fl_globs *globs, const struct fl_function *function)
{
    char ending[FL_MAX_NAME];
    snprintf(ending, sizeof ending, "%s%s", *function->prefix ? "." : "", function->name);
    for (size_t i = 0; i < globs->count; i++)
        if (globs->items[i][0] == '*' && matches(globs->items[i], ending))
            return true;
    return false;
}

enum fl_choice fl_filter_function(const struct fl_function *function)
{
    const struct fl_globs *include = &fl_tracer.include;
    if (any_matches_place(&fl_tracer.exclude, function) ||
        any_always_matches(&fl_tracer.exclude, function))
        return FL_CHOICE_NEVER;
    if (!include->count || any_matches_place(include, function))
        return FL_CHOICE_UNLESS_EXCLUDED;
    for (size_t i = 0; i < include->count; i++)
        if (could_match(include->items[i], function))
            return FL_CHOICE_IF_INCLUDED;
    return FL_CHOICE_NEVER;
}

bool fl_filter_passes(enum fl_choice choice, const char *range)
{
    return choice != FL_CHOICE_NEVER && !any_matches(&fl_tracer.exclude, range) &&
           (choice == FL_CHOICE_UNLESS_EXCLUDED || any_matches(&fl_tracer.include, range));
}
