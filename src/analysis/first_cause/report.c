/* The finding "first_cause". Where another finding has the grower, this adds only how it compares.
 */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "analysis/first_cause/rise.h"
#include "analysis/memory.h"
#include "analysis/rank_ranges.h"
#include "base/clock.h"
#include "base/order.h"

enum {
    PHASE_COLUMNS = 80
};

struct story {
    struct fl_analysis *analysis;
    const struct fl_cross_rank *cross;
    const struct fl_wave *wave;
    const struct fl_rank_facts *rank;
    const struct fl_finding *leak;     /* of that rank, in the same memory; or NULL */
    const struct fl_finding *shortage; /* of the same memory, on any rank; or NULL */
    int64_t blamed;                    /* the rank that the shortage is laid to */
};

bool fl_is_leak_in(const struct fl_finding *finding, enum fl_memory_kind memory)
{
    bool about_gpu = false;
    for (size_t i = 0; i < finding->evidence_count; i++)
        about_gpu |= strcmp(finding->evidence[i].key, "gpu") == 0;
    return strcmp(finding->kind, "leak") == 0 && about_gpu == (memory == FL_GPU_MEMORY);
}

int64_t fl_blamed_rank(const struct fl_facts *facts, const struct fl_finding *shortage)
{
    struct fl_attrs evidence = { shortage->evidence, shortage->evidence_count };
    const struct fl_rank_facts *rank = fl_rank_of(facts, shortage->process);
    return rank && strcmp(shortage->kind, "gpu_oom") == 0
               ? rank->rank
               : fl_attrs_number(evidence, "grower_rank");
}

static void read_findings(struct story *story)
{
    const struct fl_analysis *analysis = story->analysis;
    bool on_gpu = story->cross->memory == FL_GPU_MEMORY;
    for (size_t i = analysis->finding_count; i--;) {
        const struct fl_finding *finding = &analysis->findings[i];
        const struct fl_rank_facts *rank = fl_rank_of(&analysis->facts, finding->process);
        if (rank == story->rank && fl_is_leak_in(finding, story->cross->memory))
            story->leak = finding;
        if (strcmp(finding->kind, on_gpu ? "gpu_oom" : "oom_kill") != 0 || finding->minor ||
            (rank && rank->restart != story->rank->restart))
            continue;
        story->shortage = finding;
        story->blamed = fl_blamed_rank(&analysis->facts, finding);
    }
}

static bool is_tie(const struct fl_wave *wave)
{
    return wave->leaders > 1 && !wave->larger;
}

static void name_ranks(struct fl_buffer *out, const struct fl_rise *rises, size_t count)
{
    struct fl_rank_ranges ranges = { 0 };
    int64_t *numbers = calloc(count, sizeof *numbers);
    out->failed |= !numbers;
    if (!numbers)
        return;
    for (size_t i = 0; i < count; i++)
        numbers[i] = rises[i].course->rank->rank;
    qsort(numbers, count, sizeof *numbers, fl_by_int64);
    for (size_t i = 0; i < count; i++)
        fl_ranges_add(&ranges, numbers[i], numbers[i]);
    fl_name_ranks(out, &ranges);
    fl_ranges_free(&ranges);
    free(numbers);
}

static void write_headline(struct fl_buffer *out, const struct story *story)
{
    const struct fl_wave *wave = story->wave;
    if (wave->confidence == FL_LOW)
        fl_buffer_puts(out, "of those recorded, ");
    name_ranks(out, wave->rises, is_tie(wave) ? wave->leaders : 1);
    fl_buffer_puts(out, is_tie(wave)                         ? " grew first, in a tie"
                        : wave->larger                       ? " grew most"
                        : wave->count > 1                    ? " grew first"
                        : wave->drifting || wave->bystanders ? " outgrew the rest"
                                                             : " alone grew");
    if (story->rank->restart)
        fl_buffer_printf(out, " after restart %" PRId64, story->rank->restart);
    else if (story->analysis->facts.ranks.attempt_count > 1)
        fl_buffer_puts(out, " before the restart");
}

static void describe_growth(struct fl_buffer *out, const struct story *story,
                            const struct fl_finding *finding)
{
    const struct fl_rise *rise = story->wave->rises;
    const char *phase = story->cross->suspects->phase.path;
    fl_name_process(out, &story->analysis->facts, finding->process);
    fl_buffer_printf(out, " gained %s of %s memory %s %s", fl_size(rise->bytes).text,
                     story->cross->memory == FL_GPU_MEMORY ? "GPU" : "host",
                     rise->until > rise->time || rise->climbing ? "from" : "at",
                     fl_duration(rise->time).text);
    if (rise->climbing)
        fl_buffer_puts(out, " on");
    if (finding->scope) {
        bool innermost = phase && strcmp(finding->scope, story->cross->suspects->phase.name) == 0;
        fl_buffer_puts(out, ", in phase \"");
        fl_text_for_terminal(out, innermost ? phase : finding->scope, PHASE_COLUMNS);
        fl_buffer_byte(out, '"');
    }
}

static void describe_others(struct fl_buffer *out, const struct fl_wave *wave)
{
    size_t later = wave->count - wave->leaders;
    const struct fl_rise *next = wave->rises + wave->leaders;
    if (wave->larger) {
        name_ranks(out, wave->rises + 1, wave->leaders - 1);
        fl_buffer_puts(out, " grew at about the same time, by half as much or less");
    } else if (is_tie(wave)) {
        fl_buffer_puts(out, "the samples and clocks cannot tell which began");
    }
    if (later) {
        fl_buffer_printf(out, "%srank %" PRId64 " followed %s later", out->len ? "; " : "",
                         next->course->rank->rank,
                         fl_duration(fl_max(next->time - wave->rises->time, 0)).text);
        if (later > 1)
            fl_buffer_printf(out, ", and then %zu more", later - 1);
    } else if (wave->count == 1 && wave->bystanders) {
        fl_buffer_puts(out, "what other ranks gained was slight, or came to an end");
    } else if (wave->count == 1 && wave->ranks == 2) {
        fl_buffer_puts(out, wave->drifting ? "the other rank grew more slowly"
                                           : "the other rank stayed level");
    } else if (wave->count == 1) {
        fl_buffer_printf(out, "the other %zu ranks %s", wave->ranks - 1,
                         wave->drifting ? "grew more slowly" : "stayed level");
    }
}

/* The rank that ran out is not the one that began. */
static void relate_to_shortage(struct fl_buffer *out, const struct story *story)
{
    const struct fl_node *here = story->rank->main->node, *there = story->shortage->node;
    if (story->cross->memory == FL_GPU_MEMORY)
        fl_buffer_puts(out, "it is not the rank that ran out of memory");
    else if (there && here->name && there->name && strcmp(here->name, there->name) != 0)
        fl_buffer_puts(out, "it is on another host than the kill, and did not take that memory");
    else
        fl_buffer_puts(out, "it began the growth, and did not take most of the last of the memory");
}

static const char *advice_for(const struct story *story)
{
    const struct fl_wave *wave = story->wave;
    if (is_tie(wave))
        return "Look for what these ranks share and the others do not: a host, a shard of the "
               "data, a role. A shorter sampling interval may tell them apart.";
    if (wave->count > 1)
        return "Start with this rank, whichever failed: the others may only have followed it. "
               "Compare its input and its code path at that time with theirs.";
    return "Look for what only this rank does: its shard of the data, or a branch on the rank that "
           "gathers, logs or caches.";
}

static void add_evidence(struct fl_finding *finding, const struct story *story)
{
    const struct fl_wave *wave = story->wave;
    const struct fl_suspect *suspect = story->cross->suspects;
    const struct fl_rise *next = wave->count > 1 ? &wave->rises[1] : NULL;
    fl_add_evidence(
        finding, FL_ATTRS(FL_TEXT("memory", story->cross->memory == FL_GPU_MEMORY ? "gpu" : "host"),
                          FL_TIME("since_s", suspect->time),
                          FL_TIME("earliest_s", fl_max(wave->rises->earliest, 0)),
                          FL_TIME("latest_s", wave->rises->latest),
                          FL_TIME("lead_s", next ? suspect->lead : FL_UNKNOWN),
                          FL_TIME("cluster_onset_s", story->cross->onset),
                          FL_NUMBER("next_rank", next ? next->course->rank->rank : FL_UNKNOWN),
                          FL_FLAG("tie", is_tie(wave)), FL_FLAG("steady", wave->rises->climbing),
                          FL_NUMBER("ranks_grown", (int64_t)wave->count),
                          FL_NUMBER("ranks_compared", (int64_t)wave->ranks),
                          FL_NUMBER("restart", story->rank->restart),
                          FL_TEXT("phase", suspect->phase.path)));
}

static bool spike_has_line(const struct story *story, const struct fl_finding *finding)
{
    const struct fl_analysis *analysis = story->analysis;
    for (size_t i = 0; i < analysis->finding_count; i++) {
        const struct fl_finding *other = &analysis->findings[i];
        if (strcmp(other->kind, "spike") == 0 && !other->minor &&
            other->process == finding->process && other->stack &&
            !fl_place_compare(&other->place, &finding->place))
            return true;
    }
    return false;
}

static int locate(struct fl_finding *finding, const struct story *story)
{
    const struct fl_rise *rise = story->wave->rises;
    int result = 0;
    if (story->leak && rise->climbing) {
        finding->process = story->leak->process;
        finding->place = story->leak->place;
        finding->stack = story->leak->stack;
        finding->scope = story->leak->scope;
    } else {
        result = fl_blame_rise(&story->analysis->facts, rise, story->cross->memory, finding);
    }
    if (!finding->scope)
        finding->scope = story->cross->suspects->phase.name;
    finding->node = story->rank->main->node;
    finding->bytes = rise->bytes;
    if (rise->climbing && rise->until > rise->time)
        finding->bytes_per_s =
            llround((double)rise->stage_bytes /
                    fl_seconds(rise->until - rise->time + rise->course->interval));
    return result;
}

int fl_report_first_cause(struct fl_analysis *analysis, const struct fl_cross_rank *cross,
                          const struct fl_wave *wave)
{
    struct story story = { analysis, cross, wave, cross->suspects->rank, NULL, NULL, FL_UNKNOWN };
    read_findings(&story);
    struct fl_finding *finding = fl_add_finding(analysis, "first_cause", wave->confidence);
    if (!finding)
        return 0;
    int result = locate(finding, &story);
    if (result)
        return result;
    bool agrees = story.shortage && story.blamed == story.rank->rank;
    const struct fl_finding *teller = story.leak && wave->rises->climbing ? story.leak : NULL;
    if (agrees && (teller || story.shortage->place.frame == finding->place.frame))
        teller = story.shortage;
    write_headline(&finding->headline, &story);
    if (!teller)
        describe_growth(fl_add_detail(finding, "first"), &story, finding);
    if (!teller && finding->stack && !spike_has_line(&story, finding)) {
        struct fl_buffer *text = fl_add_detail(finding, "");
        fl_buffer_puts(text, "most of it from ");
        fl_name_place(text, &finding->place);
    }
    describe_others(fl_add_detail(finding, teller ? "first" : ""), wave);
    if (teller && wave->count > 1)
        fl_buffer_printf(&finding->details->text, "; it began at %s",
                         fl_duration(wave->rises->time).text);
    if (story.shortage && !agrees && story.blamed != FL_UNKNOWN)
        relate_to_shortage(fl_add_detail(finding, ""), &story);
    fl_summarize(finding);
    fl_buffer_puts(&finding->advice, advice_for(&story));
    add_evidence(finding, &story);
    return 0;
}
