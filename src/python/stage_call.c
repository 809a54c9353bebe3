/* One call, block or operation of the stage profiler, from its start to its entry. _native.pyi
 * describes the arguments. */
#include "python/span.h"

#include <fcntl.h>
#include <pthread.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"
#include "python/strand.h"
#include "python/tally.h"
#include "python/text.h"
#include "recording/ring.h"
#include "sources/procfs.h"

/* Bytes in use, and the most that have ever been. Either may be FL_UNKNOWN. */
struct reading {
    int64_t level, high;
};

struct call {
    PyObject ob_base;
    struct fl_state *state;
    const void *ledger;
    PyObject *site, *name, *stage; /* the last two are borrowed from the first; NULL once ended */
    enum fl_hold hold;
    int64_t begin;
    struct reading host, gpu;
    struct fl_node node;
    struct fl_python_span span;
};

static int64_t read_resident(void)
{
    char statm[160];
    fl_read_small(AT_FDCWD, "/proc/self/statm", statm, sizeof statm);
    const char *second = strchr(statm, ' ');
    return second ? fl_proc_number(second) * fl_page_size() : FL_UNKNOWN;
}

/* The mark is dear to read and can't move far in a millisecond, so it may be that old. */
static struct reading read_host(void)
{
    /* Room for a long list of groups, which comes first. The GIL guards these. */
    static char status[32768];
    static int64_t high, stale_at;
    int64_t now = fl_now();
    if (now >= stale_at) {
        fl_read_small(AT_FDCWD, "/proc/self/status", status, sizeof status);
        high = fl_proc_bytes(status, "VmHWM:");
        stale_at = now + FL_MILLISECOND;
    }
    return (struct reading){ read_resident(), high };
}

static int convert_reading(PyObject *pair, void *address)
{
    struct reading *reading = address;
    long long level = FL_UNKNOWN, high = FL_UNKNOWN;
    if (pair != Py_None && !PyArg_ParseTuple(pair, "LL", &level, &high))
        return 0;
    *reading = (struct reading){ level, high };
    return 1;
}

/* The high-water mark belongs to this call only if it rose meanwhile. */
static struct fl_memory_use use_between(struct reading before, struct reading after)
{
    bool rose = before.high != FL_UNKNOWN && after.high > before.high;
    int64_t peak = fl_max(fl_max(before.level, after.level), rose ? after.high : FL_UNKNOWN);
    return (struct fl_memory_use){ before.level, after.level, peak };
}

static uint32_t define(const struct call *call, PyObject *file, unsigned line)
{
    char name[FL_MAX_NAME], stage[FL_MAX_NAME], path[FL_MAX_NAME];
    fl_copy_str(call->name, name, sizeof name);
    fl_copy_str(call->stage, stage, sizeof stage);
    fl_copy_str(file, path, sizeof path);
    return fl_probe->define(&(struct fl_scope){ name, stage, path, line, FL_ORIGIN_PROFILER });
}

static PyObject *begin(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords))
{
    PyObject *ledger, *site, *frame, *name, *stage, *file;
    unsigned hold, line;
    struct reading gpu;
    if (!PyArg_ParseTuple(arguments, "OO!IOO&", &ledger, &PyTuple_Type, &site, &hold, &frame,
                          convert_reading, &gpu) ||
        !PyArg_ParseTuple(site, "UUUI", &name, &stage, &file, &line))
        return NULL;
    if (hold >= FL_HOLDS)
        return PyErr_Format(PyExc_ValueError, "unknown kind of hold: %u", hold);
    struct call *call = (struct call *)PyType_GenericAlloc(type, 0);
    if (!call)
        return NULL;
    call->state = fl_state_of(type);
    call->ledger = ledger;
    call->site = fl_new_reference(site);
    call->name = name;
    call->stage = stage;
    call->hold = hold;
    call->gpu = gpu;
    struct fl_holder holder = fl_find_holder(call->state, hold, frame == Py_None ? NULL : frame);
    call->host = read_host();
    if (*fl_probe->listeners)
        call->span = fl_python_span_begin(define(call, file, line), stage, &holder);
    call->begin = fl_now();
    if (fl_strand_push(ledger, holder.task, &call->node, call->begin))
        return &call->ob_base;
    Py_DECREF(&call->ob_base);
    return PyErr_NoMemory();
}

static int64_t retained(const struct fl_memory_use *use)
{
    bool known = use->before != FL_UNKNOWN && use->after != FL_UNKNOWN;
    return known ? use->after - use->before : FL_UNKNOWN;
}

static void end_span(struct call *call, const struct fl_outcome *outcome, PyObject *exception,
                     int64_t duration)
{
    if (!call->span.token && !call->span.free)
        return;
    char error[FL_MAX_NAME], metadata[FL_MAX_NOTE];
    struct fl_probe_details details = {
        .retained = retained(&outcome->host),
        .peak = outcome->host.peak,
        .gpu_retained = retained(&outcome->gpu),
        .gpu_peak = outcome->gpu.peak,
        .error = fl_describe_error(exception, error, sizeof error),
        .metadata = metadata,
        .metadata_size = fl_pack_metadata(outcome->metadata, metadata, sizeof metadata),
        .duration = duration,
    };
    fl_python_span_fail(&call->span, exception, details.error);
    fl_python_span_end(&call->span, &details);
}

/* Stops the clock, or takes the caller's word for the duration. Returns it in nanoseconds. */
static int64_t measure_time(struct call *call, PyObject *given, struct fl_outcome *outcome)
{
    int64_t now = fl_now(), duration = now - call->begin;
    if (given != Py_None) {
        outcome->duration = outcome->self = PyFloat_AsDouble(given);
        int64_t elapsed = duration;
        duration = (int64_t)(outcome->duration * FL_SECOND + 0.5);
        fl_strand_borrow(&call->node, duration - elapsed);
    }
    fl_strand_remove(&call->node, now);
    if (given == Py_None) {
        outcome->duration = fl_seconds(duration);
        outcome->self = fl_seconds(fl_min(call->node.self, duration));
    }
    return duration;
}

static bool measure_memory(const struct call *call, PyObject *read_gpu, struct fl_outcome *outcome)
{
    struct reading host = call->host, gpu = call->gpu;
    bool read = true;
    if (read_gpu != Py_None) {
        host = read_host();
        PyObject *pair = PyObject_CallObject(read_gpu, NULL);
        read = pair && convert_reading(pair, &gpu);
        Py_XDECREF(pair);
    }
    outcome->host = use_between(call->host, host);
    outcome->gpu = use_between(call->gpu, gpu);
    return read;
}

static PyObject *mib_or_none(int64_t bytes)
{
    return bytes == FL_UNKNOWN ? fl_none() : PyFloat_FromDouble((double)bytes / FL_BYTES_PER_MIB);
}

static bool store(const struct call *call, PyObject *site, PyObject *books,
                  const struct fl_outcome *outcome, PyObject *id)
{
    PyObject *entries, *stages, *functions, *sites;
    if (!PyArg_ParseTuple(books, "OO!O!O!", &entries, &PyDict_Type, &stages, &PyDict_Type,
                          &functions, &PyDict_Type, &sites))
        return false;
    double ended = fl_seconds(fl_read_clock(CLOCK_REALTIME));
    PyObject *entry = Py_BuildValue(
        "OOdddNNNNOkOO", call->name, call->stage, ended - outcome->duration, ended,
        outcome->duration, mib_or_none(outcome->host.before), mib_or_none(outcome->host.after),
        mib_or_none(outcome->gpu.before), mib_or_none(outcome->gpu.after), outcome->metadata,
        (unsigned long)pthread_self(), id, outcome->error);
    PyObject *append = call->state->words[FL_WORD_APPEND];
    PyObject *appended = entry ? PyObject_CallMethodObjArgs(entries, append, entry, NULL) : NULL;
    Py_XDECREF(entry);
    Py_XDECREF(appended);
    return appended && !fl_tally_add(call->state, stages, call->stage, outcome) &&
           !fl_tally_add(call->state, functions, call->name, outcome) &&
           !fl_tally_add(call->state, sites, site, outcome);
}

static PyObject *end(PyObject *self, PyObject *arguments)
{
    struct call *call = (struct call *)self;
    struct fl_outcome outcome;
    PyObject *books, *exception, *id, *duration, *read_gpu;
    if (!PyArg_ParseTuple(arguments, "OO!OOOOO", &books, &PyDict_Type, &outcome.metadata,
                          &exception, &outcome.error, &id, &duration, &read_gpu))
        return NULL;
    PyObject *site = call->site;
    if (!site)
        return fl_none();
    call->site = NULL;
    int64_t nanoseconds = measure_time(call, duration, &outcome);
    bool done = !PyErr_Occurred() && measure_memory(call, read_gpu, &outcome);
    if (done)
        end_span(call, &outcome, exception, nanoseconds);
    else
        fl_python_span_end(&call->span, NULL);
    done = done && (books == Py_None || store(call, site, books, &outcome, id));
    Py_DECREF(site);
    return done ? fl_none() : NULL;
}

static PyObject *suspend(PyObject *self, PyObject *Py_UNUSED(arguments))
{
    struct call *call = (struct call *)self;
    fl_strand_suspend(&call->node, fl_now());
    fl_python_span_suspend(&call->span);
    return fl_none();
}

static PyObject *resume(PyObject *self, PyObject *Py_UNUSED(arguments))
{
    struct call *call = (struct call *)self;
    const void *task = fl_current_task(call->state, call->hold == FL_HELD_BY_COROUTINE);
    fl_python_span_resume(&call->span, task);
    fl_strand_resume(call->ledger, task, &call->node, fl_now());
    return fl_none();
}

static void release(PyObject *self)
{
    struct call *call = (struct call *)self;
    PyTypeObject *type = Py_TYPE(self);
    fl_strand_remove(&call->node, fl_now());
    fl_python_span_abandon(&call->span);
    Py_XDECREF(call->site);
    PyObject_Free(self);
    Py_DECREF(type);
}

static PyObject *resident_bytes(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments))
{
    int64_t bytes = read_resident();
    return bytes == FL_UNKNOWN ? fl_none() : PyLong_FromLongLong(bytes);
}

static PyObject *orders(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments))
{
    bool offered = fl_probe->size >= offsetof(struct fl_probe, orders) + sizeof fl_probe->orders;
    struct fl_probe_orders given = offered ? fl_probe->orders() : (struct fl_probe_orders){ 0 };
    if (!given.reset_at && !given.enabled_at && !given.disabled)
        return fl_none();
    return Py_BuildValue("LLN", (long long)given.reset_at, (long long)given.enabled_at,
                         PyBool_FromLong(given.disabled));
}

int fl_add_stage_call(PyObject *module)
{
    static PyMethodDef functions[] = { { "resident_bytes", resident_bytes, METH_NOARGS, NULL },
                                       { "orders", orders, METH_NOARGS, NULL },
                                       { 0 } };
    static PyMethodDef methods[] = {
        { "suspend", suspend, METH_NOARGS, NULL },
        { "resume", resume, METH_NOARGS, NULL },
        { "end", end, METH_VARARGS, NULL },
        { 0 },
    };
    PyType_Slot slots[] = {
        { Py_tp_new, begin },
        { Py_tp_dealloc, release },
        { Py_tp_methods, methods },
        { 0 },
    };
    PyType_Spec spec = { "floodline._native.StageCall", sizeof(struct call), 0, Py_TPFLAGS_DEFAULT,
                         slots };
    PyObject *type = PyType_FromSpec(&spec);
    fl_state_of(module)->call_type = (PyTypeObject *)type;
    if (!type || PyObject_SetAttrString(module, "StageCall", type))
        return -1;
    return PyModule_AddFunctions(module, functions);
}
