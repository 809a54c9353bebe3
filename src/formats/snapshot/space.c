#include "formats/snapshot/space.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/order.h"
#include "recording/totals.h"

/* PyTorch's constants. */
#define SMALLEST_BLOCK INT64_C(512)
#define SMALL_BLOCK FL_MIB           /* a larger one is not split to leave only so much */
#define OVERSIZE_SLACK (20 * FL_MIB) /* one of max_split_size or more is never split */
enum {
    NEIGHBOURS_SEARCHED = 2048
};

static bool is_of_segment(const struct fl_snapshot_event *event)
{
    return event->action == FL_SNAPSHOT_RESERVE || event->action == FL_SNAPSHOT_RELEASE;
}

static bool list_spots(struct fl_space *space)
{
    const struct fl_snapshot_device *device = space->device;
    size_t count = 0,
           most = 2 * (device->event_count + device->segment_count) + device->block_count;
    uint64_t *addresses = calloc(most, sizeof *addresses);
    if (!addresses)
        return false;
    for (size_t i = 0; i < device->event_count; i++) {
        const struct fl_snapshot_event *event = &device->events[i];
        if (event->action != FL_SNAPSHOT_OOM)
            addresses[count++] = event->address;
        if (is_of_segment(event))
            addresses[count++] = event->address + (uint64_t)event->size;
    }
    for (size_t i = 0; i < device->segment_count; i++) {
        addresses[count++] = device->segments[i].address;
        addresses[count++] = device->segments[i].address + (uint64_t)device->segments[i].size;
    }
    for (size_t i = 0; i < device->block_count; i++)
        addresses[count++] = device->blocks[i].address;
    qsort(addresses, count, sizeof *addresses, fl_by_uint64);
    for (size_t i = 0; i < count; i++)
        if (!space->count || addresses[i] != addresses[space->count - 1])
            addresses[space->count++] = addresses[i];
    space->spots = calloc(space->count + 1, sizeof *space->spots);
    for (size_t i = 0; space->spots && i < space->count; i++)
        space->spots[i].address = addresses[i];
    free(addresses);
    return space->spots;
}

/* The index of the first that is not below it. */
static size_t search(const struct fl_space *space, uint64_t address)
{
    return FL_COUNT_BELOW(space->spots, space->count, address, address);
}

struct fl_spot *fl_space_at(const struct fl_space *space, uint64_t address)
{
    return &space->spots[search(space, address)];
}

void fl_space_map(struct fl_space *space, uint64_t address, int64_t size, int sign)
{
    fl_space_at(space, address)->begins += sign;
    fl_space_at(space, address + (uint64_t)size)->ends += sign;
    space->reserved = fl_min(fl_max(space->reserved + sign * size, 0), FL_MOST_DEVICE_BYTES);
}

bool fl_space_open(struct fl_space *space, const struct fl_snapshot *snapshot, size_t ordinal)
{
    const struct fl_snapshot_device *device = &snapshot->devices[ordinal];
    *space = (struct fl_space){ .snapshot = snapshot, .device = device, .rounds = true };
    if (!list_spots(space))
        return false;
    for (size_t i = 0; i < device->segment_count; i++) {
        const struct fl_snapshot_segment *segment = &device->segments[i];
        fl_space_map(space, segment->address, segment->size, 1);
        fl_space_at(space, segment->address)->private += segment->private;
        fl_space_at(space, segment->address + (uint64_t)segment->size)->private -= segment->private;
        space->rounds &= segment->size % SMALLEST_BLOCK == 0;
    }
    for (size_t i = 0; i < device->block_count; i++) {
        fl_space_at(space, device->blocks[i].address)->final = &device->blocks[i];
        space->rounds &= device->blocks[i].size % SMALLEST_BLOCK == 0;
    }
    for (size_t i = device->event_count; i--;) {
        const struct fl_snapshot_event *event = &device->events[i];
        if (is_of_segment(event)) {
            fl_space_map(space, event->address, event->size,
                         event->action == FL_SNAPSHOT_RELEASE ? 1 : -1);
        } else if (event->action != FL_SNAPSHOT_OOM) {
            struct fl_spot *spot = fl_space_at(space, event->address);
            spot->first = event;
            if (!spot->last_alloc && event->action == FL_SNAPSHOT_ALLOC)
                spot->last_alloc = event;
        }
    }
    return true;
}

void fl_space_close(struct fl_space *space)
{
    free(space->spots);
}

static int64_t rounded(const struct fl_snapshot *snapshot, int64_t size)
{
    if (size <= SMALLEST_BLOCK)
        return SMALLEST_BLOCK;
    int power = 63 - __builtin_clzll((uint64_t)size);
    int64_t divisions =
        snapshot->divisions[fl_min(fl_max(power - 20, 0), FL_ROUNDING_INTERVALS - 1)];
    int64_t step = divisions > 1 && divisions <= (size - 1) / SMALLEST_BLOCK
                       ? (INT64_C(1) << power) / divisions
                       : SMALLEST_BLOCK;
    return (size + step - 1) / step * step;
}

int64_t fl_space_block_size(const struct fl_space *space, const struct fl_spot *spot,
                            int64_t requested)
{
    int64_t size = space->rounds ? rounded(space->snapshot, requested) : requested;
    if (!space->rounds || space->device->expandable || size <= SMALL_BLOCK)
        return size;
    int64_t limit = space->snapshot->max_split_size;
    uint64_t end = spot->address + (uint64_t)size;
    uint64_t slack = (uint64_t)(limit > 0 && size >= limit ? OVERSIZE_SLACK : SMALL_BLOCK);
    size_t first = search(space, end);
    for (size_t i = first; i < space->count && i - first <= NEIGHBOURS_SEARCHED; i++) {
        const struct fl_spot *next = &space->spots[i];
        if (next->address - end > slack)
            break;
        if (next->state != FL_BLOCK_ABSENT || next->ends > 0)
            return size + (int64_t)(next->address - end);
    }
    return size;
}

struct fl_space_cache fl_space_cache(const struct fl_space *space)
{
    struct fl_space_cache cache = { 0 };
    int64_t segments = 0, private = 0, run = 0;
    uint64_t used_until = 0;
    for (const struct fl_spot *spot = space->spots; spot + 1 < space->spots + space->count;
         spot++) {
        segments += spot->begins - spot->ends;
        private += spot->private;
        if (spot->state != FL_BLOCK_ABSENT)
            used_until = spot->address + (uint64_t)spot->size;
        if (spot->state != FL_BLOCK_ABSENT || segments <= 0 ||
            (spot->ends > 0 && !space->device->expandable))
            run = 0;
        uint64_t from = used_until > spot->address ? used_until : spot->address;
        if (segments <= 0 || from >= spot[1].address ||
            spot[1].address - from > (uint64_t)FL_MOST_DEVICE_BYTES)
            continue;
        int64_t *sum = private > 0 ? &cache.private : &run;
        *sum = fl_saturated_sum(*sum, (int64_t)(spot[1].address - from));
        cache.largest = fl_max(cache.largest, run);
    }
    return cache;
}
