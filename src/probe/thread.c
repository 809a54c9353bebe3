#include "probe/thread.h"

#include <errno.h>
#include <floodline.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "probe/kernel.h"
#include "probe/nvtx_out.h"
#include "probe/probe.h"
#include "probe/ranges.h"
#include "probe/resident.h"
#include "probe/stack.h"

/* Not const, which would put its zeros in the file. */
static struct fl_thread newcomer;
_Thread_local struct fl_thread *fl_this_thread __attribute__((tls_model("initial-exec"))) =
    &newcomer;

static pthread_key_t exit_key;
static bool has_exit_key;
static void (*_Atomic scope_watcher)(uint32_t innermost);

static int listeners(void)
{
    return __atomic_load_n(&floodline_listeners, __ATOMIC_RELAXED);
}

void fl_summon_thread(struct fl_thread *thread)
{
    thread->summoned = true;
    thread->fast_until = 0;
}

void fl_summon_all_threads(void)
{
    for (struct fl_thread *thread = fl_process->threads; thread; thread = thread->next)
        fl_summon_thread(thread);
}

static void copy_stack(struct fl_ring *to, const struct fl_ring *from, bool shown)
{
    uint32_t depth = from->depth;
    for (uint32_t i = 0; i < depth; i++) {
        fl_copy_stacked(&to->stack[i], &from->stack[i]);
        if (!shown)
            fl_hide_stacked(&to->stack[i]);
    }
    to->depth = depth;
}

static void move_to_ring(struct fl_thread *thread, struct fl_ring *ring, size_t size,
                         bool same_session)
{
    if (thread->ring) {
        /* An NVTX tool still waits for the scopes of an earlier session to end. */
        if (same_session || thread->emits_nvtx) {
            copy_stack(ring, thread->ring, same_session);
        } else {
            for (uint32_t i = 0; i < thread->ring->depth; i++)
                thread->scopes[fl_stacked_id(&thread->ring->stack[i])].open_count = 0;
            thread->unopened = 0;
        }
        munmap(thread->ring, thread->ring_size);
    }
    ring->below_stack.token = FL_TOKEN_OF_NOTHING;
    thread->ring = ring;
    thread->ring_size = size;
    thread->free_place = ring->stack + ring->depth;
    thread->chunk = NULL;
    thread->chunk_end = 0;
    thread->introduced = false;
}

/* Gives it a ring of the present session, a shared one if possible. Needs the lock. */
static bool join_session(struct fl_thread *thread)
{
    struct fl_session *session = fl_open_session();
    if (!session)
        return false;
    bool same_session = thread->session == session;
    size_t size;
    struct fl_ring *ring = fl_share_ring(session, &size);
    if (!ring && !same_session) {
        size = sizeof *ring;
        ring = fl_map_private(size, MADV_DONTFORK);
    }
    if (!ring)
        return same_session;
    move_to_ring(thread, ring, size, same_session);
    if (!same_session) {
        thread->session = session;
        thread->long_span = session->recorder.sample_ms * session->recorder.ticks_per_ms;
        thread->check_at = thread->check_ms = 0;
        memset(thread->ranges, 0, sizeof thread->ranges);
        fl_forget_resident(thread);
    }
    return true;
}

/* One that has ended, or a new one. Needs the lock. */
static struct fl_thread *take_thread(void)
{
    /* After a fork, it has one already that the process does not know. */
    struct fl_thread *thread = fl_this_thread;
    if (thread == &newcomer) {
        for (thread = fl_process->threads; thread; thread = thread->next)
            if (!thread->taken)
                return thread;
        thread = fl_map_private(sizeof *thread, MADV_WIPEONFORK);
        if (!thread)
            return NULL;
    }
    thread->number = fl_process->thread_count++ & FL_TOKEN_THREAD;
    /* Scopes begin less than once a nanosecond, so these are not the tokens of a parent. */
    thread->last_token = (uint64_t)fl_now() * FL_TOKEN_STEP | FL_TOKEN_VALID | thread->number;
    thread->next = fl_process->threads;
    fl_process->threads = thread;
    return thread;
}

static struct fl_thread *adopt_thread(void)
{
    struct fl_lock lock;
    fl_lock(&lock);
    /* A signal handler may have come first. */
    if (!fl_this_thread->taken) {
        struct fl_thread *thread = fl_open_session() ? take_thread() : NULL;
        if (thread) {
            thread->taken = true;
            fl_this_thread = thread;
            if (has_exit_key)
                pthread_setspecific(exit_key, thread);
        }
    }
    fl_unlock(&lock);
    return fl_this_thread->taken ? fl_this_thread : NULL;
}

/* A wild write of the job's costs events, and must not lead us out of the ring. */
static void mend_ring(const struct fl_thread *thread)
{
    struct fl_ring *ring = thread->ring;
    uint32_t depth = (uint32_t)(thread->free_place - ring->stack);
    uint32_t chunks = (uint32_t)((thread->ring_size - sizeof *ring) / sizeof ring->chunks[0]);
    bool in_chunk = thread->chunk_end - ring->written <= (thread->chunk ? FL_CHUNK_RECORDS : 0);
    if (in_chunk && ring->depth == depth && ring->chunk_count == chunks &&
        ring->below_stack.token == FL_TOKEN_OF_NOTHING)
        return;
    ring->depth = depth;
    ring->chunk_count = chunks;
    ring->below_stack.token = FL_TOKEN_OF_NOTHING;
    if (!in_chunk)
        ring->written = thread->chunk_end;
    fl_count_dropped(thread->session, 1);
}

static bool needs_a_ring(const struct fl_thread *thread)
{
    const struct fl_session *session = thread->session;
    if (!session || session != fl_process->session)
        return true;
    return session->recorded && !thread->ring->chunk_count &&
           fl_thread_ticks(thread) >= session->retry_at;
}

static bool settle(struct fl_thread *thread)
{
    if (thread->session)
        mend_ring(thread);
    if (!thread->emits_nvtx && listeners() & FL_LISTENER_NVTX) {
        thread->emits_nvtx = fl_nvtx_load_tool();
        if (!thread->emits_nvtx)
            __atomic_fetch_and(&floodline_listeners, ~FL_LISTENER_NVTX, __ATOMIC_SEQ_CST);
    }
    const struct fl_session *session = fl_process->session;
    if (session && (session->refused || (session->page && session->page->closed)))
        fl_lose_recorder(session);
    if (needs_a_ring(thread)) {
        struct fl_lock lock;
        fl_lock(&lock);
        bool joined = join_session(thread);
        fl_unlock(&lock);
        if (!joined)
            return false;
    }
    if (thread->summoned) {
        thread->summoned = false;
        fl_sweep_stack(thread);
    }
    return true;
}

struct fl_thread *fl_enter_probe(uint64_t events)
{
    if (!listeners())
        return NULL;
    struct fl_thread *thread = fl_this_thread->taken ? fl_this_thread : adopt_thread();
    if (thread && thread->mode != FL_THREAD_BUSY) {
        fl_set_mode(thread, FL_THREAD_BUSY);
        thread->saved_errno = errno;
        thread->full_until = 0; /* so that a ring that stays full is looked into now and then */
        if (settle(thread))
            return thread;
        errno = thread->saved_errno;
        fl_set_mode(thread, FL_THREAD_CAREFUL);
    }
    struct fl_session *session = fl_process->session;
    if (session)
        fl_count_dropped(session, events);
    return NULL;
}

void fl_leave_probe(struct fl_thread *thread)
{
    void (*watcher)(uint32_t) = scope_watcher;
    bool fast = thread->introduced && !thread->emits_nvtx && !thread->unopened && !watcher;
    bool counts = thread->session->recorder.clock == FL_CLOCK_COUNTER;
    uint64_t until = fl_next_reading(thread);
    if (fast && thread->fast_until != until) {
        thread->fast_until = until;
        if (thread->summoned || thread->session != fl_process->session)
            thread->fast_until = 0;
    }
    thread->free_place = thread->ring->stack + thread->ring->depth;
    thread->stack_end = thread->ring->stack + FL_MAX_DEPTH;
    errno = thread->saved_errno;
    fl_set_mode(thread, !fast    ? FL_THREAD_CAREFUL
                        : counts ? FL_THREAD_FAST_COUNTER
                                 : FL_THREAD_FAST_MONOTONIC);
    if (watcher)
        watcher(fl_innermost_open());
}

void fl_watch_scopes(void (*watcher)(uint32_t innermost))
{
    scope_watcher = watcher;
    if (!watcher)
        return;
    struct fl_lock lock;
    fl_lock(&lock);
    fl_summon_all_threads();
    fl_unlock(&lock);
    watcher(fl_innermost_open());
}

/* If a later destructor has a scope, the thread is adopted again, and this runs again. */
static void release_thread(void *state)
{
    struct fl_thread *thread = state;
    if (!thread->taken)
        return;
    /* It is busy if it was cancelled or left from a signal handler. */
    fl_set_mode(thread, FL_THREAD_CAREFUL);
    if (thread->ring && thread->ring->depth && fl_enter_probe(0)) {
        fl_end_all_stacked(thread);
        fl_leave_probe(thread);
    }
    struct fl_lock lock;
    fl_lock(&lock);
    fl_this_thread = &newcomer;
    thread->mode = FL_THREAD_CAREFUL;
    thread->taken = thread->introduced = false;
    thread->unopened = 0;
    memset(thread->ranges, 0, sizeof thread->ranges);
    fl_unlock(&lock);
}

void fl_watch_thread_exits(void)
{
    has_exit_key = pthread_key_create(&exit_key, release_thread) == 0;
}

void fl_forget_thread(void)
{
    if (fl_this_thread->taken)
        memset(fl_this_thread, 0, sizeof *fl_this_thread);
}
