/* The jobs that faults are aimed at. All end with STATUS, which nothing else would give. */
#include <spawn.h>
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>

#include "../jobs/scopes/cases.h"
#include "base/clock.h"
#include "base/units.h"

enum {
    STATUS = 7
};

static void *touched(size_t size)
{
    char *volatile block = malloc(size);
    CHECK(block);
    return memset(block, 1, size);
}

static void *work_briefly(void *unused)
{
    repeat("helper", 3);
    return unused;
}

/* A little of everything, once, and then so many milliseconds of sleep. */
static void brief(void)
{
    FLOODLINE_SCOPE("main");
    puts("begun");
    repeat("part", 100);
    in_thread(work_briefly, NULL);
    touched(9 * FL_MIB);
    floodline_counter("step", 1);
    floodline_mark("halfway");
    sleep_ms((int)number_argument());
    fputs("ended\n", stderr);
    exit(STATUS);
}

/* So many steps of 5 ms. Each prints its number when it is over. */
static void counting(void)
{
    for (long step = 1; step <= number_argument(); step++) {
        floodline_begin("step");
        sleep_ms(5);
        floodline_end();
        floodline_counter("step", (double)step);
        printf("%ld\n", step);
    }
}

static void child(void)
{
    FLOODLINE_SCOPE("child");
    free(touched(FL_MIB));
    sleep_ms(150);
    _exit(0);
}

static void run_child(void)
{
    pid_t pid;
    char *argv[] = { arguments[0], "child", NULL };
    CHECK(posix_spawn(&pid, argv[0], NULL, NULL, argv, environ) == 0);
    await_success(pid);
}

/* For so many seconds, some of everything that the recorder keeps state for. */
static void steady(void)
{
    static void *held[32];
    int64_t end = fl_now() + number_argument() * FL_SECOND;
    for (long step = 0; fl_now() < end; step++) {
        FLOODLINE_SCOPE("step");
        repeat("part", 20);
        free(held[step % 32]);
        held[step % 32] = touched((1 + step % 7) * 256 * FL_KIB);
        floodline_counter("step", (double)step);
        printf("step %ld\n", step);
        in_thread(work_briefly, NULL);
        if (step % 4 == 0) {
            floodline_mark("checkpoint");
            run_child();
        }
        sleep_ms(200);
    }
}

/* So many processes, 2,000 a second if the machine can, and every fourth with a scope. */
static void processes(void)
{
    int64_t began = fl_now(), count = number_argument();
    for (int64_t i = 0; i < count; i++) {
        int64_t early = began + i * FL_SECOND / 2000 - fl_now();
        if (early > 0)
            fl_sleep(early);
        pid_t pid = fork();
        CHECK(pid >= 0);
        if (pid == 0) {
            repeat("child", i % 4 == 0);
            _exit(0);
        }
        while (waitpid(-1, NULL, WNOHANG) > 0)
            ;
    }
    while (wait(NULL) > 0)
        ;
    printf("%.0f a second\n", (double)count / fl_seconds(fl_now() - began));
}

static void *work_together(void *barrier)
{
    FLOODLINE_SCOPE("thread");
    pthread_barrier_wait(barrier);
    free(touched(16 * FL_KIB));
    repeat("part", 10);
    return NULL;
}

/* So many threads, all at once. */
static void threads(void)
{
    static pthread_t all[4096];
    pthread_barrier_t barrier;
    size_t count = (size_t)number_argument();
    CHECK(count <= FL_COUNT(all) && pthread_barrier_init(&barrier, NULL, count) == 0);
    for (size_t i = 0; i < count; i++)
        all[i] = start_thread(work_together, &barrier);
    for (size_t i = 0; i < count; i++)
        pthread_join(all[i], NULL);
}

/* Holds so many MiB, half in large blocks and half in small ones. */
static void heap(void)
{
    for (long held = 0; held < number_argument(); held += 32) {
        touched(16 * FL_MIB);
        for (int i = 0; i < 4096; i++)
            touched(4 * FL_KIB);
    }
}

/* Most often at the start, where the counts and positions are. */
static void scribble_on(uint8_t *memory, size_t size)
{
    size_t page = (size_t)getpagesize(), at = random() % 2 ? 0 : random() % (size / page) * page;
    for (unsigned char resident = 0; at && !resident; at -= resident ? 0 : page)
        CHECK(mincore(memory + at, page, &resident) == 0);
    at += random() % (random() % 2 ? 768 : page) / 4 * 4;
    long filling = random() % 3;
    for (size_t end = at + (1U << random() % 10); at < end && at < size; at++)
        memory[at] = filling == 0 ? 0 : filling == 1 ? UINT8_MAX : (uint8_t)random();
}

static void scribble_somewhere(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    void *start, *end;
    for (char line[4096]; fgets(line, sizeof line, maps);)
        if (strstr(line, "memfd:floodline") && random() % 2 &&
            sscanf(line, "%p-%p", &start, &end) == 2)
            scribble_on(start, (size_t)((char *)end - (char *)start));
    fclose(maps);
}

/* Goes on working while it writes over all that it shares with the recorder, from a seed. */
static void scribbling(void)
{
    srandom((unsigned)number_argument());
    void *held = NULL;
    for (long round = 0, rounds_harmed = 1 + random() % 20; round < 20; round++) {
        char name[32];
        snprintf(name, sizeof name, "round %ld", round);
        FLOODLINE_SCOPE(name);
        floodline_begin("inner");
        repeat("part", 500);
        free(held);
        held = touched(2 * FL_MIB);
        if (round < rounds_harmed)
            scribble_somewhere();
        floodline_end();
        floodline_end();
        floodline_counter("step", (double)round);
        floodline_mark(name);
        in_thread(work_briefly, NULL);
        sleep_ms(2);
    }
    puts("ended");
}

int main(int argc, char **argv)
{
    (void)argc;
    static const struct test_case cases[] = {
        { "brief", brief },   { "counting", counting },     { "child", child },
        { "steady", steady }, { "processes", processes },   { "threads", threads },
        { "heap", heap },     { "scribbling", scribbling },
    };
    run_case(cases, FL_COUNT(cases), argv);
    return STATUS;
}
