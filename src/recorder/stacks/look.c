#include "recorder/stacks/look.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/units.h"

#define NAP (50 * FL_MICROSECOND)
#define LONGEST_NAP FL_MILLISECOND

enum {
    MANY_FAULTS = 64,
    TRIES = 3 /* to read a stack that changes under us */
};

void fl_look_open(struct fl_look *look, pid_t pid, int folder)
{
    *look = (struct fl_look){
        .pid = pid,
        .request.lent = -1,
        .clock = -1,
        .memory_error = -ESRCH,
        .python_error = -ENOENT,
        .waits.folder = folder,
        .memory.file = -1,
    };
}

static void forget_program(struct fl_look *look)
{
    if (look->python)
        fl_python_stacks_close(look->python);
    if (look->native)
        fl_native_stacks_close(look->native);
    look->python = NULL;
    look->native = NULL;
    look->python_error = -ENOENT;
    for (size_t i = 0; i < look->thread_count; i++) {
        look->threads[i].python.state = 0;
        look->threads[i].moved = true;
    }
}

void fl_look_close(struct fl_look *look)
{
    forget_program(look);
    fl_remote_space_close(&look->memory);
    fl_close(&look->request.lent);
    fl_close(&look->waits.folder);
    fl_buffer_free(&look->texts);
    free(look->threads);
    free(look->calls);
}

static void open_memory(struct fl_look *look)
{
    struct fl_look_request *request = &look->request;
    if (request->new_program)
        forget_program(look);
    if (look->memory_error || request->new_program || request->lent >= 0) {
        /* A file that was lent before we saw the exec may be the new program's. */
        int lent = request->lent >= 0 ? request->lent : look->memory.file;
        if (request->lent >= 0)
            fl_remote_space_close(&look->memory);
        look->memory_error = fl_remote_space_open(&look->memory, look->pid, lent);
        request->lent = -1;
    }
    look->waits.space = look->memory_error || look->is_private ? NULL : &look->memory.space;
}

static void open_walkers(struct fl_look *look)
{
    if (!look->python && look->request.python && look->request.seek_python) {
        look->python_error = fl_python_stacks_open(look->pid, look->waits.space, &look->python);
        if (look->python_error)
            look->python = NULL;
        for (size_t i = 0; i < look->thread_count; i++)
            look->threads[i].moved = true;
    }
    if (!look->native && look->request.native)
        look->native = fl_native_stacks_open(look->pid, look->waits.space);
}

/* The main thread keeps its PyThreadState; any other may get or lose one whenever it runs. */
static bool needs_matching(const struct fl_look *look)
{
    for (size_t i = 0; i < look->thread_count; i++) {
        const struct fl_seen_thread *thread = &look->threads[i];
        if (thread->moved && (!thread->python.state || thread->tid != look->pid))
            return true;
    }
    return false;
}

static void match_python_threads(struct fl_look *look)
{
    size_t capacity = 2 * look->thread_count + 16; /* a thread has one for each interpreter */
    struct fl_python_thread *found = malloc(capacity * sizeof *found);
    int count = found ? fl_python_stacks_threads(look->python, found, capacity) : -ENOMEM;
    for (size_t i = 0; count >= 0 && i < look->thread_count; i++)
        look->threads[i].python.state = 0;
    for (int i = 0; i < count; i++) {
        struct fl_seen_thread *thread =
            found[i].tid == FL_UNKNOWN ? NULL : fl_look_find_thread(look, found[i].tid);
        if (!thread && found[i].is_main)
            thread = fl_look_find_thread(look, look->pid);
        if (thread && (!thread->python.state || found[i].is_main))
            thread->python = found[i];
    }
    free(found);
}

static uint32_t keep_text(struct fl_look *look, const char *text)
{
    size_t at = look->texts.len;
    fl_buffer_append(&look->texts, text, strlen(text) + 1);
    return (uint32_t)at;
}

static int read_python(struct fl_look *look, struct fl_seen_thread *thread,
                       struct fl_location *calls)
{
    if (!look->python || !thread->python.state)
        return 0;
    int count = -EAGAIN;
    for (int i = 0; i < TRIES && count == -EAGAIN; i++)
        count = fl_python_stacks_read(look->python, &thread->python, calls);
    if (count < 0)
        thread->python.state = 0;
    return count;
}

static int read_native(struct fl_look *look, struct fl_seen_thread *thread,
                       struct fl_native_call *calls)
{
    if (!look->native || !look->request.native)
        return 0;
    int count = fl_native_stacks_read(look->native, thread->tid, look->request.may_pause, calls);
    thread->mpi_digest = fl_native_stacks_mpi_digest(look->native);
    if (count == -EPERM || count == -EACCES || count == -ENOSYS)
        look->native_error = -EPERM;
    return count;
}

/* Python's frames, and inside them the native ones that the innermost has called. */
static void read_stack(struct fl_look *look, struct fl_seen_thread *thread)
{
    struct fl_native_call native[FL_MAX_STACK_DEPTH];
    struct fl_location python[FL_MAX_STACK_DEPTH];
    int native_count = read_native(look, thread, native);
    int python_count = read_python(look, thread, python);
    thread->stack = FL_STACK_MISSED;
    if (python_count < 0 || (native_count < 0 && !python_count) ||
        !FL_RESERVE(look->calls, look->call_capacity,
                    look->call_count + (size_t)fl_max(native_count, 0) + (size_t)python_count))
        return;
    thread->first_call = look->call_count;
    for (int i = 0; i < native_count && !(python_count && native[i].is_python_loop); i++)
        if (native[i].module)
            look->calls[look->call_count++] =
                (struct fl_seen_call){ .module = native[i].module, .offset = native[i].offset };
    for (int i = 0; i < python_count; i++) {
        struct fl_seen_call *call = &look->calls[look->call_count++];
        *call = (struct fl_seen_call){ .line = python[i].line };
        call->function = keep_text(look, python[i].function);
        call->file = keep_text(look, python[i].file);
    }
    thread->call_count = look->call_count - thread->first_call;
    if (look->texts.failed)
        return;
    thread->stack = FL_STACK_READ;
    /* The next look must not take a dump's stack for its own. */
    thread->moved = look->request.every_stack;
}

/* Whether its innermost Python line is still the one that was read, if it has any. */
static bool has_stayed(struct fl_look *look, struct fl_seen_thread *thread)
{
    const struct fl_seen_call *call = look->calls + thread->first_call;
    const struct fl_seen_call *end = call + thread->call_count;
    while (call < end && call->module)
        call++;
    struct fl_location now[FL_MAX_STACK_DEPTH];
    int count = read_python(look, thread, now);
    return call == end || (count > 0 && count == end - call && now[0].line == call->line);
}

/* The nap lets it run, if we have taken its CPU. After a long one it may be on another line. */
static bool is_faulting(struct fl_look *look, struct fl_seen_thread *thread)
{
    if (!thread->call_count || thread->state != FL_STATE_RUNNING ||
        thread->faults < thread->logged.seen_faults + MANY_FAULTS)
        return false;
    int64_t start = fl_now();
    nanosleep(&(struct timespec){ .tv_nsec = NAP }, NULL);
    return fl_look_has_faulted(look, thread) && fl_now() - start < LONGEST_NAP &&
           has_stayed(look, thread);
}

void fl_look_take(struct fl_look *look)
{
    open_memory(look);
    int64_t start = fl_read_clock(CLOCK_THREAD_CPUTIME_ID);
    look->time = fl_now();
    fl_look_at_threads(look);
    look->cost = fl_read_clock(CLOCK_THREAD_CPUTIME_ID) - start;
    bool readable = look->waits.space;
    if (readable)
        open_walkers(look);

    start = fl_read_clock(CLOCK_THREAD_CPUTIME_ID);
    if (readable && look->python && needs_matching(look))
        match_python_threads(look);
    for (size_t i = 0; i < look->thread_count; i++) {
        struct fl_seen_thread *thread = &look->threads[i];
        thread->stack = readable ? FL_STACK_SAME : FL_STACK_READ;
        thread->call_count = 0;
        if (readable && thread->moved && !thread->gone && !thread->is_ours)
            read_stack(look, thread);
        thread->faulting = is_faulting(look, thread);
    }
    look->cost += fl_read_clock(CLOCK_THREAD_CPUTIME_ID) - start;
}
