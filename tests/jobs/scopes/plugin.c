/* A library with scopes, for host.c to load. */
#include <floodline.h>

void plugin_work(void)
{
    FLOODLINE_SCOPE("in plugin");
    floodline_counter("loaded", 1);
}
