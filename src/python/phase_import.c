/* Learns that an import has finished. A Python wrapper would show in the import's tracebacks, and
 * take the blame for its warnings. */
#include "python/module.h"

/* `waiting` holds the loader, its own exec_module and the callback. */
static PyObject *execute_then_call(PyObject *waiting, PyObject *module)
{
    Py_INCREF(waiting);
    if (PyObject_SetAttrString(PyTuple_GetItem(waiting, 0), "exec_module", NULL))
        PyErr_Clear();
    PyObject *result = PyObject_CallFunctionObjArgs(PyTuple_GetItem(waiting, 1), module, NULL);
    if (result) {
        Py_DECREF(result);
        result = PyObject_CallNoArgs(PyTuple_GetItem(waiting, 2));
    }
    Py_DECREF(waiting);
    return result;
}

static PyObject *call_after_import(PyObject *module, PyObject *arguments)
{
    static PyMethodDef method = { "exec_module", execute_then_call, METH_O, NULL };
    (void)module;
    PyObject *loader, *callback;
    if (!PyArg_ParseTuple(arguments, "OO", &loader, &callback))
        return NULL;
    PyObject *execute = PyObject_GetAttrString(loader, "exec_module");
    PyObject *waiting = execute ? PyTuple_Pack(3, loader, execute, callback) : NULL;
    PyObject *stand_in = waiting ? PyCFunction_NewEx(&method, waiting, NULL) : NULL;
    bool failed = !stand_in || PyObject_SetAttrString(loader, "exec_module", stand_in);
    Py_XDECREF(stand_in);
    Py_XDECREF(waiting);
    Py_XDECREF(execute);
    return failed ? NULL : fl_none();
}

int fl_add_phase_import(PyObject *module)
{
    static PyMethodDef functions[] = {
        { "call_after_import", call_after_import, METH_VARARGS,
          "Calls back once, when this loader has run a module to its end." },
        { 0 },
    };
    return PyModule_AddFunctions(module, functions);
}
