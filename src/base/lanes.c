#include "base/lanes.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/thread.h"

struct task {
    int (*work)(void *context, size_t piece);
    void *context;
    size_t pieces;
    atomic_size_t next;
    atomic_bool failed;
};

struct lane {
    struct task *task;
    pthread_t thread;
    size_t number, piece;
    int result;
};

static _Thread_local size_t own_number;

size_t fl_lane(void)
{
    return own_number;
}

static void *run(void *argument)
{
    struct lane *lane = argument;
    struct task *task = lane->task;
    if (lane->number)
        own_number = lane->number;
    while (!task->failed && (lane->piece = task->next++) < task->pieces) {
        lane->result = task->work(task->context, lane->piece);
        if (lane->result)
            task->failed = true;
    }
    return NULL;
}

static size_t usable_cores(void)
{
    cpu_set_t cores;
    /* It fails only where there are more than the set holds. */
    return sched_getaffinity(0, sizeof cores, &cores) ? FL_MAX_LANES : (size_t)CPU_COUNT(&cores);
}

int fl_in_lanes(size_t lanes, size_t pieces, int (*work)(void *context, size_t piece),
                void *context)
{
    struct task task = { .work = work, .context = context, .pieces = pieces };
    struct lane all[FL_MAX_LANES] = { { .task = &task } };
    size_t cores = lanes > 1 && pieces > 1 ? usable_cores() : 1, count = 1;
    for (; count < FL_MAX_LANES && count < lanes && count < cores && count < pieces; count++) {
        all[count] = (struct lane){ .task = &task, .number = count };
        if (fl_thread_start(&all[count].thread, run, &all[count]))
            break;
    }
    run(&all[0]);
    const struct lane *first = &all[0];
    for (size_t i = 1; i < count; i++) {
        pthread_join(all[i].thread, NULL);
        if (all[i].result && (!first->result || all[i].piece < first->piece))
            first = &all[i];
    }
    return first->result;
}
