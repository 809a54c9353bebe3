#include "base/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"

enum {
    CHUNK = 32 << 10
};

struct fl_queue {
    int64_t *chunks; /* where they are in the file */
    size_t chunk_count, chunk_capacity, chunks_read;
    struct fl_buffer front, back; /* what is being read, and what follows the chunks */
    size_t taken;                 /* of the front */
};

void fl_spool_open(struct fl_spool *spool, size_t queues)
{
    *spool = (struct fl_spool){ .queues = calloc(queues + 1, sizeof *spool->queues), .fd = -1 };
    spool->capacity = spool->count = spool->queues ? queues : 0;
    spool->failure = spool->queues ? 0 : -ENOMEM;
}

void fl_spool_close(struct fl_spool *spool)
{
    for (size_t i = 0; i < spool->count; i++) {
        free(spool->queues[i].chunks);
        fl_buffer_free(&spool->queues[i].front);
        fl_buffer_free(&spool->queues[i].back);
    }
    free(spool->queues);
    fl_close(&spool->fd);
}

size_t fl_spool_add(struct fl_spool *spool)
{
    if (!FL_RESERVE(spool->queues, spool->capacity, spool->count + 1)) {
        spool->failure = -ENOMEM;
        return 0;
    }
    spool->queues[spool->count] = (struct fl_queue){ 0 };
    return spool->count++;
}

static int store_chunk(struct fl_spool *spool, struct fl_queue *queue)
{
    if (spool->fd < 0) {
        const char *folder = getenv("TMPDIR");
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/.floodline-XXXXXX", folder && *folder ? folder : "/tmp");
        spool->fd = mkostemp(path, O_CLOEXEC);
        if (spool->fd < 0)
            return -errno;
        unlink(path);
    }
    if (!FL_RESERVE(queue->chunks, queue->chunk_capacity, queue->chunk_count + 1))
        return -ENOMEM;
    int result = fl_write_all(spool->fd, queue->back.data, CHUNK);
    queue->chunks[queue->chunk_count++] = spool->size;
    spool->size += CHUNK;
    fl_buffer_clear(&queue->back);
    return result;
}

void fl_spool_put(struct fl_spool *spool, size_t queue, const void *bytes, size_t len)
{
    for (size_t at = 0, part; at < len && !spool->failure; at += part) {
        struct fl_buffer *back = &spool->queues[queue].back;
        part = (size_t)fl_min((int64_t)(len - at), (int64_t)(CHUNK - back->len));
        fl_buffer_append(back, (const char *)bytes + at, part);
        if (back->failed)
            spool->failure = -ENOMEM;
        else if (back->len == CHUNK)
            spool->failure = store_chunk(spool, &spool->queues[queue]);
    }
}

static bool refill(struct fl_spool *spool, struct fl_queue *queue)
{
    queue->taken = 0;
    if (queue->chunks_read == queue->chunk_count) {
        fl_buffer_free(&queue->front);
        queue->front = queue->back;
        queue->back = (struct fl_buffer){ 0 };
        return queue->front.len;
    }
    fl_buffer_clear(&queue->front);
    char *room = fl_buffer_room(&queue->front, CHUNK);
    if (!room || pread(spool->fd, room, CHUNK, queue->chunks[queue->chunks_read++]) != CHUNK)
        spool->failure = room ? -EIO : -ENOMEM;
    else
        fl_buffer_advance(&queue->front, CHUNK);
    return !spool->failure;
}

bool fl_spool_get(struct fl_spool *spool, size_t queue, void *bytes, size_t len)
{
    for (size_t at = 0, part; at < len && !spool->failure; at += part) {
        struct fl_queue *from = &spool->queues[queue];
        if (from->taken == from->front.len && !refill(spool, from))
            return false;
        part = (size_t)fl_min((int64_t)(len - at), (int64_t)(from->front.len - from->taken));
        memcpy((char *)bytes + at, from->front.data + from->taken, part);
        from->taken += part;
    }
    return !spool->failure;
}
