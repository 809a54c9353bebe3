/* libFuzzer's way in. FUZZ_TARGET names the target. */
#include <stdlib.h>

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    static const struct target *target;
    if (!target)
        target = find_target(getenv("FUZZ_TARGET"));
    try_input(target, bytes, len);
    return 0;
}
