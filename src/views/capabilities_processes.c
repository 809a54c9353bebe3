/* What can be seen of processes here. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "sources/process.h"
#include "sources/remote_space.h"
#include "views/capability_report.h"

static void report_procfs(struct fl_capability_report *report)
{
    struct statfs mount;
    struct fl_stat first;
    if (statfs("/proc", &mount) || mount.f_type != PROC_SUPER_MAGIC)
        fl_capability(report, "/proc", NO, "not mounted, so no process can be measured");
    else if (!fl_procfs_is_ours())
        fl_capability(
            report, "/proc", NO,
            "it belongs to another pid namespace, so no process can be measured; mount a new one "
            "(unshare --mount-proc)");
    else if (!fl_read_stat(1, &first))
        fl_capability(
            report, "/proc", PARTLY,
            "hidepid hides other users' processes, so parts of a job that change user (sudo, "
            "setuid programs) are missed");
    else
        fl_capability(report, "/proc", YES, "memory, CPU, faults and threads of each process");
}

static void report_pss(struct fl_capability_report *report)
{
    char rollup[4096];
    ssize_t len = fl_read_small(AT_FDCWD, "/proc/self/smaps_rollup", rollup, sizeof rollup);
    if (len < 0)
        fl_capability(
            report, "PSS", NO,
            "smaps_rollup cannot be read (%s), so pages that processes share may be counted more "
            "than once",
            strerror((int)-len));
    else if (fl_proc_bytes(rollup, "Pss_Anon:") == FL_UNKNOWN)
        fl_capability(
            report, "PSS", PARTLY,
            "Pss_Anon needs Linux 5.3, so the split between a job's own pages and its files is "
            "an estimate");
    else
        fl_capability(report, "PSS", YES, "shared pages are counted once");
}

static void report_io(struct fl_capability_report *report)
{
    char counters[512];
    ssize_t len = fl_read_small(AT_FDCWD, "/proc/self/io", counters, sizeof counters);
    if (len < 0)
        fl_capability(report, "I/O counters", NO,
                      "/proc/PID/io cannot be read (%s), so bytes read and written are unknown",
                      strerror((int)-len));
    else
        fl_capability(report, "I/O counters", YES, "bytes read and written by each process");
}

/* Watches a child end and be reaped, as the recorder watches a job's descendants. */
static void report_exit_status(struct fl_capability_report *report)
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
        fl_capability(
            report, "exit status", PARTLY,
            "a child could not be watched (%s), so only the command's own status is known",
            strerror(-result));
        return;
    }
    if (fl_process_reaped_status(&process, &status))
        fl_capability(report, "exit status", YES, "of every process, whoever reaps it");
    else if (process.pidfd >= 0)
        fl_capability(
            report, "exit status", PARTLY,
            "sure for the command and its orphans; a descendant that its parent reaps at once may "
            "be missed (PIDFD_INFO_EXIT needs Linux 6.15)");
    else
        fl_capability(
            report, "exit status", PARTLY,
            "sure for the command and its orphans, but mostly unknown for other descendants "
            "(pidfd_open needs Linux 5.3, and a sandbox that allows it)");
    fl_process_close(&process);
}

static void report_stacks(struct fl_capability_report *report)
{
    enum fl_inspection allowed = fl_try_inspection();
    int64_t scope = fl_ptrace_scope();
    if (allowed != FL_MAY_NOT_INSPECT)
        fl_capability(report, "Python stacks", YES, "of all your processes, without pausing them");
    else
        fl_capability(report, "Python stacks", PARTLY,
                      "only of processes that load the probe, so not with attach or --outside%s",
                      scope > 0 ? " (kernel.yama.ptrace_scope is not 0)" : "");
    if (allowed == FL_MAY_TRACE)
        fl_capability(report, "native stacks", YES, "of all threads, with --pstack");
    else if (allowed == FL_MAY_READ)
        fl_capability(
            report, "native stacks", PARTLY,
            "only of threads that wait: ptrace is denied, so --pstack cannot pause the others");
    else if (scope == 1)
        fl_capability(report, "native stacks", PARTLY,
                      "only in 'floodline run', not 'attach' (kernel.yama.ptrace_scope is 1)");
    else
        fl_capability(report, "native stacks", NO,
                      "ptrace is denied; a crash's own stack is still caught");
}

void fl_process_capabilities(struct fl_capability_report *report)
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
