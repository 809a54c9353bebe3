/* Python keeps some dead objects for the next of their type. A line that leaks one now and then
 * would always get one that a temporary had allocated, and the temporary would get the blame. Only
 * the exact types are kept, so while the heap grows, each is given a copy of its type as it dies.
 */
#include "heap/python_guest.h"
#include "heap/python_objects.h"

typedef void deallocator(void *object);

enum kind {
    TUPLE,
    LIST,
    DICT,
    FLOAT,
    INT,
    KINDS
};

static struct reused_type {
    char *type;
    deallocator *plain;
    _Alignas(16) char twin[FL_LARGEST_TYPE];
} types[KINDS];
static int minor;

static void *field(void *object, int offset)
{
    return (char *)object + offset;
}

static void replace_deallocator(char *type, deallocator *from, deallocator *to)
{
    deallocator *_Atomic *slot = field(type, FL_DEALLOCATOR_OFFSET);
    if (*slot == from)
        atomic_compare_exchange_strong(slot, &from, to);
}

/* A dict's keys have a free list too, which takes those of the least size alone. Once the dict is
 * dead, their size matters only before 3.11, for finding the entries. */
static void disqualify_keys(void *dict)
{
    void *keys = *(void **)field(dict, FL_DICT_KEYS_OFFSET);
    if (!keys || *(void **)field(dict, FL_DICT_VALUES_OFFSET) || *(int64_t *)keys != 1)
        return;
    if (minor >= 11) {
        uint8_t *log_size = field(keys, FL_KEYS_SIZE_OFFSET);
        *log_size += 1 << (*log_size & 31) == FL_LEAST_KEYS;
        return;
    }
    int64_t *size = field(keys, FL_KEYS_SIZE_OFFSET);
    if (*size != FL_LEAST_KEYS)
        return;
    char *indices = field(keys, FL_OLD_KEYS_INDICES_OFFSET);
    int64_t count = *(int64_t *)field(keys, FL_OLD_KEYS_COUNT_OFFSET);
    memmove(indices, indices + FL_LEAST_KEYS, (size_t)count * FL_OLD_KEYS_ENTRY_SIZE);
    *size = 0;
}

/* Its watchers are still to see it, and may bring it back to life. */
static bool is_watched(void *dict)
{
    return minor >= 12 && *(uint8_t *)field(dict, FL_DICT_WATCHERS_OFFSET);
}

/* Python guards against deep nests only if the object's type names the plain deallocator, as a twin
 * does. Any other type that names our hook, as one in C may by inheritance, gets that back. */
static inline void drop(void *object, enum kind kind, deallocator *hook)
{
    char **type = field(object, FL_TYPE_OFFSET);
    if (*type == types[kind].type && !(kind == DICT && is_watched(object))) {
        if (kind == DICT)
            disqualify_keys(object);
        *type = types[kind].twin;
    } else {
        replace_deallocator(*type, hook, types[kind].plain);
    }
    types[kind].plain(object);
}

static void drop_dict(void *object)
{
    drop(object, DICT, drop_dict);
}

static void drop_tuple(void *object)
{
    drop(object, TUPLE, drop_tuple);
}

static void drop_list(void *object)
{
    drop(object, LIST, drop_list);
}

static void drop_float(void *object)
{
    drop(object, FLOAT, drop_float);
}

static void drop_int(void *object)
{
    drop(object, INT, drop_int);
}

static const struct {
    const char *symbol;
    deallocator *hook;
    int since;
} hooks[KINDS] = {
    [TUPLE] = { "PyTuple_Type", drop_tuple, 9 }, [LIST] = { "PyList_Type", drop_list, 9 },
    [DICT] = { "PyDict_Type", drop_dict, 9 },    [FLOAT] = { "PyFloat_Type", drop_float, 9 },
    [INT] = { "PyLong_Type", drop_int, 14 },
};

/* False for a type that Python has not made ready, whose copy could free nothing. */
static bool learn_type(enum kind kind)
{
    struct fl_export type = fl_python_export(hooks[kind].symbol);
    if (minor < hooks[kind].since || type.size > FL_LARGEST_TYPE || type.size <= FL_FREE_OFFSET ||
        !*(void **)fl_python_pointer(type.address + FL_FREE_OFFSET))
        return false;
    types[kind].type = fl_python_pointer(type.address);
    memcpy(types[kind].twin, types[kind].type, type.size);
    types[kind].plain = *(deallocator **)field(types[kind].twin, FL_DEALLOCATOR_OFFSET);
    return true;
}

void fl_bypass_free_lists(bool on)
{
    minor = fl_own_python()->layout.minor;
    for (enum kind kind = 0; kind < KINDS; kind++) {
        if (!types[kind].type && (!on || !learn_type(kind)))
            continue;
        deallocator *plain = types[kind].plain, *hook = hooks[kind].hook;
        replace_deallocator(types[kind].type, on ? plain : hook, on ? hook : plain);
    }
}
