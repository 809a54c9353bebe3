#include "python/scope.h"

#include <structmember.h>

#include "python/text.h"

static struct fl_spares spare_scopes;

static inline PyObject *make(struct fl_state *state, PyObject *name, PyObject *stage)
{
    struct fl_scope_object *scope = fl_take_spare(&spare_scopes, sizeof *scope, state->scope_type);
    if (!scope)
        return NULL;
    /* A spare one has no entries and no bindings, as a new one hasn't. */
    scope->state = state;
    scope->name = fl_new_reference(name);
    scope->stage = stage == Py_None ? NULL : fl_new_reference(stage);
    return &scope->ob_base;
}

static PyObject *construct_slowly(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    static char *names[] = { "name", "stage", NULL };
    PyObject *name, *stage = Py_None;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O|O:scope", names, &name, &stage) ||
        !(name = fl_exact_str(name, "a scope's name")))
        return NULL;
    stage = stage == Py_None ? fl_none() : fl_exact_str(stage, "a stage");
    PyObject *scope = stage ? make(fl_state_of(type), name, stage) : NULL;
    Py_DECREF(name);
    Py_XDECREF(stage);
    return scope;
}

__attribute__((noinline)) static PyObject *
construct_from_vector(PyObject *type, PyObject *const *arguments, Py_ssize_t count, PyObject *names)
{
    PyObject *tuple = PyTuple_New(count), *keywords = tuple ? PyDict_New() : NULL;
    bool ready = keywords;
    for (Py_ssize_t i = 0; ready && i < count; i++)
        ready = !PyTuple_SetItem(tuple, i, fl_new_reference(arguments[i]));
    for (Py_ssize_t i = 0; ready && names && i < PyTuple_Size(names); i++)
        ready = !PyDict_SetItem(keywords, PyTuple_GetItem(names, i), arguments[count + i]);
    PyObject *scope = ready ? construct_slowly((PyTypeObject *)type, tuple, keywords) : NULL;
    Py_XDECREF(tuple);
    Py_XDECREF(keywords);
    return scope;
}

static PyObject *construct(PyObject *type, PyObject *const *arguments, size_t count_and_flag,
                           PyObject *keywords)
{
    struct fl_state *state = fl_state_of(type);
    size_t count = fl_argument_count(count_and_flag);
    bool names_stage = keywords && count == 1 && Py_SIZE(keywords) == 1 &&
                       PyTuple_GetItem(keywords, 0) == state->words[FL_WORD_STAGE];
    if (names_stage || (!keywords && (count == 1 || count == 2))) {
        PyObject *name = arguments[0], *stage = names_stage || count == 2 ? arguments[1] : Py_None;
        if (PyUnicode_CheckExact(name) && (stage == Py_None || PyUnicode_CheckExact(stage)))
            return make(state, name, stage);
    }
    return construct_from_vector(type, arguments, (Py_ssize_t)count, keywords);
}

static void release(PyObject *self)
{
    struct fl_scope_object *scope = (struct fl_scope_object *)self;
    if (scope->newest)
        fl_abandon_scope_entries(scope);
    Py_DECREF(scope->name);
    Py_XDECREF(scope->stage);
    fl_keep_spare(&spare_scopes, self);
}

static PyObject *decorate(PyObject *self, PyObject *arguments, PyObject *Py_UNUSED(keywords))
{
    PyObject *function;
    if (!PyArg_UnpackTuple(arguments, "scope", 1, 1, &function))
        return NULL;
    /* Relative, as the package may have been loaded under another name. */
    PyObject *globals = PyModule_GetDict(((struct fl_scope_object *)self)->state->module);
    PyObject *helper = PyImport_ImportModuleLevel("_decorate", globals, NULL, NULL, 1);
    PyObject *wrapper = helper ? PyObject_CallMethod(helper, "scoped", "OO", self, function) : NULL;
    Py_XDECREF(helper);
    return wrapper;
}

static PyObject *begin_run(PyObject *self, PyObject *awaits)
{
    struct fl_scope_object *scope = (struct fl_scope_object *)self;
    return fl_begin_scope_run(scope->state, scope->name, scope->stage, awaits == Py_True);
}

static PyObject *reduce(PyObject *self, PyObject *Py_UNUSED(arguments))
{
    struct fl_scope_object *scope = (struct fl_scope_object *)self;
    return Py_BuildValue("O(OO)", Py_TYPE(self), scope->name,
                         scope->stage ? scope->stage : Py_None);
}

static PyObject *represent(PyObject *self)
{
    struct fl_scope_object *scope = (struct fl_scope_object *)self;
    if (scope->stage)
        return PyUnicode_FromFormat("floodline.scope(%R, stage=%R)", scope->name, scope->stage);
    return PyUnicode_FromFormat("floodline.scope(%R)", scope->name);
}

int fl_add_scope(PyObject *module)
{
    static PyMethodDef methods[] = {
        { "_begin_run", begin_run, METH_O, NULL },
        { "__reduce__", reduce, METH_NOARGS, NULL },
        { 0 },
    };
    static PyMemberDef members[] = {
        { "name", T_OBJECT, offsetof(struct fl_scope_object, name), READONLY, NULL },
        { "stage", T_OBJECT, offsetof(struct fl_scope_object, stage), READONLY, NULL },
        { 0 },
    };
    PyType_Slot slots[] = {
        { Py_tp_doc, "scope(name, stage=None)\n--\n\n"
                     "Times a `with` block, or each call of a function that it decorates." },
        { Py_tp_new, construct_slowly },
        { Py_tp_dealloc, release },
        { Py_tp_call, decorate },
        { Py_tp_repr, represent },
        { Py_tp_methods, methods },
        { Py_tp_members, members },
        { 0 },
    };
    PyType_Spec spec = { "floodline.scope", sizeof(struct fl_scope_object), 0, Py_TPFLAGS_DEFAULT,
                         slots };
    struct fl_state *state = fl_state_of(module);
    PyObject *type = PyType_FromSpec(&spec);
    state->scope_type = (PyTypeObject *)type;
    if (!type || fl_add_scope_entries(state))
        return -1;
    fl_seal_type(type, construct);
    return PyObject_SetAttrString(module, "scope", type);
}
