#include "cli/watch_folder.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "base/new_file.h"
#include "base/random.h"
#include "base/text.h"
#include "recording/names.h"

enum {
    HOUR = 3600,
    LONGEST_KEPT = 7 * 24 * HOUR,
    MOST_KEPT = 16, /* of those that are older than an hour */
};

struct leftover {
    char name[NAME_MAX + 1];
    time_t changed;
};

/* With the host's name, as a lock on a folder is not seen from other hosts. */
static void name_prefix(struct fl_buffer *out)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    for (char *c = host; *c; c++)
        *c = isalnum((unsigned char)*c) ? *c : '_';
    fl_buffer_printf(out, "floodline-watch-%s-", host);
}

static bool is_usable(const char *folder)
{
    return folder && fl_is_folder(folder) && access(folder, W_OK | X_OK) == 0;
}

static bool is_in_memory(const char *folder)
{
    struct statfs filesystem;
    return statfs(folder, &filesystem) == 0 &&
           (filesystem.f_type == TMPFS_MAGIC || filesystem.f_type == RAMFS_MAGIC);
}

/* A file in memory counts against the job's limit. */
static const char *choose_parent(void)
{
    static const char *const usual[] = { "/tmp", "/var/tmp" };
    const char *chosen = getenv("TMPDIR");
    if (is_usable(chosen))
        return chosen;
    chosen = NULL;
    for (size_t i = 0; i < FL_COUNT(usual); i++)
        if (is_usable(usual[i]) && (!chosen || (is_in_memory(chosen) && !is_in_memory(usual[i]))))
            chosen = usual[i];
    return chosen ? chosen : ".";
}

bool fl_name_temporary_recording(char path[static PATH_MAX])
{
    const char *parent = choose_parent();
    struct fl_buffer prefix = { 0 };
    name_prefix(&prefix);
    snprintf(path, PATH_MAX, "%.3800s/%s%016" PRIx64 ".flood", parent, fl_buffer_text(&prefix),
             fl_random());
    fl_buffer_free(&prefix);
    return is_in_memory(parent);
}

/* Of its run, which gains a file every few minutes. 0 if it is in use, or not ours to remove. */
static time_t last_change(int parent, const char *name)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    bool left = fd >= 0 && !fstat(fd, &status) && status.st_uid == geteuid() &&
                !flock(fd, LOCK_EX | LOCK_NB);
    DIR *runs = left ? fl_list_folder(fd) : NULL;
    time_t changed = 0;
    for (const struct dirent *entry; runs && (entry = readdir(runs));)
        if (strcmp(entry->d_name, "..") != 0 &&
            !fstatat(fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW))
            changed = fl_max(changed, status.st_mtime);
    if (runs)
        closedir(runs);
    fl_close(&fd);
    return changed;
}

static int newest_first(const void *left, const void *right)
{
    const struct leftover *a = left, *b = right;
    return (a->changed < b->changed) - (a->changed > b->changed);
}

static void sweep(DIR *parent, const char *beside)
{
    struct fl_buffer text = { 0 };
    name_prefix(&text);
    struct leftover *found = NULL;
    size_t count = 0, capacity = 0;
    time_t now = time(NULL);
    for (const struct dirent *entry; !text.failed && (entry = readdir(parent));) {
        time_t changed = fl_starts_with(entry->d_name, text.data)
                             ? last_change(dirfd(parent), entry->d_name)
                             : 0;
        if (!changed || now - changed < HOUR || !FL_RESERVE(found, capacity, count + 1))
            continue;
        found[count].changed = changed;
        snprintf(found[count++].name, sizeof found->name, "%s", entry->d_name);
    }
    if (count)
        qsort(found, count, sizeof *found, newest_first);
    for (size_t i = 0; i < count; i++) {
        fl_buffer_clear(&text);
        fl_buffer_printf(&text, "%.*s/%s", (int)(strrchr(beside, '/') - beside), beside,
                         found[i].name);
        if (!text.failed && (i >= MOST_KEPT || now - found[i].changed > LONGEST_KEPT))
            fl_remove_tree(text.data);
    }
    free(found);
    fl_buffer_free(&text);
}

void fl_hold_temporary_recording(const char *path)
{
    int held = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (held < 0)
        return;
    flock(held, LOCK_SH);
    DIR *parent = fl_open_entries(held, "..");
    if (!parent)
        return;
    sweep(parent, path);
    closedir(parent);
}
