#include "recording/meeting.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"
#include "recording/folder.h"
#include "recording/names.h"

#define CLAIMS ".launches"
#define TASKS "tasks"
#define RUNNING ".running"
#define ENDED ".ended"
/* For the task that claimed a launch to name its run. */
#define NAMING_PATIENCE (10 * FL_SECOND)
#define LONGEST_PAUSE (100 * FL_MILLISECOND)
/* Seats that were never left belong to the dead after this. NFS holds writes back for 30 s. */
#define LONGEST_SILENCE (90 * FL_SECOND)
#define TOLERATED_SKEW (2 * FL_SECOND)
/* A run cannot be joined, and the next is to be tried. */
#define CLOSED 1

struct name {
    char text[160];
};

static struct name claim_name(const struct fl_meeting *meeting, unsigned turn)
{
    struct name name;
    snprintf(name.text, sizeof name.text, CLAIMS "/%016" PRIx64 "-%u", meeting->key, turn);
    return name;
}

static struct name seat_name(int64_t seat, const char *state)
{
    struct name name;
    snprintf(name.text, sizeof name.text, TASKS "/%" PRId64 "%s", seat, state);
    return name;
}

static int create(int folder, const char *name)
{
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 ? -errno : fd;
}

/* Opening a folder makes NFS forget which names it had found missing there. */
static bool exists(int parent, const char *folder, const char *path)
{
    int fd = openat(parent, folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    fl_close(&fd);
    return faccessat(parent, path, F_OK, 0) == 0;
}

/* On the filesystem's clock, which all hosts share. 0 if there is no such file. */
static int64_t modified(int folder, const char *name)
{
    struct stat status;
    if (fstatat(folder, name, &status, 0))
        return 0;
    return status.st_mtim.tv_sec * FL_SECOND + status.st_mtim.tv_nsec;
}

/* Not through the C library, where a library that shifts this host's clock would put in its time.
 */
static int64_t touch(int folder, const char *name)
{
    syscall(SYS_utimensat, folder, name, NULL, 0);
    return modified(folder, name);
}

static int64_t filesystem_time(int recording)
{
    return touch(recording, CLAIMS);
}

static int take_seat(int run, int64_t seat)
{
    int fd = create(run, seat_name(seat, RUNNING).text);
    if (fd < 0)
        return fd == -EEXIST ? CLOSED : fd;
    close(fd);
    if (!exists(run, TASKS, seat_name(seat, ENDED).text))
        return 0;
    unlinkat(run, seat_name(seat, RUNNING).text, 0);
    return CLOSED;
}

static int sit_down(const struct fl_meeting *meeting, struct fl_folder *folder)
{
    bool any = meeting->seat == FL_ANY_SEAT;
    int64_t last = any ? meeting->seats - 1 : meeting->seat;
    int result = CLOSED;
    for (int64_t seat = any ? 0 : last; result == CLOSED && seat <= last; seat++) {
        result = take_seat(folder->fd, seat);
        if (!result)
            folder->seat = seat;
    }
    return result;
}

/* The run's name is published last, so that whoever reads it finds the run ready. */
static int found_run(const struct fl_meeting *meeting, int recording, int claim,
                     struct fl_folder *folder)
{
    int64_t ours = fl_read_clock(CLOCK_REALTIME), common = filesystem_time(recording);
    bool skewed = common && llabs(ours - common) > TOLERATED_SKEW;
    int result = fl_folder_add_run(recording, skewed ? common : ours, folder);
    if (!result && mkdirat(folder->fd, TASKS, 0700) && errno != EEXIST)
        result = -errno;
    if (!result)
        result = sit_down(meeting, folder);
    char line[sizeof folder->run_id + 1];
    snprintf(line, sizeof line, "%s\n", result ? "" : folder->run_id);
    int written = fl_write_all(claim, line, strlen(line));
    if (close(claim) && !written)
        written = -errno;
    if (result)
        return result == CLOSED ? -EEXIST : result;
    return written;
}

/* False if its maker failed, or died before it could name the run. */
static bool read_claim(int recording, const char *claim, struct fl_folder *folder)
{
    int64_t deadline = fl_now() + NAMING_PATIENCE;
    for (int64_t pause = FL_MILLISECOND;; pause = fl_min(2 * pause, LONGEST_PAUSE)) {
        char *id = folder->run_id;
        ssize_t len = exists(recording, CLAIMS, claim)
                          ? fl_read_small(recording, claim, id, sizeof folder->run_id)
                          : 0;
        if (len > 0 && id[len - 1] == '\n') {
            id[len - 1] = '\0';
            return len > 1 && !id[strspn(id, "0123456789-")];
        }
        int64_t made = modified(recording, claim);
        if (fl_now() > deadline ||
            (pause == LONGEST_PAUSE && made && filesystem_time(recording) - made > NAMING_PATIENCE))
            return false;
        const struct timespec rest = fl_timespec(pause);
        nanosleep(&rest, NULL);
    }
}

static bool was_written_after(int run, int64_t time)
{
    DIR *listing = fl_list_folder(run);
    if (!listing)
        return false;
    bool written = false;
    for (struct fl_file_id id; !written && fl_next_stream_file(listing, &id);)
        written = modified(run, fl_file_name(id.stream, id.kind, id.index).text) > time;
    closedir(listing);
    return written;
}

/* Whether the run is that of an earlier launch with the same key. */
static bool is_over(const struct fl_meeting *meeting, int recording, int run)
{
    int64_t latest = modified(run, TASKS), now = filesystem_time(recording);
    if (!fl_meeting_attendance(run).running)
        return now - latest >= meeting->linger;
    int64_t recent = now - fl_max(meeting->linger, LONGEST_SILENCE);
    return latest < recent && !was_written_after(run, recent);
}

static int join_run(const struct fl_meeting *meeting, int recording, unsigned turn,
                    struct fl_folder *folder)
{
    bool reusable = meeting->linger != FL_NEVER;
    if (reusable && exists(recording, CLAIMS, claim_name(meeting, turn + 1).text))
        return CLOSED;
    if (!read_claim(recording, claim_name(meeting, turn).text, folder) ||
        !exists(recording, ".", folder->run_id))
        return CLOSED;
    folder->fd = openat(recording, folder->run_id, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder->fd < 0)
        return -errno;
    bool over = reusable && is_over(meeting, recording, folder->fd);
    int result = over ? CLOSED : sit_down(meeting, folder);
    if (result)
        fl_close(&folder->fd);
    folder->joined = !result;
    return result == -ENOENT ? CLOSED : result; /* the user has removed its seats */
}

int fl_meeting_attend(const struct fl_meeting *meeting, int recording, struct fl_folder *folder)
{
    if (mkdirat(recording, CLAIMS, 0700) && errno != EEXIST)
        return -errno;
    int result = CLOSED;
    for (unsigned turn = 1; result == CLOSED; turn++) {
        int claim = create(recording, claim_name(meeting, turn).text);
        if (claim >= 0)
            return found_run(meeting, recording, claim, folder);
        result = claim == -EEXIST ? join_run(meeting, recording, turn, folder) : claim;
    }
    return result;
}

void fl_meeting_leave(const struct fl_folder *folder)
{
    if (folder->seat >= 0)
        renameat(folder->fd, seat_name(folder->seat, RUNNING).text, folder->fd,
                 seat_name(folder->seat, ENDED).text);
}

struct fl_attendance fl_meeting_attendance(int run)
{
    struct fl_attendance attendance = { 0 };
    DIR *listing = fl_open_entries(run, TASKS);
    if (!listing)
        return attendance;
    for (const struct dirent *entry; !attendance.running && (entry = readdir(listing));) {
        const char *state = strchrnul(entry->d_name, '.');
        attendance.running = strcmp(state, RUNNING) == 0;
        attendance.ended += strcmp(state, ENDED) == 0;
    }
    closedir(listing);
    return attendance;
}

static struct name mark_name(const char *mark)
{
    struct name name;
    snprintf(name.text, sizeof name.text, TASKS "/%s", mark);
    return name;
}

int fl_meeting_set_mark(const struct fl_folder *folder, const char *name)
{
    int fd = create(folder->fd, mark_name(name).text);
    if (fd < 0)
        return fd;
    close(fd);
    return 0;
}

bool fl_meeting_has_mark(const struct fl_folder *folder, const char *name)
{
    return exists(folder->fd, TASKS, mark_name(name).text);
}

int64_t fl_meeting_mark_age(const struct fl_folder *folder, const char *name)
{
    return fl_max(0, fl_meeting_time(folder) - modified(folder->fd, mark_name(name).text));
}

int64_t fl_meeting_time(const struct fl_folder *folder)
{
    return touch(folder->fd, TASKS);
}

bool fl_meeting_has_pulse(const struct fl_folder *folder, int64_t since)
{
    struct statfs filesystem;
    bool delayed = fstatfs(folder->fd, &filesystem) == 0 && filesystem.f_type == NFS_SUPER_MAGIC;
    return was_written_after(folder->fd, delayed ? since - LONGEST_SILENCE : since);
}
