#include "launch/remote/frames.h"

#include <endian.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "recording/codec.h"

#define MAGIC "\xf1\x01\x44\x4c"

struct header {
    char magic[4];
    uint32_t checksum; /* of all that follows it */
    uint8_t kind, sequence;
    uint16_t len;
};
_Static_assert(sizeof(struct header) == FL_FRAME_HEADER_SIZE, "the size is part of the format");

static uint32_t checksum(const char *frame, size_t len)
{
    size_t start = offsetof(struct header, kind);
    return fl_checksum(frame + start, sizeof(struct header) + len - start);
}

int fl_frame_write(struct fl_frame_writer *writer, enum fl_frame_kind kind, const void *payload,
                   size_t len)
{
    if (len > FL_FRAME_PAYLOAD)
        return -EMSGSIZE;
    struct header header = { .kind = (uint8_t)kind,
                             .sequence = writer->sequence,
                             .len = htole16((uint16_t)len) };
    char frame[FL_FRAME_SIZE];
    memcpy(header.magic, MAGIC, sizeof header.magic);
    memcpy(frame, &header, sizeof header);
    memcpy(frame + sizeof header, payload, len);
    header.checksum = htole32(checksum(frame, len));
    memcpy(frame, &header, sizeof header);
    ssize_t done = write(writer->fd, frame, sizeof header + len);
    if (done < 0)
        return -errno;
    writer->sequence++;
    return fl_write_all(writer->fd, frame + done, sizeof header + len - (size_t)done);
}

int fl_frame_send(struct fl_frame_writer *writer, enum fl_frame_kind kind,
                  struct fl_buffer *payload)
{
    int result = payload->failed
                     ? -ENOMEM
                     : fl_frame_write(writer, kind, fl_buffer_text(payload), payload->len);
    fl_buffer_free(payload);
    return result;
}

ssize_t fl_frame_read(struct fl_frame_reader *reader, int fd)
{
    memmove(reader->bytes, reader->bytes + reader->start, reader->end - reader->start);
    reader->end -= reader->start;
    reader->start = 0;
    ssize_t len = read(fd, reader->bytes + reader->end, sizeof reader->bytes - reader->end);
    if (len < 0)
        return -errno;
    reader->end += (size_t)len;
    return len;
}

bool fl_frame_next(struct fl_frame_reader *reader, struct fl_link_frame *frame)
{
    for (struct header header; reader->end - reader->start >= sizeof header; reader->start++) {
        const char *at = reader->bytes + reader->start;
        memcpy(&header, at, sizeof header);
        size_t len = le16toh(header.len);
        if (memcmp(header.magic, MAGIC, sizeof header.magic) != 0 || len > FL_FRAME_PAYLOAD)
            continue;
        if (reader->end - reader->start < sizeof header + len)
            return false;
        if (le32toh(header.checksum) != checksum(at, len))
            continue;
        *frame = (struct fl_link_frame){ .kind = header.kind,
                                         .payload = { .at = at + sizeof header, .left = len },
                                         .after_gap = header.sequence != reader->sequence };
        reader->sequence = (uint8_t)(header.sequence + 1);
        reader->start += sizeof header + len;
        return true;
    }
    return false;
}
