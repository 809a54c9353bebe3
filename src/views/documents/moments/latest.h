/* Keeps the latest so many of things that come in any order. */
#ifndef FL_LATEST_H
#define FL_LATEST_H
#include "recording/model.h"
#include "recording/wire.h"

struct fl_moment_item {
    int64_t time;
    int64_t order; /* of equal times; the higher is the later */
    const struct fl_track *track;
    struct fl_buffer bytes; /* the caller's */
};

/* Start with `{ .most = N }`. The earliest also go while all have more than some MiB of bytes. */
struct fl_latest_items {
    size_t most;
    struct fl_moment_item *items; /* a heap, until they are sorted */
    size_t count, capacity, bytes;
    int64_t offered;
    bool failed;
};
void fl_latest_items_free(struct fl_latest_items *latest);

/* Copies the bytes, if it keeps the item. */
void fl_latest_items_offer(struct fl_latest_items *latest, int64_t time, int64_t order,
                           const struct fl_track *track, const void *bytes, size_t len);
/* Oldest first. Nothing may be offered afterwards. 0, or -ENOMEM if memory ever ran out. */
int fl_latest_items_sort(struct fl_latest_items *latest);
/* Of sorted items, how many are before a time. */
size_t fl_latest_items_before(const struct fl_latest_items *latest, int64_t time);
#endif
