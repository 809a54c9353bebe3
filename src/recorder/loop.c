#include "recorder/loop.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/array.h"
#include "recorder/gpus/devices.h"
#include "recorder/health.h"
#include "recorder/identity.h"
#include "recorder/symbols.h"
#include "recording/following.h"

/* However rare samples are, output, new processes and kills are looked for this often. */
#define LONGEST_TICK (100 * FL_MILLISECOND)
#define COMMIT_PERIOD (205 * FL_MILLISECOND)
#define FOLLOWED_COMMIT_PERIOD (120 * FL_MILLISECOND)
#define GPU_PATIENCE (10 * FL_SECOND)

static void commit(struct recorder *recorder)
{
    if (recorder->output)
        fl_output_log_snapshot(recorder->output);
    fl_intake_snapshot(recorder->sampler.intake);
    recorder->last_commit = fl_session_now(&recorder->session);
    recorder->sampler.urgent = recorder->session.urgent = false;
    fl_clock_watch_tend(recorder->clocks, &recorder->session);
    fl_record_shortages(&recorder->session);
    fl_writer_commit(recorder->session.writer, recorder->last_commit);
    fl_shipper_tend(recorder->shipper, recorder->session.ominous);
    recorder->session.ominous = false;
}

/* What happened before the last settling has had a tick to reach us. */
static void settle(struct recorder *recorder)
{
    commit(recorder);
    if (recorder->output_waiting || !fl_intake_patience(recorder->sampler.intake))
        return;
    fl_writer_settle(recorder->session.writer, recorder->session.host,
                     recorder->last_settling + FL_MILLISECOND);
    recorder->last_settling = recorder->last_commit;
}

static bool is_time_to_settle(const struct recorder *recorder)
{
    int64_t next = fl_session_now(&recorder->session) + recorder->session.tick;
    return recorder->options->followed && next - recorder->last_settling > FOLLOWED_COMMIT_PERIOD;
}

/* A cold driver may take longer to start than a GPU is to be watched. */
static bool is_time_to_stop(const struct recorder *recorder, int64_t now)
{
    const struct fl_recorder_options *options = recorder->options;
    const struct fl_device *gpu = fl_devices_at(&recorder->session, 0);
    if (options->stand_in && options->stand_in->vendor && !(gpu && gpu->read_at) &&
        now < GPU_PATIENCE)
        return false;
    const struct fl_member *root = recorder->sampler.tree.root;
    return (options->attach_pid && (!root || root->ended)) ||
           (options->duration && now >= options->duration);
}

static void drain_output(struct recorder *recorder)
{
    struct fl_sampler *sampler = &recorder->sampler;
    if (!recorder->output)
        return;
    recorder->output_held =
        fl_identity_awaited(&sampler->tree, sampler->inquiries, fl_session_now(&recorder->session));
    recorder->output_waiting = recorder->output_held || fl_output_log_drain(recorder->output);
}

/* Ticks are multiples of one period from the origin, so lateness never adds up. */
void fl_recorder_start_ticking(struct recorder *recorder)
{
    int64_t interval = recorder->options->interval;
    recorder->ticks_per_sample = (interval + LONGEST_TICK - 1) / LONGEST_TICK;
    recorder->session.tick = interval / recorder->ticks_per_sample;
    struct itimerspec schedule = {
        .it_interval = fl_timespec(recorder->session.tick),
        .it_value = fl_timespec(recorder->session.origin + recorder->session.tick),
    };
    timerfd_settime(recorder->timer, TFD_TIMER_ABSTIME, &schedule, NULL);
    fl_sampler_sample(&recorder->sampler, true);
    if (recorder->options->gpus)
        fl_devices_open(&recorder->sampler.tree, interval, DEVICES);
    /* Handovers that came before the job had a track have waited at the port. */
    struct fl_probe_port port = recorder->options->port;
    port.sharing = recorder->options->shared ? &recorder->tasks.sharing : NULL;
    recorder->sampler.intake =
        fl_intake_open(&port, &recorder->sampler.tree, recorder->sampler.inquiries, PROBES);
    commit(recorder);
}

static void on_tick(struct recorder *recorder)
{
    uint64_t elapsed;
    if (read(recorder->timer, &elapsed, sizeof elapsed) != sizeof elapsed)
        return;
    int64_t samples_before = recorder->ticks / recorder->ticks_per_sample;
    recorder->ticks += (int64_t)elapsed;
    if (recorder->ticks / recorder->ticks_per_sample > samples_before)
        fl_sampler_sample(&recorder->sampler, false);
    else
        fl_sampler_watch(&recorder->sampler);
    fl_devices_tick(&recorder->session);
    drain_output(recorder);
    recorder->ticked = true;
    int64_t now = fl_session_now(&recorder->session);
    recorder->sampler.urgent |=
        now + recorder->session.tick - recorder->last_commit > COMMIT_PERIOD;
    recorder->done |= is_time_to_stop(recorder, now);
}

static void on_event(struct recorder *recorder, struct epoll_event event)
{
    switch (event.data.u64) {
    case TICK:
        on_tick(recorder);
        break;
    case TASKS:
        fl_tasks_listen(&recorder->tasks);
        recorder->output_waiting |= recorder->tasks.woken && recorder->output;
        recorder->tasks.woken = false;
        break;
    case STOP:
        recorder->done = true;
        break;
    case CALLER:
        /* A caller that dies closes both directions, and its death is what we are here for. */
        recorder->done |= !(event.events & (EPOLLHUP | EPOLLERR));
        break;
    case PROBES:
    case SYMBOLS:
        break;
    case DEVICES:
        fl_devices_listen(&recorder->session);
        break;
    case KERNEL_LOG:
        fl_machine_read_log(&recorder->sampler.machine);
        break;
    default:
        fl_tree_check_exit(&recorder->sampler.tree, (pid_t)event.data.u64);
    }
}

static int sooner(int wait, int other)
{
    return wait < 0 || (other >= 0 && other < wait) ? other : wait;
}

/* In ms, for epoll_wait. */
static int time_to_wait(const struct recorder *recorder)
{
    const struct fl_session *session = &recorder->session;
    int wait = recorder->output_waiting ? 1 : -1;
    if (session->extra_sample)
        wait = sooner(wait, fl_session_wait(session, session->extra_sample));
    wait = sooner(wait, fl_tasks_patience(&recorder->tasks));
    wait = sooner(wait, fl_intake_patience(recorder->sampler.intake));
    return sooner(wait, fl_stack_sampler_patience(recorder->sampler.stacks));
}

void fl_recorder_loop(struct recorder *recorder)
{
    while (!recorder->done) {
        struct epoll_event events[64];
        int count = epoll_wait(recorder->events, events, FL_COUNT(events), time_to_wait(recorder));
        /* First, so that a tick does not forget a process whose handover is pending. */
        for (int i = 0; i < count; i++)
            if (events[i].data.u64 == PROBES)
                fl_intake_knock(recorder->sampler.intake);
        for (int i = 0; i < count; i++)
            on_event(recorder, events[i]);
        if (recorder->options->pipe)
            fl_remote_choose_root(&recorder->sampler.tree);
        fl_sampler_serve(&recorder->sampler);
        fl_intake_serve(recorder->sampler.intake, recorder->ticked);
        if (fl_symbols_pending(&recorder->session))
            fl_symbols_serve(&recorder->session, fl_sampler_headroom(&recorder->sampler));
        if (recorder->ticked)
            fl_stack_sampler_plan(recorder->sampler.stacks,
                                  fl_sampler_headroom(&recorder->sampler));
        if (fl_stack_sampler_serve(recorder->sampler.stacks))
            recorder->sampler.urgent = true;
        fl_alerts_serve(&recorder->alerts, recorder->ticked);
        bool settles = recorder->ticked && is_time_to_settle(recorder);
        recorder->ticked = false;
        if (recorder->output_waiting)
            drain_output(recorder);
        if (recorder->options->shared ? !recorder->output_held : recorder->options->socket >= 0)
            recorder->done |= fl_tasks_settle(&recorder->tasks);
        recorder->sampler.urgent |= recorder->session.urgent;
        if (recorder->output_held || recorder->done)
            continue;
        if (settles)
            settle(recorder);
        else if (recorder->sampler.urgent)
            commit(recorder);
    }
    if (!recorder->sampler.tree.root && !recorder->options->stand_in)
        return;
    fl_sampler_sample(&recorder->sampler, true);
    fl_machine_read_log(&recorder->sampler.machine);
    if (recorder->options->shared) {
        fl_tree_conclude(&recorder->sampler.tree);
        commit(recorder); /* a scheduler may kill us as soon as the last supervisor has gone */
    }
}
