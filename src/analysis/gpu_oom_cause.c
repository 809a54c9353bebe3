/* Why a GPU's memory ran out. */
#include <inttypes.h>
#include <string.h>

#include "analysis/gpu_leaks.h"
#include "analysis/gpu_ooms.h"
#include "base/array.h"

/* Every process has a context, which is no fault. */
#define USUAL_CONTEXT (512 * FL_MIB)
/* The driver refuses a request that would leave it about this little. */
#define DRIVER_SLACK (64 * FL_MIB)

/* To be the cause, memory must cover the shortfall and be one part in so many of the card. On a
 * card that is full of tensors, any crumb would cover it. */
enum {
    LEAK_PARTS = 8,
    NEIGHBOUR_PARTS = 10,
    CACHE_PARTS = 20,
    SMALL_PARTS = 50, /* for stray contexts, and a cache of twice the request */
};

const char *fl_gpu_oom_cause_name(enum fl_gpu_oom_cause cause)
{
    static const char *const names[] = {
        [FL_OOM_UNKNOWN] = "unknown",
        [FL_OOM_TOO_LARGE] = "too_large",
        [FL_OOM_HUGE_REQUEST] = "huge_request",
        [FL_OOM_FRAGMENTATION] = "fragmentation",
        [FL_OOM_CACHE] = "cache",
        [FL_OOM_LEAK] = "leak",
        [FL_OOM_OTHER_PROCESS] = "other_process",
        [FL_OOM_OUTSIDE] = "outside_allocator",
        [FL_OOM_FRACTION] = "fraction_limit",
        [FL_OOM_SHARED_GPU] = "shared_gpu",
        [FL_OOM_STRAY_CONTEXTS] = "stray_contexts",
        [FL_OOM_UNATTRIBUTED] = "unattributed",
    };
    return names[cause];
}

/* The card's memory or, where its size was not recorded, as much as the process could reach. */
static int64_t capacity_of(const struct fl_card *card)
{
    if (card->total != FL_UNKNOWN || card->allocated == FL_UNKNOWN || card->cached == FL_UNKNOWN ||
        card->free == FL_UNKNOWN)
        return card->total;
    return card->allocated + card->cached + card->free;
}

/* Whether the process's own limit stopped it, where the card would not have. */
static bool met_its_limit(const struct fl_gpu_oom *oom)
{
    const struct fl_card *card = &oom->card;
    int64_t limit = oom->said.limit, requested = fl_or(oom->said.requested, 0);
    return limit != FL_UNKNOWN && limit < fl_or(card->total, INT64_MAX) / 100 * 99 &&
           requested <= fl_or(card->free, INT64_MAX) &&
           requested + DRIVER_SLACK >
               limit - fl_or(card->allocated, limit) - fl_or(card->cached, 0);
}

/* How much more it would have needed; FL_UNKNOWN, or at least 0. */
static int64_t shortfall_of(const struct fl_gpu_oom *oom)
{
    const struct fl_card *card = &oom->card;
    int64_t room = card->free;
    if (met_its_limit(oom) && card->allocated != FL_UNKNOWN)
        room = fl_max(oom->said.limit - card->allocated - fl_or(card->cached, 0), 0);
    return room == FL_UNKNOWN || oom->said.requested == FL_UNKNOWN
               ? FL_UNKNOWN
               : fl_max(oom->said.requested - room, 0);
}

/* Private pools keep theirs for the graphs that they serve. */
static int64_t spare_cache(const struct fl_gpu_oom *oom)
{
    return fl_max(fl_or(oom->card.cached, 0) - fl_or(oom->said.private_cached, 0), 0);
}

struct weighing {
    struct fl_gpu_oom *oom;
    int64_t capacity, shortfall, most;
};

/* Of the things that would have made room, the largest is the cause. */
static void weigh(struct weighing *weighing, enum fl_gpu_oom_cause cause, int64_t bytes, int parts)
{
    if (bytes <= weighing->most || bytes < weighing->shortfall ||
        bytes < weighing->capacity / parts)
        return;
    weighing->most = bytes;
    weighing->oom->cause = cause;
}

static void weigh_the_rest_of_the_card(struct weighing *weighing)
{
    const struct fl_card *card = &weighing->oom->card;
    int64_t context = fl_min(USUAL_CONTEXT, weighing->capacity / 4);
    weigh(weighing, FL_OOM_OTHER_PROCESS, card->foreign, NEIGHBOUR_PARTS);
    weigh(weighing, FL_OOM_SHARED_GPU, fl_or(card->siblings, 0) - card->strays, NEIGHBOUR_PARTS);
    weigh(weighing, FL_OOM_STRAY_CONTEXTS, card->strays, SMALL_PARTS);
    weigh(weighing, FL_OOM_OUTSIDE, fl_or(card->outside, 0) - context, NEIGHBOUR_PARTS);
    /* Without an allocator's word, that may be this process's own tensors. */
    if (card->allocated != FL_UNKNOWN)
        weigh(weighing, card->has_strangers ? FL_OOM_OTHER_PROCESS : FL_OOM_UNATTRIBUTED,
              fl_or(card->unattributed, 0) - (card->outside == FL_UNKNOWN ? context : 0),
              NEIGHBOUR_PARTS);
}

void fl_judge_gpu_oom(struct fl_gpu_oom *oom, const struct fl_gpu_leak *leak)
{
    const struct fl_card *card = &oom->card;
    int64_t requested = fl_or(oom->said.requested, 0), cache = spare_cache(oom);
    bool limited = met_its_limit(oom), by_library = oom->said.asker == FL_ASKER_LIBRARY;
    int64_t total = capacity_of(card);
    struct weighing weighing = { oom, limited ? oom->said.limit : total,
                                 fl_or(shortfall_of(oom), 0), 0 };
    oom->cause = requested > fl_or(total, FL_GIB << 10) ? FL_OOM_HUGE_REQUEST : FL_OOM_UNKNOWN;
    if (oom->cause || weighing.capacity == FL_UNKNOWN)
        return;
    bool roomy = fl_or(card->free, 0) - DRIVER_SLACK - total / 50 > requested;
    if (leak)
        weigh(&weighing, FL_OOM_LEAK, leak->kept, LEAK_PARTS);
    if (limited || !roomy)
        weigh(&weighing, by_library ? FL_OOM_CACHE : FL_OOM_FRAGMENTATION, cache,
              requested && cache / 2 >= requested ? SMALL_PARTS : CACHE_PARTS);
    /* A pool is sized by what the neighbours left free. */
    if (!limited && (!roomy || oom->said.free == FL_UNKNOWN))
        weigh_the_rest_of_the_card(&weighing);
    oom->leak = oom->cause == FL_OOM_LEAK ? leak : NULL;
    bool pooled = oom->said.asker == FL_ASKER_XLA || oom->said.asker == FL_ASKER_TENSORFLOW;
    int64_t own = fl_max(card->allocated, card->undivided);
    if (oom->cause)
        return;
    if (limited)
        oom->cause = FL_OOM_FRACTION;
    else if (requested > total / 2 && requested > card->allocated)
        oom->cause = FL_OOM_HUGE_REQUEST;
    else if (own != FL_UNKNOWN && (!roomy || pooled))
        oom->cause = FL_OOM_TOO_LARGE;
}

static void describe_fragmentation(struct fl_buffer *out, const struct fl_gpu_oom *oom)
{
    fl_buffer_printf(out, "fragmentation: %s was cached and unused, enough for it%s, but in pieces",
                     fl_size(spare_cache(oom)).text,
                     spare_cache(oom) < oom->said.requested ? " with what was free" : "");
    if (oom->largest_free > 0 && oom->largest_free < oom->said.requested)
        fl_buffer_printf(out, " of at most %s", fl_size(oom->largest_free).text);
    else
        fl_buffer_puts(out, " that it could not use");
}

static void describe_sharers(struct fl_buffer *out, const struct fl_card *card)
{
    size_t count = card->sharer_count;
    fl_buffer_printf(out, "%zu other %s of this job %s on the same GPU, with %s", count,
                     card->sharing_ranks == count ? count == 1 ? "rank" : "ranks"
                     : count == 1                 ? "process"
                                                  : "processes",
                     count == 1 ? "works" : "work", fl_size(card->siblings - card->strays).text);
}

static void describe_reach(struct fl_buffer *out, const struct fl_card *card)
{
    fl_buffer_printf(out, "the %s that it held or that was free; the card's size is not known",
                     fl_size(capacity_of(card)).text);
}

static void describe_request(struct fl_buffer *out, const struct fl_gpu_oom *oom)
{
    const struct fl_card *card = &oom->card;
    bool whole = oom->said.requested > capacity_of(card);
    fl_buffer_printf(out, "this one request is %s ", whole ? "larger than" : "more than half of");
    if (capacity_of(card) != card->total)
        describe_reach(out, card);
    else
        fl_buffer_puts(out, whole ? "the whole card" : "the card");
}

static void describe_size(struct fl_buffer *out, const struct fl_gpu_oom *oom)
{
    const struct fl_card *card = &oom->card;
    if (capacity_of(card) != card->total) {
        fl_buffer_printf(out, "the job needs more than it could get: its tensors took %.0f%% of ",
                         fl_percent(card->allocated, capacity_of(card)));
        describe_reach(out, card);
        return;
    }
    fl_buffer_printf(out, "the job needs more than the card has: its %s took %.0f%% of it",
                     card->allocated == FL_UNKNOWN ? "process" : "tensors",
                     fl_percent(fl_max(card->allocated, card->undivided), card->total));
    if (oom->said.requested >= card->total / 100)
        fl_buffer_printf(out, ", and it asked for %.0f%% more",
                         fl_percent(oom->said.requested, card->total));
}

static void describe_neighbour(struct fl_buffer *out, const struct fl_card *card)
{
    if (card->foreign < card->unattributed) {
        fl_buffer_printf(out,
                         "likely another process: the driver lists more than this one, "
                         "and %s of the card is not this one's tensors or cache",
                         fl_size(card->unattributed).text);
        return;
    }
    fl_buffer_printf(out, "another process, not of this job, held %s of the card",
                     fl_size(card->foreign).text);
    if (card->foreign_pid != FL_UNKNOWN)
        fl_buffer_printf(out, " (see pid %" PRId64 ")", card->foreign_pid);
}

static void describe_cause(struct fl_buffer *out, const struct fl_gpu_oom *oom)
{
    const struct fl_card *card = &oom->card;
    switch (oom->cause) {
    case FL_OOM_UNKNOWN:
        fl_buffer_puts(out, card->free > fl_or(oom->said.requested, capacity_of(card) / 10) &&
                                    capacity_of(card) != FL_UNKNOWN
                                ? "not known: the nearest reading shows room on the card"
                                : "not known: too little was recorded of the card's memory");
        break;
    case FL_OOM_TOO_LARGE:
        describe_size(out, oom);
        break;
    case FL_OOM_HUGE_REQUEST:
        describe_request(out, oom);
        break;
    case FL_OOM_FRAGMENTATION:
        describe_fragmentation(out, oom);
        break;
    case FL_OOM_CACHE:
        fl_buffer_printf(out, "PyTorch had %s cached and unused, which other libraries can't have",
                         fl_size(spare_cache(oom)).text);
        break;
    case FL_OOM_LEAK:
        fl_buffer_puts(out, "a leak: ");
        fl_describe_gpu_leak(out, oom->leak);
        break;
    case FL_OOM_OTHER_PROCESS:
        describe_neighbour(out, card);
        break;
    case FL_OOM_OUTSIDE:
        fl_buffer_printf(out, "this process held %s outside PyTorch's allocator",
                         fl_size(card->outside).text);
        break;
    case FL_OOM_FRACTION:
        fl_buffer_printf(out, "the process is limited to %s, though the card had room",
                         fl_size(oom->said.limit).text);
        break;
    case FL_OOM_SHARED_GPU:
        describe_sharers(out, card);
        break;
    case FL_OOM_STRAY_CONTEXTS:
        fl_buffer_printf(out,
                         "stray contexts: %s was held by %zu of the job's processes that "
                         "work on other GPUs",
                         fl_size(card->strays).text, card->stray_count);
        break;
    case FL_OOM_UNATTRIBUTED:
        fl_buffer_printf(out,
                         "%s of the card was another process's, or this one's outside the "
                         "allocator",
                         fl_size(card->unattributed).text);
        break;
    }
}

void fl_describe_gpu_oom_cause(struct fl_buffer *out, const struct fl_gpu_oom *oom)
{
    describe_cause(out, oom);
    int64_t shortfall = shortfall_of(oom), cache = spare_cache(oom);
    if (oom->cause == FL_OOM_FRAGMENTATION || oom->card.cached == FL_UNKNOWN || shortfall <= 0 ||
        oom->cause == FL_OOM_HUGE_REQUEST || oom->said.asker != FL_ASKER_PYTORCH)
        return;
    if (cache >= shortfall && cache >= fl_or(capacity_of(&oom->card), INT64_MAX) / CACHE_PARTS)
        fl_buffer_printf(out, "; fragmentation added to it, with %s cached and unused",
                         fl_size(cache).text);
    else
        fl_buffer_puts(out, "; not fragmentation");
}
