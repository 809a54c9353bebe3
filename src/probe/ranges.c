#include "probe/ranges.h"

#include <string.h>

#include "probe/kernel.h"
#include "probe/names.h"
#include "probe/nvtx_out.h"
#include "probe/records.h"
#include "probe/resident.h"
#include "probe/stack.h"

struct range {
    struct fl_session *session;
    uint64_t begin, nvtx_range;
    struct fl_resident resident;
    uint32_t scope;
    uint16_t place; /* in the page, plus 1; 0 if it is not shown as open */
    bool emitted;
    pid_t pid;
};
_Static_assert(sizeof(struct range) <= sizeof(struct fl_range), "callers keep it");

static uint64_t with_top(uint64_t spare, uint16_t place)
{
    return ((spare >> 32) + 1) << 32 | place;
}

static uint16_t take_place(struct fl_session *session, struct fl_probe_page *page)
{
    uint64_t spare = session->spare_range;
    for (uint16_t place; (place = (uint16_t)spare);)
        if (atomic_compare_exchange_weak(&session->spare_range, &spare,
                                         with_top(spare, session->spare_below[place - 1])))
            return place;
    uint32_t count = page->range_count;
    while (count < FL_MAX_RANGES)
        if (atomic_compare_exchange_weak(&page->range_count, &count, count + 1))
            return (uint16_t)(count + 1);
    return 0;
}

static void give_up_place(struct fl_session *session, uint16_t place)
{
    atomic_store_explicit(&session->page->ranges[place - 1].scope, 0, memory_order_release);
    uint64_t spare = session->spare_range;
    do
        atomic_store_explicit(&session->spare_below[place - 1], (uint16_t)spare,
                              memory_order_relaxed);
    while (!atomic_compare_exchange_weak(&session->spare_range, &spare, with_top(spare, place)));
}

/* 0 if it has ended. */
static uint32_t scope_of(const struct fl_probe_page *page, struct fl_begun_range range)
{
    if (!page || !range.place || page->ranges[range.place - 1].begin != range.begin)
        return 0;
    return fl_shown_id(&page->ranges[range.place - 1]);
}

/* In place of one that has ended, or else of the oldest. */
static void remember(struct fl_thread *thread, const struct range *range)
{
    struct fl_begun_range *oldest = thread->ranges;
    for (struct fl_begun_range *at = oldest; at < thread->ranges + FL_RANGES_REMEMBERED; at++) {
        if (!scope_of(thread->session->page, *at)) {
            oldest = at;
            break;
        }
        if (at->begin < oldest->begin)
            oldest = at;
    }
    *oldest = (struct fl_begun_range){ range->begin, range->place };
}

static _Thread_local
    __attribute__((tls_model("initial-exec"))) struct fl_ring *volatile ring_in_use;

void fl_replace_ring_in_use(void)
{
    if (ring_in_use)
        fl_fill_hole(ring_in_use, sizeof(struct fl_ring));
}

uint32_t fl_innermost_open(void)
{
    const struct fl_thread *thread = fl_this_thread;
    /* Read once, as a fork in a signal handler clears them. */
    const struct fl_ring *ring = ring_in_use = __atomic_load_n(&thread->ring, __ATOMIC_ACQUIRE);
    const struct fl_session *session = __atomic_load_n(&thread->session, __ATOMIC_ACQUIRE);
    if (!ring || !session || session != fl_process->session || thread->mode == FL_THREAD_BUSY)
        return 0;
    uint32_t scope = 0;
    uint64_t begin = 0;
    for (uint32_t depth = fl_stack_depth(ring); !scope && depth-- > 0;) {
        scope = fl_shown_id(&ring->stack[depth].open);
        begin = scope ? ring->stack[depth].open.begin : 0;
    }
    for (int i = 0; i < FL_RANGES_REMEMBERED; i++) {
        uint32_t free_scope = scope_of(session->page, thread->ranges[i]);
        if (free_scope && thread->ranges[i].begin > begin) {
            scope = free_scope;
            begin = thread->ranges[i].begin;
        }
    }
    return scope;
}

static void start(struct fl_thread *thread, struct range *range, uint32_t scope)
{
    range->begin = fl_measure_begin(thread, scope, &range->resident);
    range->session = thread->session;
    range->scope = scope;
    range->pid = fl_process->pid;
    struct fl_probe_page *page = thread->session->page;
    range->place = page ? take_place(thread->session, page) : 0;
    if (range->place) {
        struct fl_open_scope *open = &page->ranges[range->place - 1];
        atomic_store_explicit(&open->begin, range->begin, memory_order_relaxed);
        atomic_store_explicit(&open->scope, scope, memory_order_release);
        remember(thread, range);
    }
    range->emitted = thread->emits_nvtx && fl_defined(scope).origin != FL_ORIGIN_NVTX;
    if (range->emitted)
        range->nvtx_range = fl_nvtx_start(fl_defined(scope).name);
}

void fl_start_range(struct fl_range *opaque, uint32_t scope)
{
    struct range range = { 0 };
    struct fl_thread *thread = fl_enter_probe(2);
    if (thread) {
        start(thread, &range, scope);
        fl_leave_probe(thread);
    }
    memcpy(opaque, &range, sizeof range);
}

void fl_finish_range(struct fl_range *opaque, int64_t inner, int64_t stage_inner, unsigned flags,
                     const struct fl_probe_details *details)
{
    struct range range;
    memcpy(&range, opaque, sizeof range);
    if (!range.session)
        return;
    *opaque = (struct fl_range){ 0 };
    struct fl_thread *thread = fl_enter_probe(range.session == fl_process->session ? 2 : 0);
    if (thread && range.session == thread->session) {
        uint64_t now = fl_thread_ticks(thread);
        struct fl_ended_span span = {
            .scope = range.scope,
            .flags = (flags & (FL_SPAN_REPEATED | FL_SPAN_REPEATED_STAGE)) | FL_SPAN_FREE,
            .begin = range.begin < now ? range.begin : now,
            .end = now,
            .inner = { fl_ticks_from_time(range.session, inner),
                       fl_ticks_from_time(range.session, stage_inner) },
            .at_begin = &range.resident,
        };
        fl_write_span(thread, &span, details);
    }
    if (range.place && range.session == fl_process->session)
        give_up_place(range.session, range.place);
    if (!thread)
        return;
    if (range.emitted && range.pid == fl_process->pid)
        fl_nvtx_end(range.nvtx_range);
    fl_leave_probe(thread);
}
