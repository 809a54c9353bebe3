/* The segments and archives in a run's folder, listed once for all its streams. */
#ifndef FL_FOLDER_LISTING_H
#define FL_FOLDER_LISTING_H
#include <stddef.h>

#include "recording/names.h"

struct fl_listing {
    struct fl_file_id *items; /* by stream */
    size_t count, capacity;
};

/* Of one stream, or with NULL of all. Free the items even after a failure. 0 or -errno. */
int fl_list_files(struct fl_listing *listing, int folder, const char *stream);
/* The part that is one stream's; it is borrowed. */
struct fl_listing fl_listing_of(const struct fl_listing *listing, const char *stream);
#endif
