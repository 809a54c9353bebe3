#include "recording/catalog.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "recording/wire.h"

enum {
    RANK_SEARCH_DEPTH = 256
};

static void free_tables(struct fl_entry *entry)
{
    while (entry->tables) {
        struct fl_table *table = entry->tables;
        entry->tables = table->next;
        free(table->cells);
        free(table->bucket);
        free(table);
    }
}

static void free_entry(struct fl_entry *entry)
{
    free_tables(entry);
    for (size_t i = 0; i < entry->track.attrs.count; i++)
        free((char *)entry->attrs[i].key); /* its text shares the allocation */
    free(entry->attrs);
    free(entry->attr_stamps);
    fl_buffer_free(&entry->open);
    free((void *)entry->track.open);
    free(entry);
}

void fl_catalog_free(struct fl_catalog *catalog)
{
    for (size_t i = 0; i < catalog->count; i++)
        free_entry(catalog->entries[i]);
    for (size_t i = 0; i < catalog->layout_count; i++)
        free(catalog->layouts[i].layout);
    free((void *)catalog->entries);
    free((void *)catalog->slots);
    free(catalog->layouts);
    for (size_t i = 0; i < FL_CLOCK_SOURCES; i++)
        free(catalog->clocks[i]);
    *catalog = (struct fl_catalog){ 0 };
}

struct fl_clock_log *fl_catalog_clock(struct fl_catalog *catalog, enum fl_clock_source source)
{
    struct fl_clock_log **log = &catalog->clocks[source];
    if (!*log)
        *log = calloc(1, sizeof **log);
    if (*log)
        (*log)->stamp = catalog->stamp;
    return *log;
}

static struct fl_entry **slot_for(const struct fl_catalog *catalog, uint32_t id)
{
    size_t mask = catalog->slot_count - 1;
    size_t at = (size_t)(id * UINT64_C(0x9e3779b97f4a7c15) >> 32) & mask;
    while (catalog->slots[at] && catalog->slots[at]->track.id != id)
        at = (at + 1) & mask;
    return &catalog->slots[at];
}

static void rehash(struct fl_catalog *catalog)
{
    for (size_t i = 0; i < catalog->slot_count; i++)
        catalog->slots[i] = NULL;
    for (size_t i = 0; i < catalog->count; i++)
        *slot_for(catalog, catalog->entries[i]->track.id) = catalog->entries[i];
}

static bool make_room(struct fl_catalog *catalog)
{
    if (!FL_RESERVE(catalog->entries, catalog->capacity, catalog->count + 1))
        return false;
    if (catalog->count * 2 < catalog->slot_count)
        return true;
    size_t count = catalog->slot_count ? catalog->slot_count * 2 : 32;
    struct fl_entry **slots = (struct fl_entry **)calloc(count, sizeof(struct fl_entry *));
    if (!slots)
        return false;
    free((void *)catalog->slots);
    catalog->slots = slots;
    catalog->slot_count = count;
    rehash(catalog);
    return true;
}

struct fl_entry *fl_catalog_find(const struct fl_catalog *catalog, uint32_t id)
{
    return catalog->count ? *slot_for(catalog, id) : NULL;
}

static size_t text_size(const char *text)
{
    return (text ? strnlen(text, FL_MAX_TEXT) : 0) + 1;
}

/* Copies a string to *room and moves *room past it. */
static char *copy_text(char **room, const char *text)
{
    char *copy = *room;
    size_t len = text_size(text) - 1;
    memcpy(copy, text ? text : "", len);
    copy[len] = '\0';
    *room += len + 1;
    return copy;
}

struct fl_entry *fl_catalog_add(struct fl_catalog *catalog, uint32_t id, uint32_t parent,
                                const char *kind)
{
    struct fl_entry *entry = make_room(catalog) ? malloc(sizeof *entry + text_size(kind)) : NULL;
    if (!entry)
        return NULL;
    char *room = (char *)(entry + 1);
    *entry = (struct fl_entry){
        .track = { .id = id, .parent = parent, .kind = copy_text(&room, kind) },
        .stamp = catalog->stamp,
        .heap_time = FL_UNKNOWN,
        .heap_settled = FL_UNKNOWN,
    };
    catalog->entries[catalog->count++] = entry;
    *slot_for(catalog, id) = entry;
    return entry;
}

static bool same_value(const struct fl_attr *a, const struct fl_attr *b)
{
    return a->type == b->type &&
           (a->type == FL_ATTR_TEXT ? strcmp(a->text, b->text) == 0 : a->number == b->number);
}

static bool append_empty_attr(struct fl_entry *entry)
{
    size_t count = entry->track.attrs.count;
    struct fl_attr *attrs = reallocarray(entry->attrs, count + 1, sizeof *attrs);
    if (!attrs)
        return false;
    entry->track.attrs.items = entry->attrs = attrs;
    uint64_t *stamps = reallocarray(entry->attr_stamps, count + 1, sizeof *stamps);
    if (!stamps)
        return false;
    entry->attr_stamps = stamps;
    attrs[entry->track.attrs.count++] = (struct fl_attr){ 0 };
    return true;
}

static int set_attr(struct fl_entry *entry, const struct fl_attr *attr, uint64_t stamp)
{
    size_t at = 0, count = entry->track.attrs.count;
    while (at < count && strcmp(entry->attrs[at].key, attr->key) != 0)
        at++;
    if (at == FL_MAX_ATTRS || (at < count && same_value(&entry->attrs[at], attr)))
        return 0;
    const char *text = attr->type == FL_ATTR_TEXT ? attr->text : NULL;
    char *room = malloc(text_size(attr->key) + text_size(text));
    if (!room || (at == count && !append_empty_attr(entry))) {
        free(room);
        return -ENOMEM;
    }
    struct fl_attr copy = { copy_text(&room, attr->key), attr->type, attr->number, NULL };
    if (text)
        copy.text = copy_text(&room, text);
    free((char *)entry->attrs[at].key);
    entry->attrs[at] = copy;
    entry->stamp = entry->attr_stamps[at] = stamp;
    return 0;
}

int fl_catalog_annotate(struct fl_catalog *catalog, struct fl_entry *entry, struct fl_attrs attrs)
{
    catalog->rank_version += fl_attrs_number(attrs, "rank") != FL_UNKNOWN;
    for (size_t i = 0; i < attrs.count; i++)
        if (fl_attr_known(&attrs.items[i]) && set_attr(entry, &attrs.items[i], catalog->stamp))
            return -ENOMEM;
    return 0;
}

void fl_catalog_remove_attr(struct fl_entry *entry, const char *key)
{
    size_t kept = 0;
    for (size_t i = 0; i < entry->track.attrs.count; i++) {
        if (strcmp(entry->attrs[i].key, key) == 0) {
            free((char *)entry->attrs[i].key);
            continue;
        }
        entry->attrs[kept] = entry->attrs[i];
        entry->attr_stamps[kept++] = entry->attr_stamps[i];
    }
    entry->track.attrs.count = kept;
}

void fl_catalog_retire(struct fl_catalog *catalog, struct fl_entry *entry, int64_t importance)
{
    entry->retired = true;
    entry->importance = importance;
    entry->stamp = catalog->stamp;
}

int64_t fl_catalog_rank(const struct fl_catalog *catalog, struct fl_entry *entry)
{
    if (entry->rank_version > catalog->rank_version)
        return entry->rank;
    int64_t rank = FL_UNKNOWN;
    const struct fl_entry *above = entry;
    for (int i = 0; above && rank == FL_UNKNOWN && i < RANK_SEARCH_DEPTH; i++) {
        rank = fl_attrs_number(above->track.attrs, "rank");
        above = fl_catalog_find(catalog, above->track.parent);
    }
    entry->rank_version = catalog->rank_version + 1;
    return entry->rank = rank;
}

static int by_id(const void *left, const void *right)
{
    const struct fl_entry *a = *(struct fl_entry *const *)left;
    const struct fl_entry *b = *(struct fl_entry *const *)right;
    return (a->track.id > b->track.id) - (a->track.id < b->track.id);
}

/* Live tracks first, then the most important, then the newest. */
static int by_worth(const void *left, const void *right)
{
    const struct fl_entry *a = *(struct fl_entry *const *)left;
    const struct fl_entry *b = *(struct fl_entry *const *)right;
    if (a->retired != b->retired)
        return a->retired - b->retired;
    if (a->importance != b->importance)
        return a->importance > b->importance ? -1 : 1;
    return -by_id(left, right);
}

static void sort(struct fl_catalog *catalog, int (*compare)(const void *, const void *))
{
    if (catalog->count)
        qsort((void *)catalog->entries, catalog->count, sizeof(struct fl_entry *), compare);
}

void fl_catalog_sort_by_id(struct fl_catalog *catalog)
{
    sort(catalog, by_id);
}

void fl_catalog_forget_retired(struct fl_catalog *catalog, uint64_t stamp)
{
    size_t kept = 0;
    for (size_t i = 0; i < catalog->count; i++) {
        struct fl_entry *entry = catalog->entries[i];
        if (entry->retired && entry->stamp < stamp)
            free_entry(entry);
        else
            catalog->entries[kept++] = entry;
    }
    if (kept < catalog->count) {
        catalog->count = kept;
        rehash(catalog);
    }
}

size_t fl_catalog_cap_retired(struct fl_catalog *catalog, size_t keep)
{
    sort(catalog, by_worth);
    size_t live = 0;
    while (live < catalog->count && !catalog->entries[live]->retired)
        live++;
    while (catalog->count > live + keep)
        free_entry(catalog->entries[--catalog->count]);
    sort(catalog, by_id);
    rehash(catalog);
    return catalog->count - live;
}

const struct fl_layout *fl_catalog_layout(const struct fl_catalog *catalog, uint32_t id)
{
    return id < catalog->layout_count ? catalog->layouts[id].layout : NULL;
}

/* One allocation holds the layout, its columns and their strings. */
static struct fl_layout *copy_layout(const struct fl_layout *layout)
{
    size_t count = layout->column_count;
    size_t size = sizeof *layout + count * sizeof(struct fl_column) + text_size(layout->name);
    for (size_t i = 0; i < count; i++)
        size += text_size(layout->columns[i].name) + text_size(layout->columns[i].unit);
    struct fl_layout *copy = malloc(size);
    if (!copy)
        return NULL;
    struct fl_column *columns = (struct fl_column *)(copy + 1);
    char *room = (char *)(columns + count);
    *copy = (struct fl_layout){ copy_text(&room, layout->name), columns, count };
    for (size_t i = 0; i < count; i++) {
        columns[i].name = copy_text(&room, layout->columns[i].name);
        columns[i].unit = copy_text(&room, layout->columns[i].unit);
        columns[i].counter = layout->columns[i].counter;
        columns[i].real = layout->columns[i].real;
    }
    return copy;
}

int fl_catalog_add_layout(struct fl_catalog *catalog, uint32_t id, const struct fl_layout *layout)
{
    if (fl_catalog_layout(catalog, id))
        return 0;
    if (!FL_RESERVE(catalog->layouts, catalog->layout_capacity, (size_t)id + 1))
        return -ENOMEM;
    while (catalog->layout_count <= id)
        catalog->layouts[catalog->layout_count++] = (struct fl_catalog_layout){ 0 };
    catalog->layouts[id] = (struct fl_catalog_layout){ copy_layout(layout), catalog->stamp };
    return catalog->layouts[id].layout ? 0 : -ENOMEM;
}

struct fl_table *fl_catalog_table(const struct fl_catalog *catalog, struct fl_entry *entry,
                                  uint32_t layout_id)
{
    for (struct fl_table *table = entry->tables; table; table = table->next)
        if (table->layout_id == layout_id)
            return table;
    size_t width = 1 + catalog->layouts[layout_id].layout->column_count;
    struct fl_table *table = calloc(1, sizeof *table + width * sizeof(int64_t));
    if (!table)
        return NULL;
    table->next = entry->tables;
    table->layout_id = layout_id;
    table->width = width;
    table->latest = table->carried[0] = FL_UNKNOWN;
    entry->tables = table;
    return table;
}

void fl_catalog_rewind(struct fl_catalog *catalog)
{
    for (size_t i = 0; i < catalog->count; i++) {
        free_tables(catalog->entries[i]);
        catalog->entries[i]->last_line = 0;
        catalog->entries[i]->heap_time = FL_UNKNOWN;
        catalog->entries[i]->first_site = 0;
    }
}
