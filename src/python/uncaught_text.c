#include <stdarg.h>

#include "base/array.h"
#include "base/traceback.h"
#include "python/text.h"
#include "python/uncaught.h"
#include "recording/ring.h"

enum {
    LONGEST_CHAIN = 6,
    OUTER_CALLS = 24, /* and INNER_CALLS: those that are kept of a deep stack */
    INNER_CALLS = 72,
    MESSAGE_END = 8192, /* bytes kept of each end of a long message, which may be a traceback */
};

struct page {
    char *text;
    size_t used, size;
};

static __attribute__((format(printf, 2, 3))) void put(struct page *page, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int len = vsnprintf(page->text + page->used, page->size - page->used, format, arguments);
    va_end(arguments);
    if (len > 0 && (size_t)len < page->size - page->used)
        page->used += (size_t)len;
}

/* A new reference, or NULL for None or a failure. Accepts NULL. */
static PyObject *attribute(PyObject *object, const char *name)
{
    PyObject *value = object ? PyObject_GetAttrString(object, name) : NULL;
    if (!value)
        PyErr_Clear();
    if (value != Py_None)
        return value;
    Py_DECREF(value);
    return NULL;
}

void fl_copy_attribute(PyObject *object, const char *name, char *text, size_t size)
{
    PyObject *value = attribute(object, name);
    fl_copy_str(value && PyUnicode_Check(value) ? value : NULL, text, size);
    Py_XDECREF(value);
}

static long number_attribute(PyObject *object, const char *name)
{
    PyObject *value = attribute(object, name);
    long number = value && PyLong_Check(value) ? PyLong_AsLong(value) : 0;
    Py_XDECREF(value);
    PyErr_Clear();
    return number;
}

static void put_call(struct page *page, PyObject *traceback)
{
    char file[FL_MAX_NAME], function[FL_MAX_NAME];
    PyObject *frame = attribute(traceback, "tb_frame"), *code = attribute(frame, "f_code");
    fl_copy_attribute(code, "co_filename", file, sizeof file);
    fl_copy_attribute(code, "co_name", function, sizeof function);
    put(page, "  File \"%s\", line %ld, in %s\n", file, number_attribute(traceback, "tb_lineno"),
        function);
    Py_XDECREF(code);
    Py_XDECREF(frame);
}

bool fl_reached_the_top(PyObject *traceback)
{
    if (!traceback || !PyTraceBack_Check(traceback)) /* the program could not be compiled */
        return true;
    char function[32];
    PyObject *frame = attribute(traceback, "tb_frame"), *code = attribute(frame, "f_code");
    PyObject *caller = attribute(frame, "f_back");
    fl_copy_attribute(code, "co_name", function, sizeof function);
    bool top = !caller &&
               (strcmp(function, "<module>") == 0 || strcmp(function, "_run_module_as_main") == 0);
    Py_XDECREF(caller);
    Py_XDECREF(code);
    Py_XDECREF(frame);
    return top;
}

/* Takes the reference, and returns one to the next. */
static PyObject *step(PyObject *traceback)
{
    PyObject *next = attribute(traceback, "tb_next");
    Py_DECREF(traceback);
    return next;
}

static void put_calls(struct page *page, PyObject *traceback)
{
    size_t count = 0, i = 0;
    for (PyObject *at = fl_new_reference(traceback); at; at = step(at))
        count++;
    for (PyObject *at = fl_new_reference(traceback); at; at = step(at), i++)
        if (i < OUTER_CALLS || i + INNER_CALLS >= count)
            put_call(page, at);
}

static void put_message(struct page *page, PyObject *error)
{
    PyObject *str = PyObject_Str(error);
    PyObject *bytes = str ? PyUnicode_AsEncodedString(str, "utf-8", "backslashreplace") : NULL;
    PyErr_Clear();
    const char *text = bytes ? PyBytes_AsString(bytes) : "";
    size_t len = strlen(text);
    if (len <= 2 * (size_t)MESSAGE_END) {
        put(page, "%s\n", text);
    } else {
        const char *tail = strchr(text + len - MESSAGE_END, '\n');
        put(page, "%.*s%s\n", MESSAGE_END, text, tail ? tail : "");
    }
    Py_XDECREF(bytes);
    Py_XDECREF(str);
}

static void put_type(struct page *page, PyObject *error)
{
    char module[FL_MAX_NAME], name[FL_MAX_NAME];
    fl_copy_attribute((PyObject *)Py_TYPE(error), "__module__", module, sizeof module);
    fl_copy_attribute((PyObject *)Py_TYPE(error), "__name__", name, sizeof name);
    if (*module && strcmp(module, "builtins") != 0 && !strstr(module, "main__"))
        put(page, "%s.", module);
    put(page, "%s: ", name);
}

/* `traceback` may be NULL. */
static void put_exception(struct page *page, PyObject *error, PyObject *traceback)
{
    put(page, FL_TRACEBACK_HEADING "\n");
    if (traceback)
        put_calls(page, traceback);
    if (PyErr_GivenExceptionMatches(error, PyExc_SyntaxError)) {
        char file[FL_MAX_NAME];
        fl_copy_attribute(error, "filename", file, sizeof file);
        if (*file)
            put(page, "  File \"%s\", line %ld\n", file, number_attribute(error, "lineno"));
    }
    put_type(page, error);
    put_message(page, error);
}

/* A new reference to its explicit cause or, of a group, its first member; or NULL. */
static PyObject *cause_of(PyObject *error)
{
    PyObject *group_type = PyDict_GetItemString(PyEval_GetBuiltins(), "BaseExceptionGroup");
    if (!group_type || !PyErr_GivenExceptionMatches(error, group_type))
        return PyException_GetCause(error);
    PyObject *members = attribute(error, "exceptions");
    PyObject *first = members ? PySequence_GetItem(members, 0) : NULL;
    Py_XDECREF(members);
    PyErr_Clear();
    return first;
}

// NOLINTNEXTLINE(misc-no-recursion)
static void put_causes(struct page *page, PyObject *error, int room)
{
    PyObject *cause = room ? cause_of(error) : NULL;
    if (cause && cause != error && PyExceptionInstance_Check(cause)) {
        put_causes(page, cause, room - 1);
        PyObject *traceback = PyException_GetTraceback(cause);
        /* One that was never raised may carry a worker's traceback as its text. */
        if (traceback)
            put_exception(page, cause, traceback);
        else
            put_message(page, cause);
        put(page, FL_TRACEBACK_CAUSE "\n");
        Py_XDECREF(traceback);
    }
    Py_XDECREF(cause);
}

size_t fl_write_traceback(PyObject *error, PyObject *traceback, char *text, size_t size)
{
    struct page page = { .text = text, .size = size };
    put_causes(&page, error, LONGEST_CHAIN);
    put_exception(&page, error, traceback && PyTraceBack_Check(traceback) ? traceback : NULL);
    return page.used;
}
