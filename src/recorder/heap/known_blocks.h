/* The recorder's copy of a process's large blocks, and what it believes each has had touched. */
#ifndef FL_KNOWN_BLOCKS_H
#define FL_KNOWN_BLOCKS_H
#include "base/array.h"
#include "base/units.h"

/* No figure from the page may be larger, so that sums can't overflow. */
#define FL_MOST_BYTES (INT64_C(1) << 47)

struct fl_known_block {
    uint64_t address;
    int64_t size, weight;
    int64_t touched; /* of `weight`: the last reading, and what it has been given since */
    int64_t gain;    /* since the look before */
    uint32_t serial, born;
    uint16_t site;         /* 0 for a free place */
    uint8_t age, readings; /* in looks, and how many; both stop at their largest value */
    bool shared;
    bool wanted;   /* for the next reading */
    bool withheld; /* `touched` is too bold a guess to be written */
    bool final;    /* the process read it as it ended */
};

struct fl_known_blocks {
    struct fl_known_block *items; /* by place */
    size_t count, capacity;
};

static inline int64_t fl_block_untouched(const struct fl_known_block *block)
{
    return block->weight - block->touched;
}

static inline int64_t fl_block_blamed(const struct fl_known_block *block)
{
    return block->withheld ? 0 : block->touched;
}
#endif
