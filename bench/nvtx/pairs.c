/* Prints the least CPU time in nanoseconds of a scope named by text, and of each kind of range. */
#include <floodline.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum {
    PAIRS = 10000,
    ROUNDS = 50,
    DRAIN_US = 5000,
};

static const char name[] = "assemble matrix";
static nvtxEventAttributes_t event = { NVTX_VERSION, sizeof event };

static void scope(void)
{
    floodline_begin(name);
    floodline_end();
}

static void pushed(void)
{
    nvtxRangePushA(name);
    nvtxRangePop();
}

static void registered(void)
{
    nvtxRangePushEx(&event);
    nvtxRangePop();
}

static void started(void)
{
    nvtxRangeEnd(nvtxRangeStartA(name));
}

static double cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static double cost_of(void (*pair)(void))
{
    double least = 1e9;
    for (int round = 0; round < ROUNDS; round++) {
        double before = cpu_ns();
        for (int i = 0; i < PAIRS; i++)
            pair();
        double cost = (cpu_ns() - before) / PAIRS;
        least = cost < least ? cost : least;
        usleep(DRAIN_US);
    }
    return least;
}

int main(void)
{
    event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    event.message.registered = nvtxDomainRegisterStringA(NULL, name);
    printf("%f %f %f %f\n", cost_of(scope), cost_of(pushed), cost_of(registered), cost_of(started));
}
