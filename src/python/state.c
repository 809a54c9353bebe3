#include "python/state.h"

#include "python/interpreter.h"
#include "python/text.h"
#include "recording/ring.h"

static struct fl_state *states; /* the latest used is first */

int fl_add_state(PyObject *module)
{
    static const char *const words[FL_WORDS] = {
        [FL_WORD_STAGE] = "stage",    [FL_WORD_ASYNCIO] = "asyncio", [FL_WORD_FLAGS] = "co_flags",
        [FL_WORD_NAME] = "co_name",   [FL_WORD_BACK] = "f_back",     [FL_WORD_APPEND] = "append",
        [FL_WORD_OFFSET] = "f_lasti",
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

uint32_t fl_learn_name(struct fl_known_name set[2], PyObject *name, PyObject *stage)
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
