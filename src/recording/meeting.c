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
#include "recording/dictionary.h"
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
    /* If all began at one seat, each would try those of all who came before it. */
    uint64_t anywhere = fl_hash_step((uint64_t)getpid(), (uint64_t)fl_now());
    int result = CLOSED;
    for (int64_t tried = 0; result == CLOSED && tried < (any ? meeting->seats : 1); tried++) {
        int64_t seat = any ? (int64_t)((anywhere / 2 + (uint64_t)tried) % (uint64_t)meeting->seats)
                           : meeting->seat;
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

/* -EAGAIN while its maker has yet to name the run, and -ENOENT if that failed or the run is gone.
 */
static int open_claimed(int recording, const char *claim, struct fl_folder *folder)
{
    char *id = folder->run_id;
    ssize_t len = exists(recording, CLAIMS, claim)
                      ? fl_read_small(recording, claim, id, sizeof folder->run_id)
                      : 0;
    if (len <= 0 || id[len - 1] != '\n')
        return -EAGAIN;
    id[len - 1] = '\0';
    if (len == 1 || id[strspn(id, "0123456789-")] || !exists(recording, ".", id))
        return -ENOENT;
    folder->fd = openat(recording, id, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return folder->fd < 0 ? -errno : 0;
}

/* -ENOENT also if its maker died before it could name the run. */
static int await_claimed(int recording, const char *claim, struct fl_folder *folder)
{
    int64_t deadline = fl_now() + NAMING_PATIENCE;
    bool dated = false;
    for (int64_t pause = FL_MILLISECOND;; pause = fl_min(2 * pause, LONGEST_PAUSE)) {
        int result = open_claimed(recording, claim, folder);
        if (result != -EAGAIN)
            return result;
        int64_t made = pause == LONGEST_PAUSE && !dated ? modified(recording, claim) : 0;
        if (made) { /* only once, as asking for the time is a write */
            int64_t age = filesystem_time(recording) - made;
            deadline = fl_min(deadline, fl_now() + NAMING_PATIENCE - age);
            dated = true;
        }
        if (fl_now() > deadline)
            return -ENOENT;
        fl_sleep(pause);
    }
}

/* A stream that was closed has no tail, and its last write is no sign of life. */
static bool was_written_after(int run, int64_t time)
{
    DIR *listing = fl_list_folder(run);
    if (!listing)
        return false;
    bool written = false;
    for (struct fl_file_id id; !written && fl_next_stream_file(listing, &id);)
        written = modified(run, fl_file_name(id.stream, id.kind, id.index).text) > time &&
                  modified(run, fl_file_name(id.stream, FL_FILE_TAIL, 0).text);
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

static bool has_successor(const struct fl_meeting *meeting, int recording, unsigned turn)
{
    return exists(recording, CLAIMS, claim_name(meeting, turn + 1).text);
}

static int join_run(const struct fl_meeting *meeting, int recording, unsigned turn,
                    struct fl_folder *folder)
{
    bool reusable = meeting->linger != FL_NEVER;
    if (reusable && has_successor(meeting, recording, turn))
        return CLOSED;
    int result = await_claimed(recording, claim_name(meeting, turn).text, folder);
    if (!result)
        result = reusable && is_over(meeting, recording, folder->fd) ? CLOSED
                                                                     : sit_down(meeting, folder);
    if (result)
        fl_close(&folder->fd);
    folder->joined = !result;
    return result == -ENOENT ? CLOSED : result; /* or the user has removed its seats */
}

/* Whether that run is surely closed to us, and so are all before it. */
static bool is_past(const struct fl_meeting *meeting, int recording, unsigned turn)
{
    if (meeting->linger != FL_NEVER)
        return has_successor(meeting, recording, turn);
    struct fl_folder run = { .fd = -1 };
    int result = open_claimed(recording, claim_name(meeting, turn).text, &run);
    bool sat = !result && exists(run.fd, TASKS, seat_name(meeting->seat, ENDED).text);
    fl_close(&run.fd);
    return sat || result == -ENOENT;
}

/* In ever longer strides, or a loop of short runs would pay for all the earlier ones each time. */
static unsigned skip_past(const struct fl_meeting *meeting, int recording, unsigned past)
{
    unsigned stride = 1;
    for (; is_past(meeting, recording, past + stride); stride *= 2)
        past += stride;
    while (stride /= 2)
        past += is_past(meeting, recording, past + stride) ? stride : 0;
    return past;
}

static bool had_one_task(const struct fl_meeting *meeting, int recording, unsigned turn)
{
    struct fl_folder run = { .fd = -1 };
    if (open_claimed(recording, claim_name(meeting, turn).text, &run))
        return false;
    struct fl_attendance attendance = fl_meeting_attendance(run.fd);
    close(run.fd);
    return !attendance.running && attendance.ended == 1;
}

int fl_meeting_attend(const struct fl_meeting *meeting, int recording, struct fl_folder *folder)
{
    if (mkdirat(recording, CLAIMS, 0700) && errno != EEXIST)
        return -errno;
    for (unsigned turn = 1;; turn = skip_past(meeting, recording, turn) + 1) {
        int claim = create(recording, claim_name(meeting, turn).text);
        if (claim >= 0) {
            int result = found_run(meeting, recording, claim, folder);
            folder->alone_before =
                !result && turn > 1 && had_one_task(meeting, recording, turn - 1);
            return result;
        }
        int result = claim == -EEXIST ? join_run(meeting, recording, turn, folder) : claim;
        if (result != CLOSED)
            return result;
    }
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
