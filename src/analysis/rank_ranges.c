#include "analysis/rank_ranges.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/array.h"

enum {
    SHOWN_RANGES = 6
};

void fl_ranges_add(struct fl_rank_ranges *ranges, int64_t first, int64_t last)
{
    if (last < first)
        return;
    ranges->ranks += last - first + 1;
    if (ranges->count && ranges->items[ranges->count - 1].last == first - 1)
        ranges->items[ranges->count - 1].last = last;
    else if (FL_RESERVE(ranges->items, ranges->capacity, ranges->count + 1))
        ranges->items[ranges->count++] = (struct fl_rank_range){ first, last };
    else
        ranges->failed = true;
}

void fl_ranges_free(struct fl_rank_ranges *ranges)
{
    free(ranges->items);
    *ranges = (struct fl_rank_ranges){ 0 };
}

static void list(struct fl_buffer *out, const struct fl_rank_ranges *ranges, size_t most,
                 const char *separator)
{
    for (size_t i = 0; i < ranges->count && i < most; i++) {
        const struct fl_rank_range *range = &ranges->items[i];
        fl_buffer_printf(out, "%s%" PRId64, i ? separator : "", range->first);
        if (range->last > range->first)
            fl_buffer_printf(out, "-%" PRId64, range->last);
    }
    out->failed |= ranges->failed;
}

void fl_name_ranks(struct fl_buffer *out, const struct fl_rank_ranges *ranges)
{
    bool cut = ranges->count > SHOWN_RANGES;
    if (cut)
        fl_buffer_printf(out, "%" PRId64 " ranks (", ranges->ranks);
    else
        fl_buffer_puts(out, ranges->ranks == 1 ? "rank " : "ranks ");
    list(out, ranges, SHOWN_RANGES, ", ");
    fl_buffer_puts(out, cut ? ", ...)" : "");
}

void fl_json_ranks(struct fl_json *json, const char *key, const struct fl_rank_ranges *ranges)
{
    struct fl_buffer text = { 0 };
    list(&text, ranges, ranges->count, ",");
    fl_json_text(json, key, ranges->count ? fl_buffer_text(&text) : NULL);
    json->out->failed |= text.failed;
    fl_buffer_free(&text);
}
