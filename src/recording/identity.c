#include "recording/identity.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"

enum {
    STATE_FIELD = 3,
    START_FIELD = 22,
    REMOTE_SILENCE_S = 60,
    LOCAL_SILENCE_S = 2,
    WATCH_MS = 600,
    WATCH_STEP_MS = 20,
};

/* The start time in a /proc stat file; 0 if the process is gone or a zombie. */
static uint64_t start_ticks(const char *path)
{
    char text[1024];
    fl_read_small(AT_FDCWD, path, text, sizeof text);
    const char *name_end = strrchr(text, ')');
    if (!name_end || !name_end[1] || name_end[2] == 'Z' || name_end[2] == 'X')
        return 0;
    const char *space = name_end + 1;
    for (int field = STATE_FIELD; space && field < START_FIELD; field++)
        space = strchr(space + 1, ' ');
    return space ? strtoull(space, NULL, 10) : 0;
}

/* False when /proc was mounted for another pid namespace, where our pids mean other processes. */
static bool proc_is_ours(void)
{
    char link[32] = "";
    return readlink("/proc/self", link, sizeof link - 1) > 0 && strtol(link, NULL, 10) == getpid();
}

void fl_identity_of_self(struct fl_identity *identity)
{
    *identity = (struct fl_identity){ .pid = (uint64_t)getpid(),
                                      .start_ticks = start_ticks("/proc/self/stat") };
    struct stat status;
    if (stat("/proc/self/ns/pid", &status) == 0)
        identity->pid_namespace = status.st_ino;
    char *boot_id = identity->boot_id;
    fl_read_small(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot_id, sizeof identity->boot_id);
    boot_id[strcspn(boot_id, "\n")] = '\0';
}

static bool process_lives(const struct fl_identity *recorder)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%" PRIu64 "/stat", recorder->pid);
    return start_ticks(path) == recorder->start_ticks;
}

static bool changes_soon(int folder, const char *name, struct timespec modified)
{
    for (int waited = 0; waited < WATCH_MS; waited += WATCH_STEP_MS) {
        struct timespec pause = fl_timespec(WATCH_STEP_MS * FL_MILLISECOND);
        nanosleep(&pause, NULL);
        struct stat status;
        if (fstatat(folder, name, &status, 0))
            return false;
        if (status.st_mtim.tv_sec != modified.tv_sec || status.st_mtim.tv_nsec != modified.tv_nsec)
            return true;
    }
    return false;
}

bool fl_identity_writing(const struct fl_identity *recorder, int folder, const char *tail)
{
    struct fl_identity self;
    fl_identity_of_self(&self);
    bool same_boot = strcmp(self.boot_id, recorder->boot_id) == 0;
    if (same_boot && recorder->start_ticks && self.pid_namespace == recorder->pid_namespace &&
        proc_is_ours())
        return process_lives(recorder);
    struct stat status;
    if (fstatat(folder, tail, &status, 0))
        return false;
    if (recorder->shipped_every_s)
        return status.st_mtime > time(NULL) - REMOTE_SILENCE_S - recorder->shipped_every_s;
    /* With no boot id to go by, only a change is evidence. */
    if (!same_boot && recorder->boot_id[0])
        return status.st_mtime > time(NULL) - REMOTE_SILENCE_S;
    return status.st_mtime >= time(NULL) - LOCAL_SILENCE_S &&
           changes_soon(folder, tail, status.st_mtim);
}
