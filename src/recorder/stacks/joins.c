/* A thread that sleeps and prints is only a heartbeat, unless it is what the main thread waits for.
 */
#include <string.h>

#include "base/array.h"
#include "recorder/stacks/look.h"

/* Of Python's calls the outermost that matches counts, as a wait for a task is made of others. */
static const struct {
    const char *function, *file; /* any function, if NULL */
    bool innermost;
    enum fl_thread_role role;
} signs[] = {
    { "join", "/threading.py", false, FL_ROLE_JOINS },
    { "_shutdown", "/threading.py", false, FL_ROLE_JOINS },
    { NULL, "/concurrent/futures/_base.py", false, FL_ROLE_AWAITS_TASK },
    { "_worker", "/concurrent/futures/thread.py", true, FL_ROLE_NONE },
    { "_worker", "/concurrent/futures/thread.py", false, FL_ROLE_POOLED },
    { NULL, "/tqdm/_monitor.py", false, FL_ROLE_NONE },
};

/* Newer Pythons put the class before it. */
static bool is_called(const char *function, const char *name)
{
    const char *dot = strrchr(function, '.');
    return !name || strcmp(dot ? dot + 1 : function, name) == 0;
}

static enum fl_thread_role role_of(const struct fl_look *look, const struct fl_seen_thread *thread)
{
    enum fl_thread_role role = FL_ROLE_NONE;
    size_t depth = 0;
    for (size_t at = 0; at < thread->call_count; at++) {
        const struct fl_seen_call *call = &look->calls[thread->first_call + at];
        if (call->module)
            continue;
        role = depth++ ? role : FL_ROLE_PLAIN;
        for (size_t i = 0; i < FL_COUNT(signs); i++) {
            if ((depth == 1 || !signs[i].innermost) &&
                is_called(look->texts.data + call->function, signs[i].function) &&
                strstr(look->texts.data + call->file, signs[i].file)) {
                role = signs[i].role;
                break;
            }
        }
    }
    return role;
}

bool fl_look_joins_sleepers(struct fl_look *look)
{
    enum fl_thread_role main = FL_ROLE_NONE;
    bool sleeper = false, pooled = false, waiter = false;
    for (size_t i = 0; i < look->thread_count; i++) {
        struct fl_seen_thread *thread = &look->threads[i];
        if (thread->gone || thread->is_ours)
            continue;
        if (thread->stack == FL_STACK_READ)
            thread->role = role_of(look, thread);
        if (thread->tid == look->pid) {
            main = thread->role;
        } else if (thread->role != FL_ROLE_NONE) {
            bool goes_on = thread->state == FL_STATE_SLEEPING || thread->state == FL_STATE_RUNNING;
            sleeper |= goes_on;
            pooled |= goes_on && thread->role == FL_ROLE_POOLED;
            waiter |= !goes_on;
        }
    }
    return !waiter && (main == FL_ROLE_JOINS ? sleeper : main == FL_ROLE_AWAITS_TASK && pooled);
}
