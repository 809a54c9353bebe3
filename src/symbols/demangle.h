/* Spells a function's name as its author would. */
#ifndef FL_DEMANGLE_H
#define FL_DEMANGLE_H
#include "base/buffer.h"

/* Appends a C++, Rust or Fortran name with its namespaces, but without template arguments,
 * parameters, return type or the suffix of a compiler's copy. Other names stay as they are. */
void fl_demangle(struct fl_buffer *out, const char *symbol);
#endif
