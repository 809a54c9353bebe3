/* The CPU time of an empty scope, beside the floor: two clock reads and two stores to a ring.
 * Usage: cost THREADS ROUNDS. Each thread takes turns with the kinds, resting so that the recorder
 * keeps up on a small machine, and prints a line of nanoseconds for each round. */
#include <err.h>
#include <floodline.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "recording/ring.h"

enum {
    BATCH = 100000,
    FLOOR_EVENTS = 65536,
    MAX_THREADS = 64,
    REST_US = 12000,
};

struct floor_ring {
    _Alignas(64) _Atomic uint64_t written;
    _Alignas(64) struct {
        uint64_t ticks, scope;
    } events[FLOOR_EVENTS];
};

static _Thread_local struct floor_ring *floor_ring;
static pthread_barrier_t together;
static long rounds;

static inline void store_event(struct floor_ring *ring, uint64_t scope)
{
    uint64_t at = atomic_load_explicit(&ring->written, memory_order_relaxed);
    ring->events[at % FLOOR_EVENTS].ticks = fl_ring_ticks(FL_CLOCK_COUNTER);
    ring->events[at % FLOOR_EVENTS].scope = scope;
    atomic_store_explicit(&ring->written, at + 1, memory_order_release);
}

static void floors(void)
{
    struct floor_ring *ring = floor_ring;
    for (int i = 0; i < BATCH; i++) {
        store_event(ring, 1);
        store_event(ring, 0);
    }
}

static void scopes(void)
{
    for (int i = 0; i < BATCH; i++) {
        FLOODLINE_SCOPE("empty");
        __asm__ volatile("" ::: "memory");
    }
}

static void begins(void)
{
    for (int i = 0; i < BATCH; i++) {
        floodline_begin("begun");
        __asm__ volatile("" ::: "memory");
        floodline_end();
    }
}

static void lookups(void)
{
    char name[] = "not a literal";
    for (int i = 0; i < BATCH; i++) {
        floodline_begin(name);
        __asm__ volatile("" ::: "memory");
        floodline_end();
    }
}

static double cost_of(void (*batch)(void))
{
    usleep(REST_US);
    pthread_barrier_wait(&together);
    int64_t start = fl_read_clock(CLOCK_THREAD_CPUTIME_ID);
    batch();
    return (double)(fl_read_clock(CLOCK_THREAD_CPUTIME_ID) - start) / BATCH;
}

static void *measure(void *unused)
{
    floor_ring = mmap(NULL, sizeof *floor_ring, PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (floor_ring == MAP_FAILED)
        err(1, "mmap");
    for (long i = 0; i < rounds; i++) {
        double least = cost_of(floors), scope = cost_of(scopes), begin = cost_of(begins);
        printf("%.3f %.3f %.3f %.3f\n", least, scope, begin, cost_of(lookups));
    }
    return unused;
}

int main(int argc, char **argv)
{
    long count = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
    if (count < 1 || count > MAX_THREADS)
        errx(2, "usage: cost THREADS ROUNDS");
    rounds = strtol(argv[2], NULL, 10);
    pthread_barrier_init(&together, NULL, count);
    pthread_t threads[MAX_THREADS];
    for (long i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, measure, NULL))
            errx(1, "no thread");
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
