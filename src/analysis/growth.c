#include "analysis/growth.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/whole.h"

/* The final rise is the time that the last part, one in this many, of the memory took to fill. */
#define FINAL_PART 8
#define NOTABLE_PART 50

struct search {
    const struct fl_facts *facts;
    const struct fl_history *history;
    const struct fl_process_facts *victim;
    const struct fl_series *memory, *held; /* of the job; of the limiting cgroup, or NULL */
    int64_t victim_unseen;                 /* its growth after its last sample */
    int64_t total, rise_start;
};

static const struct fl_series *own_series(const struct search *search,
                                          const struct fl_process_facts *process)
{
    return fl_history_series(search->history, process->track, FL_SERIES_OWN);
}

/* The pages that a survivor shared with the victim become its own, which is no growth. */
static int64_t rise_after(const struct search *search, const struct fl_process_facts *process)
{
    const struct fl_series *own = own_series(search, process);
    const struct fl_series *anon =
        fl_history_series(search->history, process->track, FL_SERIES_ANON);
    if (!own || !anon)
        return 0;
    return fl_min(own->high_after - fl_series_last(own), anon->high_after - fl_series_last(anon));
}

/* A sample can catch the victim already being emptied, so its last is not trusted alone. Survivors
 * are sampled again just after the kill, which shows what they were taking. */
static int64_t final_value(const struct search *search, const struct fl_process_facts *process)
{
    const struct fl_series *own = own_series(search, process);
    if (process == search->victim)
        return (own ? own->high_before : 0) + search->victim_unseen;
    return own ? fl_series_last(own) + rise_after(search, process) : 0;
}

static int64_t recent_rise(const struct search *search, const struct fl_process_facts *process)
{
    const struct fl_history *history = search->history;
    const struct fl_series *own = own_series(search, process);
    int64_t from = history->moment - 3 * history->node->interval;
    return own ? final_value(search, process) - fl_shape_low(&own->shape, from, history->moment)
               : 0;
}

/* What was free at the last sample was taken by the victim, unless the survivors still hold it or
 * were the ones growing. */
static int64_t unseen_growth(const struct search *search, int64_t limit)
{
    const struct fl_process_facts *victim = search->victim;
    if (!victim || victim->end == FL_UNKNOWN)
        return 0;
    int64_t by_hwm = fl_max(fl_or(victim->peak_rss, 0) - fl_or(victim->last_rss, 0), 0);
    bool hwm_is_final = fl_attrs_number(victim->track->attrs, "final_peak") == 1;
    if (!search->held || search->held->settled == FL_UNKNOWN)
        return hwm_is_final ? by_hwm : 0;
    int64_t before = search->held->high_before, taken = 0, others_pace = 0;
    for (size_t i = 0; i < search->facts->process_count; i++) {
        const struct fl_process_facts *process = &search->facts->processes[i];
        const struct fl_series *own = process == victim ? NULL : own_series(search, process);
        taken += own ? rise_after(search, process) : 0;
        others_pace += own ? recent_rise(search, process) : 0;
    }
    taken = fl_max(taken, search->held->settled - (before - final_value(search, victim)));
    int64_t unseen = fl_max(limit - before - taken, 0);
    if (hwm_is_final)
        return fl_min(unseen, by_hwm);
    bool others_were_growing = recent_rise(search, victim) < others_pace;
    return others_were_growing && unseen <= fl_max(others_pace, limit / FINAL_PART) ? 0 : unseen;
}

/* A point holds for as long as nothing changes, but the change began at most this much earlier. */
static int64_t cell_before(const struct search *search, int64_t time)
{
    return fl_max(search->history->node->interval, (search->history->moment - time) / 8);
}

static int64_t find_rise_start(const struct search *search)
{
    const struct fl_series *total = search->held ? search->held : search->memory;
    const struct fl_point *points = total->shape.points;
    size_t count = total->shape.count;
    while (count && points[count - 1].high < total->high_before) /* the kill had already begun */
        count--;
    int64_t rose = search->history->moment;
    while (count && points[count - 1].value > search->total - search->total / FINAL_PART)
        rose = points[--count].time;
    return count ? fl_max(points[count - 1].time, rose - cell_before(search, rose)) : 0;
}

static int64_t final_rise(const struct search *search, const struct fl_process_facts *process)
{
    const struct fl_series *own = own_series(search, process);
    return final_value(search, process) - (own ? fl_shape_at(&own->shape, search->rise_start) : 0);
}

static bool are_one_pool(const struct fl_process_facts *a, const struct fl_process_facts *b)
{
    return a == b || (a->forked && b->forked && a->ppid == b->ppid && a->node == b->node);
}

/* The workers that one process forked run the same code, so they are weighed together. */
static int64_t pool_growth(const struct search *search, const struct fl_process_facts *member)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < search->facts->process_count; i++)
        if (are_one_pool(member, &search->facts->processes[i]))
            bytes += fl_max(final_rise(search, &search->facts->processes[i]), 0);
    return bytes;
}

static struct fl_growth largest(const struct search *search)
{
    const struct fl_facts *facts = search->facts;
    struct fl_growth growth = { .source = FL_GROWTH_PROCESS };
    int64_t leading_pool = 0;
    for (size_t i = 0; i < facts->process_count; i++) {
        const struct fl_process_facts *process = &facts->processes[i];
        int64_t bytes = final_rise(search, process);
        if (bytes <= 0)
            continue;
        bool same_pool = growth.process && are_one_pool(process, growth.process);
        int64_t pool = same_pool ? leading_pool : pool_growth(search, process);
        if (pool > leading_pool || (same_pool && bytes > growth.bytes)) {
            leading_pool = pool;
            growth.bytes = bytes;
            growth.process = process;
        }
    }
    for (size_t i = 0; growth.process && i < facts->process_count; i++) {
        const struct fl_process_facts *process = &facts->processes[i];
        int64_t bytes = final_rise(search, process);
        if (process == growth.process || bytes <= 0)
            continue;
        if (bytes * 2 >= growth.bytes ||
            (!are_one_pool(process, growth.process) && bytes * 8 >= growth.bytes &&
             pool_growth(search, process) * 2 >= leading_pool)) {
            growth.peers++;
            growth.peers_bytes += bytes;
        }
    }
    return growth;
}

/* One that had long finished growing, as after loading a model, yields to one that went on. */
static struct fl_growth last_to_rise(struct search *search)
{
    const struct fl_history *history = search->history;
    for (;;) {
        struct fl_growth growth = largest(search);
        const struct fl_series *own = growth.process ? own_series(search, growth.process) : NULL;
        if (!own)
            return growth;
        int64_t level = final_value(search, growth.process) - growth.bytes / NOTABLE_PART;
        struct search later = *search;
        later.rise_start = history->moment;
        for (size_t i = own->shape.count; i && own->shape.points[i - 1].value >= level; i--)
            later.rise_start = own->shape.points[i - 1].time;
        int64_t pause = history->moment - later.rise_start;
        struct fl_growth successor = largest(&later);
        if (later.rise_start <= search->rise_start || pause < 5 * history->node->interval ||
            pause < (history->moment - search->rise_start) / 4 ||
            successor.bytes + successor.peers_bytes < search->total / NOTABLE_PART)
            return growth;
        *search = later;
    }
}

/* Widens the measured window to the whole of the grower's climb: back to where it paused, or to
 * where it grew at quite another pace, as at start-up. */
static void trace_back(const struct search *search, struct fl_growth *growth, int64_t start)
{
    const struct fl_history *history = search->history;
    const struct fl_series *own = own_series(search, growth->process);
    int64_t final = final_value(search, growth->process);
    int64_t base = own ? fl_shape_at(&own->shape, start) : 0;
    while (own && start > 0) {
        int64_t age = history->moment - start;
        int64_t time = fl_max(start - fl_max(age / 8, 2 * history->node->interval), 0);
        int64_t value = fl_shape_at(&own->shape, time);
        double pace = (double)(final - base) / (double)fl_max(age, 1);
        double earlier = (double)(base - value) / (double)(start - time);
        if (earlier <= pace / 3 || earlier > pace * 3)
            break;
        start = time;
        base = value;
    }
    if (final > base) {
        growth->peers_bytes =
            fl_whole((double)growth->peers_bytes * (double)(final - base) / (double)growth->bytes);
        growth->bytes = final - base;
    }
    growth->duration = history->moment - fl_max(start, growth->process->start);
}

static int64_t rise_to(const struct search *search, const struct fl_series *series, int64_t value)
{
    return value - fl_shape_at(&series->shape, search->rise_start);
}

/* Memory under the limit that no process of the job took. */
static struct fl_growth elsewhere(const struct search *search,
                                  const struct fl_cgroup_facts *limiter)
{
    const struct fl_series *held = search->held, *memory = search->memory;
    struct fl_growth growth = { .duration = search->history->moment - search->rise_start };
    if (!limiter || !held)
        return growth;
    growth.bytes = rise_to(search, held, search->total);
    for (size_t i = 0; i < search->facts->process_count; i++)
        growth.bytes -= final_rise(search, &search->facts->processes[i]);
    const struct fl_series *shmem =
        fl_history_series(search->history, limiter->track, FL_SERIES_SHMEM);
    int64_t files =
        shmem ? rise_to(search, shmem, fl_max(shmem->high_before, shmem->high_after)) : 0;
    int64_t strangers =
        rise_to(search, held, held->high_before) - rise_to(search, memory, memory->high_before);
    if (held->settled != FL_UNKNOWN && memory->settled != FL_UNKNOWN)
        strangers = fl_max(strangers, rise_to(search, held, held->settled) -
                                          rise_to(search, memory, memory->settled));
    if (files * 2 >= growth.bytes)
        growth.source = FL_GROWTH_TMPFS;
    else if (strangers * 2 >= growth.bytes)
        growth.source = FL_GROWTH_NEIGHBOURS;
    return growth;
}

struct fl_growth fl_find_growth(const struct fl_facts *facts, const struct fl_history *history,
                                const struct fl_cgroup_facts *limiter,
                                const struct fl_process_facts *victim, struct fl_growth slow)
{
    struct search search = {
        .facts = facts,
        .history = history,
        .victim = victim,
        .memory = fl_history_series(history, history->node->job, FL_SERIES_MEMORY),
        .held = fl_history_series(history, limiter ? limiter->track : NULL, FL_SERIES_HELD),
    };
    if (!search.memory || !search.memory->shape.count)
        return (struct fl_growth){ .victim_bytes = victim ? victim->peak_rss : FL_UNKNOWN };
    search.victim_unseen = unseen_growth(&search, limiter ? limiter->limit : 0);
    search.total = search.victim_unseen + (search.held ? search.held : search.memory)->high_before;
    if (limiter && search.held && search.held->settled != FL_UNKNOWN)
        search.total = limiter->limit;
    search.rise_start = find_rise_start(&search);

    struct fl_growth growth = last_to_rise(&search);
    struct fl_growth other = elsewhere(&search, limiter);
    int64_t rise = growth.bytes + growth.peers_bytes;
    /* A burst that was only the last straw does not outweigh what was filling the limit. */
    int64_t kept = slow.bytes + slow.peers_bytes;
    bool outweighs =
        kept >= fl_max(fl_min(rise, search.total / FINAL_PART), search.total / NOTABLE_PART);
    bool agrees = slow.process == growth.process && kept * 2 >= rise;
    if (slow.process && (outweighs || agrees) && fl_max(kept, rise) >= other.bytes) {
        growth = slow;
        growth.sustained = true;
    } else if (other.bytes > rise && other.source != FL_GROWTH_UNKNOWN) {
        growth = other;
    } else if (!growth.process || rise < fl_max(search.total / NOTABLE_PART, other.bytes / 2)) {
        growth = (struct fl_growth){ 0 };
    }
    if (growth.process && !growth.sustained)
        trace_back(&search, &growth, search.rise_start);
    growth.duration = fl_max(growth.duration, fl_min(history->node->interval, history->moment));
    growth.victim_bytes = victim ? final_value(&search, victim) : FL_UNKNOWN;
    growth.victim_steady = victim && victim != growth.process &&
                           llabs(final_rise(&search, victim)) <= growth.victim_bytes / 20;
    return growth;
}
