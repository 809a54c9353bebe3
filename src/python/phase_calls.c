#include "python/phase_calls.h"

#include <dlfcn.h>

/* How every type has begun since 3.8. */
struct type_head {
    PyVarObject base;
    const char *name;
    Py_ssize_t basic_size, item_size;
    destructor deallocate;
    Py_ssize_t vectorcall_offset;
};

static fl_vectorcall interpret;

static fl_vectorcall *find_vectorcall(PyObject *function)
{
    PyTypeObject *type = Py_TYPE(function);
    if (type != dlsym(RTLD_DEFAULT, "PyFunction_Type") ||
        !(PyType_GetFlags(type) & FL_TYPE_HAS_VECTORCALL))
        return NULL;
    const struct type_head *head = (const struct type_head *)type;
    if (head->vectorcall_offset <= 0 || head->vectorcall_offset >= head->basic_size)
        return NULL;
    return (fl_vectorcall *)((char *)function + head->vectorcall_offset);
}

/* Not every version exports the interpreter's entry point, but every new function holds it. */
static void find_interpreter(void)
{
    PyObject *code = Py_CompileString("lambda: 0", "<floodline>", Py_eval_input);
    PyObject *names = code ? PyDict_New() : NULL;
    PyObject *function = names ? PyEval_EvalCode(code, names, names) : NULL;
    fl_vectorcall *pointer = function ? find_vectorcall(function) : NULL;
    interpret = pointer ? *pointer : NULL;
    Py_XDECREF(function);
    Py_XDECREF(names);
    Py_XDECREF(code);
    PyErr_Clear();
}

bool fl_divert_calls(PyObject *function, fl_vectorcall detour)
{
    if (!interpret)
        find_interpreter();
    fl_vectorcall *pointer = find_vectorcall(function);
    if (!interpret || !pointer || *pointer != interpret)
        return false;
    /* From 3.12, call sites that were specialised for the function must be told. */
    void (*set)(PyObject *, fl_vectorcall) = dlsym(RTLD_DEFAULT, "PyFunction_SetVectorcall");
    if (set)
        set(function, detour);
    else
        *pointer = detour;
    return true;
}

PyObject *fl_call_through(const struct fl_call *call)
{
    return interpret(call->function, call->arguments, call->flagged_count, call->keywords);
}

PyObject *fl_call_first_argument(const struct fl_call *call)
{
    return fl_argument_count(call->flagged_count) ? call->arguments[0] : NULL;
}

PyObject *fl_call_keyword(const struct fl_call *call, const char *name)
{
    Py_ssize_t count = call->keywords ? PyTuple_Size(call->keywords) : 0;
    for (Py_ssize_t i = 0; i < count; i++)
        if (PyUnicode_CompareWithASCIIString(PyTuple_GetItem(call->keywords, i), name) == 0)
            return call->arguments[fl_argument_count(call->flagged_count) + i];
    return NULL;
}
