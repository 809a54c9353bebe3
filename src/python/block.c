#include "python/block.h"

#include <dlfcn.h>

#include "base/array.h"
#include "python/interpreter.h"

/* An instruction is an opcode and a byte of argument. Places in the code count instructions. */
enum {
    CACHE = 0,          /* since 3.11 */
    EXTENDED_ARG = 144, /* before 3.11 */
    DEEPEST_HANDLER = 200,
    NO_HANDLER = -1,
};

/* `with` is SETUP_WITH, from 3.11 BEFORE_WITH, and from 3.14 LOAD_SPECIAL. */
static const struct opcodes {
    int minor;
    uint8_t with, yield, yield_from;
} versions[] = {
    { 9, 143, 86, 72 },   { 10, 143, 86, 72 }, { 11, 53, 86, 86 },
    { 12, 53, 150, 150 }, { 13, 2, 118, 118 }, { 14, 95, 120, 120 },
};

struct bytes {
    const uint8_t *data;
    long size;
};

struct program {
    const struct opcodes *opcodes;
    struct bytes code, handlers;
};

static int opcode_at(const struct program *program, long place)
{
    return place >= 0 && 2 * place < program->code.size ? program->code.data[2 * place] : -1;
}

static long argument_at(const struct program *program, long place)
{
    return program->code.data[2 * place + 1];
}

static bool yields_at(const struct program *program, long place)
{
    int opcode = opcode_at(program, place);
    return opcode == program->opcodes->yield || opcode == program->opcodes->yield_from;
}

/* Before 3.11, the block lies between its instruction and the place that this names. */
static bool suspends_before_target(const struct program *program, long place)
{
    while (opcode_at(program, place - 1) == EXTENDED_ARG)
        place--;
    long length = 0;
    for (; opcode_at(program, place) == EXTENDED_ARG; place++)
        length = (length | argument_at(program, place)) << 8;
    if (opcode_at(program, place) != program->opcodes->with)
        return true;
    length = (length | argument_at(program, place)) / (program->opcodes->minor == 9 ? 2 : 1);
    for (long at = place + 1; at <= place + length; at++)
        if (yields_at(program, at))
            return true;
    return false;
}

/* Six bits a byte, the highest first; the seventh says that more follow. */
static long take_number(struct bytes *table)
{
    uint32_t number = 0;
    for (bool more = true; more && table->size; table->data++, table->size--) {
        number = number << 6 | (*table->data & 63);
        more = *table->data & 64;
    }
    return number;
}

static long handler_of(const struct program *program, long place)
{
    for (struct bytes table = program->handlers; table.size;) {
        long start = take_number(&table);
        long length = take_number(&table);
        long target = take_number(&table);
        take_number(&table); /* the depth of the stack */
        if (place < start + length)
            return place >= start ? target : NO_HANDLER;
    }
    return NO_HANDLER;
}

static bool unwinds_to(const struct program *program, long place, long handler)
{
    for (int depth = 0; depth < DEEPEST_HANDLER && place != NO_HANDLER; depth++)
        if ((place = handler_of(program, place)) == handler)
            return true;
    return place != NO_HANDLER;
}

/* Since 3.11 its parts may lie anywhere, but an exception in any reaches the block's handler. */
static bool suspends_under_handler(const struct program *program, long place)
{
    long with = program->opcodes->minor >= 14 ? place - 1 : place; /* a CALL follows it there */
    if (opcode_at(program, with) != program->opcodes->with || argument_at(program, with))
        return true;
    do
        place++;
    while (opcode_at(program, place) == CACHE);
    long handler = handler_of(program, place);
    for (long at = 0; opcode_at(program, at) >= 0; at++)
        if (yields_at(program, at) && unwinds_to(program, at, handler))
            return true;
    return false;
}

/* A new reference to the attribute, or NULL. */
static PyObject *read_bytes(PyObject *code, const char *name, struct bytes *bytes)
{
    PyObject *value = PyObject_GetAttrString(code, name);
    if (value && PyBytes_Check(value))
        *bytes = (struct bytes){ (const uint8_t *)PyBytes_AsString(value), PyBytes_Size(value) };
    PyErr_Clear();
    return value;
}

static bool may_suspend(PyObject *code, long offset)
{
    struct program program = { 0 };
    for (size_t i = 0; i < FL_COUNT(versions); i++)
        if (versions[i].minor == fl_python_minor())
            program.opcodes = &versions[i];
    if (!program.opcodes)
        return true;
    PyObject *instructions = read_bytes(code, "co_code", &program.code);
    PyObject *table = read_bytes(code, "co_exceptiontable", &program.handlers);
    bool suspends = program.opcodes->minor < 11 ? suspends_before_target(&program, offset / 2)
                                                : suspends_under_handler(&program, offset / 2);
    Py_XDECREF(instructions);
    Py_XDECREF(table);
    return suspends;
}

static long number_of(PyObject *object, PyObject *name)
{
    PyObject *value = PyObject_GetAttr(object, name);
    long number = value ? PyLong_AsLong(value) : -1;
    Py_XDECREF(value);
    if (number == -1)
        PyErr_Clear();
    return number;
}

static long offset_of(struct fl_state *state, PyObject *frame)
{
    static int (*get_offset)(PyObject * frame);
    if (!get_offset && fl_python_minor() >= 11)
        get_offset = dlsym(RTLD_DEFAULT, "PyFrame_GetLasti");
    return get_offset ? get_offset(frame) : number_of(frame, state->words[FL_WORD_OFFSET]);
}

__attribute__((noinline)) static struct fl_block
learn(struct fl_state *state, struct fl_known_block set[2], PyObject *code, long offset)
{
    struct fl_block block = { .code_flags = (int)number_of(code, state->words[FL_WORD_FLAGS]) };
    block.may_suspend =
        block.code_flags & (FL_CODE_YIELDS | FL_CODE_AWAITS) && may_suspend(code, offset);
    /* The cache owns its code, so that no other can take the address. */
    PyObject *dropped = set[1].code;
    set[1] = set[0];
    set[0] = (struct fl_known_block){ fl_new_reference(code), (int)offset, block };
    Py_XDECREF(dropped);
    return block;
}

struct fl_block fl_block_of(struct fl_state *state, PyObject *frame)
{
    if (!frame)
        return (struct fl_block){ 0 };
    PyObject *code = (PyObject *)PyFrame_GetCode((PyFrameObject *)frame);
    Py_DECREF(code); /* the frame keeps it */
    long offset = offset_of(state, frame);
    struct fl_known_block *set = state->blocks[fl_set_of((uintptr_t)code + (uintptr_t)offset)];
    for (size_t i = 0; i < 2; i++)
        if (set[i].code == code && set[i].offset == offset)
            return set[i].block;
    return learn(state, set, code, offset);
}
