#include "recorder/heap/page_stacks.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "recorder/intake/guest.h"
#include "recorder/symbols.h"
#include "symbols/authors.h"
#include "symbols/location_name.h"

static bool is_defined(uint32_t id, const _Atomic uint32_t *count, uint32_t capacity)
{
    return id && id < capacity && id <= atomic_load_explicit(count, memory_order_acquire);
}

/* Cut to fit. */
static const char *copy_text(const struct fl_stack_tables *tables, uint32_t offset,
                             char text[static PATH_MAX])
{
    const volatile char *texts = tables->texts;
    size_t len = 0;
    while (offset && len < PATH_MAX - 1 && offset + len < FL_PAGE_TEXT_BYTES &&
           (text[len] = texts[offset + len]))
        len++;
    text[len] = '\0';
    return text;
}

/* Its texts are in `masked`. */
static struct fl_location python_location(const struct fl_page_stacks *stacks,
                                          struct fl_page_frame frame, struct fl_buffer *masked)
{
    const struct fl_secrets *secrets = &stacks->session->secrets;
    char text[PATH_MAX];
    fl_append_masked(masked, secrets, copy_text(stacks->tables, frame.function, text));
    size_t file = masked->len;
    fl_append_masked(masked, secrets, copy_text(stacks->tables, frame.file, text));
    return masked->failed ? (struct fl_location){ "", "", 0 }
                          : (struct fl_location){ masked->data, masked->data + file, frame.line };
}

static uint32_t python_frame(const struct fl_page_stacks *stacks, struct fl_page_frame frame)
{
    struct fl_buffer texts = { 0 };
    struct fl_location location = python_location(stacks, frame, &texts);
    uint32_t id = fl_writer_python_frame(stacks->session->writer, &location);
    fl_buffer_free(&texts);
    return id;
}

static uint32_t native_frame(const struct fl_page_stacks *stacks, struct fl_page_frame frame)
{
    const struct fl_stack_tables *tables = stacks->tables;
    if (!is_defined(frame.module, &tables->module_count, FL_PAGE_MODULES))
        return 0;
    struct fl_page_module entry =
        *(const volatile struct fl_page_module *)&tables->modules[frame.module];
    char path[PATH_MAX], build_id[PATH_MAX];
    struct fl_module module = { copy_text(tables, entry.path, path),
                                copy_text(tables, entry.build_id, build_id) };
    return fl_symbols_frame(stacks->session, stacks->pid, &module, frame.offset);
}

static struct fl_page_frame copy_frame(const struct fl_stack_tables *tables, uint32_t id)
{
    return *(const volatile struct fl_page_frame *)&tables->frames[id];
}

static uint32_t frame_of(struct fl_page_stacks *stacks, uint32_t id)
{
    if (!FL_RESERVE(stacks->frames, stacks->frame_capacity, id + 1))
        return 0;
    while (stacks->frame_count <= id)
        stacks->frames[stacks->frame_count++] = 0;
    uint32_t *known = &stacks->frames[id];
    if (!*known || !fl_writer_knows(stacks->session->writer, *known)) {
        struct fl_page_frame frame = copy_frame(stacks->tables, id);
        *known = frame.module ? native_frame(stacks, frame) : python_frame(stacks, frame);
    }
    return *known;
}

/* The page's ids, innermost first. */
static size_t copy_frames(const struct fl_stack_tables *tables, uint32_t id,
                          uint32_t frames[static FL_MAX_STACK_DEPTH])
{
    size_t count = 0;
    while (count < FL_MAX_STACK_DEPTH && is_defined(id, &tables->stack_count, FL_PAGE_STACKS)) {
        struct fl_page_stack entry = *(const volatile struct fl_page_stack *)&tables->stacks[id];
        if (is_defined(entry.frame, &tables->frame_count, FL_PAGE_FRAMES))
            frames[count++] = entry.frame;
        id = entry.caller < id ? entry.caller : 0;
    }
    return count;
}

uint32_t fl_page_stack(struct fl_page_stacks *stacks, uint32_t id)
{
    uint32_t frames[FL_MAX_STACK_DEPTH];
    size_t count = copy_frames(stacks->tables, id, frames), known = 0;
    for (size_t i = 0; i < count; i++) {
        frames[known] = frame_of(stacks, frames[i]);
        known += frames[known] != 0;
    }
    return known ? fl_writer_stack(stacks->session->writer, frames, known) : 0;
}

static bool name_if_users(struct fl_page_stacks *stacks, uint32_t id, struct fl_buffer *out)
{
    struct fl_page_frame frame = copy_frame(stacks->tables, id);
    if (frame.module)
        return fl_symbols_users_line(stacks->session, frame_of(stacks, id), out);
    struct fl_buffer texts = { 0 };
    struct fl_location location = python_location(stacks, frame, &texts);
    /* A script in a bin folder may be pip's. */
    bool users =
        fl_python_author(&location, NULL) == FL_AUTHOR_USER && !strstr(location.file, "/bin/");
    if (users)
        fl_name_location(out, &location);
    fl_buffer_free(&texts);
    return users;
}

bool fl_page_stack_users_line(struct fl_page_stacks *stacks, uint32_t id, struct fl_buffer *out)
{
    uint32_t frames[FL_MAX_STACK_DEPTH];
    size_t count = copy_frames(stacks->tables, id, frames);
    for (size_t i = 0; i < count; i++)
        if (name_if_users(stacks, frames[i], out))
            return true;
    return false;
}

static int64_t weight_of(const _Atomic uint32_t *count, int64_t capacity, size_t size)
{
    int64_t used = fl_min(atomic_load(count), capacity);
    return used ? fl_whole_pages(used * (int64_t)size) + fl_page_size() : 0;
}

int64_t fl_page_stacks_weight(const struct fl_page_stacks *stacks)
{
    const struct fl_stack_tables *tables = stacks->tables;
    return weight_of(&tables->module_count, FL_PAGE_MODULES, sizeof tables->modules[0]) +
           weight_of(&tables->frame_count, FL_PAGE_FRAMES, sizeof tables->frames[0]) +
           weight_of(&tables->stack_count, FL_PAGE_STACKS, sizeof tables->stacks[0]) +
           weight_of(&tables->text_size, FL_PAGE_TEXT_BYTES, 1);
}

void fl_page_stacks_free(struct fl_page_stacks *stacks)
{
    free(stacks->frames);
}
