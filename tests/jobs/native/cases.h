/* A program of named cases, each of which fails by exiting with 1. */
#ifndef CASES_H
#define CASES_H
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define FRAME __attribute__((noinline))
/* After a call, keeps it from becoming a jump. */
#define STAY() __asm__ volatile("" ::: "memory")
#define CASE(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }

struct named_case {
    const char *name;
    void (*run)(void);
};

static inline int run_case(const struct named_case *cases, const char *name)
{
    while (cases->name && strcmp(cases->name, name))
        cases++;
    CHECK(cases->name);
    cases->run();
    return 0;
}
#endif
