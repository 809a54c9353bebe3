#include "python/tally.h"

#include "base/array.h"
#include "base/units.h"
#include "python/interpreter.h"

enum {
    MOST_ERRORS = 20,
    MOST_METADATA = 64,
};

struct figures {
    long long count, error_count;
    double total, self, least, most;
    struct memory {
        int64_t retained, peak;
    } host, gpu;
};

struct tally {
    PyObject ob_base;
    struct figures figures;
    PyObject *errors;   /* {text: count} */
    PyObject *metadata; /* the latest value of each key */
};

/* A new reference. */
static struct tally *find_or_add(struct fl_state *state, PyObject *tallies, PyObject *key)
{
    PyObject *found = PyDict_GetItemWithError(tallies, key);
    if (found) {
        Py_INCREF(found);
    } else if (!PyErr_Occurred()) {
        struct tally *made = (struct tally *)PyType_GenericAlloc(state->tally_type, 0);
        /* Allocating can run a finalizer, and another thread, which may have got here first. */
        if (made && (made->errors = PyDict_New()) && (made->metadata = PyDict_New()))
            found = PyObject_CallMethod(tallies, "setdefault", "OO", key, made);
        Py_XDECREF((PyObject *)made);
    }
    if (found && Py_TYPE(found) != state->tally_type) {
        PyErr_Format(PyExc_TypeError, "expected a tally, not %R", Py_TYPE(found));
        Py_CLEAR(found);
    }
    return (struct tally *)found;
}

static void add_memory(struct memory *memory, const struct fl_memory_use *use)
{
    if (use->before != FL_UNKNOWN && use->after != FL_UNKNOWN)
        memory->retained += use->after - use->before;
    memory->peak = fl_max(memory->peak, use->peak);
}

static int add_error(PyObject *errors, PyObject *text)
{
    PyObject *earlier = PyDict_GetItem(errors, text);
    if (!earlier && PyDict_Size(errors) >= MOST_ERRORS)
        return 0;
    PyObject *count = PyLong_FromLongLong(earlier ? PyLong_AsLongLong(earlier) + 1 : 1);
    int result = count ? PyDict_SetItem(errors, text, count) : -1;
    Py_XDECREF(count);
    return result;
}

static int add_metadata(PyObject *kept, PyObject *metadata)
{
    PyObject *key, *value;
    for (Py_ssize_t at = 0; PyDict_Next(metadata, &at, &key, &value);)
        if ((PyDict_Size(kept) < MOST_METADATA || PyDict_GetItem(kept, key)) &&
            PyDict_SetItem(kept, key, value))
            return -1;
    return 0;
}

int fl_tally_add(struct fl_state *state, PyObject *tallies, PyObject *key,
                 const struct fl_outcome *outcome)
{
    struct tally *tally = find_or_add(state, tallies, key);
    if (!tally)
        return -1;
    struct figures *figures = &tally->figures;
    if (!figures->count++ || outcome->duration < figures->least)
        figures->least = outcome->duration;
    if (outcome->duration > figures->most)
        figures->most = outcome->duration;
    figures->total += outcome->duration;
    figures->self += outcome->self;
    add_memory(&figures->host, &outcome->host);
    add_memory(&figures->gpu, &outcome->gpu);
    bool failed = outcome->error != Py_None;
    figures->error_count += failed;
    int result = failed ? add_error(tally->errors, outcome->error) : 0;
    if (!result)
        result = add_metadata(tally->metadata, outcome->metadata);
    Py_DECREF(&tally->ob_base);
    return result;
}

static double mib(int64_t bytes)
{
    return (double)bytes / FL_BYTES_PER_MIB;
}

static PyObject *read_tally(PyObject *self, PyObject *Py_UNUSED(arguments))
{
    const struct tally *tally = (struct tally *)self;
    const struct figures now = tally->figures;
    // clang-format off
    return Py_BuildValue("{sL sd sd sd sd sd sd sd sd s{} sd sL sN sN}",
        "call_count", now.count,
        "total_time", now.total,
        "min_time", now.least,
        "max_time", now.most,
        "avg_time", now.count ? now.total / (double)now.count : 0.0,
        "total_memory", mib(now.host.retained),
        "peak_memory", mib(now.host.peak),
        "gpu_total_memory", mib(now.gpu.retained),
        "gpu_peak_memory", mib(now.gpu.peak),
        "metadata",
        "self_time", now.self,
        "error_count", now.error_count,
        "errors", PyDict_Copy(tally->errors),
        "last_metadata", PyDict_Copy(tally->metadata));
    // clang-format on
}

/* Metadata may lead back to the profiler. Clearing the dict is enough to break such a cycle. */
static int traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(((struct tally *)self)->metadata);
    Py_VISIT(Py_TYPE(self));
    return 0;
}

static void release(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    Py_XDECREF(((struct tally *)self)->errors);
    Py_XDECREF(((struct tally *)self)->metadata);
    PyObject_GC_Del(self);
    Py_DECREF(type);
}

int fl_add_tally(PyObject *module)
{
    static PyMethodDef methods[] = { { "read", read_tally, METH_NOARGS, NULL }, { 0 } };
    PyType_Slot slots[] = {
        { Py_tp_new, fl_refuse_new },
        { Py_tp_dealloc, release },
        { Py_tp_traverse, traverse },
        { Py_tp_methods, methods },
        { 0 },
    };
    PyType_Spec spec = { "floodline._native.Tally", sizeof(struct tally), 0,
                         Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC, slots };
    return (fl_state_of(module)->tally_type = (PyTypeObject *)PyType_FromSpec(&spec)) ? 0 : -1;
}
