#include "recording/stack_table.h"

#include <errno.h>
#include <stdlib.h>

#include "base/array.h"

#define IS_SITE (UINT32_C(1) << 31)
enum {
    PAGE_IDS = 16
};

/* Stored ids mostly follow one another. An archive's are apart from the others. */
struct fl_id_page {
    uint32_t key;
    uint32_t ours[PAGE_IDS]; /* the store's id, or IS_SITE and a place in `sites`; or 0 */
};

void fl_stack_table_free(struct fl_stack_table *table)
{
    free(table->pages);
    free(table->slots);
    free(table->site_ids);
    free(table->sites);
    *table = (struct fl_stack_table){ 0 };
}

static uint32_t key_of(uint32_t id, bool in_archive)
{
    return id / PAGE_IDS * 2 + in_archive;
}

static inline uint32_t *slot_for(const struct fl_stack_table *table, uint32_t key)
{
    size_t mask = table->slot_count - 1, at = fl_hash_step(0, key) & mask;
    while (table->slots[at] && table->pages[table->slots[at] - 1].key != key)
        at = (at + 1) & mask;
    return &table->slots[at];
}

static inline uint32_t our_id(const struct fl_stack_table *table, uint32_t id, bool in_archive)
{
    uint32_t page = table->page_count ? *slot_for(table, key_of(id, in_archive)) : 0;
    return page ? table->pages[page - 1].ours[id % PAGE_IDS] : 0;
}

static bool make_room(struct fl_stack_table *table)
{
    if (!FL_RESERVE(table->pages, table->page_capacity, table->page_count + 1) ||
        !FL_RESERVE(table->site_ids, table->site_capacity, table->site_count + 1))
        return false;
    if (table->page_count * 2 < table->slot_count)
        return true;
    size_t count = table->slot_count ? table->slot_count * 2 : 16;
    uint32_t *slots = calloc(count, sizeof *slots);
    if (!slots)
        return false;
    free(table->slots);
    table->slots = slots;
    table->slot_count = count;
    for (uint32_t i = 0; i < table->page_count; i++)
        *slot_for(table, table->pages[i].key) = i + 1;
    return true;
}

/* Sites are each stream's own. A site's `link` is its latest index in the run, plus 1. */
static uint32_t own_site(struct fl_stack_table *table, uint32_t ours)
{
    struct fl_part *part = fl_parts_find(&table->store->parts, ours);
    if (!table->site_count)
        table->first_site = table->store->site_count;
    if (part->link <= table->first_site) {
        table->site_ids[table->site_count++] = ours;
        part->link = (uint32_t)++table->store->site_count;
    }
    return IS_SITE | (uint32_t)(part->link - 1 - table->first_site);
}

static bool translate(const struct fl_stack_table *table, struct fl_part_body *body,
                      bool in_archive)
{
    for (size_t i = 0; i < body->ref_count; i++) {
        if (!body->refs[i])
            continue;
        body->refs[i] = our_id(table, body->refs[i], in_archive);
        if (!body->refs[i])
            return false;
    }
    return true;
}

int fl_stack_table_load(struct fl_stack_table *table, struct fl_cursor in, bool in_archive)
{
    struct fl_parts *parts = &table->store->parts;
    for (uint32_t id = 0; in.left;) {
        struct fl_part_body body;
        fl_get_part(&in, &id, &body);
        if (in.failed || our_id(table, id, in_archive) || !translate(table, &body, in_archive) ||
            !fl_parts_sound(parts, &body))
            continue;
        bool fits = table->page_count < parts->limit / sizeof(struct fl_id_page) &&
                    table->store->site_count < IS_SITE;
        uint32_t ours = fits ? fl_parts_add(parts, &body) : 0;
        table->left_out += !ours;
        if (!ours)
            continue;
        if (!make_room(table))
            return -ENOMEM;
        uint32_t key = key_of(id, in_archive), *slot = slot_for(table, key);
        if (!*slot) {
            table->pages[table->page_count++] = (struct fl_id_page){ .key = key };
            *slot = (uint32_t)table->page_count;
        }
        table->pages[*slot - 1].ours[id % PAGE_IDS] =
            body.type == FL_PART_SITE ? own_site(table, ours) : ours;
    }
    return in.failed ? -EBADMSG : 0;
}

int fl_stack_table_build(struct fl_stack_table *table, const struct fl_catalog *catalog)
{
    const struct fl_part_store *store = table->store;
    if (!(table->sites = calloc(table->site_count + 1, sizeof *table->sites)))
        return -ENOMEM;
    for (size_t at = 0; at < table->site_count; at++) {
        struct fl_part_body body;
        fl_parts_body(&store->parts, fl_parts_find(&store->parts, table->site_ids[at]), &body);
        const struct fl_entry *entry =
            fl_catalog_find(catalog, (uint32_t)fl_get_unsigned(&body.data));
        table->sites[at] = (struct fl_site){
            .track = entry ? &entry->track : NULL,
            .stack = FL_PART_IN(store, stacks, body.refs[0]),
            .scope = FL_PART_IN(store, scopes, body.refs[1]),
            .kind = (enum fl_heap_kind)fl_get_unsigned(&body.data),
            .index = table->first_site + at,
        };
    }
    return 0;
}

const struct fl_stack *fl_stack_table_stack(const struct fl_stack_table *table, uint32_t id,
                                            bool in_archive)
{
    const struct fl_part_store *store = table->store;
    id = our_id(table, id, in_archive);
    return fl_parts_is(&store->parts, id, FL_PART_STACK) ? FL_PART_IN(store, stacks, id) : NULL;
}

const struct fl_site *fl_stack_table_site(const struct fl_stack_table *table, uint32_t id,
                                          bool in_archive)
{
    id = our_id(table, id, in_archive);
    return id & IS_SITE ? &table->sites[id - IS_SITE] : NULL;
}
