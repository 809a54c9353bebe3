#include "python/uncaught.h"

/* Exported by every version, though not in the limited API. */
PyAPI_FUNC(PyObject *) PyInstanceMethod_New(PyObject *function);

/* Stands in the worker's __dict__ for its `run` until it is called. */
static PyObject *run_worker(PyObject *process, PyObject *unused)
{
    (void)unused;
    Py_INCREF(process);
    PyObject *name = PyUnicode_FromString("run");
    if (!name || PyObject_GenericSetAttr(process, name, NULL)) /* not the job's __delattr__ */
        PyErr_Clear();
    Py_XDECREF(name);
    PyObject *result = PyObject_CallMethod(process, "run", NULL);
    Py_DECREF(process);
    if (result)
        return result;
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (error)
        fl_report_uncaught(error, traceback);
    PyErr_Restore(type, error, traceback);
    return NULL;
}

static void stand_in_for_run(PyObject *process)
{
    static PyMethodDef method = { "run", run_worker, METH_NOARGS, NULL };
    PyObject *attributes = PyObject_GetAttrString(process, "__dict__");
    PyObject *stand_in = NULL;
    if (attributes && PyDict_Check(attributes) && !PyDict_GetItemString(attributes, "run"))
        stand_in = PyCFunction_NewEx(&method, process, NULL);
    if (stand_in)
        PyDict_SetItemString(attributes, "run", stand_in);
    Py_XDECREF(stand_in);
    Py_XDECREF(attributes);
    PyErr_Clear();
}

/* multiprocessing prints a worker's exception by itself, in _bootstrap, and calls no hook. */
static PyObject *bootstrap(PyObject *original, PyObject *arguments, PyObject *keywords)
{
    if (PyTuple_Size(arguments) > 0)
        stand_in_for_run(PyTuple_GetItem(arguments, 0));
    return PyObject_Call(original, arguments, keywords);
}

void fl_watch_workers(void)
{
    static PyMethodDef method = { "_bootstrap", (PyCFunction)(void (*)(void))bootstrap,
                                  METH_VARARGS | METH_KEYWORDS, NULL };
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), "multiprocessing.process");
    PyObject *type = module ? PyObject_GetAttrString(module, "BaseProcess") : NULL;
    PyObject *original = type ? PyObject_GetAttrString(type, "_bootstrap") : NULL;
    PyObject *function = original ? PyCFunction_NewEx(&method, original, NULL) : NULL;
    PyObject *unbound = function ? PyInstanceMethod_New(function) : NULL;
    if (unbound)
        PyObject_SetAttrString(type, "_bootstrap", unbound);
    Py_XDECREF(unbound);
    Py_XDECREF(function);
    Py_XDECREF(original);
    Py_XDECREF(type);
    PyErr_Clear();
}
