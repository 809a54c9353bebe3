#include "sources/affinity.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "sources/procfs.h"

enum {
    MOST_WRAPPERS = 4 /* shells between the launcher and us */
};

void fl_allocated_cpus(cpu_set_t *cpus, size_t size)
{
    sched_getaffinity(0, size, cpus);
    /* A scheduler's daemon may run anywhere on a node that the job has only a part of. */
    if (getenv("SLURM_JOB_ID") || getenv("PBS_JOBID") || !fl_procfs_is_ours())
        return;
    cpu_set_t *above = calloc(1, size);
    struct fl_stat stat = { .parent = getppid() };
    for (int up = 0; above && up < MOST_WRAPPERS && stat.parent > 1; up++) {
        pid_t pid = stat.parent;
        if (sched_getaffinity(pid, size, above) || !fl_read_stat(pid, &stat))
            break;
        if (!CPU_EQUAL_S(size, above, cpus) || getpgid(pid) != getpgrp()) {
            CPU_OR_S(size, cpus, cpus, above);
            break;
        }
    }
    free(above);
}

static void bind_threads(const char *process, const cpu_set_t *cpus, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%s/task", process);
    DIR *threads = fl_open_entries(AT_FDCWD, path);
    if (!threads)
        return;
    for (const struct dirent *entry; (entry = readdir(threads));)
        if (entry->d_name[0] != '.')
            sched_setaffinity((pid_t)fl_proc_number(entry->d_name), size, cpus);
    closedir(threads);
}

void fl_bind_own_family(const cpu_set_t *cpus, size_t size)
{
    sched_setaffinity(0, size, cpus);
    if (!fl_procfs_is_ours())
        return;
    bind_threads("self", cpus, size);
    char children[256], *rest;
    if (fl_read_small(AT_FDCWD, "/proc/thread-self/children", children, sizeof children) <= 0)
        return;
    for (char *child = strtok_r(children, " ", &rest); child; child = strtok_r(NULL, " ", &rest))
        bind_threads(child, cpus, size);
}
