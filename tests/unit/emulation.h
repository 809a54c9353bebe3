/* For tests that need what qemu-user does not emulate. Include it after cmocka.h. */
#ifndef EMULATION_H
#define EMULATION_H
#include <stdlib.h>

/* cmake/Aarch64.cmake sets the variable. */
static inline void skip_under_qemu(const char *reason)
{
    if (getenv("UNDER_QEMU_USER")) {
        print_message("Skipped: qemu-user %s\n", reason);
        skip();
    }
}
#endif
