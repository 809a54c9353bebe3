#include "nvtx/ranges.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "nvtx/domains.h"

enum {
    EVENTS_PER_RANGE = 2,
};

/* The pushed ranges of one thread, of all domains in the order of their pushes. */
struct stack {
    unsigned count;
    struct {
        uint32_t open;
        uint32_t unkept; /* the innermost of those, for which there was no room */
    } domains[FL_NVTX_MAX_DOMAINS];
    struct pushed {
        fl_token token;
        unsigned domain;
    } ranges[FL_NVTX_MAX_PUSHED];
};

static _Thread_local struct stack *own_stack;
static pthread_key_t stack_key;
static bool has_stack_key;

static void free_stack(void *stack)
{
    own_stack = NULL;
    free(stack);
}

__attribute__((constructor)) static void create_stack_key(void)
{
    has_stack_key = pthread_key_create(&stack_key, free_stack) == 0;
}

static struct stack *new_stack(void)
{
    int saved = errno;
    struct stack *stack = has_stack_key ? calloc(1, sizeof *stack) : NULL;
    if (stack && pthread_setspecific(stack_key, stack) != 0) {
        free(stack);
        stack = NULL;
    }
    errno = saved;
    return stack;
}

static int as_level(uint32_t open)
{
    return open < INT32_MAX ? (int)open : INT32_MAX;
}

int fl_nvtx_range_push(const struct fl_probe *probe, unsigned domain, uint32_t scope)
{
    struct stack *stack = own_stack;
    if (!stack)
        stack = own_stack = new_stack();
    if (!stack) {
        probe->drop(EVENTS_PER_RANGE);
        return -1;
    }
    if (stack->count < FL_NVTX_MAX_PUSHED && !stack->domains[domain].unkept) {
        fl_token token = scope ? probe->begin(scope) : 0;
        stack->ranges[stack->count++] = (struct pushed){ token, domain };
    } else {
        stack->domains[domain].unkept++;
        if (scope)
            probe->drop(EVENTS_PER_RANGE);
    }
    return as_level(stack->domains[domain].open++);
}

int fl_nvtx_range_pop(const struct fl_probe *probe, unsigned domain)
{
    struct stack *stack = own_stack;
    if (!stack || !stack->domains[domain].open)
        return -1;
    if (stack->domains[domain].unkept) {
        stack->domains[domain].unkept--;
    } else {
        struct pushed *top = &stack->ranges[--stack->count], *range = top;
        while (range->domain != domain)
            range--;
        fl_token token = range->token;
        if (range != top)
            memmove(range, range + 1, (size_t)(top - range) * sizeof *range);
        probe->end(token);
    }
    return as_level(--stack->domains[domain].open);
}

/* An id has the number of a place, from 1, in its lower half, and above that how often the place
 * has been used: so a stale id ends nothing. `first_free` counts its own changes likewise. */
static const uint64_t one_use = (uint64_t)1 << 32;
static const uint64_t unkept_id = FL_NVTX_MAX_STARTED + 1;

static struct place {
    _Atomic uint64_t id; /* 0 while it is free */
    _Atomic uint32_t next_free;
    uint32_t uses;
    struct fl_range range;
} places[FL_NVTX_MAX_STARTED + 1];
static _Atomic uint64_t first_free;
static _Atomic uint32_t ever_taken;

static uint64_t changed_to(uint64_t first, uint32_t number)
{
    return (first / one_use + 1) * one_use + number;
}

/* 0 if all are taken. */
static uint32_t take_place(void)
{
    uint64_t first = atomic_load(&first_free);
    while ((uint32_t)first) {
        uint32_t next = atomic_load(&places[(uint32_t)first].next_free);
        if (atomic_compare_exchange_weak(&first_free, &first, changed_to(first, next)))
            return (uint32_t)first;
    }
    uint32_t taken = atomic_load(&ever_taken);
    while (taken < FL_NVTX_MAX_STARTED) {
        if (atomic_compare_exchange_weak(&ever_taken, &taken, taken + 1))
            return taken + 1;
    }
    return 0;
}

static void free_place(uint32_t number)
{
    uint64_t first = atomic_load(&first_free);
    do
        atomic_store_explicit(&places[number].next_free, (uint32_t)first, memory_order_relaxed);
    while (!atomic_compare_exchange_weak(&first_free, &first, changed_to(first, number)));
}

uint64_t fl_nvtx_range_start(const struct fl_probe *probe, uint32_t scope)
{
    if (!scope)
        return unkept_id;
    uint32_t number = take_place();
    if (!number) {
        probe->drop(EVENTS_PER_RANGE);
        return unkept_id;
    }
    struct place *place = &places[number];
    uint64_t id = ++place->uses * one_use + number;
    probe->start(&place->range, scope);
    atomic_store_explicit(&place->id, id, memory_order_release);
    return id;
}

void fl_nvtx_range_end(const struct fl_probe *probe, uint64_t id)
{
    uint32_t number = (uint32_t)id;
    if (number == 0 || number > FL_NVTX_MAX_STARTED ||
        !atomic_compare_exchange_strong(&places[number].id, &id, 0))
        return;
    probe->finish(&places[number].range, 0, 0, FL_SPAN_FREE, NULL);
    free_place(number);
}
