#include "analysis/hosts.h"

#include <errno.h>
#include <stdlib.h>

#include "analysis/facts.h"
#include "analysis/timed_sum.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/lanes.h"
#include "recording/wire.h"

/* No host has more, and sums of such figures stay in range. */
#define MOST_BYTES (INT64_C(1) << 48)
/* Processes are read one after another, and PSS is older still. A sum that passes a limit which the
 * kernel enforces by no more than one part in so many is that error, and not swap. */
#define ESTIMATE_PARTS 25
enum {
    MOST_EXACT_ROWS = 1 << 19,
    MOST_CELLS = 1 << 17,
};

struct addend {
    bool counts;
    int64_t level, time; /* of its latest row; `time` is FL_UNKNOWN before the first */
    int64_t cell_end;    /* of the sum's cell that the row is in, if the sum has cells */
    int64_t entry, top;  /* its level before that cell, and its highest in it */
};

struct fl_host_reading {
    const struct fl_facts *facts;
    struct addend *addends; /* by stream */
    struct lane {
        _Alignas(64) struct fl_timed_sum all; /* of the hosts that it has done */
        struct fl_timed_sum host;             /* in hand, if it has several streams */
    } lanes[FL_MAX_LANES];
};

static bool same_text(const char *a, const char *b)
{
    return a == b || (a && b && strcmp(a, b) == 0);
}

/* Two tools on one host most likely watched the same processes, so only one is believed. */
static void choose_addends(struct fl_host_reading *reading, const struct fl_stream_info *first)
{
    const struct fl_facts *facts = reading->facts;
    const struct fl_node *believed = NULL;
    for (const struct fl_stream_info *each = first; each; each = each->next_on_host) {
        const struct fl_node *node = fl_node_of(facts, each);
        if (node->job && (!believed || (believed->imported_from && !node->imported_from)))
            believed = node;
    }
    for (const struct fl_stream_info *each = first; each; each = each->next_on_host) {
        const struct fl_node *node = fl_node_of(facts, each);
        reading->addends[node - facts->nodes] = (struct addend){
            .counts = node->job && same_text(node->imported_from, believed->imported_from),
            .time = FL_UNKNOWN,
        };
    }
}

static struct fl_timed_sum empty_sum(const struct fl_facts *facts)
{
    int64_t begin = fl_clamp_time(fl_run_begin(facts->run)), end = begin, interval = INT64_MAX;
    double rows = 0;
    for (const struct fl_node *node = facts->nodes; node < facts->nodes + facts->node_count;
         node++) {
        int64_t last = fl_clamp_time(fl_max(node->stream->last_time, begin));
        end = fl_max(end, last);
        /* An import is in memory anyway, and its times say little of how many rows it has. */
        if (!node->job || node->imported_from)
            continue;
        interval = fl_min(interval, node->interval);
        rows += (double)(last - fl_min(fl_max(node->stream->origin, begin), last)) /
                (double)node->interval;
    }
    if (rows <= MOST_EXACT_ROWS)
        return (struct fl_timed_sum){ 0 };
    int64_t width = fl_max(interval, (end - begin) / MOST_CELLS + 1);
    return (struct fl_timed_sum){ .begin = begin,
                                  .width = width,
                                  .cells = (size_t)((end - begin) / width) + 2 };
}

int fl_hosts_begin(struct fl_hosts *hosts, const struct fl_facts *facts)
{
    const struct fl_run_info *run = facts->run;
    struct fl_host_reading *reading =
        aligned_alloc(_Alignof(struct fl_host_reading), sizeof *reading);
    *hosts = (struct fl_hosts){ .items = calloc(run->host_count + 1, sizeof *hosts->items),
                                .peak = FL_UNKNOWN,
                                .peak_time = FL_UNKNOWN,
                                .cpu = FL_UNKNOWN,
                                .reading = reading };
    if (!reading)
        return -ENOMEM;
    *reading = (struct fl_host_reading){
        .facts = facts, .addends = calloc(run->stream_count + 1, sizeof *reading->addends)
    };
    if (!hosts->items || !reading->addends)
        return -ENOMEM;
    hosts->count = run->host_count;
    for (size_t i = 0; i < hosts->count; i++) {
        hosts->items[i] = (struct fl_host_facts){ NULL, FL_UNKNOWN, FL_UNKNOWN, FL_UNKNOWN, NULL };
        if (run->stream_count > 1)
            choose_addends(reading, run->hosts[i]);
    }
    struct fl_timed_sum empty = empty_sum(facts);
    for (size_t i = 0; i < FL_MAX_LANES; i++)
        reading->lanes[i].all = reading->lanes[i].host = empty;
    return 0;
}

static struct fl_timed_sum *sum_for(struct fl_host_reading *reading, size_t stream)
{
    const struct fl_run_info *run = reading->facts->run;
    struct lane *lane = &reading->lanes[fl_lane()];
    return run->hosts[run->streams[stream].host]->next_on_host ? &lane->host : &lane->all;
}

/* A rise and a fall within one cell cancel, so they count as a spike. */
static void end_cell(struct fl_timed_sum *sum, struct addend *addend)
{
    if (sum->cells && addend->top > fl_max(addend->entry, addend->level))
        fl_sum_change(sum, addend->time, 0, addend->top - addend->level);
    addend->entry = addend->top = addend->level;
}

void fl_hosts_take_job_rows(struct fl_hosts *hosts, const struct fl_rows *rows)
{
    struct addend *addend = &hosts->reading->addends[rows->track->stream];
    if (!addend->counts || rows->track != hosts->reading->facts->nodes[rows->track->stream].job)
        return;
    struct fl_timed_sum *sum = sum_for(hosts->reading, rows->track->stream);
    const int64_t *memory = fl_rows_column(rows, "memory"), *highs = fl_rows_column(rows, "high");
    for (size_t i = 0; memory && i < rows->count; i++) {
        if (memory[i] < 0)
            continue;
        int64_t level = fl_min(memory[i], MOST_BYTES), before = addend->level;
        int64_t high = highs ? fl_min(highs[i], MOST_BYTES) : level;
        if (sum->cells && rows->times[i] >= addend->cell_end) {
            int64_t time = fl_max(rows->times[i], sum->begin);
            end_cell(sum, addend);
            addend->cell_end = time + sum->width - (time - sum->begin) % sum->width;
        }
        addend->top = fl_max(addend->top, level);
        if (level != before || high > level)
            fl_sum_change(sum, rows->times[i], level - before,
                          high > fl_max(level, before) ? high - level : 0);
        addend->level = level;
        addend->time = rows->times[i];
    }
}

/* Whether the stream's limit is on a cgroup that holds all the host's tasks, and not on its own. */
static bool limit_is_shared(const struct fl_facts *facts, const struct fl_host_facts *host)
{
    int64_t usage = 0;
    const struct fl_node *node = host->fullest;
    for (size_t i = 0; i < node->cgroup_count; i++)
        if (facts->cgroups[node->first_cgroup + i].limit == node->limit)
            usage = fl_max(usage, facts->cgroups[node->first_cgroup + i].peak_usage);
    return !usage || usage >= host->peak / 10 * 9;
}

static void find_limit(struct fl_host_facts *host, const struct fl_facts *facts,
                       const struct fl_stream_info *first)
{
    const struct fl_node *fullest = host->fullest;
    host->limit = fullest->limit;
    if (host->limit != FL_UNKNOWN)
        host->limit_source = fl_attrs_text(fullest->job->attrs, "limit_source", NULL);
    if (!same_text(host->limit_source, "cgroup"))
        return;
    if (host->peak > fullest->peak && !limit_is_shared(facts, host)) {
        host->limit = 0;
        for (const struct fl_stream_info *each = first; each; each = each->next_on_host)
            if (each->origin <= host->peak_time && each->last_time >= host->peak_time)
                host->limit =
                    fl_saturated_sum(host->limit, fl_or(fl_node_of(facts, each)->limit, 0));
        host->limit = fl_max(host->limit, fullest->limit);
    }
    if (host->peak > host->limit && host->peak - host->limit <= host->limit / ESTIMATE_PARTS)
        host->peak = host->limit;
}

static void end_host(struct fl_hosts *hosts, size_t index)
{
    const struct fl_facts *facts = hosts->reading->facts;
    const struct fl_stream_info *first = facts->run->hosts[index];
    struct fl_host_facts *host = &hosts->items[index];
    struct lane *lane = &hosts->reading->lanes[fl_lane()];
    for (size_t i = 0; i < lane->host.count; i++) {
        const struct fl_sum_step *step = &lane->host.steps[i];
        if (step->time != FL_UNKNOWN)
            fl_sum_change(&lane->all, step->time, step->change, step->spike);
    }
    host->peak = fl_sum_finish(&lane->host, &host->peak_time);
    for (const struct fl_stream_info *each = first; each; each = each->next_on_host) {
        const struct fl_node *node = fl_node_of(facts, each);
        if (node->job && (!host->fullest || node->peak > host->fullest->peak))
            host->fullest = node;
    }
    if (!host->fullest)
        return;
    if (host->fullest->peak >= host->peak) {
        host->peak = host->fullest->peak;
        host->peak_time = host->fullest->peak_time;
    }
    find_limit(host, facts, first);
}

/* Other tools take their last readings on different hosts at slightly different times. */
void fl_hosts_end_stream(struct fl_hosts *hosts, size_t stream)
{
    const struct fl_node *node = &hosts->reading->facts->nodes[stream];
    struct addend *addend = &hosts->reading->addends[stream];
    end_cell(sum_for(hosts->reading, stream), addend);
    if (addend->level) {
        int64_t held = node->imported_from ? fl_min(node->interval / 2, FL_MAX_TIME) : 0;
        struct fl_timed_sum *sum = sum_for(hosts->reading, stream);
        int64_t end = fl_max(addend->time + held, node->stream->last_time);
        /* A successor may begin within the same cell, and a stream's last value must count too. */
        bool followed = sum != &hosts->reading->lanes[fl_lane()].all &&
                        node->stream->state == FL_STREAM_ABANDONED;
        fl_sum_change(sum, end + (followed ? 1 : fl_max(sum->width, 1)), -addend->level, 0);
    }
    if (!node->stream->next_on_host)
        end_host(hosts, node->stream->host);
}

static void add_up_cpu(struct fl_hosts *hosts)
{
    const struct fl_facts *facts = hosts->reading->facts;
    for (size_t i = 0; i < facts->node_count; i++) {
        const struct fl_node *node = &facts->nodes[i];
        /* A successor counts the whole lives of the processes that it took over. */
        if (node->cpu < 0 || node->successor ||
            (facts->node_count > 1 && !hosts->reading->addends[i].counts))
            continue;
        hosts->cpu = fl_saturated_sum(fl_or(hosts->cpu, 0), node->cpu);
        hosts->earlier_cpu = fl_saturated_sum(hosts->earlier_cpu, node->earlier_cpu);
    }
}

int fl_hosts_finish(struct fl_hosts *hosts)
{
    const struct fl_run_info *run = hosts->reading->facts->run;
    struct lane *lanes = hosts->reading->lanes;
    for (size_t i = 0; i < FL_MAX_LANES; i++) {
        lanes->all.failed |= lanes[i].host.failed;
        if (i)
            fl_sum_merge(&lanes->all, &lanes[i].all);
    }
    hosts->peak = fl_sum_finish(&lanes->all, &hosts->peak_time);
    add_up_cpu(hosts);
    const struct fl_host_facts *fullest = NULL;
    int64_t all_peaks = 0;
    for (const struct fl_host_facts *host = hosts->items; host < hosts->items + hosts->count;
         host++) {
        if (host->peak == FL_UNKNOWN)
            continue;
        hosts->measured++;
        all_peaks = fl_saturated_sum(all_peaks, host->peak);
        fullest = !fullest || host->peak > fullest->peak ? host : fullest;
    }
    hosts->peak = fl_min(hosts->peak, all_peaks);
    if (!fullest || fullest->peak >= hosts->peak) {
        hosts->peak = fullest ? fullest->peak : FL_UNKNOWN;
        hosts->peak_time = fullest ? fullest->peak_time : FL_UNKNOWN;
    }
    for (size_t i = 0;
         hosts->measured > 1 && hosts->peak_time != FL_UNKNOWN && i < run->stream_count; i++)
        hosts->rough |= run->streams[i].thinned_until >= hosts->peak_time;
    return lanes->all.failed ? -ENOMEM : 0;
}

void fl_hosts_free(struct fl_hosts *hosts)
{
    for (size_t i = 0; hosts->reading && i < FL_MAX_LANES; i++) {
        free(hosts->reading->lanes[i].all.steps);
        free(hosts->reading->lanes[i].host.steps);
    }
    if (hosts->reading)
        free(hosts->reading->addends);
    free(hosts->reading);
    free(hosts->items);
}
