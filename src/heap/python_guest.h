/* The CPython that this process holds, if any. We are not linked with it. */
#ifndef FL_HEAP_PYTHON_GUEST_H
#define FL_HEAP_PYTHON_GUEST_H
#include <stdatomic.h>

#include "unwind/python_frames.h"
#include "unwind/python_runtime.h"

/* NULL unless there is one that we can read. */
const struct fl_python_runtime *fl_own_python(void);

/* While one is open, the calling thread may read its own frames, with or without the GIL. */
struct fl_python_visit {
    struct fl_python_view view;
    uint64_t thread;
    struct fl_space space;
};

/* False if the thread has no state in Python, or Python is shutting down under it. */
bool fl_python_visit_begin(struct fl_python_visit *visit);
void fl_python_visit_end(void);
/* From now on every read is checked: whatever crashed may have damaged Python's frames. */
void fl_distrust_python(void);
#endif
