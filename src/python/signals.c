/* Counters, marks, and the link to the recorder. */
#include "python/state.h"
#include "python/text.h"
#include "python/uncaught.h"
#include "recording/ring.h"

static PyObject *counter(PyObject *module, PyObject *arguments, PyObject *keywords)
{
    static char *names[] = { "name", "value", NULL };
    PyObject *name;
    double value;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "Od:counter", names, &name, &value) ||
        !(name = fl_exact_str(name, "a counter's name")))
        return NULL;
    if (*fl_probe->listeners)
        fl_probe->counter(fl_scope_id(fl_state_of(module), name, NULL), value);
    Py_DECREF(name);
    return fl_none();
}

static PyObject *mark(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords)
{
    static char *names[] = { "text", NULL };
    PyObject *str;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "U:mark", names, &str))
        return NULL;
    if (*fl_probe->listeners) {
        char text[FL_MAX_NOTE];
        fl_copy_str(str, text, sizeof text);
        fl_probe->mark(text);
    }
    return fl_none();
}

static PyObject *announce(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    unsigned traits;
    if (!PyArg_ParseTuple(arguments, "I", &traits))
        return NULL;
    fl_probe->announce(traits);
    fl_watch_uncaught();
    return fl_none();
}

static PyObject *connect_probe(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *setting;
    if (!PyArg_ParseTuple(arguments, "z", &setting))
        return NULL;
    fl_probe->connect(setting);
    return fl_none();
}

static PyObject *recorded(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments))
{
    return PyBool_FromLong(*fl_probe->listeners & FL_LISTENER_RECORDER);
}

int fl_add_signals(PyObject *module)
{
    static PyMethodDef functions[] = {
        { "counter", (PyCFunction)(void (*)(void))counter, METH_VARARGS | METH_KEYWORDS,
          "counter(name, value)\n--\n\nRecords the present value of a named number." },
        { "mark", (PyCFunction)(void (*)(void))mark, METH_VARARGS | METH_KEYWORDS,
          "mark(text)\n--\n\nRecords that something happened at this moment." },
        { "announce", announce, METH_VARARGS, NULL },
        { "connect", connect_probe, METH_VARARGS, NULL },
        { "recorded", recorded, METH_NOARGS, NULL },
        { 0 },
    };
    return PyModule_AddFunctions(module, functions);
}
