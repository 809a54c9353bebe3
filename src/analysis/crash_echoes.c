/* Tells the crashes that only answer another process's trouble, by their words and stacks. */
#include <signal.h>
#include <string.h>

#include "analysis/crashes.h"
#include "base/array.h"
#include "recording/copy.h"

bool fl_crash_mentions(const struct fl_crash *crash, const char *text)
{
    return strstr(crash->exception, text) || strstr(crash->message, text);
}

static bool mentions_any(const struct fl_crash *crash, const char *const *texts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (fl_crash_mentions(crash, texts[i]) || strstr(crash->raised_as, texts[i]))
            return true;
    return false;
}

bool fl_crash_is_launchers(const struct fl_crash *crash)
{
    static const char *const types[] = { "ChildFailedError", "ProcessExitedException",
                                         "SignalException" };
    for (size_t i = 0; i < FL_COUNT(types); i++)
        if (strstr(crash->exception, types[i]))
            return true;
    return false;
}

bool fl_crash_may_follow(const struct fl_crash *crash)
{
    static const char *const texts[] = {
        "ProcessRaisedException",
        "ChildFailedError",
        "CalledProcessError",
        "BrokenProcessPool",
        "BrokenPipeError",
        "BrokenBarrier",
        "EOFError",
        "ConnectionReset",
        "ConnectionRefused",
        "DistNetworkError",
        "DistBackendError",
        "DistStoreError",
        "TerminatedWorkerError",
        "WorkerLostError",
        "DataLoader worker (",
        "by peer",
        "NCCL communicator",
        "remote process",
        "exited unexpectedly",
    };
    return !crash->gpu_oom &&
           (fl_crash_is_launchers(crash) || mentions_any(crash, texts, FL_COUNT(texts)));
}

bool fl_crash_speaks_of_others(const struct fl_crash *crash)
{
    static const char *const words[] = { "worker", "child",   "process",   "exit",
                                         "died",   "timeout", "timed out", "queue.Empty" };
    for (size_t i = 0; i < FL_COUNT(words) && !crash->remote; i++)
        if (strcasestr(crash->exception, words[i]) || strcasestr(crash->message, words[i]))
            return true;
    /* As NCCL's watchdog and MPI's error handlers do. */
    return (crash->signal == SIGABRT || fl_crash_lacks_message(crash)) &&
           crash->process->rank != FL_UNKNOWN;
}

static bool is_in_transport(const struct fl_stack *stack)
{
    static const char *const names[] = { "ProcessGroupNCCL", "gloo::", "ompi_mpi_errors_are_fatal",
                                         "MPIR_Handle_fatal_error" };
    for (; stack; stack = stack->caller)
        for (size_t i = 0; i < stack->frame->location_count; i++)
            for (size_t name = 0; name < FL_COUNT(names); name++)
                if (strstr(stack->frame->locations[i].function, names[name]))
                    return true;
    return false;
}

bool fl_crash_lacks_message(const struct fl_crash *crash)
{
    return strcmp(crash->message, FL_LEFT_OUT) == 0 && !crash->remote && !crash->gpu_oom &&
           (fl_crash_is_of_collective(crash) || strcmp(crash->exception, "OSError") == 0);
}

static bool is_raised_by_collective(const struct fl_crash *crash)
{
    const struct fl_frame *frame = crash->stack ? crash->stack->frame : NULL;
    const char *file = frame && frame->location_count ? frame->locations->file : "";
    return strstr(file, "distributed_c10d.py") || strstr(file, "/distributed/rendezvous.py") ||
           strstr(file, "/horovod/");
}

bool fl_speaks_of_mismatch(const char *text)
{
    return strstr(text, "collective mismatch") || strstr(text, "op.preamble.length") ||
           strstr(text, "mismatch between collectives");
}

bool fl_crash_is_mismatch(const struct fl_crash *crash)
{
    /* There gloo checks the size of what has come. */
    for (const struct fl_stack *at = crash->stack;
         at && crash->signal == SIGABRT && crash->stack_time == crash->time; at = at->caller)
        for (size_t i = 0; i < at->frame->location_count; i++)
            if (strstr(at->frame->locations[i].function, "tcp::Pair::prepareRead"))
                return true;
    return !crash->remote && fl_speaks_of_mismatch(crash->message);
}

bool fl_crash_lost_peer(const struct fl_crash *crash)
{
    static const char *const texts[] = {
        "by peer",
        "BrokenPipeError",
        "Broken pipe",
        "ConnectionReset",
        "ConnectionRefused",
        "Connection refused",
        "Connection reset",
        "DistNetworkError",
        "DistStoreError",
        "NCCL communicator",
        "remote process",
        "ncclRemoteError",
        "Connection closed",
        "connectFullMesh",
        "MPI_ERR_PROC_FAILED",
        "Socket closed",
        "RendezvousConnectionError",
        "HorovodInternalError",
    };
    if (crash->signal == SIGABRT)
        return crash->stack_time == crash->time && is_in_transport(crash->stack);
    if (fl_crash_is_mismatch(crash) ||
        (fl_crash_lacks_message(crash) && is_raised_by_collective(crash)))
        return true;
    /* A worker's broken connection is to a server of its own. */
    return crash->signal == FL_UNKNOWN && !crash->remote &&
           mentions_any(crash, texts, FL_COUNT(texts));
}

bool fl_crash_is_of_collective(const struct fl_crash *crash)
{
    static const char *const types[] = { "RuntimeError", "Dist", "Rendezvous", "Horovod", "MPI" };
    for (size_t i = 0; i < FL_COUNT(types); i++)
        if (strstr(crash->exception, types[i]))
            return true;
    return !*crash->exception;
}

bool fl_crash_timed_out(const struct fl_crash *crash)
{
    static const char *const texts[] = {
        "Timed out waiting",   "collective operation timeout",
        "monitoredBarrier",    "Socket Timeout",
        "wait timeout",        "waiting for clients",
        "store based barrier", "timeout in pair",
        "Barrier timed out",   "NCCL operation timed out",
    };
    return !crash->remote && mentions_any(crash, texts, FL_COUNT(texts));
}
