/* Records a fatal signal that the job has left to its default action. docs/unwinding.md explains.
 */
#ifndef FL_HEAP_CRASH_H
#define FL_HEAP_CRASH_H
#include <signal.h>
#include <stdbool.h>

/* crash.c: notes it in the heap page. `handled` says that a handler of the job's may have seen this
 * signal first and raised it again. It needs very little stack. */
void fl_record_crash(const siginfo_t *info, const ucontext_t *context, bool handled);

/* signal_stacks.c: gives this thread, and those made from now on, room to handle an overflow. */
void fl_provide_signal_stacks(void);
/* Whether this thread is on a signal stack that a second signal would overflow. */
bool fl_signal_stack_is_tight(void);
#endif
