#include "launch/recorder_link.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/units.h"
#include "launch/helper.h"
#include "recorder/messages.h"

#define SHORTEST_RETRY FL_MILLISECOND
#define LONGEST_RETRY (100 * FL_MILLISECOND)

enum {
    MOST_SUCCESSORS = 5,
    MOST_REFUSALS = 20 /* in a row, by recorders that were just closing or dying */
};

static pid_t fork_recorder(struct fl_helpers *helpers, const struct fl_recorder_options *options)
{
    const int keep[] = { options->folder->fd, options->socket, options->command.wake,
                         options->port.socket };
    const struct fl_helper helper = { .name = "fl-recorder",
                                      .keep = keep,
                                      .keep_count = FL_COUNT(keep) };
    pid_t pid = fl_helper_fork(helpers, &helper);
    if (pid == 0)
        _exit(fl_recorder_run(options) ? 1 : 0);
    return pid;
}

static void let_go(struct fl_recorder_link *link)
{
    fl_close(&link->socket);
    link->next_try = 0;
    if (link->shared) {
        fl_election_close(&link->election);
        fl_deposits_clear(&link->deposits);
    }
}

static void give_up(struct fl_recorder_link *link, const char *reason)
{
    let_go(link);
    link->died_at = fl_now();
    link->others_remain = !fl_election_claim_voice(&link->election);
    if (!link->others_remain)
        fl_warn(link->helpers, "cannot start the recorder (%s); the job goes on unrecorded",
                reason);
}

static void queue(struct fl_recorder_link *link, const struct fl_message *message)
{
    struct fl_message *place =
        &link->unsent[(link->first_unsent + link->unsent_count++) % FL_MAX_UNSENT];
    *place = *message;
    if (link->shared && message->kind == FL_MESSAGE_STARTED && !link->awaited)
        place->status = FL_STARTED_EARLIER;
}

static void elect(struct fl_recorder_link *link)
{
    struct fl_election *election = &link->election;
    int socket = fl_election_try(election, link->helpers);
    if (socket == -EAGAIN) {
        int64_t tried_for = election->since ? fl_now() - election->since : 0;
        link->next_try = fl_now() + fl_min(SHORTEST_RETRY + tried_for / 2, LONGEST_RETRY);
        return;
    }
    if (socket < 0) {
        give_up(link, strerror(-socket));
        return;
    }
    link->socket = socket;
    link->next_try = 0;
}

static void elect_successor(struct fl_recorder_link *link)
{
    link->deaths += link->ready;
    link->refusals = link->ready ? 0 : link->refusals + 1;
    link->ready = link->awaited = link->closing = false;
    if (link->deaths > MOST_SUCCESSORS || link->refusals > MOST_REFUSALS) {
        give_up(link, "it keeps dying");
        return;
    }
    link->next_try = fl_now() + link->refusals * SHORTEST_RETRY;
    link->deposits.sent = link->first_unsent = link->unsent_count = 0;
    for (size_t i = 0; i < link->vital_count; i++)
        queue(link, &link->vital[i]);
}

static int join_shared(struct fl_recorder_link *link, const struct fl_recorder_options *options)
{
    struct fl_election *election = &link->election;
    int wake[2];
    link->socket = link->wake = -1;
    if (pipe2(wake, O_NONBLOCK | O_CLOEXEC))
        return -errno;
    fcntl(wake[0], F_SETPIPE_SZ, PIPE_BUF); /* every task's counts against the user's quota */
    election->wake = wake[0];
    link->wake = wake[1];
    election->options = *options;
    fl_task_describe(&election->memory, &options->command, options->port.token);
    elect(link);
    return 0;
}

int fl_link_start(struct fl_recorder_link *link, struct fl_recorder_options *options)
{
    if (link->shared)
        return join_shared(link, options);
    int sockets[2] = { -1, -1 }, wake[2] = { -1, -1 };
    pid_t pid;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) ||
        pipe2(wake, O_NONBLOCK | O_CLOEXEC)) {
        pid = -errno;
    } else {
        options->command.supervisor = getpid();
        options->command.helpers = link->helpers;
        options->command.socket = options->socket = sockets[1];
        options->command.wake = wake[0];
        pid = fork_recorder(link->helpers, options);
    }
    fl_close(&sockets[1]);
    fl_close(&wake[0]);
    link->socket = sockets[0];
    link->wake = wake[1];
    if (pid < 0) {
        fl_close(&link->socket);
        fl_close(&link->wake);
        return pid;
    }
    link->pid = pid;
    return 0;
}

bool fl_link_is_open(const struct fl_recorder_link *link)
{
    return link->socket >= 0 || link->next_try;
}

/* The recorder takes deposits only once it knows of the command. */
static bool owes_deposits(const struct fl_recorder_link *link)
{
    return link->ready && link->socket >= 0 && link->deposits.sent < link->deposits.count;
}

static void send_unsent(struct fl_recorder_link *link)
{
    while (link->unsent_count) {
        const struct fl_message *message = &link->unsent[link->first_unsent];
        if (link->next_try ||
            (link->socket >= 0 && fl_message_send(link->socket, message, NULL, 0) == -EAGAIN))
            return;
        link->first_unsent = (link->first_unsent + 1) % FL_MAX_UNSENT;
        link->unsent_count--;
    }
    link->first_unsent = 0; /* so that the rest of the ring is seldom touched */
    if (owes_deposits(link))
        fl_deposits_send(&link->deposits, link->socket);
}

bool fl_link_has_unsent(const struct fl_recorder_link *link)
{
    return link->unsent_count || owes_deposits(link);
}

void fl_link_send(struct fl_recorder_link *link, const struct fl_message *message, bool vital)
{
    if (link->shared && vital && link->vital_count < FL_VITAL_MESSAGES)
        link->vital[link->vital_count++] = *message;
    if (link->unsent_count < (vital ? FL_MAX_UNSENT : FL_MAX_UNSENT - FL_VITAL_MESSAGES))
        queue(link, message);
    send_unsent(link);
}

static void note_ready(struct fl_recorder_link *link, const struct fl_message *message)
{
    struct fl_election *election = &link->election;
    link->ready = true;
    if (!link->shared)
        return;
    link->shared_pid = message->pid;
    snprintf(election->stream, sizeof election->stream, "%.127s", message->text);
    election->options.port.opened_at = message->time;
    election->options.port.opened_ticks = message->ticks;
}

static void act_on(struct fl_recorder_link *link, const struct fl_message *message, int *file)
{
    if (message->kind == FL_MESSAGE_READY) {
        note_ready(link, message);
    } else if (message->kind == FL_MESSAGE_WARNING) {
        link->warned = true;
        fl_warn(link->helpers, "%s", message->text);
    } else if (message->kind == FL_MESSAGE_NOTICE) {
        fl_notices_send(&link->notices, message->text);
    } else if (message->kind == FL_MESSAGE_DEPOSIT) {
        fl_deposits_keep(&link->deposits, message, file);
    } else if (message->kind == FL_MESSAGE_CLOSING) {
        link->closing = true;
    } else if (message->kind == FL_MESSAGE_FINISHED || message->kind == FL_MESSAGE_DISMISSED) {
        link->finished = true;
        link->others_remain = message->kind == FL_MESSAGE_DISMISSED;
        let_go(link);
        if (message->status && !link->warned)
            fl_warn(link->helpers, "the recording is incomplete: %s", strerror(-message->status));
    }
}

static void read_messages(struct fl_recorder_link *link)
{
    for (int result = 1; result > 0 && link->socket >= 0;) {
        struct fl_message message;
        int files[FL_MESSAGE_FILES];
        result = fl_message_receive(link->socket, &message, files);
        if (result > 0)
            act_on(link, &message, &files[0]);
        fl_message_close_files(files);
        if (result < 0)
            fl_close(&link->socket);
        if (result < 0 && link->shared)
            elect_successor(link);
    }
}

void fl_link_tend(struct fl_recorder_link *link)
{
    read_messages(link);
    if (link->next_try && fl_now() >= link->next_try)
        elect(link);
    fl_deposits_tend(&link->deposits);
    send_unsent(link);
}

int64_t fl_link_deadline(const struct fl_recorder_link *link)
{
    return fl_min(link->next_try ? link->next_try : FL_NEVER,
                  fl_deposits_deadline(&link->deposits));
}

void fl_link_reaped(struct fl_recorder_link *link, int status)
{
    fl_link_tend(link);
    fl_close(&link->socket);
    link->pid = 0;
    if (link->finished)
        return;
    link->died_at = fl_now();
    if (WIFSIGNALED(status))
        fl_warn(link->helpers, "the recorder died of %s; the job goes on unrecorded",
                fl_signal_name(WTERMSIG(status)).text);
    else if (!link->warned)
        fl_warn(link->helpers, "the recorder failed; the job goes on unrecorded");
}

static void signal_shared(const struct fl_recorder_link *link, int signal)
{
    if (link->ready && link->socket >= 0 && link->shared_pid > 0)
        kill(link->shared_pid, signal);
}

void fl_link_leave(struct fl_recorder_link *link)
{
    signal_shared(link, SIGCONT);
    link->finished = true;
    let_go(link);
}

void fl_link_abandon(struct fl_recorder_link *link)
{
    if (link->pid)
        kill(link->pid, SIGKILL);
    if (link->closing)
        signal_shared(link, SIGKILL);
    fl_link_leave(link);
}
