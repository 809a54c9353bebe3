#include "python/trace_sites.h"

#include <dlfcn.h>

#include "base/text.h"

enum {
    CODE_IS_FUNCTION = 1 /* CO_OPTIMIZED */
};

struct fl_call_site *fl_recent_sites[FL_RECENT_SITES];

/* A code object's "extras" hold its site, and tell us when it goes. */
static int (*get_extra)(PyObject *code, Py_ssize_t index, void **extra);
static int (*set_extra)(PyObject *code, Py_ssize_t index, void *extra);
static Py_ssize_t extra_index;

static void free_site(void *extra)
{
    struct fl_call_site *site = extra;
    if (!site)
        return;
    if (*fl_recent_site(site->code) == site)
        *fl_recent_site(site->code) = NULL;
    fl_site_forget_classes(site);
    free(site->function.prefix);
    free(site->function.name);
    free(site->function.module);
    free(site->function.file);
    free(site->function.run_as);
    free(site);
}

static void *either_symbol(const char *newer, const char *older)
{
    void *symbol = dlsym(RTLD_DEFAULT, newer);
    return symbol ? symbol : dlsym(RTLD_DEFAULT, older);
}

bool fl_sites_start(void)
{
    Py_ssize_t (*request_index)(void (*)(void *)) =
        either_symbol("PyUnstable_Eval_RequestCodeExtraIndex", "_PyEval_RequestCodeExtraIndex");
    get_extra = either_symbol("PyUnstable_Code_GetExtra", "_PyCode_GetExtra");
    set_extra = either_symbol("PyUnstable_Code_SetExtra", "_PyCode_SetExtra");
    extra_index = request_index && get_extra && set_extra ? request_index(free_site) : -1;
    if (extra_index < 0)
        PyErr_SetString(PyExc_RuntimeError, "this Python has no room for data in code objects");
    return extra_index >= 0;
}

static char *text_attribute(PyObject *code, const char *name)
{
    PyObject *value = PyObject_GetAttrString(code, name);
    char *text = fl_copy_utf8(value);
    Py_XDECREF(value);
    PyErr_Clear();
    return text;
}

static long number_attribute(PyObject *code, const char *name)
{
    PyObject *value = PyObject_GetAttrString(code, name);
    long number = value ? PyLong_AsLong(value) : 0;
    Py_XDECREF(value);
    PyErr_Clear();
    return number;
}

static bool same(const char *one, const char *other)
{
    return strcmp(one, other) == 0;
}

static char *name_in_spec(PyObject *globals)
{
    PyObject *spec = PyDict_GetItemString(globals, "__spec__");
    PyObject *members = spec && spec != Py_None ? PyObject_GetAttrString(spec, "__dict__") : NULL;
    char *name = fl_copy_utf8(members ? PyDict_GetItemString(members, "name") : NULL);
    Py_XDECREF(members);
    PyErr_Clear();
    return name;
}

static bool name_function(PyObject *code, struct fl_function *function)
{
    PyObject *globals = PyEval_GetGlobals();
    char *module = fl_copy_utf8(globals ? PyDict_GetItemString(globals, "__name__") : NULL);
    PyErr_Clear();
    function->module = module ? module : strdup("");
    function->name = text_attribute(code, "co_name");
    function->file = text_attribute(code, "co_filename");
    /* multiprocessing loads the script again in a child, as __mp_main__. */
    bool is_main = module && (same(module, "__main__") || same(module, "__mp_main__"));
    function->run_as = is_main ? name_in_spec(globals) : NULL;
    if (is_main || !module || !*module)
        function->prefix = strdup("");
    else if (asprintf(&function->prefix, "%s.", module) < 0)
        function->prefix = NULL;
    return function->prefix && function->name && function->module && function->file;
}

static bool is_top_level_of(const struct fl_function *function, const char *module)
{
    return same(function->name, "<module>") && same(function->module, module);
}

static Py_ssize_t position(PyObject *names, const char *name)
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(names); i++)
        if (PyUnicode_CompareWithASCIIString(PyTuple_GetItem(names, i), name) == 0)
            return i;
    return -1;
}

/* Since 3.11 a variable that is both an argument and a cell has one place, not two. */
static Py_ssize_t cells_among_locals(PyObject *cells, Py_ssize_t count, PyObject *locals)
{
    Py_ssize_t shared = 0;
    for (Py_ssize_t i = 0; fl_tracer.minor >= 11 && i < count; i++)
        for (Py_ssize_t j = 0; j < PyTuple_Size(locals); j++)
            shared += !PyUnicode_Compare(PyTuple_GetItem(cells, i), PyTuple_GetItem(locals, j));
    return shared;
}

/* A frame holds its locals, then its cells, then its free variables. */
static bool place_self(struct fl_call_site *site, PyObject *locals, PyObject *cells,
                       PyObject *frees)
{
    Py_ssize_t local = position(locals, "self"), cell = position(cells, "self");
    Py_ssize_t free_variable = position(frees, "self");
    if (local >= 0 && (cell < 0 || fl_tracer.minor >= 11)) {
        site->self = local;
        /* Beside a free `self`, a local one is only the target of an inlined comprehension. */
        if (free_variable < 0) {
            site->self_in_cell = cell >= 0;
            return true;
        }
    }
    if (cell < 0 && free_variable < 0)
        return false;
    Py_ssize_t cells_before = free_variable >= 0 ? PyTuple_Size(cells) : cell;
    site->self = PyTuple_Size(locals) + cells_before -
                 cells_among_locals(cells, cells_before, locals) +
                 (free_variable >= 0 ? free_variable : 0);
    site->self_in_cell = true;
    return true;
}

static bool find_self(struct fl_call_site *site)
{
    if (!(number_attribute(site->code, "co_flags") & CODE_IS_FUNCTION))
        return false;
    PyObject *locals = PyObject_GetAttrString(site->code, "co_varnames");
    PyObject *cells = locals ? PyObject_GetAttrString(site->code, "co_cellvars") : NULL;
    PyObject *frees = cells ? PyObject_GetAttrString(site->code, "co_freevars") : NULL;
    bool found = frees && place_self(site, locals, cells, frees);
    Py_XDECREF(locals);
    Py_XDECREF(cells);
    Py_XDECREF(frees);
    PyErr_Clear();
    return found;
}

static enum fl_site_role choose_role(struct fl_call_site *site)
{
    const struct fl_function *function = &site->function;
    if (fl_starts_with(function->file, "<frozen importlib._bootstrap") ||
        same(function->file, "<frozen zipimport>") || is_top_level_of(function, "__mp_main__"))
        return FL_SITE_IMPORT;
    /* A thread begins with Thread.run, as it does for a hook set by threading.setprofile. */
    if (same(function->module, "threading") && fl_starts_with(function->name, "_bootstrap"))
        return FL_SITE_IGNORED;
    site->ends_fork =
        same(function->module, "multiprocessing.process") && same(function->name, "_bootstrap");
    if (site->ends_fork)
        return FL_SITE_IGNORED;
    /* At depth 0 there is only the top level: no other thread's, and no exit handler's. */
    if (fl_starts_with(function->file, fl_tracer.own_folder) ||
        (fl_tracer.most_open == 1 && fl_tracer.begun))
        return FL_SITE_IGNORED;
    site->choice = fl_filter_function(function);
    if (site->choice == FL_CHOICE_NEVER)
        return FL_SITE_IGNORED;
    if (find_self(site))
        return FL_SITE_METHOD;
    return fl_site_passes_without_class(site) ? FL_SITE_FUNCTION : FL_SITE_IGNORED;
}

static struct fl_call_site *stored_site(PyObject *code)
{
    void *extra = NULL;
    get_extra(code, extra_index, &extra);
    return extra;
}

static struct fl_call_site *add_site(PyObject *code)
{
    struct fl_call_site *site = calloc(1, sizeof *site);
    if (!site)
        return NULL;
    site->code = code;
    if (name_function(code, &site->function) &&
        (fl_tracer.begun || is_top_level_of(&site->function, "__main__"))) {
        site->line = number_attribute(code, "co_firstlineno");
        site->role = choose_role(site);
        fl_tracer.begun = true;
        /* A collection above may have let another thread in, which is using its own. */
        if (!stored_site(code) && set_extra(code, extra_index, site) == 0)
            return site;
    }
    free_site(site);
    return stored_site(code);
}

struct fl_call_site *fl_site_find(PyObject *code, bool add)
{
    if (Py_TYPE(code) != &PyCode_Type) /* C code may report anything */
        return NULL;
    struct fl_call_site *site = stored_site(code);
    if (!site && add) {
        PyObject *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        site = add_site(code);
        PyErr_Restore(type, value, traceback);
    }
    if (site)
        *fl_recent_site(code) = site;
    return site;
}
