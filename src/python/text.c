#include "python/text.h"

enum {
    MAX_KEY = 128,
    MAX_VALUE = 512,
};

PyObject *fl_exact_str(PyObject *value, const char *what)
{
    if (PyUnicode_Check(value))
        return PyUnicode_FromObject(value);
    return PyErr_Format(PyExc_TypeError, "%s must be a str, not %R", what, Py_TYPE(value));
}

static size_t escape_nuls(const char *from, size_t length, char *text, size_t size)
{
    static const char nul[] = "\\x00";
    size_t used = 0;
    for (size_t at = 0; at < length;) {
        size_t width = 1;
        while (at + width < length && (from[at + width] & 0xc0) == 0x80)
            width++;
        size_t written = from[at] ? width : sizeof nul - 1;
        if (used + written >= size)
            break;
        memcpy(text + used, from[at] ? from + at : nul, written);
        used += written;
        at += width;
    }
    return used;
}

size_t fl_copy_str(PyObject *str, char *text, size_t size)
{
    size_t used = 0;
    if (str) {
        PyObject *start = PyUnicode_Substring(str, 0, (Py_ssize_t)size);
        PyObject *bytes = start ? PyUnicode_AsEncodedString(start, NULL, "backslashreplace") : NULL;
        if (bytes)
            used = escape_nuls(PyBytes_AsString(bytes), PyBytes_Size(bytes), text, size);
        else
            PyErr_Clear();
        Py_XDECREF(start);
        Py_XDECREF(bytes);
    }
    text[used] = 0;
    return used;
}

/* Takes over the result of a call that may have failed. */
static size_t copy_result(PyObject *result, char *text, size_t size)
{
    if (!result)
        PyErr_Clear();
    size_t used = fl_copy_str(result, text, size);
    Py_XDECREF(result);
    return used;
}

static bool is_clean_exit(PyObject *error)
{
    if (!PyErr_GivenExceptionMatches(error, PyExc_SystemExit))
        return false;
    PyObject *code = PyObject_GetAttrString(error, "code");
    bool clean = code && (code == Py_None || (PyLong_Check(code) && PyLong_AsLong(code) == 0));
    Py_XDECREF(code);
    PyErr_Clear();
    return clean;
}

static bool is_failure(PyObject *error)
{
    return PyExceptionInstance_Check(error) &&
           !PyErr_GivenExceptionMatches(error, PyExc_GeneratorExit) &&
           !PyErr_GivenExceptionMatches(error, PyExc_StopIteration) &&
           !PyErr_GivenExceptionMatches(error, PyExc_StopAsyncIteration) && !is_clean_exit(error);
}

const char *fl_describe_error(PyObject *error, char *text, size_t size)
{
    if (!is_failure(error))
        return NULL;
    PyObject *type = PyObject_GetAttrString((PyObject *)Py_TYPE(error), "__name__");
    size_t used = copy_result(type, text, size / 2);
    if (copy_result(PyObject_Str(error), text + used + 2, size - used - 2)) {
        text[used] = ':';
        text[used + 1] = ' ';
    }
    return text;
}

/* Returns the type letter. */
static char copy_value(PyObject *value, char text[MAX_VALUE])
{
    if (PyBool_Check(value)) {
        snprintf(text, MAX_VALUE, "%d", value == Py_True);
        return 'b';
    }
    int overflow = 0;
    if (PyLong_Check(value)) {
        snprintf(text, MAX_VALUE, "%lld", PyLong_AsLongLongAndOverflow(value, &overflow));
        if (!overflow)
            return 'i';
    }
    if (PyFloat_Check(value)) {
        /* Through Python, whose decimal point does not depend on the locale. */
        PyObject *plain = PyFloat_FromDouble(PyFloat_AsDouble(value));
        copy_result(plain ? PyObject_Str(plain) : NULL, text, MAX_VALUE);
        Py_XDECREF(plain);
        return 'f';
    }
    copy_result(PyObject_Str(value), text, MAX_VALUE);
    return 's';
}

size_t fl_pack_metadata(PyObject *metadata, char *entries, size_t size)
{
    size_t used = 0;
    PyObject *key, *value;
    for (Py_ssize_t at = 0; PyDict_Next(metadata, &at, &key, &value);) {
        char entry[1 + MAX_KEY + MAX_VALUE];
        Py_INCREF(value);
        size_t length = 1 + fl_copy_str(key, entry + 1, MAX_KEY) + 1;
        entry[0] = copy_value(value, entry + length);
        Py_DECREF(value);
        length += strlen(entry + length) + 1;
        if (length <= size - used) {
            memcpy(entries + used, entry, length);
            used += length;
        }
    }
    return used;
}
