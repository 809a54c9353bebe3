/* What floodline._trace calls to start and stop tracing. */
#include "python/trace_calls.h"

#include "recording/ring.h"

struct fl_tracer fl_tracer;

static bool copy_globs(PyObject *list, struct fl_globs *globs)
{
    size_t count = PyList_Size(list);
    globs->items = calloc(count + 1, sizeof *globs->items);
    for (; globs->items && globs->count < count; globs->count++) {
        const char *glob = PyBytes_AsString(PyList_GetItem(list, globs->count));
        if (!glob || !(globs->items[globs->count] = strdup(glob)))
            return false;
    }
    return globs->items != NULL;
}

static void choose_layout(void)
{
    const struct fl_python_layout *layout = fl_python_layout_of(fl_tracer.minor);
    if (!layout)
        return;
    bool from_thread = layout->minor >= 12;
    fl_tracer.layout = *layout;
    fl_tracer.path[0] = from_thread ? layout->thread.frame : layout->frame.data;
    fl_tracer.path[1] = from_thread ? layout->thread.frame_within : -1;
    fl_tracer.path[2] = -1;
}

static PyObject *start(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    /* The main interpreter starts first, and what is kept here can serve only one. */
    if (fl_tracer.minor)
        return fl_none();
    int minor, depth, debug;
    long long least;
    PyObject *folder, *include, *exclude;
    if (!PyArg_ParseTuple(arguments, "iUiLO!O!p", &minor, &folder, &depth, &least, &PyList_Type,
                          &include, &PyList_Type, &exclude, &debug))
        return NULL;
    fl_tracer = (struct fl_tracer){ .most_open = (int64_t)depth + 1,
                                    .least = least,
                                    .debug = debug,
                                    .minor = minor,
                                    .own_folder = fl_copy_utf8(folder) };
    choose_layout();
    if (!fl_tracer.own_folder || !copy_globs(include, &fl_tracer.include) ||
        !copy_globs(exclude, &fl_tracer.exclude))
        return PyErr_Occurred() ? NULL : PyErr_NoMemory();
    if (!fl_sites_start() || !fl_names_start() || !fl_calls_start())
        return NULL;
    fl_probe->announce(FL_TRAIT_PYTHON | FL_TRAIT_TRACED);
    return PyLong_FromLong(*fl_probe->listeners);
}

static PyObject *stop(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    fl_calls_stop();
    return fl_none();
}

int fl_add_trace(PyObject *module)
{
    static PyMethodDef functions[] = {
        { "trace_start", start, METH_VARARGS, NULL },
        { "trace_stop", stop, METH_NOARGS, NULL },
        { "trace_callbacks", fl_trace_callbacks, METH_O, NULL },
        { "trace_by_profile", fl_trace_by_profile, METH_O, NULL },
        { 0 },
    };
    return PyModule_AddFunctions(module, functions);
}
