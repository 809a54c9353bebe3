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
#include "recorder/gpus/devices.h"
#include "recorder/health.h"
#include "recorder/identity.h"
#include "recorder/loop.h"
#include "recorder/messages.h"
#include "recorder/symbols.h"

#define DISK_PATIENCE (3 * FL_SECOND)
#define SHIPPING_PATIENCE (2 * FL_SECOND) /* then the supervisor takes over */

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

static void on_start(void *context)
{
    struct recorder *recorder = context;
    if (!recorder->ticks_per_sample)
        fl_recorder_start_ticking(recorder);
}

static void on_signal(void *context, int signal)
{
    struct recorder *recorder = context;
    fl_stall_watch_signal(&recorder->alerts.stalls, signal);
    recorder->session.ominous = true;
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
        fl_recorder_start_ticking(recorder);
    return result;
}

static int attach(struct recorder *recorder)
{
    if (!recorder->options->stand_in &&
        !fl_tree_attach(&recorder->sampler.tree, recorder->options->attach_pid))
        return -ESRCH;
    fl_recorder_start_ticking(recorder);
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
        fl_recorder_loop(recorder);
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
        fl_record_shortages(session);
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
