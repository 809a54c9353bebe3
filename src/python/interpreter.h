/* What the limited API does not offer, and what differs between versions of CPython. */
#ifndef FL_PYTHON_INTERPRETER_H
#define FL_PYTHON_INTERPRETER_H
#include "python/module.h"

typedef PyObject *(*fl_vectorcall)(PyObject *callable, PyObject *const *arguments,
                                   size_t count_and_flag, PyObject *keywords);
/* Exported by every version, though in the limited API only from 3.12. */
PyAPI_FUNC(PyObject *) PyVectorcall_Call(PyObject *callable, PyObject *tuple, PyObject *keywords);
#define FL_TYPE_HAS_VECTORCALL (1U << 11)
#define FL_TYPE_IS_METHOD (1U << 17) /* may be called with its object in place of being bound */

static inline size_t fl_argument_count(size_t count_and_flag)
{
    return count_and_flag & (SIZE_MAX >> 1);
}

/* Makes a finished type immutable, and lets calls of it go straight to `construct`. */
void fl_seal_type(PyObject *type, fl_vectorcall construct);
/* The tp_new of types that only C code creates. */
PyObject *fl_refuse_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords);

/* Call before the rest. */
void fl_learn_interpreter(void);
int fl_python_minor(void);

/* Every running generator or coroutine links a record of its own into the thread's chain of handled
 * exceptions, which ends in the thread's. */
extern __attribute__((visibility("hidden"))) struct fl_generator_layout {
    int minor;    /* 0 if this version's is not known */
    size_t chain; /* PyThreadState.exc_info */
    size_t link;  /* _PyErr_StackItem.previous_item */
} fl_generator_layout;

/* Whether a generator or coroutine is running on this thread, however far up the stack. Always true
 * on a version whose layout is not known. */
static inline bool fl_may_be_in_generator(const PyThreadState *thread)
{
    return !fl_generator_layout.minor ||
           *(void **)(*(char **)((char *)thread + fl_generator_layout.chain) +
                      fl_generator_layout.link);
}

/* These stand for running generators and coroutines. NULL if there is none, or if it's not known.
 */
const void *fl_innermost_generator(void);
const void *fl_outermost_generator(void);
bool fl_generator_is_running(const void *generator);
#endif
