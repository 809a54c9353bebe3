/* The Python half of capture.h. */
#include <pthread.h>

#include "heap/capture.h"
#include "heap/own_space.h"
#include "heap/python_guest.h"
#include "unwind/python_code.h"
#include "unwind/unwinder.h"

enum {
    KNOWN_BITS = 12
};

/* Calls that were interned lately. Another code object may since have taken the address. */
static struct known_call {
    uint64_t code, identity;
    int32_t instruction;
    uint32_t lines_used, frame, era;
} known_calls[1 << KNOWN_BITS];
static uint32_t era = 1;

static uint32_t stamp_of(const struct fl_python_code *code)
{
    uint64_t names = code->file ^ code->name << 7 ^ code->lines << 13;
    return (uint32_t)(names >> 4 ^ names >> 36) + code->serial + ((uint32_t)code->first_line << 16);
}

/* A state that another thread has deleted is still given as this thread's. */
static bool has_own_state(const struct fl_python_visit *visit)
{
    uint64_t owner;
    int offset = visit->view.layout->thread.pthread;
    fl_forget_readable(visit->thread, offset + sizeof owner);
    return fl_python_read(visit->view, visit->thread, offset, &owner, sizeof owner) &&
           owner == pthread_self();
}

void fl_capture_python(struct fl_capture *capture)
{
    capture->python_count = 0;
    struct fl_python_visit visit;
    if (!fl_python_visit_begin(&visit))
        return;
    struct fl_python_walk walk;
    struct fl_python_frame frame;
    struct fl_python_code code;
    size_t depth = 0;
    bool sound = has_own_state(&visit) && fl_python_walk_start(&walk, visit.view, visit.thread);
    while (sound && fl_python_walk_next(&walk, &frame) > 0) {
        sound = fl_python_read_code(visit.view, frame.code, &code);
        if (sound && fl_python_has_begun(&frame, &code))
            capture->python[fl_place_of_frame(depth++)] =
                (struct fl_python_call){ frame.code, frame.instruction, stamp_of(&code) };
    }
    fl_python_visit_end();
    capture->python_count = fl_settle_places(capture->python, sizeof *capture->python, depth);
}

bool fl_is_python_loop(uint64_t address)
{
    const struct fl_python_runtime *python = fl_own_python();
    return python && address - python->loop.address < python->loop.size;
}

static uint64_t identity_of(struct fl_python_view view, const struct fl_python_code *code,
                            uint32_t lines_used)
{
    /* Each interpreter counts serials of its own, hence the names' addresses. */
    if (code->serial)
        return (uint64_t)code->serial << 32 | stamp_of(code);
    return fl_python_fingerprint(view, code, lines_used);
}

static uint32_t intern(struct fl_stack_tables *tables, struct fl_python_view view,
                       struct fl_python_call call)
{
    static struct fl_python_location location;
    struct fl_python_code code;
    if (!fl_python_read_code(view, call.code, &code))
        return 0;
    uint64_t hash = (call.code + ((uint64_t)call.instruction << 24)) * UINT64_C(0x9e3779b97f4a7c15);
    struct known_call *known = &known_calls[hash >> (64 - KNOWN_BITS)];
    if (known->era == era && known->code == call.code && known->instruction == call.instruction &&
        known->identity == identity_of(view, &code, known->lines_used))
        return known->frame;
    if (!fl_python_locate(view, &code, call.instruction, &location))
        return 0;
    *known = (struct known_call){
        .code = call.code,
        .identity = identity_of(view, &code, location.lines_used),
        .instruction = call.instruction,
        .lines_used = location.lines_used,
        .frame = fl_intern_location(
            tables, &(struct fl_location){ location.function, location.file, location.line }),
        .era = era,
    };
    return known->frame;
}

uint32_t fl_intern_python_call(struct fl_stack_tables *tables, struct fl_python_call call)
{
    struct fl_python_visit visit;
    if (!fl_python_visit_begin(&visit))
        return 0;
    uint32_t frame = intern(tables, visit.view, call);
    fl_python_visit_end();
    return frame;
}

void fl_forget_python_calls(void)
{
    era++;
}
