/* Takes the calling thread's stack and keeps it in the shared tables. Nothing here calls malloc or
 * changes errno. */
#ifndef FL_HEAP_CAPTURE_H
#define FL_HEAP_CAPTURE_H
#include <stdbool.h>

#include "recording/heap_page.h"

/* Both lists are innermost first. */
struct fl_capture {
    size_t native_count, python_count;
    uint64_t native[FL_MAX_STACK_DEPTH];
    struct fl_python_call {
        uint64_t code;
        int32_t instruction;
        uint32_t stamp; /* nearly always differs from that of earlier code at this address */
    } python[FL_MAX_STACK_DEPTH];
};

/* These need no lock, and come in this order. Our own frames are left out. `context` is a signal
 * handler's, or NULL. */
void fl_capture_python(struct fl_capture *capture);
void fl_capture_native(struct fl_capture *capture, const void *context);
/* If a signal's `context` is itself within a handler, the context of that handler; else NULL. */
const void *fl_find_signal_context(const void *context);
/* The stack's id, or 0. Calls must not overlap, and come from the thread that took the capture. */
uint32_t fl_intern_capture(struct fl_stack_tables *tables, const struct fl_capture *capture);
/* Before other tables are used, as in the child of a fork. */
void fl_forget_stacks(void);

/* For the Python half of the above. */
/* Whether this native frame is the interpreter's loop, where Python's frames take over. */
bool fl_is_python_loop(uint64_t address);
/* The frame's id, or 0. */
uint32_t fl_intern_python_call(struct fl_stack_tables *tables, struct fl_python_call call);
/* For fl_forget_stacks. */
void fl_forget_python_calls(void);
/* Finds a Python that was loaded late. `header` is the address of the ELF header of a module that
 * is on the calling thread's stack for the first time. */
void fl_python_notice(uint64_t header);
/* Equal locations get one id. 0 if there is no room. */
uint32_t fl_intern_location(struct fl_stack_tables *tables, const struct fl_location *location);
#endif
