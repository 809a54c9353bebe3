/* The job's CPU, and the hosts that it ran on. */
#include "views/series/building.h"

static const char section[] = "Host";

enum chart {
    CPU,
    RAM,
    SHARED,
    PRESSURE,
    CHARTS
};

static const struct {
    const char *kind, *title;
    const char *finding; /* it is folded without one of this kind */
} charts[CHARTS] = {
    [CPU] = { "host_cpu", "Host CPU", NULL },
    [RAM] = { "host_ram", "Host RAM", NULL },
    [SHARED] = { "shared_memory", "Shared memory in /dev/shm", "shared_memory" },
    [PRESSURE] = { "pressure", "Time stalled", "thrashing" },
};

/* clang-format off */
static const struct metric {
    const char *name, *label, *unit, *role;
    enum chart chart;
    bool chief; /* with several hosts, only these are shown */
    struct fl_recipe recipe, gpufl;
} metrics[] = {
    { "cpu", "busy", "percent", "area", CPU, true,
      { "host", FL_SHARE, { "cpu_busy", "cpu_iowait", "cpu_idle" }, .scale = 100 },
      { "host_load", FL_LEVEL, .columns = { "cpu" } } },
    { "iowait", "waiting for I/O", "percent", "line", CPU,
      .recipe = { "host", FL_SHARE, { "cpu_iowait", "cpu_busy", "cpu_idle" }, .scale = 100 } },
    { "ram", "in use", "bytes", "area", RAM, true,
      { "host", FL_DIFFERENCE, .columns = { "total", "available" } },
      { "host_load", FL_LEVEL, .columns = { "used" } } },
    { "ram_size", "installed", "bytes", "limit", RAM,
      .gpufl = { "host_load", FL_LEVEL, .columns = { "total" } } },
    { "shm", "in use", "bytes", "area", SHARED, true,
      .recipe = { "host", FL_LEVEL, .columns = { "shm_used" } } },
    { "memory_stall", "for memory", "percent", "line", PRESSURE, true,
      .recipe = { "host", FL_RATE, { "memory_stall" }, .scale = 100 } },
    { "io_stall", "for I/O", "percent", "line", PRESSURE,
      .recipe = { "host", FL_RATE, { "io_stall" }, .scale = 100 } },
    { "cpu_stall", "for a CPU", "percent", "line", PRESSURE,
      .recipe = { "host", FL_RATE, { "cpu_stall" }, .scale = 100 } },
};
/* clang-format on */

static void add_job_cpu(struct fl_catalogue *catalogue)
{
    static const struct fl_recipe cores = { "job", FL_RATE, .columns = { "cpu" } };
    struct fl_series_list hosts = { 0 };
    for (size_t i = 0; i < catalogue->view->analysis.facts.hosts.count; i++)
        fl_list_add(catalogue, &hosts, fl_sum_of_jobs(catalogue, i, &cores));
    struct fl_chart *chart = fl_add_chart(
        catalogue, (struct fl_chart){ "cpu", "CPU of the job", section, .kind = "cpu" });
    fl_chart_show(catalogue, chart,
                  fl_named(fl_joined(catalogue, FL_JOIN_SUM, &hosts),
                           (struct fl_naming){ "cpu", "cores", "count", .role = "area" }));
}

/* Recorders that ran together read the same, so a stream counts only for the time that it adds. */
static struct fl_series *read_host(struct fl_catalogue *catalogue, size_t host,
                                   const struct metric *metric)
{
    const struct fl_facts *facts = &catalogue->view->analysis.facts;
    struct fl_series_list parts = { 0 };
    int64_t covered = FL_UNKNOWN;
    for (const struct fl_stream_info *each = facts->run->hosts[host]; each;
         each = each->next_on_host) {
        const struct fl_node *node = fl_node_of(facts, each);
        const struct fl_recipe *recipe = node->imported_from ? &metric->gpufl : &metric->recipe;
        if (recipe->layout && (node->imported_from || each->last_time > covered))
            fl_list_add(catalogue, &parts, fl_track_series(catalogue, node->host, recipe));
        if (!node->imported_from)
            covered = fl_max(covered, each->last_time);
    }
    return fl_joined(catalogue, FL_JOIN_BAND, &parts);
}

void fl_add_host_charts(struct fl_catalogue *catalogue)
{
    const struct fl_analysis *analysis = &catalogue->view->analysis;
    const struct fl_facts *facts = &analysis->facts;
    bool several = facts->run->host_count > 1;
    struct fl_chart *added[CHARTS];
    add_job_cpu(catalogue);
    for (size_t i = 0; i < CHARTS; i++)
        added[i] = fl_add_chart(
            catalogue,
            (struct fl_chart){
                charts[i].kind,
                i == PRESSURE && several ? "Time stalled for memory" : charts[i].title, section,
                charts[i].kind, charts[i].finding && !fl_has_finding(analysis, charts[i].finding),
                .crowd = several ? "hosts" : NULL });
    if (analysis->fullest) {
        fl_chart_limit(added[RAM], "installed", analysis->fullest->host_total, "bytes");
        fl_chart_limit(added[SHARED], "size", analysis->fullest->shm_size, "bytes");
    }
    for (size_t host = 0; host < facts->run->host_count; host++) {
        struct fl_topic of = { .node = fl_node_of(facts, facts->run->hosts[host]) };
        for (const struct metric *metric = metrics; metric < metrics + FL_COUNT(metrics);
             metric++) {
            struct fl_series *series =
                several && !metric->chief ? NULL : read_host(catalogue, host, metric);
            if (!series)
                continue;
            fl_named(series, (struct fl_naming){
                                 fl_kept_text(catalogue, "host.%zu.%s", host, metric->name),
                                 several ? fl_host_label(catalogue, of.node) : metric->label,
                                 metric->unit, several ? "line" : metric->role, of });
            if (several)
                fl_chart_crowd(catalogue, added[metric->chart], series,
                               fl_is_suspect(catalogue, of));
            else
                fl_chart_show(catalogue, added[metric->chart], series);
        }
    }
}
