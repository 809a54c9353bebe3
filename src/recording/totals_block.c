#include "recording/totals_block.h"

#include <errno.h>
#include <stdlib.h>

#include "recording/block.h"

enum {
    SPLIT_SIZE = 128 << 10,
    COARSENESS_STEP = 2,
    COARSEST = 4,
};

static int64_t get_amount(struct fl_cursor *in)
{
    uint64_t value = fl_get_unsigned(in);
    return value < INT64_MAX ? (int64_t)value : INT64_MAX;
}

static void put_total(struct fl_buffer *out, const struct fl_total *total, unsigned coarseness)
{
    fl_put_scope(out, &total->scope);
    const int64_t optional[] = { total->rank, total->retained, total->peak, total->gpu_retained,
                                 total->gpu_peak };
    for (size_t i = 0; i < FL_COUNT(optional); i++)
        fl_put_optional(out, optional[i]);
    const int64_t amounts[] = { total->count,       total->sum,         total->total,
                                total->stage_total, total->self,        total->stage_self,
                                total->min,         total->max,         total->measured,
                                total->error_count, total->gpu_measured };
    for (size_t i = 0; i < FL_COUNT(amounts); i++)
        fl_put_unsigned(out, (uint64_t)amounts[i]);
    fl_put_signed(out, total->first);
    fl_put_signed(out, total->last);
    fl_put_histogram(out, &total->durations, coarseness);
    fl_put_unsigned(out, total->error_kinds);
    for (size_t i = 0; i < total->error_kinds; i++) {
        fl_put_text(out, total->errors[i].text);
        fl_put_unsigned(out, (uint64_t)total->errors[i].count);
    }
    fl_put_unsigned(out, total->latest_error);
    fl_put_attrs(out, total->metadata);
}

static int get_texts(struct fl_cursor *in, struct fl_total *total, int64_t shift)
{
    int result = 0;
    for (size_t kinds = fl_get_at_most(in, FL_KEPT_ERRORS); kinds && !result; kinds--) {
        const char *text = fl_get_text(in);
        result = fl_total_keep_error(total, text, get_amount(in));
    }
    total->latest_error = fl_get_at_most(in, total->error_kinds ? total->error_kinds - 1 : 0);
    struct fl_attr items[FL_MAX_ATTRS];
    struct fl_attrs metadata = fl_get_attrs(in, items, shift);
    for (size_t i = 0; i < metadata.count && !result; i++)
        result = fl_total_keep_metadata(total, items[i], true);
    return result;
}

static int get_total(struct fl_cursor *in, struct fl_total *total, int64_t shift)
{
    struct fl_scope scope = fl_get_scope(in);
    if (fl_total_init(total, &scope, FL_UNKNOWN))
        return -ENOMEM;
    int64_t *optional[] = { &total->rank, &total->retained, &total->peak, &total->gpu_retained,
                            &total->gpu_peak };
    for (size_t i = 0; i < FL_COUNT(optional); i++)
        *optional[i] = fl_get_optional(in);
    int64_t *amounts[] = { &total->count,       &total->sum,         &total->total,
                           &total->stage_total, &total->self,        &total->stage_self,
                           &total->min,         &total->max,         &total->measured,
                           &total->error_count, &total->gpu_measured };
    for (size_t i = 0; i < FL_COUNT(amounts); i++)
        *amounts[i] = get_amount(in);
    total->first = fl_clamp_time(fl_get_signed(in)) + shift;
    total->last = fl_clamp_time(fl_get_signed(in)) + shift;
    if (!fl_get_histogram(in, &total->durations) || get_texts(in, total, shift))
        return -ENOMEM;
    bool sound = total->count && total->min <= total->max && total->first <= total->last;
    return sound && !in->failed ? 0 : -EBADMSG;
}

int fl_totals_apply(struct fl_tally *tally, struct fl_cursor in, int64_t shift)
{
    return fl_totals_apply_ranked(tally, in, shift, NULL, NULL);
}

int fl_totals_apply_ranked(struct fl_tally *tally, struct fl_cursor in, int64_t shift,
                           int64_t (*rank)(void *context, int64_t stored), void *context)
{
    int result = 0;
    while (in.left && !result) {
        struct fl_total total;
        result = get_total(&in, &total, shift);
        if (!result && rank)
            total.rank = rank(context, total.rank);
        if (!result)
            result = fl_tally_merge(tally, &total);
        fl_total_free(&total);
    }
    return result;
}

struct drafter {
    struct fl_buffer *out;
    size_t origin, start; /* of all its blocks, and of the open one */
    struct fl_block block;
    int64_t budget;
    unsigned coarseness;
};

static void close_block(struct drafter *drafter)
{
    if (drafter->block.events)
        fl_draft_end(drafter->out, drafter->start, drafter->block);
    drafter->block = fl_block_of(FL_BLOCK_TOTALS);
}

static void draft_total(struct drafter *drafter, const struct fl_total *total)
{
    if (!total->count)
        return;
    if (!drafter->block.events)
        drafter->start = fl_draft_begin(drafter->out);
    put_total(drafter->out, total, drafter->coarseness);
    fl_block_add_events(&drafter->block, 2 * (uint64_t)total->count);
    fl_block_cover(&drafter->block, total->last, total->last);
    if (drafter->out->len - drafter->start >= SPLIT_SIZE)
        close_block(drafter);
}

static bool fits(const struct drafter *drafter)
{
    return drafter->out->failed ||
           (int64_t)(drafter->out->len - drafter->origin) <= drafter->budget;
}

static void start_over(struct drafter *drafter)
{
    drafter->out->len = drafter->origin;
    drafter->block = fl_block_of(FL_BLOCK_TOTALS);
}

static bool draft_all(struct drafter *drafter, const struct fl_totals *totals)
{
    start_over(drafter);
    for (size_t i = 0; i < totals->count && fits(drafter); i++)
        draft_total(drafter, totals->items[i]);
    close_block(drafter);
    return fits(drafter);
}

/* A scope stays or goes on all ranks together, so that they can still be compared. */
struct candidate {
    uint32_t scope;
    int64_t time, bytes;
};

static int by_time(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    if (a->time != b->time)
        return a->time > b->time ? -1 : 1;
    return (a->scope > b->scope) - (a->scope < b->scope);
}

static void weigh(const struct fl_tally *tally, struct candidate *candidates)
{
    struct fl_buffer bytes = { 0 };
    for (uint32_t id = 0; id < tally->scopes.count; id++)
        candidates[id].scope = id;
    for (size_t i = 0; i < tally->totals.count; i++) {
        struct candidate *candidate = &candidates[fl_tally_scope_at(tally, i)];
        fl_buffer_clear(&bytes);
        put_total(&bytes, tally->totals.items[i], COARSEST);
        candidate->bytes += (int64_t)bytes.len;
        candidate->time = fl_saturated_sum(candidate->time, tally->totals.items[i]->total);
    }
    fl_buffer_free(&bytes);
    qsort(candidates, tally->scopes.count, sizeof *candidates, by_time);
}

static bool draft_kept(struct drafter *drafter, const struct fl_tally *tally, const bool *kept,
                       bool by_rank)
{
    struct fl_tally others = { 0 };
    start_over(drafter);
    for (size_t i = 0; i < tally->totals.count; i++) {
        struct fl_total total = *tally->totals.items[i];
        if (kept[fl_tally_scope_at(tally, i)]) {
            draft_total(drafter, &total);
            continue;
        }
        total.scope = fl_other_scopes;
        total.rank = by_rank ? total.rank : FL_UNKNOWN;
        total.error_kinds = total.metadata.count = 0;
        drafter->out->failed |= fl_tally_merge(&others, &total) != 0;
    }
    for (size_t i = 0; i < others.totals.count; i++)
        draft_total(drafter, others.totals.items[i]);
    close_block(drafter);
    fl_tally_free(&others);
    return fits(drafter);
}

static void draft_costliest(struct drafter *drafter, const struct fl_tally *tally)
{
    size_t count = tally->scopes.count;
    struct candidate *candidates = calloc(count + 1, sizeof *candidates);
    bool *kept = calloc(count + 1, sizeof *kept), done = !candidates || !kept;
    if (done)
        drafter->out->failed = true;
    else
        weigh(tally, candidates);
    /* The others need room too, and more of it the more ranks there are. */
    for (int64_t eighths = 7; !done && eighths >= 0; eighths--) {
        int64_t room = drafter->budget / 8 * eighths;
        for (size_t i = 0; i < count; i++) {
            kept[candidates[i].scope] = candidates[i].bytes <= room;
            room -= candidates[i].bytes <= room ? candidates[i].bytes : 0;
        }
        done = draft_kept(drafter, tally, kept, true);
    }
    if (!done)
        draft_kept(drafter, tally, kept, false);
    free(candidates);
    free(kept);
}

void fl_totals_draft(const struct fl_tally *tally, int64_t budget, struct fl_buffer *drafts)
{
    struct drafter drafter = { .out = drafts, .origin = drafts->len, .budget = budget };
    while (!draft_all(&drafter, &tally->totals)) {
        if (drafter.coarseness == COARSEST) {
            draft_costliest(&drafter, tally);
            return;
        }
        drafter.coarseness += COARSENESS_STEP;
    }
}
