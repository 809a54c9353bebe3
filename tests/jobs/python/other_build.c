/* Exports what a CPython of the version VERSION does, and MARK if that is defined. Its runtime is
 * not one that can be read. It ends when its input does. */
#include <stdio.h>
#include <stdlib.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#ifdef VERSION
const unsigned long Py_Version = VERSION;
#endif
#ifdef MARK
int MARK;
#endif
char _PyRuntime[4096];

void _PyEval_EvalFrameDefault(void)
{
    abort();
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

int main(void)
{
    puts("ready");
    fflush(stdout);
    return getchar() != EOF;
}
