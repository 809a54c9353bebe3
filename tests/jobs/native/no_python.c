/* Stands in for the Python half of capture.h: a call's file is its `code`, a string. */
#include "heap/capture.h"

bool fl_is_python_loop(uint64_t address)
{
    (void)address;
    return false;
}

uint32_t fl_intern_python_call(struct fl_stack_tables *tables, struct fl_python_call call)
{
    const char *file = (const char *)call.code; // NOLINT(performance-no-int-to-ptr)
    return fl_intern_location(tables, &(struct fl_location){ "f", file, call.instruction });
}

void fl_forget_python_calls(void)
{
}

void fl_python_notice(uint64_t header)
{
    (void)header;
}

void fl_python_pin(void)
{
}
