#include "recorder/alerts/alerts.h"

#include "recording/kernel_reports.h"

void fl_alerts_open(struct fl_alerts *alerts, struct fl_sampler *sampler,
                    const struct fl_recorder_options *options)
{
    *alerts = (struct fl_alerts){
        .sampler = sampler,
        .herald = { .session = sampler->session, .options = options },
        .actions = { .herald = &alerts->herald, .tree = &sampler->tree },
        .memory = { .sampler = sampler, .herald = &alerts->herald, .actions = &alerts->actions },
        .stalls = { sampler, &alerts->herald, &alerts->actions,
                    .patience.timeout = options->alerts.hang_timeout },
        .gpus = { .herald = &alerts->herald, .tree = &sampler->tree },
    };
    sampler->session->pulses = &alerts->stalls.pulses;
    sampler->session->herald = &alerts->herald;
    const char *obstacle = fl_obstacle_to_kernels(options->kernels);
    if (obstacle)
        fl_herald_missing_kernels(&alerts->herald, obstacle);
}

void fl_alerts_close(struct fl_alerts *alerts)
{
    fl_stall_watch_close(&alerts->stalls);
    fl_gpu_watch_close(&alerts->gpus);
    fl_actions_close(&alerts->actions);
}

void fl_alerts_serve(struct fl_alerts *alerts, bool tick)
{
    struct fl_sampler *sampler = alerts->sampler;
    struct fl_memory_watch *memory = &alerts->memory;
    if (tick && memory->time == sampler->sampled_at && fl_memory_watch_wants_sample(memory))
        fl_sampler_sample(sampler, false);
    fl_memory_watch_update(memory);
    if (tick) {
        fl_stall_watch_tick(&alerts->stalls);
        fl_gpu_watch_tick(&alerts->gpus);
        fl_actions_serve(&alerts->actions);
    }
    sampler->urgent |= alerts->herald.news;
    sampler->session->ominous |= alerts->herald.news;
    alerts->herald.news = false;
}
