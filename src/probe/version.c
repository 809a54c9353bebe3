#include <floodline.h>

const char *floodline_version(void)
{
    return FLOODLINE_VERSION;
}
