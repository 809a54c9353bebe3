#include "probe/resident.h"

#include <sys/auxv.h>
#include <sys/resource.h>

#include "base/array.h"
#include "base/units.h"
#include "probe/kernel.h"

/* A reading takes ten microseconds, or five times that with cold caches. */
enum {
    BURST = 16,
    MS_TO_EARN_A_READING = 40,
    MS_TRUSTED_WITHOUT_FAULTS = 1000,
    FRESH_PER_MS = 20, /* nested spans that end within a twentieth of a millisecond share one */
};

static uint32_t take_pages(const char **text)
{
    uint64_t pages = 0;
    for (; **text >= '0' && **text <= '9'; ++*text)
        pages = pages * 10 + (uint64_t)(**text - '0');
    *text += **text == ' ';
    return pages > INT32_MAX ? INT32_MAX : (uint32_t)pages;
}

/* Scopes that begin before the next reading take this one, without looking at its age. */
static void note_age(struct fl_thread *thread)
{
    thread->resident.is_old =
        fl_next_reading(thread) > thread->read_at + thread->session->recorder.ticks_per_ms;
}

static bool is_fresh(const struct fl_thread *thread, uint64_t now)
{
    return now <= thread->read_at + thread->session->recorder.ticks_per_ms / FRESH_PER_MS;
}

static void read_resident(struct fl_thread *thread)
{
    char statm[96];
    statm[fl_read_start("/proc/self/statm", statm, sizeof statm - 1)] = '\0';
    const char *text = statm;
    take_pages(&text);
    uint32_t resident = take_pages(&text);
    uint32_t shared = take_pages(&text);
    thread->resident = (struct fl_resident){ .anonymous = resident > shared ? resident - shared : 0,
                                             .peak = resident };
    thread->read_at = fl_thread_ticks(thread);
    note_age(thread);

    /* No scope is to have a lower peak than one inside it. */
    struct fl_stacked_scope *stack = thread->ring->stack;
    for (uint32_t i = thread->ring->depth; i-- > 0;)
        if (stack[i].resident.peak && stack[i].resident.peak < resident)
            stack[i].resident.peak = resident;
}

uint64_t fl_next_reading(const struct fl_thread *thread)
{
    int64_t ms = (int64_t)thread->session->recorder.ticks_per_ms;
    return (uint64_t)fl_max((int64_t)thread->read_at + ms,
                            (int64_t)thread->readings_paid_at -
                                (BURST - 1) * MS_TO_EARN_A_READING * ms);
}

/* A thread that spends its whole budget first asks a cheaper question: memory grows by faults. */
static bool needs_reading(struct fl_thread *thread, uint64_t now)
{
    uint64_t ms = thread->session->recorder.ticks_per_ms;
    struct rusage usage;
    if (thread->readings_paid_at < now + BURST / 2 * MS_TO_EARN_A_READING * ms ||
        getrusage(RUSAGE_SELF, &usage))
        return true;
    long before = thread->faults;
    thread->faults = usage.ru_minflt + usage.ru_majflt;
    return thread->faults != before || now > thread->read_at + MS_TRUSTED_WITHOUT_FAULTS * ms;
}

void fl_refresh_resident(struct fl_thread *thread, uint64_t now)
{
    if (now < fl_next_reading(thread) || !thread->session->recorded)
        return;
    if (needs_reading(thread, now))
        read_resident(thread);
    thread->readings_paid_at = (uint64_t)fl_max((int64_t)thread->readings_paid_at, (int64_t)now) +
                               MS_TO_EARN_A_READING * thread->session->recorder.ticks_per_ms;
    note_age(thread);
}

uint64_t fl_measure_begin(struct fl_thread *thread, uint32_t scope, struct fl_resident *at_begin)
{
    uint64_t now = fl_thread_ticks(thread);
    if (thread->scopes[scope].is_brief)
        fl_refresh_resident(thread, now);
    else if (thread->session->recorded && !is_fresh(thread, now))
        read_resident(thread);
    thread->scopes[scope].is_brief = true;
    *at_begin = thread->resident;
    at_begin->is_old &= !is_fresh(thread, now);
    return now > thread->read_at ? now : thread->read_at;
}

void fl_measure_span(struct fl_thread *thread, const struct fl_ended_span *span, int64_t *retained,
                     int64_t *peak)
{
    const struct fl_resident *at_begin = span->at_begin;
    *retained = *peak = FL_UNKNOWN;
    if (span->end - span->begin < thread->long_span || !at_begin->peak) {
        fl_refresh_resident(thread, span->end);
        return;
    }
    thread->scopes[span->scope].is_brief = false;
    if (!is_fresh(thread, span->end))
        read_resident(thread);
    if (!thread->resident.peak)
        return;
    int64_t page = (int64_t)getauxval(AT_PAGESZ);
    if (!at_begin->is_old)
        *retained = ((int64_t)thread->resident.anonymous - at_begin->anonymous) * page;
    *peak = fl_max(thread->resident.peak, at_begin->peak) * page;
}

void fl_forget_resident(struct fl_thread *thread)
{
    thread->resident = (struct fl_resident){ 0 };
    thread->read_at = thread->readings_paid_at = 0;
}
