/* Holds memory until its input ends. With an argument, it first waits for a line. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *volatile held;

__attribute__((noinline)) void hold(void)
{
    held = malloc(16 << 20); /* taken */
    memset(held, 1, 16 << 20);
}

int main(int argc, char **argv)
{
    if (argc > 1 && (puts(argv[1]) < 0 || fflush(stdout) || getchar() == EOF))
        return 1;
    hold();
    while (getchar() != EOF)
        continue;
    return 0;
}
