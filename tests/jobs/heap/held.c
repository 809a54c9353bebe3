#include "own_page.h"

/* What has been allocated or mapped since the first call. */
size_t held_here(void)
{
    static uint32_t scope;
    if (!scope)
        scope = enter("here");
    return held(scope, FL_HEAP_MALLOC) + held(scope, FL_HEAP_MMAP);
}
