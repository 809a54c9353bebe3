/* Where each CPython keeps what we read without its help. tests/jobs/python_layout.c checks this
 * against each one's headers. */
#ifndef FL_PYTHON_LAYOUT_H
#define FL_PYTHON_LAYOUT_H
#include <stddef.h>

#include "base/array.h"

/* Offsets in bytes, on 64-bit machines; -1 where a version has no such field. */
struct fl_python_layout {
    int minor;
    /* These move between releases of one version since 3.13, which says where they are. */
    struct fl_python_roots {
        int finalizing, interpreters; /* in the runtime */
        int next, threads;            /* in an interpreter */
    } roots;
    int main_thread; /* in the runtime, counted from `interpreters` */
    struct {
        int pthread, tid;
        int frame;        /* the innermost, or the record that points to it */
        int frame_within; /* in that record */
    } thread;
    struct {
        int data; /* the pointer to the rest, in a frame object, where the two are apart */
        int code, previous, instruction, owner, state, variables;
    } frame;
    struct {
        int first_line, file, name, lines, serial, first_traceable, instructions;
    } code;
    struct {
        int ascii, other; /* where the characters begin */
    } text;
};

/* clang-format off */
static const struct fl_python_layout fl_python_layouts[] = {
    { 9,  { 16, 32, 0, 8 },   40, { 176, -1, 24, -1 },  { -1, 32, 24, 104, -1, 116, 360 },
      { 40, 104, 112, 120, -1, -1, -1 },   { 48, 72 } },
    { 10, { 16, 32, 0, 8 },   40, { 176, -1, 24, -1 },  { -1, 32, 24, 96, -1, 108, 352 },
      { 40, 104, 112, 120, -1, -1, -1 },   { 48, 72 } },
    { 11, { 24, 40, 0, 16 },  40, { 152, 160, 56, 8 },  { 24, 32, 48, 56, 69, -1, 72 },
      { 72, 112, 120, 136, -1, 168, 184 }, { 48, 72 } },
    { 12, { 24, 40, 0, 72 },  24, { 136, 144, 56, 0 },  { 24, 0, 8, 56, 70, -1, 72 },
      { 68, 112, 120, 136, 92, 176, 192 }, { 40, 56 } },
    { 13, { -1, -1, -1, -1 }, 24, { 152, 160, 72, -1 }, { 24, 0, 8, 56, 70, -1, 72 },
      { 68, 112, 120, 136, 92, 184, 200 }, { 40, 56 } },
    { 14, { -1, -1, -1, -1 }, 24, { 152, 160, 72, -1 }, { 24, 0, 8, 56, 74, -1, 80 },
      { 68, 112, 120, 136, 92, 192, 208 }, { 40, 56 } },
};
/* clang-format on */

/* The same in every version that has them. */
enum {
    FL_TYPE_OFFSET = 8,        /* in any object */
    FL_TYPE_NAME_OFFSET = 24,  /* in a type */
    FL_LENGTH_OFFSET = 16,     /* of a str or bytes */
    FL_BYTES_OFFSET = 32,      /* of the contents of bytes */
    FL_TEXT_STATE_OFFSET = 32, /* of these bits in a str: */
    FL_TEXT_WIDTH_SHIFT = 2,
    FL_TEXT_COMPACT = 1 << 5,
    FL_TEXT_ASCII = 1 << 6,
    FL_REFERENT_OFFSET = 16, /* of what a cell or a weak reference refers to */
    FL_REFERENCE_TAGS = 3,   /* bits of a variable that are not its address, since 3.14 */
    FL_NEXT_THREAD_OFFSET = 8,
    FL_INTERPRETER_OFFSET = 16, /* in a thread's state */
    FL_FRAME_EXECUTING = 0,     /* its state in 3.10; in 3.9 that is a flag */
    FL_OWNED_BY_GENERATOR = 1,
    FL_OWNED_BY_SHIM = 3, /* or more: the frame stands for C code */
};

/* What it takes to keep an object off a free list. */
enum {
    FL_DEALLOCATOR_OFFSET = 48, /* in a type */
    FL_FREE_OFFSET = 320,
    FL_LARGEST_TYPE = 512,
    FL_DICT_WATCHERS_OFFSET = 24, /* a byte, since 3.12 */
    FL_DICT_KEYS_OFFSET = 32,
    FL_DICT_VALUES_OFFSET = 40,
    FL_KEYS_SIZE_OFFSET = 8, /* since 3.11, a byte with its logarithm */
    FL_LEAST_KEYS = 8,
    /* Before 3.11. No installed header has these, so a test tries them out. */
    FL_OLD_KEYS_COUNT_OFFSET = 32,
    FL_OLD_KEYS_INDICES_OFFSET = 40,
    FL_OLD_KEYS_ENTRY_SIZE = 24,
};

enum {
    FL_DOMAIN_BUFFERS = 1,
    FL_DOMAIN_OBJECTS = 2,
};

struct fl_python_allocator {
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t size);
    void *(*realloc)(void *context, void *old, size_t size);
    void (*free)(void *context, void *block);
};

struct fl_python_arena_allocator {
    void *context;
    void *(*alloc)(void *context, size_t size);
    void (*free)(void *context, void *arena, size_t size);
};

/* How the runtime begins since 3.13. */
struct fl_python_preface {
    char cookie[8];
    uint64_t version, free_threaded;
    uint64_t runtime_size, finalizing, interpreters;
    uint64_t interpreter_size, id, next, threads;
};

/* NULL if it is not known. */
static inline const struct fl_python_layout *fl_python_layout_of(int minor)
{
    for (size_t i = 0; i < FL_COUNT(fl_python_layouts); i++)
        if (fl_python_layouts[i].minor == minor && sizeof(void *) == 8)
            return &fl_python_layouts[i];
    return NULL;
}
#endif
