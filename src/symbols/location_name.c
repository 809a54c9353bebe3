#include "symbols/location_name.h"

#include <inttypes.h>

#include "base/text.h"

enum {
    NAME_COLUMNS = 100
};

void fl_name_function(struct fl_buffer *out, const char *function)
{
    fl_text_for_terminal(out, function, NAME_COLUMNS);
}

/* Jupyter compiles a cell as /tmp/ipykernel_PID/HASH.py, which is no file. */
static bool is_cell(const char *path, const char *name)
{
    const char *folder = memrchr(path, '/', (size_t)(name - path));
    return folder && fl_starts_with(folder, "/ipykernel_") &&
           strcmp(name + 1 + strspn(name + 1, "0123456789"), ".py") == 0;
}

void fl_name_file(struct fl_buffer *out, const char *path)
{
    const char *name = strrchr(path, '/');
    if (name && is_cell(path, name)) {
        fl_buffer_puts(out, "<cell>");
        return;
    }
    if (name && (strcmp(name, "/__init__.py") == 0 || strcmp(name, "/__main__.py") == 0))
        name = memrchr(path, '/', (size_t)(name - path));
    fl_text_for_terminal(out, name ? name + 1 : path, NAME_COLUMNS);
}

void fl_name_location(struct fl_buffer *out, const struct fl_location *location)
{
    fl_name_file(out, location->file);
    if (location->line)
        fl_buffer_printf(out, ":%" PRIu32, location->line);
    fl_buffer_puts(out, *location->function ? " in " : "");
    fl_name_function(out, location->function);
}
