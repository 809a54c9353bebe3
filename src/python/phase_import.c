/* Learns that the job has imported a package. Python code here would show in the import's
 * tracebacks, take the blame for its warnings, and be offered to torch.compile. */
#include <stdlib.h>

#include "base/array.h"
#include "python/module.h"
#include "python/uncaught.h"
#include "recording/ring.h"

/* A result of NULL becomes None, unless the job is being interrupted. */
static PyObject *quietly(PyObject *result)
{
    if (result || !PyErr_ExceptionMatches(PyExc_Exception))
        return result;
    const char *debug = getenv("FLOODLINE_DEBUG");
    if (debug && *debug)
        PyErr_PrintEx(0);
    PyErr_Clear();
    return fl_none();
}

static PyObject *install(PyObject *module, PyObject *name)
{
    (void)module;
    PyObject *full_name = PyUnicode_FromFormat("_floodline._%S", name);
    PyObject *part = full_name ? PyImport_Import(full_name) : NULL;
    PyObject *result = part ? PyObject_CallMethod(part, "install", NULL) : NULL;
    Py_XDECREF(part);
    Py_XDECREF(full_name);
    return quietly(result);
}

/* The items of the tuple `waiting`. */
enum {
    LOADER,
    OWN_ATTRIBUTE, /* the exec_module in the loader's own __dict__, or None */
    EXECUTE,
    CALLBACK
};

static PyObject *execute_then_call(PyObject *waiting, PyObject *module)
{
    Py_INCREF(waiting);
    PyObject *loader = PyTuple_GetItem(waiting, LOADER);
    PyObject *own = PyTuple_GetItem(waiting, OWN_ATTRIBUTE);
    if (PyObject_SetAttrString(loader, "exec_module", own == Py_None ? NULL : own))
        PyErr_Clear();
    PyObject *result =
        PyObject_CallFunctionObjArgs(PyTuple_GetItem(waiting, EXECUTE), module, NULL);
    if (result) {
        Py_DECREF(result);
        result = PyObject_CallNoArgs(PyTuple_GetItem(waiting, CALLBACK));
    }
    Py_DECREF(waiting);
    return result;
}

static PyObject *own_attribute(PyObject *loader)
{
    PyObject *attributes = PyObject_GetAttrString(loader, "__dict__");
    PyObject *own = attributes ? PyMapping_GetItemString(attributes, "exec_module") : NULL;
    Py_XDECREF(attributes);
    PyErr_Clear();
    return own ? own : fl_none();
}

static PyObject *call_after_import(PyObject *module, PyObject *arguments)
{
    static PyMethodDef method = { "exec_module", execute_then_call, METH_O, NULL };
    (void)module;
    PyObject *loader, *callback;
    if (!PyArg_ParseTuple(arguments, "OO", &loader, &callback))
        return NULL;
    PyObject *own = own_attribute(loader);
    PyObject *execute = PyObject_GetAttrString(loader, "exec_module");
    PyObject *waiting = execute ? PyTuple_Pack(4, loader, own, execute, callback) : NULL;
    PyObject *stand_in = waiting ? PyCFunction_NewEx(&method, waiting, NULL) : NULL;
    bool failed = !stand_in || PyObject_SetAttrString(loader, "exec_module", stand_in);
    Py_XDECREF(stand_in);
    Py_XDECREF(waiting);
    Py_XDECREF(execute);
    Py_DECREF(own);
    return quietly(failed ? NULL : fl_none());
}

static bool is_watched(PyObject *name)
{
    static const char *const names[] = { "torch", "nvtx", "floodline", "multiprocessing.process",
                                         "IPython.core.interactiveshell" };
    for (size_t i = 0; PyUnicode_Check(name) && i < FL_COUNT(names); i++)
        if (PyUnicode_CompareWithASCIIString(name, names[i]) == 0)
            return true;
    return false;
}

/* If another finder raises, the import goes on to meet that finder by itself. */
static PyObject *find_spec(PyObject *watcher, PyObject *arguments, PyObject *keywords)
{
    static char *names[] = { "fullname", "path", "target", NULL };
    PyObject *name, *path = Py_None, *target = Py_None;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O|OO", names, &name, &path, &target))
        return NULL;
    if (!is_watched(name))
        return fl_none();
    PyObject *imports = PyImport_ImportModule("_floodline._imports");
    PyObject *spec =
        imports ? PyObject_CallMethod(imports, "find_spec", "OOOO", watcher, name, path, target)
                : NULL;
    Py_XDECREF(imports);
    return quietly(spec);
}

static PyObject *invalidate_caches(PyObject *watcher, PyObject *unused)
{
    (void)watcher;
    (void)unused;
    return fl_none();
}

static PyObject *watch_imports(PyObject *module, PyObject *unused)
{
    static PyMethodDef methods[] = {
        { "find_spec", (PyCFunction)(void (*)(void))find_spec, METH_VARARGS | METH_KEYWORDS, NULL },
        { "invalidate_caches", invalidate_caches, METH_NOARGS, NULL },
        { 0 },
    };
    static PyType_Slot slots[] = { { Py_tp_methods, methods }, { 0, NULL } };
    static PyType_Spec definition = { "_floodline.Watcher", sizeof(PyObject), 0, Py_TPFLAGS_DEFAULT,
                                      slots };
    (void)unused;
    fl_probe->announce(FL_TRAIT_PYTHON);
    fl_watch_uncaught();
    PyObject *finders = PySys_GetObject("meta_path");
    if (!finders)
        return fl_none();
    PyObject *type = PyType_FromSpec(&definition);
    PyObject *watcher = type ? PyObject_CallNoArgs(type) : NULL;
    bool failed = !watcher || PyList_Insert(finders, 0, watcher);
    Py_XDECREF(watcher);
    Py_XDECREF(type);
    if (failed)
        return NULL;
    /* A .pth file may have imported it. */
    if (PyDict_GetItemString(PyImport_GetModuleDict(), "torch"))
        return PyObject_CallMethod(module, "install", "s", "torch");
    return fl_none();
}

int fl_add_phase_import(PyObject *module)
{
    static PyMethodDef functions[] = {
        { "watch_imports", watch_imports, METH_NOARGS,
          "Announces this process, and puts a finder first on sys.meta_path." },
        { "install", install, METH_O, "Calls _floodline._NAME.install, whose failure is silent." },
        { "call_after_import", call_after_import, METH_VARARGS,
          "Calls back once, when this loader has run a module to its end." },
        { 0 },
    };
    return PyModule_AddFunctions(module, functions);
}
