/* Callbacks for sys.monitoring, from 3.12 on. Each is an object with a vectorcall function of its
 * own: a built-in function costs more, and fails at the recursion limit. */
#include "python/trace_calls.h"

#include <structmember.h>

#include "base/array.h"

#define HAS_VECTORCALL (1UL << 11) /* in the stable ABI since 3.12 */

typedef PyObject *vectorcall(PyObject *callable, PyObject *const *arguments, size_t count,
                             PyObject *keywords);

struct callback {
    PyObject base;
    vectorcall *function;
};

/* sys.monitoring.DISABLE, which stops the event at that place in the code for good. */
static PyObject *disable;

/* None is immortal here, so it is returned without a new reference. */
static PyObject *on_entry(PyObject *Py_UNUSED(callable), PyObject *const *arguments,
                          size_t Py_UNUSED(count), PyObject *Py_UNUSED(keywords))
{
    return FL_LIKELY(fl_call_enter(arguments[0], NULL)) ? Py_None : fl_new_reference(disable);
}

static PyObject *on_return(PyObject *Py_UNUSED(callable), PyObject *const *arguments,
                           size_t Py_UNUSED(count), PyObject *Py_UNUSED(keywords))
{
    return FL_LIKELY(fl_call_leave(arguments[0])) ? Py_None : fl_new_reference(disable);
}

/* The events of exceptions can't be disabled. */
static PyObject *on_throw(PyObject *callable, PyObject *const *arguments, size_t count,
                          PyObject *keywords)
{
    if (on_entry(callable, arguments, count, keywords) == disable)
        Py_DECREF(disable);
    return Py_None;
}

static PyObject *on_unwinding(PyObject *Py_UNUSED(callable), PyObject *const *arguments,
                              size_t Py_UNUSED(count), PyObject *Py_UNUSED(keywords))
{
    fl_call_leave(arguments[0]);
    return Py_None;
}

static PyObject *refuse_call(PyObject *Py_UNUSED(callable), PyObject *Py_UNUSED(arguments),
                             PyObject *Py_UNUSED(keywords))
{
    return PyErr_Format(PyExc_TypeError, "only sys.monitoring may call this");
}

static PyMemberDef members[] = {
    { "__vectorcalloffset__", T_PYSSIZET, offsetof(struct callback, function), READONLY, NULL },
    { 0 },
};
static PyType_Slot slots[] = { { Py_tp_call, refuse_call }, { Py_tp_members, members }, { 0 } };
static PyType_Spec specification = { .name = "floodline._native.TraceCallback",
                                     .basicsize = sizeof(struct callback),
                                     .flags = Py_TPFLAGS_DEFAULT | HAS_VECTORCALL,
                                     .slots = slots };

PyObject *fl_trace_callbacks(PyObject *Py_UNUSED(module), PyObject *sentinel)
{
    static vectorcall *const functions[] = { on_entry, on_return, on_throw, on_unwinding };
    disable = fl_new_reference(sentinel);
    PyObject *type = PyType_FromSpec(&specification);
    PyObject *callbacks = type ? PyTuple_New(FL_COUNT(functions)) : NULL;
    for (size_t i = 0; callbacks && i < FL_COUNT(functions); i++) {
        PyObject *callback = PyType_GenericAlloc((PyTypeObject *)type, 0);
        if (callback) {
            ((struct callback *)callback)->function = functions[i];
            PyTuple_SetItem(callbacks, i, callback);
        } else {
            Py_CLEAR(callbacks);
        }
    }
    Py_XDECREF(type);
    return callbacks;
}
