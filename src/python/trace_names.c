/* Names ranges, as [module.][Class.]function, and remembers the scope of each. */
#include "python/trace_sites.h"

#include <dlfcn.h>

#include "recording/ring.h"

enum {
    LEAST_CLASS_PLACES = 4
};

static PyObject *name_of_type; /* type.__dict__["__name__"].__get__, which no metaclass alters */
static PyObject *self_name;
static PyObject *(*get_variable)(void *frame, PyObject *name);
static char **debug_names; /* by scope */

bool fl_names_start(void)
{
    get_variable = dlsym(RTLD_DEFAULT, "PyFrame_GetVar");
    debug_names = fl_tracer.debug ? calloc(FL_MAX_SCOPES + 1, sizeof *debug_names) : NULL;
    self_name = PyUnicode_InternFromString("self");
    PyObject *members =
        self_name ? PyObject_GetAttrString((PyObject *)&PyType_Type, "__dict__") : NULL;
    PyObject *descriptor = members ? PyMapping_GetItemString(members, "__name__") : NULL;
    name_of_type = descriptor ? PyObject_GetAttrString(descriptor, "__get__") : NULL;
    Py_XDECREF(descriptor);
    Py_XDECREF(members);
    return name_of_type != NULL;
}

char *fl_copy_utf8(PyObject *text)
{
    if (!text || !PyUnicode_Check(text))
        return NULL;
    PyObject *bytes = PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace");
    char *copy = bytes ? strdup(PyBytes_AsString(bytes)) : NULL;
    Py_XDECREF(bytes);
    return copy;
}

const char *fl_range_name(uint32_t scope)
{
    return debug_names && scope <= FL_MAX_SCOPES && debug_names[scope] ? debug_names[scope] : "?";
}

static void name_range(const struct fl_call_site *site, const char *class_name,
                       char name[FL_MAX_NAME])
{
    snprintf(name, FL_MAX_NAME, "%s%s%s%s", site->function.prefix, class_name ? class_name : "",
             class_name ? "." : "", site->function.name);
}

bool fl_site_passes_without_class(const struct fl_call_site *site)
{
    char name[FL_MAX_NAME];
    name_range(site, NULL, name);
    return fl_filter_passes(site->choice, name);
}

static uint32_t define(const struct fl_call_site *site, const char *class_name)
{
    char name[FL_MAX_NAME];
    name_range(site, class_name, name);
    if (!fl_filter_passes(site->choice, name))
        return 0;
    uint32_t scope = fl_probe->define(&(struct fl_scope){
        .name = name, .file = site->function.file, .line = site->line, .origin = FL_ORIGIN_CALL });
    if (debug_names && scope <= FL_MAX_SCOPES && !debug_names[scope])
        debug_names[scope] = strdup(name);
    return scope;
}

static bool is_alive(const struct fl_class_scope *entry)
{
    if (!entry->type)
        return false;
    if (fl_tracer.layout.minor)
        return fl_pointer_at(entry->weak, FL_REFERENT_OFFSET) == entry->type;
    PyObject *referent = PyObject_CallObject(entry->weak, NULL);
    Py_XDECREF(referent);
    PyErr_Clear();
    return referent == (PyObject *)entry->type;
}

void fl_site_forget_classes(struct fl_call_site *site)
{
    for (size_t i = 0; site->classes && i <= site->class_mask; i++)
        Py_XDECREF(site->classes[i].weak);
    free(site->classes);
}

/* Drops the classes that have gone, and leaves room for as many again as remain. */
static bool rebuild_classes(struct fl_call_site *site)
{
    struct fl_call_site old = *site;
    size_t old_places = old.classes ? old.class_mask + 1 : 0;
    size_t living = 0, places = LEAST_CLASS_PLACES;
    for (size_t i = 0; i < old_places; i++)
        living += is_alive(&old.classes[i]);
    while (places < 4 * living)
        places *= 2;
    struct fl_class_scope *classes = calloc(places, sizeof *classes);
    if (!classes)
        return false;
    site->classes = classes;
    site->class_mask = places - 1;
    site->class_count = living;
    for (size_t i = 0; i < old_places; i++)
        if (is_alive(&old.classes[i])) {
            *fl_class_place(site, old.classes[i].type) = old.classes[i];
            old.classes[i].weak = NULL;
        }
    fl_site_forget_classes(&old);
    return true;
}

static void remember_class(struct fl_call_site *site, PyTypeObject *type, uint32_t scope)
{
    PyObject *weak = PyWeakref_NewRef((PyObject *)type, NULL);
    bool has_room = site->classes && 2 * site->class_count <= site->class_mask;
    if (weak && (has_room || rebuild_classes(site))) {
        struct fl_class_scope *place = fl_class_place(site, type);
        PyObject *former = place->weak;
        site->class_count += !former;
        *place = (struct fl_class_scope){ type, weak, scope };
        weak = former;
    }
    Py_XDECREF(weak);
}

static uint32_t define_for_class(struct fl_call_site *site, PyTypeObject *type)
{
    PyObject *name = PyObject_CallFunctionObjArgs(name_of_type, type, NULL);
    char *class_name = fl_copy_utf8(name);
    Py_XDECREF(name);
    uint32_t scope = define(site, class_name);
    if (class_name)
        remember_class(site, type, scope);
    free(class_name);
    return scope;
}

uint32_t fl_site_define(struct fl_call_site *site, PyTypeObject *type)
{
    if (!type) {
        site->scope = define(site, NULL);
        site->defined = true;
        return site->scope;
    }
    PyObject *error_type, *error, *traceback;
    PyErr_Fetch(&error_type, &error, &traceback);
    Py_INCREF((PyObject *)type); /* a finalizer could give `self` another class meanwhile */
    uint32_t scope = define_for_class(site, type);
    Py_DECREF((PyObject *)type);
    PyErr_Restore(error_type, error, traceback);
    return scope;
}

uint32_t fl_site_scope_by_public_api(struct fl_call_site *site)
{
    void *frame = get_variable ? PyEval_GetFrame() : NULL;
    PyObject *self = frame ? get_variable(frame, self_name) : NULL;
    if (!self) {
        PyErr_Clear();
        return site->defined ? site->scope : fl_site_define(site, NULL);
    }
    PyTypeObject *type = Py_TYPE(self);
    const struct fl_class_scope *known = site->classes ? fl_class_place(site, type) : NULL;
    uint32_t scope = known && is_alive(known) ? known->scope : fl_site_define(site, type);
    Py_DECREF(self);
    return scope;
}
