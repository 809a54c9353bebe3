#include "python/trace_calls.h"

#include <pthread.h>

enum {
    FIRST_CAPACITY = 64
};

static struct fl_call no_call;
static struct fl_call_stack no_stack = { .top = &no_call, .last = &no_call, .base = &no_call };
__attribute__((tls_model("initial-exec"))) _Thread_local struct fl_call_stack *fl_calls = &no_stack;

static struct fl_call_stack *stacks; /* the GIL guards the list */
static pthread_key_t thread_end;
static bool forked;

/* Runs without the GIL. */
static void give_up_stack(void *stack)
{
    fl_calls = &no_stack;
    atomic_store(&((struct fl_call_stack *)stack)->taken, false);
}

static void forget_other_threads(void)
{
    forked = true;
    for (struct fl_call_stack *stack = stacks; stack; stack = stack->next)
        atomic_store(&stack->taken, stack == fl_calls);
}

bool fl_calls_start(void)
{
    if (pthread_key_create(&thread_end, give_up_stack) == 0 &&
        pthread_atfork(NULL, NULL, forget_other_threads) == 0)
        return true;
    PyErr_SetString(PyExc_RuntimeError, "there is no room for thread-local data");
    return false;
}

static struct fl_call_stack *new_stack(void)
{
    struct fl_call_stack *stack = calloc(1, sizeof *stack);
    struct fl_call *calls = calloc(FIRST_CAPACITY, sizeof *calls);
    if (!stack || !calls) {
        free(stack);
        free(calls);
        return NULL;
    }
    stack->base = calls;
    stack->last = calls + FIRST_CAPACITY - 1;
    stack->next = stacks;
    return stacks = stack;
}

static bool take_stack(void)
{
    struct fl_call_stack *stack = stacks;
    while (stack && atomic_load(&stack->taken))
        stack = stack->next;
    stack = stack ? stack : new_stack();
    if (!stack || pthread_setspecific(thread_end, stack))
        return false;
    atomic_store(&stack->taken, true);
    stack->top = stack->base;
    fl_calls = stack;
    return true;
}

bool fl_calls_make_room(void)
{
    struct fl_call_stack *stack = fl_calls;
    if (stack == &no_stack)
        return take_stack();
    size_t count = stack->top - stack->base + 1;
    struct fl_call *calls = reallocarray(stack->base, 2 * count, sizeof *calls);
    if (!calls)
        return false;
    stack->base = calls;
    stack->top = calls + count - 1;
    stack->last = calls + 2 * count - 1;
    return true;
}

void fl_call_log(const char *action, uint32_t scope)
{
    int saved = errno;
    dprintf(STDERR_FILENO, "DEBUG:floodline:%s %s\n", action, fl_range_name(scope));
    errno = saved;
}

void fl_call_end_slowly(const struct fl_call *call)
{
    if (fl_tracer.least)
        fl_probe->end_unless_shorter(call->token, fl_tracer.least);
    else
        fl_probe->end(call->token);
    if (fl_tracer.debug && call->scope)
        fl_call_log("pop", call->scope);
}

bool fl_call_leave_slowly(PyObject *code)
{
    const struct fl_call_site *site = fl_site_of(code, false);
    if (site && site->ends_fork && forked)
        fl_calls_stop();
    if (!site || site->role == FL_SITE_IGNORED)
        return !site;
    struct fl_call_stack *stack = fl_calls;
    struct fl_call *call = stack->top;
    while (call > stack->base && call->code != code)
        call--;
    if (call == stack->base)
        return true;
    fl_call_end_slowly(call);
    int64_t levels = call->level - call[-1].level;
    for (; call < stack->top; call++) {
        *call = call[1];
        call->level -= levels;
    }
    stack->top--;
    return true;
}

static void end_calls(struct fl_call_stack *stack)
{
    while (stack->top > stack->base)
        fl_call_end_slowly(stack->top--);
}

void fl_calls_end_in_this_thread(void)
{
    end_calls(fl_calls);
}

void fl_calls_stop(void)
{
    fl_tracer.most_open = 0;
    for (struct fl_call_stack *stack = stacks; stack; stack = stack->next)
        if (atomic_load(&stack->taken))
            end_calls(stack);
}
