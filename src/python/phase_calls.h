/* Runs C code around calls of a Python function, which stays the same object with the same code.
 * No frame is added, and neither introspection nor a compiler that reads bytecode can tell.
 *
 * It changes the function's vectorcall pointer (PEP 590). CPython 3.11 alone passes that by when
 * Python code calls the function directly, which is to say without `*arguments` or an operator. */
#ifndef FL_PYTHON_PHASE_CALLS_H
#define FL_PYTHON_PHASE_CALLS_H
#include "python/interpreter.h"

/* The arguments of a vectorcall, which the stable ABI has only from 3.12. */
struct fl_call {
    PyObject *function;
    PyObject *const *arguments;
    size_t flagged_count;
    PyObject *keywords;
};

/* False, and nothing changes, unless it is a plain function that nobody else has diverted. */
bool fl_divert_calls(PyObject *function, fl_vectorcall detour);

/* Does what the call would have done. */
PyObject *fl_call_through(const struct fl_call *call);

/* Both borrow their result, which is NULL if there is no such argument. */
PyObject *fl_call_first_argument(const struct fl_call *call);
PyObject *fl_call_keyword(const struct fl_call *call, const char *name);
#endif
