/* The parts of floodline._native. Each adds its names to the module: 0, or -1 with an exception.
 *
 * One binary serves every CPython from 3.9 on, so avoid the macros that newer headers define for
 * their own version alone: Py_RETURN_NONE, Py_RETURN_TRUE and their kin. */
#ifndef FL_PYTHON_MODULE_H
#define FL_PYTHON_MODULE_H
#include <Python.h>

#include "probe/probe.h"

/* Set before any part is added. */
extern const struct fl_probe *fl_probe;

int fl_add_state(PyObject *module);
int fl_add_signals(PyObject *module);
int fl_add_scope(PyObject *module);
int fl_add_scope_run(PyObject *module);
int fl_add_stage_call(PyObject *module);
int fl_add_rank(PyObject *module);
int fl_add_tally(PyObject *module);
int fl_add_trace(PyObject *module);
int fl_add_phase(PyObject *module);
int fl_add_phase_import(PyObject *module);
int fl_add_uncaught(PyObject *module);
int fl_add_gpu_memory(PyObject *module);
int fl_add_gpu_timer(PyObject *module);
int fl_add_gpu_captures(PyObject *module);
int fl_add_gpu_reports(PyObject *module);

static inline PyObject *fl_new_reference(PyObject *object)
{
    Py_INCREF(object);
    return object;
}

/* By the function, which knows whether None is immortal. */
static inline PyObject *fl_none(void)
{
    Py_IncRef(Py_None);
    return Py_None;
}
#endif
