/* Which limits, and which evidence of OOM kills, can be seen here. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "sources/cgroup.h"
#include "sources/environment.h"
#include "sources/kernel_log.h"
#include "views/capability_report.h"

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

static void report_level(struct fl_capability_report *report, const struct fl_cgroup_place *place)
{
    const char *name = place->folder[place->mount_len] ? strrchr(place->folder, '/') : "the top";
    struct fl_cgroup cgroup;
    if (!fl_cgroup_open(&cgroup, place)) {
        fl_capability(report, "  level", FACT, "%s: no memory figures", name);
        return;
    }
    int64_t limit = fl_cgroup_limit(&cgroup);
    fl_capability(report, "  level", FACT, "%s: %s%s, %s in use", name,
                  limit < 0 ? "no limit" : "limit ", limit < 0 ? "" : fl_size(limit).text,
                  fl_size(fl_cgroup_usage(&cgroup)).text);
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

static void report_cgroup(struct fl_capability_report *report)
{
    struct fl_cgroup_place place;
    const char *why_not = find_cgroup(&place);
    if (!why_not && read_nearest(place, fl_cgroup_usage) == FL_UNKNOWN)
        why_not = "no level of our cgroup has a memory controller that can be read";
    if (why_not) {
        fl_capability(report, "cgroup", NO, "%s, so its limit and its OOM kills cannot be seen",
                      why_not);
        return;
    }
    fl_capability(report, "cgroup", YES, "version %d, %s", place.version, place.folder);
    struct fl_cgroup_place level = place;
    do
        report_level(report, &level);
    while (fl_cgroup_ascend(&level));

    int64_t kills = read_nearest(place, fl_cgroup_oom_kills);
    if (kills != FL_UNKNOWN)
        fl_capability(report, "cgroup kills", YES,
                      "%" PRId64 " so far; this counter proves an OOM kill", kills);
    else
        fl_capability(report, "cgroup kills", NO,
                      "it has no oom_kill counter, so an OOM kill needs other evidence");
    int64_t peak = read_nearest(place, fl_cgroup_peak);
    if (peak != FL_UNKNOWN)
        fl_capability(report, "cgroup peak", YES, "%s so far, with page cache", fl_size(peak).text);
    else
        fl_capability(
            report, "cgroup peak", NO,
            "memory.peak needs Linux 5.19, so spikes between samples are known only from each "
            "process's high-water mark");
}

static void report_scheduler(struct fl_capability_report *report)
{
    struct fl_scheduler scheduler = fl_environment_scheduler(environ);
    if (!scheduler.name)
        fl_capability(report, "scheduler", FACT, "none in the environment");
    else if (scheduler.memory_limit == FL_UNKNOWN)
        fl_capability(report, "scheduler", PARTLY,
                      "%s states no memory limit, so only a cgroup's limit can be known",
                      scheduler.name);
    else
        fl_capability(report, "scheduler", YES, "%s grants %s (%s)", scheduler.name,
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

void fl_limit_capabilities(struct fl_capability_report *report)
{
    report_cgroup(report);
    report_scheduler(report);
    if (report->counters.oom_kills != FL_UNKNOWN)
        fl_capability(report, "host kills", YES, "%" PRId64 " since boot, of any job",
                      report->counters.oom_kills);
    else
        fl_capability(
            report, "host kills", NO,
            "/proc/vmstat shows no oom_kill, so a kill outside a visible cgroup is not counted");
    int log = fl_kernel_log_open();
    if (log >= 0)
        fl_capability(report, "kernel log", YES, "it names the victim of an OOM kill");
    else
        fl_capability(report, "kernel log", NO,
                      "%s; the victim of an OOM kill is found from the counters and from who died",
                      why_no_kernel_log(-log));
    fl_close(&log);
}
