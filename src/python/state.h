/* The Python objects of one import of the module. A process may import it several times, in several
 * interpreters; all of those share one GIL, which guards everything in these files. */
#ifndef FL_PYTHON_STATE_H
#define FL_PYTHON_STATE_H
#include "python/module.h"

enum fl_word {
    FL_WORD_STAGE,
    FL_WORD_ASYNCIO,
    FL_WORD_FLAGS,
    FL_WORD_NAME,
    FL_WORD_BACK,
    FL_WORD_APPEND,
    FL_WORD_OFFSET,
    FL_WORDS
};

enum {
    FL_SET_BITS = 9 /* of the caches, whose sets hold two entries each */
};

struct fl_block {
    int code_flags;
    bool may_suspend;
};

/* Never freed. */
struct fl_state {
    struct fl_state *next;
    PyObject *module;
    PyTypeObject *scope_type, *binding_type, *run_type, *call_type, *tally_type;
    PyObject *words[FL_WORDS];
    PyObject *modules;
    PyObject *running_loop, *current_task; /* asyncio's, once the program has imported it */
    struct fl_known_name {
        PyObject *name, *stage;
        uint32_t id;
    } names[1 << FL_SET_BITS][2];
    struct fl_known_block {
        PyObject *code;
        int offset;
        struct fl_block block;
    } blocks[1 << FL_SET_BITS][2];
};

/* By its module, its scope type or its call type. */
struct fl_state *fl_state_of(const void *owner);

static inline size_t fl_set_of(uint64_t key)
{
    return key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - FL_SET_BITS);
}

uint32_t fl_learn_name(struct fl_known_name set[2], PyObject *name, PyObject *stage);

/* The probe's id for a scope of the API. Both are exact strs, but `stage` may be NULL. */
static inline uint32_t fl_scope_id(struct fl_state *state, PyObject *name, PyObject *stage)
{
    struct fl_known_name *set = state->names[fl_set_of((uintptr_t)name + 3 * (uintptr_t)stage)];
    for (size_t i = 0; i < 2; i++)
        if (set[i].name == name && set[i].stage == stage)
            return set[i].id;
    return fl_learn_name(set, name, stage);
}
#endif
