/* Recognises CPython in a loaded program or library, by the symbols that it exports. */
#ifndef FL_PYTHON_RUNTIME_H
#define FL_PYTHON_RUNTIME_H
#include "unwind/python_layout.h"
#include "unwind/python_symbols.h"

struct fl_python_runtime {
    struct fl_python_layout layout; /* with its roots filled in */
    struct fl_exports exports;
    uint64_t address;
    struct fl_export loop;
};

/* `header` is the address of the module's ELF header. -ENOENT if it holds no interpreter, -ENOTSUP
 * if that is an unknown version, or a debug or free-threaded build. */
int fl_python_recognise(const struct fl_space *space, uint64_t header,
                        struct fl_python_runtime *runtime);
#endif
