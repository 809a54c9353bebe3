#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/order.h"
#include "recorder/stacks/look.h"
#include "recording/allocator_reports.h"
#include "sources/procfs.h"

/* A thread that ran this recently is asked first. */
#define STAYS_ACTIVE (2 * FL_SECOND)

static size_t position(const struct fl_look *look, int64_t tid)
{
    return FL_COUNT_BELOW(look->threads, look->thread_count, tid, tid);
}

static bool read_text(const struct fl_look *look, pid_t tid, const char *name, char *text,
                      size_t size)
{
    char path[48];
    snprintf(path, sizeof path, "task/%d/%s", tid, name);
    return fl_read_small(look->waits.folder, path, text, size) > 0;
}

/* Without the scheduler's counts, every thread may have. */
static void check_if_run(const struct fl_look *look, struct fl_seen_thread *thread)
{
    char text[96], *at = text;
    int64_t counts[3] = { 0 }; /* time running, time runnable, and turns on a CPU */
    if (read_text(look, thread->tid, "schedstat", text, sizeof text))
        for (size_t i = 0; i < FL_COUNT(counts); i++)
            counts[i] = strtoll(at, &at, 10);
    if (!counts[2] || counts[0] != thread->cpu || counts[2] != thread->turns ||
        thread->state == FL_STATE_RUNNING)
        thread->ran_at = look->time;
    thread->cpu = counts[0];
    thread->turns = counts[2];
}

/* A file that was opened earlier would still let us read. */
static bool is_closed_to_us(const struct fl_look *look)
{
    char byte;
    return readlinkat(look->waits.folder, "exe", &byte, 1) < 0 && errno == EACCES;
}

static void read_state(struct fl_look *look, struct fl_seen_thread *thread)
{
    char text[1024];
    struct fl_stat stat;
    thread->gone = !read_text(look, thread->tid, "stat", text, sizeof text) ||
                   !fl_parse_stat(text, &stat) || stat.zombie || stat.exiting;
    if (thread->gone)
        return;
    look->is_private = !stat.image && is_closed_to_us(look);
    look->waits.space = look->is_private || look->memory_error ? NULL : &look->memory.space;
    thread->is_ours = strcmp(stat.comm, FL_TIMER_THREAD) == 0;
    thread->faults = stat.minor_faults + stat.major_faults;
    thread->state = fl_thread_state(&look->waits, thread->tid, stat.state);
    thread->moved = !thread->is_ours;
}

bool fl_look_has_faulted(const struct fl_look *look, const struct fl_seen_thread *thread)
{
    char text[1024];
    struct fl_stat stat;
    return read_text(look, thread->tid, "stat", text, sizeof text) && fl_parse_stat(text, &stat) &&
           stat.minor_faults + stat.major_faults > thread->faults;
}

static void add_thread(struct fl_look *look, pid_t tid)
{
    size_t at = position(look, tid);
    if ((at < look->thread_count && look->threads[at].tid == tid) ||
        look->thread_count == FL_MAX_LOOKED_THREADS ||
        !FL_RESERVE(look->threads, look->thread_capacity, look->thread_count + 1))
        return;
    memmove(look->threads + at + 1, look->threads + at,
            (look->thread_count++ - at) * sizeof *look->threads);
    look->threads[at] = (struct fl_seen_thread){ .tid = tid, .ran_at = -STAYS_ACTIVE };
}

static void add_new_threads(struct fl_look *look)
{
    DIR *entries = fl_open_entries(look->waits.folder, "task");
    if (!entries)
        return;
    for (struct dirent *entry; (entry = readdir(entries));)
        if (entry->d_name[0] != '.')
            add_thread(look, (pid_t)fl_proc_number(entry->d_name));
    closedir(entries);
}

static int64_t unexplained_time(const struct fl_look *look)
{
    int64_t time = look->clock;
    for (size_t i = 0; i < look->thread_count; i++)
        time -= look->threads[i].cpu;
    return time;
}

static void forget_the_gone(struct fl_look *look)
{
    size_t kept = 0;
    for (size_t i = 0; i < look->thread_count; i++)
        if (!look->threads[i].gone)
            look->threads[kept++] = look->threads[i];
    look->thread_count = kept;
}

static void check_those(struct fl_look *look, bool active)
{
    for (size_t i = 0; i < look->thread_count; i++)
        if ((look->time - look->threads[i].ran_at < STAYS_ACTIVE) == active)
            check_if_run(look, &look->threads[i]);
}

void fl_look_at_threads(struct fl_look *look)
{
    forget_the_gone(look);
    clockid_t clock;
    look->clock = clock_getcpuclockid(look->pid, &clock) ? -1 : fl_read_clock(clock);
    check_those(look, true);
    /* The process's clock is the sum of its threads', to the nanosecond. If the active ones explain
     * all of its rise, no other has run or been born. */
    if (look->clock < 0 || !look->thread_count || unexplained_time(look) != look->unexplained) {
        add_new_threads(look);
        check_those(look, false);
        look->unexplained = unexplained_time(look);
    }
    for (size_t i = 0; i < look->thread_count; i++)
        if (look->threads[i].ran_at == look->time || look->request.every_stack)
            read_state(look, &look->threads[i]);
}

static pid_t read_inner_tid(const struct fl_look *look, pid_t tid)
{
    char text[16384]; /* the list of groups comes first, and can be long */
    char *line =
        read_text(look, tid, "status", text, sizeof text) ? strstr(text, "\nNSpid:") : NULL;
    const char *last = line ? memrchr(line, '\t', strcspn(line + 1, "\n") + 1) : NULL;
    return last ? (pid_t)fl_proc_number(last) : tid;
}

struct fl_seen_thread *fl_look_find_thread(struct fl_look *look, int64_t inner_tid)
{
    size_t at = position(look, inner_tid);
    if (at < look->thread_count && look->threads[at].tid == inner_tid)
        return &look->threads[at];
    for (size_t i = 0; i < look->thread_count; i++) {
        struct fl_seen_thread *thread = &look->threads[i];
        if (!thread->inner_tid)
            thread->inner_tid = read_inner_tid(look, thread->tid);
        if (thread->inner_tid == inner_tid)
            return thread;
    }
    return NULL;
}
