/* What is known of each code object that has been called. It lives as long as the code does. */
#ifndef FL_TRACE_SITES_H
#define FL_TRACE_SITES_H
#include "python/trace.h"

/* Exported by every version, though not in the limited API. */
PyAPI_DATA(PyTypeObject) PyCell_Type, PyCode_Type;

enum fl_site_role {
    FL_SITE_FUNCTION,
    FL_SITE_METHOD, /* it has a variable called `self` */
    FL_SITE_IMPORT, /* neither it nor what it calls is shown */
    FL_SITE_IGNORED,
};

struct fl_class_scope {
    PyTypeObject *type; /* not owned: another may since have taken its address */
    PyObject *weak;
    uint32_t scope; /* 0 if filtered out */
};

struct fl_call_site {
    PyObject *code; /* not owned */
    enum fl_site_role role;
    uint32_t scope; /* without a class, once `defined`: most code runs only during an import */
    uint32_t self;  /* the index of that variable */
    bool self_in_cell, defined;
    bool ends_fork; /* a fork leaves by os._exit when this returns, and runs no exit handler */
    /* A hash table, never more than half full. */
    struct fl_class_scope *classes;
    uint32_t class_mask, class_count;

    enum fl_choice choice;
    uint32_t line;
    struct fl_function function;
};

enum {
    FL_RECENT_SITES = 1 << 13
};
extern __attribute__((visibility("hidden"))) struct fl_call_site *fl_recent_sites[FL_RECENT_SITES];

/* False, with an exception, if this Python offers no way to keep them. */
bool fl_sites_start(void);

/* The site of the running code, which is described if `add`; or NULL. There are none before the
 * main program begins. */
struct fl_call_site *fl_site_find(PyObject *code, bool add);

static inline struct fl_call_site **fl_recent_site(const PyObject *code)
{
    return &fl_recent_sites[((uintptr_t)code >> 4 ^ (uintptr_t)code >> 17) % FL_RECENT_SITES];
}

static inline struct fl_call_site *fl_site_of(PyObject *code, bool add)
{
    struct fl_call_site *site = *fl_recent_site(code);
    return FL_LIKELY(site && site->code == code) ? site : fl_site_find(code, add);
}

/* The rest is in trace_names.c. A scope of 0 is one that the filters leave out. */
bool fl_names_start(void);
/* `type` is that of `self`, or NULL. */
uint32_t fl_site_define(struct fl_call_site *site, PyTypeObject *type);
/* For a Python whose layout is not known. */
uint32_t fl_site_scope_by_public_api(struct fl_call_site *site);
bool fl_site_passes_without_class(const struct fl_call_site *site);
void fl_site_forget_classes(struct fl_call_site *site);
/* The name of a scope, with fl_tracer.debug. */
const char *fl_range_name(uint32_t scope);
/* A copy of a str in UTF-8, for the caller to free; or NULL, perhaps with an exception. */
char *fl_copy_utf8(PyObject *text);

static inline void *fl_pointer_at(const void *object, size_t offset)
{
    return *(void *const *)((const char *)object + offset);
}

static inline PyObject *fl_reference_at(const void *frame_data, size_t offset)
{
    char *tagged = fl_pointer_at(frame_data, offset);
    return (PyObject *)(tagged - ((uintptr_t)tagged & FL_REFERENCE_TAGS));
}

/* The entry for this address, or the empty one where it would go. */
static inline struct fl_class_scope *fl_class_place(const struct fl_call_site *site,
                                                    const PyTypeObject *type)
{
    uint32_t i = (uint32_t)((uintptr_t)type * UINT64_C(0x9e3779b97f4a7c15) >> 32);
    while (site->classes[i & site->class_mask].type != type &&
           site->classes[i & site->class_mask].type)
        i++;
    return &site->classes[i & site->class_mask];
}

/* `frame` is the profile hook's, or NULL. */
static inline PyObject *fl_site_self(const struct fl_call_site *site, void *frame)
{
    const struct fl_python_layout *layout = &fl_tracer.layout;
    void *data = frame ? frame : PyThreadState_Get();
    for (const int *step = fl_tracer.path; *step >= 0; step++)
        data = fl_pointer_at(data, *step);
    /* C code may report a call that has no frame, as Cython does. */
    if (!frame && !FL_LIKELY(data && fl_reference_at(data, layout->frame.code) == site->code))
        return NULL;
    PyObject *self = fl_reference_at(data, layout->frame.variables + site->self * sizeof(void *));
    /* An inlined comprehension may have put a value of its own in the cell's place. */
    bool is_cell = self && site->self_in_cell && Py_TYPE(self) == &PyCell_Type;
    return is_cell ? fl_pointer_at(self, FL_REFERENT_OFFSET) : self;
}

/* The scope of the call that is beginning. */
static inline uint32_t fl_site_scope(struct fl_call_site *site, void *frame)
{
    if (site->role == FL_SITE_METHOD) {
        if (!FL_LIKELY(fl_tracer.layout.minor))
            return fl_site_scope_by_public_api(site);
        PyObject *self = fl_site_self(site, frame);
        if (FL_LIKELY(self)) {
            PyTypeObject *type = Py_TYPE(self);
            const struct fl_class_scope *known = site->classes ? fl_class_place(site, type) : NULL;
            if (FL_LIKELY(known && known->type &&
                          fl_pointer_at(known->weak, FL_REFERENT_OFFSET) == type))
                return known->scope;
            return fl_site_define(site, type);
        }
    }
    return FL_LIKELY(site->defined) ? site->scope : fl_site_define(site, NULL);
}
#endif
