#include "recording/tally.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    CACHED_TOTALS = 32 /* about as many as stay near the CPU */
};

struct __attribute__((packed)) pair {
    uint32_t scope;
    int64_t rank;
};

void fl_tally_free(struct fl_tally *tally)
{
    fl_totals_free(&tally->totals);
    fl_dictionary_free(&tally->scopes);
    fl_dictionary_free(&tally->pairs);
    free((void *)tally->recent);
    *tally = (struct fl_tally){ 0 };
}

uint32_t fl_tally_scope(struct fl_tally *tally, const struct fl_scope *scope)
{
    struct fl_dictionary *scopes = &tally->scopes;
    if (!FL_RESERVE(tally->recent, tally->recent_capacity, scopes->count + 1))
        return FL_NO_ID;
    tally->recent[scopes->count] = NULL;
    bool full = scopes->count >= FL_MAX_TOTALS || scopes->bytes.len >= FL_MAX_TOTALS_TEXT;
    uint32_t id = fl_dictionary_scope(scopes, scope, !full);
    return id == FL_NO_ID && full ? fl_dictionary_scope(scopes, &fl_other_scopes, true) : id;
}

static struct fl_total *add_total(struct fl_tally *tally, struct pair pair)
{
    struct fl_totals *totals = &tally->totals;
    struct fl_total *total = FL_RESERVE(totals->items, totals->capacity, totals->count + 1)
                                 ? malloc(sizeof *total)
                                 : NULL;
    if (!total)
        return NULL;
    struct fl_cursor stored = fl_dictionary_entry(&tally->scopes, pair.scope);
    struct fl_scope scope = fl_get_scope(&stored);
    if (fl_total_init(total, &scope, pair.rank) ||
        fl_dictionary_id(&tally->pairs, &pair, sizeof pair, true) == FL_NO_ID) {
        fl_total_free(total);
        free(total);
        return NULL;
    }
    return totals->items[totals->count++] = total;
}

static struct fl_total *look_up(struct fl_tally *tally, struct pair pair)
{
    uint32_t index = fl_dictionary_id(&tally->pairs, &pair, sizeof pair, false);
    if (index == FL_NO_ID && tally->totals.count >= FL_MAX_TOTALS) {
        pair = (struct pair){ fl_tally_scope(tally, &fl_other_scopes), FL_UNKNOWN };
        index = fl_dictionary_id(&tally->pairs, &pair, sizeof pair, false);
    }
    if (index != FL_NO_ID)
        return tally->totals.items[index];
    return pair.scope == FL_NO_ID ? NULL : add_total(tally, pair);
}

static inline struct fl_total *find(struct fl_tally *tally, uint32_t scope, int64_t rank)
{
    struct fl_total *total = tally->recent[scope];
    if (total && total->rank == rank)
        return total;
    total = look_up(tally, (struct pair){ scope, rank }); /* which may move `recent` */
    return tally->recent[scope] = total;
}

uint32_t fl_tally_scope_at(const struct fl_tally *tally, size_t index)
{
    struct pair pair;
    memcpy(&pair, fl_dictionary_entry(&tally->pairs, (uint32_t)index).at, sizeof pair);
    return pair.scope;
}

/* Lets the waits for memory overlap. */
static void expect(const struct fl_tally *tally, const struct fl_spans *spans, const uint32_t *ids)
{
    for (size_t i = 0; i < spans->count; i++) {
        const struct fl_total *total = tally->recent[ids[spans->items[i].scope]];
        if (total) {
            __builtin_prefetch(&total->rank);
            __builtin_prefetch(&total->stage_self);
            __builtin_prefetch(&total->durations.capacity);
        }
    }
    for (size_t i = 0; i < spans->count; i++) {
        const struct fl_total *total = tally->recent[ids[spans->items[i].scope]];
        if (total)
            fl_histogram_expect(&total->durations, spans->items[i].duration);
    }
    __asm__ volatile(""); /* or GCC takes this function for one without effect, and drops it */
}

int fl_tally_spans(struct fl_tally *tally, const struct fl_spans *spans, const uint32_t *ids,
                   int64_t rank)
{
    if (tally->totals.count > CACHED_TOTALS)
        expect(tally, spans, ids);
    for (size_t i = 0; i < spans->count; i++) {
        struct fl_total *total = find(tally, ids[spans->items[i].scope], rank);
        if (!total || fl_total_add(total, &spans->items[i]))
            return -ENOMEM;
    }
    for (size_t i = 0; i < spans->attrs_count; i++) {
        const struct fl_span *span = &spans->items[spans->attrs[i].span];
        struct fl_total *total = find(tally, ids[span->scope], rank);
        if (!total || fl_total_add_attrs(total, span, spans->attrs[i].attrs))
            return -ENOMEM;
    }
    return 0;
}

int fl_tally_merge(struct fl_tally *tally, const struct fl_total *from)
{
    uint32_t scope = fl_tally_scope(tally, &from->scope);
    struct fl_total *total = scope == FL_NO_ID ? NULL : find(tally, scope, from->rank);
    return total ? fl_total_merge(total, from) : -ENOMEM;
}

uint64_t fl_tally_events(const struct fl_tally *tally)
{
    int64_t spans = 0;
    for (size_t i = 0; i < tally->totals.count; i++)
        spans = fl_saturated_sum(spans, tally->totals.items[i]->count);
    return 2 * (uint64_t)spans;
}
