#include "heap/state.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "heap/blocks.h"
#include "heap/next.h"
#include "probe/probe.h"
#include "sources/preload.h"

enum {
    GRACE = 1 << 20, /* bytes that a process allocates before it hands anything over */
    SPINS = 200,
    NAPS = 50,
    NAP_MS = 10,
};

enum lock_state {
    OPEN,
    HELD,
    AWAITED
};

struct fl_heap *_Atomic fl_heap;
_Thread_local struct fl_heap_thread fl_heap_thread __attribute__((tls_model("initial-exec")));

static _Atomic bool stepped_aside;
static _Atomic uint64_t overlooked;
static bool has_had_page; /* or a parent has */

/* Each is in one sanitizer's run-time library. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
extern FL_EXPORTED __attribute__((weak)) char __asan_init, __hwasan_init, __msan_init, __tsan_init,
    __lsan_do_leak_check;

/* AddressSanitizer would abort on finding a library loaded before it. */
FL_EXPORTED const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

bool fl_is_sanitised(void)
{
    return &__asan_init || &__hwasan_init || &__msan_init || &__tsan_init || &__lsan_do_leak_check;
}

const struct fl_probe *fl_listening_probe(void)
{
    /* The program may have brought an older one. */
    const struct fl_probe *probe = floodline_probe();
    return probe->size >= sizeof *probe && *probe->listeners & FL_LISTENER_RECORDER ? probe : NULL;
}

bool fl_heap_is_on(void)
{
    return !fl_is_sanitised() && fl_listening_probe();
}

uint32_t fl_innermost_scope(void)
{
    return floodline_probe()->innermost();
}

static void step_aside(enum fl_heap_excuse excuse)
{
    if (!atomic_exchange(&stepped_aside, true))
        floodline_probe()->excuse_heap(0, excuse);
}

bool fl_wants_sample(uint64_t weight)
{
    if (fl_heap_thread.busy || stepped_aside || !fl_heap_is_on())
        return false;
    const struct fl_heap *heap = fl_heap;
    return (heap && heap->page) || atomic_fetch_add(&overlooked, weight) + weight >= GRACE;
}

static bool wait_for_lock(struct fl_heap *heap)
{
    for (int i = 0; i < SPINS; i++)
        if (heap->lock == OPEN && atomic_compare_exchange_weak(&heap->lock, &(int){ OPEN }, HELD))
            return true;
    /* Its holder may have been suspended by a collector, or have jumped out of a signal handler. */
    struct timespec nap = fl_timespec(NAP_MS * FL_MILLISECOND);
    for (int naps = 0; atomic_exchange(&heap->lock, AWAITED) != OPEN;) {
        if (heap->stalled || naps == NAPS) {
            heap->stalled = true;
            return false;
        }
        naps +=
            syscall(SYS_futex, &heap->lock, FUTEX_WAIT_PRIVATE, AWAITED, &nap) && errno != EAGAIN;
    }
    return true;
}

bool fl_lock_heap(struct fl_heap *heap)
{
    if (!atomic_compare_exchange_strong(&heap->lock, &(int){ OPEN }, HELD) && !wait_for_lock(heap))
        return false;
    if (heap->stalled)
        heap->stalled = false;
    if (heap->has_freed)
        fl_sweep_freed(heap);
    return true;
}

void fl_unlock_heap(struct fl_heap *heap)
{
    if (atomic_exchange(&heap->lock, OPEN) == AWAITED)
        syscall(SYS_futex, &heap->lock, FUTEX_WAKE_PRIVATE, 1);
}

bool fl_enter_heap(struct fl_heap *heap)
{
    if (fl_heap_thread.busy)
        return false;
    fl_heap_thread.busy = true;
    return fl_heap_thread.busy = fl_lock_heap(heap);
}

void fl_leave_heap(struct fl_heap *heap)
{
    fl_unlock_heap(heap);
    fl_heap_thread.busy = false;
}

static struct fl_heap *map_heap(void)
{
    struct fl_heap *heap = fl_map_directly(NULL, sizeof *heap, PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (heap == MAP_FAILED)
        return NULL;
    madvise(heap, sizeof *heap, MADV_WIPEONFORK);
    madvise(heap, sizeof *heap, MADV_NOHUGEPAGE);
    if (!atomic_compare_exchange_strong(&fl_heap, &(struct fl_heap *){ NULL }, heap))
        syscall(SYS_munmap, heap, sizeof *heap);
    return fl_heap;
}

static void begin_page(struct fl_heap *heap, struct fl_heap_page *page)
{
    if (heap->page)
        memset(&heap->ledger, 0, sizeof heap->ledger);
    if (has_had_page)
        fl_clear_filter();
    has_had_page = true;
    overlooked = 0;
    fl_forget_stacks();
    heap->pid = getpid();
    heap->page = page;
}

struct fl_heap *fl_open_heap(void)
{
    struct fl_heap *heap = fl_heap;
    if (!heap && fl_is_short_of_addresses()) {
        step_aside(FL_NO_HEAP_LIMIT);
        return NULL;
    }
    if (!heap)
        heap = map_heap();
    struct fl_heap_page *page = heap ? floodline_probe()->heap_page() : NULL;
    if (!page)
        return NULL;
    if (heap->page != page) {
        if (!fl_lock_heap(heap))
            return NULL;
        if (heap->page != page)
            begin_page(heap, page);
        fl_unlock_heap(heap);
    }
    return heap;
}

struct fl_heap_page *fl_heap_seize_page(bool *may_intern)
{
    *may_intern = false;
    if (!fl_heap_is_on())
        return NULL;
    if (fl_heap_thread.busy)
        return fl_heap ? fl_heap->page : NULL;
    int saved_errno = errno;
    fl_heap_thread.busy = true;
    struct fl_heap *heap = fl_open_heap();
    fl_heap_thread.busy = fl_heap_thread.has_seized = *may_intern = heap && fl_lock_heap(heap);
    errno = saved_errno;
    return heap ? heap->page : NULL;
}

void fl_heap_release_page(void)
{
    int saved_errno = errno;
    if (fl_heap_thread.has_seized)
        fl_leave_heap(fl_heap);
    fl_heap_thread.has_seized = false;
    errno = saved_errno;
}

/* A signal handler that forks may have interrupted the sampler, and return to it in the child. It
 * then finishes with its state as it was, and the blank page that the probe puts in place. */
static void advise_if_busy(int advice)
{
    int saved_errno = errno;
    if (fl_heap && fl_heap_thread.busy)
        madvise(fl_heap, sizeof *fl_heap, advice);
    errno = saved_errno;
}

static void before_fork(void)
{
    advise_if_busy(MADV_KEEPONFORK);
}

static void after_fork(void)
{
    advise_if_busy(MADV_WIPEONFORK);
}

static void forget_parent(void)
{
    after_fork();
    fl_reseed_gaps();
    /* The kernel has wiped it, but an emulator may not have. */
    if (fl_heap && fl_heap->page && !fl_heap_thread.busy)
        fl_heap = NULL;
}

static __attribute__((constructor(102))) void start_sampler(void)
{
    int saved_errno = errno;
    fl_find_next();
    if (fl_listening_probe()) {
        if (fl_is_sanitised())
            step_aside(FL_NO_HEAP_SANITIZER);
        else if (!fl_malloc_is_ours())
            step_aside(FL_NO_HEAP_OWN_MALLOC);
        pthread_atfork(before_fork, after_fork, forget_parent);
    }
    errno = saved_errno;
}
