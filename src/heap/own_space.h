/* Reads this process's memory, and finds its modules, without a fault, a lock or a descriptor. */
#ifndef FL_OWN_SPACE_H
#define FL_OWN_SPACE_H
#include <limits.h>

#include "unwind/image.h"

/* The context of fl_own_read. It remembers what is readable, so it is for one walk only. */
struct fl_own_space {
    uint64_t stack_start, stack_reach; /* a word that starts in this range needs no check */
    uint64_t pages[8];
    unsigned page_count;
};

/* One that is merely zeroed works too, but checks even the stack. */
void fl_own_space_open(struct fl_own_space *own);
bool fl_own_read(void *own, uint64_t address, void *out, size_t size);

/* Cheaper and weaker: the kernel is asked about a page only once, or again when it is forgotten. */
bool fl_was_readable(uint64_t address, size_t size);
void fl_forget_readable(uint64_t address, size_t size);

struct fl_own_module {
    struct fl_image image;
    const char *name; /* as it was given to the loader */
};

bool fl_find_own_module(struct fl_own_space *own, uint64_t address, struct fl_own_module *module);
/* Absolute, unless it has no file. */
void fl_own_module_path(const struct fl_own_module *module, char path[static PATH_MAX]);
/* Changes whenever a module may have been unloaded. */
uint32_t fl_own_generation(void);
#endif
