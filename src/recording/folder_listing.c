#include "recording/folder_listing.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"

static int by_stream(const void *left, const void *right)
{
    const struct fl_file_id *a = left, *b = right;
    return strcmp(a->stream, b->stream);
}

int fl_list_files(struct fl_listing *listing, int folder, const char *stream)
{
    *listing = (struct fl_listing){ 0 };
    DIR *entries = fl_list_folder(folder);
    if (!entries)
        return -errno;
    int result = 0;
    for (struct fl_file_id id; !result && fl_next_stream_file(entries, &id);) {
        if ((stream && strcmp(id.stream, stream) != 0) ||
            (id.kind != FL_FILE_SEGMENT && id.kind != FL_FILE_ARCHIVE))
            continue;
        if (FL_RESERVE(listing->items, listing->capacity, listing->count + 1))
            listing->items[listing->count++] = id;
        else
            result = -ENOMEM;
    }
    closedir(entries);
    if (listing->count)
        qsort(listing->items, listing->count, sizeof *listing->items, by_stream);
    return result;
}

struct fl_listing fl_listing_of(const struct fl_listing *listing, const char *stream)
{
    size_t first = 0, end = listing->count;
    while (first < end) {
        size_t middle = (first + end) / 2;
        if (strcmp(listing->items[middle].stream, stream) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    while (end < listing->count && strcmp(listing->items[end].stream, stream) == 0)
        end++;
    return (struct fl_listing){ end > first ? listing->items + first : NULL, end - first, 0 };
}
