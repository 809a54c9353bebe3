#include "recorder/alerts/alerts.h"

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
    };
    sampler->session->pulses = &alerts->stalls.pulses;
}

void fl_alerts_close(struct fl_alerts *alerts)
{
    fl_stall_watch_close(&alerts->stalls);
    fl_actions_close(&alerts->actions);
}

void fl_alerts_serve(struct fl_alerts *alerts, bool tick)
{
    struct fl_sampler *sampler = alerts->sampler;
    struct fl_memory_watch *memory = &alerts->memory;
    bool unsampled = memory->time == sampler->sampled_at;
    if (unsampled &&
        (!fl_alerts_patience(alerts) || (tick && fl_memory_watch_wants_sample(memory)))) {
        memory->next_sample = 0;
        fl_sampler_sample(sampler, false);
    }
    fl_memory_watch_update(memory);
    if (tick) {
        fl_stall_watch_tick(&alerts->stalls);
        fl_actions_serve(&alerts->actions);
    }
    sampler->urgent |= alerts->herald.news;
    alerts->herald.news = false;
}

int fl_alerts_patience(const struct fl_alerts *alerts)
{
    if (!alerts->memory.next_sample)
        return -1;
    int64_t left = fl_max(alerts->memory.next_sample - fl_session_now(alerts->sampler->session), 0);
    return (int)((left + FL_MILLISECOND - 1) / FL_MILLISECOND);
}
