/* A bare malloc and free loop. glibc's own names for the two, which no tool stands in for, take
 * turns with it as the floor. Arguments: the largest size, the turns, and 1 to touch each block.
 * It prints both costs of each turn, in nanoseconds of CPU for a pair of calls. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void *__libc_malloc(size_t size);
void __libc_free(void *block);

enum {
    SLOTS = 64,
    SIZES = 1024
};

static size_t sizes[SIZES];

static double cpu_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

#define LOOP(name, allocate, release)                                                              \
    static __attribute__((noinline)) double name(long count, int touch)                            \
    {                                                                                              \
        static void *volatile blocks[SLOTS];                                                       \
        double start = cpu_time();                                                                 \
        for (long i = 0; i < count; i++) {                                                         \
            release(blocks[i % SLOTS]);                                                            \
            blocks[i % SLOTS] = allocate(sizes[i % SIZES]);                                        \
            if (touch)                                                                             \
                memset(blocks[i % SLOTS], 1, sizes[i % SIZES]);                                    \
        }                                                                                          \
        for (int i = 0; i < SLOTS; i++) {                                                          \
            release(blocks[i]);                                                                    \
            blocks[i] = NULL;                                                                      \
        }                                                                                          \
        return (cpu_time() - start) / (double)count;                                               \
    }

LOOP(watched, malloc, free)
LOOP(unwatched, __libc_malloc, __libc_free)

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    long largest = strtol(argv[1], NULL, 10), count = largest <= 1024 ? 200000 : 2000;
    for (int i = 0; i < SIZES; i++)
        sizes[i] = (size_t)(largest / 32 + random() % (largest - largest / 32));
    int touch = *argv[3] == '1';
    for (long turns = strtol(argv[2], NULL, 10); turns > 0; turns--) {
        double cost = watched(count, touch);
        printf("%f %f\n", cost, unwatched(count, touch));
    }
    return fflush(stdout);
}
