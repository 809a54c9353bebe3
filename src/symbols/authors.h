/* Whose code a frame is, judged by names and paths alone. docs/symbols.md lists the rules. */
#ifndef FL_AUTHORS_H
#define FL_AUTHORS_H
#include <stdbool.h>

#include "recording/stacks.h"

/* From the least worth naming to the most. */
enum fl_author {
    FL_AUTHOR_NOBODY,
    FL_AUTHOR_FLOODLINE,
    FL_AUTHOR_RUNTIME, /* the C, C++ and Fortran libraries, allocators, the interpreter */
    FL_AUTHOR_GLUE,    /* generated Python, the import system, the scripts that start a package */
    FL_AUTHOR_LIBRARY,
    FL_AUTHOR_STANDARD_PYTHON,
    FL_AUTHOR_FRAMEWORK, /* a Python package that jobs are built on */
    FL_AUTHOR_PACKAGE,   /* any other that is installed, which may be the job itself */
    FL_AUTHOR_USER_WITHOUT_LINE,
    FL_AUTHOR_USER_WITHOUT_FILE, /* python -c, or exec */
    FL_AUTHOR_USER,
};

/* `callee` is the Python frame that this one called, or NULL. */
enum fl_author fl_python_author(const struct fl_location *location,
                                const struct fl_location *callee);
enum fl_author fl_native_author(const struct fl_module *module, const struct fl_location *location);

/* The same for a module as a whole: FL_AUTHOR_USER unless it is known to be someone else's. */
enum fl_author fl_module_author(const char *path);
/* Whether a function that was not inlined shows that its module holds Python's interpreter. */
bool fl_is_interpreters(const char *function);
/* Whether it is Python's start-up, running the lines of a .pth file as strings. */
bool fl_runs_pth_file(const struct fl_location *location);
bool fl_same_package(const char *file, const char *other);
#endif
