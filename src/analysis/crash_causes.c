/* What kind of crash it was, and what to do about it. */
#include <signal.h>
#include <string.h>

#include "analysis/crashes.h"
#include "base/array.h"
#include "base/clock.h"

#define NULL_PAGES (64 * FL_KIB)
#define STACK_REACH (64 * FL_KIB)
/* Output is timed when the recorder reads it. */
#define OUTPUT_SPREAD (5 * FL_SECOND)

#define SANITIZE "a build with -fsanitize=address, or valgrind, shows where."
#define REFUSED                                                                                    \
    "An allocation was refused: check the size that it asked for, and whether `ulimit -v` or "     \
    "`ulimit -d` is lower than the job needs. `ulimit -v` counts memory that is only reserved."
#define DAMAGED "The heap was damaged earlier, by an overrun or a second free; " SANITIZE
#define THROWN "Catch the exception, or fix what throws it."
#define ASSERTED "Find why the asserted condition was false."
#define FOLLOWED                                                                                   \
    "Another process ended or closed its connection first: look at how the other processes ended."

struct sign {
    const char *text;
    struct fl_crash_cause cause;
};

/* In an exception's type or message. The first that matches counts. */
static const struct sign exception_signs[] = {
    { "MemoryError", { "allocation_refused", .advice = REFUSED } },
    { "Cannot allocate memory", { "allocation_refused", .advice = REFUSED } },
    { "can't allocate memory", { "allocation_refused", .advice = REFUSED } },
    { "bad_alloc", { "allocation_refused", .advice = REFUSED } },
    { "RecursionError",
      { "recursion", .advice = "Find why the recursion does not end. If it is meant to go this "
                               "deep, raise sys.setrecursionlimit or use a loop." } },
    { "Too many open files",
      { "descriptors", .advice = "Close what the job opens, or raise `ulimit -n`." } },
    { "No space left on device",
      { "disk_full", .advice = "A file system is full: check the one written to, /tmp and "
                               "/dev/shm with `df`." } },
    { "Disk quota exceeded",
      { "disk_full", .advice = "Free some of your quota, or ask for more." } },
    { "can't start new thread",
      { "threads", .advice = "Start fewer threads, or raise `ulimit -u` and `ulimit -v`." } },
    { "CellTimeoutError",
      { "cell_timeout", .advice = "Find what that cell waits for or works at. If it is meant to "
                                  "take so long, raise the runner's timeout." } },
    { "ModuleNotFoundError",
      { "import", .advice = "Install the module, or check that the job runs in the environment "
                            "that you meant." } },
};

/* In the stack or the last output of a process that aborted. */
static const struct sign abort_signs[] = {
    { "bad_alloc", { "allocation_refused", "std::bad_alloc", .advice = REFUSED } },
    { "operator new", { "allocation_refused", "std::bad_alloc", .advice = REFUSED } },
    { "memory allocation of", { "allocation_refused", "a failed allocation", .advice = REFUSED } },
    { "without an active exception",
      { "terminate", "std::terminate",
        .advice = "Join or detach every std::thread before it is destroyed." } },
    { "terminate called", { "cpp_exception", "an uncaught C++ exception", .advice = THROWN } },
    { "__cxa_throw", { "cpp_exception", "an uncaught C++ exception", .advice = THROWN } },
    { "__cxa_rethrow", { "cpp_exception", "an uncaught C++ exception", .advice = THROWN } },
    { "Assertion `", { "assertion", "a failed assertion", .advice = ASSERTED } },
    { "__assert_fail", { "assertion", "a failed assertion", .advice = ASSERTED } },
    { "*** stack smashing",
      { "overrun", "an overrun on the stack",
        .advice = "It wrote past the end of a local array; " SANITIZE } },
    { "*** buffer overflow",
      { "overrun", "an overrun of a buffer", .advice = "Check the size of the buffer." } },
    { "double free", { "heap_damage", "a damaged heap", .advice = DAMAGED } },
    { "corrupted ", { "heap_damage", "a damaged heap", .advice = DAMAGED } },
    { "(): invalid ", { "heap_damage", "a damaged heap", .advice = DAMAGED } },
    { "(): unaligned ", { "heap_damage", "a damaged heap", .advice = DAMAGED } },
    { "malloc_printerr", { "heap_damage", "a damaged heap", .advice = DAMAGED } },
};

static const struct {
    int signal;
    struct fl_crash_cause cause;
} signal_causes[] = {
    { SIGSEGV,
      { "bad_access", "an invalid memory access",
        .advice = "Look for an index out of range, or a pointer that is null, freed or never "
                  "set; " SANITIZE } },
    { SIGABRT,
      { "abort", "a call of abort",
        .advice = "The program gave up by itself: its last output may say why." } },
    { SIGBUS,
      { "missing_page", "a mapped page that is not there",
        .advice = "A mapped file was cut short or replaced, or its file system is full: check "
                  "/dev/shm with `df`." } },
    { SIGFPE,
      { "arithmetic", "an arithmetic error",
        .advice = "Look for an integer division by zero, or a trapped floating-point error." } },
    { SIGILL,
      { "illegal_instruction", "an illegal instruction",
        .advice = "If it was built for another CPU (-march=native), build it for this node. If "
                  "not, look for undefined behaviour, such as a missing return." } },
    { SIGTRAP,
      { "trap", "a trap", .advice = "It met a breakpoint or a failed check, with no debugger." } },
    { SIGSYS,
      { "system_call", "a forbidden system call",
        .advice = "A seccomp filter refused it: check the container's or sandbox's profile." } },
    { SIGXFSZ, { "file_size", "a file beyond the size limit", .advice = "Raise `ulimit -f`." } },
};

static bool calls(const struct fl_stack *stack, const char *function)
{
    for (; stack; stack = stack->caller)
        for (size_t i = 0; i < stack->frame->location_count; i++)
            if (strstr(stack->frame->locations[i].function, function))
                return true;
    return false;
}

static const char *printed_near(const struct fl_facts *facts, int64_t time, const char *text)
{
    for (size_t i = 0; i < facts->line_count; i++) {
        const struct fl_output_line *line = &facts->lines[i];
        if (line->time >= time - OUTPUT_SPREAD && line->time <= time + OUTPUT_SPREAD &&
            strstr(fl_buffer_text(&line->text), text))
            return fl_buffer_text(&line->text);
    }
    return NULL;
}

static const char *what_follows(const struct fl_facts *facts, const char *printed)
{
    bool after = false;
    for (size_t i = 0; i < facts->line_count; i++) {
        const char *text = fl_buffer_text(&facts->lines[i].text);
        if (after && strstr(text, "what():"))
            return strstr(text, "what():");
        after |= text == printed;
    }
    return NULL;
}

bool fl_crash_is_bare_abort(const struct fl_crash *crash)
{
    for (size_t i = 0; i < FL_COUNT(abort_signs) && crash->stack_time == crash->time; i++)
        if (calls(crash->stack, abort_signs[i].text))
            return crash->signal == SIGABRT &&
                   strcmp(abort_signs[i].cause.name, "cpp_exception") == 0;
    return crash->signal == SIGABRT;
}

static bool explain_abort(const struct fl_facts *facts, const struct fl_crash *crash,
                          struct fl_crash_cause *cause)
{
    for (size_t i = 0; i < FL_COUNT(abort_signs); i++) {
        const char *printed = printed_near(facts, crash->time, abort_signs[i].text);
        if (printed ||
            (crash->stack_time == crash->time && calls(crash->stack, abort_signs[i].text))) {
            *cause = abort_signs[i].cause;
            cause->printed = printed;
            if (printed && strstr(printed, "terminate called"))
                cause->what = what_follows(facts, printed);
            return true;
        }
    }
    return false;
}

/* A call writes just below the stack pointer, and a local array starts just above it. */
static bool is_beside_the_stack(const struct fl_crash *crash)
{
    if (crash->address <= 0 || crash->stack_pointer <= 0)
        return false;
    int64_t above = crash->address - crash->stack_pointer;
    return above > -STACK_REACH && above < 4 * FL_KIB;
}

static bool explain_bad_access(const struct fl_crash *crash, struct fl_crash_cause *cause)
{
    bool has_address = crash->code == SEGV_MAPERR || crash->code == SEGV_ACCERR;
    if (has_address && crash->address >= 0 && crash->address < NULL_PAGES)
        *cause = (struct fl_crash_cause){
            "null_pointer", "a null pointer",
            .advice = "Find why the pointer is null: an allocation or a lookup may have failed."
        };
    else if (has_address && is_beside_the_stack(crash))
        *cause = (struct fl_crash_cause){
            "stack_overflow", "a stack overflow",
            .advice = "Look for recursion that does not end, or a large local array. If the job "
                      "needs that much, raise `ulimit -s`, or OMP_STACKSIZE for OpenMP's threads."
        };
    else
        return false;
    return true;
}

struct fl_crash_cause fl_cause_of_crash(const struct fl_facts *facts, const struct fl_crash *crash)
{
    struct fl_crash_cause cause;
    if ((crash->signal == SIGABRT && explain_abort(facts, crash, &cause)) ||
        (crash->signal == SIGSEGV && explain_bad_access(crash, &cause)))
        return cause;
    for (size_t i = 0; i < FL_COUNT(signal_causes); i++)
        if (crash->signal == signal_causes[i].signal)
            return signal_causes[i].cause;
    for (size_t i = 0; i < FL_COUNT(exception_signs); i++)
        if (fl_crash_mentions(crash, exception_signs[i].text))
            return exception_signs[i].cause;
    if (fl_crash_timed_out(crash) && crash->process->rank != FL_UNKNOWN)
        return (struct fl_crash_cause){ "timed_out",
                                        .advice = "It waited for another rank: look at where the "
                                                  "others were, and at any that are missing." };
    if (fl_crash_may_follow(crash) && !crash->remote && !fl_crash_mentions(crash, "EOFError"))
        return (struct fl_crash_cause){ "lost_peer", .advice = FOLLOWED };
    return (struct fl_crash_cause){ "exception", .advice =
                                                     "Fix what raises it, or catch it. `floodline "
                                                     "analyze` shows the stack." };
}
