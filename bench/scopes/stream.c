/* Nested scopes of uneven lengths at a steady rate. Usage: stream SCOPES PER_SECOND
 * Prints the scopes that it made, and the seconds that they took. */
#include <err.h>
#include <floodline.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"

enum {
    STEPS_BETWEEN_RESTS = 1000,
};

static uint64_t state = 1, made;

static uint64_t draw(unsigned bits)
{
    state = state * UINT64_C(6364136223846793005) + 1;
    return state >> (64 - bits);
}

static void work(void)
{
    for (uint64_t left = draw(6); left; left--)
        __asm__ volatile("");
    made++;
}

static void step(void)
{
    FLOODLINE_SCOPE("step");
    work();
    {
        FLOODLINE_SCOPE("assemble");
        work();
        for (uint64_t left = 1 + draw(2); left; left--) {
            FLOODLINE_SCOPE("element");
            work();
        }
    }
    FLOODLINE_SCOPE("solve");
    work();
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: stream SCOPES PER_SECOND");
    double wanted = strtod(argv[1], NULL), rate = strtod(argv[2], NULL);
    int64_t start = fl_now();
    while ((double)made < wanted) {
        for (int i = 0; i < STEPS_BETWEEN_RESTS; i++)
            step();
        struct timespec due = fl_timespec(start + (int64_t)((double)made / rate * FL_SECOND));
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    }
    printf("%llu %.6f\n", (unsigned long long)made, fl_seconds(fl_now() - start));
    return 0;
}
