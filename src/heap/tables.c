#include "heap/tables.h"

#include <string.h>

#include "heap/capture.h"

enum {
    FIRST_CAPACITY = 1024,
    LONGEST_PROBE = 128,
    LONGEST_TEXT = 4095
};

/* Finds ids by hash. It starts small and doubles, so that a small job touches little of it. */
struct index {
    uint32_t *slots;
    uint32_t capacity;
};

static uint32_t text_slots[FL_PAGE_FRAMES], frame_slots[2 * FL_PAGE_FRAMES],
    stack_slots[2 * FL_PAGE_STACKS];
static struct index text_index = { text_slots, 0 }, frame_index = { frame_slots, 0 },
                    stack_index = { stack_slots, 0 };
static uint32_t text_count;

static uint32_t mix(uint64_t value)
{
    value *= UINT64_C(0x9e3779b97f4a7c15);
    return (value ^ value >> 32) * UINT64_C(0xd6e8feb86659fd93) >> 32;
}

static uint32_t *slot_at(const struct index *index, uint32_t hash, uint32_t probe)
{
    return &index->slots[(hash + probe) & (index->capacity - 1)];
}

/* True if the index was emptied to make room for more than `count`, and must be filled again. */
static bool enlarge(struct index *index, uint32_t count, size_t most_bytes)
{
    if (count < index->capacity / 2 || index->capacity * sizeof *index->slots == most_bytes)
        return false;
    index->capacity = index->capacity ? 2 * index->capacity : FIRST_CAPACITY;
    memset(index->slots, 0, index->capacity * sizeof *index->slots);
    return true;
}

static void insert(struct index *index, uint32_t hash, uint32_t id)
{
    for (uint32_t probe = 0; probe < LONGEST_PROBE; probe++) {
        uint32_t *slot = slot_at(index, hash, probe);
        if (!*slot) {
            *slot = id;
            return;
        }
    }
}

/* The next id that may have this hash, or 0. `*probe` starts at 0. */
static uint32_t next_candidate(const struct index *index, uint32_t hash, uint32_t *probe)
{
    return index->capacity && *probe < LONGEST_PROBE ? *slot_at(index, hash, (*probe)++) : 0;
}

static uint32_t hash_text(const char *text, size_t length)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < length; i++)
        hash = hash * 131 + (uint8_t)text[i];
    return mix(hash);
}

static bool intern_text(struct fl_stack_tables *tables, const char *text, uint32_t *offset)
{
    size_t length = strnlen(text, LONGEST_TEXT);
    uint32_t hash = hash_text(text, length), probe = 0;
    *offset = 0;
    if (!length)
        return true;
    while ((*offset = next_candidate(&text_index, hash, &probe)))
        if (!strncmp(tables->texts + *offset, text, length) && !tables->texts[*offset + length])
            return true;
    uint32_t size = tables->text_size ? tables->text_size : 1;
    if (size + length >= FL_PAGE_TEXT_BYTES)
        return false;
    if (enlarge(&text_index, text_count++, sizeof text_slots)) {
        for (size_t at = 1, old_length; at < size; at += old_length + 1) {
            old_length = strnlen(tables->texts + at, size - at);
            insert(&text_index, hash_text(tables->texts + at, old_length), at);
        }
    }
    memcpy(tables->texts + size, text, length);
    tables->texts[size + length] = 0;
    tables->text_size = size + length + 1;
    insert(&text_index, hash, *offset = size);
    return true;
}

uint32_t fl_intern_module(struct fl_stack_tables *tables, const struct fl_module *module)
{
    struct fl_page_module entry;
    uint32_t count = tables->module_count;
    if (count >= FL_PAGE_MODULES || !intern_text(tables, module->path, &entry.path) ||
        !intern_text(tables, module->build_id, &entry.build_id))
        return 0;
    for (uint32_t id = 1; id <= count; id++)
        if (!memcmp(&tables->modules[id], &entry, sizeof entry))
            return id;
    if (++count == FL_PAGE_MODULES)
        return 0;
    tables->modules[count] = entry;
    tables->module_count = count;
    return count;
}

static uint32_t hash_frame(const struct fl_page_frame *frame)
{
    return mix(frame->offset ^ (uint64_t)mix((uint64_t)frame->module << 32 | frame->line) << 24);
}

static uint32_t intern_frame(struct fl_stack_tables *tables, struct fl_page_frame frame)
{
    uint32_t hash = hash_frame(&frame), probe = 0, id;
    while ((id = next_candidate(&frame_index, hash, &probe)))
        if (tables->frames[id].offset == frame.offset && tables->frames[id].line == frame.line &&
            tables->frames[id].module == frame.module)
            return id;
    uint32_t count = tables->frame_count;
    if (count >= FL_PAGE_FRAMES - 1)
        return 0;
    if (enlarge(&frame_index, count, sizeof frame_slots))
        for (id = 1; id <= count; id++)
            insert(&frame_index, hash_frame(&tables->frames[id]), id);
    tables->frames[++count] = frame;
    insert(&frame_index, hash, count);
    tables->frame_count = count;
    return count;
}

uint32_t fl_intern_offset(struct fl_stack_tables *tables, uint32_t module, uint64_t offset)
{
    return intern_frame(tables, (struct fl_page_frame){ .module = module, .offset = offset });
}

uint32_t fl_intern_location(struct fl_stack_tables *tables, const struct fl_location *location)
{
    /* Code that a job generates has new names without end, and must leave room for its files. */
    static const struct fl_location generated = { "", "<generated>", 0 };
    if (location->file[0] == '<' &&
        (tables->frame_count > FL_PAGE_FRAMES / 2 || tables->text_size > FL_PAGE_TEXT_BYTES / 2))
        location = &generated;
    struct fl_page_frame frame = { .line = location->line };
    if (!intern_text(tables, location->function, &frame.function) ||
        !intern_text(tables, location->file, &frame.file))
        return 0;
    return intern_frame(tables, frame);
}

static uint32_t hash_stack(struct fl_page_stack stack)
{
    return mix((uint64_t)stack.caller << 32 | stack.frame);
}

static uint32_t find_stack(const struct fl_stack_tables *tables, struct fl_page_stack stack)
{
    uint32_t hash = hash_stack(stack), probe = 0, id;
    while ((id = next_candidate(&stack_index, hash, &probe)))
        if (tables->stacks[id].caller == stack.caller && tables->stacks[id].frame == stack.frame)
            break;
    return id;
}

uint32_t fl_intern_frames(struct fl_stack_tables *tables, const uint32_t *frames, size_t count,
                          bool may_add)
{
    uint32_t stack = 0, found;
    while (count &&
           (found = find_stack(tables, (struct fl_page_stack){ stack, frames[count - 1] }))) {
        stack = found;
        count--;
    }
    uint32_t last = tables->stack_count;
    if (count && (!may_add || last + count >= FL_PAGE_STACKS))
        return 0;
    while (count) {
        if (enlarge(&stack_index, last, sizeof stack_slots))
            for (uint32_t id = 1; id <= last; id++)
                insert(&stack_index, hash_stack(tables->stacks[id]), id);
        tables->stacks[++last] = (struct fl_page_stack){ stack, frames[--count] };
        insert(&stack_index, hash_stack(tables->stacks[last]), last);
        tables->stack_count = stack = last;
    }
    return stack;
}

void fl_forget_tables(void)
{
    text_index.capacity = frame_index.capacity = stack_index.capacity = text_count = 0;
}
