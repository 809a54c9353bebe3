/* How much memory each of a tracker's series has. */
#include "base/array.h"
#include "formats/stormlog/tracker_state.h"

/* What a subject has on one GPU. */
struct share {
    const struct fl_gpu *gpu;
    const struct fl_track *allocator; /* any of its own there */
    int64_t known[FL_TELEMETRY_COUNTERS];
    int64_t rise; /* above what is allocated now, since the last tick */
    bool by_driver;
    struct health health;
};

static bool owns(const struct fl_tracker *tracker, const struct subject *subject,
                 const struct fl_process_facts *process)
{
    const struct subject *rank = tracker->tracks[process->track->index].rank;
    return subject == (rank ? rank : &tracker->whole);
}

static bool has_ended(const struct fl_process_facts *process, int64_t time)
{
    return process->end != FL_UNKNOWN && process->end <= time;
}

static int64_t value_of(const struct fl_tracker *tracker, const struct fl_track *track,
                        size_t value)
{
    return track ? held_of(tracker, track)->values[value] : FL_UNKNOWN;
}

static void keep_worse(struct health *worst, const struct health *other)
{
    if (other->state > worst->state)
        *worst = *other;
}

/* A rank is known by its oldest living process, which a restart replaces. */
static int64_t rank_memory(const struct fl_tracker *tracker, struct subject *rank, int64_t time)
{
    int64_t sum = FL_UNKNOWN;
    for (size_t i = 0; i < tracker->facts.process_count; i++) {
        const struct fl_process_facts *process = &tracker->facts.processes[i];
        if (!owns(tracker, rank, process) || has_ended(process, time))
            continue;
        int64_t own = fl_or(value_of(tracker, process->track, FL_TELEMETRY_USED),
                            value_of(tracker, process->track, HELD_ANON));
        if (sum == FL_UNKNOWN && own != FL_UNKNOWN)
            rank->state.origin.numbers.pid = fl_max(process->pid, FL_STORMLOG_NO_PID);
        fl_add_known(&sum, own);
    }
    return sum > 0 ? sum : FL_UNKNOWN;
}

static int64_t memory_outside_ranks(const struct fl_tracker *tracker, int64_t time)
{
    int64_t left = tracker->job_memory;
    for (struct subject *rank = tracker->whole.next; rank && left > 0; rank = rank->next)
        left = fl_max(left - fl_or(rank_memory(tracker, rank, time), 0), 0);
    return left;
}

static int64_t card_of(const struct fl_gpu *gpu)
{
    return fl_max(gpu->parent ? gpu->parent->index : gpu->index, 0);
}

bool fl_is_tracked_gpu(const struct fl_gpu *gpu)
{
    const char *watched =
        gpu && gpu->node->job ? fl_attrs_text(gpu->node->job->attrs, "watched_uuid", NULL) : NULL;
    return gpu && (!watched || !gpu->uuid || strcmp(watched, gpu->uuid) == 0);
}

static void add_holder(const struct fl_tracker *tracker, struct share *share,
                       const struct fl_gpu_holder *holder, int64_t time)
{
    bool ended = has_ended(holder->process, time);
    int64_t allocated = ended ? 0 : value_of(tracker, holder->allocator, FL_TELEMETRY_ALLOCATED);
    int64_t high = value_of(tracker, holder->allocator, HELD_HIGH);
    if (high > fl_or(allocated, 0))
        share->rise = fl_max(share->rise, high - fl_or(allocated, 0));
    share->by_driver |= holder->use != NULL;
    if (ended)
        return;
    /* Until PyTorch's first figures, the driver's are only its context. */
    for (size_t i = 0; holder->allocator && i <= FL_TELEMETRY_INACTIVE; i++)
        fl_add_known(&share->known[i], fl_or(value_of(tracker, holder->allocator, i), 0));
    fl_add_known(&share->known[FL_TELEMETRY_USED],
                 value_of(tracker, holder->use, FL_TELEMETRY_USED));
    share->allocator = share->allocator ? share->allocator : holder->allocator;
    keep_worse(&share->health, &held_of(tracker, holder->process->track)->of_gpu);
}

static struct share share_of(const struct fl_tracker *tracker, const struct subject *subject,
                             const struct fl_gpu *gpu, int64_t time)
{
    struct share share = { .gpu = gpu };
    for (size_t i = 0; i < FL_TELEMETRY_COUNTERS; i++)
        share.known[i] = FL_UNKNOWN;
    for (const struct fl_gpu_holder *holder = gpu ? gpu->holders : NULL; holder;
         holder = holder->next)
        if (owns(tracker, subject, holder->process))
            add_holder(tracker, &share, holder, time);
    return share;
}

static int64_t size_of(const struct share *share)
{
    return fl_max(fl_or(share->known[FL_TELEMETRY_ALLOCATED], share->known[FL_TELEMETRY_USED]), 0) +
           share->rise;
}

static bool is_amd(const struct share *share)
{
    return (share->gpu->device &&
            strcmp(fl_attrs_text(share->gpu->device->attrs, "vendor", ""), "amd") == 0) ||
           (share->allocator &&
            strcmp(fl_attrs_text(share->allocator->attrs, "platform", ""), "rocm") == 0);
}

/* Without --device it moves to a GPU on which it has twice the most that it had on its own. */
static struct share follow_gpu(const struct fl_tracker *tracker, struct subject *subject,
                               int64_t time)
{
    const struct fl_gpus *gpus = &tracker->facts.gpus;
    struct share own = share_of(tracker, subject, NULL, time), other = own;
    for (const struct fl_gpu *gpu = gpus->items; gpu < gpus->items + gpus->count; gpu++) {
        struct share share = share_of(tracker, subject, gpu, time);
        struct share *best = card_of(gpu) == subject->card ? &own : &other;
        if (fl_is_tracked_gpu(gpu) && (!best->gpu || size_of(&share) > size_of(best)))
            *best = share;
    }
    int64_t most = subject->card == FL_STORMLOG_CPU ? 0 : fl_max(subject->peak, size_of(&own));
    if (tracker->settings.device != FL_UNKNOWN || !other.gpu || size_of(&other) / 2 <= most)
        return own;
    int64_t ordinal =
        other.allocator ? fl_attrs_number(other.allocator->attrs, "ordinal") : FL_UNKNOWN;
    fl_begin_subject(subject, card_of(other.gpu), ordinal >= 0 ? ordinal : card_of(other.gpu),
                     is_amd(&other));
    subject->last = 0;
    return other;
}

static int64_t median(int64_t a, int64_t b, int64_t c)
{
    return fl_max(fl_min(a, b), fl_min(fl_max(a, b), c));
}

/* The driver and the allocator are read at different moments, so what lies outside the allocator
 * is believed only while what it reserves stands still. Any other change would look like a spike.
 */
static int64_t steady_use(struct subject *subject, int64_t reserved, int64_t used, int64_t total)
{
    int64_t outside = fl_max(used - reserved, 0);
    if (subject->outside == FL_UNKNOWN)
        subject->outside = outside;
    else if (reserved == subject->state.counters[FL_TELEMETRY_RESERVED])
        subject->outside = median(subject->outside, subject->last_outside, outside);
    subject->last_outside = outside;
    used = fl_saturated_sum(reserved, subject->outside);
    return total > 0 ? fl_min(used, total) : used;
}

static void measure_gpu(const struct fl_tracker *tracker, struct subject *subject,
                        struct share *share)
{
    const struct fl_track *device = share->gpu ? share->gpu->device : NULL;
    int64_t *known = share->known, *counters = subject->state.counters;
    bool alone = tracker->settings.tracked == FL_TRACKED_GPU;
    if (alone)
        known[FL_TELEMETRY_USED] = value_of(tracker, device, FL_TELEMETRY_USED);
    else if (!share->by_driver && !share->allocator && !fl_is_outside_ranks(tracker, subject) &&
             value_of(tracker, device, HELD_JOB) == FL_UNKNOWN)
        known[FL_TELEMETRY_USED] =
            value_of(tracker, device, HELD_UNATTRIBUTED); /* in a container */
    else if (share->allocator && known[FL_TELEMETRY_USED] != FL_UNKNOWN)
        known[FL_TELEMETRY_USED] = steady_use(subject, known[FL_TELEMETRY_RESERVED],
                                              known[FL_TELEMETRY_USED], share->gpu->total);
    if (share->gpu)
        fl_name_collector(subject, is_amd(share));
    if (device)
        keep_worse(&share->health, &held_of(tracker, device)->of_gpu);
    fl_derive_counters(known, share->gpu ? share->gpu->total : FL_UNKNOWN, counters);
    if (counters[FL_TELEMETRY_TOTAL] != FL_UNKNOWN) {
        int64_t others = alone ? 0 : fl_or(value_of(tracker, device, HELD_OTHERS), 0);
        counters[FL_TELEMETRY_FREE] =
            fl_max(counters[FL_TELEMETRY_TOTAL] - counters[FL_TELEMETRY_USED] - others, 0);
    }
    subject->by_allocator = share->allocator;
    subject->high = counters[FL_TELEMETRY_ALLOCATED] + share->rise;
    subject->running = alone ? known[FL_TELEMETRY_USED] != FL_UNKNOWN : subject->running;
}

static void measure_host(const struct fl_tracker *tracker, struct subject *subject,
                         const struct fl_node *node)
{
    int64_t *counters = subject->state.counters;
    if (subject->running)
        counters[FL_TELEMETRY_ALLOCATED] = counters[FL_TELEMETRY_RESERVED] =
            counters[FL_TELEMETRY_USED] = subject->host_memory;
    bool has_high = subject == &tracker->whole && tracker->settings.tracked == FL_TRACKED_JOB;
    subject->high =
        fl_max(counters[FL_TELEMETRY_USED], has_high ? value_of(tracker, node->job, HELD_HIGH) : 0);
}

static void measure_job(struct fl_tracker *tracker, const struct fl_node *node)
{
    int64_t total = value_of(tracker, node->host, FL_TELEMETRY_TOTAL);
    int64_t available = value_of(tracker, node->host, FL_TELEMETRY_FREE);
    tracker->limit = total;
    tracker->job_memory = FL_UNKNOWN;
    if (tracker->settings.tracked == FL_TRACKED_JOB) {
        tracker->limit = fl_or(node->limit, total);
        /* One that has nothing is ending. */
        if (value_of(tracker, node->job, HELD_PROCESSES) != 0 &&
            value_of(tracker, node->job, FL_TELEMETRY_USED) > 0)
            tracker->job_memory = value_of(tracker, node->job, FL_TELEMETRY_USED);
    } else if (available != FL_UNKNOWN && total >= available) {
        tracker->job_memory = total - available;
    }
}

struct health fl_measure_subject(struct fl_tracker *tracker, struct subject *subject, int64_t time)
{
    const struct fl_node *node = &tracker->facts.nodes[tracker->facts.node_count - 1];
    struct share share = follow_gpu(tracker, subject, time);
    if (subject == &tracker->whole)
        measure_job(tracker, node);
    subject->host_memory = subject == &tracker->whole ? memory_outside_ranks(tracker, time)
                                                      : rank_memory(tracker, subject, time);
    subject->running = subject->host_memory != FL_UNKNOWN;
    static const struct held nothing;
    const struct held *host = node->host ? held_of(tracker, node->host) : &nothing;
    if (subject->card == FL_STORMLOG_CPU) {
        measure_host(tracker, subject, node);
        return host->of_host;
    }
    measure_gpu(tracker, subject, &share);
    keep_worse(&share.health, &host->of_gpu);
    /* PyTorch's figures still come while the driver gives none. */
    if (share.allocator && share.health.state == UNHEALTHY)
        share.health.state = DEGRADED;
    return share.health;
}
