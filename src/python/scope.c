#include "python/module.h"

struct scope {
    PyObject_HEAD
    uint32_t id;
    fl_token token;
};

static int initialize(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    struct fl_scope scope = { 0 };
    static char *names[] = { "name", "stage", NULL };
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "s|z", names, &scope.name, &scope.stage))
        return -1;
    ((struct scope *)self)->id = fl_probe->define(&scope);
    return 0;
}

static PyObject *enter(PyObject *self, PyObject *Py_UNUSED(arguments))
{
    ((struct scope *)self)->token = fl_probe->begin(((struct scope *)self)->id);
    return fl_new_reference(self);
}

static PyObject *leave(PyObject *self, PyObject *Py_UNUSED(arguments))
{
    fl_probe->end(((struct scope *)self)->token);
    return fl_none();
}

static PyMethodDef methods[] = {
    { "__enter__", enter, METH_NOARGS, NULL },
    { "__exit__", leave, METH_VARARGS, NULL },
    { 0 },
};

int fl_add_scope(PyObject *module)
{
    PyType_Slot slots[] = { { Py_tp_init, initialize }, { Py_tp_methods, methods }, { 0 } };
    PyType_Spec spec = { "floodline.scope", sizeof(struct scope), 0, Py_TPFLAGS_DEFAULT, slots };
    PyObject *type = PyType_FromSpec(&spec);
    return type ? PyModule_AddObject(module, "scope", type) : -1;
}
