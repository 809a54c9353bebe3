#include "views/documents/moments/latest.h"

#include <errno.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/order.h"

enum {
    MOST_BYTES = 16 << 20
};

void fl_latest_items_free(struct fl_latest_items *latest)
{
    for (size_t i = 0; i < latest->count; i++)
        fl_buffer_free(&latest->items[i].bytes);
    free(latest->items);
}

static inline bool is_before(const struct fl_moment_item *a, const struct fl_moment_item *b)
{
    return a->time != b->time ? a->time < b->time : a->order < b->order;
}

/* Returns the earliest item's memory. */
static struct fl_buffer drop_earliest(struct fl_latest_items *latest)
{
    struct fl_moment_item *items = latest->items, last = items[--latest->count];
    struct fl_buffer bytes = items[0].bytes;
    size_t at = 0;
    for (size_t child = 1; child < latest->count; at = child, child = 2 * at + 1) {
        child += child + 1 < latest->count && is_before(&items[child + 1], &items[child]);
        if (is_before(&last, &items[child]))
            break;
        items[at] = items[child];
    }
    items[at] = last;
    latest->bytes -= bytes.len;
    fl_buffer_clear(&bytes);
    return bytes;
}

void fl_latest_items_offer(struct fl_latest_items *latest, int64_t time, int64_t order,
                           const struct fl_track *track, const void *bytes, size_t len)
{
    struct fl_moment_item item = { time, order, track, { 0 } };
    latest->offered++;
    if (latest->count == latest->most || latest->bytes > MOST_BYTES) {
        if (!latest->count || is_before(&item, latest->items))
            return;
        latest->most = latest->count; /* so that what is kept has no holes */
        item.bytes = drop_earliest(latest);
    } else if (!FL_RESERVE(latest->items, latest->capacity, latest->count + 1)) {
        latest->failed = true;
        return;
    }
    fl_buffer_append(&item.bytes, bytes, len);
    latest->failed |= item.bytes.failed;
    latest->bytes += item.bytes.len;
    size_t at = latest->count++;
    for (; at && is_before(&item, &latest->items[(at - 1) / 2]); at = (at - 1) / 2)
        latest->items[at] = latest->items[(at - 1) / 2];
    latest->items[at] = item;
    while (latest->bytes > 2 * MOST_BYTES) {
        struct fl_buffer dropped = drop_earliest(latest);
        fl_buffer_free(&dropped);
        latest->most = latest->count;
    }
}

static int by_time(const void *left, const void *right)
{
    return is_before(right, left) - is_before(left, right);
}

int fl_latest_items_sort(struct fl_latest_items *latest)
{
    if (latest->count)
        qsort(latest->items, latest->count, sizeof *latest->items, by_time);
    return latest->failed ? -ENOMEM : 0;
}

size_t fl_latest_items_before(const struct fl_latest_items *latest, int64_t time)
{
    return FL_COUNT_BELOW(latest->items, latest->count, time, time);
}
