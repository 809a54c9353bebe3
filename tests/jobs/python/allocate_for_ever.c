/* Each block is large enough to have its stack taken. */
#include <stdlib.h>

void allocate_for_ever(void)
{
    for (;;) {
        void *volatile block = malloc(1 << 19);
        free(block);
    }
}
