/* Totals of spans and work. One that is stored in their place cannot be cut: it counts only if all
 * of it is selected. */
#include <stdlib.h>

#include "recording/selection/selector.h"
#include "recording/totals_block.h"
#include "recording/work_decoder.h"

enum share {
    NONE,
    SOME, /* or perhaps some */
    ALL
};

static enum share in_window(const struct fl_selector *selector, int64_t first, int64_t last)
{
    if (first > selector->to || (last <= selector->from && first < selector->from))
        return NONE;
    return first >= selector->from && last <= selector->to ? ALL : SOME;
}

static enum share share_of_spans(const struct fl_pass *pass, const struct fl_total *total)
{
    struct fl_selector *selector = pass->selector;
    enum share share = in_window(selector, total->first, total->last);
    if (share == NONE)
        return NONE;
    bool merged = strcmp(total->scope.name, fl_other_scopes.name) == 0;
    if (selector->rank && pass->choice->some_processes &&
        !fl_sieve_passes_attr(selector->rank, FL_NUMBER("", total->rank)))
        return merged && total->rank == FL_UNKNOWN ? SOME : NONE;
    if (!fl_scope_passes(selector, &total->scope))
        return merged ? SOME : NONE;
    return pass->choice->some_tracks ? SOME : share;
}

/* False at the end. Damage is counted when all of the stream is scanned. */
static bool next_block(struct fl_selector *selector, const struct fl_stream *stream, uint8_t kind,
                       size_t *at, struct fl_cursor *payload)
{
    while (*at < stream->block_count) {
        const struct fl_stream_block *block = &stream->blocks[(*at)++];
        if (block->found.block.kind != kind)
            continue;
        int result = fl_block_file_load(&block->file->blocks, &selector->reader->loader,
                                        &block->found, payload);
        selector->failed |= result == -ENOMEM;
        if (!result)
            return true;
    }
    return false;
}

void fl_add_stored_totals(struct fl_selector *selector, size_t stream, struct fl_tally *tally)
{
    struct fl_pass pass = fl_pass_over(selector, stream, NULL);
    struct fl_cursor payload;
    for (size_t at = 0; next_block(selector, pass.stream, FL_BLOCK_TOTALS, &at, &payload);) {
        struct fl_tally stored = { 0 };
        selector->failed |= fl_totals_apply(&stored, payload, pass.stream->shift) == -ENOMEM;
        for (size_t i = 0; i < stored.totals.count; i++) {
            const struct fl_total *total = stored.totals.items[i];
            enum share share = share_of_spans(&pass, total);
            if (share == SOME)
                selector->unplaced_spans = fl_saturated_sum(selector->unplaced_spans, total->count);
            if (share == ALL && tally)
                selector->failed |= fl_tally_merge(tally, total) != 0;
        }
        fl_tally_free(&stored);
    }
}

static enum share share_of_work(const struct fl_pass *pass, const struct fl_work_total *total,
                                const char *name, const struct fl_scope *scope)
{
    struct fl_selector *selector = pass->selector;
    const struct fl_entry *entry = fl_catalog_find(&pass->stream->catalog, total->track);
    enum share share = in_window(selector, total->first, total->last);
    bool named = !(total->longest.flags & FL_WORK_ONLY_BY_SCOPE);
    bool scoped = !(total->longest.flags & FL_WORK_ONLY_BY_NAME);
    if (share == NONE || (entry && entry->choice->left_out) ||
        (named && !fl_sieve_passes(selector->kernel, name)) ||
        (scoped && !fl_scope_passes(selector, scope)))
        return NONE;
    bool unsure = selector->thread || (!named && selector->kernel) ||
                  (!scoped && (selector->scope || selector->stage)) ||
                  (!entry && (pass->choice->some_tracks || pass->choice->some_processes));
    return unsure ? SOME : share;
}

static bool add_work(struct fl_work_tally *tally, struct fl_work_total total, const char *name,
                     const struct fl_scope *scope)
{
    total.longest.name = fl_work_tally_text(tally, &(struct fl_scope){ name, "", "", 0, 0 });
    total.longest.scope = scope ? fl_work_tally_text(tally, scope) : FL_NO_ID;
    return total.longest.name != FL_NO_ID && (!scope || total.longest.scope != FL_NO_ID) &&
           fl_work_totals_add(&tally->totals, &total) == 0;
}

static void add_stored_work(struct fl_pass *pass, const struct fl_work_tally *stored,
                            struct fl_work_tally *tally, bool by_index)
{
    struct fl_selector *selector = pass->selector;
    for (size_t i = 0; i < stored->totals.count; i++) {
        struct fl_work_total total = stored->totals.items[i];
        const char *name = fl_work_text(&stored->texts, total.longest.name).name;
        bool scoped = total.longest.scope != FL_NO_ID;
        struct fl_scope scope = fl_work_text(&stored->texts, scoped ? total.longest.scope : 0);
        enum share share = share_of_work(pass, &total, name, scoped ? &scope : NULL);
        if (share == SOME)
            selector->unplaced_work =
                fl_saturated_sum(selector->unplaced_work, (int64_t)fl_work_total_events(&total));
        const struct fl_entry *entry = fl_catalog_find(&pass->stream->catalog, total.track);
        if (by_index)
            total.track = entry ? (uint32_t)entry->track.index + 1 : 0;
        if (share == ALL && tally)
            selector->failed |= !add_work(tally, total, name, scoped ? &scope : NULL);
    }
}

void fl_add_stored_work(struct fl_selector *selector, size_t stream, struct fl_work_tally *tally,
                        bool by_index)
{
    struct fl_pass pass = fl_pass_over(selector, stream, NULL);
    struct fl_cursor payload;
    for (size_t at = 0; next_block(selector, pass.stream, FL_BLOCK_WORK_TOTALS, &at, &payload);) {
        struct fl_work_tally stored = { 0 };
        struct fl_work_decoder decoder = { .tally = &stored, .shift = pass.stream->shift };
        selector->failed |= fl_decode_work(&decoder, FL_BLOCK_WORK_TOTALS, payload) == -ENOMEM;
        add_stored_work(&pass, &stored, tally, by_index);
        fl_work_decoder_free(&decoder);
        fl_work_tally_free(&stored);
    }
}

struct adding {
    struct fl_selector *selector;
    struct fl_tally *tally;
    struct fl_work_tally *work;
    uint32_t *ids;
    size_t id_capacity;
};

static void add_spans(void *context, const struct fl_spans *spans)
{
    struct adding *adding = context;
    bool added = FL_RESERVE(adding->ids, adding->id_capacity, spans->scope_count);
    for (size_t i = 0; added && i < spans->count; i++)
        adding->ids[spans->items[i].scope] = FL_NO_ID;
    for (size_t i = 0; added && i < spans->count; i++) {
        uint32_t scope = spans->items[i].scope;
        if (adding->ids[scope] == FL_NO_ID)
            adding->ids[scope] = fl_tally_scope(adding->tally, &spans->scopes[scope]);
        added = adding->ids[scope] != FL_NO_ID;
    }
    const struct fl_stream *stream = &adding->selector->reader->streams[spans->track->stream];
    int64_t rank = fl_catalog_rank(&stream->catalog, (struct fl_entry *)spans->track);
    adding->selector->failed |= !added || fl_tally_spans(adding->tally, spans, adding->ids, rank);
}

static void add_piece(void *context, const struct fl_track *stream, const struct fl_work *work,
                      const char *name, const struct fl_scope *scope)
{
    struct adding *adding = context;
    struct fl_work_total total = { .track = (uint32_t)stream->index + 1,
                                   .longest = *work,
                                   .count = 1,
                                   .time = work->duration,
                                   .shortest = work->duration,
                                   .first = work->begin,
                                   .last = work->begin + work->duration };
    total.longest.begin = total.longest.launched = 0;
    fl_work_total_weigh(&total);
    adding->selector->failed |= !add_work(adding->work, total, name, scope);
}

int fl_selector_scan(struct fl_selector *selector, size_t stream, const struct fl_visitor *visitor,
                     struct fl_tally *tally, struct fl_work_tally *work)
{
    struct adding adding = { .selector = selector, .tally = tally, .work = work };
    struct fl_visitor adder = { .spans = tally ? add_spans : NULL,
                                .work = work ? add_piece : NULL,
                                .context = &adding };
    if (tally)
        fl_add_stored_totals(selector, stream, tally);
    if (work)
        fl_add_stored_work(selector, stream, work, true);
    fl_pass_run(fl_pass_over(selector, stream, tally || work ? &adder : visitor));
    free(adding.ids);
    return selector->failed ? -ENOMEM : 0;
}
