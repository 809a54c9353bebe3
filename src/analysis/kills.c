#include "analysis/kills.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/history.h"
#include "analysis/whole_run.h"
#include "base/array.h"
#include "base/clock.h"

/* The signal follows the count within microseconds; this allows for a busy machine. */
#define SIGNAL_DELAY (20 * FL_MILLISECOND)
#define LOG_DELAY FL_SECOND
/* How much of the end a recorder takes with it, and a little more. */
#define UNRECORDED_END 0.3
#define NEAR_LIMIT 0.9
#define SAME_SHORTAGE (2 * FL_SECOND)

static int add(struct fl_kills *kills, struct fl_kill kill)
{
    if (!FL_RESERVE(kills->items, kills->capacity, kills->count + 1))
        return -ENOMEM;
    size_t at = kills->count++;
    for (; at && kills->items[at - 1].time > kill.time; at--)
        kills->items[at] = kills->items[at - 1];
    kills->items[at] = kill;
    return 0;
}

static int add_victim(struct fl_kills *kills, const struct fl_process_facts *victim,
                      enum fl_kill_evidence evidence, bool proven, int64_t time)
{
    return add(kills, (struct fl_kill){ evidence, proven, victim->node, victim, victim->cgroup,
                                        fl_min(time, fl_or(victim->dying, time)) });
}

static bool is_victim(const struct fl_kills *kills, const struct fl_process_facts *process)
{
    for (size_t i = 0; i < kills->count; i++)
        if (kills->items[i].victim == process)
            return true;
    return false;
}

static int match_logged(const struct fl_facts *facts, const struct fl_event *event,
                        struct fl_kills *kills)
{
    const struct fl_node *node = &facts->nodes[event->track->stream];
    for (size_t i = 0; i < node->process_count; i++) {
        const struct fl_process_facts *process = &facts->processes[node->first_process + i];
        bool lived_then = process->start <= event->time &&
                          (process->signal == SIGKILL
                               ? process->end >= event->time - 60 * LOG_DELAY
                               : fl_or(process->end, INT64_MAX) >= event->time - LOG_DELAY);
        if (process->pid == event->pid && process->exit_code == FL_UNKNOWN && lived_then &&
            !is_victim(kills, process))
            return add_victim(kills, process,
                              node->imported_from ? FL_KILL_REPORTED : FL_KILL_LOGGED, true,
                              event->time);
    }
    return 0;
}

static int64_t logged_during(const struct fl_facts *facts, const struct fl_event *counted)
{
    int64_t logged = 0;
    for (size_t i = 0; i < facts->event_count; i++) {
        const struct fl_event *event = &facts->events[i];
        logged += event->kind == FL_EVENT_KILL_LOGGED &&
                  event->track->stream == counted->track->stream && event->time >= counted->since &&
                  event->time <= counted->time + LOG_DELAY;
    }
    return logged;
}

static bool has_counter(const struct fl_track *cgroup)
{
    return cgroup && fl_attrs_number(cgroup->attrs, "counts_kills") == 1;
}

static bool could_be_counted(const struct fl_process_facts *process, const struct fl_event *event)
{
    bool by_host = event->track == process->node->host;
    return (by_host ? !has_counter(process->cgroup) : process->cgroup == event->track) &&
           process->dying >= event->since && process->dying <= event->time + SIGNAL_DELAY &&
           process->exit_code == FL_UNKNOWN &&
           (process->signal == SIGKILL || process->signal == FL_UNKNOWN);
}

/* Large against the limit, or among the largest of many in a job that fills it. */
static bool worth_killing(const struct fl_facts *facts, const struct fl_process_facts *process)
{
    const struct fl_node *node = process->node;
    int64_t room = fl_or(node->limit, fl_or(node->host_total, INT64_MAX)), largest = 0;
    for (size_t i = 0; i < node->process_count; i++) {
        const struct fl_process_facts *other = &facts->processes[node->first_process + i];
        if (other->start <= process->dying && fl_or(other->end, INT64_MAX) >= process->dying)
            largest = fl_max(largest, other->last_rss);
    }
    return process->peak_rss >= room / 20 ||
           (node->peak >= room / 2 && process->peak_rss >= largest / 2);
}

/* The kernel picks the largest; a launcher's clean-up may follow within the same tick. */
static const struct fl_process_facts *best_candidate(const struct fl_facts *facts,
                                                     const struct fl_event *event,
                                                     const struct fl_kills *kills)
{
    const struct fl_process_facts *best = NULL;
    const struct fl_node *node = &facts->nodes[event->track->stream];
    for (size_t i = 0; i < node->process_count; i++) {
        const struct fl_process_facts *process = &facts->processes[node->first_process + i];
        if (!could_be_counted(process, event) || is_victim(kills, process))
            continue;
        bool known = process->signal == SIGKILL, best_known = best && best->signal == SIGKILL;
        if (!known && !worth_killing(facts, process))
            continue;
        if (!best || process->last_rss / 2 > fl_or(best->last_rss, 0) ||
            (known > best_known && process->last_rss >= best->last_rss / 2) ||
            (known == best_known && process->last_rss > best->last_rss))
            best = process;
    }
    return best;
}

/* Whether the job held so much of its limit that no neighbour could have been larger. */
static bool outweighs_neighbours(const struct fl_process_facts *process)
{
    const struct fl_node *node = process->node;
    return node->limit != FL_UNKNOWN && process->last_rss > node->limit - fl_or(node->peak, 0);
}

/* Sets *explained unless a kill in the job's cgroup is left with no victim. */
static int match_counted(const struct fl_facts *facts, const struct fl_event *event,
                         struct fl_kills *kills, bool *explained)
{
    bool by_cgroup = fl_facts_cgroup(facts, event->track) != NULL;
    *explained = !by_cgroup;
    for (size_t i = 0; i < kills->count; i++)
        *explained |=
            kills->items[i].time >= event->since && kills->items[i].time <= event->time + LOG_DELAY;
    for (int64_t left = event->kills - logged_during(facts, event); left > 0; left--) {
        const struct fl_process_facts *victim = best_candidate(facts, event, kills);
        if (!victim)
            break;
        bool sigkill = victim->signal == SIGKILL;
        enum fl_kill_evidence evidence = !by_cgroup ? FL_KILL_HOST_COUNTER
                                         : sigkill  ? FL_KILL_CGROUP_COUNTER
                                                    : FL_KILL_VANISHED;
        if (add_victim(kills, victim, evidence,
                       by_cgroup && (sigkill || outweighs_neighbours(victim)), event->time))
            return -ENOMEM;
        *explained = true;
    }
    return 0;
}

/* A child that filled the limit between two looks leaves only its page faults and its maximum RSS,
 * which pass to the parent that reaps it. */
static int match_never_sampled(const struct fl_facts *facts, const struct fl_event *event,
                               struct fl_kills *kills)
{
    const struct fl_node *node = &facts->nodes[event->track->stream];
    kills->neighbour = event;
    if (!node->job || !node->host || node->limit == FL_UNKNOWN)
        return 0;
    struct fl_history history;
    int result = fl_history_read(&history, facts, node, event->since, event->time);
    const struct fl_series *faults = NULL, *held = NULL, *memory = NULL, *high = NULL;
    if (!result) {
        faults = fl_history_series(&history, node->job, FL_SERIES_CHILD_FAULTS);
        memory = fl_history_series(&history, node->job, FL_SERIES_MEMORY);
        high = fl_history_series(&history, node->job, FL_SERIES_HIGH);
        held = fl_history_series(&history, event->track, FL_SERIES_HELD);
    }
    if (faults && held && memory && high) {
        int64_t room = node->limit - fl_series_last(held);
        int64_t page = fl_page_size_of(node);
        int64_t faulted = (faults->high_after - fl_series_last(faults)) * page;
        int64_t unseen =
            fl_max(faulted, high->high_after - fl_max(memory->high_after, fl_series_last(high)));
        if (faulted > 0 && room >= node->limit / 4 && unseen >= room * 3 / 4) {
            kills->neighbour = NULL;
            result = add(kills, (struct fl_kill){ FL_KILL_NEVER_SAMPLED, false, node, NULL,
                                                  event->track, event->time });
        }
    }
    fl_history_free(&history);
    return result;
}

static bool nears(const struct fl_trend *trend, int64_t limit, int64_t last_time)
{
    if (trend->value == FL_UNKNOWN || limit == FL_UNKNOWN)
        return false;
    /* Rows come while a value moves, so an older one shows that it had stopped. */
    bool rising = trend->bytes_per_s > 0 && trend->value >= limit / 2 &&
                  last_time - trend->time < FL_SECOND / 20;
    double unseen = rising ? (double)trend->bytes_per_s * UNRECORDED_END : 0;
    return (double)trend->value + unseen >= NEAR_LIMIT * (double)limit;
}

static const struct fl_process_facts *largest_at_end(const struct fl_facts *facts,
                                                     const struct fl_node *node)
{
    const struct fl_process_facts *largest = NULL;
    for (size_t i = 0; i < node->process_count; i++) {
        const struct fl_process_facts *process = &facts->processes[node->first_process + i];
        if (process->end == FL_UNKNOWN && (!largest || process->last_rss > largest->last_rss))
            largest = process;
    }
    return largest;
}

/* Kubernetes kills a whole container at once, and a host in trouble may kill the recorder too. */
static int infer_from_end(const struct fl_facts *facts, const struct fl_node *node,
                          struct fl_kills *kills)
{
    const struct fl_process_facts *root = node->root;
    if (!node->job || !root || node->successor)
        return 0;
    bool by_cgroup = strcmp(fl_attrs_text(node->job->attrs, "limit_source", ""), "cgroup") == 0;
    if (root->signal == SIGKILL && !by_cgroup && node->limit != FL_UNKNOWN &&
        root->last_own > node->limit)
        return add_victim(kills, root, FL_KILL_BEYOND_GRANT, false, root->end);
    const struct fl_process_facts *largest = largest_at_end(facts, node);
    if (node->stream->state != FL_STREAM_ABANDONED || node->stream->outlived ||
        root->end != FL_UNKNOWN || !largest || !fl_whole_run_has(facts->run, "oom_kill", largest))
        return 0;
    int64_t last = node->stream->last_time;
    bool near = nears(&node->memory, node->limit, last) ||
                (node->host_available != FL_UNKNOWN && node->memory.value > node->host_total / 4 &&
                 node->host_available < node->host_total / 50);
    for (const struct fl_cgroup_facts *cgroup = fl_facts_cgroup(facts, largest->cgroup); cgroup;
         cgroup = fl_facts_parent_cgroup(facts, cgroup))
        near |= nears(&cgroup->held, cgroup->limit, last);
    return near ? add(kills, (struct fl_kill){ FL_KILL_RECORDER_DIED, false, node, largest,
                                               largest->cgroup, last })
                : 0;
}

int fl_find_kills(const struct fl_facts *facts, struct fl_kills *kills)
{
    *kills = (struct fl_kills){ 0 };
    const struct fl_event *unexplained = NULL;
    int result = 0;
    for (size_t i = 0; i < facts->event_count && !result; i++)
        if (facts->events[i].kind == FL_EVENT_KILL_LOGGED)
            result = match_logged(facts, &facts->events[i], kills);
    for (size_t i = 0; i < facts->event_count && !result; i++) {
        bool explained = true;
        if (facts->events[i].kind == FL_EVENT_KILL_COUNTED)
            result = match_counted(facts, &facts->events[i], kills, &explained);
        if (!explained)
            unexplained = &facts->events[i];
    }
    if (!result && !kills->count && unexplained)
        result = match_never_sampled(facts, unexplained, kills);
    for (size_t i = 0; i < facts->node_count && !result && !kills->count; i++)
        result = infer_from_end(facts, &facts->nodes[i], kills);
    return result;
}

const struct fl_kill *fl_leading_kill(const struct fl_kills *kills,
                                      const struct fl_process_facts *root, int64_t exit_code)
{
    const struct fl_kill *lead = &kills->items[kills->count - 1];
    int64_t gap = lead->victim == root ? SAME_SHORTAGE : FL_CLEAN_UP_TIME;
    while (lead > kills->items && (exit_code == 0 || lead->time - lead[-1].time <= gap))
        lead--;
    return lead;
}
