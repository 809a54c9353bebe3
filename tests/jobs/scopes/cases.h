/* What the programs in this folder share. Each runs the case that its first argument names. */
#ifndef CASES_H
#define CASES_H
#include <err.h>
#include <floodline.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"

#define CHECK(condition) ((condition) ? (void)0 : errx(1, "line %d: %s", __LINE__, #condition))

struct test_case {
    const char *name;
    void (*run)(void);
};

static char **arguments;

static inline long number_argument(void)
{
    CHECK(arguments[2]);
    return strtol(arguments[2], NULL, 10);
}

static inline int run_case(const struct test_case *cases, size_t count, char **argv)
{
    arguments = argv;
    setvbuf(stdout, NULL, _IONBF, 0);
    for (size_t i = 0; argv[1] && i < count; i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            return 0;
        }
    }
    errx(2, "no such case");
}

static inline void repeat(const char *name, long times)
{
    for (long i = 0; i < times; i++) {
        FLOODLINE_SCOPE(name);
    }
}

static inline void sleep_ms(int ms)
{
    usleep(ms * 1000);
}

static inline pthread_t start_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, argument) == 0);
    return thread;
}

static inline void in_thread(void *(*body)(void *), void *argument)
{
    pthread_join(start_thread(body, argument), NULL);
}

static inline void await_success(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* Says `word`, and waits for a line from the test. */
static inline void hand_to_test(const char *word)
{
    puts(word);
    CHECK(getchar() == '\n');
}

/* How many pages and rings this process has mapped. */
static inline int shared_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    int count = 0;
    for (char line[4096]; fgets(line, sizeof line, maps);)
        count += strstr(line, "memfd:floodline") != NULL;
    fclose(maps);
    return count;
}
#endif
