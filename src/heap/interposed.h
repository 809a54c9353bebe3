/* For functions of libc's, other than those for memory, that ours stand in front of. */
#ifndef FL_HEAP_INTERPOSED_H
#define FL_HEAP_INTERPOSED_H
#include <dlfcn.h>

#include "heap/state.h"

/* The first call with a given `cache` takes the loader's lock and clears dlerror(). */
static inline void *fl_next_function(void *_Atomic *cache, const char *name)
{
    if (!*cache)
        *cache = dlsym(RTLD_NEXT, name);
    return *cache;
}
#endif
