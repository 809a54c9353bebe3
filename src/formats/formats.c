#include "formats/format.h"

const struct fl_format *const fl_formats[] = {
    &fl_folded_format,
    NULL,
};

void fl_exported_free(struct fl_exported *exported)
{
    for (size_t i = 0; i < FL_MAX_EXPORTED; i++)
        fl_buffer_free(&exported->files[i].contents);
}
