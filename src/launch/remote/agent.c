/* The main thread is an ordinary recorder. Another stands in for its supervisor, and tends the
 * link. */
#include "launch/remote/agent.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/thread.h"
#include "launch/deadline.h"
#include "launch/remote/search.h"
#include "launch/remote/settings.h"
#include "launch/remote/uplink.h"
#include "recorder/intake/ticks.h"
#include "recorder/messages.h"

#define SETTINGS_PATIENCE (30 * FL_SECOND)
#define FINISH_PATIENCE (4 * FL_SECOND)
/* A scheduler signals us together with the job, whose last moments are the ones that matter. */
#define SIGNAL_GRACE (2 * FL_SECOND)
#define LONGEST_CLOCK_PERIOD (60 * FL_SECOND)

enum {
    FIRST_ROUND_TRIPS = 8
};

struct agent {
    struct fl_agent_settings settings;
    struct fl_uplink uplink;
    struct fl_frame_reader input;
    int recorder, signals;
    int silent_beats; /* counted, not timed: we may have been suspended with the receiver */
    int idle_beats;   /* those of them since a process of the job was last here */
    int64_t started, next_beat, stop_time, leave_time;
    int64_t round_trips, clock_due;
    struct fl_message best_reading; /* since the last that was recorded; its time is 0 if none */
};

static void tell_recorder(const struct agent *agent, const struct fl_message *message)
{
    fl_message_send(agent->recorder, message, NULL, 0);
}

static void ping(struct agent *agent)
{
    struct fl_buffer payload = { 0 };
    fl_put_signed(&payload, fl_now());
    fl_uplink_offer(&agent->uplink, FL_FRAME_PING, &payload);
}

static void record_clock(struct agent *agent)
{
    if (agent->best_reading.time)
        tell_recorder(agent, &agent->best_reading);
    agent->best_reading.time = 0;
    int64_t now = fl_now(), age = now - agent->started;
    agent->clock_due =
        now + fl_min(fl_max(age, FIRST_ROUND_TRIPS * FL_SECOND), LONGEST_CLOCK_PERIOD);
}

static void hear_pong(struct agent *agent, struct fl_cursor in)
{
    int64_t now = fl_now(), sent = fl_get_signed(&in), theirs = fl_get_signed(&in);
    if (in.failed || sent < agent->started || sent > now || theirs < 0)
        return;
    int64_t half = (now - sent + 1) / 2;
    if (!agent->best_reading.time || half < agent->best_reading.clock.uncertainty)
        agent->best_reading = (struct fl_message){ .kind = FL_MESSAGE_CLOCK,
                                                   .time = sent + half,
                                                   .clock = { theirs, half } };
    if (++agent->round_trips < FIRST_ROUND_TRIPS)
        ping(agent);
    else if (now >= agent->clock_due)
        record_clock(agent);
}

static void finish(struct agent *agent, bool job_ended)
{
    if (agent->leave_time != FL_NEVER)
        return;
    agent->leave_time = fl_now() + FINISH_PATIENCE;
    agent->stop_time = FL_NEVER;
    if (agent->round_trips <= FIRST_ROUND_TRIPS)
        record_clock(agent);
    tell_recorder(agent, &(struct fl_message){ .kind = FL_MESSAGE_FINISH, .status = job_ended });
}

/* Without the receiver nothing can be kept, so there is nothing to close. */
static _Noreturn void give_up(void)
{
    _exit(EXIT_FAILURE);
}

static void read_input(struct agent *agent)
{
    ssize_t len = fl_frame_read(&agent->input, STDIN_FILENO);
    if (len <= 0 && len != -EAGAIN && len != -EINTR)
        give_up();
}

static void hear_receiver(struct agent *agent)
{
    for (struct fl_link_frame frame; fl_frame_next(&agent->input, &frame);) {
        agent->silent_beats = agent->idle_beats = 0;
        if (frame.after_gap)
            give_up();
        if (frame.kind == FL_FRAME_PONG)
            hear_pong(agent, frame.payload);
        else if (frame.kind == FL_FRAME_FINISH)
            finish(agent, fl_get_unsigned(&frame.payload));
        else if (frame.kind == FL_FRAME_SECRETS)
            fl_get_prints(&frame.payload, &agent->settings.secrets);
        else if (frame.kind == FL_FRAME_STORED || frame.kind == FL_FRAME_TAIL_FAILED)
            fl_uplink_hear(&agent->uplink, &frame);
    }
}

static void hear_recorder(struct agent *agent)
{
    struct fl_message message;
    for (int files[FL_MESSAGE_FILES]; fl_message_receive(agent->recorder, &message, files) > 0;) {
        if (message.kind != FL_MESSAGE_NOTICE)
            continue; /* its warnings are about the link or the disk, which the receiver sees */
        struct fl_buffer payload = { 0 };
        fl_put_text(&payload, message.text);
        fl_uplink_offer(&agent->uplink, FL_FRAME_NOTICE, &payload);
    }
}

static void hear_signal(struct agent *agent)
{
    struct signalfd_siginfo signal;
    if (read(agent->signals, &signal, sizeof signal) != sizeof signal)
        return;
    struct fl_buffer payload = { 0 };
    fl_put_unsigned(&payload, signal.ssi_signo);
    fl_uplink_offer(&agent->uplink, FL_FRAME_LEAVING, &payload);
    if (agent->leave_time == FL_NEVER)
        agent->stop_time = fl_min(agent->stop_time, fl_now() + SIGNAL_GRACE);
}

static void keep_time(struct agent *agent)
{
    int64_t now = fl_now();
    if (now >= agent->leave_time)
        give_up();
    if (now >= agent->stop_time)
        finish(agent, false);
    if (now < agent->next_beat)
        return;
    /* A successor could not get the probes of running processes back, so we stay for those. */
    agent->idle_beats = fl_search_sees_job() ? 0 : agent->idle_beats + 1;
    if (++agent->silent_beats > FL_BEATS_TO_COME_BACK || agent->idle_beats > FL_BEATS_IN_TIMEOUT)
        give_up();
    agent->next_beat = now + agent->settings.timeout / FL_BEATS_IN_TIMEOUT;
    ping(agent);
}

static void *tend_link(void *argument)
{
    struct agent *agent = argument;
    for (;;) {
        hear_receiver(agent);
        keep_time(agent);
        struct pollfd watched[] = { { .fd = STDIN_FILENO, .events = POLLIN },
                                    { .fd = agent->recorder, .events = POLLIN },
                                    { .fd = agent->signals, .events = POLLIN } };
        fl_poll_until(watched, FL_COUNT(watched),
                      fl_min(agent->next_beat, fl_min(agent->stop_time, agent->leave_time)));
        if (watched[0].revents)
            read_input(agent);
        if (watched[1].revents)
            hear_recorder(agent);
        if (watched[2].revents)
            hear_signal(agent);
    }
    return NULL;
}

static _Noreturn void refuse(int status, const char *what, int error)
{
    fl_say("%s%s%s", what, error ? ": " : "", error ? strerror(-error) : "");
    _exit(status);
}

/* We speak first, since a login script might eat what came earlier. */
static void greet(struct agent *agent)
{
    struct stat input;
    if (fstat(STDIN_FILENO, &input) || !(S_ISFIFO(input.st_mode) || S_ISSOCK(input.st_mode)))
        refuse(FL_AGENT_NO_PIPE, "the agent's standard input is not a pipe from 'run --hosts'", 0);
    struct fl_host_id self = fl_host_id_of_self();
    struct fl_buffer hello = { 0 };
    fl_put_hello(&hello, &self);
    fl_frame_send(&agent->uplink.frames, FL_FRAME_HELLO, &hello);
    int64_t deadline = fl_now() + SETTINGS_PATIENCE;
    struct fl_link_frame frame;
    while (!fl_frame_next(&agent->input, &frame)) {
        if (!fl_poll_until(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, deadline))
            give_up();
        read_input(agent);
    }
    if (frame.kind != FL_FRAME_SETTINGS || !fl_get_settings(frame.payload, &agent->settings))
        refuse(EXIT_FAILURE, "the agent got no settings that it understands", 0);
}

/* What a scheduler sends to every process of a job must not end us by default. */
static int take_signals(void)
{
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

/* The job's probes were told of the launching host's port, so ours takes its name, token and clock.
 * Without one, the job is seen from outside. */
static void copy_port(struct fl_probe_port *port)
{
    const struct fl_probe_port theirs = *port;
    if (theirs.clock == FL_CLOCK_MONOTONIC)
        setenv("FLOODLINE_CLOCK", "monotonic", true);
    if (fl_ticks_best_clock() == theirs.clock)
        fl_probe_port_open_at(port, theirs.address);
    port->token = theirs.token;
}

void fl_agent_serve(void)
{
    static const struct fl_helpers no_helpers;
    static struct agent agent = { .stop_time = FL_NEVER, .leave_time = FL_NEVER };
    static struct fl_folder no_folder = { .fd = -1 };
    static struct fl_recorder_options options;
    prctl(PR_SET_NAME, "fl-agent");
    fl_mark_forget(); /* or we and our children would pass for the job's */
    fl_uplink_open(&agent.uplink, STDOUT_FILENO);
    greet(&agent);
    agent.signals = take_signals();
    agent.started = fl_now();

    struct fl_agent_settings *settings = &agent.settings;
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets))
        refuse(EXIT_FAILURE, "the agent cannot start", -errno);
    agent.recorder = sockets[0];
    if (settings->port.address[0])
        copy_port(&settings->port);
    settings->port.stacks = settings->stacks.depth;
    options = (struct fl_recorder_options){
        .folder = &no_folder,
        .pipe = &agent.uplink.pipe,
        .interval = settings->interval,
        .max_size = settings->max_size,
        .stacks = settings->stacks,
        .gpus = settings->gpus,
        .port = settings->port,
        .alerts = settings->alerts,
        .secrets = &settings->secrets,
        .stop = -1,
        .caller = -1,
        .command = { .supervisor = -1, .socket = sockets[1], .wake = -1, .helpers = &no_helpers },
        .socket = sockets[1],
    };
    pthread_t thread;
    int result = fl_thread_start(&thread, tend_link, &agent);
    if (!result)
        result = fl_search_start(&settings->mark, agent.recorder);
    if (!result)
        result = fl_recorder_run(&options);
    if (result)
        refuse(EXIT_FAILURE, "the agent could not record", result);
    _exit(EXIT_SUCCESS);
}
