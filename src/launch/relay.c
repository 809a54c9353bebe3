#include "launch/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"
#include "launch/deadline.h"

#define MIRROR_PERIOD (50 * FL_MILLISECOND)
#define NAP (500 * FL_MICROSECOND)
#define BUSY_PERIOD (10 * FL_MILLISECOND)
enum {
    BUSY_BYTES = 32 * 1024,         /* within BUSY_PERIOD */
    TERMINAL_CAPACITY = 128 * 1024, /* more than a pseudo-terminal holds */
    CLOSED = -1
};

struct copier {
    struct fl_relay *relay;
    bool warned;
    ssize_t small_read; /* napping after one this small leaves the pipe room; 0: never nap */
    int64_t period_end, period_bytes;
    bool was_busy;
    bool mid_line;
    struct fl_buffer notices; /* that wait for the end of the line */
    int64_t notices_due;
};

void fl_relay_wake_recorder(struct fl_relay *relay)
{
    if (relay->wake >= 0 && write(relay->wake, "", 1) < 0 && errno == EPIPE &&
        relay->kind != FL_RELAY_FILE)
        fl_close(&relay->wake);
}

void fl_relay_publish(struct fl_relay *relay, size_t len)
{
    if (fl_output_ring_publish(relay->ring, len, fl_now()))
        fl_relay_wake_recorder(relay);
}

bool fl_relay_take_request(struct fl_relay *relay, struct fl_buffer *notices)
{
    char request[FL_NOTICE_MAX];
    ssize_t len = recv(relay->control, request, sizeof request, 0);
    if (len <= 0)
        fl_close(&relay->control);
    else if (len > 1 && notices)
        fl_buffer_append(notices, request, (size_t)len);
    return len == 1;
}

void fl_relay_answer(struct fl_relay *relay, int result)
{
    if (relay->control >= 0)
        send(relay->control, &result, sizeof result, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void mirror_terminal(struct fl_relay *relay)
{
    if (relay->kind == FL_RELAY_TERMINAL) {
        fl_pty_copy_size(&relay->pty);
        fl_pty_mirror_modes(&relay->pty);
    }
}

/* Another writer can get into the middle of any write to a pipe that is longer than PIPE_BUF. */
static int write_whole_lines(int fd, const char *bytes, size_t len)
{
    while (len > PIPE_BUF) {
        const char *newline = memrchr(bytes, '\n', PIPE_BUF);
        size_t piece = newline ? (size_t)(newline + 1 - bytes) : PIPE_BUF;
        int error = fl_write_all(fd, bytes, piece);
        if (error)
            return error;
        bytes += piece;
        len -= piece;
    }
    return fl_write_all(fd, bytes, len);
}

/* False if the destination has closed. Other failures cost the bytes, but not the job. */
static bool deliver(struct copier *copier, const char *bytes, size_t len)
{
    struct fl_relay *relay = copier->relay;
    int error = relay->shares_pipe ? write_whole_lines(relay->destination, bytes, len)
                                   : fl_write_all(relay->destination, bytes, len);
    if (error == -EPIPE || error == -ECONNRESET ||
        (error == -EIO && relay->kind == FL_RELAY_TERMINAL))
        return false;
    if (error && !copier->warned) {
        copier->warned = true;
        fl_relay_answer(relay, error);
    }
    return true;
}

static void deliver_notices(struct copier *copier)
{
    if (!copier->notices.len)
        return;
    if (copier->mid_line)
        deliver(copier, "\n", 1);
    deliver(copier, copier->notices.data, copier->notices.len);
    fl_buffer_clear(&copier->notices);
    copier->mid_line = false;
}

/* With any notices after the last whole line. */
static bool deliver_output(struct copier *copier, const char *bytes, size_t len)
{
    const char *newline = copier->notices.len ? memrchr(bytes, '\n', len) : NULL;
    size_t lines = newline ? (size_t)(newline + 1 - bytes) : 0;
    if (newline) {
        if (!deliver(copier, bytes, lines))
            return false;
        copier->mid_line = false;
        deliver_notices(copier);
    }
    copier->mid_line = bytes[len - 1] != '\n';
    return deliver(copier, bytes + lines, len - lines);
}

/* The number of bytes passed on, 0 if none were waiting, or CLOSED. */
static ssize_t copy_chunk(struct copier *copier)
{
    struct fl_relay *relay = copier->relay;
    char *bytes = fl_output_ring_reserve(relay->ring);
    ssize_t len = relay->kind == FL_RELAY_TERMINAL
                      ? fl_pty_read(&relay->pty, bytes, FL_OUTPUT_CHUNK_MAX)
                      : read(relay->source, bytes, FL_OUTPUT_CHUNK_MAX);
    bool empty = len < 0 && (errno == EAGAIN || errno == EINTR);
    mirror_terminal(relay);
    if (len <= 0)
        return empty ? 0 : CLOSED;
    fl_relay_publish(relay, (size_t)len);
    return deliver_output(copier, bytes, (size_t)len) ? len : CLOSED;
}

/* Passes on what is waiting now, without chasing a writer that goes on. False once closed. */
static bool catch_up(struct copier *copier)
{
    int waiting = TERMINAL_CAPACITY;
    if (copier->relay->kind == FL_RELAY_PIPE)
        ioctl(copier->relay->source, FIONREAD, &waiting);
    /* One read more than needed finds an EOF, so that we are gone before the supervisor is. */
    for (ssize_t left = waiting; left >= 0;) {
        ssize_t len = copy_chunk(copier);
        if (len <= 0)
            return len == 0;
        left -= len;
    }
    return true;
}

/* Waking a sleeping reader is most of what a small write costs the job, so busy output is left to
 * gather. Sparse output, such as one side of a dialogue, is never delayed. */
static void pace(struct copier *copier, ssize_t len)
{
    int64_t now = fl_now();
    if (now >= copier->period_end) {
        copier->was_busy =
            copier->period_bytes >= BUSY_BYTES && now < copier->period_end + BUSY_PERIOD;
        copier->period_end = now + BUSY_PERIOD;
        copier->period_bytes = 0;
    }
    copier->period_bytes += len;
    if (copier->was_busy && len > 0 && len < copier->small_read)
        fl_nap(NAP);
}

static void copy_until_closed(struct copier *copier)
{
    struct fl_relay *relay = copier->relay;
    for (;;) {
        struct pollfd watched[] = { { .fd = relay->source, .events = POLLIN },
                                    { .fd = relay->control, .events = POLLIN },
                                    { .fd = relay->destination } };
        int64_t deadline = relay->kind == FL_RELAY_TERMINAL ? fl_now() + MIRROR_PERIOD : FL_NEVER;
        bool waited = copier->notices.len;
        fl_poll_until(watched, FL_COUNT(watched),
                      waited ? fl_min(deadline, copier->notices_due) : deadline);
        ssize_t len = copy_chunk(copier);
        if (len == CLOSED || watched[2].revents)
            return;
        if (watched[1].revents && fl_relay_take_request(relay, &copier->notices)) {
            if (!catch_up(copier))
                return;
            deliver_notices(copier);
            fl_relay_answer(relay, 0);
        }
        if (copier->notices.len && !waited)
            copier->notices_due = fl_now() + FL_LINE_END_PATIENCE;
        if (copier->notices.len && (!copier->mid_line || fl_now() >= copier->notices_due))
            deliver_notices(copier);
        pace(copier, len);
    }
}

void fl_relay_copy(struct fl_relay *relay)
{
    struct copier copier = { .relay = relay };
    int capacity = relay->kind == FL_RELAY_PIPE ? fcntl(relay->source, F_GETPIPE_SZ) : 0;
    if (capacity >= FL_OUTPUT_CHUNK_MAX)
        copier.small_read = capacity / 8;
    copy_until_closed(&copier);
    /* Later notices fail to be sent, and take another way. */
    shutdown(relay->control, SHUT_RD);
    while (relay->control >= 0)
        fl_relay_take_request(relay, &copier.notices);
    deliver_notices(&copier);
    fl_buffer_free(&copier.notices);
}
