#include "probe/identity.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "probe/kernel.h"
#include "sources/launchers.h"

static char variables[FL_IDENTITY_BYTES];
static size_t variables_size;

static void remember(const char *name)
{
    const char *value = name ? getenv(name) : NULL;
    if (!value || variables_size + strlen(name) + strlen(value) + 2 >= sizeof variables)
        return;
    char *end = stpcpy(stpcpy(stpcpy(variables + variables_size, name), "="), value);
    variables_size = (size_t)(end + 1 - variables);
}

void fl_remember_rank(void)
{
    variables_size = 0;
    for (size_t i = 0; i < FL_COUNT(fl_launchers); i++) {
        remember(fl_launchers[i].rank);
        remember(fl_launchers[i].local_rank);
        remember(fl_launchers[i].world_size);
    }
    for (size_t i = 0; i < FL_COUNT(fl_rank_qualifiers); i++)
        remember(fl_rank_qualifiers[i]);
}

void fl_write_identity(struct fl_probe_page *page)
{
    page->parent = getppid();
    memcpy(page->variables, variables, variables_size);
    /* Two NULs are left: one for an argument that is cut, and one to end the list. */
    fl_read_start("/proc/self/cmdline", page->arguments, sizeof page->arguments - 2);
}
