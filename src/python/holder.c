#include "python/holder.h"

#include "python/block.h"
#include "python/interpreter.h"
#include "python/strand.h"

/* Gives up its reference to `object`, which may be NULL. */
static PyObject *follow(PyObject *object, PyObject *name)
{
    PyObject *value = object ? PyObject_GetAttr(object, name) : NULL;
    Py_XDECREF(object);
    return value;
}

static bool find_asyncio(struct fl_state *state)
{
    PyObject *asyncio = PyDict_GetItem(state->modules, state->words[FL_WORD_ASYNCIO]);
    if (!asyncio)
        return false;
    /* Before 3.12 current_task is Python code, which a tracer would show. It reads this dict. */
    const char *source = fl_python_minor() < 12 ? "_current_tasks" : "current_task";
    PyObject *tasks = PyObject_GetAttrString(asyncio, "tasks");
    PyObject *current = tasks ? PyObject_GetAttrString(tasks, source) : NULL;
    PyObject *loop = current ? PyObject_GetAttrString(asyncio, "_get_running_loop") : NULL;
    Py_XDECREF(tasks);
    if (!loop) { /* it is still being imported */
        Py_XDECREF(current);
        PyErr_Clear();
        return false;
    }
    state->current_task = current;
    state->running_loop = loop;
    return true;
}

static const void *asyncio_task(struct fl_state *state)
{
    if (!state->running_loop && !find_asyncio(state))
        return NULL;
    PyObject *loop = PyObject_CallObject(state->running_loop, NULL);
    PyObject *task = NULL;
    if (loop && loop != Py_None && PyDict_Check(state->current_task)) {
        task = PyDict_GetItem(state->current_task, loop);
    } else if (loop && loop != Py_None) {
        task = PyObject_CallFunctionObjArgs(state->current_task, loop, NULL);
        Py_XDECREF(task);
    }
    Py_XDECREF(loop);
    PyErr_Clear();
    return task == Py_None ? NULL : task;
}

/* Other schedulers, such as trio, resume each task through the same outermost coroutine. */
static const void *foreign_task(bool in_coroutine)
{
    const void *outermost = fl_outermost_generator();
    return in_coroutine || (outermost && fl_task_has_strand(outermost)) ? outermost : NULL;
}

const void *fl_current_task(struct fl_state *state, bool in_coroutine)
{
    if (!fl_may_be_in_generator(PyThreadState_Get()))
        return NULL;
    const void *task = asyncio_task(state);
    return task ? task : foreign_task(in_coroutine);
}

/* A generator that makes a context manager yields to a block that belongs inside its scopes. */
static bool makes_context(struct fl_state *state, PyObject *frame)
{
    PyObject *caller = follow(fl_new_reference(frame), state->words[FL_WORD_BACK]);
    PyObject *code = NULL;
    if (caller && caller != Py_None)
        code = (PyObject *)PyFrame_GetCode((PyFrameObject *)caller);
    Py_XDECREF(caller);
    PyObject *name = follow(code, state->words[FL_WORD_NAME]);
    bool enters = name && (!PyUnicode_CompareWithASCIIString(name, "__enter__") ||
                           !PyUnicode_CompareWithASCIIString(name, "__aenter__"));
    Py_XDECREF(name);
    PyErr_Clear();
    return enters;
}

static struct fl_holder holder_of_block(struct fl_state *state, PyObject *frame, bool by_hand)
{
    if (!fl_may_be_in_generator(PyThreadState_Get()))
        return (struct fl_holder){ 0 };
    frame = frame ? frame : (PyObject *)PyEval_GetFrame();
    struct fl_block block = fl_block_of(state, frame);
    bool awaits = block.code_flags & FL_CODE_AWAITS, yields = block.code_flags & FL_CODE_YIELDS;
    struct fl_holder holder = { .task = fl_current_task(state, awaits) };
    if (!by_hand && !block.may_suspend)
        return holder;
    if (yields && !makes_context(state, frame)) {
        holder.generator = fl_innermost_generator();
        holder.interleaves = true;
    } else {
        holder.interleaves = awaits || (holder.task && (yields || by_hand));
    }
    return holder;
}

struct fl_holder fl_find_holder(struct fl_state *state, enum fl_hold hold, PyObject *frame)
{
    static const char never_running;
    if (hold == FL_HELD_BY_BLOCK || hold == FL_HELD_BY_HAND)
        return holder_of_block(state, frame, hold == FL_HELD_BY_HAND);
    return (struct fl_holder){
        .task = fl_current_task(state, hold == FL_HELD_BY_COROUTINE),
        .generator = hold == FL_HELD_BY_OPERATION ? &never_running : NULL,
        .interleaves = hold != FL_HELD_BY_CALL,
    };
}
