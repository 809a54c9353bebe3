/* The job's memory: in all, by host, by rank and by process. */
#include <inttypes.h>
#include <stdlib.h>

#include "views/series/building.h"

enum {
    MOST_RANKS_IN_CHARTS = 1024,
    MOST_CLOSE_UPS = 4,
};

static const char section[] = "Memory";
static const struct fl_recipe job_memory = { "job", FL_LEVEL, .columns = { "memory", "high" } };
static const struct fl_recipe own_memory = { "process", .form = FL_OWN_MEMORY };

static const struct fl_analysis *analysis_of(const struct fl_catalogue *catalogue)
{
    return &catalogue->view->analysis;
}

static struct fl_series *below(struct fl_series *series, int64_t peak)
{
    if (series)
        series->ceiling = fl_max(peak, 0);
    return series;
}

static int64_t host_peak(const struct fl_catalogue *catalogue, const struct fl_node *node)
{
    return analysis_of(catalogue)->facts.hosts.items[node->stream->host].peak;
}

static struct fl_series *add_host(struct fl_catalogue *catalogue, size_t index)
{
    struct fl_series *sum = fl_sum_of_jobs(catalogue, index, &job_memory);
    const struct fl_node *node = analysis_of(catalogue)->facts.hosts.items[index].fullest;
    if (!sum)
        return NULL;
    return fl_named(below(sum, host_peak(catalogue, node)),
                    (struct fl_naming){ fl_kept_text(catalogue, "host.%zu.memory", index),
                                        fl_host_label(catalogue, node), "bytes", "rank",
                                        .of.node = node });
}

static const char *process_id(struct fl_catalogue *catalogue,
                              const struct fl_process_facts *process, const char *metric)
{
    return fl_kept_text(catalogue, "process.%zu.%" PRIu32 ".%s", process->track->stream,
                        process->track->id, metric);
}

static struct fl_series *add_process(struct fl_catalogue *catalogue,
                                     const struct fl_process_facts *process)
{
    if (process->peak_own == FL_UNKNOWN && process->last_rss == FL_UNKNOWN)
        return NULL;
    struct fl_series *series = fl_track_series(catalogue, process->track, &own_memory);
    return fl_named(below(series, host_peak(catalogue, process->node)),
                    (struct fl_naming){ process_id(catalogue, process, "memory"),
                                        fl_process_label(catalogue, process), "bytes", "process",
                                        .of = { .node = process->node, .process = process } });
}

static int by_number(const void *left, const void *right)
{
    const struct fl_rank_facts *a = *(const struct fl_rank_facts *const *)left;
    const struct fl_rank_facts *b = *(const struct fl_rank_facts *const *)right;
    return a->rank != b->rank ? (a->rank > b->rank) - (a->rank < b->rank) : (a > b) - (a < b);
}

/* A rank's line goes on through its restarts. */
static void add_ranks(struct fl_catalogue *catalogue, struct fl_series *const *by_process,
                      struct fl_series_list *ranks)
{
    const struct fl_facts *facts = &analysis_of(catalogue)->facts;
    size_t count = facts->ranks.count;
    const struct fl_rank_facts **sorted = calloc(count + 1, sizeof(struct fl_rank_facts *));
    catalogue->failed |= !sorted;
    if (!sorted)
        return;
    for (size_t i = 0; i < count; i++)
        sorted[i] = &facts->ranks.items[i];
    qsort(sorted, count, sizeof(struct fl_rank_facts *), by_number);
    struct fl_series_list members = { 0 };
    int64_t peak = 0;
    for (size_t i = 0; i < count; i++) {
        const struct fl_rank_facts *rank = sorted[i];
        for (size_t m = 0; m < rank->member_count; m++) {
            fl_list_add(catalogue, &members, by_process[rank->members[m] - facts->processes]);
            peak = fl_max(peak, host_peak(catalogue, rank->members[m]->node));
        }
        if (i + 1 < count && sorted[i + 1]->rank == rank->rank)
            continue;
        struct fl_naming naming = { fl_kept_text(catalogue, "rank.%" PRId64 ".memory", rank->rank),
                                    fl_kept_text(catalogue, "rank %" PRId64, rank->rank), "bytes",
                                    "rank", .of = { .node = rank->main->node, .rank = rank } };
        fl_list_add(catalogue, ranks,
                    fl_named(below(fl_joined(catalogue, FL_JOIN_SUM, &members), peak), naming));
        peak = 0;
    }
    free(sorted);
}

static void show_crowd(struct fl_catalogue *catalogue, struct fl_chart *chart,
                       struct fl_series_list list, const char *what)
{
    if (chart)
        chart->crowd = what;
    for (size_t i = 0; i < list.count; i++)
        fl_chart_crowd(catalogue, chart, list.items[i],
                       fl_is_suspect(catalogue, list.items[i]->of));
}

static struct fl_chart *add_chart(struct fl_catalogue *catalogue, const char *id, const char *title,
                                  bool folded)
{
    return fl_add_chart(catalogue,
                        (struct fl_chart){ id, title, section, "memory", .folded = folded });
}

/* The limit is one host's, so several hosts are shown against it one by one. */
static struct fl_chart *add_totals(struct fl_catalogue *catalogue, size_t *host_count)
{
    const struct fl_analysis *analysis = analysis_of(catalogue);
    struct fl_series_list hosts = { 0 };
    for (size_t i = 0; i < analysis->facts.hosts.count; i++)
        if (analysis->facts.hosts.items[i].peak != FL_UNKNOWN)
            fl_list_add(catalogue, &hosts, add_host(catalogue, i));
    *host_count = hosts.count;
    struct fl_chart *chart = add_chart(
        catalogue, "memory", hosts.count > 1 ? "Memory of all hosts" : "Memory of the job", false);
    struct fl_chart *limited = chart;
    if (hosts.count > 1) {
        limited = add_chart(catalogue, "memory.hosts", "Memory by host", false);
        show_crowd(catalogue, limited, hosts, "hosts");
    }
    fl_chart_limit(limited, "limit", analysis->limit, "bytes");
    struct fl_naming naming = { "memory", "total", "bytes", "total",
                                .of.node = hosts.count == 1 ? hosts.items[0]->of.node : NULL };
    struct fl_series *total = fl_joined(catalogue, FL_JOIN_SUM, &hosts);
    fl_chart_show(catalogue, chart, fl_named(below(total, analysis->peak), naming));
    return chart;
}

/* What the memory of a process is made of, and the other things that it can run out of. */
static void add_close_up(struct fl_catalogue *catalogue, const struct fl_finding *finding)
{
    static const struct part {
        const char *name, *label;
        struct fl_recipe recipe;
    } parts[] = {
        { "rss", "resident", { "process", FL_LEVEL, .columns = { "rss" } } },
        { "anon", "anonymous", { "process", FL_LEVEL, .columns = { "anon" } } },
        { "heap", "live heap", { "heap", FL_LEVEL, .columns = { "live" } } },
        { "descriptors", "open files", { "process", FL_LEVEL, .columns = { "descriptors" } } },
        { "mappings", "memory mappings", { "process", FL_LEVEL, .columns = { "mappings" } } },
    };
    const struct fl_process_facts *process = finding->process;
    struct fl_attrs evidence = { finding->evidence, finding->evidence_count };
    const char *resource = fl_attrs_text(evidence, "resource", NULL);
    const char *kind = resource ? "resource" : "heap";
    const char *id = process_id(catalogue, process, resource ? resource : "parts");
    for (const struct fl_chart *chart = catalogue->charts; chart; chart = chart->next)
        if (strcmp(chart->id, id) == 0)
            return;
    struct fl_topic of = { .node = process->node, .process = process };
    const char *title = fl_kept_text(catalogue, "%s of %s", resource ? "Resources" : "Heap",
                                     fl_process_label(catalogue, process));
    struct fl_chart *chart =
        fl_add_chart(catalogue, (struct fl_chart){ id, title, section, kind, .of = of });
    for (const struct part *part = parts; part < parts + FL_COUNT(parts); part++)
        if (resource ? strcmp(part->name, resource) == 0 : part < parts + 3)
            fl_chart_show(catalogue, chart,
                          fl_named(fl_track_series(catalogue, process->track, &part->recipe),
                                   (struct fl_naming){ process_id(catalogue, process, part->name),
                                                       part->label, resource ? "count" : "bytes",
                                                       "line", of }));
    fl_chart_limit(chart, "limit", resource ? fl_attrs_number(evidence, "limit") : 0, "count");
}

static void add_close_ups(struct fl_catalogue *catalogue)
{
    const struct fl_analysis *analysis = analysis_of(catalogue);
    for (size_t i = 0, count = 0; i < analysis->finding_count && count < MOST_CLOSE_UPS; i++) {
        const struct fl_finding *finding = &analysis->findings[i];
        if (finding->process && (strcmp(finding->kind, "descriptors") == 0 ||
                                 strcmp(finding->kind, "fragmentation") == 0)) {
            add_close_up(catalogue, finding);
            count++;
        }
    }
}

void fl_add_memory_charts(struct fl_catalogue *catalogue)
{
    const struct fl_facts *facts = &analysis_of(catalogue)->facts;
    struct fl_series **by_process = calloc(facts->process_count + 1, sizeof(struct fl_series *));
    struct fl_series_list processes = { 0 }, *ranks = &catalogue->heat[FL_HEAT_MEMORY].rows;
    catalogue->failed |= !by_process;
    if (!by_process)
        return;
    catalogue->heat[FL_HEAT_MEMORY] =
        (struct fl_heat_map){ "memory", "Memory by rank", .unit = "bytes" };
    for (size_t i = 0; i < facts->process_count; i++) {
        by_process[i] = add_process(catalogue, &facts->processes[i]);
        fl_list_add(catalogue, &processes, by_process[i]);
    }
    add_ranks(catalogue, by_process, ranks);
    size_t hosts;
    struct fl_chart *total = add_totals(catalogue, &hosts);
    bool by_rank = ranks->count > 1, apart = hosts > 1 || (by_rank && ranks->count > FL_CROWD);
    if (by_rank)
        show_crowd(catalogue,
                   apart ? add_chart(catalogue, "memory.ranks", "Memory by rank", false) : total,
                   *ranks, "ranks");
    if (processes.count > (by_rank ? ranks->count : hosts))
        show_crowd(catalogue,
                   apart || by_rank
                       ? add_chart(catalogue, "memory.processes", "Memory by process", by_rank)
                       : total,
                   processes, "processes");
    add_close_ups(catalogue);
    free(processes.items);
    free(by_process);
}

void fl_add_rank_charts(struct fl_catalogue *catalogue)
{
    const struct fl_series_list *ranks = &catalogue->heat[FL_HEAT_MEMORY].rows;
    size_t count =
        ranks->count > FL_CROWD && ranks->count <= MOST_RANKS_IN_CHARTS ? ranks->count : 0;
    for (size_t first = 0; first < count; first += FL_CROWD) {
        size_t end = first + FL_CROWD < count ? first + FL_CROWD : count;
        int64_t low = ranks->items[first]->of.rank->rank;
        const char *title = fl_kept_text(catalogue, "Memory of ranks %" PRId64 " to %" PRId64, low,
                                         ranks->items[end - 1]->of.rank->rank);
        struct fl_chart *chart = fl_add_chart(
            catalogue, (struct fl_chart){ fl_kept_text(catalogue, "memory.ranks.%" PRId64, low),
                                          title, "Each rank", "memory", .folded = true });
        for (size_t i = first; i < end; i++)
            fl_chart_show(catalogue, chart, ranks->items[i]);
    }
}
