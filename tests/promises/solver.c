/* The native child of the kept recording's job. It holds some memory, and then crashes. */
#include <floodline.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *volatile matrix;

static void assemble(size_t size)
{
    FLOODLINE_SCOPE("assemble");
    matrix = malloc(size);
    if (matrix)
        memset(matrix, 1, size);
    sleep(3);
}

int main(void)
{
    assemble(24 << 20);
    return raise(SIGSEGV);
}
