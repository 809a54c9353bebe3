/* All of this is C, so it adds nothing to a traceback. An audit hook would be simpler, but any such
 * hook slows copy.deepcopy by a fifth. */
#include "python/uncaught.h"

#include <stdatomic.h>
#include <stddef.h>

#include "base/array.h"
#include "python/text.h"
#include "recording/ring.h"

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
    /* Either may be the type alone. */
    size_t len = strnlen(text, strlen(failed.text));
    return failed.error == error && strncmp(failed.text, text, len) == 0;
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
void fl_report_uncaught(PyObject *error, PyObject *traceback)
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

/* Python sets sys.last_value before it calls any hook. So do prompts, test runners and libraries
 * that print an error and go on, but theirs did not reach the top of the program. */
static void report_last_value(void)
{
    static const void *reported;
    PyObject *error = PySys_GetObject("last_value"), *traceback = PySys_GetObject("last_traceback");
    if (!error || error == reported || PySys_GetObject("ps1") || !fl_reached_the_top(traceback))
        return;
    reported = error;
    Py_INCREF(error);
    Py_XINCREF(traceback);
    fl_report_uncaught(error, traceback);
    Py_XDECREF(traceback);
    Py_DECREF(error);
}

static PyObject *pythons_hook;

static PyObject *excepthook(PyObject *sys, PyObject *arguments)
{
    (void)sys;
    report_last_value();
    return PyObject_Call(pythons_hook, arguments, NULL);
}

/* The default hook, under both its names, becomes one that looks the same. */
static void watch_default_hook(void)
{
    static char doc[256];
    static PyMethodDef method = { "excepthook", excepthook, METH_VARARGS, doc };
    PyObject *hook = PySys_GetObject("__excepthook__");
    if (!hook || !PyCFunction_Check(hook))
        return;
    char signature[96], text[128];
    fl_copy_attribute(hook, "__text_signature__", signature, sizeof signature);
    fl_copy_attribute(hook, "__doc__", text, sizeof text);
    snprintf(doc, sizeof doc, "excepthook%s\n--\n\n%s", signature, text);
    PyObject *name = PyObject_GetAttrString(hook, "__module__");
    PyObject *ours = name ? PyCFunction_NewEx(&method, PyCFunction_GetSelf(hook), name) : NULL;
    pythons_hook = fl_new_reference(hook);
    if (ours && PySys_SetObject("__excepthook__", ours) == 0 &&
        PySys_GetObject("excepthook") == hook)
        PySys_SetObject("excepthook", ours);
    Py_XDECREF(ours);
    Py_XDECREF(name);
}

static PyObject *at_exit(PyObject *self, PyObject *unused)
{
    (void)self;
    (void)unused;
    report_last_value();
    return fl_none();
}

/* For a job whose own hook does not call the default one. */
static void watch_exit(void)
{
    static PyMethodDef method = { "at_exit", at_exit, METH_NOARGS, NULL };
    PyObject *modules = PyImport_GetModuleDict();
    bool was_imported = PyDict_GetItemString(modules, "atexit");
    /* Never released: in Python 3.9 it holds the callbacks. */
    PyObject *module = PyImport_ImportModule("atexit");
    if (!module)
        return;
    if (!was_imported)
        PyDict_DelItemString(modules, "atexit");
    Py_DecRef(PyObject_CallMethod(module, "register", "N", PyCFunction_NewEx(&method, NULL, NULL)));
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

void fl_watch_uncaught(void)
{
    static void (*const steps[])(void) = { watch_default_hook, watch_exit, watch_forks,
                                           fl_watch_workers };
    static bool watching;
    if (watching || !probe_is_new_enough())
        return;
    watching = true;
    for (size_t i = 0; i < FL_COUNT(steps); i++) {
        steps[i]();
        PyErr_Clear();
    }
}

static PyObject *watch_new_workers(PyObject *module, PyObject *unused)
{
    (void)module;
    (void)unused;
    if (probe_is_new_enough())
        fl_watch_workers();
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
