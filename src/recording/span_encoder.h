/* Packs spans as they arrive, and drafts them as SPANS blocks. */
#ifndef FL_SPAN_ENCODER_H
#define FL_SPAN_ENCODER_H
#include "recording/batch.h"
#include "recording/block.h"
#include "recording/dictionary.h"
#include "recording/span_format.h"

/* The spans from some moment on. */
struct fl_span_stretch {
    size_t offsets[FL_PLANES];
    int64_t start;       /* the end of the span before */
    int64_t first, last; /* the range of its spans' ends, if it has any */
    uint32_t *scopes;    /* that it uses */
    size_t scope_count, scope_capacity;
};

/* Start with `{ 0 }`. */
struct fl_span_encoder {
    struct fl_dictionary scopes;
    struct fl_scope_use {
        uint64_t stretch; /* the latest that used the scope, from 1 */
        uint32_t number;  /* in that stretch's batch */
    } * uses;
    size_t use_capacity;
    struct fl_buffer planes[FL_PLANES];
    struct fl_span_stretch all, unsent;
    uint64_t stretches, batch_began; /* how many have ended: by now, and before this batch */
    size_t scope_bytes;              /* of this batch */

    uint32_t track; /* of the latest span; 0 if the next must name its own */
    int64_t rank, end;
    uint16_t depth;
    struct fl_nesting nesting;
};
void fl_span_encoder_free(struct fl_span_encoder *encoder);

/* As fl_writer_scope. The first id, 0, is that of fl_other_scopes; FL_NO_ID if even that fails. */
uint32_t fl_span_encoder_scope(struct fl_span_encoder *encoder, const struct fl_scope *scope);
/* The span, or a copy in *spare with its times within the format's limits and a known scope. */
const struct fl_span *fl_span_encoder_check(const struct fl_span_encoder *encoder,
                                            const struct fl_span *span, struct fl_span *spare);

/* Takes some of the spans, and few more than fill `limit`; says how many, or 0 when out of memory.
 * `attrs` are the first one's. */
size_t fl_span_encoder_add(struct fl_span_encoder *encoder, uint32_t track, int64_t rank,
                           const struct fl_span *spans, size_t count, struct fl_attrs attrs,
                           size_t limit);

static inline size_t fl_span_encoder_count(const struct fl_span_encoder *encoder)
{
    return encoder->planes[FL_PLANE_TAGS].len;
}

/* Whether the batch has reached `limit` bytes, or a size that compresses well. */
bool fl_span_encoder_full(const struct fl_span_encoder *encoder, size_t limit);
void fl_span_encoder_draft(struct fl_span_encoder *encoder, enum fl_batch_part part,
                           struct fl_buffer *drafts);
/* Starts the next batch. */
void fl_span_encoder_clear(struct fl_span_encoder *encoder);
#endif
