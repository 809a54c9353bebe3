#include "recording/span_decoder.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "recording/span_attrs.h"
#include "recording/span_format.h"
#include "recording/totals_block.h"

#define RANKS_PER_TRACK (INT64_C(1) << 31)

enum {
    PIECE_SPANS = 256,
    PIECE_ATTRS = 4 * FL_MAX_ATTRS,
    LEAST_SCOPE_BYTES = 6,
    MOST_IN_SUMMARY = 1024,   /* totals; the recorder has no memory for more */
    GROUP = sizeof(uint64_t), /* values read together */
};

struct fl_span_work {
    /* The block's scopes, and of each its number there and its id in the tally. */
    struct fl_scope *scopes;
    uint32_t *numbers, *ids;
    size_t scope_count, scope_capacity, number_capacity, id_capacity;

    struct fl_cursor planes[FL_PLANES];
    struct fl_nesting nesting;
    uint64_t end, depth; /* of the latest span */
    uint32_t track;
    int64_t rank;

    uint64_t leads[PIECE_SPANS], trails[PIECE_SPANS];
    struct fl_span spans[PIECE_SPANS];
    struct fl_span_attrs noted[PIECE_SPANS];
    struct fl_attr attrs[PIECE_ATTRS];
    size_t delivered, noted_count, attr_count;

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
    if (decoder->by_track && count > MOST_IN_SUMMARY)
        return -E2BIG;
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

/* A rank may be learnt after the spans were written, and a track may be gone. */
static int64_t rank_of(const struct fl_span_decoder *decoder, struct fl_entry *entry,
                       int64_t written)
{
    return fl_or(entry ? fl_catalog_rank(decoder->catalog, entry) : FL_UNKNOWN, written);
}

/* Hands on the piece's spans before `end` that it has not yet. */
static int deliver(struct fl_span_decoder *decoder, size_t end)
{
    struct fl_span_work *work = decoder->work;
    for (size_t i = 0; i < FL_PLANES; i++)
        if (work->planes[i].failed)
            return -EBADMSG;
    if (end == work->delivered)
        return 0;
    if (!work->track)
        return -EBADMSG;
    struct fl_entry *entry = fl_catalog_find(decoder->catalog, work->track);
    struct fl_spans spans = {
        .track = entry ? &entry->track : NULL,
        .items = work->spans + work->delivered,
        .count = end - work->delivered,
        .scopes = work->scopes,
        .scope_count = work->scope_count,
        .attrs = work->noted,
        .attrs_count = work->noted_count,
    };
    work->delivered = end;
    work->noted_count = work->attr_count = 0;
    if (entry && decoder->visit)
        decoder->visit(decoder->context, &spans);
    if (!decoder->tally)
        return 0;
    if (!decoder->by_track)
        return fl_tally_spans(decoder->tally, &spans, work->ids,
                              rank_of(decoder, entry, work->rank));
    if (work->rank != FL_UNKNOWN && (work->rank < 0 || work->rank >= RANKS_PER_TRACK - 1))
        return -EBADMSG;
    if (decoder->tally->totals.count > MOST_IN_SUMMARY)
        return -E2BIG;
    return fl_tally_spans(decoder->tally, &spans, work->ids,
                          work->track * RANKS_PER_TRACK + fl_or(work->rank, -1) + 1);
}

static int64_t rank_in_summary(void *context, int64_t stored)
{
    const struct fl_span_decoder *decoder = context;
    if (stored < 0)
        return FL_UNKNOWN;
    int64_t rank = stored % RANKS_PER_TRACK - 1;
    return rank_of(decoder, fl_catalog_find(decoder->catalog, (uint32_t)(stored / RANKS_PER_TRACK)),
                   rank < 0 ? FL_UNKNOWN : rank);
}

int fl_decode_summed_spans(struct fl_span_decoder *decoder, struct fl_cursor in)
{
    return fl_totals_apply_ranked(decoder->tally, in, decoder->shift, rank_in_summary, decoder);
}

static int64_t track_in_summary(void *catalog, int64_t stored)
{
    const struct fl_entry *entry =
        stored < 0 ? NULL : fl_catalog_find(catalog, (uint32_t)(stored / RANKS_PER_TRACK));
    return entry ? (int64_t)entry->track.index : FL_UNKNOWN;
}

int fl_decode_summed_tracks(struct fl_span_decoder *decoder, struct fl_cursor in)
{
    return fl_totals_apply_ranked(decoder->tally, in, decoder->shift, track_in_summary,
                                  decoder->catalog);
}

static void get_values(struct fl_cursor *in, uint64_t *values, size_t count)
{
    const uint8_t *at = (const uint8_t *)in->at, *end = at + in->left;
    for (size_t done = 0; done < count;) {
        uint64_t word = UINT64_MAX;
        if (count - done >= GROUP && end - at >= 2 * GROUP)
            memcpy(&word, at, sizeof word);
        size_t before = done;
        if (!(word & UINT64_C(0x8080808080808080))) {
#pragma GCC unroll 8
            for (size_t i = 0; i < GROUP; i++)
                values[done++] = *at++;
        } else if (word != UINT64_MAX) {
            /* Without a branch between one byte and two, as in the encoder. */
            for (size_t i = 0; i < GROUP && !(at[0] & at[1] & 0x80); i++) {
                unsigned wide = at[0] >> 7;
                values[done++] = (at[0] & 0x7fU) | (at[1] & -wide) << 7;
                at += 1 + wide;
            }
        }
        if (done - before < GROUP) {
            *in = (struct fl_cursor){ (const char *)at, (size_t)(end - at), in->failed };
            values[done++] = fl_get_unsigned(in);
            at = end - in->left;
        }
    }
    *in = (struct fl_cursor){ (const char *)at, (size_t)(end - at), in->failed };
}

static bool get_piece(struct fl_span_work *work, size_t count)
{
    uint64_t numbers[PIECE_SPANS];
    get_values(&work->planes[FL_PLANE_SCOPES], numbers, count);
    get_values(&work->planes[FL_PLANE_LEADS], work->leads, count);
    get_values(&work->planes[FL_PLANE_TRAILS], work->trails, count);
    for (size_t i = 0; i < count; i++) {
        uint32_t place = work->places[numbers[i] % FL_MAX_STREAM_SCOPES];
        if (place >= work->scope_count || work->numbers[place] != numbers[i])
            return false;
        work->spans[i].scope = place;
    }
    return true;
}

/* What few spans have. It is left in the span's `flags` and `stage_self`. */
static int get_more(struct fl_span_decoder *decoder, size_t at)
{
    struct fl_span_work *work = decoder->work;
    struct fl_cursor *details = &work->planes[FL_PLANE_DETAILS];
    uint64_t more = fl_get_unsigned(details);
    int result = 0;
    if (more & FL_MORE_TRACK || work->attr_count > PIECE_ATTRS - FL_MAX_ATTRS)
        result = deliver(decoder, at);
    if (more & FL_MORE_TRACK) {
        work->track = fl_get_at_most(details, UINT32_MAX);
        work->rank = fl_get_optional(details);
        work->nesting.count = work->depth = 0;
    }
    work->spans[at].flags = (uint16_t)(more >> FL_MORE_FLAGS_SHIFT << FL_TAG_FLAG_BITS);
    work->spans[at].stage_self = more & FL_MORE_STAGE_SELF ? fl_get_signed(details) : 0;
    if (!(more & FL_MORE_ATTRS) || result)
        return result;
    struct fl_attrs attrs = fl_get_span_attrs(&work->planes[FL_PLANE_ATTRS],
                                              work->attrs + work->attr_count, decoder->shift);
    work->attr_count += attrs.count;
    if (attrs.count)
        work->noted[work->noted_count++] = (struct fl_span_attrs){ at - work->delivered, attrs };
    return 0;
}

/* `span` has its depth and flags. Sums wrap around, and the result is checked afterwards. */
static inline void get_times(struct fl_span_work *work, unsigned tag, size_t at,
                             struct fl_span *span)
{
    bool nested = !(span->flags & FL_SPAN_FREE);
    struct fl_sibling_run inner = { 0 };
    if (nested)
        inner = fl_nesting_take(&work->nesting, span->depth);
    uint64_t lead = work->leads[at], trail = work->trails[at];
    uint64_t begin = inner.depth ? inner.begin - lead : work->end + lead;
    uint64_t end = (inner.depth ? work->end : begin) + trail;
    if (__builtin_expect(tag & FL_TAG_LOOSE, 0)) {
        end = work->end + fl_unzigzag(lead);
        begin = end - trail;
    }
    if (tag & FL_TAG_SELF)
        inner.covered += (uint64_t)fl_get_signed(&work->planes[FL_PLANE_DETAILS]);
    work->end = end;
    span->begin = (int64_t)begin;
    span->duration = (int64_t)(end - begin);
    span->self = (int64_t)(end - begin - inner.covered);
    span->stage_self = (int64_t)((uint64_t)span->self + (uint64_t)span->stage_self);
    if (nested)
        fl_nesting_add(&work->nesting, span);
}

/* A shortcut for the spans from `at` on that are plain siblings of the one before. Returns the
 * place of the first that is not. */
static inline size_t get_siblings(struct fl_span_work *work, struct fl_cursor tags, size_t at,
                                  int64_t shift)
{
    uint64_t end = work->end, covered = 0;
    uint16_t depth = (uint16_t)work->depth;
    for (; at < tags.left && fl_tag_plain((uint8_t)tags.at[at]); at++) {
        uint64_t lead = work->leads[at], duration = work->trails[at];
        if ((lead | duration) > FL_MAX_TIME || (int64_t)(end + lead + duration) > FL_MAX_TIME)
            break;
        struct fl_span *span = &work->spans[at];
        span->begin = (int64_t)(end + lead) + shift;
        span->duration = span->self = span->stage_self = (int64_t)duration;
        span->depth = depth;
        span->flags = (uint8_t)tags.at[at] >> FL_TAG_FLAGS_SHIFT;
        end += lead + duration;
        covered += duration;
    }
    work->end = end;
    work->nesting.runs[work->nesting.count - 1].covered += covered;
    return at;
}

static int decode_piece(struct fl_span_decoder *decoder, struct fl_cursor tags)
{
    struct fl_span_work *work = decoder->work;
    work->delivered = work->noted_count = work->attr_count = 0;
    if (!get_piece(work, tags.left))
        return -EBADMSG;
    for (size_t i = 0; i < tags.left;) {
        unsigned tag = (uint8_t)tags.at[i], move = tag & FL_TAG_DEPTH;
        struct fl_span span = { .scope = work->spans[i].scope };
        if (__builtin_expect(tag & FL_TAG_MORE, 0)) {
            int result = get_more(decoder, i);
            if (result)
                return result;
            span.flags = work->spans[i].flags;
            span.stage_self = work->spans[i].stage_self;
        }
        work->depth += move == FL_TAG_DEPTH
                           ? (uint64_t)fl_get_signed(&work->planes[FL_PLANE_DETAILS])
                           : (uint64_t)move - 1;
        span.depth = (uint16_t)work->depth;
        span.flags |= tag >> FL_TAG_FLAGS_SHIFT & FL_TAG_FLAGS;
        get_times(work, tag, i, &span);
        if (!fl_span_sound(&span))
            return -EBADMSG;
        span.begin += decoder->shift;
        work->spans[i++] = span;
        if (fl_tag_plain(tag))
            i = get_siblings(work, tags, i, decoder->shift);
    }
    return deliver(decoder, tags.left);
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
    work->nesting.count = 0;
    work->end = (uint64_t)fl_get_signed(&in);
    int result = get_scopes(decoder, &in);
    for (size_t i = 0; i < FL_PLANES; i++)
        work->planes[i] = fl_get_bytes(&in, fl_get_at_most(&in, FL_MAX_PAYLOAD));
    for (struct fl_cursor *tags = &work->planes[FL_PLANE_TAGS]; tags->left && !result;)
        result = decode_piece(decoder,
                              fl_get_bytes(tags, (size_t)fl_min(PIECE_SPANS, (int64_t)tags->left)));
    for (size_t i = 0; i < FL_PLANES && !result; i++)
        result = in.failed || work->planes[i].left ? -EBADMSG : 0;
    return result;
}
