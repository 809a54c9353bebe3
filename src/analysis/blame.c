#include "analysis/blame.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "base/text.h"
#include "symbols/authors.h"
#include "symbols/location_name.h"

static const struct fl_location nowhere = { "", "", 0 };

/* Finds an interpreter under any name, and one that is linked into the user's own program. */
static const struct fl_module *interpreter_in(const struct fl_stack *stack)
{
    const struct fl_module *module = NULL;
    for (; stack && stack->frame->module; stack = stack->caller) {
        const struct fl_frame *frame = stack->frame;
        if (!module && frame->location_count &&
            fl_is_interpreters(frame->locations[frame->location_count - 1].function))
            module = frame->module;
    }
    return stack ? module : NULL;
}

struct choice {
    struct fl_place place;
    enum fl_author author;
    const char *entry; /* a file of the outermost package, which is the likeliest to be the job */
};

static void consider(struct choice *choice, const struct fl_frame *frame,
                     const struct fl_location *location, enum fl_author author)
{
    if (author == FL_AUTHOR_PACKAGE)
        choice->entry = location->file;
    if (author <= choice->author)
        return;
    choice->author = author;
    choice->place = (struct fl_place){ *location, frame, author >= FL_AUTHOR_USER_WITHOUT_LINE };
}

static struct fl_place innermost_of_package(const struct fl_stack *stack, const char *file)
{
    for (; stack; stack = stack->caller) {
        const struct fl_frame *frame = stack->frame;
        if (!frame->module && frame->location_count &&
            fl_same_package(frame->locations->file, file))
            return (struct fl_place){ *frame->locations, frame, false };
    }
    return (struct fl_place){ 0 };
}

static struct fl_place choose_place(const struct fl_stack *stack)
{
    struct choice choice = { .author = FL_AUTHOR_NOBODY };
    const struct fl_module *interpreter = interpreter_in(stack);
    const struct fl_location *callee = NULL;
    for (const struct fl_stack *at = stack; at && choice.author != FL_AUTHOR_USER;
         at = at->caller) {
        const struct fl_frame *frame = at->frame;
        const struct fl_location *locations = frame->location_count ? frame->locations : &nowhere;
        if (!frame->module && fl_runs_pth_file(locations))
            return (struct fl_place){ *locations, frame, false };
        if (!frame->module) {
            consider(&choice, frame, locations, fl_python_author(locations, callee));
            callee = locations;
            continue;
        }
        bool interprets = interpreter && strcmp(frame->module->path, interpreter->path) == 0;
        for (size_t i = 0; i == 0 || i < frame->location_count; i++)
            consider(&choice, frame, &locations[i],
                     interprets ? FL_AUTHOR_RUNTIME
                                : fl_native_author(frame->module, &locations[i]));
    }
    return choice.author == FL_AUTHOR_PACKAGE ? innermost_of_package(stack, choice.entry)
                                              : choice.place;
}

static bool runs_import(const struct fl_stack *stack, const struct fl_place *place)
{
    for (; stack && !(place->is_users && stack->frame == place->frame); stack = stack->caller)
        if (!stack->frame->module && stack->frame->location_count &&
            fl_starts_with(stack->frame->locations[0].file, "<frozen importlib._bootstrap"))
            return true;
    return false;
}

/* Above these bits is the place's location in its frame. */
enum {
    CONCLUDED = 1 << 0,
    USERS = 1 << 1,
    IMPORTING = 1 << 2,
    LOCATION_SHIFT = 3,
};

/* Threads that get here together conclude the same. */
static uint32_t conclude(const struct fl_stack *stack)
{
    uint32_t conclusion = atomic_load_explicit(&stack->memo->conclusion, memory_order_acquire);
    if (conclusion)
        return conclusion;
    struct fl_place place = choose_place(stack);
    uint32_t at = 0;
    for (const struct fl_location *wanted = &place.location;
         place.frame && at + 1 < place.frame->location_count; at++) {
        const struct fl_location *each = &place.frame->locations[at];
        if (each->function == wanted->function && each->file == wanted->file &&
            each->line == wanted->line)
            break;
    }
    conclusion = at << LOCATION_SHIFT | CONCLUDED | (place.is_users ? USERS : 0) |
                 (runs_import(stack, &place) ? IMPORTING : 0);
    stack->memo->frame = place.frame;
    stack->memo->conclusion = conclusion;
    return conclusion;
}

struct fl_place fl_blame(const struct fl_stack *stack)
{
    if (!stack || !stack->memo)
        return choose_place(stack);
    uint32_t conclusion = conclude(stack);
    const struct fl_frame *frame = stack->memo->frame;
    if (!frame)
        return (struct fl_place){ 0 };
    return (struct fl_place){ frame->location_count ? frame->locations[conclusion >> LOCATION_SHIFT]
                                                    : nowhere,
                              frame, conclusion & USERS };
}

bool fl_is_importing(const struct fl_stack *stack, const struct fl_place *place)
{
    bool known = stack && stack->memo && fl_blame(stack).frame == place->frame;
    return known ? conclude(stack) & IMPORTING : runs_import(stack, place);
}

enum precision {
    NOTHING,
    OFFSET,
    FUNCTION,
    LINE
};

static enum precision precision_of(const struct fl_place *place)
{
    if (!place->frame)
        return NOTHING;
    if (!place->frame->module || (place->location.line && *place->location.file))
        return LINE;
    return *place->location.function ? FUNCTION : OFFSET;
}

static int order(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

int fl_place_compare(const struct fl_place *a, const struct fl_place *b)
{
    enum precision precision = precision_of(a);
    if (precision != precision_of(b) || precision == NOTHING)
        return order(precision, precision_of(b));
    if (precision == LINE && a->location.file == b->location.file)
        return order(a->location.line, b->location.line);
    if (precision == LINE)
        return a->location.line != b->location.line ? order(a->location.line, b->location.line)
                                                    : strcmp(a->location.file, b->location.file);
    int modules = strcmp(a->frame->module->path, b->frame->module->path);
    if (modules)
        return modules;
    return precision == FUNCTION ? strcmp(a->location.function, b->location.function)
                                 : order(a->frame->offset, b->frame->offset);
}

void fl_name_place(struct fl_buffer *out, const struct fl_place *place)
{
    const struct fl_location *location = &place->location;
    switch (precision_of(place)) {
    case NOTHING:
        fl_buffer_puts(out, "an unknown place");
        break;
    case OFFSET:
        fl_name_file(out, *place->frame->module->path ? place->frame->module->path : "?");
        fl_buffer_printf(out, "+0x%" PRIx64, place->frame->offset);
        break;
    case FUNCTION:
        fl_name_function(out, location->function);
        fl_buffer_puts(out, " (");
        fl_name_file(out, place->frame->module->path);
        fl_buffer_byte(out, ')');
        break;
    case LINE:
        fl_name_location(out, location);
        break;
    }
}
