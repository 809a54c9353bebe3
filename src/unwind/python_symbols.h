/* Looks up what a loaded module exports, as dlsym would, but in any process and with no lock. */
#ifndef FL_PYTHON_SYMBOLS_H
#define FL_PYTHON_SYMBOLS_H
#include "unwind/space.h"

struct fl_exports {
    uint64_t bias, symbols, names, gnu_hash, sysv_hash;
};

struct fl_export {
    uint64_t address, size;
};

/* `header` is the address of the module's ELF header. */
bool fl_exports_open(const struct fl_space *space, uint64_t header, struct fl_exports *exports);
/* Its address is 0 if the module does not define it. */
struct fl_export fl_exports_find(const struct fl_space *space, const struct fl_exports *exports,
                                 const char *name);
#endif
