#include "recording/stack_batch.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"

#define TIGHT_INTERVAL (10 * FL_SECOND)

enum {
    PARTS_LIMIT = 16 << 20,
    PARTS_SLACK = 2 << 20,
};

void fl_stack_batch_init(struct fl_stack_batch *batch)
{
    *batch = (struct fl_stack_batch){ .parts.limit = PARTS_LIMIT };
}

void fl_stack_batch_free(struct fl_stack_batch *batch)
{
    fl_parts_free(&batch->parts);
    free(batch->samples);
    free(batch->changes);
    free(batch->live);
    free(batch->symbols);
}

bool fl_stack_batch_sample(struct fl_stack_batch *batch, struct fl_sample_entry entry)
{
    if (!FL_RESERVE(batch->samples, batch->sample_capacity, batch->sample_count + 1))
        return false;
    batch->samples[batch->sample_count++] = entry;
    return true;
}

bool fl_stack_batch_change(struct fl_stack_batch *batch, struct fl_change_entry entry)
{
    if (!FL_RESERVE(batch->changes, batch->change_capacity, batch->change_count + 1))
        return false;
    entry.order = (uint32_t)batch->change_count;
    batch->changes[batch->change_count++] = entry;
    return true;
}

bool fl_stack_batch_symbols(struct fl_stack_batch *batch, uint32_t symbols)
{
    if (!FL_RESERVE(batch->symbols, batch->symbol_capacity, batch->symbol_count + 1))
        return false;
    batch->symbols[batch->symbol_count++] = symbols;
    return true;
}

static void settle(struct fl_stack_batch *batch, const struct fl_change_entry *change)
{
    struct fl_part *part = fl_parts_find(&batch->parts, change->site);
    if (!part->link) {
        if (!FL_RESERVE(batch->live, batch->live_capacity, batch->live_count + 1))
            return;
        batch->live[batch->live_count++] =
            (struct fl_live_site){ .site = change->site, .track = change->track };
        part->link = (uint32_t)batch->live_count;
    }
    struct fl_live_site *live = &batch->live[part->link - 1];
    live->holding = change->holding;
    live->worth = fl_max(live->worth, change->holding.bytes);
    live->due = true;
}

static void drop_idle_sites(struct fl_stack_batch *batch, const struct fl_catalog *catalog)
{
    size_t kept = 0;
    for (size_t i = 0; i < batch->live_count; i++) {
        const struct fl_live_site *live = &batch->live[i];
        const struct fl_entry *entry = fl_catalog_find(catalog, live->track);
        bool holds = live->holding.bytes || live->holding.untouched || live->holding.blocks;
        bool keep = entry && (live->due || (holds && !entry->retired));
        fl_parts_find(&batch->parts, live->site)->link = keep ? (uint32_t)kept + 1 : 0;
        if (keep)
            batch->live[kept++] = *live;
    }
    batch->live_count = kept;
}

void fl_stack_batch_clear(struct fl_stack_batch *batch, struct fl_catalog *catalog)
{
    for (size_t i = 0; i < batch->change_count; i++)
        settle(batch, &batch->changes[i]);
    drop_idle_sites(batch, catalog);
    for (size_t i = 0; i < catalog->count; i++)
        catalog->entries[i]->heap_settled = catalog->entries[i]->heap_time;
    fl_parts_start_over(&batch->parts, false);
    /* A burst must not keep its memory for the rest of the run. */
    if (batch->change_count * 4 < batch->change_capacity) {
        free(batch->changes);
        batch->changes = NULL;
        batch->change_capacity = 0;
    }
    batch->sample_count = batch->samples_sent = 0;
    batch->change_count = batch->changes_sent = 0;
    batch->symbol_count = 0;
}

static bool keep(struct fl_stack_batch *batch, uint32_t id)
{
    return fl_parts_pick_anyway(&batch->parts, id, FL_PICK_TO_KEEP);
}

static bool pick_those_in_use(struct fl_stack_batch *batch)
{
    bool picked = true;
    for (size_t i = 0; i < batch->live_count; i++)
        picked &= keep(batch, batch->live[i].site);
    for (size_t i = 0; i < batch->change_count; i++)
        picked &= keep(batch, batch->changes[i].site);
    for (size_t i = 0; i < batch->sample_count; i++)
        picked &= keep(batch, batch->samples[i].stack);
    for (size_t i = 0; i < batch->symbol_count; i++)
        picked &= keep(batch, batch->symbols[i]);
    for (size_t i = 0; i < batch->parts.bodies.count; i++) {
        const struct fl_part *part = &batch->parts.items[i];
        bool awaits_name = part->type == FL_PART_NATIVE_FRAME && !part->link;
        if ((awaits_name && part->id > batch->kept_last) || part->copies == 1)
            picked &= keep(batch, part->id);
    }
    return picked;
}

void fl_stack_batch_tidy(struct fl_stack_batch *batch, int64_t now)
{
    struct fl_parts *parts = &batch->parts;
    size_t size = fl_parts_size(parts);
    bool gathered = size >= 2 * batch->kept_size + PARTS_SLACK;
    bool tight = size >= FL_PARTS_PLENTY / 4 * 3 && now - batch->kept_at >= TIGHT_INTERVAL;
    if (!gathered && !tight)
        return;
    if (!pick_those_in_use(batch))
        for (size_t i = 0; i < parts->bodies.count; i++)
            parts->items[i].picked = true;
    fl_parts_keep_picked(parts);
    batch->kept_size = fl_parts_size(parts);
    batch->kept_at = now;
    batch->kept_last = parts->last_id;
}
