/* A job that knows nothing of floodline. It touches 16 MiB, and waits for its input to end. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef OWN_MALLOC
void *__libc_malloc(size_t size);

void *malloc(size_t size)
{
    return __libc_malloc(size);
}
#endif

int main(void)
{
    char *volatile block = malloc(16 << 20);
    memset(block, 1, 16 << 20);
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) {
    }
    free(block);
    return 0;
}
