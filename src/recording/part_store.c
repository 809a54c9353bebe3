#include "recording/part_store.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"

void fl_part_store_free(struct fl_part_store *store)
{
    for (size_t i = 0; store->late_names && i < store->frame_count; i++)
        free(store->late_names[i]);
    free((void *)store->late_names);
    fl_parts_free(&store->parts);
    void *arrays[] = { store->places, store->modules, store->locations, store->frames,
                       store->scopes, store->stacks,  store->memos,     store->stack_ids };
    for (size_t i = 0; i < FL_COUNT(arrays); i++)
        free(arrays[i]);
    *store = (struct fl_part_store){ 0 };
}

static const char *text_of(const struct fl_part_store *store, uint32_t id)
{
    struct fl_part_body body;
    if (!id)
        return "";
    fl_parts_body(&store->parts, &store->parts.items[id - 1], &body);
    return body.data.at;
}

/* Gives each part its place, and counts those of each type. Python's frames count as native. */
static void place_parts(struct fl_part_store *store, size_t counts[static FL_PART_TYPES])
{
    for (size_t i = 0; i < store->parts.bodies.count; i++) {
        struct fl_part_body body;
        fl_parts_body(&store->parts, &store->parts.items[i], &body);
        bool python = body.type == FL_PART_PYTHON_FRAME;
        size_t *count = &counts[python ? FL_PART_NATIVE_FRAME : body.type];
        store->places[i] = (uint32_t)*count;
        *count += body.type == FL_PART_SYMBOLS ? body.ref_count / 2 : 1;
        counts[FL_PART_PYTHON_FRAME] += python;
    }
}

struct builder {
    struct fl_part_store *store;
    struct fl_location *next_python; /* these follow those of the symbols */
};

static void build_locations(const struct fl_part_store *store, struct fl_location *locations,
                            const uint32_t *refs, size_t count, struct fl_cursor lines)
{
    for (size_t i = 0; i < count; i++)
        locations[i] =
            (struct fl_location){ text_of(store, refs[2 * i]), text_of(store, refs[2 * i + 1]),
                                  (uint32_t)fl_get_unsigned(&lines) };
}

static void build_part(struct builder *builder, const struct fl_part *part)
{
    struct fl_part_store *store = builder->store;
    struct fl_part_body body;
    fl_parts_body(&store->parts, part, &body);
    const uint32_t *refs = body.refs;
    size_t at = store->places[part->id - 1];
    if (body.type == FL_PART_MODULE) {
        store->modules[at] = (struct fl_module){ text_of(store, refs[0]), text_of(store, refs[1]) };
    } else if (body.type == FL_PART_PYTHON_FRAME) {
        build_locations(store, builder->next_python, refs, 1, body.data);
        store->frames[at] =
            (struct fl_frame){ .locations = builder->next_python++, .location_count = 1 };
    } else if (body.type == FL_PART_NATIVE_FRAME) {
        store->frames[at] = (struct fl_frame){ .module = FL_PART_IN(store, modules, refs[0]),
                                               .offset = fl_get_unsigned(&body.data) };
    } else if (body.type == FL_PART_SYMBOLS) {
        build_locations(store, &store->locations[at], refs + 1, body.ref_count / 2, body.data);
        struct fl_frame *frame = &store->frames[store->places[refs[0] - 1]];
        frame->locations = &store->locations[at];
        frame->location_count = body.ref_count / 2;
    } else if (body.type == FL_PART_STACK) {
        store->stacks[at] =
            (struct fl_stack){ FL_PART_IN(store, stacks, refs[0]),
                               FL_PART_IN(store, frames, refs[1]), at, &store->memos[at] };
        store->stack_ids[at] = part->id;
    } else if (body.type == FL_PART_SCOPE) {
        store->scopes[at] = fl_get_scope(&body.data);
    }
}

#define ALLOCATE(array, count) (store->array = calloc((count) + 1, sizeof *store->array))

int fl_part_store_build(struct fl_part_store *store)
{
    size_t counts[FL_PART_TYPES] = { 0 };
    if (!ALLOCATE(places, store->parts.bodies.count))
        return -ENOMEM;
    place_parts(store, counts);
    if (!ALLOCATE(modules, counts[FL_PART_MODULE]) ||
        !ALLOCATE(locations, counts[FL_PART_SYMBOLS] + counts[FL_PART_PYTHON_FRAME]) ||
        !ALLOCATE(frames, counts[FL_PART_NATIVE_FRAME]) ||
        !ALLOCATE(scopes, counts[FL_PART_SCOPE]) || !ALLOCATE(stacks, counts[FL_PART_STACK]) ||
        !ALLOCATE(stack_ids, counts[FL_PART_STACK]) || !ALLOCATE(memos, counts[FL_PART_STACK]))
        return -ENOMEM;
    store->frame_count = counts[FL_PART_NATIVE_FRAME];
    store->stack_count = counts[FL_PART_STACK];
    struct builder builder = { store, store->locations + counts[FL_PART_SYMBOLS] };
    for (size_t i = 0; i < store->parts.bodies.count; i++)
        build_part(&builder, &store->parts.items[i]);
    return 0;
}

void fl_part_store_name(struct fl_part_store *store, size_t frame,
                        const struct fl_location *locations, size_t count)
{
    size_t size = count * sizeof *locations;
    for (size_t i = 0; i < count; i++)
        size += strlen(locations[i].function) + strlen(locations[i].file) + 2;
    if (!store->late_names)
        store->late_names = (void **)calloc(store->frame_count, sizeof(void *));
    struct fl_location *copies = store->late_names && count ? malloc(size) : NULL;
    if (!copies)
        return;
    char *text = (char *)(copies + count);
    for (size_t i = 0; i < count; i++) {
        char *file = stpcpy(text, locations[i].function) + 1;
        copies[i] = (struct fl_location){ text, file, locations[i].line };
        text = stpcpy(file, locations[i].file) + 1;
    }
    free(store->late_names[frame]);
    store->late_names[frame] = copies;
    store->frames[frame].locations = copies;
    store->frames[frame].location_count = count;
}
