#include "symbols/names.h"

#include <stdlib.h>
#include <string.h>

#include "base/order.h"

size_t fl_frame_names_from(const struct fl_frame_names *names, uint64_t offset)
{
    return FL_COUNT_BELOW(names->items, names->count, offset, offset);
}

static void free_location(const struct fl_location *location)
{
    free((char *)location->function);
    free((char *)location->file);
}

void fl_frame_name_add(struct fl_frame_name *name, const char *function, const char *file,
                       uint32_t line)
{
    if (!name->locations && !(name->locations = calloc(FL_MAX_INLINED, sizeof *name->locations)))
        return;
    struct fl_location location = { strdup(function ? function : ""), strdup(file ? file : ""),
                                    file && *file ? line : 0 };
    if (!location.function || !location.file) {
        free_location(&location);
        return;
    }
    if (name->count == FL_MAX_INLINED) {
        free_location(&name->locations[1]);
        memmove(name->locations + 1, name->locations + 2, (--name->count - 1) * sizeof location);
    }
    name->locations[name->count++] = location;
}

void fl_frame_names_free(struct fl_frame_names *names)
{
    for (size_t i = 0; i < names->count; i++) {
        struct fl_frame_name *name = &names->items[i];
        while (name->count)
            free_location(&name->locations[--name->count]);
        free(name->locations);
        free(name->symbol);
    }
    free(names->items);
}
