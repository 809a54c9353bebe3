/* Jobs that load the recorder's intake in one way each: intake MODE [NUMBER]. */
#include <floodline.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long number;
static pthread_barrier_t everyone;

static long long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void spans(void)
{
    for (long i = 0; i < number; i++) {
        FLOODLINE_SCOPE("outer");
        FLOODLINE_SCOPE("inner");
    }
}

static void killed(void)
{
    spans();
    floodline_begin("last");
    (void)raise(SIGKILL);
}

static void waiting(void)
{
    spans();
    floodline_begin("waiting");
    floodline_counter("progress", (double)number);
    puts("ready");
    (void)fflush(stdout);
    (void)getchar();
    floodline_end();
}

/* Prints the least and the most that the scope can have taken. */
static void timed(void)
{
    floodline_mark("start");
    long long outside = now();
    floodline_begin("timed");
    long long inside = now();
    usleep((useconds_t)number);
    inside = now() - inside;
    floodline_end();
    printf("%lld %lld\n", inside, now() - outside);
}

static void forks(void)
{
    for (long i = 0; i < number; i++) {
        if (fork() == 0) {
            floodline_begin("child");
            floodline_end();
            _exit(0);
        }
        wait(NULL);
    }
}

static void *work(void *unused)
{
    FLOODLINE_SCOPE("thread");
    pthread_barrier_wait(&everyone);
    pthread_barrier_wait(&everyone);
    return unused;
}

static void threads(void)
{
    pthread_t *all = calloc((size_t)number, sizeof *all);
    pthread_barrier_init(&everyone, NULL, (unsigned)number + 1);
    for (long i = 0; i < number; i++)
        pthread_create(&all[i], NULL, work, NULL);
    pthread_barrier_wait(&everyone);
    puts("ready");
    (void)fflush(stdout);
    (void)getchar();
    pthread_barrier_wait(&everyone);
    for (long i = 0; i < number; i++)
        pthread_join(all[i], NULL);
    free(all);
}

static void flood(void)
{
    for (long i = 0; i < number; i++) {
        floodline_counter("value", i == number - 7 ? -5 : i == number - 5 ? 1e9 : (double)i);
        floodline_mark("again");
    }
    floodline_mark("the last");
}

static void replaced(void)
{
    spans();
    floodline_begin("before exec");
    execl("/proc/self/exe", "intake", "killed", "3", NULL);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = { { "spans", spans }, { "killed", killed },    { "waiting", waiting },
                  { "timed", timed }, { "forks", forks },      { "threads", threads },
                  { "flood", flood }, { "replaced", replaced } };
    number = argc > 2 ? strtol(argv[2], NULL, 10) : 1;
    for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(argv[1], modes[i].name) == 0) {
            modes[i].run();
            return 0;
        }
    }
    return 2;
}
