#include "recording/stack_table.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"

enum {
    STORED_ID_SIZE = 32 /* in memory, with its slots */
};

void fl_stack_table_free(struct fl_stack_table *table)
{
    for (size_t i = 0; table->late_names && i < table->frame_count; i++)
        free(table->late_names[i]);
    free((void *)table->late_names);
    fl_parts_free(&table->parts);
    fl_dictionary_free(&table->stored_ids);
    void *arrays[] = { table->ids,      table->places,   table->modules, table->locations,
                       table->frames,   table->scopes,   table->stacks,  table->sites,
                       table->site_ids, table->stack_ids };
    for (size_t i = 0; i < FL_COUNT(arrays); i++)
        free(arrays[i]);
    *table = (struct fl_stack_table){ 0 };
}

static uint32_t place_of(struct fl_stack_table *table, uint32_t id, bool in_archive, bool may_add)
{
    uint64_t key = (uint64_t)id << 1 | in_archive;
    return fl_dictionary_id(&table->stored_ids, &key, sizeof key, may_add);
}

static uint32_t our_id(struct fl_stack_table *table, uint32_t id, bool in_archive)
{
    uint32_t at = place_of(table, id, in_archive, false);
    return at == FL_NO_ID ? 0 : table->ids[at];
}

static bool translate(struct fl_stack_table *table, struct fl_part_body *body, bool in_archive)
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
    for (uint32_t id = 0; in.left;) {
        struct fl_part_body body;
        fl_get_part(&in, &id, &body);
        if (in.failed || our_id(table, id, in_archive) || !translate(table, &body, in_archive) ||
            !fl_parts_sound(&table->parts, &body))
            continue;
        size_t count = table->stored_ids.count;
        uint32_t ours =
            count < table->parts.limit / STORED_ID_SIZE ? fl_parts_add(&table->parts, &body) : 0;
        table->left_out += !ours;
        if (!ours)
            continue;
        if (!FL_RESERVE(table->ids, table->id_capacity, count + 1) ||
            place_of(table, id, in_archive, true) == FL_NO_ID)
            return -ENOMEM;
        table->ids[count] = ours;
    }
    return in.failed ? -EBADMSG : 0;
}

static const char *text_of(const struct fl_stack_table *table, uint32_t id)
{
    struct fl_part_body body;
    if (!id)
        return "";
    fl_parts_body(&table->parts, &table->parts.items[id - 1], &body);
    return body.data.at;
}

/* Gives each part its place, and counts those of each type. Python's frames count as native. */
static void place_parts(struct fl_stack_table *table, size_t counts[static FL_PART_TYPES])
{
    for (size_t i = 0; i < table->parts.bodies.count; i++) {
        struct fl_part_body body;
        fl_parts_body(&table->parts, &table->parts.items[i], &body);
        bool python = body.type == FL_PART_PYTHON_FRAME;
        size_t *count = &counts[python ? FL_PART_NATIVE_FRAME : body.type];
        table->places[i] = (uint32_t)*count;
        *count += body.type == FL_PART_SYMBOLS ? body.ref_count / 2 : 1;
        counts[FL_PART_PYTHON_FRAME] += python;
    }
}

struct builder {
    struct fl_stack_table *table;
    const struct fl_catalog *catalog;
    size_t first_stack, first_site;
    struct fl_location *next_python; /* these follow those of the symbols */
};

static void build_locations(const struct fl_stack_table *table, struct fl_location *locations,
                            const uint32_t *refs, size_t count, struct fl_cursor lines)
{
    for (size_t i = 0; i < count; i++)
        locations[i] =
            (struct fl_location){ text_of(table, refs[2 * i]), text_of(table, refs[2 * i + 1]),
                                  (uint32_t)fl_get_unsigned(&lines) };
}

#define PART_IN(array, id) ((id) ? &table->array[table->places[(id)-1]] : NULL)

static void build_site(const struct builder *builder, size_t at, struct fl_part_body *body)
{
    struct fl_stack_table *table = builder->table;
    const struct fl_entry *entry =
        fl_catalog_find(builder->catalog, (uint32_t)fl_get_unsigned(&body->data));
    table->sites[at] = (struct fl_site){
        .track = entry ? &entry->track : NULL,
        .stack = PART_IN(stacks, body->refs[0]),
        .scope = PART_IN(scopes, body->refs[1]),
        .kind = (enum fl_heap_kind)fl_get_unsigned(&body->data),
        .index = builder->first_site + at,
    };
}

static void build_part(struct builder *builder, const struct fl_part *part)
{
    struct fl_stack_table *table = builder->table;
    struct fl_part_body body;
    fl_parts_body(&table->parts, part, &body);
    const uint32_t *refs = body.refs;
    size_t at = table->places[part->id - 1];
    if (body.type == FL_PART_MODULE) {
        table->modules[at] = (struct fl_module){ text_of(table, refs[0]), text_of(table, refs[1]) };
    } else if (body.type == FL_PART_PYTHON_FRAME) {
        build_locations(table, builder->next_python, refs, 1, body.data);
        table->frames[at] =
            (struct fl_frame){ .locations = builder->next_python++, .location_count = 1 };
    } else if (body.type == FL_PART_NATIVE_FRAME) {
        table->frames[at] = (struct fl_frame){ .module = PART_IN(modules, refs[0]),
                                               .offset = fl_get_unsigned(&body.data) };
    } else if (body.type == FL_PART_SYMBOLS) {
        build_locations(table, &table->locations[at], refs + 1, body.ref_count / 2, body.data);
        struct fl_frame *frame = &table->frames[table->places[refs[0] - 1]];
        frame->locations = &table->locations[at];
        frame->location_count = body.ref_count / 2;
    } else if (body.type == FL_PART_STACK) {
        table->stacks[at] = (struct fl_stack){ PART_IN(stacks, refs[0]), PART_IN(frames, refs[1]),
                                               builder->first_stack + at };
        table->stack_ids[at] = part->id;
    } else if (body.type == FL_PART_SCOPE) {
        table->scopes[at] = fl_get_scope(&body.data);
    } else if (body.type == FL_PART_SITE) {
        build_site(builder, at, &body);
        table->site_ids[at] = part->id;
    }
}

#define ALLOCATE(array, count) (table->array = calloc((count) + 1, sizeof *table->array))

int fl_stack_table_build(struct fl_stack_table *table, const struct fl_catalog *catalog,
                         size_t first_stack, size_t first_site)
{
    size_t counts[FL_PART_TYPES] = { 0 };
    if (!ALLOCATE(places, table->parts.bodies.count))
        return -ENOMEM;
    place_parts(table, counts);
    if (!ALLOCATE(modules, counts[FL_PART_MODULE]) ||
        !ALLOCATE(locations, counts[FL_PART_SYMBOLS] + counts[FL_PART_PYTHON_FRAME]) ||
        !ALLOCATE(frames, counts[FL_PART_NATIVE_FRAME]) ||
        !ALLOCATE(scopes, counts[FL_PART_SCOPE]) || !ALLOCATE(stacks, counts[FL_PART_STACK]) ||
        !ALLOCATE(stack_ids, counts[FL_PART_STACK]) || !ALLOCATE(sites, counts[FL_PART_SITE]) ||
        !ALLOCATE(site_ids, counts[FL_PART_SITE]))
        return -ENOMEM;
    table->frame_count = counts[FL_PART_NATIVE_FRAME];
    table->stack_count = counts[FL_PART_STACK];
    table->site_count = counts[FL_PART_SITE];
    struct builder builder = { table, catalog, first_stack, first_site,
                               table->locations + counts[FL_PART_SYMBOLS] };
    for (size_t i = 0; i < table->parts.bodies.count; i++)
        build_part(&builder, &table->parts.items[i]);
    return 0;
}

void fl_stack_table_name(struct fl_stack_table *table, size_t frame,
                         const struct fl_location *locations, size_t count)
{
    size_t size = count * sizeof *locations;
    for (size_t i = 0; i < count; i++)
        size += strlen(locations[i].function) + strlen(locations[i].file) + 2;
    if (!table->late_names)
        table->late_names = (void **)calloc(table->frame_count, sizeof(void *));
    struct fl_location *copies = table->late_names && count ? malloc(size) : NULL;
    if (!copies)
        return;
    char *text = (char *)(copies + count);
    for (size_t i = 0; i < count; i++) {
        char *file = stpcpy(text, locations[i].function) + 1;
        copies[i] = (struct fl_location){ text, file, locations[i].line };
        text = stpcpy(file, locations[i].file) + 1;
    }
    free(table->late_names[frame]);
    table->late_names[frame] = copies;
    table->frames[frame].locations = copies;
    table->frames[frame].location_count = count;
}

const struct fl_stack *fl_stack_table_stack(struct fl_stack_table *table, uint32_t id,
                                            bool in_archive)
{
    id = our_id(table, id, in_archive);
    return fl_parts_is(&table->parts, id, FL_PART_STACK) ? PART_IN(stacks, id) : NULL;
}

const struct fl_site *fl_stack_table_site(struct fl_stack_table *table, uint32_t id,
                                          bool in_archive)
{
    id = our_id(table, id, in_archive);
    return fl_parts_is(&table->parts, id, FL_PART_SITE) ? PART_IN(sites, id) : NULL;
}
