/* Every process that a fault or an uncaught exception ended, not yet judged. */
#ifndef FL_CRASHES_H
#define FL_CRASHES_H
#include "analysis/analysis.h"

struct fl_traceback;

struct fl_crash {
    enum {
        FL_CRASH_CAUGHT,  /* inside the process, as it happened */
        FL_CRASH_PRINTED, /* from a traceback in the output */
        FL_CRASH_STATUS,  /* from how it ended; the stack is its last sample's */
        FL_CRASH_SHELL,   /* likewise, from the status of the shell that ran it */
    } source;
    const struct fl_process_facts *process;
    int64_t time, tid;
    int64_t signal, code, address, stack_pointer, sender; /* FL_UNKNOWN for an exception */
    /* Those below are "" where they don't apply. */
    const char *exception, *message;
    const char *raised_as, *raised_with; /* the type and message that it became */
    const char *scope;
    bool remote; /* it was raised in a worker, and raised again in `process` */
    const struct fl_stack *stack;
    int64_t stack_time;
    struct fl_gpu_oom *gpu_oom; /* that it comes to, and which is reported in its place; or NULL */
};

struct fl_crashes {
    struct fl_crash *items; /* oldest first, and one for each process at most */
    size_t count, capacity;
    const struct fl_process_facts *processes;
    size_t *places; /* by process: where its crash is, if it has one */
};

/* What they point to is the analysis's. Free them even after a failure. 0 or -ENOMEM. */
int fl_gather_crashes(struct fl_analysis *analysis, struct fl_crashes *crashes);
void fl_crashes_free(struct fl_crashes *crashes);
/* NULL if it has none. */
struct fl_crash *fl_crash_of(const struct fl_crashes *crashes,
                             const struct fl_process_facts *process);
/* The process's crash, with nothing known of it. NULL when out of memory. */
struct fl_crash *fl_begin_crash(struct fl_crashes *crashes, const struct fl_process_facts *process,
                                int64_t time);
/* NULL if it was not seen. */
const struct fl_process_facts *fl_parent_of(const struct fl_facts *facts,
                                            const struct fl_process_facts *process);

/* In crash.c: the child whose end the crash may answer, as it was killed or failed; or NULL. */
const struct fl_process_facts *fl_failed_child(const struct fl_facts *facts,
                                               const struct fl_crash *crash);

/* In crash_output.c: adds those of Python processes that had no probe to tell us. 0 or -ENOMEM. */
int fl_read_printed_crashes(struct fl_analysis *analysis, struct fl_crashes *crashes);
/* The length of what launchers put before each line: "[rank3]: ", "[1,0]<stderr>:" or "3: ". */
size_t fl_label_length(const char *text);
/* In rank_output.c: whose line it is, by its label or its console; or FL_UNKNOWN. */
int64_t fl_rank_of_line(const struct fl_track *console, const char *text);
/* In the analysis's memory, or NULL. It borrows the traceback's text. */
const struct fl_stack *fl_stack_of_traceback(struct fl_analysis *analysis,
                                             const struct fl_traceback *traceback);

/* In crash_cells.c. A notebook's runner only passes on what went wrong in a cell: this gives its
 * crash the cell's error and line. 0 or -ENOMEM. */
int fl_look_into_cell(struct fl_analysis *analysis, struct fl_crash *crash);
bool fl_is_notebook_kernel(const struct fl_process_facts *process);

/* In crash_causes.c. */
struct fl_crash_cause {
    const char *name;  /* for programs: "null_pointer" */
    const char *words; /* for people, of a signal; may be NULL */
    const char *advice;
    const char *printed; /* the line of output that says more, or NULL */
    const char *what;    /* the line after it, with a C++ exception's message; or NULL */
};
struct fl_crash_cause fl_cause_of_crash(const struct fl_facts *facts, const struct fl_crash *crash);

/* In crash_echoes.c. Whether its exception's type or message has this text. */
bool fl_crash_mentions(const struct fl_crash *crash, const char *text);
/* Whether it is the kind of exception that the end of another process brings about. */
bool fl_crash_may_follow(const struct fl_crash *crash);
/* Whether it is a rank's word that another has gone, and that others did not come in time. */
bool fl_crash_lost_peer(const struct fl_crash *crash);
bool fl_crash_timed_out(const struct fl_crash *crash);
/* Whether it, or a line of output, says that ranks were in different collectives. */
bool fl_crash_is_mismatch(const struct fl_crash *crash);
bool fl_speaks_of_mismatch(const char *text);
/* Whether it is of a type that collectives raise, and a pack has left its message out. */
bool fl_crash_lacks_message(const struct fl_crash *crash);
/* Whether it is an abort whose stack does not show the reason. */
bool fl_crash_is_bare_abort(const struct fl_crash *crash);
/* Whether such an error is a collective library's, rather than a plain socket's. */
bool fl_crash_is_of_collective(const struct fl_crash *crash);
/* Whether it may be the job's own way to give up on another process. */
bool fl_crash_speaks_of_others(const struct fl_crash *crash);
/* Whether it is no more than a launcher's word that one of its workers failed. */
bool fl_crash_is_launchers(const struct fl_crash *crash);
#endif
