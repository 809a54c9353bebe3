#include "recorder/recorder.h"

#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "recorder/alerts/alerts.h"
#include "recorder/clock_watch.h"
#include "recorder/gpus/devices.h"
#include "recorder/identity.h"
#include "recorder/messages.h"
#include "recorder/shipper.h"
#include "recorder/symbols.h"
#include "recorder/tasks.h"
#include "recording/following.h"

/* However rare samples are, output, new processes and kills are looked for this often. */
#define LONGEST_TICK (100 * FL_MILLISECOND)
#define COMMIT_PERIOD (205 * FL_MILLISECOND)
#define FOLLOWED_COMMIT_PERIOD (120 * FL_MILLISECOND)
#define GPU_PATIENCE (10 * FL_SECOND)
#define DISK_PATIENCE (3 * FL_SECOND)
#define SHIPPING_PATIENCE (2 * FL_SECOND) /* then the supervisor takes over */

/* Tags in the epoll set. Anything lower is the pid of a member that has ended. */
enum {
    TICK = INT32_MAX - 16,
    TASKS,
    STOP,
    CALLER,
    PROBES,
    SYMBOLS,
    DEVICES,
    KERNEL_LOG
};

struct recorder {
    const struct fl_recorder_options *options;
    struct fl_session session;
    struct fl_sampler sampler;
    struct fl_alerts alerts;
    struct fl_output_log *output;
    struct fl_tasks tasks;
    struct fl_shipper *shipper;
    struct fl_clock_watch *clocks;
    int events, timer;
    int64_t ticks_per_sample, ticks, last_commit, last_settling;
    bool output_waiting, output_held, ticked, done;
};

static void tell_supervisor(const struct fl_recorder_options *options, struct fl_message *message)
{
    fl_message_send(options->socket, message, NULL, 0);
}

static void warn(void *context, const char *text)
{
    const struct fl_recorder_options *options = context;
    struct fl_message message = { .kind = FL_MESSAGE_WARNING };
    snprintf(message.text, sizeof message.text, "%s", text);
    if (options->socket >= 0)
        tell_supervisor(options, &message);
    else
        fl_say("%s", text);
}

static void listen_to(const struct recorder *recorder, int fd, uint64_t tag)
{
    if (fd >= 0)
        epoll_ctl(recorder->events, EPOLL_CTL_ADD, fd,
                  &(struct epoll_event){ EPOLLIN, { .u64 = tag } });
}

static void commit(struct recorder *recorder)
{
    if (recorder->output)
        fl_output_log_snapshot(recorder->output);
    fl_intake_snapshot(recorder->sampler.intake);
    recorder->last_commit = fl_session_now(&recorder->session);
    recorder->sampler.urgent = recorder->session.urgent = false;
    fl_clock_watch_tend(recorder->clocks, &recorder->session);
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
static void start_ticking(struct recorder *recorder)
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

static void on_start(void *context)
{
    struct recorder *recorder = context;
    if (!recorder->ticks_per_sample)
        start_ticking(recorder);
}

static void on_signal(void *context, int signal)
{
    struct recorder *recorder = context;
    fl_stall_watch_signal(&recorder->alerts.stalls, signal);
    recorder->session.ominous = true;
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

static void record(struct recorder *recorder)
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

static int prepare_to_launch(struct recorder *recorder)
{
    const struct fl_recorder_options *options = recorder->options;
    struct fl_session *session = &recorder->session;
    const struct fl_sharing *shared = options->shared;
    if (!shared)
        tell_supervisor(options, &(struct fl_message){ .kind = FL_MESSAGE_READY });
    struct fl_buffer command = { 0 };
    fl_secrets_mask_command(&session->secrets, options->command.argv, &command);
    fl_writer_annotate(session->writer, session->job,
                       FL_ATTRS(FL_TEXT("command", fl_buffer_text(&command))));
    fl_buffer_free(&command);
    fl_identity_describe_launch(session, &options->names);
    fl_identity_describe_job(session, environ);
    session->described = true;
    if (shared || options->command.console_count) {
        recorder->output = fl_output_log_open(options->max_size, session->writer, session->job,
                                              &session->secrets, session->origin);
        if (!recorder->output)
            return -ENOMEM;
    }
    recorder->tasks.output = recorder->output;
    return fl_tasks_open(&recorder->tasks);
}

static int serve_as_agent(struct recorder *recorder)
{
    recorder->session.secrets.prints = recorder->options->secrets;
    int result = fl_tasks_open(&recorder->tasks);
    if (!result)
        start_ticking(recorder);
    return result;
}

static int attach(struct recorder *recorder)
{
    if (!recorder->options->stand_in &&
        !fl_tree_attach(&recorder->sampler.tree, recorder->options->attach_pid))
        return -ESRCH;
    start_ticking(recorder);
    if (recorder->options->caller < 0)
        return 0;
    epoll_ctl(recorder->events, EPOLL_CTL_ADD, recorder->options->caller,
              &(struct epoll_event){ EPOLLRDHUP | EPOLLONESHOT, { .u64 = CALLER } });
    const char *greeting = recorder->options->greeting;
    fl_write_all(recorder->options->caller, greeting, strlen(greeting)); /* it may have died */
    return 0;
}

static int record_job(struct recorder *recorder)
{
    const struct fl_recorder_options *options = recorder->options;
    recorder->session.secrets.published = recorder->options->published;
    for (char **entry = environ; entry && *entry; entry++)
        fl_secrets_learn_variable(&recorder->session.secrets, *entry);
    int result = -ENOMEM;
    fl_symbols_open(&recorder->session, recorder->events, SYMBOLS);
    if (fl_sampler_open(&recorder->sampler, &recorder->session, recorder->events, options))
        result = fl_is_attached(options) ? attach(recorder)
                 : options->pipe         ? serve_as_agent(recorder)
                                         : prepare_to_launch(recorder);
    fl_alerts_open(&recorder->alerts, &recorder->sampler, options);
    fl_output_log_share(recorder->output, recorder->session.pulses);
    listen_to(recorder, recorder->timer, TICK);
    listen_to(recorder, recorder->tasks.events, TASKS);
    listen_to(recorder, fl_is_attached(options) ? options->stop : -1, STOP);
    listen_to(recorder, recorder->sampler.machine.kernel_log, KERNEL_LOG);
    if (!result)
        record(recorder);
    if (!result && options->shared && !recorder->sampler.tree.root)
        result = -ECHILD;
    if (!recorder->ticks_per_sample && options->port.socket >= 0)
        close(options->port.socket);
    fl_intake_close(recorder->sampler.intake);
    fl_tasks_shut_door(&recorder->tasks); /* only now is the port free for another recorder */
    fl_output_log_close(recorder->output);
    fl_devices_close(&recorder->session);
    int64_t headroom = fl_sampler_headroom(&recorder->sampler);
    fl_alerts_close(&recorder->alerts);
    fl_sampler_close(&recorder->sampler);
    fl_symbols_finish(&recorder->session, headroom);
    return result;
}

static void open_stream(struct recorder *recorder)
{
    const struct fl_recorder_options *options = recorder->options;
    struct fl_writer_options stream = {
        .folder = options->folder->fd,
        .stream = options->folder->stream,
        .max_size = options->max_size,
        .wall_origin = recorder->session.wall_origin,
        .pipe = options->pipe,
        .warn = warn,
        .context = (void *)options,
    };
    recorder->shipper = fl_shipper_open(&options->spool, options->folder, &stream);
    recorder->session.writer = fl_writer_open(&stream);
    if (recorder->session.writer && (options->shared || options->folder->seat >= 0))
        recorder->clocks =
            fl_clock_watch_open(options->folder->fd, recorder->session.origin, stream.wall_origin);
}

int fl_recorder_run(const struct fl_recorder_options *options)
{
    /* We live within the job's limit: give large blocks back at once, and keep to one heap. */
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    mallopt(M_ARENA_MAX, 1);
    fl_probe_port_claim(&options->port); /* its backlog goes by the job's limit */
    fl_raise_descriptor_limit();
    struct recorder recorder = {
        .options = options,
        .session = { .origin = fl_now(),
                     .wall_origin = fl_read_clock(CLOCK_REALTIME),
                     .boot_origin = fl_read_clock(CLOCK_BOOTTIME),
                     .stand_in = options->stand_in,
                     .scheduler_limit = FL_UNKNOWN },
        .events = epoll_create1(EPOLL_CLOEXEC),
        .timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
        .tasks = { .options = options,
                   .sampler = &recorder.sampler,
                   .events = -1,
                   .door = -1,
                   .started = on_start,
                   .signalled = on_signal,
                   .context = &recorder },
    };
    struct fl_session *session = &recorder.session;
    int result = recorder.events < 0 || recorder.timer < 0 ? -errno : -ENOMEM;
    if (recorder.events >= 0 && recorder.timer >= 0)
        open_stream(&recorder);
    if (session->writer) {
        result = record_job(&recorder);
        fl_clock_watch_close(recorder.clocks, session);
        int closed = fl_writer_close(session->writer, fl_session_now(session), DISK_PATIENCE);
        result = result ? result : closed;
    }
    fl_shipper_close(recorder.shipper, SHIPPING_PATIENCE);
    if (result == -ECHILD) { /* no task has started */
        struct fl_folder unused = *options->folder;
        fl_folder_discard(&unused);
    }
    struct fl_message finished = { .kind = FL_MESSAGE_FINISHED,
                                   .status = result == -ECHILD ? 0 : result };
    if (options->socket >= 0)
        tell_supervisor(options, &finished);
    fl_tasks_close(&recorder.tasks);
    fl_secrets_free(&session->secrets);
    fl_close(&recorder.timer);
    fl_close(&recorder.events);
    return result;
}
