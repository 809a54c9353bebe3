#include "launch/remote/uplink.h"

#include <errno.h>
#include <string.h>

#include "launch/deadline.h"
#include "recording/block.h"

/* A parcel on its way, cut into frames. */
struct sending {
    struct fl_uplink *uplink;
    char bytes[FL_FRAME_PAYLOAD];
    size_t len;
    int result;
};

enum {
    OFFER_ATTEMPTS = 5,
    MAX_ERRNO = 4095
};

static void flush(struct sending *sending, enum fl_frame_kind kind)
{
    struct fl_uplink *uplink = sending->uplink;
    for (int result = -EAGAIN; !sending->result && result == -EAGAIN;) {
        fl_poll_until(&(struct pollfd){ .fd = uplink->frames.fd, .events = POLLOUT }, 1, FL_NEVER);
        pthread_mutex_lock(&uplink->writing);
        result = fl_frame_write(&uplink->frames, kind, sending->bytes, sending->len);
        pthread_mutex_unlock(&uplink->writing);
        sending->result = result == -EAGAIN ? 0 : result;
    }
    sending->len = 0;
}

static void put_bytes(struct sending *sending, const char *bytes, size_t len)
{
    while (len) {
        if (sending->len == sizeof sending->bytes)
            flush(sending, FL_FRAME_DATA);
        size_t room = sizeof sending->bytes - sending->len, taken = len < room ? len : room;
        memcpy(sending->bytes + sending->len, bytes, taken);
        sending->len += taken;
        bytes += taken;
        len -= taken;
    }
}

static void put_numbers(struct sending *sending, const uint64_t *numbers, size_t count)
{
    char bytes[FL_VARINT_MAX];
    for (size_t i = 0; i < count; i++)
        put_bytes(sending, bytes, fl_store_varint(bytes, numbers[i]));
}

static int write_parcel(struct fl_uplink *uplink, const struct fl_parcel *parcel,
                        int64_t wall_origin, uint64_t lost)
{
    struct sending sending = { .uplink = uplink };
    const uint64_t start[] = { parcel->kind, parcel->batch, fl_zigzag((uint64_t)wall_origin),
                               lost };
    put_numbers(&sending, start, FL_COUNT(start));
    struct fl_cursor in = fl_cursor_over(&parcel->drafts);
    struct fl_block block;
    for (const char *payload; fl_draft_next(&in, &block, &payload);) {
        const uint64_t header[] = { block.kind, block.events, fl_zigzag((uint64_t)block.first),
                                    fl_zigzag((uint64_t)block.last), block.raw_size };
        put_numbers(&sending, header, FL_COUNT(header));
        put_bytes(&sending, payload, block.raw_size);
    }
    flush(&sending, FL_FRAME_PARCEL);
    return sending.result;
}

/* Only a whole batch waits for its answer. A commit learns how an earlier one fared. */
static int send_parcel(struct fl_parcel_pipe *pipe, const struct fl_parcel *parcel,
                       int64_t wall_origin, uint64_t lost, int64_t *stored)
{
    struct fl_uplink *uplink = (struct fl_uplink *)pipe;
    int result = write_parcel(uplink, parcel, wall_origin, lost);
    if (result)
        return result;
    pthread_mutex_lock(&uplink->lock);
    if (parcel->kind == FL_PARCEL_COMMIT) {
        result = uplink->tail_failed ? -EIO : 0;
    } else {
        while (!uplink->answered)
            pthread_cond_wait(&uplink->changed, &uplink->lock);
        result = uplink->result;
        *stored = uplink->stored;
    }
    uplink->answered = uplink->tail_failed = false;
    pthread_mutex_unlock(&uplink->lock);
    return result;
}

void fl_uplink_open(struct fl_uplink *uplink, int fd)
{
    *uplink = (struct fl_uplink){ .pipe.send = send_parcel, .frames.fd = fd };
    pthread_mutex_init(&uplink->writing, NULL);
    pthread_mutex_init(&uplink->lock, NULL);
    pthread_cond_init(&uplink->changed, NULL);
}

bool fl_uplink_offer(struct fl_uplink *uplink, enum fl_frame_kind kind, struct fl_buffer *payload)
{
    bool sent = false;
    int attempts = 0;
    while (attempts < OFFER_ATTEMPTS && pthread_mutex_trylock(&uplink->writing)) {
        attempts++;
        fl_nap(FL_MILLISECOND);
    }
    if (attempts < OFFER_ATTEMPTS) {
        sent = poll(&(struct pollfd){ .fd = uplink->frames.fd, .events = POLLOUT }, 1, 0) > 0 &&
               !fl_frame_send(&uplink->frames, kind, payload);
        pthread_mutex_unlock(&uplink->writing);
    }
    fl_buffer_free(payload);
    return sent;
}

void fl_uplink_hear(struct fl_uplink *uplink, const struct fl_link_frame *frame)
{
    struct fl_cursor in = frame->payload;
    pthread_mutex_lock(&uplink->lock);
    if (frame->kind == FL_FRAME_STORED) {
        uplink->result = -(int)fl_get_at_most(&in, MAX_ERRNO);
        uplink->stored = fl_get_at_most(&in, UINT32_MAX);
        uplink->answered = true;
    } else {
        uplink->tail_failed = true;
    }
    pthread_cond_signal(&uplink->changed);
    pthread_mutex_unlock(&uplink->lock);
}
