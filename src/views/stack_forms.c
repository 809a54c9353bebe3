#include "views/stack_forms.h"

#include "analysis/blame.h"
#include "base/array.h"
#include "views/verdict_forms.h"

const char *const fl_reason_names[] = { [FL_SAMPLE_PERIODIC] = "sample",
                                        [FL_SAMPLE_DUMP] = "dump",
                                        [FL_SAMPLE_CRASH] = "crash",
                                        [FL_SAMPLE_GPU_OOM] = "gpu_oom" };

/* One call of a stack. */
struct call {
    const struct fl_stack *at; /* NULL after the outermost */
    size_t level;              /* among its frame's locations */
};

static struct call next_call(struct call call)
{
    if (call.level + 1 < call.at->frame->location_count)
        return (struct call){ call.at, call.level + 1 };
    return (struct call){ call.at->caller, 0 };
}

static struct fl_place place_of(struct call call)
{
    const struct fl_frame *frame = call.at->frame;
    struct fl_place place = { { "", "", 0 }, frame, false };
    if (frame->location_count)
        place.location = frame->locations[call.level];
    return place;
}

void fl_stack_json(struct fl_json *json, const char *key, const struct fl_stack *stack)
{
    fl_json_open(json, key, '[');
    for (struct call call = { stack, 0 }; call.at; call = next_call(call)) {
        const struct fl_frame *frame = call.at->frame;
        struct fl_place place = place_of(call);
        fl_json_open(json, NULL, '{');
        fl_json_place(json, &place);
        fl_json_text(json, "module", frame->module ? frame->module->path : NULL);
        fl_json_integer(json, "offset",
                        frame->module && frame->offset <= INT64_MAX ? (int64_t)frame->offset
                                                                    : FL_UNKNOWN);
        fl_json_flag(json, "inlined", call.level + 1 < frame->location_count);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}

/* The calls that are shown: the first `inner`, and those from `resume` up to `end`. */
struct excerpt {
    int64_t count, inner, resume, end;
};

static struct excerpt choose(const struct fl_stack *stack, int64_t most)
{
    struct fl_place blamed = fl_blame(stack);
    int64_t count = 0, own = -1;
    for (struct call call = { stack, 0 }; call.at; call = next_call(call), count++) {
        struct fl_place place = place_of(call);
        if (own < 0 && place.frame == blamed.frame && fl_place_compare(&place, &blamed) == 0)
            own = count;
    }
    if (count <= most)
        return (struct excerpt){ count, count, count, count };
    int64_t inner = (most - 2) / 3;
    if (own < most / 2)
        return (struct excerpt){ count, 0, 0, most - 1 };
    int64_t resume = fl_min(own, count - (most - inner - 1));
    int64_t end = count - resume <= most - inner - 1 ? count : resume + most - inner - 2;
    return (struct excerpt){ count, inner, resume, end };
}

static void write_gap(struct fl_buffer *out, int indent, int64_t calls)
{
    if (calls > 0)
        fl_buffer_printf(out, "%*s... %d more\n", indent, "", (int)calls);
}

void fl_stack_text(struct fl_buffer *out, const struct fl_stack *stack, int indent, size_t most)
{
    struct excerpt excerpt = choose(stack, (int64_t)(most < INT32_MAX ? most : INT32_MAX));
    struct call call = { stack, 0 };
    for (int64_t i = 0; call.at && i < excerpt.end; i++, call = next_call(call)) {
        if (i == excerpt.inner)
            write_gap(out, indent, excerpt.resume - excerpt.inner);
        if (i >= excerpt.inner && i < excerpt.resume)
            continue;
        struct fl_place place = place_of(call);
        fl_buffer_printf(out, "%*s", indent, "");
        fl_name_place(out, &place);
        fl_buffer_byte(out, '\n');
    }
    write_gap(out, indent, excerpt.count - excerpt.end);
}
