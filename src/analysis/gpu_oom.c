/* The finding "gpu_oom", and with it the leaks that may be its cause. */
#include <stdlib.h>
#include <string.h>

#include "analysis/gpu_leaks.h"
#include "analysis/gpu_ooms.h"
#include "base/array.h"
#include "base/clock.h"

/* Ranks that run out this close together fail together, though a launcher may end some first. */
#define SAME_FAILURE (60 * FL_SECOND)
#define STALL_DELAY (5 * FL_SECOND)
enum {
    MOST_KINDS = 4,
    MOST_FINDINGS = 8, /* up to so many processes each have their own */
};

static int gravity(const struct fl_gpu_oom *oom)
{
    return oom->fatal ? 2 : !fl_gpu_oom_is_minor(oom);
}

bool fl_gpu_ooms_are_alike(const struct fl_gpu_oom *a, const struct fl_gpu_oom *b)
{
    return gravity(a) == gravity(b) && a->cause == b->cause &&
           (!gravity(a) || fl_place_compare(&a->place, &b->place) == 0);
}

/* The first of those that ended the job leads; one whose process died of it before one that was
 * stopped. */
static int by_importance(const void *left, const void *right)
{
    const struct fl_gpu_oom *a = left, *b = right;
    if (gravity(a) != gravity(b))
        return gravity(b) - gravity(a);
    if (a->ended != b->ended)
        return b->ended - a->ended;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return (a->process > b->process) - (a->process < b->process);
}

bool fl_has_fellow_ranks(const struct fl_analysis *analysis, const struct fl_process_facts *process)
{
    for (size_t i = 0; i < analysis->facts.process_count && process->rank >= 0; i++)
        if (analysis->facts.processes[i].rank > 0)
            return true;
    return false;
}

/* A rank that skips a batch works on, but out of step with those that did not. */
static bool fell_out_of_step(const struct fl_analysis *analysis, const struct fl_gpu_oom *oom)
{
    const struct fl_gpus *gpus = &analysis->facts.gpus;
    for (size_t i = 0; i < gpus->holder_count && oom->process->rank >= 0; i++) {
        const struct fl_process_facts *peer = gpus->holders[i].process;
        const struct fl_gpu_oom *its = fl_gpu_oom_of(analysis, peer);
        if (peer->rank >= 0 && peer->rank != oom->process->rank &&
            (!its || its->count < oom->count))
            return true;
    }
    return false;
}

static void spread_outcomes(struct fl_analysis *analysis)
{
    int64_t failure = FL_UNKNOWN, stall = FL_UNKNOWN;
    for (size_t i = 0; i < analysis->gpu_oom_count; i++)
        if (analysis->gpu_ooms[i].fatal)
            failure = analysis->gpu_ooms[i].time;
    for (size_t i = 0; i < analysis->finding_count; i++)
        if (strcmp(analysis->findings[i].kind, "hang") == 0)
            stall = fl_attrs_number((struct fl_attrs){ analysis->findings[i].evidence,
                                                       analysis->findings[i].evidence_count },
                                    "since_s");
    for (size_t i = 0; i < analysis->gpu_oom_count; i++) {
        struct fl_gpu_oom *oom = &analysis->gpu_ooms[i];
        if (failure != FL_UNKNOWN && oom->time - SAME_FAILURE <= failure &&
            failure - SAME_FAILURE <= oom->time && !oom->spared)
            oom->fatal |= oom->ended || (!oom->went_on && oom->process->exit_code != 0);
        if (stall != FL_UNKNOWN && !oom->fatal && !oom->spared &&
            (!oom->went_on || fell_out_of_step(analysis, oom)))
            oom->stalled = stall - STALL_DELAY <= oom->time;
    }
}

static int report(struct fl_analysis *analysis, const struct fl_gpu_oom *oom, bool told)
{
    bool sure = !oom->inferred && (oom->ended || (oom->source == FL_OOM_OBSERVED && !oom->stalled));
    struct fl_finding *finding = fl_add_finding(analysis, "gpu_oom", sure ? FL_HIGH : FL_MEDIUM);
    if (!finding)
        return 0;
    finding->process = oom->process;
    finding->node = oom->process->node;
    finding->scope = oom->scope;
    finding->stack = oom->stack;
    finding->place = oom->place;
    finding->bytes = oom->said.requested;
    finding->explains_crash = oom->fatal;
    finding->minor = fl_gpu_oom_is_minor(oom);
    finding->told = told;
    if (oom->fatal || oom->stalled || fl_gpu_oom_lacks_outcome(oom))
        fl_buffer_printf(&finding->headline, "%sout of GPU memory", sure ? "" : "likely ");
    fl_advise_on_gpu_oom(&finding->advice, analysis, oom);
    return fl_describe_gpu_oom(analysis, finding, oom);
}

static bool speaks_for_its_kind(const struct fl_analysis *analysis, const struct fl_gpu_oom *oom)
{
    for (const struct fl_gpu_oom *earlier = analysis->gpu_ooms; earlier < oom; earlier++)
        if (fl_gpu_ooms_are_alike(earlier, oom))
            return false;
    return true;
}

static struct fl_gpu_leak *leak_before(const struct fl_gpu_leaks *leaks,
                                       const struct fl_gpu_oom *oom)
{
    for (struct fl_gpu_leak *leak = leaks->items; leak < leaks->items + leaks->count; leak++) {
        const struct fl_climb *climb = &leak->growth.climb;
        if (leak->holder->process == oom->process && leak->holder->gpu == oom->gpu &&
            oom->time >= climb->to - fl_climb_length(climb) / 4)
            return leak;
    }
    return NULL;
}

/* The driver's total does not say what grew, but PyTorch's message says what there was. */
static void consult_message(struct fl_gpu_leak *leak, const struct fl_card *card)
{
    leak->dismissed = card->cached > leak->kept / 2;
    if (card->allocated > fl_max(leak->kept / 2, card->outside))
        leak->source = FL_LEAK_TENSORS;
}

int fl_find_gpu_memory_trouble(struct fl_analysis *analysis)
{
    size_t count = analysis->gpu_oom_count, kinds = 0, unlisted = 0;
    if (!count && !analysis->facts.gpus.count)
        return 0;
    struct fl_gpu_oom *ooms = analysis->gpu_ooms;
    struct fl_gpu_leaks leaks;
    spread_outcomes(analysis);
    if (count)
        qsort(ooms, count, sizeof *ooms, by_importance);
    int result = count ? fl_read_cards(analysis) : 0;
    result = result ? result : fl_seek_gpu_leaks(analysis, &leaks);
    for (size_t i = 0; i < count && !result; i++) {
        ooms[i].place = fl_blame(ooms[i].stack);
        struct fl_gpu_leak *leak = leak_before(&leaks, &ooms[i]);
        if (leak && leak->source == FL_LEAK_PROCESS)
            consult_message(leak, &ooms[i].card);
        fl_judge_gpu_oom(&ooms[i], leak && !leak->dismissed ? leak : NULL);
    }
    for (size_t i = 0; i < count && !result; i++) {
        bool speaks = speaks_for_its_kind(analysis, &ooms[i]);
        kinds += speaks;
        if (count > MOST_FINDINGS && (!speaks || kinds > MOST_KINDS)) {
            unlisted += speaks;
            continue;
        }
        if (ooms[i].leak)
            result = fl_examine_gpu_leak(analysis, leak_before(&leaks, &ooms[i]));
        result = result ? result : report(analysis, &ooms[i], !speaks);
    }
    if (unlisted)
        fl_add_note(analysis,
                    "GPU memory ran out at %zu more lines or for other causes: see "
                    "`gpu_ooms` in `analyze --json`",
                    unlisted);
    return result ? result
                  : fl_report_gpu_leaks(analysis, &leaks, count && ooms->fatal ? ooms->leak : NULL);
}
