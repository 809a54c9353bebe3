#include "launch/relay.h"

#include <errno.h>
#include <fcntl.h>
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

bool fl_relay_take_request(struct fl_relay *relay)
{
    char request;
    if (recv(relay->control, &request, sizeof request, 0) > 0)
        return true;
    fl_close(&relay->control);
    return false;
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

/* False if the destination has closed. Other failures cost the bytes, but not the job. */
static bool deliver(struct copier *copier, const char *bytes, size_t len)
{
    struct fl_relay *relay = copier->relay;
    int error = fl_write_all(relay->destination, bytes, len);
    if (error == -EPIPE || error == -ECONNRESET ||
        (error == -EIO && relay->kind == FL_RELAY_TERMINAL))
        return false;
    if (error && !copier->warned) {
        copier->warned = true;
        fl_relay_answer(relay, error);
    }
    return true;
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
    return deliver(copier, bytes, (size_t)len) ? len : CLOSED;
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

void fl_relay_copy(struct fl_relay *relay)
{
    struct copier copier = { .relay = relay };
    if (relay->kind == FL_RELAY_PIPE && fcntl(relay->source, F_GETPIPE_SZ) >= FL_RELAY_PIPE_SIZE)
        copier.small_read = FL_OUTPUT_CHUNK_MAX / 2;
    for (;;) {
        struct pollfd watched[] = { { .fd = relay->source, .events = POLLIN },
                                    { .fd = relay->control, .events = POLLIN },
                                    { .fd = relay->destination } };
        fl_poll_until(watched, FL_COUNT(watched),
                      relay->kind == FL_RELAY_TERMINAL ? fl_now() + MIRROR_PERIOD : FL_NEVER);
        ssize_t len = copy_chunk(&copier);
        if (len == CLOSED || watched[2].revents)
            return;
        if (watched[1].revents && fl_relay_take_request(relay)) {
            if (!catch_up(&copier))
                return;
            fl_relay_answer(relay, 0);
        }
        pace(&copier, len);
    }
}
