/* Positions only grow; a position's place in memory is its remainder by RING_SIZE. The records
 * from `tail` up to `head` are whole. The writer moves `tail` before it overwrites anything, so a
 * reader that copies and then still finds its position at or past `tail` has a good copy.
 *
 * Each step of the writer takes effect by one store, to `tail` or `head`, and it keeps nothing
 * outside the ring, so another process can take over from one that was killed at any point. */
#include "recording/output_ring.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#define RING_SIZE (UINT64_C(2) << 20)
#define REWIND_AFTER (UINT64_C(128) << 10)
#define WRAP UINT64_MAX /* as a length: the next record is at the start of the ring */

/* The record at `head` is not published yet, but its `start` is already valid. */
struct record {
    _Atomic uint64_t start; /* bytes published before this record */
    _Atomic uint64_t len;
    _Atomic int64_t time;
    char bytes[];
};

/* The largest record, and the header after it. */
#define RESERVATION (2 * sizeof(struct record) + FL_OUTPUT_CHUNK_MAX)

struct fl_output_ring {
    _Atomic uint64_t head, tail;
    uint64_t filled; /* since the reader was last woken or had caught up */

    _Alignas(64) uint64_t next; /* the reader's position */
    _Atomic uint64_t taken;     /* where the last chunk taken ended, counted like `start` */

    _Alignas(64) char records[RING_SIZE];
};

/* A checked copy of a record's header. */
struct header {
    uint64_t position, start, len;
    int64_t time;
};

struct fl_output_ring *fl_output_ring_create(void)
{
    void *ring = mmap(NULL, sizeof(struct fl_output_ring), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return ring == MAP_FAILED ? NULL : ring;
}

size_t fl_output_ring_size(void)
{
    return sizeof(struct fl_output_ring);
}

void fl_output_ring_free(struct fl_output_ring *ring)
{
    if (ring)
        munmap(ring, sizeof *ring);
}

static struct record *record_at(const struct fl_output_ring *ring, uint64_t position)
{
    return (struct record *)(ring->records + position % RING_SIZE);
}

static uint64_t position_after(uint64_t position, uint64_t len)
{
    if (len == WRAP)
        return position - position % RING_SIZE + RING_SIZE;
    return position + sizeof(struct record) + (len + 7) / 8 * 8;
}

/* Gives up the records that a reservation at `position` would overwrite. */
static void evict_for(struct fl_output_ring *ring, uint64_t position)
{
    uint64_t tail = ring->tail;
    while (tail + RING_SIZE < position + RESERVATION)
        tail = position_after(tail, record_at(ring, tail)->len);
    atomic_store_explicit(&ring->tail, tail, memory_order_release);
    atomic_thread_fence(memory_order_release);
}

static void append(struct fl_output_ring *ring, uint64_t len, int64_t time)
{
    struct record *record = record_at(ring, ring->head);
    uint64_t next = position_after(ring->head, len);
    uint64_t next_start = record->start + (len == WRAP ? 0 : len);
    atomic_store_explicit(&record->len, len, memory_order_relaxed);
    atomic_store_explicit(&record->time, time, memory_order_relaxed);
    atomic_store_explicit(&record_at(ring, next)->start, next_start, memory_order_relaxed);
    atomic_store_explicit(&ring->head, next, memory_order_release);
}

static void wrap(struct fl_output_ring *ring)
{
    evict_for(ring, position_after(ring->head, WRAP));
    append(ring, WRAP, 0);
}

char *fl_output_ring_reserve(struct fl_output_ring *ring)
{
    if (ring->head % RING_SIZE + RESERVATION > RING_SIZE)
        wrap(ring);
    evict_for(ring, ring->head);
    return record_at(ring, ring->head)->bytes;
}

bool fl_output_ring_publish(struct fl_output_ring *ring, size_t len, int64_t time)
{
    if (len == 0)
        return false;
    const struct record *reserved = record_at(ring, ring->head);
    if (ring->taken == reserved->start) {
        ring->filled = 0;
        /* While the reader keeps up, most of the ring's pages are never touched. This is decided
         * here because a writer may hold its reservation for long while it waits for output. */
        if (ring->head % RING_SIZE > REWIND_AFTER) {
            wrap(ring);
            memcpy(record_at(ring, ring->head)->bytes, reserved->bytes, len);
        }
    }
    append(ring, len, time);
    ring->filled += sizeof(struct record) + len;
    if (ring->filled < RING_SIZE / 4)
        return false;
    ring->filled = 0;
    return true;
}

/* Whether what was just copied from `position` had not been overwritten. */
static bool still_whole(const struct fl_output_ring *ring, uint64_t position)
{
    atomic_thread_fence(memory_order_acquire);
    return ring->tail <= position;
}

/* Finds the first surviving chunk at or after `position`. */
static bool find_chunk(const struct fl_output_ring *ring, uint64_t position, struct header *header)
{
    for (;;) {
        uint64_t tail = ring->tail;
        if (position < tail)
            position = tail;
        if (position >= ring->head)
            return false;
        const struct record *record = record_at(ring, position);
        *header = (struct header){ position, record->start, record->len, record->time };
        if (!still_whole(ring, position))
            continue;
        if (header->len != WRAP)
            return true;
        position = position_after(position, WRAP);
    }
}

static uint64_t published_bytes(const struct fl_output_ring *ring)
{
    for (;;) {
        uint64_t head = ring->head;
        uint64_t bytes = record_at(ring, head)->start;
        if (still_whole(ring, head))
            return bytes;
    }
}

size_t fl_output_ring_unread(const struct fl_output_ring *ring)
{
    struct header header;
    return find_chunk(ring, ring->next, &header) ? published_bytes(ring) - header.start : 0;
}

bool fl_output_ring_take(struct fl_output_ring *ring, struct fl_output_chunk *chunk)
{
    struct header header;
    do {
        if (!find_chunk(ring, ring->next, &header))
            return false;
        memcpy(chunk->bytes, record_at(ring, header.position)->bytes, header.len);
    } while (!still_whole(ring, header.position));
    chunk->time = header.time;
    chunk->len = header.len;
    chunk->missed = header.start - ring->taken;
    ring->next = position_after(header.position, header.len);
    atomic_store_explicit(&ring->taken, header.start + header.len, memory_order_relaxed);
    return true;
}

void fl_output_ring_skip(struct fl_output_ring *ring, size_t keep)
{
    uint64_t published = published_bytes(ring);
    struct header header;
    while (find_chunk(ring, ring->next, &header)) {
        uint64_t end = header.start + header.len;
        if (end >= published || published - end < keep)
            return;
        ring->next = position_after(header.position, header.len);
    }
}
