/* Which series a tracker gives. */
#include <errno.h>
#include <stdlib.h>

#include "analysis/unseen_ranks.h"
#include "base/array.h"
#include "base/clock.h"
#include "formats/stormlog/tracker_state.h"

/* Stormlog aligns ranks by their first samples, so a launcher's own should not come before rank
 * 0's. */
#define LAUNCH_TIME (60 * FL_SECOND)

void fl_name_collector(struct subject *subject, bool amd)
{
    subject->state.origin.collector = subject->card == FL_STORMLOG_CPU ? "stormlog.cpu_tracker"
                                      : amd                            ? "stormlog.rocm_tracker"
                                                                       : "stormlog.cuda_tracker";
}

void fl_begin_subject(struct subject *subject, int64_t card, int64_t ordinal, bool amd)
{
    subject->card = card;
    subject->state.origin.numbers.device = ordinal;
    fl_name_collector(subject, amd);
    subject->last = subject->host_memory = subject->outside = FL_UNKNOWN;
    subject->high = subject->peak = 0;
    for (size_t i = 0; i < FL_TELEMETRY_COUNTERS; i++)
        subject->state.counters[i] = FL_UNKNOWN;
    int64_t unknown[FL_TELEMETRY_COUNTERS];
    memcpy(unknown, subject->state.counters, sizeof unknown);
    fl_derive_counters(unknown, FL_UNKNOWN, subject->state.counters);
}

void fl_set_ranks(struct fl_stormlog_origin *origin, int64_t rank, int64_t local_rank,
                  int64_t world_size)
{
    struct fl_stormlog_numbers *numbers = &origin->numbers;
    numbers->rank = fl_max(rank, 0);
    numbers->local_rank = fl_max(fl_or(local_rank, rank), 0);
    numbers->world_size =
        fl_max(world_size, fl_saturated_sum(fl_max(numbers->rank, numbers->local_rank), 1));
}

struct subject *fl_series_of(struct fl_tracker *tracker, int64_t rank)
{
    for (struct subject *subject = tracker->whole.next; subject; subject = subject->next)
        if (subject->state.origin.numbers.rank == rank)
            return subject;
    return tracker->head;
}

static int64_t number_of(const struct fl_process_facts *process, const char *key)
{
    return fl_attrs_number(process->track->attrs, key);
}

static void take_ranks(struct subject *subject, const struct fl_process_facts *process)
{
    fl_set_ranks(&subject->state.origin, process->rank, number_of(process, "local_rank"),
                 number_of(process, "world_size"));
}

/* Keeps the ranks in order. */
static struct subject *add_rank(struct fl_tracker *tracker, const struct fl_process_facts *process)
{
    struct subject **link = &tracker->whole.next;
    while (*link && (*link)->state.origin.numbers.rank < process->rank)
        link = &(*link)->next;
    if (*link && (*link)->state.origin.numbers.rank == process->rank)
        return *link;
    struct subject *rank = calloc(1, sizeof *rank);
    if (!rank) {
        tracker->export.spool.failure = -ENOMEM;
        return NULL;
    }
    const struct subject *whole = &tracker->whole;
    rank->state.origin = whole->state.origin;
    fl_begin_subject(rank, whole->card, whole->state.origin.numbers.device, false);
    rank->state.origin.collector = whole->state.origin.collector;
    rank->state.origin.numbers.pid = fl_max(process->pid, FL_STORMLOG_NO_PID);
    take_ranks(rank, process);
    rank->next = *link;
    return *link = rank;
}

static bool has_launcher(const struct fl_facts *facts, const struct fl_node *node)
{
    bool found = node->job && fl_starts_ranks_below(fl_attrs_text(node->job->attrs, "command", ""));
    for (size_t i = 0; !found && i < facts->process_count; i++)
        found = fl_starts_ranks_below(facts->processes[i].command);
    return found;
}

static void choose_division(struct fl_tracker *tracker, const struct fl_node *node)
{
    const struct fl_facts *facts = &tracker->facts;
    const struct fl_process_facts *ranked = NULL;
    if (tracker->settings.undivided) {
        tracker->division = AS_WHOLE;
        return;
    }
    for (size_t i = 0; i < facts->process_count && tracker->division != BY_RANK; i++) {
        const struct fl_process_facts *process = &facts->processes[i];
        if (process->rank < 0)
            continue;
        bool launched = node->root && node->root->rank < 0 && number_of(process, "world_size") > 1;
        if (launched || (ranked && ranked->rank != process->rank))
            tracker->division = BY_RANK;
        ranked = ranked ? ranked : process;
    }
    if (tracker->division == BY_RANK)
        return;
    bool awaited = !ranked && tracker->export.after < LAUNCH_TIME && has_launcher(facts, node);
    tracker->division = awaited ? AWAITING_RANKS : AS_WHOLE;
    if (ranked && tracker->settings.rank < 0)
        take_ranks(&tracker->whole, ranked);
}

void fl_find_subjects(struct fl_tracker *tracker)
{
    const struct fl_facts *facts = &tracker->facts;
    struct fl_exported_track *tracks = tracker->export.tracks;
    for (const struct fl_node *node = facts->nodes; node < facts->nodes + facts->node_count;
         node++) {
        choose_division(tracker, node);
        bool leads = tracker->division == BY_RANK && node->root && node->root->rank >= 0;
        struct subject *rank = leads ? add_rank(tracker, node->root) : NULL;
        tracker->head = rank ? rank : &tracker->whole;
        if (node->job)
            tracks[node->job->index].state = &tracker->head->state;
    }
    for (size_t i = 0; i < facts->process_count; i++) {
        const struct fl_process_facts *process = &facts->processes[i];
        struct subject *rank =
            tracker->division == BY_RANK && process->rank >= 0 ? add_rank(tracker, process) : NULL;
        tracker->tracks[process->track->index].rank = rank;
        tracks[process->track->index].state = rank ? &rank->state : &tracker->head->state;
    }
}
