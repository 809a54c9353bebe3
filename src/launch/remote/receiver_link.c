#include "launch/remote/receiver_link.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "launch/events.h"
#include "launch/helper.h"
#include "launch/remote/receiver.h"
#include "recording/names.h"

/* A node that is later finds the job's processes all the same, but misses their start. */
#define START_PATIENCE (2 * FL_SECOND)
#define FINISH_PATIENCE (FL_LAST_DATA_PATIENCE + FL_SECOND)

/* A launcher passes on arguments, but not always the variables that show them to be secret. */
static struct fl_secret_prints print_secrets(char *const *argv)
{
    struct fl_secret_prints prints = { 0 };
    struct fl_secrets secrets = { .published = &prints };
    struct fl_buffer masked = { 0 };
    for (char **entry = environ; entry && *entry; entry++)
        fl_secrets_learn_variable(&secrets, *entry);
    fl_secrets_mask_command(&secrets, argv, &masked);
    fl_buffer_free(&masked);
    fl_secrets_free(&secrets);
    return prints;
}

static struct fl_agent_settings settings_for(const struct fl_supervisor *supervisor)
{
    const struct fl_launch *launch = supervisor->launch;
    return (struct fl_agent_settings){
        .mark = fl_mark_create(),
        .interval = launch->interval,
        .max_size = launch->max_size,
        .timeout = launch->remote->timeout,
        .stacks = launch->stacks,
        .gpus = launch->gpus,
        .alerts = launch->alerts,
        .port = supervisor->injection.port,
        .secrets = print_secrets(launch->argv),
        .later_secrets = supervisor->nodes.secrets,
    };
}

static int fork_receiver(struct fl_supervisor *supervisor, const struct fl_agent_settings *settings)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets))
        return -errno;
    const int keep[] = { sockets[1], supervisor->folder.fd };
    const struct fl_helper helper = { .name = "fl-receiver",
                                      .keep = keep,
                                      .keep_count = FL_COUNT(keep),
                                      .in_job_group = true /* or it could not start a session */ };
    pid_t pid = fl_helper_fork(supervisor->helpers, &helper);
    if (pid == 0)
        _exit(fl_receiver_run(supervisor->launch->remote, settings, &supervisor->folder,
                              &supervisor->launch->spool, sockets[1]) != 0);
    close(sockets[1]);
    if (pid < 0) {
        close(sockets[0]);
        return pid;
    }
    supervisor->nodes.open = true;
    supervisor->nodes.socket = sockets[0];
    supervisor->nodes.session = pid;
    return 0;
}

static bool nodes_are_done(const struct fl_supervisor *supervisor)
{
    return !supervisor->nodes.open;
}

static bool job_may_start(const struct fl_supervisor *supervisor)
{
    return supervisor->nodes.ready || nodes_are_done(supervisor) || supervisor->told_to_end;
}

static bool has_nodes(const struct fl_supervisor *supervisor)
{
    return supervisor->launch->remote && supervisor->launch->remote->hosts.count;
}

void fl_nodes_prepare(struct fl_supervisor *supervisor)
{
    if (!has_nodes(supervisor))
        return;
    void *shared = mmap(NULL, sizeof *supervisor->nodes.secrets, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    supervisor->nodes.secrets = shared == MAP_FAILED ? NULL : shared;
}

void fl_nodes_start(struct fl_supervisor *supervisor)
{
    if (!has_nodes(supervisor))
        return;
    const struct fl_agent_settings settings = settings_for(supervisor);
    int error = fork_receiver(supervisor, &settings);
    if (error)
        fl_warn(supervisor->helpers, "cannot start a process (%s); other nodes are not recorded",
                strerror(-error));
    fl_mark_export(&settings.mark);
    fl_events_await(supervisor, job_may_start, START_PATIENCE);
}

/* The receiver keeps its news for as long as the recorder is behind. */
static bool can_listen(const struct fl_supervisor *supervisor)
{
    return supervisor->nodes.open && !supervisor->recorder.unsent_count;
}

struct pollfd fl_nodes_watched(const struct fl_supervisor *supervisor)
{
    return (struct pollfd){ .fd = can_listen(supervisor) ? supervisor->nodes.socket : -1,
                            .events = POLLIN };
}

static void take_leave(struct fl_supervisor *supervisor)
{
    struct fl_receiver_link *link = &supervisor->nodes;
    link->open = false;
    fl_close(&link->socket);
    const struct fl_message gone = { .kind = FL_MESSAGE_NODE, .pid = -1, .time = fl_now() };
    fl_link_send(&supervisor->recorder, &gone, false);
    if (!link->finishing)
        fl_warn(supervisor->helpers, "the receiver died; other nodes are no longer recorded");
}

void fl_nodes_tend(struct fl_supervisor *supervisor)
{
    struct fl_receiver_link *link = &supervisor->nodes;
    while (can_listen(supervisor)) {
        struct fl_message message;
        ssize_t len = recv(link->socket, &message, sizeof message, MSG_DONTWAIT);
        if (len < 0 && errno == EAGAIN)
            return;
        if (len < 0 && errno == ECONNRESET) /* a reset comes before the last messages */
            continue;
        if (len != sizeof message)
            take_leave(supervisor);
        else if (message.kind == FL_MESSAGE_READY)
            link->ready = true;
        else if (message.kind == FL_MESSAGE_NOTICE)
            fl_notices_send(&supervisor->recorder.notices, message.text);
        else
            fl_link_send(&supervisor->recorder, &message, false);
    }
}

bool fl_nodes_reap(const struct fl_supervisor *supervisor, pid_t pid)
{
    pid_t session = supervisor->nodes.session;
    return session && pid != session && getsid(pid) == session && waitpid(pid, NULL, 0) == pid;
}

void fl_nodes_finish(struct fl_supervisor *supervisor)
{
    struct fl_receiver_link *link = &supervisor->nodes;
    if (!link->open)
        return;
    const struct fl_message finish = { .kind = FL_MESSAGE_FINISH };
    link->finishing = true;
    send(link->socket, &finish, sizeof finish, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (!fl_events_await(supervisor, nodes_are_done, FINISH_PATIENCE))
        take_leave(supervisor);
}

void fl_nodes_discard(struct fl_supervisor *supervisor)
{
    if (!supervisor->nodes.open)
        return;
    fl_nodes_finish(supervisor);
    int folder = supervisor->folder.fd;
    DIR *listing = fl_list_folder(folder);
    if (!listing)
        return;
    for (struct fl_file_id id; fl_next_stream_file(listing, &id);)
        unlinkat(folder, fl_file_name(id.stream, id.kind, id.index).text, 0);
    closedir(listing);
}
