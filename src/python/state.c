#include "python/state.h"

#include "python/interpreter.h"
#include "python/text.h"
#include "recording/ring.h"

static struct fl_state *states; /* the latest used is first */

int fl_add_state(PyObject *module)
{
    static const char *const words[FL_WORDS] = {
        [FL_WORD_STAGE] = "stage",  [FL_WORD_ASYNCIO] = "asyncio", [FL_WORD_FLAGS] = "co_flags",
        [FL_WORD_NAME] = "co_name", [FL_WORD_BACK] = "f_back",
    };
    fl_learn_interpreter();
    struct fl_state *state = calloc(1, sizeof *state);
    if (!state) {
        PyErr_NoMemory();
        return -1;
    }
    state->module = fl_new_reference(module);
    state->modules = fl_new_reference(PyImport_GetModuleDict());
    state->next = states;
    states = state;
    for (size_t i = 0; i < FL_WORDS; i++)
        if (!(state->words[i] = PyUnicode_InternFromString(words[i])))
            return -1;
    return 0;
}

static bool owns(const struct fl_state *state, const void *owner)
{
    return owner == state->scope_type || owner == state->module || owner == state->call_type;
}

struct fl_state *fl_state_of(const void *owner)
{
    if (owns(states, owner))
        return states;
    struct fl_state *before = states;
    while (!owns(before->next, owner))
        before = before->next;
    struct fl_state *found = before->next;
    before->next = found->next;
    found->next = states;
    return states = found;
}

__attribute__((noinline)) static uint32_t learn(struct fl_known_name set[2], PyObject *name,
                                                PyObject *stage)
{
    char name_text[FL_MAX_NAME], stage_text[FL_MAX_NAME];
    fl_copy_str(name, name_text, sizeof name_text);
    fl_copy_str(stage, stage_text, sizeof stage_text);
    uint32_t id = fl_probe->define(&(struct fl_scope){ .name = name_text, .stage = stage_text });
    if (PyUnicode_GetLength(name) > FL_MAX_NAME ||
        (stage && PyUnicode_GetLength(stage) > FL_MAX_NAME))
        return id;
    /* The cache owns its strings, so that no other can take their address. */
    Py_XDECREF(set[1].name);
    Py_XDECREF(set[1].stage);
    Py_XINCREF(stage);
    set[1] = set[0];
    set[0] = (struct fl_known_name){ fl_new_reference(name), stage, id };
    return id;
}

uint32_t fl_scope_id(struct fl_state *state, PyObject *name, PyObject *stage)
{
    uint64_t hash = ((uintptr_t)name + 3 * (uintptr_t)stage) * UINT64_C(0x9e3779b97f4a7c15);
    struct fl_known_name *set = state->names[hash >> (64 - FL_NAME_SET_BITS)];
    for (size_t i = 0; i < 2; i++)
        if (set[i].name == name && set[i].stage == stage)
            return set[i].id;
    return learn(set, name, stage);
}
