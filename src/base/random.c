#include "base/random.h"

#include <sys/random.h>
#include <unistd.h>

#include "base/clock.h"

uint64_t fl_random(void)
{
    uint64_t number;
    if (getrandom(&number, sizeof number, GRND_NONBLOCK) != sizeof number)
        number = (uint64_t)fl_read_clock(CLOCK_REALTIME) ^ (uint64_t)getpid() << 40;
    return number;
}
