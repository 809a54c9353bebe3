/* The facts that come from series: peaks, latest values and trends. */
#include <string.h>

#include "analysis/facts.h"
#include "analysis/fineness.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/whole.h"

const int64_t *fl_rows_anon(const struct fl_node *node, const struct fl_rows *rows)
{
    bool lacking = node->imported_from && fl_rows_highest(rows, "anon", FL_UNKNOWN) == FL_UNKNOWN;
    return fl_rows_column(rows, lacking ? "rss" : "anon");
}

static void follow(struct fl_trend *trend, const struct fl_rows *rows, const char *name)
{
    const int64_t *values = fl_rows_column(rows, name);
    for (size_t i = rows->count > 3 ? rows->count - 3 : 0; values && i < rows->count; i++) {
        if (values[i] < 0)
            continue;
        if (trend->value >= 0 && rows->times[i] > trend->time)
            trend->bytes_per_s = fl_whole((double)(values[i] - trend->value) /
                                          fl_seconds(rows->times[i] - trend->time));
        trend->time = rows->times[i];
        trend->value = values[i];
    }
}

static void take_job_memory(struct fl_facts *facts, const struct fl_rows *rows)
{
    struct fl_node *node = &facts->nodes[rows->track->stream];
    const int64_t *peaks = fl_rows_column(rows, "peak"), *highs = fl_rows_column(rows, "high");
    for (size_t i = 0; peaks && highs && i < rows->count; i++) {
        /* Thinning may put a spike in another row than the one in which the peak rose. */
        int64_t peak = fl_max(peaks[i], highs[i]);
        /* The recorder's 0 is from before its first reading; another tool's is in its file. */
        bool read = peak > 0 || (peak == 0 && node->imported_from);
        if (read && peak > node->peak) {
            node->peak = peak;
            node->peak_time = FL_UNKNOWN;
        }
        if (read && highs[i] == node->peak)
            node->peak_time = fl_or(node->peak_time, rows->times[i]);
    }
    fl_hosts_take_job_rows(&facts->hosts, rows);
}

static void take_job_rows(struct fl_node *node, const struct fl_rows *rows)
{
    const int64_t *cpu = fl_rows_column(rows, "cpu");
    if (cpu && node->cpu == FL_UNKNOWN &&
        strcmp(fl_attrs_text(rows->track->attrs, "mode", ""), "attach") == 0)
        node->earlier_cpu = fl_or(cpu[0], 0);
    node->cpu = fl_rows_highest(rows, "cpu", node->cpu);
    node->peak_shmem = fl_rows_highest(rows, "shmem", node->peak_shmem);
    follow(&node->memory, rows, "memory");
}

static void take_host_rows(struct fl_node *node, const struct fl_rows *rows)
{
    const int64_t *available = fl_rows_column(rows, "available");
    const int64_t *shm = fl_rows_column(rows, "shm_used");
    if (node->host_total == FL_UNKNOWN) {
        node->host_least_available = INT64_MAX;
        node->shm_first = shm ? fl_max(shm[0], 0) : 0;
    }
    for (size_t i = 0; available && i < rows->count; i++)
        if (available[i] >= 0)
            node->host_least_available = fl_min(node->host_least_available, available[i]);
    node->host_total = fl_rows_latest(rows, "total");
    node->host_available = fl_rows_latest(rows, "available");
    node->shm_size = fl_max(fl_rows_latest(rows, "shm_size"), 0);
    node->shm_peak = fl_rows_highest(rows, "shm_used", node->shm_peak);
}

static void take_process_rows(struct fl_process_facts *process, const struct fl_rows *rows)
{
    if (strcmp(rows->layout->name, "pss") == 0) {
        process->pss = fl_rows_latest(rows, "pss");
        process->pss_time = rows->times[rows->count - 1];
    } else if (strcmp(rows->layout->name, "process") == 0) {
        process->peak_rss =
            fl_rows_highest(rows, "rss", fl_rows_highest(rows, "hwm", process->peak_rss));
        process->peak_own = fl_rows_highest(rows, "own", process->peak_own);
        process->peak_shmem = fl_rows_highest(rows, "shmem", process->peak_shmem);
        process->peak_descriptors = fl_rows_highest(rows, "descriptors", process->peak_descriptors);
        process->peak_mappings = fl_rows_highest(rows, "mappings", process->peak_mappings);
        process->major_faults = fl_rows_highest(rows, "major_faults", process->major_faults);
        process->written_to_memory = fl_max(
            fl_rows_highest(rows, "written", 0) - fl_rows_highest(rows, "disk_written", 0), 0);
        process->last_own = fl_rows_latest(rows, "own");
        process->last_rss = fl_rows_latest(rows, "rss");
        int64_t user = fl_rows_latest(rows, "cpu_user");
        if (user != FL_UNKNOWN)
            process->cpu = fl_max(
                process->cpu, fl_saturated_sum(user, fl_or(fl_rows_latest(rows, "cpu_system"), 0)));
    }
}

static void take_own_rows(struct fl_facts *facts, const struct fl_rows *rows)
{
    const struct fl_track *track = rows->track;
    struct fl_node *node = &facts->nodes[track->stream];
    if (!rows->count)
        return;
    fl_gpus_take_rows(&facts->gpus, rows);
    if (fl_track_is(track, "process")) {
        take_process_rows(&facts->processes[facts->slots[track->index]], rows);
    } else if (strcmp(track->kind, rows->layout->name) != 0) {
        return;
    } else if (fl_track_is(track, "job")) {
        take_job_rows(node, rows);
    } else if (fl_track_is(track, "cgroup")) {
        struct fl_cgroup_facts *cgroup = &facts->cgroups[facts->slots[track->index]];
        cgroup->limit = fl_rows_latest(rows, "limit");
        cgroup->peak_usage = fl_rows_highest(rows, "usage", cgroup->peak_usage);
        follow(&cgroup->held, rows, "held");
    } else if (fl_track_is(track, "host")) {
        take_host_rows(node, rows);
    }
}

struct reading {
    struct fl_facts *facts;
    const struct fl_rider *riders;
    size_t count;
    int64_t job_seen_until; /* in an overview */
};

static bool is_of_job(const struct fl_rows *rows)
{
    return strcmp(rows->layout->name, "job") == 0 && fl_track_is(rows->track, "job");
}

static void pass_on(const struct reading *reading, const struct fl_rows *rows)
{
    if (rows->count && is_of_job(rows))
        take_job_memory(reading->facts, rows);
    for (size_t i = 0; i < reading->count; i++)
        reading->riders[i].rows(reading->riders[i].context, rows);
}

static void take_overview(void *context, const struct fl_rows *rows)
{
    struct reading *reading = context;
    fl_gpus_take_means(&reading->facts->gpus, rows);
    if (!is_of_job(rows))
        return;
    reading->job_seen_until = rows->times[rows->count - 1];
    pass_on(reading, rows);
}

static void take_rows(void *context, const struct fl_rows *rows)
{
    const struct reading *reading = context;
    take_own_rows(reading->facts, rows);
    if (!rows->count || rows->times[rows->count - 1] > reading->job_seen_until || !is_of_job(rows))
        pass_on(reading, rows);
}

static int read_rows(void *context, size_t stream)
{
    struct reading reading = *(struct reading *)context;
    struct fl_facts *facts = reading.facts;
    struct fl_visitor visitor = { .rows = take_rows,
                                  .overview = take_overview,
                                  .context = &reading,
                                  .fineness = fl_fineness_of_lives(facts) };
    int result = fl_reader_scan_stream(facts->reader, stream, &visitor);
    fl_hosts_end_stream(&facts->hosts, stream);
    return result;
}

int fl_facts_read_rows(struct fl_facts *facts, const struct fl_rider *riders, size_t count)
{
    return fl_reader_each_stream(facts->reader, read_rows,
                                 &(struct reading){ facts, riders, count, INT64_MIN });
}
