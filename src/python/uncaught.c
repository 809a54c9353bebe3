/* All of this is C, so it adds nothing to a traceback, and sys.excepthook is left alone. */
#include "python/uncaught.h"

#include <stdatomic.h>
#include <stddef.h>

#include "python/text.h"
#include "recording/ring.h"

/* Exported by every version, though not in the limited API. */
PyAPI_FUNC(int) PySys_AddAuditHook(int (*hook)(const char *, PyObject *, void *), void *context);
PyAPI_FUNC(PyObject *) PyInstanceMethod_New(PyObject *function);

/* The first scope that the latest exception has ended. Holding the exception would keep its frames
 * alive, so its text tells it from another at the same address. */
static struct {
    const void *error;
    char text[128];
    uint32_t scope;
} failed;

static bool probe_is_new_enough(void)
{
    return fl_probe->size >= offsetof(struct fl_probe, uncaught) + sizeof fl_probe->uncaught;
}

static bool is_failed(PyObject *error, const char *text)
{
    return failed.error == error && strncmp(failed.text, text, sizeof failed.text - 1) == 0;
}

void fl_note_failed_scope(PyObject *error, const char *text, uint32_t scope)
{
    if (is_failed(error, text) || !probe_is_new_enough())
        return;
    failed.error = error;
    failed.scope = scope ? scope : fl_probe->innermost();
    snprintf(failed.text, sizeof failed.text, "%s", text);
}

static uint32_t scope_of(PyObject *error)
{
    char text[FL_MAX_NAME];
    PyObject *cause = PyException_GetCause(error);
    PyObject *suspect = failed.error == error ? error : cause;
    bool same = suspect && failed.error == suspect &&
                fl_describe_error(suspect, text, sizeof text) && is_failed(suspect, text);
    Py_XDECREF(cause);
    return same ? failed.scope : 0;
}

/* The process may be out of memory, so the text has its place already. */
static void report(PyObject *error, PyObject *traceback)
{
    static char text[FL_MAX_TRACEBACK];
    static atomic_flag busy = ATOMIC_FLAG_INIT;
    if (!(*fl_probe->listeners & FL_LISTENER_RECORDER) || !PyExceptionInstance_Check(error) ||
        PyErr_GivenExceptionMatches(error, PyExc_SystemExit) ||
        PyErr_GivenExceptionMatches(error, PyExc_KeyboardInterrupt) ||
        atomic_flag_test_and_set(&busy))
        return;
    size_t len = fl_write_traceback(error, traceback, text, sizeof text);
    PyErr_Clear();
    fl_probe->uncaught(text, len, scope_of(error));
    PyErr_Clear();
    atomic_flag_clear(&busy);
}

/* Python raises this event before it calls the hook, whichever that is by then. A library that
 * prints an error and goes on has a Python caller, and a prompt goes on too. */
static int audit(const char *event, PyObject *arguments, void *context)
{
    (void)context;
    if (event[0] == 's' && strcmp(event, "sys.excepthook") == 0 && !PyEval_GetFrame() &&
        !PySys_GetObject("ps1") && PyTuple_Size(arguments) == 4)
        report(PyTuple_GetItem(arguments, 2), PyTuple_GetItem(arguments, 3));
    return 0;
}

static PyObject *after_fork(PyObject *self, PyObject *unused)
{
    (void)self;
    (void)unused;
    fl_probe->lend_memory();
    return fl_none();
}

static void watch_forks(void)
{
    static PyMethodDef method = { "after_fork", after_fork, METH_NOARGS, NULL };
    PyObject *posix = PyImport_ImportModule("posix");
    PyObject *add = posix ? PyObject_GetAttrString(posix, "register_at_fork") : NULL;
    PyObject *none = add ? PyTuple_New(0) : NULL;
    PyObject *keywords =
        none ? Py_BuildValue("{sN}", "after_in_child", PyCFunction_NewEx(&method, NULL, NULL))
             : NULL;
    Py_DecRef(keywords ? PyObject_Call(add, none, keywords) : NULL);
    Py_XDECREF(keywords);
    Py_XDECREF(none);
    Py_XDECREF(add);
    Py_XDECREF(posix);
}

/* Stands in the worker's __dict__ for its `run` until it is called. */
static PyObject *run_worker(PyObject *process, PyObject *unused)
{
    (void)unused;
    Py_INCREF(process);
    if (PyObject_SetAttrString(process, "run", NULL))
        PyErr_Clear();
    PyObject *result = PyObject_CallMethod(process, "run", NULL);
    Py_DECREF(process);
    if (result)
        return result;
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (error)
        report(error, traceback);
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

static void watch_workers(void)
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

void fl_watch_uncaught(void)
{
    static bool watching;
    if (watching || !probe_is_new_enough())
        return;
    watching = true;
    if (PySys_AddAuditHook(audit, NULL) == 0)
        watch_forks();
    PyErr_Clear();
    watch_workers();
}

static PyObject *watch_new_workers(PyObject *module, PyObject *unused)
{
    (void)module;
    (void)unused;
    if (probe_is_new_enough())
        watch_workers();
    return fl_none();
}

int fl_add_uncaught(PyObject *module)
{
    static PyMethodDef functions[] = {
        { "watch_workers", watch_new_workers, METH_NOARGS,
          "Once multiprocessing is imported, has its processes report what they fail with." },
        { 0 },
    };
    return PyModule_AddFunctions(module, functions);
}
