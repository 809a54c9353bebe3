/* Adds to the shared tables, giving equal things one id, or 0 if there is no room. Calls must not
 * overlap. */
#ifndef FL_HEAP_TABLES_H
#define FL_HEAP_TABLES_H
#include <stdbool.h>

#include "recording/heap_page.h"

uint32_t fl_intern_module(struct fl_stack_tables *tables, const struct fl_module *module);
uint32_t fl_intern_offset(struct fl_stack_tables *tables, uint32_t module, uint64_t offset);
/* `frames` are innermost first. Unless `may_add`, only a stack that is there already has an id. */
uint32_t fl_intern_frames(struct fl_stack_tables *tables, const uint32_t *frames, size_t count,
                          bool may_add);
void fl_forget_tables(void);
#endif
