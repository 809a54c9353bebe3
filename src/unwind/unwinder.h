/* Walks a native stack, in this process or another. docs/unwinding.md explains it. */
#ifndef FL_UNWINDER_H
#define FL_UNWINDER_H
#include <stdatomic.h>

#include "recording/stacks.h"
#include "unwind/machine.h"

/* Threads share these without a lock: a torn entry fails its check. Zeroed, it is empty. */
struct fl_cached_step {
    _Atomic uint64_t check, step;
};

struct fl_unwinder {
    struct fl_space space;
    /* The .eh_frame_hdr of the module at `address`, or 0. It is given the space's context. */
    uint64_t (*find_frame_table)(void *context, uint64_t address);
    struct fl_cached_step *cache;
    unsigned cache_bits; /* it has 2 to this power entries */
    uint32_t generation; /* must change when code is unloaded */
};

/* Turns a frame's registers into its caller's. False if it has none, or none can be found. */
bool fl_unwind_step(const struct fl_unwinder *unwinder, struct fl_registers *registers);
/* Whether a thread or fiber began with this frame. */
bool fl_is_outermost(const struct fl_unwinder *unwinder, const struct fl_registers *registers);

/* A stack of any depth fits in FL_MAX_STACK_DEPTH places, of which the last few go round. */
enum {
    FL_OUTER_FRAMES = 64,
    FL_INNER_FRAMES = FL_MAX_STACK_DEPTH - FL_OUTER_FRAMES
};

static inline size_t fl_place_of_frame(size_t depth)
{
    return depth < FL_INNER_FRAMES ? depth
                                   : FL_INNER_FRAMES + (depth - FL_INNER_FRAMES) % FL_OUTER_FRAMES;
}

/* Puts the places in order once all `depth` frames are stored, and returns how many were kept. */
size_t fl_settle_places(void *frames, size_t frame_size, size_t depth);

static inline size_t fl_settle_frames(uint64_t frames[static FL_MAX_STACK_DEPTH], size_t depth)
{
    return fl_settle_places(frames, sizeof *frames, depth);
}
#endif
