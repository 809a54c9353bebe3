#include "sources/other_clocks.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timex.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/filesystems.h"
#include "base/units.h"

#define KERNEL_TICK (10 * FL_MILLISECOND) /* files are dated by the latest */
#define LATE_TICK (50 * FL_MILLISECOND)
#define SURE_NTP (5 * FL_MILLISECOND) /* some daemons leave the estimate at 0 */
#define LAST_SECOND (INT64_C(1) << 32)

enum {
    TOUCHES = 3
};

static const struct fl_clock_error no_reading = { FL_UNKNOWN, FL_UNKNOWN };

/* No caller can choose the time of change. statx asks the server, where fstat may use a cache. */
static int64_t touch(int folder)
{
    struct statx fresh;
    struct stat status;
    if (futimens(folder,
                 (struct timespec[]){ { .tv_nsec = UTIME_NOW }, { .tv_nsec = UTIME_OMIT } }))
        return FL_UNKNOWN;
    if (syscall(SYS_statx, folder, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_CTIME, &fresh) ==
        0)
        status.st_ctim = (struct timespec){ fresh.stx_ctime.tv_sec, fresh.stx_ctime.tv_nsec };
    else if (fstat(folder, &status))
        return FL_UNKNOWN;
    bool sane = status.st_ctim.tv_sec > 0 && status.st_ctim.tv_sec < LAST_SECOND;
    return sane ? status.st_ctim.tv_sec * FL_SECOND + status.st_ctim.tv_nsec : FL_UNKNOWN;
}

/* Another host may touch the folder between our two calls, but that too is between our readings. */
struct fl_clock_error fl_file_server_error(int folder, bool *server_time)
{
    struct statfs filesystem;
    if (fstatfs(folder, &filesystem) ||
        fl_filesystem_kind(&filesystem) == FL_FILESYSTEM_CLIENT_DATED)
        return no_reading;
    int64_t least = INT64_MIN, most = INT64_MAX;
    bool coarse = true;
    for (int i = 0; i < TOUCHES; i++) {
        int64_t before = fl_read_clock(CLOCK_REALTIME), stamp = touch(folder);
        int64_t after = fl_read_clock(CLOCK_REALTIME);
        if (stamp == FL_UNKNOWN || after < before)
            return no_reading;
        least = fl_max(least, before - stamp);
        most = fl_min(most, after - stamp);
        coarse &= stamp % FL_SECOND == 0;
    }
    least -= coarse ? FL_SECOND + KERNEL_TICK : KERNEL_TICK;
    bool differs = least > LATE_TICK || most < -LATE_TICK;
    /* Agreement to a whole second is less than was believed anyway. */
    if (least > most || (coarse && !differs))
        return no_reading;
    *server_time |= differs || fl_filesystem_kind(&filesystem) == FL_FILESYSTEM_SERVER_DATED;
    return (struct fl_clock_error){ least + (most - least) / 2, (most - least) / 2 };
}

struct fl_clock_error fl_ntp_error(void)
{
    /* Filters count even reading this as setting the clock, and some kill for it. */
    struct timex state = { 0 };
    if (prctl(PR_GET_SECCOMP) > 0 || adjtimex(&state) < 0 || (state.status & STA_UNSYNC))
        return no_reading;
    int64_t pending = state.offset * (state.status & STA_NANO ? 1 : FL_MICROSECOND);
    return (struct fl_clock_error){ 0, fl_max(state.esterror * FL_MICROSECOND + llabs(pending),
                                              SURE_NTP) };
}
