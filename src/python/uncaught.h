/* Tells the recorder of exceptions that end a process. */
#ifndef FL_PYTHON_UNCAUGHT_H
#define FL_PYTHON_UNCAUGHT_H
#include "python/module.h"

/* Starts watching the main program, once. It never raises. */
void fl_watch_uncaught(void);
/* Says that `error`, which fl_describe_error gave as `text`, is about to end a scope: this one, or
 * for 0 the thread's innermost. */
void fl_note_failed_scope(PyObject *error, const char *text, uint32_t scope);

/* `traceback` may be NULL. */
void fl_report_uncaught(PyObject *error, PyObject *traceback);

/* In uncaught_workers.c. It does nothing unless multiprocessing has been imported. */
void fl_watch_workers(void);

/* The rest are in uncaught_text.c. */
/* Writes an attribute that is a str, or else "". */
void fl_copy_attribute(PyObject *object, const char *name, char *text, size_t size);
/* Whether the traceback starts where the program does. It may be NULL or None. */
bool fl_reached_the_top(PyObject *traceback);
/* Writes the exception and its causes as Python would print them, without the
 * lines of source, and returns the length. It may leave an exception set. */
size_t fl_write_traceback(PyObject *error, PyObject *traceback, char *text, size_t size);
#endif
