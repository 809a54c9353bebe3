/* Carries a copy of the job's output from a relay to the recorder through shared memory. The
 * relay never waits: it overwrites the oldest bytes, and the recorder learns how many it missed. */
#ifndef FL_OUTPUT_RING_H
#define FL_OUTPUT_RING_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FL_OUTPUT_CHUNK_MAX 65536

struct fl_output_ring;

/* The ring is shared with processes forked later. NULL on failure. */
struct fl_output_ring *fl_output_ring_create(void);
void fl_output_ring_free(struct fl_output_ring *ring);
/* So many zeroed bytes of shared memory, aligned to a page, are an empty ring too. */
size_t fl_output_ring_size(void);

/* Writer: room for FL_OUTPUT_CHUNK_MAX bytes. Fill some, then publish them with their time on
 * CLOCK_MONOTONIC. Publishing returns true when the reader should be woken. */
char *fl_output_ring_reserve(struct fl_output_ring *ring);
bool fl_output_ring_publish(struct fl_output_ring *ring, size_t len, int64_t time);

struct fl_output_chunk {
    int64_t time;
    uint64_t missed; /* bytes overwritten or skipped just before this chunk */
    size_t len;
    char bytes[FL_OUTPUT_CHUNK_MAX];
};

/* Bytes published and not yet taken, overwritten or skipped. */
size_t fl_output_ring_unread(const struct fl_output_ring *ring);
/* Reader: the next chunk; false if there is none. */
bool fl_output_ring_take(struct fl_output_ring *ring, struct fl_output_chunk *chunk);
/* Reader: passes over whole chunks until about `keep` bytes remain; the newest chunk stays. */
void fl_output_ring_skip(struct fl_output_ring *ring, size_t keep);
#endif
