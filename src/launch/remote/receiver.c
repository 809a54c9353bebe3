#include "launch/remote/receiver.h"

#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "launch/remote/peer.h"

/* A call that takes longer no longer keeps others waiting. */
#define SLOW_CALL FL_SECOND
#define REVIEW_PERIOD (100 * FL_MILLISECOND)
/* News of a secret must reach an agent while it still holds its commands back. */
#define STEADY_REVIEW_PERIOD (250 * FL_MILLISECOND)
#define CLOSING_PATIENCE (500 * FL_MILLISECOND)
#define NOTICE_PERIOD (60 * FL_SECOND)

enum {
    CALLS_AT_ONCE = 32,
    NOTICES_IN_PERIOD = 10
};

enum {
    SUPERVISOR = FL_MAX_HOSTS * FL_PEER_TAGS,
    RECEIPTS,
    CHILDREN
};

struct loop {
    struct fl_receiver receiver;
    int children;
    int64_t next_beat, next_review, last_data_time;
    bool ready, done;
};

/* False if it must be tried again. */
static bool tell(const struct fl_receiver *receiver, const struct fl_message *message)
{
    return receiver->supervisor < 0 ||
           send(receiver->supervisor, message, sizeof *message, MSG_DONTWAIT | MSG_NOSIGNAL) > 0 ||
           errno != EAGAIN;
}

void fl_receiver_notice(struct fl_receiver *receiver, const char *host, const char *text)
{
    int64_t now = fl_now();
    if (!receiver->notices || now - receiver->notices_since > NOTICE_PERIOD) {
        receiver->notices = 0;
        receiver->notices_since = now;
    }
    struct fl_message message = { .kind = FL_MESSAGE_NOTICE };
    if (++receiver->notices <= NOTICES_IN_PERIOD)
        snprintf(message.text, sizeof message.text, "node %s: %s", host, text);
    else if (receiver->notices == NOTICES_IN_PERIOD + 1)
        snprintf(message.text, sizeof message.text,
                 "more nodes are in trouble; 'floodline analyze --json' lists them all");
    else
        return;
    tell(receiver, &message);
}

static bool tell_state(const struct fl_receiver *receiver, const struct fl_peer *peer)
{
    struct fl_message message = { .kind = FL_MESSAGE_NODE,
                                  .pid = (pid_t)(peer - receiver->peers),
                                  .status = (int)peer->state,
                                  .time = peer->since };
    snprintf(message.text, sizeof message.text, "%s %s", peer->name, peer->reason);
    return tell(receiver, &message);
}

static void finish(struct loop *loop, bool job_ended)
{
    struct fl_receiver *receiver = &loop->receiver;
    if (receiver->finishing)
        return;
    receiver->finishing = receiver->changed = true;
    receiver->job_ended = job_ended;
    loop->last_data_time = fl_now() + FL_LAST_DATA_PATIENCE;
    for (size_t i = 0; i < receiver->count; i++) {
        fl_peer_tell_secrets(&receiver->peers[i]);
        fl_peer_finish(&receiver->peers[i]);
    }
}

static void hear_supervisor(struct loop *loop)
{
    struct fl_message message;
    ssize_t len = recv(loop->receiver.supervisor, &message, sizeof message, MSG_DONTWAIT);
    if (len < 0 && errno == EAGAIN)
        return;
    if (len <= 0) {
        epoll_ctl(loop->receiver.events, EPOLL_CTL_DEL, loop->receiver.supervisor, NULL);
        fl_close(&loop->receiver.supervisor);
    }
    finish(loop, len > 0);
}

/* What a shell leaves in its group is killed while its zombie still holds the number. */
static void reap(struct loop *loop)
{
    struct fl_receiver *receiver = &loop->receiver;
    struct signalfd_siginfo signal;
    receiver->changed |= read(loop->children, &signal, sizeof signal) > 0;
    for (;;) {
        siginfo_t child = { 0 };
        if (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) || !child.si_pid)
            return;
        struct fl_peer *peer = receiver->peers, *end = peer + receiver->count;
        while (peer < end && peer->shell.pid != child.si_pid)
            peer++;
        if (peer < end) {
            kill(-child.si_pid, SIGKILL);
            peer->shell.pid = 0;
        }
        waitpid(child.si_pid, peer < end ? &peer->shell.status : NULL, 0);
    }
}

static void call_more(struct fl_receiver *receiver, int64_t now)
{
    struct fl_peer *end = receiver->peers + receiver->count;
    size_t calling = 0;
    for (const struct fl_peer *peer = receiver->peers; peer < end; peer++)
        calling += peer->step == FL_PEER_CALLED && now - peer->called_at < SLOW_CALL;
    for (struct fl_peer *peer = receiver->peers; peer < end && calling < CALLS_AT_ONCE; peer++) {
        if (peer->step == FL_PEER_WAITING && now >= peer->due) {
            fl_peer_call(peer);
            calling++;
        }
    }
}

static void review(struct loop *loop, int64_t now)
{
    struct fl_receiver *receiver = &loop->receiver;
    receiver->changed = false;
    bool settled = true, done = true, steady = true, heard = true;
    for (struct fl_peer *peer = receiver->peers; peer < receiver->peers + receiver->count; peer++) {
        if (now >= loop->last_data_time && peer->step < FL_PEER_CLOSING)
            fl_peer_abandon(peer);
        fl_peer_advance(peer, now);
        fl_peer_tell_secrets(peer);
        if (peer->untold && heard) {
            heard = tell_state(receiver, peer);
            peer->untold = !heard;
        }
        settled &= peer->state != FL_NODE_CONNECTING;
        done &= peer->step == FL_PEER_DONE;
        steady &= peer->step == FL_PEER_DONE || peer->step == FL_PEER_GREETED;
    }
    if (!receiver->finishing)
        call_more(receiver, now);
    if (settled && !loop->ready)
        loop->ready = tell(receiver, &(struct fl_message){ .kind = FL_MESSAGE_READY });
    loop->done =
        receiver->finishing && ((done && heard) || now - CLOSING_PATIENCE >= loop->last_data_time);
    loop->next_review = !heard                           ? now + REVIEW_PERIOD / 10
                        : steady && !receiver->finishing ? now + STEADY_REVIEW_PERIOD
                                                         : now + REVIEW_PERIOD;
}

static void on_event(struct loop *loop, uint64_t tag)
{
    struct fl_receiver *receiver = &loop->receiver;
    if (tag == SUPERVISOR) {
        hear_supervisor(loop);
    } else if (tag == CHILDREN) {
        reap(loop);
    } else if (tag == RECEIPTS) {
        for (struct fl_delivery *delivery; (delivery = fl_depot_collect(&receiver->depot));)
            fl_peer_delivered((struct fl_peer *)delivery);
    } else if (tag % FL_PEER_TAGS == FL_PEER_LINK) {
        fl_peer_read_link(&receiver->peers[tag / FL_PEER_TAGS]);
    } else {
        struct fl_peer *peer = &receiver->peers[tag / FL_PEER_TAGS];
        fl_peer_read_errors(peer);
        receiver->changed |= peer->step == FL_PEER_HUNG_UP;
    }
}

static void serve(struct loop *loop)
{
    struct fl_receiver *receiver = &loop->receiver;
    for (;;) {
        int64_t now = fl_now();
        if (now >= loop->next_beat) {
            loop->next_beat = now + receiver->settings->timeout / FL_BEATS_IN_TIMEOUT;
            for (size_t i = 0; i < receiver->count; i++)
                fl_peer_beat(&receiver->peers[i]);
        }
        if (receiver->changed || now >= loop->next_review)
            review(loop, now);
        if (loop->done)
            return;
        int64_t wait = receiver->changed ? 0 : fl_min(loop->next_beat, loop->next_review) - now;
        struct epoll_event events[64];
        int count = epoll_wait(receiver->events, events, FL_COUNT(events),
                               (int)((fl_max(wait, 0) + FL_MILLISECOND - 1) / FL_MILLISECOND));
        for (int i = 0; i < count; i++)
            on_event(loop, events[i].data.u64);
    }
}

static bool listen_to(const struct fl_receiver *receiver, int fd, uint64_t tag)
{
    return !epoll_ctl(receiver->events, EPOLL_CTL_ADD, fd,
                      &(struct epoll_event){ EPOLLIN, { .u64 = tag } });
}

int fl_receiver_run(const struct fl_remote_plan *plan, const struct fl_agent_settings *settings,
                    const struct fl_folder *folder, const struct fl_spool_options *spool,
                    int socket)
{
    /* We live within the job's limit: give large blocks back at once, and keep to one heap. */
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    mallopt(M_ARENA_MAX, 1);
    fl_raise_descriptor_limit();
    setsid();                         /* without a terminal, no shell can ask for a password */
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* or a shell's orphans would pass for the job's */
    signal(SIGCHLD, SIG_DFL);
    setenv("SSH_ASKPASS_REQUIRE", "never", true);
    unsetenv("DISPLAY"); /* for an older ssh */
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);

    static struct loop loop = { .last_data_time = FL_NEVER };
    struct fl_receiver *receiver = &loop.receiver;
    *receiver = (struct fl_receiver){
        .plan = plan,
        .settings = settings,
        .self = fl_host_id_of_self(),
        .peers = calloc(plan->hosts.count, sizeof *receiver->peers),
        .count = plan->hosts.count,
        .events = epoll_create1(EPOLL_CLOEXEC),
        .supervisor = socket,
    };
    receiver->wall_less_monotonic = fl_read_clock(CLOCK_REALTIME) - fl_now();
    loop.children = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
    int result = fl_depot_open(&receiver->depot, folder, spool, settings->max_size);
    if (result || !receiver->peers)
        return result ? result : -ENOMEM;
    if (!listen_to(receiver, socket, SUPERVISOR) || !listen_to(receiver, loop.children, CHILDREN) ||
        !listen_to(receiver, receiver->depot.receipts[0], RECEIPTS))
        return -errno;
    for (size_t i = 0; i < receiver->count; i++)
        receiver->peers[i] = (struct fl_peer){ .receiver = receiver,
                                               .name = plan->hosts.names[i],
                                               .shell = { .link = -1, .errors = -1 },
                                               .untold = true };
    serve(&loop);
    return 0;
}
