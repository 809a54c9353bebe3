#include "probe/stack.h"

#include "probe/names.h"
#include "probe/nvtx_out.h"
#include "probe/records.h"
#include "probe/resident.h"

/* A thread pushes and pops the top of its own stack freely. Anything else takes the lock. */

void fl_copy_stacked(struct fl_stacked_scope *to, const struct fl_stacked_scope *from)
{
    to->open.scope = 0;
    to->open.begin = from->open.begin;
    to->open.hidden = from->open.hidden;
    to->token = from->token;
    to->before = from->before;
    to->resident = from->resident;
    to->own = from->own;
    to->open.scope = from->open.scope;
}

uint32_t fl_stacked_id(const struct fl_stacked_scope *entry)
{
    uint32_t shown = fl_shown_id(&entry->open);
    return shown ? shown : fl_possible_id(entry->open.hidden);
}

void fl_hide_stacked(struct fl_stacked_scope *entry)
{
    entry->open.hidden = fl_stacked_id(entry);
    entry->open.scope = 0;
}

static bool is_emitted(const struct fl_thread *thread, uint32_t scope)
{
    return thread->emits_nvtx && fl_defined(scope).origin != FL_ORIGIN_NVTX;
}

static void push_nvtx(const struct fl_thread *thread, uint32_t from)
{
    for (uint32_t i = from; thread->emits_nvtx && i < thread->ring->depth; i++) {
        uint32_t scope = fl_stacked_id(&thread->ring->stack[i]);
        if (is_emitted(thread, scope))
            fl_nvtx_push(fl_defined(scope).name);
    }
}

static void pop_nvtx(const struct fl_thread *thread, uint32_t down_to)
{
    for (uint32_t i = down_to; thread->emits_nvtx && i < thread->ring->depth; i++)
        if (is_emitted(thread, fl_stacked_id(&thread->ring->stack[i])))
            fl_nvtx_pop();
}

fl_token fl_begin_carefully(uint32_t scope, uint64_t kind)
{
    struct fl_thread *thread = fl_enter_probe(2);
    if (!thread)
        return 0;
    fl_token token = 0;
    uint32_t depth = thread->ring->depth;
    if (depth < FL_MAX_DEPTH) {
        fl_introduce_thread(thread);
        struct fl_stacked_scope *entry = &thread->ring->stack[depth];
        struct fl_resident resident;
        token = fl_push(thread, entry, scope, kind, fl_measure_begin(thread, scope, &resident));
        entry->resident = resident;
        push_nvtx(thread, depth);
    } else {
        thread->unopened += kind == FL_TOKEN_BY_BEGIN;
        fl_count_dropped(thread->session, 2);
    }
    fl_leave_probe(thread);
    return token;
}

static uint64_t at_most(uint64_t ticks, uint64_t most)
{
    return ticks < most ? ticks : most;
}

static uint64_t since(uint64_t then, uint64_t now)
{
    return now > then ? now - then : 0;
}

/* A thread that ends another's scope reads these while the owner may be changing them. Each is one
 * word, and any of its values will do: the owner pays for no lock. */
#define READS_A_RUNNING_OWNER __attribute__((no_sanitize_thread))

READS_A_RUNNING_OWNER static struct fl_resident resident_of(const struct fl_stacked_scope *entry)
{
    return entry->resident;
}

/* Scopes above it that are still open count as inside it, as far as they have come. */
READS_A_RUNNING_OWNER static struct fl_coverage time_inside(const struct fl_thread *owner,
                                                            uint32_t at, uint64_t now)
{
    const struct fl_stacked_scope *stack = owner->ring->stack;
    struct fl_coverage covered = owner->covered;
    for (uint32_t i = fl_stack_depth(owner->ring); i-- > at + 1;) {
        const struct fl_stacked_scope *above = &stack[i];
        if (!(above->token & FL_TOKEN_VALID)) {
            covered.all += above->own.all;
            covered.staged += above->own.staged;
            continue;
        }
        covered.all = above->before.all + since(above->open.begin, now);
        if (fl_stage_of[fl_stacked_id(above)])
            covered.staged = above->before.staged + since(above->open.begin, now);
    }
    uint64_t duration = since(stack[at].open.begin, now);
    return (struct fl_coverage){ at_most(covered.all - stack[at].before.all, duration),
                                 at_most(covered.staged - stack[at].before.staged, duration) };
}

READS_A_RUNNING_OWNER static uint8_t repetition(const struct fl_thread *owner, uint32_t at,
                                                uint32_t scope)
{
    uint32_t stage = fl_stage_of[scope];
    uint8_t flags =
        stage && fl_is_within_stage(owner->ring, at, stage) ? FL_SPAN_REPEATED_STAGE : 0;
    /* The count includes those above it. */
    while (owner->scopes[scope].open_count > 1 && at-- > 0)
        if (owner->ring->stack[at].open.scope == scope)
            return flags | FL_SPAN_REPEATED;
    return flags;
}

struct ending {
    int64_t least;
    const struct fl_probe_details *details;
    uint64_t now;
};

/* Writes the span of a scope of `owner`, and notes in its entry what time was its own. */
static void conclude(struct fl_thread *thread, const struct fl_thread *owner, uint32_t at,
                     const struct ending *ending)
{
    struct fl_stacked_scope *entry = &owner->ring->stack[at];
    uint32_t scope = fl_shown_id(&entry->open);
    uint64_t duration = since(entry->open.begin, ending->now);
    entry->own = (struct fl_coverage){ 0 };
    if (!scope || owner->session != thread->session ||
        duration < fl_ticks_from_time(thread->session, ending->least)) {
        fl_refresh_resident(thread, ending->now);
        return;
    }
    struct fl_resident at_begin = resident_of(entry);
    struct fl_ended_span span = {
        .scope = scope,
        .depth = owner == thread ? (uint16_t)at : 0,
        .flags = repetition(owner, at, scope) | (owner == thread ? 0 : FL_SPAN_FREE),
        .begin = ending->now - duration,
        .end = ending->now,
        .inner = time_inside(owner, at, ending->now),
        .at_begin = &at_begin,
    };
    fl_write_span(thread, &span, ending->details);
    entry->own.all = duration - span.inner.all;
    entry->own.staged = fl_stage_of[scope] ? duration - span.inner.staged : 0;
}

static void add_coverage(struct fl_coverage *sum, struct fl_coverage more)
{
    sum->all += more.all;
    sum->staged += more.staged;
}

/* Those above it move down, so that scopes that overlap for ever never fill the stack. */
static void remove_entry(struct fl_thread *thread, uint32_t at)
{
    struct fl_ring *ring = thread->ring;
    struct fl_coverage own = ring->stack[at].own;
    uint32_t last = ring->depth - 1;
    thread->scopes[fl_stacked_id(&ring->stack[at])].open_count--;
    add_coverage(&thread->covered, own);
    for (uint32_t i = at; i < last; i++) {
        fl_copy_stacked(&ring->stack[i], &ring->stack[i + 1]);
        add_coverage(&ring->stack[i].before, own);
    }
    atomic_store_explicit(&ring->depth, last, memory_order_release);
}

/* NVTX can only pop the top, so the ranges above are ended too, and begun again. */
static void end_own(struct fl_thread *thread, uint32_t at, const struct ending *ending)
{
    pop_nvtx(thread, at);
    struct fl_lock lock;
    bool is_top = at + 1 == thread->ring->depth;
    if (thread->ring->stack[at].token & FL_TOKEN_VALID)
        conclude(thread, thread, at, ending);
    if (!is_top)
        fl_lock(&lock);
    remove_entry(thread, at);
    if (!is_top)
        fl_unlock(&lock);
    push_nvtx(thread, at);
}

/* The place of the innermost scope whose token has these bits, or -1. */
static int find(const struct fl_ring *ring, uint64_t mask, uint64_t bits)
{
    int at = (int)fl_stack_depth(ring) - 1;
    while (at >= 0 && (ring->stack[at].token & mask) != bits)
        at--;
    return at;
}

/* The owner may be running, so its entry is only marked, for it to sweep. */
static void end_foreign(struct fl_thread *thread, fl_token token, const struct ending *ending)
{
    struct fl_lock lock;
    fl_lock(&lock);
    for (struct fl_thread *owner = fl_process->threads; owner; owner = owner->next) {
        if (!owner->ring || owner == thread || owner->number != (token & FL_TOKEN_THREAD))
            continue;
        int at = find(owner->ring, UINT64_MAX, token);
        if (at < 0)
            continue;
        conclude(thread, owner, (uint32_t)at, ending);
        fl_hide_stacked(&owner->ring->stack[at]);
        /* Last, as the owner may reuse the place from now on. */
        owner->ring->stack[at].token = FL_TOKEN_OF_NOTHING;
        fl_summon_thread(owner);
        break;
    }
    fl_unlock(&lock);
}

void fl_end_carefully(fl_token token, int64_t least, const struct fl_probe_details *details)
{
    struct fl_thread *thread = token ? fl_enter_probe(0) : NULL;
    if (!thread)
        return;
    struct ending ending = { least, details, fl_thread_ticks(thread) };
    int at = find(thread->ring, UINT64_MAX, token);
    if (at >= 0)
        end_own(thread, (uint32_t)at, &ending);
    else
        end_foreign(thread, token, &ending);
    fl_leave_probe(thread);
}

void fl_end_begun_carefully(void)
{
    struct fl_thread *thread = fl_enter_probe(0);
    if (!thread)
        return;
    int at = find(thread->ring, FL_TOKEN_BY_BEGIN, FL_TOKEN_BY_BEGIN);
    if (thread->unopened)
        thread->unopened--;
    else if (at >= 0)
        end_own(thread, (uint32_t)at, &(struct ending){ .now = fl_thread_ticks(thread) });
    fl_leave_probe(thread);
}

void fl_sweep_stack(struct fl_thread *thread)
{
    for (int at; (at = find(thread->ring, FL_TOKEN_VALID, 0)) >= 0;)
        end_own(thread, (uint32_t)at, &(struct ending){ 0 });
}

void fl_end_all_stacked(struct fl_thread *thread)
{
    /* Another thread may be ending one of them at this moment. */
    pop_nvtx(thread, 0);
    struct fl_lock lock;
    fl_lock(&lock);
    struct ending ending = { .now = fl_thread_ticks(thread) };
    for (uint32_t at = thread->ring->depth; at-- > 0;) {
        if (thread->ring->stack[at].token & FL_TOKEN_VALID)
            conclude(thread, thread, at, &ending);
        remove_entry(thread, at);
    }
    fl_unlock(&lock);
}
