#include "recorder/intake/lane.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define CHUNK_BYTES sizeof(struct fl_record[FL_CHUNK_RECORDS])

struct fl_lane *fl_lane_create(struct fl_guest *guest, const struct fl_mapping *ring)
{
    struct fl_lane *lane = malloc(sizeof *lane);
    if (!lane) {
        munmap(ring->memory, ring->size);
        return NULL;
    }
    *lane = (struct fl_lane){
        .guest = guest,
        .next = guest->lanes,
        .ring = ring->memory,
        .size = ring->size,
        .chunk_count = ring->chunk_count,
        .limit = UINT64_MAX,
        .drained_at = fl_session_now(guest->lodging->session),
    };
    guest->lanes = lane;
    guest->has_had_lane = true;
    guest->member->probe.weighed_at = FL_UNKNOWN;
    if (ring->resumed) {
        lane->read = atomic_load(&lane->ring->read);
        atomic_store(&lane->ring->awake, 0);
        if (lane->ring->read_tid)
            fl_lane_change_thread(lane, lane->ring->read_tid, "");
    }
    return lane;
}

static struct fl_writer *writer_of(const struct fl_lane *lane)
{
    return lane->guest->lodging->session->writer;
}

static void retire_track(struct fl_lane *lane)
{
    if (!lane->track)
        return;
    fl_guest_flush_mark(lane->guest, lane->track);
    fl_writer_retire(writer_of(lane), lane->track,
                     lane->stack.shown ? fl_guest_importance(lane->guest, true) : 0);
}

void fl_lane_close(struct fl_lane *lane)
{
    retire_track(lane);
    munmap(lane->ring, lane->size);
    free(lane->stack.places);
    free(lane->levels);
    free(lane);
}

uint32_t fl_lane_track(struct fl_lane *lane)
{
    if (!lane->track)
        lane->track = fl_writer_track(writer_of(lane), "thread", lane->guest->member->track,
                                      (struct fl_attrs){ 0 });
    return lane->track;
}

void fl_lane_change_thread(struct fl_lane *lane, uint32_t tid, const char *name)
{
    if (lane->stack.shown)
        fl_writer_open_spans(writer_of(lane), lane->track, NULL, 0);
    lane->stack.count = lane->stack.shown = lane->level_count = 0;
    retire_track(lane);
    lane->ring->read_tid = tid;
    name = fl_guest_masked(lane->guest, name);
    lane->track =
        fl_writer_track(writer_of(lane), "thread", lane->guest->member->track,
                        FL_ATTRS(FL_NUMBER("tid", tid), FL_TEXT("name", *name ? name : NULL)));
}

uint64_t fl_lane_backlog(struct fl_lane *lane)
{
    if (lane->limit != UINT64_MAX)
        return lane->limit - lane->read;
    uint64_t backlog =
        atomic_load_explicit(&lane->ring->written, memory_order_acquire) - lane->read;
    /* The probe's next record puts it right again. */
    bool garbled = backlog > (uint64_t)lane->chunk_count * FL_CHUNK_RECORDS;
    if (garbled && !lane->garbled)
        fl_writer_lost(writer_of(lane), 1);
    lane->garbled = garbled;
    return garbled ? 0 : backlog;
}

void fl_lane_seal(struct fl_lane *lane)
{
    lane->limit = lane->read + fl_lane_backlog(lane);
}

const struct fl_record *fl_lane_chunk(struct fl_lane *lane, uint64_t record)
{
    uint32_t chunk = atomic_load_explicit(
        &lane->ring->order[record / FL_CHUNK_RECORDS % lane->chunk_count], memory_order_relaxed);
    if (chunk >= lane->chunk_count)
        return NULL;
    if (chunk >= lane->chunks_touched)
        lane->chunks_touched = chunk + 1;
    return lane->ring->chunks[chunk];
}

int64_t fl_lane_weight(struct fl_lane *lane)
{
    uint64_t written = lane->read + fl_lane_backlog(lane);
    for (uint64_t at = lane->read / FL_CHUNK_RECORDS * FL_CHUNK_RECORDS; at < written;
         at += FL_CHUNK_RECORDS)
        fl_lane_chunk(lane, at);
    int64_t depth = fl_min(atomic_load(&lane->ring->depth), FL_MAX_DEPTH);
    depth = fl_max(depth, (int64_t)lane->level_count);
    int64_t records = fl_min((int64_t)written, (int64_t)lane->chunks_touched * FL_CHUNK_RECORDS);
    return fl_whole_pages((const char *)&lane->ring->stack[depth] - (const char *)lane->ring) +
           fl_whole_pages(records * (int64_t)sizeof(struct fl_record));
}

void fl_lane_shed(struct fl_lane *lane)
{
    size_t kept = (size_t)fl_whole_pages(sizeof(struct fl_ring) + 2 * CHUNK_BYTES);
    if (lane->chunks_touched > 2 && kept < lane->size)
        madvise((char *)lane->ring + kept, lane->size - kept, MADV_DONTNEED);
}
