#include "launch/remote/forwarding.h"

#include <stdbool.h>
#include <stdlib.h>

#include "base/array.h"

#define PREFIX "OMPI_"

static const char *const forwarded[] = {
    PREFIX "FLOODLINE_PROBE",    PREFIX "FLOODLINE_HEAP",           PREFIX "FLOODLINE_TRACE",
    PREFIX "FLOODLINE_WATCHDOG", PREFIX "FLOODLINE_NATIVE_HISTORY", PREFIX "FLOODLINE_RECORDING",
};

static const char *original(const char *name)
{
    return name + sizeof PREFIX - 1;
}

void fl_forward_variables(void)
{
    for (size_t i = 0; i < FL_COUNT(forwarded); i++) {
        const char *value = getenv(original(forwarded[i]));
        if (value)
            setenv(forwarded[i], value, true);
        else
            unsetenv(forwarded[i]);
    }
}

void fl_restore_forwarded_variables(void)
{
    for (size_t i = 0; i < FL_COUNT(forwarded); i++) {
        const char *value = getenv(forwarded[i]);
        if (value)
            setenv(original(forwarded[i]), value, false);
    }
}
