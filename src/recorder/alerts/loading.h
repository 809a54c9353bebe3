/* Loading looks like a leak until it stops. */
#ifndef FL_LOADING_H
#define FL_LOADING_H
#include <stdbool.h>

#include "base/clock.h"

#define FL_LONGEST_LOADING (600 * FL_SECOND)
#define FL_USUAL_SPARE 0.27

/* A rise that is no longer than loading can be is believed only once it leaves less of the limit
 * than a job is usually given to spare. */
static inline bool fl_may_be_loading(int64_t span, int64_t room, int64_t limit)
{
    return span < FL_LONGEST_LOADING && (double)room > FL_USUAL_SPARE * (double)limit;
}
#endif
