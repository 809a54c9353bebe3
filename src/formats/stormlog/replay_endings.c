/* How a job and its processes ended, which only the events that floodline wrote can say. */
#include <signal.h>
#include <stdlib.h>

#include "base/array.h"
#include "formats/stormlog/replay.h"

enum {
    HIGHEST_STATUS = 255
};

static int64_t number_in(struct fl_replay *replay, const struct fl_entry *entry, const char *key,
                         int64_t least, int64_t most)
{
    int64_t number = fl_json_as_integer(fl_replay_metadata(replay, entry, key));
    return number >= least && number <= most ? number : FL_UNKNOWN;
}

static void take_limit(struct fl_replay *replay, const struct fl_entry *entry)
{
    int64_t limit = fl_sane_bytes(number_in(replay, entry, "limit_bytes", 1, INT64_MAX));
    const char *source = fl_json_as_text(fl_replay_metadata(replay, entry, "limit_source"));
    fl_import_annotate(replay->import, replay->job,
                       FL_ATTRS(FL_NUMBER("limit", limit), FL_TEXT("limit_source", source)));
}

static void take_status(struct fl_replay *replay, const struct fl_entry *entry)
{
    int64_t exit_code = number_in(replay, entry, "exit_code", 0, HIGHEST_STATUS);
    int64_t signal = number_in(replay, entry, "signal", 1, SIGRTMAX);
    fl_import_annotate(replay->import, replay->process,
                       FL_ATTRS(FL_NUMBER("exit_code", exit_code), FL_NUMBER("signal", signal)));
    if (!fl_replay_metadata(replay, entry, FL_STORMLOG_ROOT))
        return;
    replay->outcome.root = replay->process;
    replay->outcome.exit_code = exit_code;
    replay->outcome.signal = signal;
    take_limit(replay, entry);
}

/* A worker has no series: its memory is in that of the process above it. */
static void take_kill(struct fl_replay *replay, const struct fl_entry *entry)
{
    int64_t pid = number_in(replay, entry, FL_STORMLOG_VICTIM, 1, INT32_MAX);
    int64_t time = fl_or(
        number_in(replay, entry, FL_STORMLOG_KILLED_AT, replay->began, entry->time), entry->time);
    /* A bundle's last event has the limit and the status, as no `stop` follows. */
    take_limit(replay, entry);
    if (pid == replay->pid)
        take_status(replay, entry);
    if (pid == FL_UNKNOWN || pid == replay->last_victim)
        return;
    replay->last_victim = pid;
    uint32_t victim = replay->process;
    if (pid == replay->pid)
        replay->killed = time;
    else
        victim = fl_import_track(replay->import, "process", replay->job,
                                 FL_ATTRS(FL_NUMBER("pid", pid), FL_NUMBER("ppid", replay->pid),
                                          FL_TIME("start", replay->began), FL_TIME("end", time)));
    fl_import_annotate(replay->import, victim, FL_ATTRS(FL_NUMBER("signal", SIGKILL)));
    fl_import_mark(replay->import, fl_import_parent(replay->import, replay->job), time, "oom_log",
                   FL_ATTRS(FL_NUMBER("pid", pid)));
}

bool fl_replay_ending(struct fl_replay *replay, const struct fl_entry *entry)
{
    if (entry->kind == FL_KIND_STOP)
        take_status(replay, entry);
    bool kill =
        entry->kind == FL_KIND_ERROR && fl_replay_metadata(replay, entry, FL_STORMLOG_KILLED);
    if (kill)
        take_kill(replay, entry);
    return kill || replay->killed != FL_UNKNOWN;
}

static int by_job_and_end(const void *left, const void *right)
{
    const struct fl_replay_outcome *a = left, *b = right;
    if (a->job != b->job)
        return a->job < b->job ? -1 : 1;
    /* FL_UNKNOWN comes last, and so decides. */
    return ((uint64_t)a->end > (uint64_t)b->end) - ((uint64_t)a->end < (uint64_t)b->end);
}

static bool has_failed(const struct fl_replay_outcome *outcome)
{
    return outcome->exit_code > 0 || outcome->signal > 0;
}

/* Of several tasks on a host, the first to fail gives the status. */
void fl_replay_end_jobs(struct fl_import *import, struct fl_replay_outcome *outcomes, size_t count)
{
    qsort(outcomes, count, sizeof *outcomes, by_job_and_end);
    const struct fl_replay_outcome *task = NULL;
    for (const struct fl_replay_outcome *at = outcomes; at < outcomes + count; at++) {
        if (at->root && (!task || !has_failed(task)))
            task = at;
        if (at + 1 < outcomes + count && at[1].job == at->job)
            continue;
        fl_import_annotate(import, at->job, FL_ATTRS(FL_TIME("end", at->end)));
        if (task && at->end != FL_UNKNOWN) {
            fl_import_annotate(import, task->root, FL_ATTRS(FL_NUMBER("root", 1)));
            fl_import_annotate(import, at->job,
                               FL_ATTRS(FL_NUMBER("exit_code", task->exit_code),
                                        FL_NUMBER("signal", task->signal)));
        }
        task = NULL;
    }
}
