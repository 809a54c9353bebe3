#include "views/present/outlook.h"

#include "recorder/alerts/loading.h"

#define FURTHEST (365.0 * 86400 * FL_SECOND)
/* A peak this far above all that was read is no error of sampling. */
#define HIGHER_PARTS 20

static int64_t time_to_fill(int64_t room, int64_t bytes_per_s)
{
    if (room == FL_UNKNOWN || bytes_per_s <= 0)
        return FL_UNKNOWN;
    double time = (double)fl_max(room, 0) / (double)bytes_per_s * FL_SECOND;
    return time < FURTHEST ? (int64_t)time : FL_UNKNOWN;
}

static bool is_about(const struct fl_alert *alert, const struct fl_party *party)
{
    if (alert->job->stream != party->node->job->stream)
        return false;
    if (!party->gpu)
        return strcmp(alert->kind, "trend") == 0;
    for (const struct fl_gpu_holder *each = party->gpu->holders; each; each = each->next)
        if (each->process->pid == alert->pid)
            return strcmp(alert->kind, "gpu_trend") == 0;
    return false;
}

/* The recorder has seen the whole run, and so a leak that is too slow to show in its last minutes.
 * Its forecast stands while memory keeps at least half the pace. */
static const struct fl_alert *standing_forecast(const struct fl_present *present,
                                                const struct fl_party *party)
{
    const struct fl_alert_log *log = &present->facts.alerts;
    for (size_t i = party->node->job ? log->count : 0; i--;) {
        const struct fl_alert *alert = &log->items[i];
        if (!is_about(alert, party) || alert->bytes < 0 || alert->bytes_per_s <= 0)
            continue;
        double expected =
            (double)alert->bytes_per_s * (fl_seconds(present->to) - fl_seconds(alert->time));
        return (double)party->memory.bytes - (double)alert->bytes >= expected / 2 ? alert : NULL;
    }
    return NULL;
}

static void foresee(const struct fl_present *present, struct fl_party *party, int64_t room,
                    bool doubtful)
{
    const struct fl_alert *forecast = standing_forecast(present, party);
    /* If all of the run was read, no rise can have been missed. */
    if (forecast && !party->memory.bytes_per_s && present->from > fl_run_begin(present->facts.run))
        party->memory.bytes_per_s = forecast->bytes_per_s;
    bool goes_on = present->live || present->facts.run->selected.to != FL_UNKNOWN;
    if (!goes_on || !party->current)
        return;
    party->outlook.time_left = time_to_fill(room, party->memory.bytes_per_s);
    party->outlook.believed = party->outlook.time_left != FL_UNKNOWN && (forecast || !doubtful);
}

static void consider(struct fl_party *host, int64_t *room, int64_t limit, int64_t used,
                     const char *source)
{
    if (limit <= 0 || used < 0 || (*room != FL_UNKNOWN && limit - used >= *room))
        return;
    *room = limit - used;
    host->limit = fl_or(host->limit, limit);
    host->limit_source = host->limit_source ? host->limit_source : source;
}

/* What neighbours hold of the job's cgroup or of the host is not there for it to take. */
static int64_t room_on_host(const struct fl_present *present, const struct fl_latest *latest,
                            struct fl_party *host)
{
    const struct fl_node *node = host->node;
    int64_t room = FL_UNKNOWN;
    consider(host, &room, node->limit, host->memory.bytes,
             fl_attrs_text(node->job->attrs, "limit_source", "limit"));
    for (size_t i = 0; i < node->cgroup_count; i++) {
        const int64_t *row =
            latest[present->facts.cgroups[node->first_cgroup + i].track->index].row;
        if (row[FL_CGROUP_LIMIT] == node->limit)
            consider(host, &room, node->limit,
                     fl_known_sum(row[FL_CGROUP_ANON], row[FL_CGROUP_SHMEM]), "cgroup");
    }
    if (host->host_total > 0 && host->host_available >= 0)
        consider(host, &room, host->host_total, host->host_total - host->host_available, "host");
    return room;
}

/* Of those that have risen for at least so long. */
static int64_t rise_of_processes(const struct fl_present *present, const struct fl_latest *latest,
                                 const struct fl_node *node, int64_t length)
{
    int64_t bytes_per_s = 0;
    for (size_t i = 0; i < node->process_count; i++) {
        const struct fl_latest *own =
            &latest[present->facts.processes[node->first_process + i].track->index];
        if (own->course.rising_for >= length && own->course.bytes_per_s > 0 &&
            own->until >= fl_present_moment(present, node))
            bytes_per_s = fl_saturated_sum(bytes_per_s, own->course.bytes_per_s);
    }
    return bytes_per_s;
}

static int64_t last_start(const struct fl_present *present, const struct fl_node *node)
{
    int64_t start = FL_UNKNOWN;
    for (size_t i = 0; i < node->process_count; i++) {
        const struct fl_process_facts *process = &present->facts.processes[node->first_process + i];
        if (process->end == FL_UNKNOWN)
            start = fl_max(start, process->start);
    }
    return start;
}

void fl_judge_host(const struct fl_present *present, const struct fl_latest *latest,
                   struct fl_party *host)
{
    const struct fl_latest *job = &latest[host->node->job->index];
    int64_t room = room_on_host(present, latest, host);
    host->room = room == FL_UNKNOWN ? room : fl_max(room, 0);
    /* A tooth of a saw may be longer than what was read. */
    bool was_higher = present->from > fl_run_begin(present->facts.run) &&
                      job->row[FL_JOB_PEAK] > job->highest + job->highest / HIGHER_PARTS;
    bool hidden = !host->memory.bytes_per_s;
    /* The swings of all its processes together may hide the long, slow rise of one. And the host's
     * rise may take in the start-up of those that are level by now. */
    int64_t own = rise_of_processes(present, latest, host->node, hidden ? FL_LONGEST_LOADING : 0);
    bool with_start_up = own && own < host->memory.bytes_per_s &&
                         present->to - host->memory.rising_for < last_start(present, host->node);
    if (hidden || with_start_up)
        host->memory.bytes_per_s = own;
    foresee(present, host, room,
            hidden || was_higher || fl_may_be_loading(host->memory.rising_for, room, host->limit));
}

void fl_judge_gpu(const struct fl_present *present, const struct fl_latest *latest,
                  struct fl_party *gpu)
{
    /* A cache that grows is no leak, and a leak may grow inside a cache. */
    struct fl_course tensors = fl_no_course();
    int64_t cached = 0;
    for (const struct fl_gpu_holder *each = gpu->gpu->holders; each; each = each->next) {
        const struct fl_latest *own = each->allocator ? &latest[each->allocator->index] : NULL;
        if (!own || own->course.bytes == FL_UNKNOWN ||
            own->until < fl_present_moment(present, each->process->node) - FL_LAST_MOMENTS)
            continue;
        fl_add_course(&tensors, &own->course);
        cached = fl_saturated_sum(
            cached, fl_max(fl_or(own->row[FL_ALLOCATOR_RESERVED], 0) - own->course.bytes, 0));
    }
    if (gpu->memory.bytes == FL_UNKNOWN && !gpu->gpu->device) {
        gpu->memory = tensors;
        gpu->memory.bytes = gpu->gpu_memory;
    } else if (tensors.bytes != FL_UNKNOWN) {
        gpu->memory.bytes_per_s = tensors.bytes_per_s;
        gpu->memory.rising_for = tensors.rising_for;
    }
    gpu->limit = gpu->gpu->total;
    int64_t room = gpu->device[FL_DEVICE_FREE];
    if (gpu->limit > 0 && gpu->memory.bytes >= 0)
        room = fl_or(room, gpu->limit - gpu->memory.bytes);
    /* Jobs fill a GPU on purpose, so a full one says nothing. */
    foresee(present, gpu, room == FL_UNKNOWN ? room : fl_saturated_sum(room, cached),
            gpu->memory.rising_for < FL_LONGEST_LOADING);
}
