#include "launch/spool_rescue.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "launch/helper.h"

#define RESCUE_PATIENCE (10 * FL_SECOND)
#define LOCK_PAUSE (20 * FL_MILLISECOND)

static bool rescue_is_over(const struct fl_supervisor *supervisor)
{
    return !supervisor->reporter;
}

/* A recorder or receiver that is just leaving still holds its streams. */
static int rescue(const char *path, const struct fl_folder *shared)
{
    for (int64_t deadline = fl_now() + RESCUE_PATIENCE; fl_now() < deadline;) {
        int result = fl_spool_folder_rescue(path, shared);
        struct fl_folder spool;
        fl_spool_folder_find(path, shared, &spool);
        bool held = shared->seat < 0 ? fl_spool_folder_count(&spool) > 0
                                     : fl_spool_folder_holds(&spool, shared->stream);
        fl_close(&spool.fd);
        if (result || !held)
            return result;
        fl_sleep(LOCK_PAUSE);
    }
    return -ETIMEDOUT;
}

/* Many hosts' streams take long, so patience lasts while they get fewer. */
static bool await_rescue(struct fl_supervisor *supervisor, const struct fl_folder *spool)
{
    for (size_t before = SIZE_MAX, left; (left = fl_spool_folder_count(spool)) < before;
         before = left)
        if (fl_events_await(supervisor, rescue_is_over, RESCUE_PATIENCE))
            return true;
    return false;
}

static int rescue_in_helper(struct fl_supervisor *supervisor, const struct fl_folder *spool)
{
    atomic_int *outcome =
        mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (outcome == MAP_FAILED)
        return -errno;
    *outcome = -ETIMEDOUT;
    pid_t pid =
        fl_helper_fork(supervisor->helpers, &(struct fl_helper){ .name = "fl-shipper",
                                                                 .keep = &supervisor->folder.fd,
                                                                 .keep_count = 1 });
    if (pid == 0) {
        *outcome = rescue(supervisor->launch->spool.path, &supervisor->folder);
        _exit(0);
    }
    supervisor->reporter = pid > 0 ? pid : 0;
    if (pid > 0 && !await_rescue(supervisor, spool))
        kill(pid, SIGKILL);
    supervisor->reporter = 0;
    int result = pid < 0 ? pid : *outcome;
    munmap(outcome, sizeof *outcome);
    return result;
}

bool fl_rescue_spool(struct fl_supervisor *supervisor)
{
    struct fl_folder spool = { .fd = -1 }, *shared = &supervisor->folder;
    if (supervisor->launch->spool.path && !supervisor->recorder.others_remain)
        fl_spool_folder_find(supervisor->launch->spool.path, shared, &spool);
    int result = spool.fd < 0 ? 0 : rescue_in_helper(supervisor, &spool);
    if (result)
        fl_warn(supervisor->helpers,
                "cannot ship the recording to %s: %s; this host's is left in %s", shared->path,
                result == -ETIMEDOUT ? "it takes too long" : strerror(-result), spool.path);
    if (result && shared->seat < 0 && fl_spool_folder_holds(&spool, shared->stream)) {
        *shared = spool;
        return true;
    }
    fl_close(&spool.fd);
    return result != -ETIMEDOUT;
}
