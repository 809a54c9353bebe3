/* Finds out what holds a scope open, which decides whether other work can run before it ends. */
#ifndef FL_PYTHON_HOLDER_H
#define FL_PYTHON_HOLDER_H
#include "python/state.h"

/* _decorate.py has the same numbers. */
enum fl_hold {
    FL_HELD_BY_CALL,      /* of a plain function, which nothing suspends */
    FL_HELD_BY_BLOCK,     /* a `with` statement */
    FL_HELD_BY_HAND,      /* any code may end it, as with an ExitStack */
    FL_HELD_BY_COROUTINE, /* the running one */
    FL_HELD_BY_GENERATOR, /* one that tells when it yields */
    FL_HELD_BY_OPERATION, /* overlaps others at will */
    FL_HOLDS
};

struct fl_holder {
    const void *task;      /* NULL outside tasks */
    const void *generator; /* if not NULL, the scope encloses others only while this one runs */
    bool interleaves;
};

/* `frame` holds the `with` of FL_HELD_BY_BLOCK; NULL for the running frame. Neither raises. */
struct fl_holder fl_find_holder(struct fl_state *state, enum fl_hold hold, PyObject *frame);
/* The asyncio task that is running, else the outermost coroutine if it is known to be one. */
const void *fl_current_task(struct fl_state *state, bool in_coroutine);
#endif
