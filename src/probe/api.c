/* Every way into the probe: the public functions, and the table of probe.h. */
#include <floodline.h>

#include "base/array.h"
#include "probe/fast_path.h"
#include "probe/inspection.h"
#include "probe/nvtx_out.h"
#include "probe/ranges.h"
#include "probe/records.h"

/* These are the functions that the macros call. */
#undef floodline_begin
#undef floodline_end
#undef floodline_counter
#undef floodline_mark

static fl_token begin(uint32_t scope)
{
    return fl_begin(scope, 0);
}

static void end(fl_token token)
{
    if (!fl_try_end(UINT64_MAX, token, 0))
        fl_end_unusual(token, 0);
}

static void end_with(fl_token token, const struct fl_probe_details *details)
{
    fl_end_carefully(token, 0, details);
}

static void end_unless_shorter(fl_token token, int64_t least)
{
    if (!fl_try_end(UINT64_MAX, token, least))
        fl_end_unusual(token, least);
}

static void charge(int64_t time, bool staged)
{
    struct fl_thread *thread = fl_enter_probe(0);
    if (!thread)
        return;
    uint64_t ticks = fl_ticks_from_time(thread->session, time);
    if (time < 0)
        ticks = -fl_ticks_from_time(thread->session, -fl_max(time, -INT64_MAX));
    thread->covered.all += ticks;
    thread->covered.staged += staged ? ticks : 0;
    fl_leave_probe(thread);
}

static void inner_so_far(int64_t *inner, int64_t *stage_inner)
{
    *inner = *stage_inner = 0;
    struct fl_thread *thread = fl_enter_probe(0);
    if (!thread)
        return;
    *inner = fl_time_from_ticks(thread->session, thread->covered.all);
    *stage_inner = fl_time_from_ticks(thread->session, thread->covered.staged);
    fl_leave_probe(thread);
}

static void counter(uint32_t name, double value)
{
    struct fl_thread *thread = fl_enter_probe(1);
    if (!thread)
        return;
    fl_write_counter(thread, name, value);
    fl_leave_probe(thread);
}

static void mark(const char *text)
{
    struct fl_thread *thread = fl_enter_probe(1);
    if (!thread)
        return;
    if (!text)
        text = "";
    fl_write_mark(thread, text);
    if (thread->emits_nvtx)
        fl_nvtx_mark(text);
    fl_leave_probe(thread);
}

static bool report(unsigned topic, const void *bytes, size_t size, unsigned events)
{
    struct fl_thread *thread = fl_enter_probe(events);
    if (!thread)
        return false;
    bool sent = fl_write_report(thread, topic, bytes, size, events);
    fl_leave_probe(thread);
    return sent;
}

static void wake(void)
{
    struct fl_thread *thread = fl_enter_probe(0);
    if (!thread)
        return;
    if (thread->session->recorded)
        fl_wake_recorder(&thread->session->recorder);
    fl_leave_probe(thread);
}

static void drop(uint64_t events)
{
    struct fl_thread *thread = fl_enter_probe(events);
    if (!thread)
        return;
    fl_count_dropped(thread->session, events);
    fl_leave_probe(thread);
}

static const char *name_of(uint32_t scope)
{
    return fl_defined(scope).name;
}

static struct fl_probe_orders orders(void)
{
    const struct fl_session *session = fl_process->session;
    const struct fl_probe_page *page = session ? session->page : NULL;
    if (!page || page->closed)
        return (struct fl_probe_orders){ 0 };
    return (struct fl_probe_orders){ page->orders.reset_at, page->orders.enabled_at,
                                     page->orders.disabled };
}

const struct fl_probe *floodline_probe(void)
{
    static const struct fl_probe table = {
        .size = sizeof table,
        .listeners = &floodline_listeners,
        .define = fl_define,
        .begin = begin,
        .end = end,
        .end_with = end_with,
        .end_unless_shorter = end_unless_shorter,
        .start = fl_start_range,
        .finish = fl_finish_range,
        .charge = charge,
        .inner_so_far = inner_so_far,
        .counter = counter,
        .mark = mark,
        .announce = fl_announce,
        .connect = fl_connect,
        .drop = drop,
        .heap_page = fl_share_heap,
        .innermost = fl_innermost_open,
        .excuse_heap = fl_excuse_heap,
        .lend_memory = fl_lend_memory,
        .uncaught = fl_report_uncaught,
        .report = report,
        .watch = fl_watch_scopes,
        .name_of = name_of,
        .wake = wake,
        .orders = orders,
    };
    return &table;
}

const char *floodline_version(void)
{
    return FLOODLINE_VERSION;
}

void floodline_begin(const char *name)
{
    if (FLOODLINE_HEARD_)
        fl_begin(fl_define_name(name), FL_TOKEN_BY_BEGIN);
}

void floodline_end(void)
{
    if (!fl_try_end(FL_TOKEN_BY_BEGIN, FL_TOKEN_BY_BEGIN, 0))
        fl_end_begun_unusual();
}

void floodline_counter(const char *name, double value)
{
    if (FLOODLINE_HEARD_)
        counter(fl_define_name(name), value);
}

void floodline_mark(const char *text)
{
    mark(text);
}

/* Only the first name is remembered, so that threads never fight over a site. */
static __attribute__((noinline)) uint64_t enter_by_name(struct floodline_site *site,
                                                        const char *name, uint64_t kind)
{
    uint32_t scope =
        fl_define(&(struct fl_scope){ .name = name, .file = site->file, .line = site->line });
    if (!__atomic_load_n(&site->scope, __ATOMIC_RELAXED))
        __atomic_store_n(&site->scope, scope, __ATOMIC_RELEASE);
    return fl_begin(scope, kind);
}

FL_FAST uint64_t enter_literal(struct floodline_site *site, const char *name, uint64_t kind)
{
    uint32_t scope = __atomic_load_n(&site->scope, __ATOMIC_ACQUIRE);
    return FL_RARELY(!scope) ? enter_by_name(site, name, kind) : fl_begin(scope, kind);
}

void floodline_begin_literal(struct floodline_site *site, const char *name)
{
    enter_literal(site, name, FL_TOKEN_BY_BEGIN);
}

uint64_t floodline_enter_literal(struct floodline_site *site, const char *name)
{
    return enter_literal(site, name, 0);
}

uint64_t floodline_enter(struct floodline_site *site, const char *name)
{
    uint32_t first = __atomic_load_n(&site->scope, __ATOMIC_ACQUIRE);
    return first && fl_is_named(first, name) ? begin(first) : enter_by_name(site, name, 0);
}

void floodline_leave(uint64_t token) __attribute__((alias("end")));
