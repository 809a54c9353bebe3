#include "recording/span_encoder.h"

#include <stdlib.h>

#include "base/array.h"
#include "recording/span_attrs.h"

enum {
    SLICE = 256,           /* spans for which room is made at once */
    ROOMY_SPAN_BYTES = 16, /* few take more */
    BLOCK_BYTES = 256 << 10,
    BYTES_PER_SCOPE_BYTE = 2, /* blocks grow until their scopes are a small part once compressed */
    KEPT_PLANE_BYTES = 2 * BLOCK_BYTES,
    MAX_SCOPE_BYTES = 32 << 20,
};

static const size_t most_bytes[FL_PLANES] = {
    [FL_PLANE_TAGS] = 1,
    [FL_PLANE_SCOPES] = 3,
    [FL_PLANE_LEADS] = FL_VARINT_MAX,
    [FL_PLANE_TRAILS] = FL_VARINT_MAX,
    [FL_PLANE_DETAILS] = 6 * FL_VARINT_MAX,
};

void fl_span_encoder_free(struct fl_span_encoder *encoder)
{
    fl_dictionary_free(&encoder->scopes);
    for (size_t i = 0; i < FL_PLANES; i++)
        fl_buffer_free(&encoder->planes[i]);
    free(encoder->uses);
    free(encoder->all.scopes);
    free(encoder->unsent.scopes);
}

static uint32_t intern(struct fl_span_encoder *encoder, const struct fl_scope *scope)
{
    size_t count = encoder->scopes.count;
    bool room = count < FL_MAX_STREAM_SCOPES && encoder->scopes.bytes.len < MAX_SCOPE_BYTES &&
                FL_RESERVE(encoder->uses, encoder->use_capacity, count + 1);
    if (room)
        encoder->uses[count] = (struct fl_scope_use){ 0 };
    return fl_dictionary_scope(&encoder->scopes, scope, room);
}

uint32_t fl_span_encoder_scope(struct fl_span_encoder *encoder, const struct fl_scope *scope)
{
    if (!encoder->scopes.count && intern(encoder, &fl_other_scopes) == FL_NO_ID)
        return FL_NO_ID;
    uint32_t id = intern(encoder, scope);
    return id == FL_NO_ID ? 0 : id;
}

static const struct fl_span *repair(const struct fl_span *span, size_t scope_count,
                                    struct fl_span *spare)
{
    *spare = *span;
    spare->begin = fl_clamp_time(span->begin);
    spare->duration = fl_min(fl_max(span->duration, 0), FL_MAX_TIME - spare->begin);
    spare->self = fl_min(fl_max(span->self, 0), spare->duration);
    spare->stage_self = fl_min(fl_max(span->stage_self, 0), spare->duration);
    spare->scope = span->scope < scope_count ? span->scope : 0;
    return spare;
}

static inline const struct fl_span *check(const struct fl_span *span, size_t scope_count,
                                          struct fl_span *spare)
{
    bool sound = fl_span_sound(span) && span->scope < scope_count;
    return __builtin_expect(sound, 1) ? span : repair(span, scope_count, spare);
}

const struct fl_span *fl_span_encoder_check(const struct fl_span_encoder *encoder,
                                            const struct fl_span *span, struct fl_span *spare)
{
    return check(span, encoder->scopes.count, spare);
}

static size_t plane_bytes(const struct fl_span_encoder *encoder)
{
    size_t bytes = 0;
    for (size_t i = 0; i < FL_PLANES; i++)
        bytes += encoder->planes[i].len;
    return bytes;
}

bool fl_span_encoder_full(const struct fl_span_encoder *encoder, size_t limit)
{
    size_t bytes = plane_bytes(encoder);
    return bytes + encoder->scope_bytes >= limit ||
           (bytes >= BLOCK_BYTES && bytes >= encoder->scope_bytes * BYTES_PER_SCOPE_BYTE);
}

/* Notes a scope that the unsent spans have not used yet. */
static void use_scope(struct fl_span_encoder *encoder, uint32_t id)
{
    struct fl_scope_use *use = &encoder->uses[id];
    if (use->stretch <= encoder->batch_began) {
        use->number = (uint32_t)encoder->all.scope_count;
        encoder->all.scopes[encoder->all.scope_count++] = id;
        encoder->scope_bytes += fl_dictionary_entry(&encoder->scopes, id).left + 1;
    }
    use->stretch = encoder->stretches + 1;
    encoder->unsent.scopes[encoder->unsent.scope_count++] = id;
}

/* Most values take one or two bytes, and which is hard to predict: so that is no branch. */
static inline char *put(char *to, uint64_t value)
{
    if (__builtin_expect(value >= 1 << 14, 0))
        return to + fl_store_varint(to, value);
    unsigned wide = value >= 0x80;
    to[0] = (char)(value | wide << 7);
    to[1] = (char)(value >> 7);
    return to + 1 + wide;
}

/* The encoder's busiest state, where the compiler can see that no byte stored changes it. */
struct pen {
    char *tags, *scopes, *leads, *trails, *details;
    int64_t end;
    uint16_t depth;
};

static inline unsigned put_times(struct pen *pen, struct fl_nesting *nesting,
                                 const struct fl_span *span)
{
    struct fl_sibling_run inner = { 0 };
    if (!(span->flags & FL_SPAN_FREE)) {
        inner = fl_nesting_take(nesting, span->depth);
        fl_nesting_add(nesting, span);
    }
    int64_t end = span->begin + span->duration, step = end - pen->end;
    int64_t lead = inner.depth ? (int64_t)inner.begin - span->begin : span->begin - pen->end;
    int64_t trail = inner.depth ? step : span->duration;
    uint64_t surprise = (uint64_t)(span->duration - span->self) - inner.covered;
    unsigned tag = 0;
    if ((lead | trail) < 0) {
        tag = FL_TAG_LOOSE;
        lead = (int64_t)fl_zigzag((uint64_t)step);
        trail = span->duration;
    }
    pen->end = end;
    pen->leads = put(pen->leads, (uint64_t)lead);
    pen->trails = put(pen->trails, (uint64_t)trail);
    if (!surprise)
        return tag;
    pen->details = put(pen->details, fl_zigzag(surprise));
    return tag | FL_TAG_SELF;
}

static inline void put_span(struct pen *pen, struct fl_span_encoder *encoder,
                            const struct fl_span *span, unsigned more)
{
    unsigned tag = (span->flags & FL_TAG_FLAGS) << FL_TAG_FLAGS_SHIFT;
    more |= (unsigned)span->flags >> FL_TAG_FLAG_BITS << FL_MORE_FLAGS_SHIFT;
    more |= span->stage_self != span->self ? FL_MORE_STAGE_SELF : 0;
    if (more) {
        tag |= FL_TAG_MORE;
        pen->details = put(pen->details, more);
        if (more & FL_MORE_TRACK) {
            pen->details = put(pen->details, encoder->track);
            pen->details = put(pen->details, fl_zigzag((uint64_t)encoder->rank) + 1);
        }
        if (more & FL_MORE_STAGE_SELF)
            pen->details = put(pen->details, fl_zigzag((uint64_t)(span->stage_self - span->self)));
    }
    int64_t move = span->depth - pen->depth;
    pen->depth = span->depth;
    if (move >= -1 && move <= 1) {
        tag |= (unsigned)(move + 1);
    } else {
        tag |= FL_TAG_DEPTH;
        pen->details = put(pen->details, fl_zigzag((uint64_t)move));
    }
    tag |= put_times(pen, &encoder->nesting, span);
    *pen->tags++ = (char)tag;
}

/* A shortcut for the plain siblings of a plain span, as in a loop. Returns how many it took. */
static inline size_t put_siblings(struct pen *pen, struct fl_span_encoder *encoder,
                                  const struct fl_span *spans, size_t count)
{
    const struct fl_scope_use *uses = encoder->uses;
    const uint64_t scope_count = encoder->scopes.count, stretches = encoder->stretches;
    uint64_t covered = 0;
    const struct fl_span *span = spans;
    for (; span < spans + count; span++) {
        uint64_t lead = (uint64_t)span->begin - (uint64_t)pen->end,
                 trail = (uint64_t)span->duration;
        if ((lead | trail) > FL_MAX_TIME || span->begin + span->duration > FL_MAX_TIME ||
            span->self != span->duration || span->stage_self != span->duration ||
            span->depth != pen->depth || span->flags >= FL_SPAN_FREE ||
            span->scope >= scope_count || uses[span->scope].stretch <= stretches)
            break;
        pen->end = span->begin + span->duration;
        pen->scopes = put(pen->scopes, uses[span->scope].number);
        pen->leads = put(pen->leads, lead);
        pen->trails = put(pen->trails, trail);
        *pen->tags++ = (char)(span->flags << FL_TAG_FLAGS_SHIFT | FL_TAG_SAME_DEPTH);
        covered += trail;
    }
    encoder->nesting.runs[encoder->nesting.count - 1].covered += covered;
    return (size_t)(span - spans);
}

static bool make_room(struct fl_span_encoder *encoder, size_t count, struct fl_attrs attrs,
                      char *room[static FL_PLANES])
{
    struct fl_span_stretch *all = &encoder->all, *unsent = &encoder->unsent;
    bool made = FL_RESERVE(all->scopes, all->scope_capacity, all->scope_count + count) &&
                FL_RESERVE(unsent->scopes, unsent->scope_capacity, unsent->scope_count + count);
    for (size_t i = 0; made && i < FL_PLANE_ATTRS; i++) {
        room[i] = fl_buffer_room(&encoder->planes[i], count * most_bytes[i]);
        encoder->planes[i].failed = false;
        made = room[i] != NULL;
    }
    if (!made || !attrs.count)
        return made;
    struct fl_buffer *plane = &encoder->planes[FL_PLANE_ATTRS];
    size_t len = plane->len;
    fl_put_span_attrs(plane, attrs);
    if (!plane->failed)
        return true;
    plane->len = len;
    plane->failed = false;
    return false;
}

static void cover(struct fl_span_stretch *stretch, size_t spans_before, int64_t first, int64_t last)
{
    bool empty = stretch->offsets[FL_PLANE_TAGS] == spans_before;
    stretch->first = empty ? first : fl_min(stretch->first, first);
    stretch->last = empty ? last : fl_max(stretch->last, last);
}

size_t fl_span_encoder_add(struct fl_span_encoder *encoder, uint32_t track, int64_t rank,
                           const struct fl_span *spans, size_t count, struct fl_attrs attrs,
                           size_t limit)
{
    char *room[FL_PLANES];
    count = (size_t)fl_min((int64_t)count, fl_min(SLICE, (int64_t)limit / ROOMY_SPAN_BYTES + 1));
    if (!encoder->scopes.count || !make_room(encoder, count, attrs, room))
        return 0;
    unsigned more = attrs.count ? FL_MORE_ATTRS : 0;
    if (track != encoder->track || rank != encoder->rank) {
        more |= FL_MORE_TRACK;
        encoder->track = track;
        encoder->rank = rank;
        encoder->depth = 0;
        encoder->nesting.count = 0;
    }
    struct pen pen = { room[FL_PLANE_TAGS],   room[FL_PLANE_SCOPES],  room[FL_PLANE_LEADS],
                       room[FL_PLANE_TRAILS], room[FL_PLANE_DETAILS], encoder->end,
                       encoder->depth };
    int64_t first = INT64_MAX, last = INT64_MIN;
    for (size_t i = 0; i < count; i++, more = 0) {
        struct fl_span spare, span = *check(&spans[i], encoder->scopes.count, &spare);
        const struct fl_scope_use *use = &encoder->uses[span.scope];
        if (use->stretch <= encoder->stretches) {
            use_scope(encoder, span.scope);
            count = encoder->scope_bytes < limit ? count : i + 1;
        }
        pen.scopes = put(pen.scopes, use->number);
        put_span(&pen, encoder, &span, more);
        first = fl_min(first, pen.end);
        if (fl_tag_plain((uint8_t)pen.tags[-1]))
            i += put_siblings(&pen, encoder, spans + i + 1, count - i - 1);
        last = fl_max(last, pen.end);
    }
    cover(&encoder->all, fl_span_encoder_count(encoder), first, last);
    cover(&encoder->unsent, fl_span_encoder_count(encoder), first, last);
    encoder->end = pen.end;
    encoder->depth = pen.depth;
    const char *ends[] = { pen.tags, pen.scopes, pen.leads, pen.trails, pen.details };
    for (size_t i = 0; i < FL_COUNT(ends); i++)
        fl_buffer_advance(&encoder->planes[i], (size_t)(ends[i] - room[i]));
    return count;
}

static void restart(const struct fl_span_encoder *encoder, struct fl_span_stretch *stretch)
{
    for (size_t i = 0; i < FL_PLANES; i++)
        stretch->offsets[i] = encoder->planes[i].len;
    stretch->start = encoder->end;
    stretch->scope_count = 0;
}

/* What follows must make sense without what was sent. */
static void end_stretch(struct fl_span_encoder *encoder)
{
    restart(encoder, &encoder->unsent);
    encoder->stretches++;
    encoder->track = 0;
}

static void put_scopes(const struct fl_span_encoder *encoder, const struct fl_span_stretch *stretch,
                       struct fl_buffer *out)
{
    int64_t expected = 0;
    fl_put_unsigned(out, stretch->scope_count);
    for (size_t i = 0; i < stretch->scope_count; i++) {
        int64_t number = encoder->uses[stretch->scopes[i]].number;
        struct fl_cursor scope = fl_dictionary_entry(&encoder->scopes, stretch->scopes[i]);
        fl_put_signed(out, number - expected);
        fl_buffer_append(out, scope.at, scope.left);
        expected = number + 1;
    }
}

void fl_span_encoder_draft(struct fl_span_encoder *encoder, enum fl_batch_part part,
                           struct fl_buffer *drafts)
{
    const struct fl_span_stretch *stretch = part == FL_BATCH_ALL ? &encoder->all : &encoder->unsent;
    size_t count = fl_span_encoder_count(encoder) - stretch->offsets[FL_PLANE_TAGS];
    if (!count)
        return;
    if (part == FL_BATCH_ALL) /* at once, so that the queue holds no slack */
        fl_buffer_room(drafts,
                       plane_bytes(encoder) + encoder->scope_bytes + 2 * FL_BLOCK_HEADER_SIZE);
    size_t start = fl_draft_begin(drafts);
    fl_put_signed(drafts, stretch->start);
    put_scopes(encoder, stretch, drafts);
    for (size_t i = 0; i < FL_PLANES; i++) {
        size_t len = encoder->planes[i].len - stretch->offsets[i];
        fl_put_unsigned(drafts, len);
        fl_buffer_append(drafts, fl_buffer_text(&encoder->planes[i]) + stretch->offsets[i], len);
    }
    struct fl_block block = fl_block_of(FL_BLOCK_SPANS);
    fl_block_add_events(&block, 2 * count);
    fl_block_cover(&block, stretch->first, stretch->last);
    fl_draft_end(drafts, start, block);
    end_stretch(encoder);
}

void fl_span_encoder_clear(struct fl_span_encoder *encoder)
{
    for (size_t i = 0; i < FL_PLANES; i++) {
        struct fl_buffer *plane = &encoder->planes[i];
        if (plane->capacity > KEPT_PLANE_BYTES && plane->len < plane->capacity / 4)
            fl_buffer_free(plane);
        fl_buffer_clear(plane);
    }
    end_stretch(encoder);
    restart(encoder, &encoder->all);
    encoder->batch_began = encoder->stretches;
    encoder->scope_bytes = 0;
}
