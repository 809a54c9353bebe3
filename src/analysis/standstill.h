/* A job's threads as they were dumped during a stall: what each waits for, and which holds up the
 * rest. */
#ifndef FL_STANDSTILL_H
#define FL_STANDSTILL_H
#include "analysis/blame.h"
#include "analysis/facts.h"

enum fl_wait {
    FL_WAIT_UNKNOWN,
    FL_WAIT_JOIN, /* for a thread, a child or a task to end */
    FL_WAIT_EVENTS,
    FL_WAIT_QUEUE,
    FL_WAIT_CONDITION,
    FL_WAIT_BARRIER, /* or any collective, even if it spins */
    FL_WAIT_PIPE,
    FL_WAIT_LOCK,
    FL_WAIT_SLEEP,
    FL_WAIT_STOPPED,
    FL_WAIT_DISK,
    FL_WAIT_NONE, /* it runs */
    FL_WAITS
};

struct fl_still_thread {
    const struct fl_process_facts *process;
    int64_t tid;
    enum fl_thread_state state;
    enum fl_wait wait;
    const struct fl_stack *stack; /* may be NULL */
    struct fl_place place;
    bool telling;    /* of its process's threads, it best says where that is stuck */
    bool leads_rank; /* its process is a rank's program */
};

struct fl_standstill {
    struct fl_still_thread *threads; /* those of a process are together */
    size_t count, capacity;
    const struct fl_still_thread *culprit; /* NULL if there are no threads */
    /* If the culprit differs from siblings that wait alike: one of them, and their number. */
    const struct fl_still_thread *majority;
    size_t majority_count;
};

/* `only` may be NULL. Free `threads` even after a failure. 0 or -ENOMEM. */
int fl_standstill_read(struct fl_standstill *standstill, const struct fl_facts *facts,
                       const struct fl_silence_facts *silence, const struct fl_rank_facts *only);
/* As opposed to another collective. */
bool fl_is_in_plain_barrier(const struct fl_still_thread *thread);
bool fl_leads_rank(const struct fl_facts *facts, const struct fl_process_facts *process);

/* The first of a stack's frames that a fork inherited from its parent, or NULL. */
const struct fl_stack *fl_inherited_part(const struct fl_stack *stack);
enum fl_wait fl_wait_of(const struct fl_stack *stack, enum fl_thread_state state,
                        const struct fl_place *place);
/* "waiting for a lock" and so on. */
const char *fl_wait_words(enum fl_wait wait);
const char *fl_wait_advice(enum fl_wait wait);
#endif
