#include "python/interpreter.h"

#include "base/array.h"

static const struct fl_generator_layout layouts[] = {
    { 9, 144, 24 }, { 10, 144, 24 }, { 11, 120, 8 }, { 12, 104, 8 }, { 13, 120, 8 }, { 14, 120, 8 },
};

/* In PyTypeObject. */
enum {
    CALL_OFFSET_FIELD = 56,
    FLAGS_FIELD = 168,
    VECTORCALL_FIELD = 400,
    IMMUTABLE_TYPE = 1 << 8,
};

struct fl_generator_layout fl_generator_layout;
static int minor;

void fl_learn_interpreter(void)
{
    minor = (int)strtol(Py_GetVersion() + strlen("3."), NULL, 10);
    for (size_t i = 0; i < FL_COUNT(layouts); i++)
        if (layouts[i].minor == minor && sizeof(void *) == 8)
            fl_generator_layout = layouts[i];
}

int fl_python_minor(void)
{
    return minor;
}

static void *field(const void *object, size_t offset)
{
    return (char *)object + offset;
}

void fl_seal_type(PyObject *type, fl_vectorcall construct)
{
    if (!fl_generator_layout.minor ||
        *(Py_ssize_t *)field(&PyType_Type, CALL_OFFSET_FIELD) != VECTORCALL_FIELD)
        return;
    *(fl_vectorcall *)field(type, VECTORCALL_FIELD) = construct;
    *(unsigned long *)field(type, FLAGS_FIELD) |= IMMUTABLE_TYPE;
}

PyObject *fl_refuse_new(PyTypeObject *type, PyObject *Py_UNUSED(arguments),
                        PyObject *Py_UNUSED(keywords))
{
    return PyErr_Format(PyExc_TypeError, "cannot create instances of %R", type);
}

static const void *if_generator(const void *record)
{
    return *(void **)field(record, fl_generator_layout.link) ? record : NULL;
}

static const void *caller_of(const void *generator)
{
    return if_generator(*(void **)field(generator, fl_generator_layout.link));
}

const void *fl_innermost_generator(void)
{
    return fl_generator_layout.minor
               ? if_generator(*(void **)field(PyThreadState_Get(), fl_generator_layout.chain))
               : NULL;
}

const void *fl_outermost_generator(void)
{
    const void *outermost = NULL;
    for (const void *at = fl_innermost_generator(); at; at = caller_of(at))
        outermost = at;
    return outermost;
}

bool fl_generator_is_running(const void *generator)
{
    for (const void *at = fl_innermost_generator(); at; at = caller_of(at))
        if (at == generator)
            return true;
    return false;
}
