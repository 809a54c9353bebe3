/* Numbers that must differ from run to run. */
#ifndef FL_RANDOM_H
#define FL_RANDOM_H
#include <stdint.h>

/* Never waits or fails, so early in a boot it is no secret. */
uint64_t fl_random(void);
#endif
