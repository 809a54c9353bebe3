/* Several ranks may prune one folder at once. Each sorts the bundles alike and removes only from
 * the old end, so together they never remove more than one of them would. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/random.h"
#include "formats/stormlog/bundle.h"

#define BUNDLE_NAME "^oom_dump_[0-9]{8}T[0-9]{6}Z_[0-9]+_[a-z]+_[0-9]+$"

static const char *const own_files[] = {
    FL_MANIFEST_FILE, "events.json", "metadata.json", "environment.json", FL_VERDICT_TEXT_FILE,
};

struct found {
    char name[NAME_MAX + 1];
    int64_t time, size;
};

static bool is_own_file(const char *name)
{
    for (size_t i = 0; i < FL_COUNT(own_files); i++)
        if (strcmp(name, own_files[i]) == 0)
            return true;
    return false;
}

/* False for a link, and for a folder in which anyone has put anything else. */
static bool measure(int folder, struct found *bundle)
{
    struct stat status;
    if (fstatat(folder, bundle->name, &status, AT_SYMLINK_NOFOLLOW) || !S_ISDIR(status.st_mode))
        return false;
    bundle->time = status.st_mtim.tv_sec * FL_SECOND + status.st_mtim.tv_nsec;
    DIR *entries = fl_open_entries(folder, bundle->name);
    if (!entries)
        return false;
    bool ours = true;
    for (const struct dirent *entry; ours && (entry = readdir(entries));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        ours = is_own_file(entry->d_name) &&
               !fstatat(dirfd(entries), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) &&
               S_ISREG(status.st_mode);
        bundle->size += ours ? status.st_size : 0;
    }
    closedir(entries);
    return ours;
}

/* It loses its name first, so that no reader finds half a bundle. */
static void discard(int folder, const char *name)
{
    char hidden[64], path[128];
    snprintf(hidden, sizeof hidden, ".floodline-%016" PRIx64, fl_random());
    if (renameat(folder, name, folder, hidden))
        return;
    for (size_t i = 0; i < FL_COUNT(own_files); i++) {
        snprintf(path, sizeof path, "%s/%s", hidden, own_files[i]);
        unlinkat(folder, path, 0);
    }
    if (unlinkat(folder, hidden, AT_REMOVEDIR))
        renameat(folder, hidden, folder, name);
}

static int newest_first(const void *left, const void *right)
{
    const struct found *a = left, *b = right;
    return a->time != b->time ? (a->time < b->time ? 1 : -1) : strverscmp(b->name, a->name);
}

void fl_prune_oom_bundles(const char *folder, int64_t most_dumps, int64_t most_bytes)
{
    regex_t pattern;
    if (regcomp(&pattern, BUNDLE_NAME, REG_EXTENDED | REG_NOSUB))
        return;
    DIR *entries = opendir(folder);
    struct found *bundles = NULL;
    size_t count = 0, capacity = 0;
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        if (regexec(&pattern, entry->d_name, 0, NULL, 0) ||
            !FL_RESERVE(bundles, capacity, count + 1))
            continue;
        bundles[count] = (struct found){ 0 };
        snprintf(bundles[count].name, sizeof bundles->name, "%s", entry->d_name);
        count += measure(dirfd(entries), &bundles[count]);
    }
    if (count)
        qsort(bundles, count, sizeof *bundles, newest_first);
    int64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        total += bundles[i].size;
        if (i && ((most_dumps && (int64_t)i >= most_dumps) || (most_bytes && total > most_bytes)))
            discard(dirfd(entries), bundles[i].name);
    }
    free(bundles);
    if (entries)
        closedir(entries);
    regfree(&pattern);
}
