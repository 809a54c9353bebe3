/* What an agent and the receiver say to each other over a remote shell; docs/format.md has the
 * header. A frame fits one atomic write, so whatever else prints there falls between frames. */
#ifndef FL_FRAMES_H
#define FL_FRAMES_H
#include <sys/types.h>

#include "recording/wire.h"

enum {
    FL_LINK_VERSION = 1,
    FL_FRAME_SIZE = 4096,
    FL_FRAME_HEADER_SIZE = 12,
    FL_FRAME_PAYLOAD = FL_FRAME_SIZE - FL_FRAME_HEADER_SIZE,
};

enum fl_frame_kind {
    FL_FRAME_HELLO = 1,
    FL_FRAME_DATA,
    FL_FRAME_PARCEL,
    FL_FRAME_PING,
    FL_FRAME_NOTICE,
    FL_FRAME_LEAVING,

    FL_FRAME_SETTINGS = 16,
    FL_FRAME_STORED,
    FL_FRAME_TAIL_FAILED,
    FL_FRAME_PONG,
    FL_FRAME_BEAT,
    FL_FRAME_FINISH,
    FL_FRAME_SECRETS,
};

struct fl_link_frame {
    int kind;
    struct fl_cursor payload; /* valid until the next read */
    bool after_gap;           /* the one before it never came */
};

struct fl_frame_writer {
    int fd;
    uint8_t sequence;
};

/* 0 or -errno. With -EAGAIN, nothing was written. */
int fl_frame_write(struct fl_frame_writer *writer, enum fl_frame_kind kind, const void *payload,
                   size_t len);
/* Likewise, and frees the payload. */
int fl_frame_send(struct fl_frame_writer *writer, enum fl_frame_kind kind,
                  struct fl_buffer *payload);

struct fl_frame_reader {
    char bytes[2 * FL_FRAME_SIZE];
    size_t start, end;
    uint8_t sequence;
};

/* One read, once fl_frame_next has returned false. How many bytes came, or -errno. */
ssize_t fl_frame_read(struct fl_frame_reader *reader, int fd);
/* Skips all that is not a frame. */
bool fl_frame_next(struct fl_frame_reader *reader, struct fl_link_frame *frame);
#endif
