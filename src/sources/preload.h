/* Which programs can have the heap library, and what LD_PRELOAD they need. This is compiled into
 * that library too, where it runs between vfork and exec: it only uses the stack. */
#ifndef FL_PRELOAD_H
#define FL_PRELOAD_H
#include <stdbool.h>
#include <stddef.h>

#include "recording/ring.h"

/* The heap library's path, for it to keep its place in the LD_PRELOAD of the job's children. */
#define FL_HEAP_VARIABLE "FLOODLINE_HEAP"
#define FL_HEAP_LIBRARY "libfloodline-heap.so"

/* Whether `ulimit -v` leaves too little for the library's tables not to matter. */
bool fl_is_short_of_addresses(void);

struct fl_preload_plan {
    enum fl_heap_excuse excuse;
    bool leaves_out;    /* the library would do harm */
    bool has_allocator; /* with an operator new that passes malloc by */
};

/* `list` is the LD_PRELOAD that it would get. With `search`, a name without a slash is looked up as
 * execvp does. What can't be read is taken for an ordinary program. Changes errno. */
struct fl_preload_plan fl_plan_preload(const char *program, bool search, const char *list);
/* With its NUL. */
size_t fl_preload_size(const char *list, const char *library);
/* Writes `list` without any heap library that it had, and `library` first if the plan allows. */
void fl_compose_preload(char *out, const char *list, const char *library,
                        struct fl_preload_plan plan);
#endif
