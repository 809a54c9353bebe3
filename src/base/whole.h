/* For a real that a recording's figures may have made too large to cast, such as a rate. */
#ifndef FL_WHOLE_H
#define FL_WHOLE_H
#include <math.h>
#include <stdint.h>

/* Cut towards 0, and to a size that can still be added to. NaN is 0. */
static inline int64_t fl_whole(double real)
{
    return isnan(real) ? 0 : (int64_t)fmax(fmin(real, 1e18), -1e18);
}
#endif
