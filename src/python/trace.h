/* Python calls as scopes. A hook reports calls; trace_calls.h keeps each thread's stack of them,
 * and trace_sites.h what is known of each function.
 *
 * All of it runs with the GIL held, and none of it runs Python code: a hook must work at the
 * recursion limit, and must not be where a KeyboardInterrupt is raised. */
#ifndef FL_TRACE_H
#define FL_TRACE_H
#include "python/module.h"
#include "unwind/python_layout.h"

#define FL_LIKELY(condition) __builtin_expect(!!(condition), 1)

struct fl_globs {
    char **items;
    size_t count;
};

struct fl_tracer {
    int64_t most_open; /* ranges in one thread; 0 once tracing has stopped */
    int64_t least;     /* nanoseconds that a call must take */
    bool debug;
    bool begun; /* the main program has */
    int minor;
    struct fl_python_layout layout; /* with `minor` 0 if this Python's is not known */
    /* The pointers to follow to a frame's data, ended by -1: from the profile hook's frame object
     * before 3.12, and from the thread's state since. */
    int path[3];
    struct fl_globs include, exclude;
    char *own_folder; /* the package's, with a slash at its end */
};
extern __attribute__((visibility("hidden"))) struct fl_tracer fl_tracer;

/* The hooks. Each returns a new reference, or NULL with an exception. */
/* (on entry, on exit, on throw, on unwinding), for sys.monitoring. */
PyObject *fl_trace_callbacks(PyObject *module, PyObject *disable);
/* Hooks this thread, and returns a stand-in for _thread.start_new_thread that hooks new ones. */
PyObject *fl_trace_by_profile(PyObject *module, PyObject *start_new_thread);

/* A function as the filters see it. `prefix` is "module." or, in the main program, "". */
struct fl_function {
    char *prefix, *name, *module, *file;
    char *run_as; /* the main program's name after -m, or NULL */
};

enum fl_choice {
    FL_CHOICE_NEVER,
    FL_CHOICE_IF_INCLUDED, /* by the name of its range */
    FL_CHOICE_UNLESS_EXCLUDED,
};

/* What the filters say of a function before the class of its `self` is known. */
enum fl_choice fl_filter_function(const struct fl_function *function);
bool fl_filter_passes(enum fl_choice choice, const char *range);
#endif
