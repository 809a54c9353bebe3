#include "python/module.h"

static PyObject *announce(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    unsigned traits;
    if (!PyArg_ParseTuple(arguments, "I", &traits))
        return NULL;
    fl_probe->announce(traits);
    return fl_none();
}

static PyObject *counter(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct fl_scope name = { 0 };
    double value;
    if (!PyArg_ParseTuple(arguments, "sd", &name.name, &value))
        return NULL;
    fl_probe->counter(fl_probe->define(&name), value);
    return fl_none();
}

static PyObject *mark(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *text;
    if (!PyArg_ParseTuple(arguments, "s", &text))
        return NULL;
    fl_probe->mark(text);
    return fl_none();
}

static PyMethodDef functions[] = {
    { "announce", announce, METH_VARARGS, NULL },
    { "counter", counter, METH_VARARGS, NULL },
    { "mark", mark, METH_VARARGS, NULL },
    { 0 },
};

int fl_add_signals(PyObject *module)
{
    return PyModule_AddFunctions(module, functions);
}
