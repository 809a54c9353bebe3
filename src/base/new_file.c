#include "base/new_file.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"

static const int endings[] = { SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGXCPU };
/* Changed only while those signals are held. */
static struct fl_new_file *drafts;
static volatile pid_t writer;

bool fl_is_stream(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

bool fl_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool is_dots(const char *name)
{
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

/* Allocates nothing, so that a signal handler may call it. */
static void remove_tree(int parent, const char *name) // NOLINT(misc-no-recursion)
{
    if (unlinkat(parent, name, 0) == 0)
        return;
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    _Alignas(struct dirent64) char entries[2048];
    for (long len; fd >= 0 && (len = syscall(SYS_getdents64, fd, entries, sizeof entries)) > 0;)
        for (long at = 0; at < len;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            if (!is_dots(entry->d_name))
                remove_tree(fd, entry->d_name);
            at += entry->d_reclen;
        }
    fl_close(&fd);
    unlinkat(parent, name, AT_REMOVEDIR);
}

void fl_remove_tree(const char *path)
{
    remove_tree(AT_FDCWD, path);
}

void fl_remove_drafts(void)
{
    if (writer && kill(writer, SIGKILL) == 0)
        waitpid(writer, NULL, 0);
    for (const struct fl_new_file *file = drafts; file; file = file->next)
        remove_tree(AT_FDCWD, file->draft.data);
}

static void remove_drafts_and_end(int number)
{
    fl_remove_drafts();
    signal(number, SIG_DFL);
    raise(number);
}

static sigset_t set_of_endings(void)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < FL_COUNT(endings); i++)
        sigaddset(&set, endings[i]);
    return set;
}

sigset_t fl_hold_endings(void)
{
    sigset_t set = set_of_endings(), before;
    pthread_sigmask(SIG_BLOCK, &set, &before);
    return before;
}

void fl_allow_endings(const sigset_t *before)
{
    pthread_sigmask(SIG_SETMASK, before, NULL);
}

void fl_new_file_set_writer(pid_t child)
{
    writer = child;
}

static void catch_endings(void)
{
    struct sigaction old,
        action = { .sa_handler = remove_drafts_and_end, .sa_mask = set_of_endings() };
    for (size_t i = 0; i < FL_COUNT(endings); i++)
        if (sigaction(endings[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(endings[i], &action, NULL);
    signal(SIGXFSZ, SIG_IGN); /* the write fails instead */
}

static mode_t mode_for(const char *path, bool folder)
{
    struct stat status;
    if (stat(path, &status) == 0)
        return status.st_mode & (folder ? 02777 : 0777);
    mode_t mask = umask(0);
    umask(mask);
    return (folder ? 0777 : 0666) & ~mask;
}

static int name_draft(struct fl_new_file *file, const char *path, bool folder)
{
    char *target = realpath(path, NULL);
    const char *name = target ? target : path;
    size_t len = strlen(name);
    while (folder && len > 1 && name[len - 1] == '/')
        len--;
    fl_buffer_append(&file->path, name, len);
    free(target);
    path = fl_buffer_text(&file->path);
    const char *slash = strrchr(path, '/');
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && folder != S_ISDIR(status.st_mode))
        return folder ? -ENOTDIR : -EISDIR;
    /* A folder's parent may be read-only, or another filesystem. */
    if (exists && folder)
        fl_buffer_printf(&file->draft, "%s/", path);
    else if (slash)
        fl_buffer_append(&file->draft, path, (size_t)(slash + 1 - path));
    fl_buffer_puts(&file->draft, ".floodline-XXXXXX");
    return file->path.failed || file->draft.failed ? -ENOMEM : 0;
}

static int make_draft(struct fl_new_file *file, const char *path, bool folder)
{
    int result = name_draft(file, path, folder);
    sigset_t before = fl_hold_endings();
    catch_endings();
    if (!result && folder)
        result = mkdtemp(file->draft.data) ? 0 : -errno;
    else if (!result)
        result = (file->fd = mkostemp(file->draft.data, O_CLOEXEC)) >= 0 ? 0 : -errno;
    if (result) {
        fl_buffer_clear(&file->draft);
    } else {
        struct stat status; /* a project's folder hands down its group; some have no modes */
        mode_t group = stat(file->draft.data, &status) ? 0 : status.st_mode & S_ISGID;
        chmod(file->draft.data, mode_for(file->path.data, folder) | group | (folder ? 0700 : 0));
        file->open = !folder;
        file->next = drafts;
        drafts = file;
    }
    fl_allow_endings(&before);
    return result;
}

int fl_make_folders(const char *path)
{
    char *copy = strdup(path);
    int result = copy ? 0 : -ENOMEM;
    for (size_t end = 0; !result && path[end]; copy[end] = path[end]) {
        end += 1 + strcspn(path + end + 1, "/");
        copy[end] = '\0';
        result = mkdir(copy, 0777) ? -errno : 0;
        if (result && fl_is_folder(copy))
            result = 0;
    }
    free(copy);
    return result == -EEXIST ? -ENOTDIR : result;
}

int fl_new_file_open(struct fl_new_file *file, const char *path)
{
    return make_draft(file, path, false);
}

int fl_new_folder_open(struct fl_new_file *folder, const char *path)
{
    return make_draft(folder, path, true);
}

int fl_scratch_folder_open(struct fl_new_file *folder, const char *parent)
{
    fl_buffer_printf(&folder->draft, "%s/floodline-XXXXXX", parent);
    sigset_t before = fl_hold_endings();
    catch_endings();
    int result = folder->draft.failed ? -ENOMEM : mkdtemp(folder->draft.data) ? 0 : -errno;
    if (result) {
        fl_buffer_clear(&folder->draft);
    } else {
        folder->next = drafts;
        drafts = folder;
    }
    fl_allow_endings(&before);
    return result;
}

int fl_new_file_close(struct fl_new_file *file)
{
    if (!file->open)
        return 0;
    file->open = false;
    /* A network filesystem reports a failed write as late as this. */
    return close(file->fd) && errno != EINTR ? -errno : 0;
}

/* Moves `from` to `to`, or its entries into `to` if both are folders. A trial moves nothing, and
 * finds what would fail halfway. */
// NOLINTNEXTLINE(misc-no-recursion)
static int merge(int from_parent, const char *from, int to_parent, const char *to, bool trial)
{
    struct stat old, new;
    bool exists = fstatat(to_parent, to, &old, 0) == 0;
    if (fstatat(from_parent, from, &new, 0))
        return -errno;
    if (exists && S_ISDIR(old.st_mode) != S_ISDIR(new.st_mode))
        return S_ISDIR(old.st_mode) ? -EISDIR : -ENOTDIR;
    if (exists && S_ISDIR(old.st_mode) && old.st_dev != new.st_dev)
        return -EXDEV;
    if (!exists || !S_ISDIR(old.st_mode)) {
        if (trial || renameat(from_parent, from, to_parent, to) == 0)
            return 0;
        if (errno != ENOTEMPTY && errno != EEXIST) /* else another program just made the folder */
            return -errno;
    }
    int target = openat(to_parent, to, O_PATH | O_DIRECTORY | O_CLOEXEC);
    DIR *entries =
        target < 0 || faccessat(to_parent, to, W_OK, 0) ? NULL : fl_open_entries(from_parent, from);
    int result = entries ? 0 : -errno;
    for (const struct dirent *entry; entries && !result && (entry = readdir(entries));)
        if (!is_dots(entry->d_name))
            result = merge(dirfd(entries), entry->d_name, target, entry->d_name, trial);
    if (entries)
        closedir(entries);
    fl_close(&target);
    return result;
}

void fl_new_folder_replace(struct fl_new_file *folder, const char *pattern)
{
    fl_buffer_append(&folder->replaced, pattern, strlen(pattern) + 1);
}

/* Appends the path of each file that is replaced by none, with its NUL. */
static void find_outdated(struct fl_new_file *folder, const char *pattern, struct fl_buffer *paths)
{
    struct fl_buffer text = { 0 };
    glob_t found = { 0 };
    for (const char *at = folder->path.data; *at; at++)
        fl_buffer_printf(&text, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
    fl_buffer_printf(&text, "/%s", pattern);
    if (!text.failed)
        glob(text.data, GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        fl_buffer_clear(&text);
        fl_buffer_printf(&text, "%s%s", folder->draft.data, path + folder->path.len);
        if (!text.failed && access(text.data, F_OK) != 0)
            fl_buffer_append(paths, path, strlen(path) + 1);
    }
    folder->replaced_count += found.gl_pathc;
    globfree(&found);
    fl_buffer_free(&text);
}

static void drop_draft(struct fl_new_file *file)
{
    sigset_t before = fl_hold_endings();
    if (file->draft.len)
        remove_tree(AT_FDCWD, file->draft.data);
    for (struct fl_new_file **link = &drafts; *link; link = &(*link)->next)
        if (*link == file) {
            *link = file->next;
            break;
        }
    fl_buffer_clear(&file->draft);
    fl_allow_endings(&before);
}

int fl_new_file_publish(struct fl_new_file *file)
{
    int result = fl_new_file_close(file);
    struct fl_buffer outdated = { 0 }, *patterns = &file->replaced;
    for (size_t at = 0; at < patterns->len; at += strlen(patterns->data + at) + 1)
        find_outdated(file, patterns->data + at, &outdated);
    sigset_t before = fl_hold_endings();
    for (int trial = 1; trial >= 0 && !result; trial--)
        result = merge(AT_FDCWD, file->draft.data, AT_FDCWD, file->path.data, trial);
    for (size_t at = 0; !result && at < outdated.len; at += strlen(outdated.data + at) + 1)
        unlink(outdated.data + at);
    if (!result)
        drop_draft(file);
    fl_allow_endings(&before);
    fl_buffer_free(&outdated);
    return result;
}

void fl_new_file_free(struct fl_new_file *file)
{
    fl_new_file_close(file);
    drop_draft(file);
    fl_buffer_free(&file->draft);
    fl_buffer_free(&file->path);
    fl_buffer_free(&file->replaced);
}
