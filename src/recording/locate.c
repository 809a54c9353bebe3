#include "recording/locate.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "recording/names.h"

#define TWO_DIGITS "[0-9][0-9]"
#define SIX_DIGITS TWO_DIGITS TWO_DIGITS TWO_DIGITS
#define RUN_PATTERN TWO_DIGITS SIX_DIGITS "-" SIX_DIGITS "-" SIX_DIGITS

enum {
    RUNS_NAMED = 20
};

void fl_names_free(struct fl_names *names)
{
    for (size_t i = 0; i < names->count; i++)
        free(names->items[i]);
    free((void *)names->items);
    *names = (struct fl_names){ 0 };
}

static int add_name(struct fl_names *names, const char *name)
{
    char *copy = FL_RESERVE(names->items, names->capacity, names->count + 1) ? strdup(name) : NULL;
    if (copy)
        names->items[names->count++] = copy;
    return copy ? 0 : -ENOMEM;
}

static int ascending(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Drops repeats too. */
static void sort_names(struct fl_names *names)
{
    size_t count = names->count;
    if (count)
        qsort((void *)names->items, count, sizeof(char *), ascending);
    names->count = 0;
    for (size_t i = 0; i < count; i++) {
        if (names->count && strcmp(names->items[i], names->items[names->count - 1]) == 0)
            free(names->items[i]);
        else
            names->items[names->count++] = names->items[i];
    }
}

int fl_locate_streams(int run, struct fl_names *streams)
{
    DIR *listing = fl_list_folder(run);
    if (!listing)
        return -errno;
    int result = 0;
    for (struct fl_file_id id; !result && fl_next_stream_file(listing, &id);)
        if (id.kind != FL_FILE_UNFINISHED_ARCHIVE)
            result = add_name(streams, id.stream);
    closedir(listing);
    sort_names(streams);
    return result;
}

static int open_folder(int parent, const char *name)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static bool named_like_run(const char *name)
{
    return fnmatch(RUN_PATTERN, name, 0) == 0;
}

static bool holds_stream(int folder)
{
    DIR *listing = fl_list_folder(folder);
    if (!listing)
        return false;
    struct fl_file_id id;
    bool found = false;
    while (!found && fl_next_stream_file(listing, &id))
        found = id.kind != FL_FILE_UNFINISHED_ARCHIVE;
    closedir(listing);
    return found;
}

/* A run that we may not read counts, so that opening it names the real cause. */
static bool is_run(int recording, const char *name)
{
    int fd = named_like_run(name) ? open_folder(recording, name) : -ENOTDIR;
    bool found = fd >= 0 ? holds_stream(fd) : fd == -EACCES;
    fl_close(&fd);
    return found;
}

static int list_runs(int recording, struct fl_names *runs)
{
    DIR *listing = fl_list_folder(recording);
    if (!listing)
        return -errno;
    int result = 0;
    for (const struct dirent *entry; !result && (entry = readdir(listing));)
        if (is_run(recording, entry->d_name))
            result = add_name(runs, entry->d_name);
    closedir(listing);
    sort_names(runs);
    return result;
}

int fl_locate_runs(const char *path, struct fl_names *runs)
{
    int folder = open_folder(AT_FDCWD, path);
    int result = folder < 0 ? folder : list_runs(folder, runs);
    fl_close(&folder);
    return result;
}

bool fl_is_recording(const char *path)
{
    struct fl_names runs = { 0 };
    int folder = open_folder(AT_FDCWD, path);
    bool found = folder >= 0 && (holds_stream(folder) || (!list_runs(folder, &runs) && runs.count));
    fl_names_free(&runs);
    fl_close(&folder);
    return found;
}

/* Makes `name` the location if it is a recording with a run newer than the location's. */
static void consider(const char *name, struct fl_found_run *location)
{
    struct fl_names runs = { 0 };
    int fd = open_folder(AT_FDCWD, name);
    if (fd >= 0 && list_runs(fd, &runs) == 0 && runs.count &&
        strcmp(runs.items[runs.count - 1], location->run_id) > 0) {
        snprintf(location->path, sizeof location->path, "%s", name);
        snprintf(location->run_id, sizeof location->run_id, "%s", runs.items[runs.count - 1]);
    }
    fl_close(&fd);
    fl_names_free(&runs);
}

static int find_newest_recording(struct fl_found_run *location, struct fl_error *error)
{
    DIR *listing = fl_list_folder(AT_FDCWD);
    if (!listing) {
        int cause = errno;
        return fl_fail(error, -cause, "cannot list the working directory: %s", strerror(cause));
    }
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (entry->d_type != DT_REG && strcmp(entry->d_name, "..") != 0)
            consider(entry->d_name, location);
    closedir(listing);
    if (location->path[0])
        return 0;
    return fl_fail(error, -ENOENT,
                   "no recording in the working directory; name one, or make one with "
                   "'floodline run -- COMMAND'");
}

static int cannot_open(const char *path, int result, struct fl_error *error)
{
    if (result == -ENOTDIR)
        return fl_fail(error, result, "'%s' is not a recording: a recording is a folder", path);
    return fl_fail(error, result, "cannot open '%s': %s", path, strerror(-result));
}

static int unknown_run(const char *path, const char *run_id, const struct fl_names *runs,
                       struct fl_error *error)
{
    struct fl_buffer ids = { 0 };
    size_t first = runs->count > RUNS_NAMED ? runs->count - RUNS_NAMED : 0;
    if (first)
        fl_buffer_printf(&ids, "%zu older ones, ", first);
    for (size_t i = first; i < runs->count; i++)
        fl_buffer_printf(&ids, "%s%s", i > first ? ", " : "", runs->items[i]);
    fl_fail(error, -ENOENT, "'%s' has no run '%s'; it has %s", path, run_id, fl_buffer_text(&ids));
    fl_buffer_free(&ids);
    return -ENOENT;
}

/* Lists a run's own folder as the only run. */
static int list_self(const char *path, struct fl_names *runs)
{
    char *real = realpath(path, NULL);
    int result = real ? add_name(runs, basename(real)) : -errno;
    free(real);
    return result;
}

static int choose_run(int folder, const char *run_id, struct fl_names *runs,
                      struct fl_found_run *location, struct fl_error *error)
{
    const char *path = location->path;
    int result = list_runs(folder, runs);
    bool is_run_folder = !result && !runs->count && holds_stream(folder);
    if (is_run_folder)
        result = list_self(path, runs);
    if (result)
        return cannot_open(path, result, error);
    if (!runs->count)
        return fl_fail(error, -EINVAL, "'%s' is not a recording: it holds no run", path);
    size_t end = runs->count;
    while (end && run_id && strcmp(runs->items[end - 1], run_id) != 0)
        end--;
    if (!end)
        return unknown_run(path, run_id, runs, error);
    snprintf(location->run_id, sizeof location->run_id, "%s", runs->items[end - 1]);
    location->runs = runs->count;
    location->fd = open_folder(folder, is_run_folder ? "." : location->run_id);
    return location->fd < 0 ? cannot_open(path, location->fd, error) : 0;
}

int fl_locate(const char *path, const char *run_id, struct fl_found_run *location,
              struct fl_error *error)
{
    *location = (struct fl_found_run){ .fd = -1 };
    int result = path ? 0 : find_newest_recording(location, error);
    if (result)
        return result;
    if (path)
        snprintf(location->path, sizeof location->path, "%s", path);
    int folder = open_folder(AT_FDCWD, path ? path : location->path);
    if (folder < 0)
        return cannot_open(location->path, folder, error);
    struct fl_names runs = { 0 };
    result = choose_run(folder, run_id, &runs, location, error);
    fl_names_free(&runs);
    close(folder);
    return result;
}
