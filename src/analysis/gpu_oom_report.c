/* The text and the evidence of a `gpu_oom` finding. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/gpu_leaks.h"
#include "analysis/gpu_ooms.h"
#include "base/array.h"
#include "base/order.h"

enum {
    RANGES_LISTED = 8,
    MESSAGE_COLUMNS = 200,
    NAME_COLUMNS = 60
};

static const char *outcome_of(const struct fl_gpu_oom *oom)
{
    return oom->fatal                      ? "ended_job"
           : oom->stalled                  ? "stalled"
           : oom->ended                    ? "ended_process"
           : fl_gpu_oom_lacks_outcome(oom) ? "unknown"
                                           : "caught";
}

size_t fl_gpu_oom_evidence(const struct fl_gpu_oom *oom, struct fl_attr items[FL_MAX_EVIDENCE])
{
    static const char *const sources[] = { "observer", "counter", "exception", "output" };
    const struct fl_card *card = &oom->card;
    bool measured = card->cached != FL_UNKNOWN && oom->said.requested != FL_UNKNOWN;
    const struct fl_attr evidence[] = {
        FL_TEXT("cause", fl_gpu_oom_cause_name(oom->cause)),
        FL_TEXT("outcome", outcome_of(oom)),
        fl_gpu_oom_lacks_outcome(oom) ? FL_NUMBER("caught", FL_UNKNOWN)
                                      : FL_FLAG("caught", !oom->ended && !oom->fatal),
        FL_TEXT("source", sources[oom->source]),
        FL_TIME("time_s", oom->time),
        FL_NUMBER("ooms", oom->count),
        FL_NUMBER("gpu", oom->gpu ? oom->gpu->index : FL_UNKNOWN),
        FL_TEXT("uuid", oom->gpu ? oom->gpu->uuid : NULL),
        FL_NUMBER("ordinal", oom->said.ordinal),
        FL_NUMBER("requested_bytes", oom->said.requested),
        FL_NUMBER("total_bytes", card->total),
        FL_NUMBER("allocated_bytes", card->allocated),
        FL_NUMBER("cached_bytes", card->cached),
        FL_NUMBER("outside_allocator_bytes", card->outside),
        FL_NUMBER("undivided_bytes", card->undivided),
        FL_NUMBER("job_processes_bytes", card->siblings),
        FL_NUMBER("other_processes_bytes", card->foreign),
        FL_NUMBER("other_pid", card->foreign_pid),
        FL_NUMBER("unattributed_bytes", card->unattributed),
        FL_NUMBER("free_bytes", card->free),
        FL_NUMBER("limit_bytes", oom->said.limit),
        FL_NUMBER("largest_free_bytes", oom->largest_free),
        FL_NUMBER("stray_contexts",
                  card->siblings == FL_UNKNOWN ? FL_UNKNOWN : (int64_t)card->stray_count),
        measured ? FL_FLAG("fragmentation", oom->cause == FL_OOM_FRAGMENTATION)
                 : FL_NUMBER("fragmentation", FL_UNKNOWN),
    };
    _Static_assert(FL_COUNT(evidence) <= FL_MAX_EVIDENCE, "the evidence must fit");
    memcpy(items, evidence, sizeof evidence);
    return FL_COUNT(evidence);
}

/* Appends "1-7, 9" for the ranks of the others that are alike, and returns their number. */
static size_t list_alike(struct fl_buffer *out, const struct fl_analysis *analysis,
                         const struct fl_gpu_oom *oom)
{
    int64_t *ranks = calloc(analysis->gpu_oom_count, sizeof *ranks);
    size_t alike = 0, count = 0;
    for (size_t i = 0; i < analysis->gpu_oom_count; i++) {
        const struct fl_gpu_oom *other = &analysis->gpu_ooms[i];
        if (other == oom || !fl_gpu_ooms_are_alike(oom, other))
            continue;
        alike++;
        if (ranks && other->process->rank >= 0 && other->process->rank != oom->process->rank)
            ranks[count++] = other->process->rank;
    }
    if (count)
        qsort(ranks, count, sizeof *ranks, fl_by_int64);
    for (size_t i = 0, ranges = 0; i < count && ranges <= RANGES_LISTED; i++, ranges++) {
        int64_t first = ranks[i];
        while (i + 1 < count && ranks[i + 1] - ranks[i] <= 1)
            i++;
        if (ranges == RANGES_LISTED)
            fl_buffer_puts(out, ", ...");
        else
            fl_buffer_printf(out, "%s%" PRId64, ranges ? ", " : "", first);
        if (ranges < RANGES_LISTED && ranks[i] > first)
            fl_buffer_printf(out, "-%" PRId64, ranks[i]);
    }
    free(ranks);
    return alike;
}

static void describe_request(struct fl_buffer *out, const struct fl_facts *facts,
                             const struct fl_gpu_oom *oom)
{
    fl_name_process(out, facts, oom->process);
    if (oom->said.requested == FL_UNKNOWN)
        fl_buffer_puts(out, " was refused memory");
    else
        fl_buffer_printf(out, " asked for %s", fl_size(oom->said.requested).text);
    if (oom->gpu) {
        fl_buffer_puts(out, " on ");
        fl_name_gpu(out, facts, oom->gpu);
    } else if (oom->said.ordinal != FL_UNKNOWN) {
        fl_buffer_printf(out, " on its device %" PRId64, oom->said.ordinal);
    }
    /* Another tool may have read the counter only once. */
    bool dated = oom->source != FL_OOM_COUNTED || !oom->process->node->imported_from;
    fl_buffer_printf(out, " %s %s", dated ? "at" : "by", fl_duration(oom->time).text);
    if (fl_gpu_oom_lacks_outcome(oom))
        fl_buffer_puts(out, "; the input does not show that it went on");
    else if (!oom->fatal)
        fl_buffer_puts(out, oom->stalled ? ", and the job hung after it"
                            : oom->ended ? ", and failed"
                                         : ", and the job caught the error");
    else if (oom->inferred && oom->process->exit_code > 0)
        fl_buffer_printf(out, ", and then exited with status %" PRId64, oom->process->exit_code);
    if (oom->spared && !oom->fatal)
        fl_buffer_puts(out, "; the job went on");
    if (oom->count > 1)
        fl_buffer_printf(out, " (the last of %" PRId64 " OOMs)", oom->count);
}

static void describe_where(struct fl_buffer *out, const struct fl_gpu_oom *oom)
{
    if (oom->place.frame) {
        fl_buffer_puts(out, "at ");
        fl_name_place(out, &oom->place);
    }
    if (oom->scope) {
        fl_buffer_puts(out, out->len ? ", in \"" : "in \"");
        fl_text_for_terminal(out, oom->scope, NAME_COLUMNS);
        fl_buffer_byte(out, '"');
    }
}

static void describe_card(struct fl_buffer *out, const struct fl_card *card)
{
    const struct {
        int64_t bytes;
        const char *words;
        bool shown_at_zero;
    } parts[] = {
        { card->allocated, "tensors", true },
        { card->cached, "cached", true },
        { card->outside, "outside the allocator", true },
        { card->undivided, "this process", true },
        { card->siblings, "the job's other processes", false },
        { card->foreign, "other processes", false },
        { card->unattributed, "unattributed", false },
        { card->free, "free", true },
    };
    if (card->total != FL_UNKNOWN)
        fl_buffer_printf(out, "of %s: ", fl_size(card->total).text);
    const char *separator = "";
    for (size_t i = 0; i < FL_COUNT(parts); i++) {
        /* Less is the rounding of the others. */
        if (parts[i].bytes == FL_UNKNOWN ||
            (!parts[i].shown_at_zero && parts[i].bytes <= fl_or(card->total, 0) / 2000))
            continue;
        fl_buffer_printf(out, "%s%s %s", separator, fl_size(parts[i].bytes).text, parts[i].words);
        separator = ", ";
    }
    if (card->unattributed == FL_UNKNOWN)
        fl_buffer_printf(out, "%sthe rest unknown", separator);
}

static int describe_largest(struct fl_buffer *out, const struct fl_facts *facts,
                            const struct fl_gpu_oom *oom)
{
    struct fl_gpu_line lines[FL_LARGEST_SHOWN];
    int count =
        fl_largest_gpu_lines(facts, oom->allocator, NULL,
                             (struct fl_stretch){ oom->time, oom->time }, lines, FL_LARGEST_SHOWN);
    for (int i = 0; i < count; i++) {
        fl_buffer_printf(out, "%s%s from ", i ? ", " : "", fl_size(lines[i].bytes).text);
        if (lines[i].place.frame)
            fl_name_place(out, &lines[i].place);
        else
            fl_buffer_puts(out, "no Python line (as in backward)");
    }
    for (size_t i = 0; !count && i < FL_LARGEST_SHOWN && oom->blocks[i].bytes; i++) {
        const struct fl_gpu_blocks *blocks = &oom->blocks[i];
        fl_buffer_puts(out, i ? ", " : "");
        if (blocks->count > 1)
            fl_buffer_printf(out, "%" PRId64 " x ", blocks->count);
        fl_buffer_puts(out, fl_size(blocks->bytes).text);
        if (blocks->tensor) {
            fl_buffer_puts(out, " (");
            fl_text_for_terminal(out, blocks->tensor, NAME_COLUMNS);
            fl_buffer_byte(out, ')');
        }
    }
    return count < 0 ? count : 0;
}

/* Adds a detail unless `text` is empty, and empties it. */
static void add_part(struct fl_finding *finding, const char *label, const char *introduction,
                     struct fl_buffer *text)
{
    if (text->len) {
        fl_buffer_puts(fl_add_detail(finding, label), text->data);
        if (introduction)
            fl_buffer_printf(&finding->summary, "%s%s", introduction, text->data);
    }
    fl_buffer_clear(text);
}

static void describe_sequel(struct fl_buffer *out, const struct fl_gpu_oom *oom)
{
    if (oom->raised_as) {
        fl_buffer_puts(out, "it became ");
        fl_text_for_terminal(out, oom->raised_as, NAME_COLUMNS);
        fl_buffer_puts(out, *oom->raised_with ? ": " : "");
        fl_text_for_terminal(out, oom->raised_with, NAME_COLUMNS);
    }
    if (oom->followers)
        fl_buffer_printf(out, "%s%zu other process%s failed after it", out->len ? "; " : "",
                         oom->followers, oom->followers == 1 ? "" : "es");
}

int fl_describe_gpu_oom(struct fl_analysis *analysis, struct fl_finding *finding,
                        const struct fl_gpu_oom *oom)
{
    struct fl_buffer text = { 0 }, ranks = { 0 };
    /* The verdict gives a line to what did no harm. */
    const char *unless_minor = finding->minor ? NULL : "; ";
    size_t alike = list_alike(&ranks, analysis, oom);
    describe_request(&text, &analysis->facts, oom);
    if (alike)
        fl_buffer_printf(&text, "; %zu more alike", alike);
    if (ranks.len)
        fl_buffer_printf(&text, " (rank%s %s)", alike > 1 ? "s" : "", ranks.data);
    add_part(finding, "gpu oom", "out of GPU memory: ", &text);
    describe_where(&text, oom);
    add_part(finding, "where", "; ", &text);
    if (oom->message && (oom->said.asker != FL_ASKER_PYTORCH || oom->said.requested == FL_UNKNOWN))
        fl_text_for_terminal(&text, oom->message, MESSAGE_COLUMNS);
    add_part(finding, "message", unless_minor, &text);
    if (oom->card.total != FL_UNKNOWN || oom->card.allocated != FL_UNKNOWN)
        describe_card(&text, &oom->card);
    add_part(finding, "card", unless_minor, &text);
    fl_describe_gpu_oom_cause(&text, oom);
    add_part(finding, "cause", unless_minor, &text);
    if (oom->leak && oom->leak->growth.stack)
        fl_describe_gpu_leak_line(&text, oom->leak);
    add_part(finding, "", unless_minor, &text);
    int result = describe_largest(&text, &analysis->facts, oom);
    const char *largest = text.len ? fl_analysis_keep(analysis, text.data) : NULL;
    add_part(finding, "largest", finding->minor ? NULL : "; the largest: ", &text);
    describe_sequel(&text, oom);
    add_part(finding, "then", unless_minor, &text);
    finding->evidence_count = fl_gpu_oom_evidence(oom, finding->evidence);
    fl_add_evidence(finding, FL_ATTRS(FL_TEXT("largest", largest), FL_TEXT("message", oom->message),
                                      FL_TEXT("raised_as", oom->raised_as),
                                      FL_NUMBER("alike", (int64_t)alike)));
    fl_buffer_free(&text);
    fl_buffer_free(&ranks);
    return result;
}
