/* Checks the tracer's table against the headers of the Python that this is compiled with. */
#undef Py_LIMITED_API
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#include <internal/pycore_stackref.h>
#endif

#include "base/array.h"
#include "python/trace_layout.h"

_Static_assert(offsetof(PyCellObject, ob_ref) == FL_REFERENT_OFFSET, "cell");
_Static_assert(offsetof(PyWeakReference, wr_object) == FL_REFERENT_OFFSET, "weak reference");
#if PY_MINOR_VERSION == 12
_Static_assert(offsetof(_PyInterpreterFrame, f_code) == FL_CODE_OFFSET, "code");
#elif PY_MINOR_VERSION >= 13
_Static_assert(offsetof(_PyInterpreterFrame, f_executable) == FL_CODE_OFFSET, "code");
#endif
#if PY_MINOR_VERSION == 14
_Static_assert(!(Py_TAG_BITS & ~FL_REFERENCE_TAGS), "tags");
#endif

static const struct fl_python_layout truth = {
    .minor = PY_MINOR_VERSION,
#if PY_MINOR_VERSION <= 10
    .path = { -1 },
    .variables = offsetof(PyFrameObject, f_localsplus),
#else
#if PY_MINOR_VERSION == 11
    .path = { offsetof(PyFrameObject, f_frame), -1 },
#elif PY_MINOR_VERSION == 12
    .path = { offsetof(PyThreadState, cframe), offsetof(_PyCFrame, current_frame), -1 },
#else
    .path = { offsetof(PyThreadState, current_frame), -1 },
#endif
    .variables = offsetof(_PyInterpreterFrame, localsplus),
#endif
};

int main(void)
{
    for (size_t i = 0; i < FL_COUNT(fl_python_layouts); i++)
        if (memcmp(&fl_python_layouts[i], &truth, sizeof truth) == 0)
            return 0;
    fprintf(stderr, "the table lacks { %d, { %d, %d, %d }, %d }\n", truth.minor, truth.path[0],
            truth.path[1], truth.path[2], truth.variables);
    return 1;
}
