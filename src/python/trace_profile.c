/* The profile hook, before 3.12. A thread has only one, so the job's own profiler displaces it. */
#include "python/trace_calls.h"

#include <dlfcn.h>

enum {
    EVENT_CALL = 0,   /* PyTrace_CALL */
    EVENT_RETURN = 3, /* PyTrace_RETURN */
};

typedef int profile_hook(PyObject *state, PyFrameObject *frame, int event, PyObject *argument);
typedef int audit_hook(const char *event, PyObject *arguments, void *state);

static void (*set_profile)(profile_hook *hook, PyObject *state);
static void (*write_unraisable)(const char *where, PyObject *object);
static _Thread_local bool hooked;

static int on_event(PyObject *Py_UNUSED(state), PyFrameObject *frame, int event,
                    PyObject *Py_UNUSED(argument))
{
    if (event != EVENT_CALL && event != EVENT_RETURN)
        return 0;
    PyObject *code = (PyObject *)PyFrame_GetCode(frame);
    if (event == EVENT_CALL)
        fl_call_enter(code, frame);
    else
        fl_call_leave(code);
    Py_DECREF(code);
    return 0;
}

static void hook_this_thread(void)
{
    set_profile(on_event, NULL);
    hooked = true;
}

/* Open calls whose returns go unseen would be blamed for all that follows. */
static int on_audit(const char *event, PyObject *Py_UNUSED(arguments), void *Py_UNUSED(state))
{
    static bool warned;
    if (strcmp(event, "sys.setprofile") != 0 || !hooked || !fl_tracer.most_open)
        return 0;
    hooked = false;
    fl_calls_end_in_this_thread();
    if (!warned)
        dprintf(STDERR_FILENO, "floodline: the job set its own profiler, which ends the tracing of "
                               "that thread; from Python 3.12 on, both can run\n");
    warned = true;
    return 0;
}

static PyObject *run_hooked(PyObject *function, PyObject *arguments, PyObject *keywords)
{
    hook_this_thread();
    PyObject *result = PyObject_Call(function, arguments, keywords);
    if (result || !write_unraisable || PyErr_ExceptionMatches(PyExc_SystemExit))
        return result;
    /* As our caller would, but naming the job's function. */
    write_unraisable("in thread started by", function);
    return fl_none();
}

static PyObject *start_hooked_thread(PyObject *start_new_thread, PyObject *arguments)
{
    static PyMethodDef runner = { "run", (PyCFunction)(void (*)(void))run_hooked,
                                  METH_VARARGS | METH_KEYWORDS, NULL };
    Py_ssize_t count = PyTuple_Size(arguments);
    if (count < 2 || count > 3 || !PyCallable_Check(PyTuple_GetItem(arguments, 0)))
        return PyObject_CallObject(start_new_thread, arguments); /* for its complaint */
    PyObject *function = PyCFunction_NewEx(&runner, PyTuple_GetItem(arguments, 0), NULL);
    if (!function)
        return NULL;
    PyObject *keywords = count == 3 ? PyTuple_GetItem(arguments, 2) : NULL;
    PyObject *thread = PyObject_CallFunctionObjArgs(start_new_thread, function,
                                                    PyTuple_GetItem(arguments, 1), keywords, NULL);
    Py_DECREF(function);
    return thread;
}

PyObject *fl_trace_by_profile(PyObject *Py_UNUSED(module), PyObject *start_new_thread)
{
    static PyMethodDef starter = { "start_new_thread", start_hooked_thread, METH_VARARGS, NULL };
    int (*add_audit_hook)(audit_hook *, void *) = dlsym(RTLD_DEFAULT, "PySys_AddAuditHook");
    set_profile = dlsym(RTLD_DEFAULT, "PyEval_SetProfile");
    write_unraisable = dlsym(RTLD_DEFAULT, "_PyErr_WriteUnraisableMsg");
    if (!set_profile || !add_audit_hook)
        return PyErr_Format(PyExc_RuntimeError, "this Python has no profile hook");
    if (add_audit_hook(on_audit, NULL))
        return NULL;
    hook_this_thread();
    return PyCFunction_NewEx(&starter, start_new_thread, NULL);
}
