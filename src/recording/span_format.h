/* What the encoder and the decoder of SPANS blocks share. A span ends after those inside it, so
 * they foretell nearly all of it: only the time before and after them is stored. */
#ifndef FL_SPAN_FORMAT_H
#define FL_SPAN_FORMAT_H
#include "recording/wire.h"

/* Like values lie together, for the compressor. */
enum fl_span_plane {
    FL_PLANE_TAGS,
    FL_PLANE_SCOPES,
    FL_PLANE_LEADS,
    FL_PLANE_TRAILS,
    FL_PLANE_DETAILS,
    FL_PLANE_ATTRS,
    FL_PLANES
};

enum {
    FL_TAG_DEPTH = 3, /* the change of depth plus 1; all ones if it is among the details */
    FL_TAG_SAME_DEPTH = 1,
    FL_TAG_FLAGS_SHIFT = 2,
    FL_TAG_FLAG_BITS = 3,
    FL_TAG_FLAGS = (1 << FL_TAG_FLAG_BITS) - 1,
    FL_TAG_SELF = 1 << 5,
    FL_TAG_LOOSE = 1 << 6, /* it overlaps what came before */
    FL_TAG_MORE = 1 << 7,

    FL_MORE_TRACK = 1 << 0,
    FL_MORE_STAGE_SELF = 1 << 1,
    FL_MORE_ATTRS = 1 << 2,
    FL_MORE_FLAGS_SHIFT = 3,

    FL_NESTING_RUNS = 64,
};

/* Whether the span has the depth of the one before, is not free, and has no details. */
static inline bool fl_tag_plain(unsigned tag)
{
    return (tag & ~((FL_SPAN_REPEATED | FL_SPAN_REPEATED_STAGE) << FL_TAG_FLAGS_SHIFT)) ==
           FL_TAG_SAME_DEPTH;
}

/* Spans that ended one after another at one depth, and whose parent has not. */
struct fl_sibling_run {
    uint64_t begin, covered;
    uint32_t depth;
};

struct fl_nesting {
    struct fl_sibling_run runs[FL_NESTING_RUNS];
    size_t count;
};

/* Takes the runs deeper than `depth` as one; its depth is 0 if there are none. */
static inline struct fl_sibling_run fl_nesting_take(struct fl_nesting *nesting, uint32_t depth)
{
    struct fl_sibling_run inner = { 0 };
    while (nesting->count && nesting->runs[nesting->count - 1].depth > depth) {
        const struct fl_sibling_run *run = &nesting->runs[--nesting->count];
        inner = (struct fl_sibling_run){ run->begin, inner.covered + run->covered, run->depth };
    }
    return inner;
}

static inline void fl_nesting_add(struct fl_nesting *nesting, const struct fl_span *span)
{
    size_t count = nesting->count;
    if (count && nesting->runs[count - 1].depth == span->depth) {
        nesting->runs[count - 1].covered += (uint64_t)span->duration;
        return;
    }
    count = count < FL_NESTING_RUNS ? count : 0;
    nesting->runs[count] =
        (struct fl_sibling_run){ (uint64_t)span->begin, (uint64_t)span->duration, span->depth };
    nesting->count = count + 1;
}

static inline bool fl_span_sound(const struct fl_span *span)
{
    uint64_t begin = (uint64_t)span->begin + FL_MAX_TIME, duration = (uint64_t)span->duration;
    return (begin | duration) < 4 * FL_MAX_TIME && begin + duration <= 2 * FL_MAX_TIME &&
           (uint64_t)span->self <= duration && (uint64_t)span->stage_self <= duration;
}
#endif
