#include "recording/folder.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "recording/names.h"
#include "recording/quota.h"

enum {
    TAIL_RESERVE = 32 << 10,
    NAME_ATTEMPTS = 1000,
    MOST_NAMESAKES = 1 << 16,
    LAST_YEAR = 2200 - 1900, /* later ones overflow nanoseconds */
};

static void name_stream(struct fl_folder *folder, int attempt)
{
    char host[65] = "";
    gethostname(host, sizeof host - 1);
    for (char *c = host; *c; c++)
        if (!isalnum((unsigned char)*c) && (*c != '-' || c == host))
            *c = '_';
    int len =
        snprintf(folder->stream, sizeof folder->stream, "%s-%d", host[0] ? host : "host", getpid());
    if (attempt)
        snprintf(folder->stream + len, sizeof folder->stream - (size_t)len, "-%d", attempt);
}

/* Launches of several users may have one default name, in a project's directory or in /tmp. */
static bool is_anothers(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && status.st_uid != geteuid() &&
           (!S_ISDIR(status.st_mode) || access(path, W_OK | X_OK));
}

static int name_recording(const char *path, const struct fl_meeting *meeting,
                          struct fl_folder *folder)
{
    if (!path && meeting) {
        snprintf(folder->path, sizeof folder->path, "floodline-%s.flood", meeting->name);
        if (is_anothers(folder->path))
            snprintf(folder->path, sizeof folder->path, "floodline-%s-u%u.flood", meeting->name,
                     geteuid());
        return 0;
    }
    if (!path) {
        time_t now = time(NULL);
        struct tm local = { 0 };
        localtime_r(&now, &local);
        strftime(folder->path, sizeof folder->path, "floodline-%Y%m%d-%H%M%S.flood", &local);
        return 0;
    }
    size_t len = strlen(path);
    while (len > 1 && path[len - 1] == '/')
        len--;
    if (len >= sizeof folder->path)
        return -ENAMETOOLONG;
    memcpy(folder->path, path, len);
    return len ? 0 : -ENOENT;
}

/* Makes the recording's folder and its missing parents, noting the first that was missing. */
static int make_path(struct fl_folder *folder)
{
    char *path = folder->path;
    size_t len = strlen(path);
    for (size_t end = 1; end <= len; end++) {
        char next = path[end];
        if (next && next != '/')
            continue;
        path[end] = '\0';
        int result = mkdir(path, 0700) ? -errno : 0;
        bool exists = result && access(path, F_OK) == 0;
        path[end] = next;
        if (result && !exists && result != -EEXIST)
            return result;
        if (!result && !folder->made_from)
            folder->made_from = end;
    }
    return 0;
}

static void unmake_path(const struct fl_folder *folder)
{
    char path[sizeof folder->path];
    memcpy(path, folder->path, sizeof path);
    for (size_t end = strlen(path); folder->made_from && end >= folder->made_from; end--) {
        if (!path[end] || path[end] == '/') {
            path[end] = '\0';
            rmdir(path);
        }
    }
}

/* The Unix time that a run is named after, or 0. */
static int64_t time_of_run(const char *name)
{
    struct tm utc = { 0 };
    const char *rest = strptime(name, "%Y%m%d-%H%M%S-", &utc);
    if (!rest || strlen(rest) != 6 || rest[strspn(rest, "0123456789")] || utc.tm_year > LAST_YEAR)
        return 0;
    return timegm(&utc) * FL_SECOND + strtol(rest, NULL, 10) * FL_MICROSECOND;
}

/* The host that made an earlier run may have a clock that is ahead of ours. */
static int64_t after_every_run(int recording, int64_t now)
{
    DIR *listing = fl_list_folder(recording);
    if (!listing)
        return now;
    for (const struct dirent *entry; (entry = readdir(listing));)
        now = fl_max(now, time_of_run(entry->d_name) + FL_MICROSECOND);
    closedir(listing);
    return now;
}

int fl_folder_add_run(int recording, int64_t now, struct fl_folder *folder)
{
    now = after_every_run(recording, now);
    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++, now += FL_MICROSECOND) {
        time_t seconds = now / FL_SECOND;
        struct tm utc = { 0 };
        gmtime_r(&seconds, &utc);
        char *id = folder->run_id;
        size_t len = strftime(id, sizeof folder->run_id, "%Y%m%d-%H%M%S", &utc);
        snprintf(id + len, sizeof folder->run_id - len, "-%06d",
                 (int)(now % FL_SECOND / FL_MICROSECOND));
        if (mkdirat(recording, id, 0700) == 0) {
            folder->fd = openat(recording, id, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
            int result = folder->fd < 0 ? -errno : 0;
            if (result)
                unlinkat(recording, id, AT_REMOVEDIR);
            return result;
        }
        if (errno != EEXIST)
            return -errno;
    }
    return -EEXIST;
}

static int make_run(const struct fl_meeting *meeting, struct fl_folder *folder)
{
    int recording = open(folder->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (recording < 0)
        return -errno;
    int result = meeting ? fl_meeting_attend(meeting, recording, folder)
                         : fl_folder_add_run(recording, fl_read_clock(CLOCK_REALTIME), folder);
    close(recording);
    return result;
}

/* Zeros are written because not every filesystem can reserve space by other means. */
int fl_folder_reserve_tail(const struct fl_folder *folder, int64_t max_size)
{
    static const char zeros[FL_MIN_TAIL_SIZE];
    int64_t wanted = fl_max(FL_MIN_TAIL_SIZE, fl_min(TAIL_RESERVE, fl_quota_share(max_size)));
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < (rlim_t)wanted)
        wanted = (int64_t)limit.rlim_cur; /* a write beyond it would raise SIGXFSZ */
    if (wanted < FL_MIN_TAIL_SIZE)
        return -EFBIG;
    int fd = openat(folder->fd, fl_file_name(folder->stream, FL_FILE_TAIL, 0).text,
                    O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    int result = fl_write_all(fd, zeros, sizeof zeros);
    for (int64_t pieces = wanted / FL_MIN_TAIL_SIZE; !result && pieces > 1; pieces--)
        if (fl_write_all(fd, zeros, sizeof zeros))
            break;
    if (close(fd) && !result)
        result = -errno;
    return result;
}

static int cannot_record(const char *path, int result, struct fl_error *error)
{
    return fl_fail(error, result, "cannot record in '%.800s': %s", path,
                   result == -EFBIG ? "the limit on file size (ulimit -f) is too low"
                                    : strerror(-result));
}

/* Containers repeat host names and pids, and a stream that has ended leaves no tail to run into. */
static int claim_stream(const struct fl_folder *folder)
{
    char mark[sizeof folder->stream + sizeof ".stream"];
    snprintf(mark, sizeof mark, "%s.stream", folder->stream);
    return folder->seat < 0 ? 0 : fl_meeting_set_mark(folder, mark);
}

int fl_folder_add_stream(struct fl_folder *folder, int64_t max_size, struct fl_error *error)
{
    int result = -EEXIST;
    for (int attempt = 0; result == -EEXIST && attempt < MOST_NAMESAKES; attempt++) {
        name_stream(folder, attempt);
        result = claim_stream(folder);
    }
    if (result)
        folder->stream[0] = '\0';
    else
        result = fl_folder_reserve_tail(folder, max_size);
    return result ? cannot_record(folder->path, result, error) : 0;
}

int fl_folder_create(const char *path, int64_t max_size, struct fl_folder *folder,
                     struct fl_error *error)
{
    int result = fl_folder_join(path, NULL, folder, error);
    if (result)
        return result;
    result = fl_folder_add_stream(folder, max_size, error);
    if (result)
        fl_folder_discard(folder);
    return result;
}

int fl_folder_join(const char *path, const struct fl_meeting *meeting, struct fl_folder *folder,
                   struct fl_error *error)
{
    *folder = (struct fl_folder){ .fd = -1, .seat = -1 };
    int result = name_recording(path, meeting, folder);
    if (!result)
        result = make_path(folder);
    if (!result)
        result = make_run(meeting, folder);
    if (result) {
        fl_folder_discard(folder);
        return cannot_record(path ? path : folder->path, result, error);
    }
    struct statfs filesystem;
    folder->in_memory = fstatfs(folder->fd, &filesystem) == 0 &&
                        (filesystem.f_type == TMPFS_MAGIC || filesystem.f_type == RAMFS_MAGIC);
    return 0;
}

static void remove_run(const struct fl_folder *folder)
{
    DIR *listing = fl_list_folder(folder->fd);
    if (listing) {
        for (struct fl_file_id id; fl_next_stream_file(listing, &id);)
            if (strcmp(id.stream, folder->stream) == 0)
                unlinkat(folder->fd, fl_file_name(id.stream, id.kind, id.index).text, 0);
        closedir(listing);
    }
    char run[sizeof folder->run_id + 3];
    snprintf(run, sizeof run, "../%s", folder->run_id);
    unlinkat(folder->fd, run, AT_REMOVEDIR);
}

void fl_folder_note_outlived(const struct fl_folder *folder)
{
    int fd = openat(folder->fd, fl_outlived_name(folder->stream).text,
                    O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0)
        close(fd);
}

void fl_folder_discard(struct fl_folder *folder)
{
    if (folder->fd >= 0) {
        fl_meeting_leave(folder);
        remove_run(folder);
    }
    fl_close(&folder->fd);
    unmake_path(folder);
}
