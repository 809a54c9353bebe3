#include "probe/process.h"

#include <errno.h>
#include <floodline.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "probe/identity.h"
#include "probe/inspection.h"
#include "probe/kernel.h"
#include "probe/names.h"
#include "probe/nvtx_out.h"
#include "probe/probe.h"
#include "probe/ranges.h"
#include "probe/thread.h"
#include "recording/heap_page.h"

enum {
    RETRY_MS = 10,
    CHUNK_BYTES = FL_CHUNK_RECORDS * sizeof(struct fl_record),
    LARGE_RINGS = 4,
    MEDIUM_RINGS = 32,
    FEWEST_CHUNKS = 4,
    SHARE_OF_ADDRESS_SPACE = 512, /* one ring takes no more than 1 in so many */
};

int floodline_listeners;

static struct fl_process unwiped;
struct fl_process *fl_process = &unwiped;

/* Forks inherit these. */
static struct fl_recorder_address recorder;
static unsigned known_traits;
static const struct fl_session *sampled; /* whose pages the heap sampler uses */

void fl_lock(struct fl_lock *lock)
{
    lock->saved_errno = errno;
    sigset_t held;
    sigfillset(&held);
    /* A fault whose signal is blocked kills. */
    sigdelset(&held, SIGSEGV);
    sigdelset(&held, SIGBUS);
    sigdelset(&held, SIGSYS);
    pthread_sigmask(SIG_BLOCK, &held, &lock->signals);
    pthread_mutex_lock(&fl_process->mutex);
    fl_process->holder = pthread_self();
}

void fl_unlock(const struct fl_lock *lock)
{
    fl_process->holder = 0;
    pthread_mutex_unlock(&fl_process->mutex);
    pthread_sigmask(SIG_SETMASK, &lock->signals, NULL);
    errno = lock->saved_errno;
}

static uint64_t draw_image(void)
{
    uint64_t image = 0;
    syscall(SYS_getrandom, &image, sizeof image, GRND_NONBLOCK);
    return image ^ (uint64_t)fl_now() ^ (uint64_t)fl_process->pid << 42;
}

struct fl_session *fl_open_session(void)
{
    pid_t pid = getpid();
    if (!fl_process->pid)
        fl_process->pid = pid;
    if (fl_process->pid != pid)
        return NULL;
    if (fl_process->session)
        return fl_process->session;
    struct fl_session *session = fl_map_private(sizeof *session, MADV_NORMAL);
    if (!session)
        return NULL;
    session->recorded = floodline_listeners & FL_LISTENER_RECORDER;
    session->recorder = recorder;
    if (!session->recorded)
        session->recorder = (struct fl_recorder_address){ .ticks_per_ms = FL_MILLISECOND };
    session->image = draw_image();
    fl_process->session = session;
    return session;
}

static void end_session(void)
{
    __atomic_fetch_and(&floodline_listeners, ~FL_LISTENER_RECORDER, __ATOMIC_SEQ_CST);
    struct fl_session *session = atomic_exchange(&fl_process->session, NULL);
    fl_summon_all_threads();
    /* Lets go of the memory, but leaves the addresses valid for a thread that is late. */
    if (session && session->page)
        (void)mmap(session->page, sizeof *session->page, PROT_READ | PROT_WRITE,
                   MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

static void *hand_over(struct fl_session *session, struct fl_handover message, size_t size,
                       void (*prepare)(void *memory, size_t size))
{
    const struct fl_recorder_address *to = &session->recorder;
    if (!session->recorded || fl_ring_ticks(to->clock) < session->retry_at)
        return NULL;
    message.version = FL_RING_VERSION;
    message.token = to->token;
    message.image = session->image;
    void *memory;
    int result = fl_hand_over(to, &message, size, prepare, &memory);
    if (result == 0)
        return memory;
    session->retry_at = fl_ring_ticks(to->clock) + RETRY_MS * to->ticks_per_ms;
    bool hopeless = !fl_handover_may_recover(result);
    /* Without a page, there is nowhere to count what is lost. */
    if (hopeless || (result == -ENOMEM && !session->page && !session->excused)) {
        session->excused = true;
        fl_send_excuse(to, FL_HANDOVER_EXCUSE, (uint64_t)-result);
    }
    if (hopeless)
        end_session();
    return NULL;
}

static void prepare_page(void *memory, size_t size)
{
    (void)size;
    struct fl_probe_page *page = memory;
    page->traits = known_traits;
    fl_write_identity(page);
    fl_publish_scopes(page);
}

static bool share_page(struct fl_session *session)
{
    if (!session->page) {
        session->page = hand_over(session, (struct fl_handover){ .kind = FL_HANDOVER_PAGE },
                                  sizeof *session->page, prepare_page);
        fl_count_dropped(session, 0);
    }
    return session->page;
}

static size_t next_ring_size(const struct fl_session *session)
{
    int64_t chunks = session->ring_count < LARGE_RINGS    ? FL_MAX_CHUNKS
                     : session->ring_count < MEDIUM_RINGS ? FL_MAX_CHUNKS / 4
                                                          : FL_MAX_CHUNKS / 8;
    struct rlimit space;
    if (getrlimit(RLIMIT_AS, &space) == 0)
        chunks = fl_min(chunks, (int64_t)(space.rlim_cur / SHARE_OF_ADDRESS_SPACE / CHUNK_BYTES));
    uint64_t room = fl_largest_handover() - sizeof(struct fl_ring);
    chunks = fl_min(chunks, (int64_t)(room / CHUNK_BYTES));
    return sizeof(struct fl_ring) + (size_t)fl_max(chunks, FEWEST_CHUNKS) * CHUNK_BYTES;
}

static void prepare_ring(void *memory, size_t size)
{
    struct fl_ring *ring = memory;
    ring->chunk_count = (uint32_t)((size - sizeof *ring) / CHUNK_BYTES);
}

struct fl_ring *fl_share_ring(struct fl_session *session, size_t *size)
{
    if (!share_page(session))
        return NULL;
    *size = next_ring_size(session);
    struct fl_ring *ring =
        hand_over(session, (struct fl_handover){ .kind = FL_HANDOVER_RING }, *size, prepare_ring);
    session->ring_count += ring != NULL;
    return ring;
}

void fl_count_dropped(struct fl_session *session, uint64_t events)
{
    if (!session->page) {
        session->dropped += events;
        events = 0;
    }
    /* It may have come meanwhile. */
    struct fl_probe_page *page = session->page;
    if (page)
        page->dropped += events + (session->dropped ? atomic_exchange(&session->dropped, 0) : 0);
}

void fl_lose_recorder(const struct fl_session *session)
{
    struct fl_lock lock;
    fl_lock(&lock);
    if (fl_process->session == session)
        end_session();
    fl_unlock(&lock);
}

void fl_announce(unsigned traits)
{
    struct fl_lock lock;
    fl_lock(&lock);
    known_traits |= traits;
    struct fl_session *session =
        floodline_listeners & FL_LISTENER_RECORDER ? fl_open_session() : NULL;
    if (session && share_page(session))
        session->page->traits = known_traits;
    if (session && known_traits & FL_TRAIT_PYTHON)
        fl_lend_session_memory(session);
    fl_unlock(&lock);
}

struct fl_heap_page *fl_share_heap(void)
{
    struct fl_session *session = fl_process->session;
    if (session && session->heap && !session->page->closed)
        return session->heap;
    /* The probe has crashed, or the job's own mmap has led it into the sampler. */
    if (fl_process->holder == pthread_self())
        return NULL;
    struct fl_lock lock;
    fl_lock(&lock);
    session = floodline_listeners & FL_LISTENER_RECORDER ? fl_open_session() : NULL;
    if (session && session->page && session->page->closed)
        end_session();
    else if (session && !session->heap && share_page(session))
        session->heap = hand_over(session, (struct fl_handover){ .kind = FL_HANDOVER_HEAP },
                                  sizeof *session->heap, NULL);
    struct fl_heap_page *heap = session && session == fl_process->session ? session->heap : NULL;
    if (heap)
        sampled = session;
    fl_unlock(&lock);
    return heap;
}

void fl_excuse_heap(int pid, unsigned excuse)
{
    int saved_errno = errno;
    if (floodline_listeners & FL_LISTENER_RECORDER)
        fl_send_excuse(&recorder, FL_HANDOVER_NO_HEAP, (uint64_t)pid << 8 | excuse);
    errno = saved_errno;
}

static void listen_to(const char *setting)
{
    if (!setting || !fl_parse_recorder_address(setting, &recorder))
        return;
    fl_remember_rank();
    fl_allow_tracing(&recorder);
    __atomic_fetch_or(&floodline_listeners, FL_LISTENER_RECORDER, __ATOMIC_SEQ_CST);
}

void fl_connect(const char *setting)
{
    struct fl_lock lock;
    fl_lock(&lock);
    end_session();
    listen_to(setting);
    fl_unlock(&lock);
}

/* The kernel does the same, even for a fork that skips its handlers. Emulators may not. */
static void forget_parent(void)
{
    *fl_process = (struct fl_process){ .pid = getpid() };
    if (sampled) {
        fl_fill_hole(sampled->page, sizeof *sampled->page);
        fl_fill_hole(sampled->heap, sizeof *sampled->heap);
        fl_replace_ring_in_use();
    }
    sampled = NULL;
    fl_forget_thread();
    fl_allow_tracing(&recorder);
}

/* Early, in case it is linked into a program whose own constructors have scopes. */
static __attribute__((constructor(101))) void start_probe(void)
{
    int saved_errno = errno;
    struct fl_process *wiped = fl_map_private(sizeof *wiped, MADV_WIPEONFORK);
    if (wiped)
        fl_process = wiped;
    fl_process->pid = getpid();
    pthread_atfork(NULL, NULL, forget_parent);
    fl_watch_thread_exits();
    if (!getauxval(AT_SECURE)) {
        listen_to(getenv(FL_PROBE_VARIABLE));
        if (fl_nvtx_tool_named())
            floodline_listeners |= FL_LISTENER_NVTX;
    }
    errno = saved_errno;
}

/* A last try to tell of events that were dropped because the recorder could not be reached. */
static __attribute__((destructor)) void report_unheard_loss(void)
{
    struct fl_session *session = fl_process->session;
    if (!session || !session->dropped)
        return;
    session->retry_at = 0;
    fl_announce(0);
}
