#include "launch/remote/peer.h"

#include <ctype.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"

#define EXIT_PATIENCE (500 * FL_MILLISECOND)
/* A login can be slow on a link that is good, so a short --remote-timeout does not hurry it. */
#define LEAST_LOGIN_PATIENCE (30 * FL_SECOND)

enum {
    TIMEOUTS_TO_ANSWER = 3,
    MAX_STREAMS = 8,
    MAX_DOUBLINGS = 6,
};

static void go_to(struct fl_peer *peer, enum fl_peer_step step)
{
    peer->step = step;
    peer->receiver->changed = true;
}

static void watch(const struct fl_peer *peer, int operation, int which)
{
    const struct fl_receiver *receiver = peer->receiver;
    bool link = which == FL_PEER_LINK;
    struct epoll_event event = {
        .events = link ? EPOLLIN | EPOLLONESHOT : EPOLLIN,
        .data.u64 = (uint64_t)((peer - receiver->peers) * FL_PEER_TAGS + which),
    };
    epoll_ctl(receiver->events, operation, link ? peer->shell.link : peer->shell.errors, &event);
}

/* A shell that is being started may still hold a copy, which would keep it in the epoll set. */
static void close_watched(const struct fl_peer *peer, int *fd)
{
    epoll_ctl(peer->receiver->events, EPOLL_CTL_DEL, *fd, NULL);
    fl_close(fd);
}

static void drop(struct fl_peer *peer)
{
    close_watched(peer, &peer->shell.link);
    close_watched(peer, &peer->shell.errors);
    if (peer->shell.pid && kill(-peer->shell.pid, SIGKILL))
        kill(peer->shell.pid, SIGKILL); /* it has no group of its own yet */
    go_to(peer, FL_PEER_CLOSING);
}

static void hang_up(struct fl_peer *peer)
{
    close_watched(peer, &peer->shell.link);
    peer->due = fl_now() + EXIT_PATIENCE;
    go_to(peer, FL_PEER_HUNG_UP);
}

static void reject(struct fl_peer *peer, const char *reason)
{
    fl_peer_blame(peer, "%s", reason);
    hang_up(peer);
}

void fl_peer_call(struct fl_peer *peer)
{
    int result = fl_shell_start(&peer->receiver->plan->shell, peer->name, peer->path, &peer->shell);
    if (result) {
        fl_peer_blame(peer, "its remote shell could not be started: %s", strerror(-result));
        go_to(peer, FL_PEER_CLOSING);
        return;
    }
    peer->input.start = peer->input.end = peer->input.sequence = 0;
    peer->output = (struct fl_frame_writer){ .fd = peer->shell.link };
    peer->answered = peer->complete = false;
    peer->silent_beats = peer->signal = 0;
    peer->complaint[0] = '\0';
    peer->called_at = fl_now();
    watch(peer, EPOLL_CTL_ADD, FL_PEER_LINK);
    watch(peer, EPOLL_CTL_ADD, FL_PEER_ERRORS);
    go_to(peer, FL_PEER_CALLED);
}

static bool is_recorded_already(const struct fl_peer *peer, const struct fl_host_id *host)
{
    const struct fl_receiver *receiver = peer->receiver;
    for (const struct fl_peer *at = receiver->peers; at < receiver->peers + receiver->count; at++)
        if (at != peer && at->streams && fl_same_host(&at->host, host))
            return true;
    return fl_same_host(&receiver->self, host);
}

static void name_stream(struct fl_peer *peer)
{
    char *stream = peer->delivery.stream;
    snprintf(stream, sizeof peer->delivery.stream, "%.64s-r%zu-%d", peer->name,
             (size_t)(peer - peer->receiver->peers), ++peer->streams);
    for (; *stream; stream++)
        if (!isalnum((unsigned char)*stream) && *stream != '-')
            *stream = '_';
}

static void hear_hello(struct fl_peer *peer, struct fl_cursor in)
{
    struct fl_host_id host;
    peer->answered = true;
    if (fl_get_hello(in, &host)) {
        reject(peer, "it has another version of floodline");
    } else if (is_recorded_already(peer, &host)) {
        fl_peer_set_state(peer, FL_NODE_ALIAS);
        hang_up(peer);
    } else {
        struct fl_buffer settings = { 0 };
        fl_put_settings(&settings, peer->receiver->settings);
        fl_frame_send(&peer->output, FL_FRAME_SETTINGS, &settings);
        peer->host = host;
        peer->secrets_told = 0;
        name_stream(peer);
        go_to(peer, FL_PEER_GREETED);
    }
}

static void hear_data(struct fl_peer *peer, const struct fl_link_frame *frame)
{
    struct fl_buffer *bytes = &peer->delivery.bytes;
    fl_buffer_append(bytes, frame->payload.at, frame->payload.left);
    if (bytes->failed || !bytes->len || bytes->len > FL_MAX_PARCEL) {
        reject(peer, "it sent a parcel of a size that cannot be stored");
    } else if (frame->kind == FL_FRAME_PARCEL) {
        peer->busy = true;
        fl_depot_order(&peer->receiver->depot, &peer->delivery);
    }
}

/* What can be done without must leave room for a receipt, which the agent waits for. The socket
 * counts as full at a quarter. */
static bool has_room(const struct fl_peer *peer)
{
    return poll(&(struct pollfd){ .fd = peer->shell.link, .events = POLLOUT }, 1, 0) > 0;
}

static void answer_ping(struct fl_peer *peer, struct fl_cursor in)
{
    if (!has_room(peer))
        return;
    struct fl_buffer pong = { 0 };
    fl_put_signed(&pong, fl_get_signed(&in));
    fl_put_signed(&pong, fl_now() + peer->receiver->wall_less_monotonic);
    fl_frame_send(&peer->output, FL_FRAME_PONG, &pong);
}

static void hear(struct fl_peer *peer, struct fl_link_frame *frame)
{
    peer->silent_beats = 0;
    peer->heard_at = fl_now();
    if (frame->after_gap || (frame->kind == FL_FRAME_HELLO) != (peer->step == FL_PEER_CALLED))
        reject(peer, "its remote shell garbled what it sent");
    else if (frame->kind == FL_FRAME_HELLO)
        hear_hello(peer, frame->payload);
    else if (frame->kind == FL_FRAME_DATA || frame->kind == FL_FRAME_PARCEL)
        hear_data(peer, frame);
    else if (frame->kind == FL_FRAME_PING)
        answer_ping(peer, frame->payload);
    else if (frame->kind == FL_FRAME_NOTICE)
        fl_receiver_notice(peer->receiver, peer->name, fl_get_text(&frame->payload));
    else if (frame->kind == FL_FRAME_LEAVING)
        peer->signal = (int)fl_get_at_most(&frame->payload, NSIG);
}

/* While the depot has a parcel the link is not read, which holds back the agent. */
static void hear_all(struct fl_peer *peer)
{
    struct fl_link_frame frame;
    while (peer->shell.link >= 0 && !peer->busy && fl_frame_next(&peer->input, &frame))
        hear(peer, &frame);
    if (peer->shell.link >= 0 && !peer->busy)
        watch(peer, EPOLL_CTL_MOD, FL_PEER_LINK);
}

void fl_peer_read_link(struct fl_peer *peer)
{
    if (peer->shell.link < 0)
        return;
    ssize_t len = fl_frame_read(&peer->input, peer->shell.link);
    if (len > 0 || len == -EAGAIN)
        hear_all(peer);
    else
        hang_up(peer);
}

void fl_peer_read_errors(struct fl_peer *peer)
{
    char text[4096];
    ssize_t count = read(peer->shell.errors, text, sizeof text);
    if (!count || (count < 0 && errno != EAGAIN))
        close_watched(peer, &peer->shell.errors);
    size_t len = strlen(peer->complaint);
    for (ssize_t i = 0; i < count; i++) {
        bool ends = text[i] == '\n' || text[i] == '\r' || !text[i];
        if (!ends && peer->line_ended)
            len = 0;
        if (!ends && len < sizeof peer->complaint - 1)
            peer->complaint[len++] = text[i];
        peer->line_ended = ends;
    }
    peer->complaint[len] = '\0';
}

static void acknowledge(struct fl_peer *peer)
{
    const struct fl_delivery *delivery = &peer->delivery;
    struct fl_buffer receipt = { 0 };
    if (delivery->kind != FL_PARCEL_COMMIT) {
        fl_put_unsigned(&receipt, (uint64_t)-delivery->result);
        fl_put_unsigned(&receipt, (uint64_t)delivery->stored);
        fl_frame_send(&peer->output, FL_FRAME_STORED, &receipt);
    } else if (delivery->result && has_room(peer)) {
        fl_frame_send(&peer->output, FL_FRAME_TAIL_FAILED, &receipt);
    }
    if (delivery->result && !peer->receiver->warned_of_disk) {
        char text[200];
        snprintf(text, sizeof text, "cannot write its recording: %s; the job goes on",
                 delivery->result == FL_OVER_QUOTA ? "--max-size is too small for this job"
                                                   : strerror(-delivery->result));
        fl_receiver_notice(peer->receiver, peer->name, text);
        peer->receiver->warned_of_disk = true;
    }
}

void fl_peer_delivered(struct fl_peer *peer)
{
    peer->busy = false;
    peer->receiver->changed |= peer->step != FL_PEER_GREETED;
    if (peer->step != FL_PEER_GREETED)
        return;
    if (peer->delivery.result == -EBADMSG) {
        reject(peer, "it sent data that makes no sense");
        return;
    }
    if (peer->state != FL_NODE_RECORDING) {
        if (peer->state == FL_NODE_LOST)
            peer->trusted_at = fl_now() + peer->receiver->settings->timeout;
        fl_peer_set_state(peer, FL_NODE_RECORDING);
        peer->failed_calls = 0;
        peer->complaint[0] = '\0'; /* it was a banner */
    }
    acknowledge(peer);
    peer->complete = peer->delivery.kind == FL_PARCEL_LAST;
    if (peer->complete && peer->receiver->finishing)
        fl_peer_set_finished(peer);
    if (peer->complete)
        hang_up(peer);
    else
        hear_all(peer);
}

void fl_peer_tell_secrets(struct fl_peer *peer)
{
    const struct fl_secret_prints *prints = peer->receiver->settings->later_secrets;
    size_t count = prints ? prints->count : 0;
    if (peer->step != FL_PEER_GREETED || count == peer->secrets_told || !has_room(peer))
        return;
    struct fl_buffer payload = { 0 };
    fl_put_prints(&payload, prints);
    if (!fl_frame_send(&peer->output, FL_FRAME_SECRETS, &payload))
        peer->secrets_told = count;
}

void fl_peer_beat(struct fl_peer *peer)
{
    if (peer->step != FL_PEER_CALLED && peer->step != FL_PEER_GREETED)
        return;
    int64_t timeout = peer->receiver->settings->timeout;
    int64_t login_patience = fl_max(TIMEOUTS_TO_ANSWER * timeout, LEAST_LOGIN_PATIENCE);
    peer->silent_beats += !peer->busy;
    if (peer->step == FL_PEER_GREETED) {
        if (has_room(peer))
            fl_frame_write(&peer->output, FL_FRAME_BEAT, "", 0);
        if (peer->silent_beats == FL_BEATS_IN_TIMEOUT + 1)
            fl_peer_blame(peer, "it was silent for %s", fl_duration(timeout).text);
        if (peer->silent_beats > FL_BEATS_TO_COME_BACK)
            drop(peer);
    } else if (peer->silent_beats > login_patience / (timeout / FL_BEATS_IN_TIMEOUT)) {
        fl_peer_blame(peer, "it did not answer in %s", fl_duration(login_patience).text);
        drop(peer);
    }
}

/* Only a node that once worked is called again: nothing suggests that another would start to. */
static void plan_next_call(struct fl_peer *peer, int64_t now)
{
    const struct fl_receiver *receiver = peer->receiver;
    bool again = peer->state == FL_NODE_LOST && peer->streams < MAX_STREAMS && !peer->complete;
    peer->due = now;
    if (again)
        peer->due += receiver->settings->timeout << fl_min(peer->failed_calls++, MAX_DOUBLINGS);
    again |= peer->state == FL_NODE_CONNECTING;
    go_to(peer, again && !receiver->finishing ? FL_PEER_WAITING : FL_PEER_DONE);
}

void fl_peer_advance(struct fl_peer *peer, int64_t now)
{
    bool all_said = !peer->shell.pid && peer->shell.errors < 0;
    if (peer->step == FL_PEER_HUNG_UP && (all_said || now >= peer->due)) {
        if (fl_peer_lacks_program(peer) && peer->state == FL_NODE_CONNECTING &&
            peer->path + 1 < peer->receiver->plan->shell.path_count)
            peer->path++;
        else if (peer->state == FL_NODE_CONNECTING || peer->state == FL_NODE_RECORDING)
            fl_peer_explain_end(peer);
        drop(peer);
    }
    if (peer->step == FL_PEER_GREETED && peer->receiver->finishing && now >= peer->due &&
        peer->silent_beats > FL_BEATS_IN_TIMEOUT)
        drop(peer);
    if (peer->step != FL_PEER_CLOSING || peer->busy)
        return;
    fl_buffer_free(&peer->delivery.bytes);
    peer->busy = peer->delivery.disk != NULL;
    if (peer->busy)
        fl_depot_order(&peer->receiver->depot, &peer->delivery);
    else if (!peer->shell.pid)
        plan_next_call(peer, now);
}

void fl_peer_finish(struct fl_peer *peer)
{
    if (peer->step == FL_PEER_GREETED) {
        /* Even a lost one: the kill that ended the job may have ended our own stall too. */
        fl_frame_write(&peer->output, FL_FRAME_FINISH, &peer->receiver->job_ended, 1);
        peer->due = fl_now() + EXIT_PATIENCE;
    } else if (peer->step != FL_PEER_HUNG_UP) {
        fl_peer_abandon(peer);
    }
}

void fl_peer_abandon(struct fl_peer *peer)
{
    bool sending = fl_now() - peer->heard_at < FL_LAST_DATA_PATIENCE;
    if (peer->state == FL_NODE_CONNECTING)
        fl_peer_blame(peer, "it had not answered when the recording ended");
    else if (peer->state == FL_NODE_RECORDING)
        fl_peer_blame(peer, peer->busy ? "its last data could not be written in time"
                            : sending  ? "it or its link was too slow to send its last data"
                                       : "it was silent when the recording ended");
    if (peer->step != FL_PEER_DONE)
        drop(peer);
}
