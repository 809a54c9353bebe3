/* How the job as a whole ended, and which of its nodes speaks for it. */
#include <string.h>

#include "analysis/endings.h"

/* Schedulers allow up to some minutes between their warning signal and the kill. */
#define LONGEST_GRACE (600 * FL_SECOND)
/* Tasks that still run this long after one has failed are not being cleaned up. */
#define PROMPT_CLEAN_UP (5 * FL_SECOND)
#define SIGNAL_DELAY (100 * FL_MILLISECOND)

static void read_ending(struct fl_analysis *analysis)
{
    const struct fl_node *node = analysis->node;
    struct fl_attrs job = node->job->attrs;
    int64_t end = fl_attrs_number(job, "end");
    bool detached = node->stream->state == FL_STREAM_FINISHED &&
                    strcmp(fl_attrs_text(job, "mode", ""), "attach") == 0;
    analysis->command = fl_attrs_text(job, "command", node->root ? node->root->command : NULL);
    analysis->exit_code = fl_attrs_number(job, "exit_code");
    analysis->signal = fl_attrs_number(job, "signal");
    analysis->duration = fl_or(end, node->stream->last_time);
    analysis->status = FL_INCOMPLETE;
    analysis->last_signal = NULL;
    if (end != FL_UNKNOWN)
        analysis->status = analysis->signal != FL_UNKNOWN ? FL_SIGNALED : FL_EXITED;
    else if (node->stream->state == FL_STREAM_GROWING || detached)
        analysis->status = FL_RUNNING;

    for (size_t i = 0; i < analysis->facts.event_count && analysis->status != FL_RUNNING; i++) {
        const struct fl_event *event = &analysis->facts.events[i];
        if (event->kind == FL_EVENT_SIGNAL && event->track == node->job &&
            event->time >= fl_or(analysis->duration, 0) - LONGEST_GRACE)
            analysis->last_signal = event;
    }
}

/* How much a node's ending says about the job's. */
enum gravity {
    NO_SAY,
    WENT_WELL,
    NO_END,
    FAILED
};

static enum gravity gravity(const struct fl_node *node)
{
    struct fl_attrs job = node->job->attrs;
    if (node->successor || fl_is_remote(node))
        return NO_SAY;
    if (fl_attrs_number(job, "signal") > 0 || fl_attrs_number(job, "exit_code") > 0)
        return FAILED;
    return fl_attrs_number(job, "end") == FL_UNKNOWN ? NO_END : WENT_WELL;
}

static void choose_nodes(struct fl_analysis *analysis)
{
    for (size_t i = 0; i < analysis->facts.node_count; i++) {
        const struct fl_node *node = &analysis->facts.nodes[i], *best = analysis->node;
        if (!node->job)
            continue;
        if (!best || node->peak > analysis->fullest->peak)
            analysis->fullest = node;
        if (!best || gravity(node) > gravity(best) ||
            (gravity(node) == gravity(best) && node->peak > best->peak))
            analysis->node = node;
    }
}

/* The job lasted until its last part had ended. */
static void await_others(struct fl_analysis *analysis)
{
    for (size_t i = 0; i < analysis->facts.node_count; i++) {
        const struct fl_node *node = &analysis->facts.nodes[i];
        if (node->job && gravity(node) != NO_SAY)
            analysis->duration =
                fl_max(analysis->duration,
                       fl_or(fl_attrs_number(node->job->attrs, "end"), node->stream->last_time));
    }
}

void fl_read_job_ending(struct fl_analysis *analysis)
{
    choose_nodes(analysis);
    if (!analysis->node)
        return;
    read_ending(analysis);
    if (gravity(analysis->node) != FAILED)
        await_others(analysis);
}

/* The process that floodline started, above this one; or NULL. */
static const struct fl_process_facts *task_of(const struct fl_facts *facts,
                                              const struct fl_process_facts *process)
{
    while (process && fl_attrs_number(process->track->attrs, "root") != 1)
        process = fl_parent_of(facts, process);
    return process;
}

static bool has_failed(const struct fl_process_facts *process)
{
    return process && process->end != FL_UNKNOWN && (process->signal > 0 || process->exit_code > 0);
}

static void follow(struct fl_analysis *analysis, const struct fl_process_facts *task)
{
    struct fl_node *node = &analysis->facts.nodes[task->track->stream];
    if (!node->job || (analysis->status == FL_RUNNING &&
                       fl_or(analysis->duration, 0) - task->end > PROMPT_CLEAN_UP))
        return;
    node->root = task;
    analysis->node = node;
    read_ending(analysis);
    await_others(analysis);
    analysis->status = task->signal > 0 ? FL_SIGNALED : FL_EXITED;
    analysis->exit_code = task->exit_code;
    analysis->signal = task->signal;
}

/* A stream has no status while other tasks run, nor if its recorder died before they ended. */
static const struct fl_process_facts *find_forgotten(const struct fl_facts *facts)
{
    const struct fl_process_facts *first = NULL;
    for (const struct fl_process_facts *process = facts->processes;
         process < facts->processes + facts->process_count; process++)
        if (has_failed(process) && process->node->job &&
            fl_attrs_number(process->node->job->attrs, "end") == FL_UNKNOWN &&
            fl_attrs_number(process->track->attrs, "root") == 1 &&
            (!first || process->end < first->end))
            first = process;
    return first;
}

int fl_follow_first_failure(struct fl_analysis *analysis)
{
    int result = fl_gather_endings(analysis);
    if (result || !analysis->node)
        return result;
    const struct fl_outcome *outcome = fl_last_outcome(analysis);
    const struct fl_ending *first = outcome && !outcome->stuck ? outcome->first : NULL;
    const struct fl_process_facts *task = first ? task_of(&analysis->facts, first->process) : NULL;
    if (!has_failed(task))
        task = gravity(analysis->node) != FAILED ? find_forgotten(&analysis->facts) : NULL;
    if (task)
        follow(analysis, task);
    if (!first)
        return 0;
    /* To a wrapped task, its launcher's clean-up is a signal from outside. */
    const struct fl_event *signal = analysis->last_signal;
    if (signal && signal->time >= first->time - SIGNAL_DELAY &&
        signal->time <= fl_max(first->time, outcome->failure) + FL_CLEAN_UP_TIME &&
        (analysis->facts.node_count > 1 ||
         fl_attrs_number(analysis->node->job->attrs, "tasks") > 1))
        analysis->last_signal = NULL;
    const struct fl_outcome *leading = fl_leading_outcome(analysis);
    return fl_keep_telling_lines(analysis, leading->stuck ? first : leading->first);
}
