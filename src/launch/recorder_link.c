#include "launch/recorder_link.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/units.h"
#include "launch/helper.h"

enum {
    KEPT_FOR_VITAL = 3 /* STARTED, the job's REAPED, and FINISH */
};

static pid_t fork_recorder(struct fl_helpers *helpers, const struct fl_recorder_options *options)
{
    const int keep[] = { options->folder->fd, options->socket, options->wake,
                         options->port.socket };
    const struct fl_helper helper = { .name = "fl-recorder",
                                      .keep = keep,
                                      .keep_count = FL_COUNT(keep) };
    pid_t pid = fl_helper_fork(helpers, &helper);
    if (pid == 0)
        _exit(fl_recorder_run(options) ? 1 : 0);
    return pid;
}

int fl_link_start(struct fl_recorder_link *link, struct fl_recorder_options *options)
{
    int sockets[2] = { -1, -1 }, wake[2] = { -1, -1 };
    pid_t pid;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) ||
        pipe2(wake, O_NONBLOCK | O_CLOEXEC)) {
        pid = -errno;
    } else {
        options->supervisor = getpid();
        options->helpers = link->helpers;
        options->socket = sockets[1];
        options->wake = wake[0];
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

static void send_unsent(struct fl_recorder_link *link)
{
    while (link->unsent_count) {
        const struct fl_message *message = &link->unsent[link->first_unsent];
        if (link->socket >= 0 &&
            send(link->socket, message, sizeof *message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 &&
            errno == EAGAIN)
            return;
        link->first_unsent = (link->first_unsent + 1) % FL_MAX_UNSENT;
        link->unsent_count--;
    }
    link->first_unsent = 0; /* so that the rest of the ring is seldom touched */
}

void fl_link_send(struct fl_recorder_link *link, const struct fl_message *message, bool vital)
{
    if (link->unsent_count < (vital ? FL_MAX_UNSENT : FL_MAX_UNSENT - KEPT_FOR_VITAL))
        link->unsent[(link->first_unsent + link->unsent_count++) % FL_MAX_UNSENT] = *message;
    send_unsent(link);
}

static void act_on(struct fl_recorder_link *link, const struct fl_message *message)
{
    if (message->kind == FL_MESSAGE_READY) {
        link->ready = true;
    } else if (message->kind == FL_MESSAGE_WARNING) {
        link->warned = true;
        fl_warn(link->helpers, "%.*s", (int)sizeof message->text, message->text);
    } else if (message->kind == FL_MESSAGE_NOTICE) {
        fl_notices_send(&link->notices, message->text);
    } else if (message->kind == FL_MESSAGE_FINISHED) {
        link->finished = true;
        fl_close(&link->socket);
        if (message->status && !link->warned)
            fl_warn(link->helpers, "the recording is incomplete: %s", strerror(-message->status));
    }
}

void fl_link_tend(struct fl_recorder_link *link)
{
    send_unsent(link);
    while (link->socket >= 0) {
        struct fl_message message = { 0 };
        ssize_t len = recv(link->socket, &message, sizeof message, MSG_DONTWAIT);
        if (len > 0)
            act_on(link, &message);
        else if (len < 0 && errno == EAGAIN)
            return;
        else if (len == 0 || errno != ECONNRESET) /* a reset comes before the last messages */
            fl_close(&link->socket);
    }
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

void fl_link_abandon(struct fl_recorder_link *link)
{
    if (link->pid)
        kill(link->pid, SIGKILL);
    link->finished = true;
    fl_close(&link->socket);
}
