#include "launch/injection.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/buffer.h"
#include "base/io.h"
#include "base/text.h"
#include "sources/launchers.h"

#define NVTX_LIBRARY "/libfloodline-nvtx.so"
#define CUPTI_LIBRARY "/libfloodline-cupti.so"
#define CUDA_TOOL "CUDA_INJECTION64_PATH"
#define EXTENSION "/_native.abi3.so" /* absent if built without Python's headers */

/* Where the package lies, seen from the program's folder. */
static const char *const layouts[] = {
    "python/floodline",                      /* a build folder */
    "../lib/floodline/python/floodline",     /* make install */
    "../lib*/python3*/*-packages/floodline", /* pip */
    "../floodline",                          /* pip --target */
};

/* Several Pythons can share one bin folder, whose program is that of the latest installation. */
static const char *newest(const glob_t *found)
{
    const char *path = NULL;
    time_t latest = 0;
    for (size_t i = 0; i < found->gl_pathc; i++) {
        struct stat status;
        if (stat(found->gl_pathv[i], &status) == 0 && (!path || status.st_ctime > latest)) {
            path = found->gl_pathv[i];
            latest = status.st_ctime;
        }
    }
    return path;
}

static bool find_in_layout(const char *program, const char *layout, char package[static PATH_MAX])
{
    struct fl_buffer pattern = { 0 };
    for (const char *at = program, *slash = strrchr(program, '/'); at <= slash; at++)
        fl_buffer_printf(&pattern, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
    fl_buffer_printf(&pattern, "%s" NVTX_LIBRARY, layout);
    glob_t found = { 0 };
    glob(fl_buffer_text(&pattern), GLOB_NOSORT, NULL, &found);
    const char *library = newest(&found);
    /* Only the folder is resolved: installers link single files to their caches. */
    char *folder = library ? strndup(library, strlen(library) - strlen(NVTX_LIBRARY)) : NULL;
    bool resolved = folder && realpath(folder, package);
    free(folder);
    globfree(&found);
    fl_buffer_free(&pattern);
    return resolved;
}

bool fl_find_package(char package[static PATH_MAX])
{
    char program[PATH_MAX] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) <= 0)
        return false;
    for (size_t i = 0; i < FL_COUNT(layouts); i++)
        if (find_in_layout(program, layouts[i], package))
            return !strchr(package, ':'); /* PYTHONPATH can't hold one */
    return false;
}

/* The variable names one library. That of a floodline around this one may be replaced. */
static const char *state_of_kernels(const char *package)
{
    const char *tool = getenv(CUDA_TOOL);
    if (tool && *tool && strcmp(tool, "none") != 0 && !strstr(tool, CUPTI_LIBRARY))
        return "taken";
    char library[PATH_MAX + sizeof CUPTI_LIBRARY];
    snprintf(library, sizeof library, "%s" CUPTI_LIBRARY, package);
    return package[0] && access(library, R_OK) == 0 ? "on" : "missing";
}

static void export_cupti_library(const char *package)
{
    char library[PATH_MAX + sizeof CUPTI_LIBRARY];
    snprintf(library, sizeof library, "%s" CUPTI_LIBRARY, package);
    setenv(CUDA_TOOL, library, true);
}

void fl_injection_prepare(struct fl_injection *injection, const struct fl_launch *launch)
{
    *injection =
        (struct fl_injection){ .port.socket = -1, .state = "outside", .heap.state = "off" };
    if (launch->outside)
        return;
    if (fl_probe_port_open(&injection->port) || !fl_find_package(injection->package))
        injection->package[0] = '\0';
    char extension[sizeof injection->package + sizeof EXTENSION];
    snprintf(extension, sizeof extension, "%s" EXTENSION, injection->package);
    injection->state = injection->package[0] && access(extension, R_OK) == 0 ? "on" : "missing";
    if (launch->kernels)
        injection->kernels = state_of_kernels(injection->package);
    if (launch->heap)
        fl_preloading_prepare(&injection->heap, injection->package, launch->argv[0]);
}

static void export_package(const char *package)
{
    struct fl_buffer value = { 0 };
    const char *path = getenv("PYTHONPATH");
    fl_buffer_printf(&value, "%s/_boot", package);
    bool leads =
        path && fl_starts_with(path, fl_buffer_text(&value)) && strchr(":", path[value.len]);
    if (path && *path)
        fl_buffer_printf(&value, ":%s", path);
    if (!value.failed && !leads)
        setenv("PYTHONPATH", value.data, true);
    fl_buffer_clear(&value);
    fl_buffer_printf(&value, "%s" NVTX_LIBRARY, package);
    const char *tool = getenv("NVTX_INJECTION64_PATH");
    if (!value.failed && (!tool || !*tool || strstr(tool, NVTX_LIBRARY)))
        setenv("NVTX_INJECTION64_PATH", value.data, true);
    fl_buffer_free(&value);
}

void fl_injection_export(struct fl_injection *injection, const char *recording, int64_t interval)
{
    if (strcmp(injection->state, "outside") == 0)
        unsetenv(FL_RANK_VARIABLE); /* the recorder has it by now */
    if (injection->port.socket < 0)
        return;
    setenv(FL_PROBE_VARIABLE, fl_probe_port_setting(&injection->port, interval).text, true);
    fl_close(&injection->port.socket);
    char absolute[PATH_MAX];
    setenv("FLOODLINE_RECORDING", realpath(recording, absolute) ? absolute : recording, true);
    if (injection->package[0])
        export_package(injection->package);
    if (injection->kernels && strcmp(injection->kernels, "on") == 0)
        export_cupti_library(injection->package);
    fl_preloading_export(&injection->heap);
}

void fl_injection_renew(const char *command)
{
    char package[PATH_MAX];
    if (!getenv(FL_PROBE_VARIABLE) || !fl_find_package(package))
        return;
    export_package(package);
    if (!getenv(FL_HEAP_VARIABLE))
        return;
    struct fl_preloading heap;
    fl_preloading_prepare(&heap, package, command);
    fl_preloading_export(&heap);
}
