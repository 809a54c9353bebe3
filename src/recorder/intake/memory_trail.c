#include "recorder/intake/memory_trail.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/units.h"

enum {
    MAX_LEVELS = 256,
    RECENT_LEVELS = 64, /* spans that ended among these may still wait in a ring */
    KEPT_OLD_LEVELS = 128,
};

/* A span that is yet to end and holds an old level holds all later ones too. So only levels that
 * were never reached again count, and of too many such, those least above the next go. */
static void thin(struct fl_memory_trail *trail)
{
    struct fl_memory_level *levels = trail->levels;
    size_t old = trail->count - RECENT_LEVELS, kept = 0;
    for (size_t i = 0; i < old; i++) {
        while (kept && levels[kept - 1].bytes <= levels[i].bytes &&
               levels[kept - 1].from <= levels[i].from)
            kept--;
        levels[kept++] = levels[i];
    }
    for (; kept > KEPT_OLD_LEVELS; kept--) {
        size_t least = 1;
        for (size_t i = 2; i + 1 < kept; i++)
            if (levels[i].bytes - levels[i + 1].bytes <
                levels[least].bytes - levels[least + 1].bytes)
                least = i;
        memmove(levels + least, levels + least + 1, (kept - least - 1) * sizeof *levels);
    }
    memmove(levels + kept, levels + old, RECENT_LEVELS * sizeof *levels);
    trail->count = kept + RECENT_LEVELS;
}

void fl_memory_trail_add(struct fl_memory_trail *trail, struct fl_memory_level level)
{
    if (trail->count == MAX_LEVELS)
        thin(trail);
    if (FL_RESERVE(trail->levels, trail->capacity, trail->count + 1))
        trail->levels[trail->count++] = level;
}

int64_t fl_memory_trail_peak(const struct fl_memory_trail *trail, int64_t begin, int64_t end)
{
    int64_t peak = FL_UNKNOWN;
    for (size_t i = trail->count; i-- && trail->levels[i].until >= begin;)
        if (trail->levels[i].from >= begin && trail->levels[i].until <= end)
            peak = fl_max(peak, trail->levels[i].bytes);
    return peak;
}

void fl_memory_trail_free(struct fl_memory_trail *trail)
{
    free(trail->levels);
    *trail = (struct fl_memory_trail){ 0 };
}
