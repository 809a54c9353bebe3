#include "views/capabilities.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "sources/cgroup.h"
#include "sources/environment.h"
#include "sources/host.h"
#include "sources/kernel_log.h"
#include "sources/pagemap.h"
#include "sources/process.h"
#include "sources/remote_space.h"
#include "symbols/lines.h"
#include "views/screen.h"

enum {
    SUBJECT_COLUMNS = 16,
    GRADE_COLUMNS = 8,
    DETAIL_COLUMN = 2 + SUBJECT_COLUMNS + GRADE_COLUMNS,
};

#define YES "yes"
#define PARTLY "partly"
#define NO "no"
#define FACT ""

struct report {
    struct fl_buffer *out;
    size_t width;
    struct fl_host_load load;
    struct fl_host_memory memory;
    struct fl_host_counters counters;
};

__attribute__((format(printf, 4, 5))) static void item(struct report *report, const char *subject,
                                                       const char *grade, const char *format, ...)
{
    char detail[PATH_MAX + 256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    fl_buffer_printf(report->out, "  %-*s%-*s", SUBJECT_COLUMNS, subject, GRADE_COLUMNS, grade);
    fl_wrap(report->out, detail, DETAIL_COLUMN, report->width);
}

static void report_machine(struct report *report)
{
    struct utsname system;
    if (uname(&system) == 0)
        item(report, "kernel", FACT, "%s %s on %s", system.sysname, system.release, system.machine);
    item(report, "RAM", FACT, "%s, %s available", fl_size(report->memory.total).text,
         fl_size(report->memory.available).text);
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_COUNT(&allowed) < online)
        item(report, "CPUs", FACT, "%ld, of which %d may be used here", online,
             CPU_COUNT(&allowed));
    else
        item(report, "CPUs", FACT, "%ld", online);

    if (report->load.memory_stall != FL_UNKNOWN)
        item(report, "pressure", YES, "time stalled on CPU, memory and I/O");
    else
        item(report, "pressure", NO,
             "/proc/pressure cannot be read (it needs Linux 4.20, and on some kernels psi=1 at "
             "boot), so time stalled on memory is not recorded");
    if (report->memory.shm_size != FL_UNKNOWN)
        item(report, "/dev/shm", YES, "%s used of %s", fl_size(report->memory.shm_used).text,
             fl_size(report->memory.shm_size).text);
    else
        item(report, "/dev/shm", NO, "not mounted, so its filling up is not recorded");
    item(report, "GPUs", NO, "not recorded by this version");
}

static void report_procfs(struct report *report)
{
    struct statfs mount;
    struct fl_stat first;
    if (statfs("/proc", &mount) || mount.f_type != PROC_SUPER_MAGIC)
        item(report, "/proc", NO, "not mounted, so no process can be measured");
    else if (!fl_procfs_is_ours())
        item(report, "/proc", NO,
             "it belongs to another pid namespace, so no process can be measured; mount a new one "
             "(unshare --mount-proc)");
    else if (!fl_read_stat(1, &first))
        item(report, "/proc", PARTLY,
             "hidepid hides other users' processes, so parts of a job that change user (sudo, "
             "setuid programs) are missed");
    else
        item(report, "/proc", YES, "memory, CPU, faults and threads of each process");
}

static void report_pss(struct report *report)
{
    char rollup[4096];
    ssize_t len = fl_read_small(AT_FDCWD, "/proc/self/smaps_rollup", rollup, sizeof rollup);
    if (len < 0)
        item(report, "PSS", NO,
             "smaps_rollup cannot be read (%s), so pages that processes share may be counted more "
             "than once",
             strerror((int)-len));
    else if (fl_proc_bytes(rollup, "Pss_Anon:") == FL_UNKNOWN)
        item(report, "PSS", PARTLY,
             "Pss_Anon needs Linux 5.3, so the split between a job's own pages and its files is "
             "an estimate");
    else
        item(report, "PSS", YES, "shared pages are counted once");
}

static void report_io(struct report *report)
{
    char counters[512];
    ssize_t len = fl_read_small(AT_FDCWD, "/proc/self/io", counters, sizeof counters);
    if (len < 0)
        item(report, "I/O counters", NO,
             "/proc/PID/io cannot be read (%s), so bytes read and written are unknown",
             strerror((int)-len));
    else
        item(report, "I/O counters", YES, "bytes read and written by each process");
}

/* Watches a child end and be reaped, as the recorder watches a job's descendants. */
static void report_exit_status(struct report *report)
{
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    struct fl_process process = { 0 };
    struct fl_stat stat;
    int result = child < 0 ? -errno : -ESRCH, status;
    if (child > 0 && fl_procfs_is_ours())
        result = fl_process_open(&process, child, &stat);
    if (child > 0)
        waitpid(child, NULL, 0);
    if (result) {
        item(report, "exit status", PARTLY,
             "a child could not be watched (%s), so only the command's own status is known",
             strerror(-result));
        return;
    }
    if (fl_process_reaped_status(&process, &status))
        item(report, "exit status", YES, "of every process, whoever reaps it");
    else if (process.pidfd >= 0)
        item(report, "exit status", PARTLY,
             "sure for the command and its orphans; a descendant that its parent reaps at once may "
             "be missed (PIDFD_INFO_EXIT needs Linux 6.15)");
    else
        item(report, "exit status", PARTLY,
             "sure for the command and its orphans, but mostly unknown for other descendants "
             "(pidfd_open needs Linux 5.3, and a sandbox that allows it)");
    fl_process_close(&process);
}

static void report_stacks(struct report *report)
{
    enum fl_inspection allowed = fl_try_inspection();
    int64_t scope = fl_ptrace_scope();
    if (allowed != FL_MAY_NOT_INSPECT)
        item(report, "Python stacks", YES, "of all your processes, without pausing them");
    else
        item(report, "Python stacks", PARTLY,
             "only of processes that load the probe, so not with attach or --outside%s",
             scope > 0 ? " (kernel.yama.ptrace_scope is not 0)" : "");
    if (allowed == FL_MAY_TRACE)
        item(report, "native stacks", YES, "of all threads, with --pstack");
    else if (allowed == FL_MAY_READ)
        item(report, "native stacks", PARTLY,
             "only of threads that wait: ptrace is denied, so --pstack cannot pause the others");
    else if (scope == 1)
        item(report, "native stacks", PARTLY,
             "only in 'floodline run', not 'attach' (kernel.yama.ptrace_scope is 1)");
    else
        item(report, "native stacks", NO, "ptrace is denied; a crash's own stack is still caught");
}

static void report_processes(struct report *report)
{
    report_procfs(report);
    report_pss(report);
    report_io(report);
    /* If SIGCHLD is ignored, the child is gone before it can be watched. */
    sighandler_t inherited = signal(SIGCHLD, SIG_DFL);
    report_exit_status(report);
    report_stacks(report);
    signal(SIGCHLD, inherited);
}

/* NULL, or why our memory cgroup can't be found. */
static const char *find_cgroup(struct fl_cgroup_place *place)
{
    char membership[16384], line[PATH_MAX];
    if (fl_read_small(AT_FDCWD, "/proc/self/cgroup", membership, sizeof membership) < 0)
        return "/proc/self/cgroup cannot be read";
    if (!fl_cgroup_memory_line(membership, line, sizeof line))
        return "this process is in no memory cgroup";
    return fl_cgroup_locate_here(line, place) ? NULL : "our memory cgroup is not mounted here";
}

static void report_level(struct report *report, const struct fl_cgroup_place *place)
{
    const char *name = place->folder[place->mount_len] ? strrchr(place->folder, '/') : "the top";
    struct fl_cgroup cgroup;
    if (!fl_cgroup_open(&cgroup, place)) {
        item(report, "  level", FACT, "%s: no memory figures", name);
        return;
    }
    int64_t limit = fl_cgroup_limit(&cgroup);
    item(report, "  level", FACT, "%s: %s%s, %s in use", name, limit < 0 ? "no limit" : "limit ",
         limit < 0 ? "" : fl_size(limit).text, fl_size(fl_cgroup_usage(&cgroup)).text);
    fl_cgroup_close(&cgroup);
}

/* Reads the nearest level, from `place` up, that has a memory controller. */
static int64_t read_nearest(struct fl_cgroup_place place, int64_t (*take)(const struct fl_cgroup *))
{
    struct fl_cgroup cgroup;
    while (!fl_cgroup_open(&cgroup, &place))
        if (!fl_cgroup_ascend(&place))
            return FL_UNKNOWN;
    int64_t value = take(&cgroup);
    fl_cgroup_close(&cgroup);
    return value;
}

static void report_cgroup(struct report *report)
{
    struct fl_cgroup_place place;
    const char *why_not = find_cgroup(&place);
    if (!why_not && read_nearest(place, fl_cgroup_usage) == FL_UNKNOWN)
        why_not = "no level of our cgroup has a memory controller that can be read";
    if (why_not) {
        item(report, "cgroup", NO, "%s, so its limit and its OOM kills cannot be seen", why_not);
        return;
    }
    item(report, "cgroup", YES, "version %d, %s", place.version, place.folder);
    struct fl_cgroup_place level = place;
    do
        report_level(report, &level);
    while (fl_cgroup_ascend(&level));

    int64_t kills = read_nearest(place, fl_cgroup_oom_kills);
    if (kills != FL_UNKNOWN)
        item(report, "cgroup kills", YES, "%" PRId64 " so far; this counter proves an OOM kill",
             kills);
    else
        item(report, "cgroup kills", NO,
             "it has no oom_kill counter, so an OOM kill needs other evidence");
    int64_t peak = read_nearest(place, fl_cgroup_peak);
    if (peak != FL_UNKNOWN)
        item(report, "cgroup peak", YES, "%s so far, with page cache", fl_size(peak).text);
    else
        item(report, "cgroup peak", NO,
             "memory.peak needs Linux 5.19, so spikes between samples are known only from each "
             "process's high-water mark");
}

static void report_scheduler(struct report *report)
{
    struct fl_scheduler scheduler = fl_environment_scheduler(environ);
    if (!scheduler.name)
        item(report, "scheduler", FACT, "none in the environment");
    else if (scheduler.memory_limit == FL_UNKNOWN)
        item(report, "scheduler", PARTLY,
             "%s states no memory limit, so only a cgroup's limit can be known", scheduler.name);
    else
        item(report, "scheduler", YES, "%s grants %s (%s)", scheduler.name,
             fl_size(scheduler.memory_limit).text, scheduler.memory_variable);
}

static const char *why_no_kernel_log(int error)
{
    char restricted[16];
    if (error == EXDEV)
        return "its pids are not those of this pid namespace";
    if (error == ENOENT)
        return "there is no /dev/kmsg";
    if (fl_read_small(AT_FDCWD, "/proc/sys/kernel/dmesg_restrict", restricted, sizeof restricted) >
            0 &&
        restricted[0] == '1')
        return "kernel.dmesg_restrict is 1, which keeps it for administrators";
    return "/dev/kmsg may not be read";
}

static void report_limits(struct report *report)
{
    report_cgroup(report);
    report_scheduler(report);
    if (report->counters.oom_kills != FL_UNKNOWN)
        item(report, "host kills", YES, "%" PRId64 " since boot, of any job",
             report->counters.oom_kills);
    else
        item(report, "host kills", NO,
             "/proc/vmstat shows no oom_kill, so a kill outside a visible cgroup is not counted");
    int log = fl_kernel_log_open();
    if (log >= 0)
        item(report, "kernel log", YES, "it names the victim of an OOM kill");
    else
        item(report, "kernel log", NO,
             "%s; the victim of an OOM kill is found from the counters and from who died",
             why_no_kernel_log(-log));
    fl_close(&log);
}

static void report_symbols(struct report *report, const char *package)
{
    if (fl_libdw_load(package))
        item(report, "native lines", YES, "libdw reads them from programs built with -g");
    else if (fl_has_addr2line())
        item(report, "native lines", PARTLY,
             "libdw (elfutils 0.171 or later) was not found, so addr2line reads them, more slowly");
    else
        item(report, "native lines", NO,
             "neither libdw (elfutils) nor addr2line (binutils) was found, so C, C++ and Fortran "
             "get only their functions' names");
}

static void report_pagemap(struct report *report)
{
    struct fl_touched touched;
    int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (fl_pagemap_touched(pagemap, (uintptr_t)report, sizeof *report, false, &touched))
        item(report, "touched pages", YES, "memory that was only reserved is told apart");
    else
        item(report, "touched pages", PARTLY,
             "/proc/PID/pagemap cannot be read, so they are inferred from each process's growth");
    fl_close(&pagemap);
}

static void report_folder(struct report *report)
{
    struct statfs disk;
    if (faccessat(AT_FDCWD, ".", W_OK | X_OK, AT_EACCESS) || statfs(".", &disk))
        item(report, "this folder", NO, "it cannot be written (%s); choose another with -o",
             strerror(errno));
    else if (disk.f_type == TMPFS_MAGIC || disk.f_type == RAMFS_MAGIC)
        item(report, "this folder", PARTLY,
             "it is on tmpfs, where a recording counts against the job's memory and is lost with "
             "the machine; choose another with -o");
    else if (disk.f_blocks && !disk.f_bavail)
        item(report, "this folder", NO, "its disk is full; choose another with -o");
    else
        item(report, "this folder", YES, "writable, with %s free",
             fl_size((int64_t)(disk.f_bavail * (uint64_t)disk.f_bsize)).text);
}

void fl_capabilities(size_t width, const char *package, struct fl_buffer *out)
{
    struct report report = { .out = out, .width = width };
    struct fl_host host;
    fl_host_open(&host);
    fl_host_read_load(&host, &report.load);
    fl_host_read_memory(&host, &report.memory);
    fl_host_read_counters(&host, &report.counters);
    fl_host_close(&host);

    fl_buffer_puts(out, "floodline " FLOODLINE_VERSION "\n\nMachine\n");
    report_machine(&report);
    fl_buffer_puts(out, "\nProcesses\n");
    report_processes(&report);
    fl_buffer_puts(out, "\nLimits and OOM kills\n");
    report_limits(&report);
    fl_buffer_puts(out, "\nLines\n");
    report_symbols(&report, package);
    report_pagemap(&report);
    fl_buffer_puts(out, "\nRecordings\n");
    report_folder(&report);
}
