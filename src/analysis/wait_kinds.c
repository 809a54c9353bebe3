/* What a thread waits for, from its state and from the library calls inside the user's line. */
#include <string.h>

#include "analysis/standstill.h"
#include "base/array.h"

/* Parts of a function's name and of its file's path. The outermost call that matches counts, since
 * a queue is made of conditions, and a condition of locks. */
static const struct {
    const char *function, *file;
    enum fl_wait wait;
} calls[] = {
    { "barrier", "", FL_WAIT_BARRIER },
    { "", "/distributed_c10d.py", FL_WAIT_BARRIER },
    { "", "/distributed/c10d_logger.py", FL_WAIT_BARRIER },
    { "c10d::", "", FL_WAIT_BARRIER },
    { "nccl", "", FL_WAIT_BARRIER },
    { "MPI_Finalize", "", FL_WAIT_JOIN },
    { "MPI_", "", FL_WAIT_BARRIER },
    { "", "/queue.py", FL_WAIT_QUEUE },
    { "_feed", "/queues.py", FL_WAIT_PIPE },
    { "", "/queues.py", FL_WAIT_QUEUE },
    { "", "/dataloader.py", FL_WAIT_QUEUE },
    { "worker", "/multiprocessing/pool.py", FL_WAIT_QUEUE },
    { "_worker", "/concurrent/futures/", FL_WAIT_QUEUE },
    { "", "/multiprocessing/pool.py", FL_WAIT_JOIN },
    { "", "/concurrent/futures/", FL_WAIT_JOIN },
    { "join", "", FL_WAIT_JOIN },
    { "_shutdown", "/threading.py", FL_WAIT_JOIN },
    { "__enter__", "/synchronize.py", FL_WAIT_LOCK },
    { "", "/synchronize.py", FL_WAIT_CONDITION },
    { "wait", "/threading.py", FL_WAIT_CONDITION },
    { "acquire", "/threading.py", FL_WAIT_CONDITION },
    { "condition_variable", "", FL_WAIT_CONDITION },
    { "pthread_cond", "", FL_WAIT_CONDITION },
    { "future", "", FL_WAIT_JOIN },
    { "mutex", "", FL_WAIT_LOCK },
    { "rwlock", "", FL_WAIT_LOCK },
};

static const struct {
    const char *words, *advice;
} waits[FL_WAITS] = {
    [FL_WAIT_UNKNOWN] = { "waiting", "Run it again with --pstack to see where it waits." },
    [FL_WAIT_JOIN] = { "waiting for a thread, child or task to end",
                       "Find why that does not end. Read a child's pipe or queue before waiting "
                       "for it, as with communicate()." },
    [FL_WAIT_EVENTS] = { "waiting for events",
                         "Check that what it waits for will come, and give the wait a timeout." },
    [FL_WAIT_QUEUE] = { "waiting on a queue",
                        "Check that the other side of the queue is alive and sends an end marker "
                        "or task_done(), and give the wait a timeout." },
    [FL_WAIT_CONDITION] = { "waiting for a condition",
                            "Check that it is signalled on every path, errors included, and give "
                            "the wait a timeout." },
    [FL_WAIT_BARRIER] = { "waiting in a barrier or collective",
                          "Make every rank reach the same barriers and collectives in the same "
                          "order, and give them a timeout." },
    [FL_WAIT_PIPE] = { "waiting on a pipe or socket",
                       "A pipe holds little: read it while the other side writes, before waiting "
                       "for that side, and close the ends that you do not use." },
    [FL_WAIT_LOCK] = { "waiting for a lock",
                       "Take locks in one order everywhere, release them on every path, and do "
                       "not fork while another thread holds one." },
    [FL_WAIT_SLEEP] = { "sleeping", "Find what it sleeps or polls for, and give that a deadline." },
    [FL_WAIT_STOPPED] = { "stopped", "Continue it with SIGCONT, and find what stopped it." },
    [FL_WAIT_DISK] = { "waiting in the kernel",
                       "Check the file system or device that it uses; dmesg may say more." },
    [FL_WAIT_NONE] = { "running",
                       "Check what ends that loop or call. With --pstack, its native stack is "
                       "recorded too." },
};

static enum fl_wait match(const struct fl_location *location, enum fl_wait inner)
{
    /* Python's Barrier.wait calls its own _wait. */
    if (strstr(location->file, "/threading.py") && strstr(location->function, "_wait") &&
        !strstr(location->function, "_wait_for"))
        return FL_WAIT_BARRIER;
    for (size_t i = 0; i < FL_COUNT(calls) && inner != FL_WAIT_BARRIER; i++)
        if (strcasestr(location->function, calls[i].function) &&
            strstr(location->file, calls[i].file))
            return calls[i].wait;
    return inner;
}

const struct fl_stack *fl_inherited_part(const struct fl_stack *stack)
{
    for (; stack; stack = stack->caller) {
        const struct fl_location *location = stack->frame->locations;
        if (stack->frame->location_count && strcmp(location->function, "_bootstrap") == 0 &&
            strstr(location->file, "/multiprocessing/process.py"))
            return stack->caller;
    }
    return NULL;
}

static enum fl_wait by_calls(const struct fl_stack *stack, const struct fl_place *place)
{
    enum fl_wait wait = FL_WAIT_UNKNOWN;
    for (const struct fl_stack *end = fl_inherited_part(stack); stack != end;
         stack = stack->caller) {
        const struct fl_frame *frame = stack->frame;
        for (size_t i = 0; i < frame->location_count; i++) {
            const struct fl_location *location = &frame->locations[i];
            if (place->is_users && frame == place->frame &&
                location->function == place->location.function)
                return wait;
            /* The interpreter builds its locks of conditions and semaphores. */
            if (!frame->module || !place->frame || place->frame->module)
                wait = match(location, wait);
            else if (match(location, FL_WAIT_UNKNOWN) == FL_WAIT_BARRIER)
                wait = FL_WAIT_BARRIER;
        }
    }
    return wait;
}

enum fl_wait fl_wait_of(const struct fl_stack *stack, enum fl_thread_state state,
                        const struct fl_place *place)
{
    enum fl_wait called = by_calls(stack, place);
    if (called == FL_WAIT_BARRIER && state != FL_STATE_STOPPED)
        return called;
    switch (state) {
    case FL_STATE_RUNNING:
        return place->frame && strcasestr(place->location.function, "barrier") ? FL_WAIT_BARRIER
                                                                               : FL_WAIT_NONE;
    case FL_STATE_SLEEPING:
        return FL_WAIT_SLEEP;
    case FL_STATE_STOPPED:
        return FL_WAIT_STOPPED;
    case FL_STATE_DISK:
        return FL_WAIT_DISK;
    case FL_STATE_REAPING:
        return FL_WAIT_JOIN;
    case FL_STATE_LISTENING:
        return called ? called : FL_WAIT_EVENTS;
    case FL_STATE_EXCHANGING:
        return called ? called : FL_WAIT_PIPE;
    case FL_STATE_LOCKED:
        return called ? called : FL_WAIT_LOCK;
    default:
        return called;
    }
}

const char *fl_wait_words(enum fl_wait wait)
{
    return waits[wait].words;
}

const char *fl_wait_advice(enum fl_wait wait)
{
    return waits[wait].advice;
}
