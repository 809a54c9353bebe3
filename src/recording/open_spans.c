#include "recording/open_spans.h"

#include <errno.h>
#include <stdlib.h>

#include "base/array.h"

static uint64_t fingerprint(const struct fl_span *spans, size_t count)
{
    uint64_t hash = count;
    for (size_t i = 0; i < count; i++) {
        hash = fl_hash_step(hash, (uint64_t)spans[i].begin);
        hash = fl_hash_step(hash, (uint64_t)spans[i].scope << 32 | (uint32_t)spans[i].depth << 16 |
                                      spans[i].flags);
    }
    return hash;
}

/* Stores `kept` of the spans: half from the start, and half from the end. */
static void put_spans(struct fl_buffer *out, const struct fl_dictionary *scopes,
                      const struct fl_span *spans, size_t count, size_t kept)
{
    struct fl_dictionary seen = { 0 };
    int64_t begin = 0;
    fl_buffer_clear(out);
    fl_put_unsigned(out, kept);
    for (size_t i = 0; i < kept && !out->failed; i++) {
        const struct fl_span *span = &spans[i < kept / 2 ? i : count - kept + i];
        uint32_t id = span->scope < scopes->count ? span->scope : 0;
        size_t known = seen.count;
        uint32_t number = fl_dictionary_id(&seen, &id, sizeof id, true);
        out->failed |= number == FL_NO_ID;
        fl_put_unsigned(out, number);
        struct fl_cursor scope = fl_dictionary_entry(scopes, id);
        fl_buffer_append(out, scope.at, number == known ? scope.left : 0);
        fl_put_signed(out, fl_clamp_time(span->begin) - begin);
        begin = fl_clamp_time(span->begin);
        fl_put_unsigned(out, span->depth);
        fl_put_unsigned(out, span->flags);
    }
    fl_dictionary_free(&seen);
}

static int replace(struct fl_catalog *catalog, struct fl_entry *entry, struct fl_buffer stored)
{
    if (stored.failed) {
        fl_buffer_free(&stored);
        return -ENOMEM;
    }
    fl_buffer_free(&entry->open);
    entry->open = stored;
    entry->open_stamp = catalog->stamp;
    return 0;
}

int fl_open_spans_set(struct fl_catalog *catalog, struct fl_entry *entry,
                      const struct fl_dictionary *scopes, const struct fl_span *spans, size_t count,
                      size_t limit)
{
    uint64_t hash = fingerprint(spans, count);
    if (hash == entry->open_hash)
        return 0;
    struct fl_buffer stored = { 0 };
    size_t kept = count < FL_MAX_OPEN_SPANS ? count : FL_MAX_OPEN_SPANS;
    put_spans(&stored, scopes, spans, count, kept);
    while (stored.len > limit && kept > 1) {
        kept = (size_t)fl_max(1, (int64_t)(kept * limit / stored.len * 7 / 8));
        fl_buffer_free(&stored);
        put_spans(&stored, scopes, spans, count, kept);
    }
    int result = replace(catalog, entry, stored);
    if (!result)
        entry->open_hash = hash;
    return result;
}

/* *spans is to be freed whatever the result. */
static int get_spans(struct fl_cursor in, int64_t shift, struct fl_open_span **spans, size_t *count)
{
    *count = fl_get_at_most(&in, (uint32_t)fl_min(FL_MAX_OPEN_SPANS, (int64_t)in.left));
    *spans = calloc(*count + 1, sizeof **spans);
    struct fl_scope *scopes = calloc(*count + 1, sizeof *scopes);
    int result = *spans && scopes ? 0 : -ENOMEM;
    uint32_t known = 0;
    uint64_t begin = 0;
    for (size_t i = 0; i < *count && !result; i++) {
        struct fl_open_span *span = &(*spans)[i];
        uint32_t number = fl_get_at_most(&in, known);
        if (number == known)
            scopes[known++] = fl_get_scope(&in);
        span->scope = scopes[number];
        begin += (uint64_t)fl_get_signed(&in);
        span->begin = fl_clamp_time((int64_t)begin) + shift;
        span->depth = (uint16_t)fl_get_at_most(&in, UINT16_MAX);
        span->flags = (uint16_t)fl_get_at_most(&in, UINT16_MAX);
    }
    free(scopes);
    return !result && in.failed ? -EBADMSG : result;
}

int fl_open_spans_apply(struct fl_catalog *catalog, struct fl_entry *entry, struct fl_cursor in)
{
    struct fl_open_span *spans;
    size_t count;
    int result = get_spans(in, 0, &spans, &count);
    free(spans);
    if (result)
        return result;
    struct fl_buffer stored = { 0 };
    fl_buffer_append(&stored, in.at, count ? in.left : 0);
    return replace(catalog, entry, stored);
}

int fl_open_spans_unpack(struct fl_entry *entry, int64_t shift)
{
    if (!entry->open.len)
        return 0;
    struct fl_open_span *spans;
    int result = get_spans(fl_cursor_over(&entry->open), shift, &spans, &entry->track.open_count);
    entry->track.open = spans;
    return result;
}
