#include "analysis/by_rank.h"

#include <errno.h>
#include <stdlib.h>

static int in_order(const void *left, const void *right)
{
    const struct fl_ranked *a = left, *b = right;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    return (a->place > b->place) - (a->place < b->place);
}

static struct fl_ranked_range allocate(struct fl_analysis *analysis, size_t count)
{
    return (struct fl_ranked_range){
        fl_analysis_allocate(analysis, (count + 1) * sizeof(struct fl_ranked)), count
    };
}

int fl_index_by_rank(struct fl_by_rank *index, struct fl_analysis *analysis)
{
    const struct fl_totals *totals = &analysis->scopes.totals;
    const struct fl_gpus *gpus = &analysis->facts.gpus;
    *index = (struct fl_by_rank){ allocate(analysis, totals->count),
                                  allocate(analysis, gpus->holder_count) };
    if (!index->totals.items || !index->holders.items)
        return -ENOMEM;
    for (size_t i = 0; i < totals->count; i++)
        index->totals.items[i] = (struct fl_ranked){ totals->items[i]->rank, i, totals->items[i] };
    for (size_t i = 0; i < gpus->holder_count; i++)
        index->holders.items[i] =
            (struct fl_ranked){ gpus->holders[i].process->rank, i, &gpus->holders[i] };
    qsort(index->totals.items, totals->count, sizeof(struct fl_ranked), in_order);
    qsort(index->holders.items, gpus->holder_count, sizeof(struct fl_ranked), in_order);
    return 0;
}

struct fl_ranked_range fl_of_rank(struct fl_ranked_range all, int64_t rank)
{
    size_t first = 0, count = 0;
    for (size_t end = all.count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (all.items[middle].rank < rank)
            first = middle + 1;
        else
            end = middle;
    }
    while (first + count < all.count && all.items[first + count].rank == rank)
        count++;
    return (struct fl_ranked_range){ all.items + first, count };
}
