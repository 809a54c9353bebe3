/* Lets a burst through, and after it a steady rate. Start with `{ 0 }`. */
#ifndef FL_ALLOWANCE_H
#define FL_ALLOWANCE_H
#include "base/array.h"
#include "base/clock.h"

struct fl_allowance {
    int64_t owed_until;
};

/* `cost` is the time that the steady rate takes to earn it, and `burst` how far ahead one may be.
 */
static inline bool fl_allowance_take(struct fl_allowance *allowance, int64_t now, int64_t cost,
                                     int64_t burst)
{
    if (allowance->owed_until - now > burst)
        return false;
    allowance->owed_until = fl_max(allowance->owed_until, now) + cost;
    return true;
}
#endif
