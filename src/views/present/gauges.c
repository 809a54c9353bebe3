#include "views/present/gauges.h"

#include <stddef.h>

#include "base/array.h"

#define NANO 1e-9
#define AT(member) offsetof(struct fl_party, member)
#define READING(column) (AT(device) + (column) * sizeof(int64_t))
#define ALLOCATOR(column) (offsetof(struct fl_share, allocator) + (column) * sizeof(int64_t))

/* A number in a party or a share. */
struct field {
    struct fl_metric metric;
    size_t offset;
    double unit;
};

static const struct field host_fields[] = {
    { { "host_memory_bytes", "gauge",
        "The job's memory on the host: shared pages once, no page cache.", true },
      AT(memory.bytes),
      1 },
    { { "host_memory_limit_bytes", "gauge",
        "The job's limit on the host, or else the host's memory.", false },
      AT(limit),
      1 },
    { { "host_memory_headroom_bytes", "gauge",
        "What the job can still take on the host, beside what others hold.", false },
      AT(room),
      1 },
    { { "host_memory_growth_bytes_per_second", "gauge",
        "Steady rise of the job's memory on the host, or 0.", true },
      AT(memory.bytes_per_s),
      1 },
    { { "host_ram_bytes", "gauge", "The host's memory.", false }, AT(host_total), 1 },
    { { "host_ram_available_bytes", "gauge", "The host's memory that is available to anyone.",
        false },
      AT(host_available),
      1 },
    { { "host_cpu_seconds_total", "counter", "CPU time that the job has used on the host.", true },
      AT(cpu),
      NANO },
    { { "host_processes", "gauge", "The job's processes on the host.", true }, AT(processes), 1 },
    { { "host_stalled_seconds", "gauge", "For how long the job has seemed stuck on the host, or 0.",
        false },
      AT(stalled_for),
      NANO },
};

static const struct field rank_fields[] = {
    { { "rank_memory_bytes", "gauge", "The own memory of the rank and its workers.", true },
      AT(memory.bytes),
      1 },
    { { "rank_memory_growth_bytes_per_second", "gauge", "Steady rise of the rank's memory, or 0.",
        true },
      AT(memory.bytes_per_s),
      1 },
    { { "rank_processes", "gauge", "The rank's processes.", true }, AT(processes), 1 },
};

static const struct field gpu_fields[] = {
    { { "gpu_memory_used_bytes", "gauge", "The GPU's memory that anyone uses.", false },
      AT(memory.bytes),
      1 },
    { { "gpu_memory_job_bytes", "gauge", "The GPU's memory that is known to be the job's.", false },
      AT(gpu_memory),
      1 },
    { { "gpu_memory_limit_bytes", "gauge", "All of the GPU's memory.", false }, AT(limit), 1 },
    { { "gpu_memory_growth_bytes_per_second", "gauge",
        "Steady rise of the GPU's memory, without an allocator's cache; or 0.", false },
      AT(memory.bytes_per_s),
      1 },
    { { "gpu_utilization_ratio", "gauge", "Share of the time in which a kernel ran.", false },
      READING(FL_DEVICE_BUSY),
      0.01 },
    { { "gpu_memory_utilization_ratio", "gauge",
        "Share of the time in which the GPU's memory was read or written.", false },
      READING(FL_DEVICE_MEMORY_BUSY),
      0.01 },
    { { "gpu_temperature_celsius", "gauge", "The GPU's temperature.", false },
      READING(FL_DEVICE_TEMPERATURE),
      1 },
    { { "gpu_power_watts", "gauge", "The power that the GPU draws.", false },
      READING(FL_DEVICE_POWER),
      1e-3 },
    { { "gpu_power_limit_watts", "gauge", "The power that the GPU may draw.", false },
      READING(FL_DEVICE_POWER_LIMIT),
      1e-3 },
    { { "gpu_clock_hertz", "gauge", "The clock of the GPU's cores.", false },
      READING(FL_DEVICE_CORE_CLOCK),
      1e6 },
    { { "gpu_pcie_receive_bytes_per_second", "gauge", "What the GPU receives over PCIe.", false },
      READING(FL_DEVICE_PCIE_RECEIVED),
      1 },
    { { "gpu_pcie_transmit_bytes_per_second", "gauge", "What the GPU sends over PCIe.", false },
      READING(FL_DEVICE_PCIE_SENT),
      1 },
};

static const struct field share_fields[] = {
    { { "rank_gpu_memory_bytes", "gauge", "What the driver says that the rank holds on the GPU.",
        true },
      offsetof(struct fl_share, used),
      1 },
    { { "allocator_allocated_bytes", "gauge", "What the framework's tensors hold on the GPU.",
        true },
      ALLOCATOR(FL_ALLOCATOR_ALLOCATED),
      1 },
    { { "allocator_reserved_bytes", "gauge", "What the framework has taken from the driver.",
        true },
      ALLOCATOR(FL_ALLOCATOR_RESERVED),
      1 },
    { { "allocator_inactive_bytes", "gauge", "Free parts of segments that are partly in use.",
        true },
      ALLOCATOR(FL_ALLOCATOR_INACTIVE),
      1 },
    { { "allocator_retries_total", "counter", "Allocations that had to empty the cache first.",
        true },
      ALLOCATOR(FL_ALLOCATOR_RETRIES),
      1 },
    { { "allocator_ooms_total", "counter", "Allocations that failed, caught or not.", true },
      ALLOCATOR(FL_ALLOCATOR_OOMS),
      1 },
};

static const struct fl_metric host_up = { "host_recording", "gauge",
                                          "1 while the host is being recorded.", false };
static const struct fl_metric heard = { "host_last_sample_timestamp_seconds", "gauge",
                                        "Unix time of the host's newest data.", false };
static const struct fl_metric host_left = {
    "host_memory_time_to_limit_seconds", "gauge",
    "Time until a lasting rise reaches the limit; absent without one.", false
};
static const struct fl_metric gpu_left = {
    "gpu_memory_time_to_limit_seconds", "gauge",
    "Time until a lasting rise fills the GPU; absent without one.", false
};
static const struct fl_metric gpu_info = { "gpu_info", "gauge", "The GPU's name and UUID.", false };
static const struct fl_metric throttled = {
    "gpu_throttled", "gauge", "1 while heat or the power supply holds the GPU's clock down.", false
};
static const struct fl_metric rank_up = { "rank_running", "gauge", "1 while the rank runs.",
                                          false };
static const struct fl_metric rank_cores = {
    "rank_cpu_cores", "gauge", "Cores that the rank and its workers used in the last seconds.", true
};
static const struct fl_metric steps = {
    "steps_total", "counter", "The job's counter named step, which PyTorch's optimizer drives.",
    false
};

/* Its number where it has one; else its UUID, or its place among the run's. */
static void label_gpu(struct fl_exposition *exposition, const struct fl_present *present,
                      const struct fl_gpu *gpu)
{
    bool numbered = gpu->index != FL_UNKNOWN && !gpu->parent;
    if (!numbered && gpu->uuid)
        fl_label_text(exposition, "gpu", gpu->uuid);
    else
        fl_label_number(exposition, "gpu", numbered ? gpu->index : gpu - present->facts.gpus.items);
}

static void expose(struct fl_exposition *exposition, const struct fl_present *present,
                   const struct fl_metric *metric, const struct fl_party *party, double value)
{
    fl_label_text(exposition, "host", party->node->name);
    if (party->process)
        fl_label_number(exposition, "rank", party->process->rank);
    if (party->gpu)
        label_gpu(exposition, present, party->gpu);
    fl_expose(exposition, metric, "", value);
}

static double value_of(const struct field *field, const void *owner)
{
    return fl_scaled(*(const int64_t *)((const char *)owner + field->offset), field->unit);
}

static void expose_fields(struct fl_exposition *exposition, const struct fl_present *present,
                          struct fl_parties parties, const struct field *fields, size_t count)
{
    for (const struct field *field = fields; field < fields + count; field++) {
        for (size_t i = 0; i < parties.count; i++)
            if (parties.items[i].current)
                expose(exposition, present, &field->metric, &parties.items[i],
                       value_of(field, &parties.items[i]));
        fl_end_metric(exposition, &field->metric);
    }
}

static double running(const struct fl_present *present, const struct fl_party *party)
{
    return present->live && party->current;
}

static double last_heard(const struct fl_present *present, const struct fl_party *party)
{
    return fl_scaled(fl_last_heard(present->facts.run, party->node->stream), NANO);
}

static double time_left(const struct fl_present *present, const struct fl_party *party)
{
    (void)present;
    return party->outlook.believed ? fl_scaled(party->outlook.time_left, NANO) : NAN;
}

static double cores(const struct fl_present *present, const struct fl_party *party)
{
    (void)present;
    return party->current ? party->cores : NAN;
}

static double step(const struct fl_present *present, const struct fl_party *party)
{
    (void)present;
    return party->current && party->step >= 0 ? party->step : NAN;
}

static double held_down(const struct fl_present *present, const struct fl_party *party)
{
    (void)present;
    int64_t reasons = party->device[FL_DEVICE_THROTTLE];
    return !party->current || reasons == FL_UNKNOWN ? NAN : (double)fl_is_held_down(reasons);
}

static void expose_derived(struct fl_exposition *exposition, const struct fl_present *present)
{
    const struct {
        const struct fl_metric *metric;
        struct fl_parties parties;
        double (*value)(const struct fl_present *present, const struct fl_party *party);
    } derived[] = {
        { &host_up, present->hosts, running },     { &heard, present->hosts, last_heard },
        { &host_left, present->hosts, time_left }, { &rank_up, present->ranks, running },
        { &rank_cores, present->ranks, cores },    { &steps, present->processes, step },
        { &gpu_left, present->gpus, time_left },   { &throttled, present->gpus, held_down },
    };
    for (size_t i = 0; i < FL_COUNT(derived); i++) {
        for (size_t at = 0; at < derived[i].parties.count; at++) {
            const struct fl_party *party = &derived[i].parties.items[at];
            expose(exposition, present, derived[i].metric, party, derived[i].value(present, party));
        }
        fl_end_metric(exposition, derived[i].metric);
    }
}

static void expose_shares(struct fl_exposition *exposition, const struct fl_present *present,
                          const struct field *field)
{
    for (size_t i = 0; i < present->share_count; i++) {
        const struct fl_gpu_holder *holder = present->shares[i].holder;
        struct fl_party owner = { .node = holder->process->node,
                                  .process = holder->process,
                                  .gpu = holder->gpu };
        expose(exposition, present, &field->metric, &owner, value_of(field, &present->shares[i]));
    }
    fl_end_metric(exposition, &field->metric);
}

void fl_expose_present(struct fl_exposition *exposition, const struct fl_present *present)
{
    expose_fields(exposition, present, present->hosts, host_fields, FL_COUNT(host_fields));
    expose_fields(exposition, present, present->ranks, rank_fields, FL_COUNT(rank_fields));
    expose_fields(exposition, present, present->gpus, gpu_fields, FL_COUNT(gpu_fields));
    expose_derived(exposition, present);
    for (size_t i = 0; i < present->gpus.count; i++) {
        const struct fl_party *party = &present->gpus.items[i];
        fl_label_text(exposition, "name", party->gpu->name);
        fl_label_text(exposition, "uuid", party->gpu->uuid);
        expose(exposition, present, &gpu_info, party, 1);
    }
    fl_end_metric(exposition, &gpu_info);
    for (size_t i = 0; i < FL_COUNT(share_fields); i++)
        expose_shares(exposition, present, &share_fields[i]);
}
