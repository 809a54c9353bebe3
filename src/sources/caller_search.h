/* The kernel tells only the stack pointer of a waiting thread. Where a frame is described by its
 * frame pointer, that is found again: it points at the saved one, which a return address follows.
 */
#ifndef FL_CALLER_SEARCH_H
#define FL_CALLER_SEARCH_H
#include "sources/code_map.h"
#include "unwind/unwinder.h"

/* Like fl_unwind_step, for a frame whose frame pointer is not known. */
bool fl_search_for_caller(const struct fl_unwinder *unwinder, struct fl_code_map *map,
                          struct fl_registers *registers);
#endif
