/* Backtraces as debuggers print them. */
#ifndef FL_MOOSE_BACKTRACE_H
#define FL_MOOSE_BACKTRACE_H
#include "inputs/import.h"
#include "views/moose/row.h"

/* Working memory. Start with `{ 0 }`. */
struct fl_backtrace {
    struct fl_import_frame *frames;
    size_t count, capacity;
    struct fl_buffer text;
};
void fl_backtrace_free(struct fl_backtrace *backtrace);

/* Reads gdb's, pstack's or lldb's. Of several threads it takes the last, as gdb prints the main one
 * there. Text without frames gives none. */
void fl_backtrace_read(struct fl_backtrace *backtrace, struct fl_moose_text text);
#endif
