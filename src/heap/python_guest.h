/* The CPython that this process holds, if any. We are not linked with it. */
#ifndef FL_HEAP_PYTHON_GUEST_H
#define FL_HEAP_PYTHON_GUEST_H
#include <stdatomic.h>

#include "unwind/python_frames.h"
#include "unwind/python_runtime.h"

/* NULL unless there is one that we can read. */
const struct fl_python_runtime *fl_own_python(void);
/* Before any library is closed: Python's must stay, once we have found it. */
void fl_python_pin(void);

/* The rest needs a Python. */
struct fl_export fl_python_export(const char *name);

static inline void *fl_python_pointer(uint64_t address)
{
    return (void *)address; // NOLINT(performance-no-int-to-ptr)
}

extern __attribute__((visibility("hidden"))) struct fl_python_api {
    void *(*this_thread)(void);
    void *(*newest_interpreter)(void);
    void *(*main_interpreter)(void);
    const char *(*allocator_name)(void);
    void (*get_allocator)(int domain, struct fl_python_allocator *allocator);
    void (*set_allocator)(int domain, struct fl_python_allocator *allocator);
    void (*get_arena_allocator)(struct fl_python_arena_allocator *allocator);
    void (*set_arena_allocator)(struct fl_python_arena_allocator *allocator);
} fl_python_api;

/* While one is open, the calling thread may read its own frames, with or without the GIL. */
struct fl_python_visit {
    struct fl_python_view view;
    uint64_t thread;
    struct fl_space space;
};

/* False if there is no Python, the thread has no state in it, or it is shutting down. */
bool fl_python_visit_begin(struct fl_python_visit *visit);
void fl_python_visit_end(void);
/* From now on every read is checked: whatever crashed may have damaged Python's frames. */
void fl_distrust_python(void);
/* Before memory is given back. Waits, for a second at most, only if Python is shutting down. */
void fl_python_await_visitors(void);
#endif
