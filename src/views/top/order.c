#include <math.h>
#include <stdlib.h>

#include "views/top/columns.h"
#include "views/top/top.h"

const char *const fl_order_names[FL_ORDERS] = { "trend", "memory", "cpu", "gpu", "rank" };

struct sorting {
    const struct fl_top *top;
    bool of_processes;
};

/* The greater comes first. */
static double weight(const struct fl_party *party, enum fl_top_order order)
{
    switch (order) {
    case FL_ORDER_TREND:
        return (double)fl_max(party->memory.bytes_per_s, 0);
    case FL_ORDER_MEMORY:
        return (double)party->memory.bytes;
    case FL_ORDER_CPU:
        return party->gpu       ? (double)party->device[FL_DEVICE_BUSY]
               : party->current ? fmax(party->cores, -1)
                                : -1;
    case FL_ORDER_GPU:
        return (double)party->gpu_memory;
    default:
        return 0;
    }
}

/* Not what a clean-up ended, nor the workers that a running job has ended itself. */
static bool leads(const struct sorting *sorting, const struct fl_party *party)
{
    const struct fl_present *present = sorting->top->present;
    if (!party->process || !fl_party_failed(party))
        return false;
    if (present->live)
        return !sorting->of_processes;
    return party->current &&
           fl_or(party->process->dying, fl_or(party->process->end, 0)) - 1 <= present->downfall;
}

static int by_order(const void *left, const void *right, void *context)
{
    const struct sorting *sorting = context;
    const struct fl_top *top = sorting->top;
    const struct fl_party *a = left, *b = right;
    bool by_trend = top->order == FL_ORDER_TREND;
    bool by_size = sorting->of_processes && top->order != FL_ORDER_RANK;
    const struct fl_process_facts none = { 0 };
    const struct fl_process_facts *first = a->process ? a->process : &none;
    const struct fl_process_facts *second = b->process ? b->process : &none;

    const double keys[][2] = {
        { by_trend && leads(sorting, b), by_trend && leads(sorting, a) },
        { by_trend && b->current, by_trend && a->current },
        { weight(b, top->order), weight(a, top->order) },
        { by_size ? (double)b->memory.bytes : 0, by_size ? (double)a->memory.bytes : 0 },
        { first->rank < 0, second->rank < 0 },
        { (double)first->rank, (double)second->rank },
        { (double)a->node->stream->host, (double)b->node->stream->host },
        { a->gpu ? (double)(a->gpu - b->gpu) : 0, 0 },
        { (double)first->start, (double)second->start },
        { (double)first->pid, (double)second->pid },
    };
    for (size_t i = 0; i < FL_COUNT(keys); i++)
        if (keys[i][0] != keys[i][1])
            return (keys[i][0] < keys[i][1]) != top->reversed ? -1 : 1;
    return 0;
}

void fl_top_sort(const struct fl_top *top)
{
    const struct fl_present *present = top->present;
    const struct fl_parties all[] = { present->hosts, present->gpus, present->ranks,
                                      present->processes };
    for (size_t i = 0; i < FL_COUNT(all); i++)
        qsort_r(all[i].items, all[i].count, sizeof *all[i].items, by_order,
                &(struct sorting){ top, all[i].items == present->processes.items });
}
