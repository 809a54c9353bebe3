/* The findings "time_limit" and "preempted". Schedulers don't tell a job why they stop it, so both
 * are always inferred. */
#include <signal.h>
#include <string.h>

#include "analysis/analysis.h"
#include "base/array.h"
#include "base/clock.h"

/* Slurm checks time limits twice a minute, and may send a warning signal a minute early. */
#define EARLIEST_STOP (30 * FL_SECOND)
#define EARLIEST_WARNING (600 * FL_SECOND)

/* What schedulers print into a job's output as they end it. */
static const struct {
    const char *text, *kind;
} announcements[] = {
    { "DUE TO TIME LIMIT ***", "time_limit" },
    { "PBS: job killed: walltime", "time_limit" },
    { "DUE TO PREEMPTION ***", "preempted" },
};

static const char *announced(const struct fl_facts *facts)
{
    for (size_t i = 0; i < FL_COUNT(announcements); i++)
        if (fl_facts_last_said(facts, announcements[i].text))
            return announcements[i].kind;
    return NULL;
}

/* The time that the job still had when it ended, or FL_UNKNOWN. */
static int64_t time_left(const struct fl_analysis *analysis)
{
    struct fl_attrs job = analysis->node->job->attrs;
    int64_t end = fl_attrs_number(job, "scheduler_end"), origin = analysis->facts.run->wall_origin;
    int64_t walltime = fl_attrs_number(job, "scheduler_walltime");
    if (analysis->duration == FL_UNKNOWN)
        return FL_UNKNOWN;
    if (end > 0 && origin > 0)
        return end - origin - analysis->duration;
    return walltime > 0 ? walltime - analysis->duration : FL_UNKNOWN;
}

static void add(struct fl_analysis *analysis, const char *kind, enum fl_confidence confidence,
                const char *headline, const char *explanation, int64_t signal)
{
    struct fl_finding *finding = fl_add_finding(analysis, kind, confidence);
    if (!finding)
        return;
    const char *scheduler = fl_attrs_text(analysis->node->job->attrs, "scheduler", NULL);
    finding->node = analysis->node;
    fl_buffer_printf(&finding->headline, "likely %s", headline);
    fl_buffer_printf(&finding->summary, "likely %s: %s", headline, explanation);
    fl_buffer_puts(fl_add_detail(finding, "evidence"), explanation);
    fl_buffer_puts(&finding->advice,
                   strcmp(kind, "time_limit") == 0
                       ? "Request more time, or checkpoint and resume."
                       : "Ask the scheduler why (sacct, qstat -xf, kubectl describe pod), and "
                         "checkpoint on SIGTERM.");
    fl_add_evidence(finding,
                    FL_ATTRS(FL_TEXT("source", "inferred"), FL_TEXT("explanation", explanation),
                             FL_TEXT("scheduler", scheduler), FL_NUMBER("signal", signal),
                             FL_TIME("time_left_s", time_left(analysis))));
}

int fl_find_scheduler_stop(struct fl_analysis *analysis)
{
    if (!analysis->node || analysis->status == FL_RUNNING || analysis->status == FL_OOM_KILLED)
        return 0;
    int64_t received = analysis->last_signal ? analysis->last_signal->signal : FL_UNKNOWN;
    int64_t signal = fl_or(received, analysis->signal), left = time_left(analysis);
    bool warned = signal == SIGUSR1 || signal == SIGUSR2;
    bool terminated = signal == SIGTERM || analysis->signal == SIGTERM;
    bool vanished = analysis->status == FL_INCOMPLETE &&
                    analysis->node->stream->state == FL_STREAM_ABANDONED &&
                    !analysis->node->stream->outlived;
    bool stopped = terminated || vanished || analysis->signal == SIGKILL;
    bool succeeded = analysis->exit_code == 0;
    bool scheduled = fl_attrs_text(analysis->node->job->attrs, "scheduler", NULL) != NULL;
    const char *kind = stopped ? announced(&analysis->facts) : NULL;

    if (kind)
        add(analysis, kind, FL_MEDIUM,
            strcmp(kind, "time_limit") == 0 ? "the scheduler's time limit" : "pre-empted",
            "the scheduler says so in the job's output", signal);
    else if (left != FL_UNKNOWN && ((stopped && left <= EARLIEST_STOP) ||
                                    (warned && !succeeded && left <= EARLIEST_WARNING)))
        add(analysis, "time_limit", FL_MEDIUM, "the scheduler's time limit",
            "it was stopped as the time granted to it ran out", signal);
    else if (analysis->signal == SIGXCPU)
        add(analysis, "time_limit", FL_MEDIUM, "a limit on CPU time",
            "the kernel sends SIGXCPU at the limit that `ulimit -t` shows", SIGXCPU);
    else if (scheduled && terminated && !succeeded && !fl_ending_is_explained(analysis))
        add(analysis, "preempted", FL_LOW,
            left == FL_UNKNOWN
                ? "stopped by the scheduler (time limit, pre-emption or cancellation)"
                : "pre-empted or cancelled",
            "it was sent SIGTERM under a scheduler", SIGTERM);
    return 0;
}
