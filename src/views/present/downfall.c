/* Once a job has failed, the rest is clean-up, whose figures tell nobody anything. */
#include "views/present/latest.h"

#include <signal.h>

/* Launchers give the other ranks some 30 s. */
#define LONGEST_CLEAN_UP (45 * FL_SECOND)

static bool has_failed(int64_t signal, int64_t exit_code)
{
    return signal > 0 || exit_code > 0;
}

int64_t fl_find_downfall(const struct fl_present *present)
{
    const struct fl_facts *facts = &present->facts;
    bool failed = false;
    int64_t attempt = 0, downfall = FL_NEVER;
    for (const struct fl_node *node = facts->nodes; node < facts->nodes + facts->node_count; node++)
        failed |= node->job && !node->imported_from &&
                  has_failed(fl_attrs_number(node->job->attrs, "signal"),
                             fl_attrs_number(node->job->attrs, "exit_code"));
    if (!failed || present->live || facts->run->selected.to != FL_UNKNOWN)
        return downfall;
    for (size_t i = 0; i < facts->process_count; i++)
        attempt = fl_max(attempt, facts->processes[i].restart);
    for (size_t i = 0; i < facts->process_count; i++) {
        const struct fl_process_facts *process = &facts->processes[i];
        int64_t end = fl_or(process->dying, process->end);
        bool brief = end < fl_saturated_sum(process->start, FL_LAST_MOMENTS);
        bool grave = process->rank >= 0 ? process->restart == attempt : process->signal == SIGKILL;
        int64_t since = present->to - (grave ? LONGEST_CLEAN_UP : FL_LAST_MOMENTS);
        if (has_failed(process->signal, process->exit_code) && !brief &&
            end > fl_max(since, fl_run_begin(facts->run)))
            downfall = fl_min(downfall, end - 1);
    }
    return downfall;
}
