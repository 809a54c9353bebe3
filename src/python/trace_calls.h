/* Each thread's stack of calls. An exit counts only if it names code whose entry was seen, so
 * that frames older than the hook, and stacks that greenlets switch, unbalance nothing. */
#ifndef FL_TRACE_CALLS_H
#define FL_TRACE_CALLS_H
#include <stdatomic.h>

#include "python/trace_sites.h"

/* More than any limit on depth, so that one comparison hides both what is deep and imports. */
#define FL_IMPORT_LEVELS (INT64_C(1) << 32)

struct fl_call {
    const PyObject *code; /* not owned */
    fl_token token;
    int64_t level;  /* ranges open with this call's, plus FL_IMPORT_LEVELS for each import */
    uint32_t scope; /* 0 if it is not shown */
};

struct fl_call_stack {
    struct fl_call *top, *last, *base; /* the base is no call: it has no code, and level 0 */
    struct fl_call_stack *next;
    atomic_bool taken; /* stacks are passed on, never freed */
};

/* Until the thread's first call, a stack that is both empty and full. */
extern __attribute__((visibility("hidden"),
                      tls_model("initial-exec"))) _Thread_local struct fl_call_stack *fl_calls;

/* False, with an exception, if threads can't be followed. */
bool fl_calls_start(void);
void fl_calls_end_in_this_thread(void);
/* Ends the open calls of all threads, and shows no more. */
void fl_calls_stop(void);

/* The slow parts of what follows. */
bool fl_calls_make_room(void);
void fl_call_end_slowly(const struct fl_call *call);
bool fl_call_leave_slowly(PyObject *code);
void fl_call_log(const char *action, uint32_t scope);

/* These two return false if nothing need ever be reported of this code. `frame` is the profile
 * hook's, or NULL. */
static inline bool fl_call_enter(PyObject *code, void *frame)
{
    struct fl_call_site *site = fl_site_of(code, true);
    if (!FL_LIKELY(site && site->role != FL_SITE_IGNORED))
        return !site;
    struct fl_call call = { .code = code, .level = fl_calls->top->level };
    if (!FL_LIKELY(site->role != FL_SITE_IMPORT))
        call.level += FL_IMPORT_LEVELS;
    else if (FL_LIKELY(call.level < fl_tracer.most_open))
        call.scope = fl_site_scope(site, frame);

    if (!FL_LIKELY(fl_calls->top != fl_calls->last) && !fl_calls_make_room())
        return true;
    struct fl_call *place = ++fl_calls->top;
    call.level += call.scope != 0;
    *place = call;
    if (FL_LIKELY(call.scope)) {
        if (!FL_LIKELY(!fl_tracer.debug))
            fl_call_log("push", call.scope);
        place->token = fl_probe->begin(call.scope);
    }
    return true;
}

static inline bool fl_call_leave(PyObject *code)
{
    struct fl_call_stack *stack = fl_calls;
    const struct fl_call *call = stack->top;
    if (!FL_LIKELY(call->code == code))
        return fl_call_leave_slowly(code);
    stack->top--;
    if (FL_LIKELY(!fl_tracer.least && !fl_tracer.debug))
        fl_probe->end(call->token);
    else
        fl_call_end_slowly(call);
    return true;
}
#endif
