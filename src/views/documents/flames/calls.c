#include "views/documents/flames/calls.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "recording/work_format.h"
#include "symbols/authors.h"

enum {
    LONGEST_TEXT = 300
};

void fl_calls_begin(struct fl_calls *calls, const struct fl_analysis *analysis)
{
    size_t frame_count;
    fl_reader_frames(analysis->facts.reader, &frame_count);
    *calls = (struct fl_calls){
        .analysis = analysis,
        .by_stack = calloc(analysis->facts.run->stack_count + 1, sizeof *calls->by_stack),
        .by_frame = calloc(frame_count + 1, sizeof *calls->by_frame),
    };
    calls->failed =
        !calls->by_stack || !calls->by_frame || !FL_RESERVE(calls->items, calls->capacity, 1);
    if (!calls->failed)
        calls->items[calls->count++] = (struct fl_call){ .written = FL_UNWRITTEN };
}

void fl_calls_free(struct fl_calls *calls)
{
    fl_dictionary_free(&calls->pairs);
    fl_dictionary_free(&calls->texts);
    free(calls->items);
    free(calls->frames);
    free(calls->by_stack);
    free(calls->by_frame);
    free(calls->written);
}

/* Returns whether the frame is new. */
static bool find_frame(struct fl_calls *calls, const struct fl_scope *text, uint32_t *id)
{
    size_t known = calls->texts.count;
    *id = fl_dictionary_scope(&calls->texts, text, true);
    calls->failed |=
        *id == FL_NO_ID || !FL_RESERVE(calls->frames, calls->frame_capacity, known + 1);
    if (calls->failed || *id < known)
        return false;
    calls->frames[*id] = (struct fl_call_frame){ .finding = -1, .written = FL_UNWRITTEN };
    return true;
}

uint32_t fl_frame_of_scope(struct fl_calls *calls, const struct fl_scope *scope)
{
    uint32_t id;
    struct fl_scope text = { scope->name, "", scope->file, scope->line, FL_ORIGIN_API };
    if (find_frame(calls, &text, &id))
        calls->frames[id].is_users = true;
    return id;
}

static int first_to_blame(const struct fl_analysis *analysis, const struct fl_place *place)
{
    for (size_t i = 0; i < analysis->finding_count; i++)
        if (!analysis->findings[i].minor && !fl_place_compare(&analysis->findings[i].place, place))
            return (int)i;
    return -1;
}

static uint32_t frame_of_location(struct fl_calls *calls, const struct fl_frame *frame,
                                  size_t level)
{
    struct fl_location at =
        frame->location_count ? frame->locations[level] : (struct fl_location){ "", "", 0 };
    struct fl_scope text = { at.function, frame->module ? frame->module->path : "", at.file,
                             at.line, FL_ORIGIN_CALL };
    char offset[24];
    if (frame->module && !*at.function) {
        snprintf(offset, sizeof offset, "0x%" PRIx64, frame->offset);
        text.name = offset;
    }
    uint32_t id;
    if (!find_frame(calls, &text, &id))
        return id;
    enum fl_author author =
        frame->module ? fl_native_author(frame->module, &at) : fl_python_author(&at, NULL);
    struct fl_place place = { at, frame, author >= FL_AUTHOR_USER_WITHOUT_LINE };
    calls->frames[id].is_users = place.is_users;
    calls->frames[id].finding = first_to_blame(calls->analysis, &place);
    return id;
}

uint32_t fl_call_beneath(struct fl_calls *calls, uint32_t caller, uint32_t frame)
{
    if (calls->failed)
        return FL_ROOT_CALL;
    uint32_t pair[] = { caller, frame };
    uint32_t id = fl_dictionary_id(&calls->pairs, pair, sizeof pair, true);
    calls->failed = id == FL_NO_ID || !FL_RESERVE(calls->items, calls->capacity, (size_t)id + 2);
    if (calls->failed)
        return FL_ROOT_CALL;
    if (id + 1 == calls->count)
        calls->items[calls->count++] = (struct fl_call){ caller, frame, FL_UNWRITTEN };
    return id + 1;
}

/* A frame into which others were inlined makes several calls. */
static uint32_t enter(struct fl_calls *calls, uint32_t call, const struct fl_frame *frame)
{
    size_t count, level = frame->location_count ? frame->location_count - 1 : 0;
    uint32_t *outermost =
        &calls->by_frame[frame - fl_reader_frames(calls->analysis->facts.reader, &count)];
    if (!*outermost)
        *outermost = frame_of_location(calls, frame, level) + 1;
    call = fl_call_beneath(calls, call, *outermost - 1);
    while (level--)
        call = fl_call_beneath(calls, call, frame_of_location(calls, frame, level));
    return call;
}

uint32_t fl_call_of_stack(struct fl_calls *calls, const struct fl_stack *stack)
{
    if (calls->failed)
        return FL_ROOT_CALL;
    if (!stack) {
        uint32_t nothing;
        find_frame(calls, &(struct fl_scope){ "", "", "", 0, FL_ORIGIN_CALL }, &nothing);
        return fl_call_beneath(calls, FL_ROOT_CALL, nothing);
    }
    const struct fl_stack *unseen[FL_MAX_STACK_DEPTH];
    size_t depth = 0;
    for (; stack && !calls->by_stack[stack->index] && depth < FL_COUNT(unseen);
         stack = stack->caller)
        unseen[depth++] = stack;
    uint32_t call = stack ? calls->by_stack[stack->index] : FL_ROOT_CALL;
    while (depth--)
        call = calls->by_stack[unseen[depth]->index] = enter(calls, call, unseen[depth]->frame);
    return call;
}

void fl_calls_number(struct fl_calls *calls, uint32_t call)
{
    if (calls->items[call].written != FL_UNWRITTEN)
        return;
    calls->failed |= !FL_RESERVE(calls->written, calls->written_capacity, calls->written_count + 1);
    if (calls->failed)
        return;
    calls->items[call].written = (int)calls->written_count;
    calls->written[calls->written_count++] = call;
}

static void write_text(struct fl_json *json, const char *key, const char *text,
                       struct fl_buffer *shown)
{
    fl_buffer_clear(shown);
    fl_text_for_terminal(shown, text, LONGEST_TEXT);
    fl_json_text(json, key, *text ? fl_buffer_text(shown) : NULL);
}

static void write_frame(struct fl_calls *calls, uint32_t id, struct fl_json *json,
                        struct fl_buffer *shown)
{
    const struct fl_call_frame *frame = &calls->frames[id];
    struct fl_scope text = fl_work_text(&calls->texts, id);
    fl_json_open(json, NULL, '{');
    write_text(json, "name", text.name, shown);
    write_text(json, "file", text.file, shown);
    fl_json_integer(json, "line", text.line ? text.line : FL_UNKNOWN);
    write_text(json, "module", text.stage, shown);
    fl_json_flag(json, "users", frame->is_users);
    fl_json_text(json, "blamed_for",
                 frame->finding < 0 ? NULL : calls->analysis->findings[frame->finding].kind);
    fl_json_close(json, '}');
}

void fl_calls_write(struct fl_calls *calls, struct fl_json *json)
{
    struct fl_buffer shown = { 0 };
    int frame_count = 0;
    fl_json_open(json, "frames", '[');
    for (size_t i = 1; i < calls->written_count; i++) {
        uint32_t id = calls->items[calls->written[i]].frame;
        if (calls->frames[id].written != FL_UNWRITTEN)
            continue;
        calls->frames[id].written = frame_count++;
        write_frame(calls, id, json, &shown);
    }
    fl_json_close(json, ']');
    fl_buffer_free(&shown);

    fl_json_open(json, "calls", '{');
    for (int callers = 0; callers <= 1; callers++) {
        fl_json_open(json, callers ? "caller" : "frame", '[');
        for (size_t i = 0; i < calls->written_count; i++) {
            const struct fl_call *call = &calls->items[calls->written[i]];
            fl_json_integer(json, NULL,
                            !i        ? FL_UNKNOWN
                            : callers ? calls->items[call->caller].written
                                      : calls->frames[call->frame].written);
        }
        fl_json_close(json, ']');
    }
    fl_json_close(json, '}');

    while (calls->written_count) {
        struct fl_call *call = &calls->items[calls->written[--calls->written_count]];
        call->written = FL_UNWRITTEN;
        if (calls->written_count)
            calls->frames[call->frame].written = FL_UNWRITTEN;
    }
}
