#include "analysis/ranks.h"

#include <errno.h>
#include <stdlib.h>

#include "analysis/facts.h"
#include "base/array.h"
#include "base/order.h"

/* A shell or another wrapper holds less than one part in so many of what its program does. */
#define WRAPPER_PARTS 4

static int compare(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int by_rank_and_age(const void *left, const void *right)
{
    const struct fl_process_facts *a = *(const struct fl_process_facts *const *)left;
    const struct fl_process_facts *b = *(const struct fl_process_facts *const *)right;
    if (a->restart != b->restart)
        return compare(a->restart, b->restart);
    if (a->rank != b->rank)
        return compare(a->rank, b->rank);
    return a->start != b->start ? compare(a->start, b->start) : (a > b) - (a < b);
}

/* The oldest that is no mere wrapper. Workers are younger, however large they grow. */
static const struct fl_process_facts *choose_main(const struct fl_rank_facts *rank)
{
    int64_t largest = 0;
    for (size_t i = 0; i < rank->member_count; i++)
        largest = fl_max(largest, rank->members[i]->peak_rss);
    for (size_t i = 0; i < rank->member_count; i++) {
        const struct fl_process_facts *member = rank->members[i];
        if (member->probed || member->peak_rss >= fl_min(largest / WRAPPER_PARTS, 16 * FL_MIB))
            return member;
    }
    return rank->members[0];
}

/* A size that more than half declare wins this vote. */
static int64_t world_size_of(const struct fl_attempt *attempt)
{
    int64_t size = 0, lead = 0;
    for (size_t i = 0; i < attempt->count; i++) {
        int64_t declared = fl_attrs_number(attempt->ranks[i].main->track->attrs, "world_size");
        if (declared <= 1)
            continue;
        if (!lead)
            size = declared;
        lead += declared == size ? 1 : -1;
    }
    return fl_max(size, fl_min(attempt->ranks[attempt->count - 1].rank, INT64_MAX - 1) + 1);
}

static void add_member(struct fl_ranks *ranks, const struct fl_facts *facts,
                       const struct fl_process_facts *const *member)
{
    const struct fl_process_facts *process = *member;
    size_t count = ranks->count;
    bool restarted = !count || ranks->items[count - 1].restart != process->restart;
    if (restarted)
        ranks->attempts[ranks->attempt_count++] =
            (struct fl_attempt){ .restart = process->restart, .ranks = ranks->items + count };
    if (restarted || ranks->items[count - 1].rank != process->rank) {
        ranks->items[ranks->count++] = (struct fl_rank_facts){ .rank = process->rank,
                                                               .restart = process->restart,
                                                               .members = member };
        ranks->attempts[ranks->attempt_count - 1].count++;
    }
    struct fl_rank_facts *rank = &ranks->items[ranks->count - 1];
    rank->member_count++;
    ranks->by_process[process - facts->processes] = rank;
}

int fl_ranks_gather(struct fl_ranks *ranks, const struct fl_facts *facts)
{
    size_t room = facts->process_count + 1, count = 0;
    *ranks = (struct fl_ranks){
        .items = calloc(room, sizeof *ranks->items),
        .attempts = calloc(room, sizeof *ranks->attempts),
        .members = calloc(room, sizeof(struct fl_process_facts *)),
        .by_process = calloc(room, sizeof(struct fl_rank_facts *)),
    };
    if (!ranks->items || !ranks->attempts || !ranks->members || !ranks->by_process)
        return -ENOMEM;
    for (size_t i = 0; i < facts->process_count; i++)
        if (facts->processes[i].rank >= 0 && !facts->processes[i].continued)
            ranks->members[count++] = &facts->processes[i];
    qsort(ranks->members, count, sizeof(struct fl_process_facts *), by_rank_and_age);
    for (size_t i = 0; i < count; i++)
        add_member(ranks, facts, &ranks->members[i]);
    for (size_t i = 0; i < ranks->count; i++)
        ranks->items[i].main = choose_main(&ranks->items[i]);
    for (size_t i = 0; i < ranks->attempt_count; i++)
        ranks->attempts[i].world_size = world_size_of(&ranks->attempts[i]);
    return 0;
}

void fl_ranks_free(struct fl_ranks *ranks)
{
    free(ranks->items);
    free(ranks->attempts);
    free(ranks->members);
    free(ranks->by_process);
}

const struct fl_rank_facts *fl_rank_of(const struct fl_facts *facts,
                                       const struct fl_process_facts *process)
{
    return process ? facts->ranks.by_process[process - facts->processes] : NULL;
}

const struct fl_rank_facts *fl_rank_numbered(const struct fl_attempt *attempt, int64_t rank)
{
    size_t at = FL_COUNT_BELOW(attempt->ranks, attempt->count, rank, rank);
    return at < attempt->count && attempt->ranks[at].rank == rank ? &attempt->ranks[at] : NULL;
}
