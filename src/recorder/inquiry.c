#include "recorder/inquiry.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/units.h"
#include "sources/descriptor_targets.h"

#define MAX_COMMAND_BYTES (8 * FL_KIB)
#define MAX_ENVIRONMENT_BYTES FL_MIB

static int64_t count_lines(int folder, const char *name)
{
    int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    int64_t lines = 0;
    char chunk[4096];
    for (ssize_t len; (len = read(fd, chunk, sizeof chunk)) > 0;)
        for (ssize_t i = 0; i < len; i++)
            lines += chunk[i] == '\n';
    fl_close(&fd);
    return lines ? lines : FL_UNKNOWN;
}

static int64_t count_entries(int folder, const char *name)
{
    DIR *entries = fl_open_entries(folder, name);
    if (!entries)
        return FL_UNKNOWN;
    int64_t count = 0;
    for (struct dirent *entry; (entry = readdir(entries));)
        count += entry->d_name[0] != '.';
    closedir(entries);
    return count;
}

void fl_inquiry_run(struct fl_task *task)
{
    struct fl_inquiry *inquiry = (struct fl_inquiry *)task;
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", inquiry->pid);
    int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (inquiry->identify) {
        fl_read_file(folder, "cmdline", &inquiry->arguments, MAX_COMMAND_BYTES);
        fl_read_file(folder, "environ", &inquiry->environment, MAX_ENVIRONMENT_BYTES);
    }
    struct rlimit limit;
    if (prlimit(inquiry->pid, RLIMIT_NOFILE, NULL, &limit) == 0 && limit.rlim_cur < INT64_MAX)
        inquiry->descriptor_limit = (int64_t)limit.rlim_cur;
    int64_t start = fl_read_clock(CLOCK_THREAD_CPUTIME_ID);
    if (inquiry->count_mappings)
        inquiry->mappings = count_lines(folder, "maps");
    if (inquiry->count_descriptors)
        inquiry->descriptors = count_entries(folder, "fd");
    if (inquiry->descriptors_to_describe)
        fl_typical_descriptor(folder, inquiry->descriptors_to_describe,
                              &inquiry->descriptor_target);
    inquiry->cost = fl_read_clock(CLOCK_THREAD_CPUTIME_ID) - start;
    fl_close(&folder);
}

void fl_inquiry_release(struct fl_task *task)
{
    struct fl_inquiry *inquiry = (struct fl_inquiry *)task;
    fl_buffer_free(&inquiry->arguments);
    fl_buffer_free(&inquiry->environment);
    fl_buffer_free(&inquiry->descriptor_target);
    free(inquiry);
}
