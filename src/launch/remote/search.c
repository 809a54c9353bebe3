#include "launch/remote/search.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/order.h"
#include "base/thread.h"
#include "launch/deadline.h"
#include "recorder/background.h"
#include "recorder/recorder.h"
#include "sources/new_pids.h"
#include "sources/procfs.h"

#define PERIOD (50 * FL_MILLISECOND)
#define PERIOD_WHILE_READING (2 * FL_MILLISECOND)
/* A process gets its mark at an exec, which may come at any age, but mostly comes at once. */
#define LOOKS_IN_AGE 16
#define LONGEST_PAUSE (2 * FL_SECOND)
/* Another user's process may yet become ours, as a launcher's child does, but not after this. */
#define TIME_TO_CHANGE_HANDS (30 * FL_SECOND)
#define MAX_ENVIRONMENT_BYTES (4 * FL_MIB)

enum {
    MAX_ANCESTORS = 32
};

struct candidate {
    pid_t pid;
    struct fl_stat stat;
    int64_t next_look;
    bool read, reading; /* the environment of its present program */
    bool ours, gone;
};

struct search {
    struct fl_mark_of_job mark;
    int socket;
    struct fl_background *background;
    struct candidate *candidates; /* by pid */
    size_t count, capacity;
    pid_t lineage[MAX_ANCESTORS]; /* we and our ancestors, who may be in the PBS job too */
};

static atomic_bool sees_job;

struct reading {
    struct fl_task task;
    const struct fl_mark_of_job *mark;
    pid_t pid;
    int64_t start_ticks;
    bool empty, marked;
};

static bool namespace_differs(pid_t pid, const char *kind)
{
    char our_path[32], their_path[48];
    struct stat ours, theirs;
    snprintf(our_path, sizeof our_path, "/proc/self/ns/%s", kind);
    snprintf(their_path, sizeof their_path, "/proc/%d/ns/%s", pid, kind);
    return !stat(our_path, &ours) && !stat(their_path, &theirs) && ours.st_ino != theirs.st_ino;
}

static void read_environment(struct fl_task *task)
{
    struct reading *reading = (struct reading *)task;
    char path[32];
    struct fl_buffer environment = { 0 };
    snprintf(path, sizeof path, "/proc/%d/environ", reading->pid);
    fl_read_file(AT_FDCWD, path, &environment, MAX_ENVIRONMENT_BYTES);
    reading->empty = !environment.len; /* as it is in the middle of an exec */
    /* With a name and a network of its own, it is on another host that shares our kernel. */
    reading->marked =
        fl_mark_is_in(reading->mark, &environment) &&
        !(namespace_differs(reading->pid, "uts") && namespace_differs(reading->pid, "net"));
    fl_buffer_free(&environment);
}

static void release(struct fl_task *task)
{
    free(task);
}

static size_t position(const struct search *search, pid_t pid)
{
    return FL_COUNT_BELOW(search->candidates, search->count, pid, pid);
}

static struct candidate *find(const struct search *search, pid_t pid)
{
    size_t at = position(search, pid);
    return at < search->count && search->candidates[at].pid == pid ? &search->candidates[at] : NULL;
}

static void claim(const struct search *search, struct candidate *candidate)
{
    const struct fl_message message = { .kind = FL_MESSAGE_FOUND,
                                        .pid = candidate->pid,
                                        .ticks = (uint64_t)candidate->stat.start_ticks };
    candidate->ours = true;
    send(search->socket, &message, sizeof message, MSG_NOSIGNAL);
}

static void claim_descendants(const struct search *search)
{
    for (bool more = true; more;) {
        more = false;
        for (size_t i = 0; i < search->count; i++) {
            struct candidate *child = &search->candidates[i];
            const struct candidate *parent = child->ours ? NULL : find(search, child->stat.parent);
            if (parent && parent->ours && parent->stat.start_ticks <= child->stat.start_ticks) {
                claim(search, child);
                more = true;
            }
        }
    }
}

static bool is_our_own(const struct search *search, pid_t pid, const struct fl_stat *stat)
{
    for (size_t i = 0; i < MAX_ANCESTORS; i++)
        if (search->lineage[i] == pid)
            return true;
    return stat->parent == search->lineage[0];
}

static bool consider(void *context, pid_t pid)
{
    struct search *search = context;
    struct fl_stat stat;
    if ((getpgid(pid) < 0 && errno == ESRCH) || !fl_read_stat(pid, &stat))
        return false;
    struct candidate *known = find(search, pid);
    if (stat.thread || is_our_own(search, pid, &stat) ||
        (known && known->stat.start_ticks == stat.start_ticks) ||
        !FL_RESERVE(search->candidates, search->capacity, search->count + 1))
        return true;
    size_t at = position(search, pid);
    struct candidate *place = &search->candidates[at];
    if (!known)
        memmove(place + 1, place, (search->count++ - at) * sizeof *place);
    *place = (struct candidate){ .pid = pid, .stat = stat };
    const struct candidate *parent = find(search, stat.parent);
    if (parent && parent->ours && parent->stat.start_ticks <= stat.start_ticks)
        claim(search, place);
    return true;
}

/* True if its environment is now being read. */
static bool look_at(struct search *search, struct candidate *candidate, int64_t now)
{
    struct fl_stat stat;
    candidate->gone =
        !fl_read_stat(candidate->pid, &stat) || stat.start_ticks != candidate->stat.start_ticks;
    if (candidate->gone)
        return false;
    int64_t age = fl_read_clock(CLOCK_BOOTTIME) - fl_ticks_to_time(stat.start_ticks);
    candidate->next_look = now + fl_min(age / LOOKS_IN_AGE, LONGEST_PAUSE);
    candidate->gone = !candidate->ours && !stat.image && age > TIME_TO_CHANGE_HANDS;
    candidate->read &=
        stat.image == candidate->stat.image && strcmp(stat.comm, candidate->stat.comm) == 0;
    candidate->stat = stat;
    bool wanted = !candidate->ours && !candidate->read && !candidate->reading && stat.image;
    struct reading *reading = wanted ? malloc(sizeof *reading) : NULL;
    if (!reading)
        return false;
    *reading = (struct reading){ .task = { .run = read_environment, .release = release },
                                 .mark = &search->mark,
                                 .pid = candidate->pid,
                                 .start_ticks = stat.start_ticks };
    candidate->read = candidate->reading = true;
    fl_background_submit(search->background, &reading->task);
    return true;
}

static bool look_at_all(struct search *search, int64_t now)
{
    bool reading = false, any_ours = false;
    size_t kept = 0;
    for (size_t i = 0; i < search->count; i++) {
        struct candidate *candidate = &search->candidates[i];
        if (now >= candidate->next_look)
            reading |= look_at(search, candidate, now);
        any_ours |= candidate->ours && !candidate->stat.zombie;
        if (!candidate->gone)
            search->candidates[kept++] = *candidate;
    }
    sees_job = any_ours;
    search->count = kept;
    return reading;
}

static void collect(struct search *search)
{
    for (struct fl_task *task; (task = fl_background_collect(search->background)); release(task)) {
        const struct reading *reading = (struct reading *)task;
        struct candidate *candidate = find(search, reading->pid);
        if (!candidate || candidate->stat.start_ticks != reading->start_ticks)
            continue;
        candidate->reading = false;
        candidate->read &= !reading->empty;
        if (reading->marked && !candidate->ours) {
            claim(search, candidate);
            claim_descendants(search);
        }
    }
}

static void *search_for_ever(void *argument)
{
    struct search *search = argument;
    struct fl_new_pids new_pids;
    fl_new_pids_open(&new_pids);
    fl_all_pids_visit(consider, search);
    for (;; fl_nap(PERIOD)) {
        int64_t now = fl_now();
        fl_new_pids_visit(&new_pids, now, consider, search);
        if (look_at_all(search, now))
            fl_nap(PERIOD_WHILE_READING);
        collect(search);
    }
    return NULL;
}

bool fl_search_sees_job(void)
{
    return sees_job;
}

int fl_search_start(const struct fl_mark_of_job *mark, int socket)
{
    static struct search search;
    search = (struct search){ .mark = *mark,
                              .socket = socket,
                              .background = fl_background_create(),
                              .lineage = { getpid() } };
    struct fl_stat stat;
    for (size_t i = 1; i < MAX_ANCESTORS && fl_read_stat(search.lineage[i - 1], &stat); i++)
        search.lineage[i] = stat.parent;
    pthread_t thread;
    return search.background ? fl_thread_start(&thread, search_for_ever, &search) : -ENOMEM;
}
