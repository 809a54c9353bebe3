#include "sources/procfs.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
    PARENT = 4,
    FLAGS = 9,
    MINOR_FAULTS,
    CHILD_MINOR_FAULTS,
    MAJOR_FAULTS,
    CHILD_MAJOR_FAULTS,
    USER_TIME,
    SYSTEM_TIME,
    CHILD_USER_TIME,
    CHILD_SYSTEM_TIME,
    THREADS = 20,
    START_TIME = 22,
    VIRTUAL_SIZE,
    RSS,
    CODE_START = 26,
    CODE_END,
    STACK_START,
    PENDING_SIGNALS = 31,
    EXIT_SIGNAL = 38,
    EXIT_CODE = 52,
};
enum {
    PF_EXITING = 0x4,
    PF_FORKNOEXEC = 0x40,
    PF_SIGNALED = 0x400
};

int64_t fl_proc_number(const char *text)
{
    text += strspn(text, " \t");
    if (*text < '0' || *text > '9')
        return FL_UNKNOWN;
    int64_t value = 0;
    for (; *text >= '0' && *text <= '9'; text++)
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, *text - '0', &value))
            return FL_UNKNOWN;
    return value;
}

static const char *find_line(const char *text, const char *start)
{
    for (const char *at = text; (at = strstr(at, start)); at++)
        if (at == text || at[-1] == '\n')
            return at + strlen(start);
    return NULL;
}

/* No true figure is larger, and a few of them can be added up. */
static int64_t scaled(int64_t value, int64_t scale)
{
    return value < 0 || value > INT64_MAX / 4 / scale ? FL_UNKNOWN : value * scale;
}

int64_t fl_proc_field(const char *text, const char *key)
{
    const char *value = find_line(text, key);
    return value ? scaled(fl_proc_number(value), 1) : FL_UNKNOWN;
}

int64_t fl_proc_bytes(const char *text, const char *key)
{
    return scaled(fl_proc_field(text, key), FL_KIB);
}

int64_t fl_proc_stall(const char *text, const char *line)
{
    const char *start = find_line(text, line);
    const char *total = start ? strstr(start, "total=") : NULL;
    return total ? scaled(fl_proc_number(total + strlen("total=")), FL_MICROSECOND) : FL_UNKNOWN;
}

int64_t fl_page_size(void)
{
    return getpagesize();
}

int64_t fl_ticks_to_time(int64_t clock_ticks)
{
    int64_t time, tick = FL_SECOND / sysconf(_SC_CLK_TCK); /* all CPUs' idle time may be large */
    return clock_ticks < 0 || __builtin_mul_overflow(clock_ticks, tick, &time) ? FL_UNKNOWN : time;
}

bool fl_parse_stat(const char *text, struct fl_stat *stat)
{
    /* The name may itself hold spaces and brackets. */
    const char *open = strchr(text, '('), *close = strrchr(text, ')');
    if (!open || !close || close < open || close[1] != ' ' || !close[2])
        return false;
    int64_t field[EXIT_CODE + 1] = { 0 };
    const char *at = close + 3;
    int n = PARENT;
    for (; n <= EXIT_CODE && *at == ' '; n++) {
        bool negative = *++at == '-';
        uint64_t value = 0;
        for (at += negative; *at >= '0' && *at <= '9'; at++)
            value = value * 10 + (uint64_t)(*at - '0');
        field[n] = negative ? -1 : (int64_t)(value & (UINT64_MAX >> 4)); /* sums can't overflow */
    }
    if (n <= EXIT_SIGNAL)
        return false;
    *stat = (struct fl_stat){
        .state = close[2],
        .parent = (pid_t)field[PARENT],
        .zombie = close[2] == 'Z' || close[2] == 'X',
        .thread = field[EXIT_SIGNAL] < 0,
        .forked = field[FLAGS] & PF_FORKNOEXEC,
        .dying = (field[FLAGS] & PF_SIGNALED) || (field[PENDING_SIGNALS] & (1 << (SIGKILL - 1))),
        .exiting = field[FLAGS] & PF_EXITING,
        .wait_status = (int)field[EXIT_CODE],
        .minor_faults = field[MINOR_FAULTS],
        .major_faults = field[MAJOR_FAULTS],
        .child_faults = field[CHILD_MINOR_FAULTS] + field[CHILD_MAJOR_FAULTS],
        .cpu_user = fl_ticks_to_time(field[USER_TIME]),
        .cpu_system = fl_ticks_to_time(field[SYSTEM_TIME]),
        .child_cpu = fl_ticks_to_time(field[CHILD_USER_TIME] + field[CHILD_SYSTEM_TIME]),
        .threads = field[THREADS],
        .start_ticks = field[START_TIME],
        .virtual_size = field[VIRTUAL_SIZE],
        .rss_pages = field[RSS],
        .image = field[STACK_START] ? (uint64_t)(field[STACK_START] + field[CODE_END]) : 0,
    };
    memcpy(stat->comm, open + 1, (size_t)fl_min(close - open - 1, sizeof stat->comm - 1));
    return true;
}

bool fl_read_stat(pid_t pid, struct fl_stat *stat)
{
    char path[32], text[1024];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    return fl_read_small(AT_FDCWD, path, text, sizeof text) > 0 && fl_parse_stat(text, stat);
}

bool fl_parse_status(const char *text, struct fl_memory *memory)
{
    text = find_line(text, "VmSize:");
    if (!text || fl_proc_bytes(text, "VmRSS:") == FL_UNKNOWN)
        return false;
    *memory = (struct fl_memory){
        .anon = fl_proc_bytes(text, "RssAnon:"),
        .file = fl_proc_bytes(text, "RssFile:"),
        .shmem = fl_proc_bytes(text, "RssShmem:"),
        .swap = fl_proc_bytes(text, "VmSwap:"),
        .hwm = fl_proc_bytes(text, "VmHWM:"),
        .page_tables = fl_proc_bytes(text, "VmPTE:"),
    };
    if (memory->anon == FL_UNKNOWN) /* sandboxes such as gVisor don't split it */
        memory->anon = fl_proc_bytes(text, "VmRSS:");
    return true;
}

bool fl_parse_rollup(const char *text, const struct fl_memory *recent, struct fl_rollup *rollup)
{
    *rollup = (struct fl_rollup){
        .pss = fl_proc_bytes(text, "Pss:"),
        .pss_anon = fl_proc_bytes(text, "Pss_Anon:"),
        .pss_shmem = fl_proc_bytes(text, "Pss_Shmem:"),
        .pss_swap = fl_or(fl_proc_bytes(text, "SwapPss:"), 0),
        .private_dirty = fl_or(fl_proc_bytes(text, "Private_Dirty:"), 0),
        .anon = fl_proc_bytes(text, "Anonymous:"),
        .swap = fl_or(fl_proc_bytes(text, "Swap:"), 0),
    };
    if (rollup->pss == FL_UNKNOWN || rollup->anon == FL_UNKNOWN)
        return false;
    if (rollup->pss_anon == FL_UNKNOWN || rollup->pss_shmem == FL_UNKNOWN) {
        /* Files are clean and the rest is dirty; shared pages of each are divided alike. */
        int64_t shared_clean = fl_or(fl_proc_bytes(text, "Shared_Clean:"), 0);
        int64_t shared_dirty = fl_or(fl_proc_bytes(text, "Shared_Dirty:"), 0);
        int64_t private_clean = fl_or(fl_proc_bytes(text, "Private_Clean:"), 0);
        int64_t shares = fl_max(rollup->pss - private_clean - rollup->private_dirty, 0);
        double dirty_part = (double)shared_dirty / (double)fl_max(shared_clean + shared_dirty, 1);
        int64_t dirty = rollup->private_dirty + (int64_t)((double)shares * dirty_part);
        int64_t shmem = fl_or(recent->shmem, 0);
        rollup->pss_anon = fl_min(dirty, rollup->anon);
        rollup->pss_shmem = fl_min(dirty - rollup->pss_anon, shmem);
    }
    return true;
}

bool fl_procfs_is_ours(void)
{
    char target[32] = "";
    return readlink("/proc/self", target, sizeof target - 1) > 0 &&
           fl_proc_number(target) == getpid();
}
