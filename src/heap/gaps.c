/* The arithmetic of Poisson sampling, without libm, which a job may not have loaded. */

#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "heap/state.h"

#define LN_2 0.6931471805599453

static _Thread_local uint64_t state __attribute__((tls_model("initial-exec")));

/* Not by clock_gettime: a library that stands in for it may be the one that called malloc. */
static uint64_t seed(void)
{
    struct timespec now = { 0 };
    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    return fl_mix(fl_mix((uintptr_t)&state, (uint64_t)now.tv_sec), (uint64_t)now.tv_nsec);
}

/* SplitMix64. */
uint64_t fl_random_bits(void)
{
    uint64_t bits = state = (state ? state : seed()) + 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

uint64_t fl_heap_draw_gap(uint64_t period)
{
    /* -ln(u), where u = m / 2^halvings and m is from 1 to 2. */
    uint64_t bits = fl_random_bits() | 1;
    int zeros = __builtin_clzll(bits);
    double m = (double)(bits << zeros >> 11) * 0x1p-52;
    double z = (m - 1) / (m + 1), zz = z * z;
    double ln_m = 2 * z * (1 + zz * (1. / 3 + zz * (1. / 5 + zz * (1. / 7 + zz * (1. / 9)))));
    return (uint64_t)(((zeros + 1) * LN_2 - ln_m) * (double)period);
}

uint64_t fl_heap_weight(size_t size, uint64_t period)
{
    /* size / (1 - e^-x), as a series that is good up to x = 2. */
    double x = (double)size / (double)period, xx = x * x;
    if (x > 2)
        return size;
    return (uint64_t)((double)period * (1 + x / 2 + xx * (1. / 12 - xx * (1. / 720 - xx / 30240))));
}

void fl_reseed_gaps(void)
{
    state = 0;
    fl_heap_thread.countdown = 0;
    fl_heap_thread.drawn = false;
}

/* The countdown never exceeds the period, so that large blocks need no test of their own. */
uint64_t fl_weigh_request(size_t size)
{
    struct fl_heap_thread *thread = &fl_heap_thread;
    uint64_t gap =
        thread->drawn ? thread->countdown + thread->beyond : fl_heap_draw_gap(FL_HEAP_PERIOD);
    thread->drawn = true;
    uint64_t weight = 0;
    if (size >= FL_HEAP_PERIOD) {
        weight = size;
    } else if (size > gap) {
        weight = fl_heap_weight(size, FL_HEAP_PERIOD);
        gap = fl_heap_draw_gap(FL_HEAP_PERIOD);
    } else {
        gap -= size;
    }
    thread->countdown = gap < FL_HEAP_PERIOD ? gap : FL_HEAP_PERIOD;
    thread->beyond = gap - thread->countdown;
    return weight;
}
