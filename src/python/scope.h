/* floodline.scope. A `with` statement makes three objects: the scope, and its bound __enter__ and
 * __exit__. It binds __exit__ just before it calls __enter__, which ties that exit to that entry
 * however many threads, tasks and generators share the scope. */
#ifndef FL_PYTHON_SCOPE_H
#define FL_PYTHON_SCOPE_H
#include "base/array.h"
#include "python/interpreter.h"
#include "python/span.h"

struct fl_scope_entry {
    struct fl_python_span span;
    struct fl_scope_entry *older, *newer;
    struct fl_scope_binding *exit; /* NULL unless a `with` made it */
    const void *thread, *task;
};

struct fl_scope_object {
    PyObject ob_base;
    struct fl_state *state;
    PyObject *name, *stage;               /* exact strs; `stage` may be NULL */
    struct fl_scope_binding *latest_exit; /* bound, and not yet tied to an entry */
    struct fl_scope_entry *newest;
    struct fl_scope_entry first; /* saves an allocation; free while its `thread` is NULL */
};

struct fl_scope_binding {
    PyObject ob_base;
    fl_vectorcall call;
    struct fl_scope_object *scope;
    struct fl_scope_entry *entry;
};

/* Gives a scope type its __enter__ and __exit__. 0, or -1 with an exception. */
int fl_add_scope_entries(struct fl_state *state);
/* For a scope that is being freed. */
void fl_abandon_scope_entries(struct fl_scope_object *scope);

/* Freed objects of one size, for use again. They come from malloc, so they suit any interpreter,
 * and they don't count as references to their type, which lives for ever. */
struct fl_spares {
    size_t count;
    PyObject *objects[32];
};

static inline void *fl_take_spare(struct fl_spares *spares, size_t size, PyTypeObject *type)
{
    PyObject *object = spares->count ? spares->objects[--spares->count] : calloc(1, size);
    if (!object)
        return PyErr_NoMemory();
    object->ob_refcnt = 1;
    object->ob_type = type;
    return object;
}

static inline void fl_keep_spare(struct fl_spares *spares, PyObject *object)
{
    if (spares->count < FL_COUNT(spares->objects))
        spares->objects[spares->count++] = object;
    else
        free(object);
}
#endif
