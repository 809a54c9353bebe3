#include "recording/span_decoder.h"

#include <errno.h>
#include <stdlib.h>

#include "recording/span_format.h"
#include "recording/totals_block.h"

enum {
    PIECE_SPANS = 256,
    PIECE_ATTRS = 4 * FL_MAX_ATTRS,
    LEAST_SCOPE_BYTES = 6,
};

struct fl_span_work {
    /* The block's scopes, and of each its number there and its id in the tally. */
    struct fl_scope *scopes;
    uint32_t *numbers, *ids;
    size_t scope_count, scope_capacity, number_capacity, id_capacity;

    struct fl_cursor planes[FL_PLANES];
    struct fl_nesting nesting;
    uint32_t track;
    int64_t rank;

    struct fl_span spans[PIECE_SPANS];
    struct fl_span_attrs noted[PIECE_SPANS];
    struct fl_attr attrs[PIECE_ATTRS];
    size_t span_count, noted_count, attr_count;

    uint32_t places[FL_MAX_STREAM_SCOPES]; /* by number; true only where `numbers` agrees */
};

void fl_span_decoder_free(struct fl_span_decoder *decoder)
{
    if (!decoder->work)
        return;
    free(decoder->work->scopes);
    free(decoder->work->numbers);
    free(decoder->work->ids);
    free(decoder->work);
    decoder->work = NULL;
}

bool fl_span_decoder_wants(const struct fl_span_decoder *decoder, uint8_t kind)
{
    return (kind == FL_BLOCK_SPANS && decoder->visit) ||
           ((kind == FL_BLOCK_SPANS || kind == FL_BLOCK_TOTALS) && decoder->tally);
}

static int get_scopes(struct fl_span_decoder *decoder, struct fl_cursor *in)
{
    struct fl_span_work *work = decoder->work;
    size_t count = fl_get_at_most(in, FL_MAX_STREAM_SCOPES);
    if (count > in->left / LEAST_SCOPE_BYTES)
        return -EBADMSG;
    if (!FL_RESERVE(work->scopes, work->scope_capacity, count) ||
        !FL_RESERVE(work->numbers, work->number_capacity, count) ||
        !FL_RESERVE(work->ids, work->id_capacity, count))
        return -ENOMEM;
    uint64_t number = 0;
    for (size_t i = 0; i < count; i++, number++) {
        number += (uint64_t)fl_get_signed(in);
        work->scopes[i] = fl_get_scope(in);
        if (in->failed || number >= FL_MAX_STREAM_SCOPES)
            return -EBADMSG;
        work->numbers[i] = (uint32_t)number;
        work->places[number] = (uint32_t)i;
        work->ids[i] = decoder->tally ? fl_tally_scope(decoder->tally, &work->scopes[i]) : 0;
        if (work->ids[i] == FL_NO_ID)
            return -ENOMEM;
    }
    work->scope_count = count;
    return 0;
}

static int deliver(struct fl_span_decoder *decoder)
{
    struct fl_span_work *work = decoder->work;
    struct fl_entry *entry = fl_catalog_find(decoder->catalog, work->track);
    struct fl_spans spans = {
        entry ? &entry->track : NULL,
        work->spans,
        work->span_count,
        work->scopes,
        work->scope_count,
        work->noted,
        work->noted_count,
    };
    work->span_count = work->noted_count = work->attr_count = 0;
    if (entry && spans.count && decoder->visit)
        decoder->visit(decoder->context, &spans);
    if (!decoder->tally)
        return 0;
    /* A rank may be learnt after the spans were written, and a track may be gone. */
    int64_t rank = entry ? fl_catalog_rank(decoder->catalog, entry) : FL_UNKNOWN;
    return fl_tally_spans(decoder->tally, &spans, work->ids, fl_or(rank, work->rank));
}

/* Without a branch between one byte and two, as in the encoder. */
static inline uint64_t get(struct fl_cursor *in)
{
    const uint8_t *at = (const uint8_t *)in->at;
    if (__builtin_expect(in->left < 2 || at[0] & at[1] & 0x80, 0))
        return fl_get_unsigned(in);
    unsigned wide = at[0] >> 7;
    uint64_t value = (at[0] & 0x7fU) | (at[1] & -wide) << 7;
    in->at += 1 + wide;
    in->left -= 1 + wide;
    return value;
}

/* `span` has its depth and flags. Sums wrap around, and the result is checked afterwards. */
static inline void get_times(struct fl_span_work *work, unsigned tag, uint64_t *end,
                             struct fl_span *span)
{
    bool nested = !(span->flags & FL_SPAN_FREE);
    struct fl_sibling_run inner = { 0 };
    if (nested)
        inner = fl_nesting_take(&work->nesting, span->depth);
    uint64_t lead = get(&work->planes[FL_PLANE_LEADS]), trail = get(&work->planes[FL_PLANE_TRAILS]);
    uint64_t begin = inner.depth ? inner.begin - lead : *end + lead;
    if (tag & FL_TAG_LOOSE)
        begin = *end + fl_unzigzag(lead) - trail;
    *end = trail + (inner.depth && !(tag & FL_TAG_LOOSE) ? *end : begin);
    if (tag & FL_TAG_SELF)
        inner.covered += fl_unzigzag(get(&work->planes[FL_PLANE_DETAILS]));
    span->begin = (int64_t)begin;
    span->duration = (int64_t)(*end - begin);
    span->self = (int64_t)(*end - begin - inner.covered);
    if (nested)
        fl_nesting_add(&work->nesting, span);
}

static int switch_track(struct fl_span_decoder *decoder)
{
    struct fl_span_work *work = decoder->work;
    int result = deliver(decoder);
    work->track = fl_get_at_most(&work->planes[FL_PLANE_DETAILS], UINT32_MAX);
    work->rank = (int64_t)fl_unzigzag(get(&work->planes[FL_PLANE_DETAILS]) - 1);
    work->nesting.count = 0;
    return result;
}

static void get_attrs(struct fl_span_work *work, int64_t shift)
{
    struct fl_attrs attrs =
        fl_get_attrs(&work->planes[FL_PLANE_ATTRS], work->attrs + work->attr_count, shift);
    work->attr_count += attrs.count;
    if (attrs.count)
        work->noted[work->noted_count++] = (struct fl_span_attrs){ work->span_count, attrs };
}

static bool any_failed(const struct fl_cursor *planes)
{
    return planes[FL_PLANE_SCOPES].failed | planes[FL_PLANE_LEADS].failed |
           planes[FL_PLANE_TRAILS].failed | planes[FL_PLANE_DETAILS].failed |
           planes[FL_PLANE_ATTRS].failed;
}

static int get_spans(struct fl_span_decoder *decoder, uint64_t end)
{
    struct fl_span_work *work = decoder->work;
    struct fl_cursor tags = work->planes[FL_PLANE_TAGS], *details = &work->planes[FL_PLANE_DETAILS];
    uint64_t depth = 0;
    for (size_t i = 0; i < tags.left; i++) {
        unsigned tag = (uint8_t)tags.at[i];
        uint64_t more = tag & FL_TAG_MORE ? get(details) : 0;
        if (more & FL_MORE_TRACK) {
            depth = 0;
            if (switch_track(decoder))
                return -ENOMEM;
        }
        uint64_t unstaged = more & FL_MORE_STAGE_SELF ? fl_unzigzag(get(details)) : 0;
        uint64_t move = tag & FL_TAG_DEPTH, number = get(&work->planes[FL_PLANE_SCOPES]);
        depth += move == FL_TAG_DEPTH ? fl_unzigzag(get(details)) : move - 1;
        struct fl_span span = {
            .scope = work->places[number % FL_MAX_STREAM_SCOPES],
            .depth = (uint16_t)depth,
            .flags = (uint16_t)((tag >> FL_TAG_FLAGS_SHIFT & FL_TAG_FLAGS) |
                                more >> FL_MORE_FLAGS_SHIFT << FL_TAG_FLAG_BITS),
        };
        get_times(work, tag, &end, &span);
        span.stage_self = (int64_t)((uint64_t)span.self + unstaged);
        if (more & FL_MORE_ATTRS)
            get_attrs(work, decoder->shift);
        if (any_failed(work->planes) || !work->track || depth > UINT16_MAX ||
            !fl_span_sound(&span) || span.scope >= work->scope_count ||
            work->numbers[span.scope] != number)
            return -EBADMSG;
        span.begin += decoder->shift;
        work->spans[work->span_count++] = span;
        if ((work->span_count == PIECE_SPANS || work->attr_count > PIECE_ATTRS - FL_MAX_ATTRS) &&
            deliver(decoder))
            return -ENOMEM;
    }
    for (size_t i = FL_PLANE_TAGS + 1; i < FL_PLANES; i++)
        if (work->planes[i].left)
            return -EBADMSG;
    return deliver(decoder);
}

int fl_decode_spans(struct fl_span_decoder *decoder, uint8_t kind, struct fl_cursor in)
{
    if (kind == FL_BLOCK_TOTALS)
        return fl_totals_apply(decoder->tally, in, decoder->shift);
    if (!decoder->work)
        decoder->work = calloc(1, sizeof *decoder->work);
    struct fl_span_work *work = decoder->work;
    if (!work)
        return -ENOMEM;
    work->track = 0;
    work->nesting.count = work->span_count = work->noted_count = work->attr_count = 0;
    uint64_t start = (uint64_t)fl_get_signed(&in);
    int result = get_scopes(decoder, &in);
    for (size_t i = 0; i < FL_PLANES; i++)
        work->planes[i] = fl_get_bytes(&in, fl_get_at_most(&in, FL_MAX_PAYLOAD));
    return result ? result : in.failed ? -EBADMSG : get_spans(decoder, start);
}
