/* The finding "gap": one for each class, about the rank where it is largest. */
#include "analysis/gaps.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "analysis/memory.h"

enum {
    TELLING_PARTS = 10 /* what takes less than one part in so many of the GPU is minor */
};

const char *const fl_gap_class_names[FL_GAP_CLASSES] = { "transient_spike", "persistent_drift",
                                                         "fragmentation_like" };

struct fl_gap *fl_add_gap(struct fl_gaps *gaps, const struct fl_gap_subject *subject,
                          enum fl_gap_class class, int64_t time, struct fl_attrs evidence)
{
    struct fl_gap *gap = &gaps->items[gaps->count++];
    *gap = (struct fl_gap){ .subject = subject,
                            .class = class,
                            .bytes_per_s = FL_UNKNOWN,
                            .evidence_count = evidence.count,
                            .at = { .process = subject->holder->process, .time = time } };
    memcpy(gap->evidence, evidence.items, evidence.count * sizeof *evidence.items);
    return gap;
}

void fl_describe_gap(struct fl_buffer *out, const struct fl_gap *gap)
{
    if (gap->class == FL_GAP_DRIFT) {
        fl_buffer_printf(out, "memory outside the allocator grew by %s in %s",
                         fl_size(gap->bytes).text, fl_duration(gap->duration).text);
    } else if (gap->class == FL_GAP_FRAGMENTATION) {
        fl_buffer_printf(out, "the allocator kept %s on average that no tensor used",
                         fl_size(gap->bytes).text);
    } else {
        fl_buffer_printf(out, "memory outside the allocator rose by %s for a moment at %s",
                         fl_size(gap->bytes).text, fl_duration(gap->at.time).text);
        if (gap->at.phase.path) {
            fl_buffer_puts(out, ", in ");
            fl_buffer_puts(out, gap->at.phase.path);
        }
        if (gap->collective)
            fl_buffer_puts(out, ", during a collective");
        if (gap->episodes > 1)
            fl_buffer_printf(out, ", one of %" PRId64 " such spikes", gap->episodes);
    }
}

const char *const *fl_gap_remedies(const struct fl_gap *gap)
{
    static const char *const of_collectives[] = {
        "Leave that much of the GPU free, or cap the allocator with "
        "torch.cuda.set_per_process_memory_fraction(): NCCL cannot take from its cache.",
        "Fewer process groups, or a lower NCCL_BUFFSIZE or NCCL_MAX_NCHANNELS, need less.", NULL
    };
    static const char *const by_class[FL_GAP_CLASSES][3] = {
        [FL_GAP_SPIKE] = { "A library or an extension takes a workspace of its own there. Leave "
                           "that much of the GPU free, as it cannot take from the allocator's "
                           "cache.",
                           "`floodline run --kernels` lists the driver's allocations by scope." },
        [FL_GAP_DRIFT] = { "It is not in tensors. Look for an extension or a library that does not "
                           "free what it takes with cudaMalloc.",
                           "Make streams, graphs, plans and process groups once, outside the "
                           "loop." },
        [FL_GAP_FRAGMENTATION] = { "Tensors never needed that much at once, so their sizes "
                                   "probably vary. Pad batches to a few sizes.",
                                   "In PyTorch, set "
                                   "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True." },
    };
    return gap->collective ? of_collectives : by_class[gap->class];
}

static bool is_minor(const struct fl_gap *gap)
{
    const struct fl_gap_subject *subject = gap->subject;
    int64_t part = fl_max(subject->total, 0) / TELLING_PARTS;
    if (gap->class == FL_GAP_DRIFT)
        return false;
    /* Collectives need their buffers: that matters only on a GPU that is nearly full. */
    return gap->collective ? subject->holder->gpu->peak_used < subject->total - part
                           : gap->bytes < part;
}

static bool is_leak_outside(const struct fl_finding *finding)
{
    struct fl_attrs evidence = { finding->evidence, finding->evidence_count };
    return strcmp(finding->kind, "leak") == 0 &&
           strcmp(fl_attrs_text(evidence, "source", ""), "outside_allocator") == 0;
}

/* The same growth gets one size: the leak's, which is measured and not fitted. */
static void agree_with_leak(struct fl_gaps *gaps, const struct fl_finding *leak)
{
    struct fl_attrs evidence = { leak->evidence, leak->evidence_count };
    for (struct fl_gap *gap = gaps->items; gap < gaps->items + gaps->count; gap++) {
        if (gap->class != FL_GAP_DRIFT || gap->at.process != leak->process ||
            gap->subject->holder->gpu->index != fl_attrs_number(evidence, "gpu"))
            continue;
        gap->bytes = leak->bytes;
        gap->bytes_per_s = leak->bytes_per_s;
        gap->duration = fl_or(fl_attrs_number(evidence, "growth_s"), gap->duration);
    }
}

/* A leak, or the cause of an OOM, may have said it with more to show. */
static bool is_told(const struct fl_analysis *analysis, const struct fl_gap *gap)
{
    for (size_t i = 0; i < analysis->finding_count; i++) {
        const struct fl_finding *other = &analysis->findings[i];
        struct fl_attrs evidence = { other->evidence, other->evidence_count };
        bool same = other->process == gap->at.process || fl_attrs_number(evidence, "alike") > 0;
        if (same && gap->class == FL_GAP_DRIFT && is_leak_outside(other))
            return true;
        if (same && gap->class == FL_GAP_FRAGMENTATION && strcmp(other->kind, "gpu_oom") == 0 &&
            !other->minor)
            return true;
    }
    return false;
}

static void report(struct fl_analysis *analysis, const struct fl_gap *gap, int64_t alike)
{
    static const char *const headlines[FL_GAP_CLASSES] = {
        "a spike of GPU memory outside the allocator", "growth of GPU memory outside the allocator",
        "GPU memory that is reserved and unused"
    };
    bool told = is_told(analysis, gap);
    struct fl_finding *finding = fl_add_finding(
        analysis, "gap", gap->confidence >= 0.8 || gap->collective ? FL_HIGH : FL_MEDIUM);
    if (!finding)
        return;
    finding->process = gap->at.process;
    finding->node = finding->process->node;
    finding->scope = gap->class == FL_GAP_SPIKE ? gap->at.phase.name : NULL;
    finding->bytes = gap->bytes;
    finding->bytes_per_s = gap->bytes_per_s;
    finding->told = told;
    finding->minor = told || is_minor(gap);
    fl_buffer_puts(&finding->headline, headlines[gap->class]);
    struct fl_buffer *text = fl_add_detail(finding, "gap");
    fl_name_process(text, &analysis->facts, finding->process);
    fl_buffer_puts(text, " on ");
    fl_name_gpu(text, &analysis->facts, gap->subject->holder->gpu);
    fl_buffer_puts(text, ": ");
    fl_describe_gap(text, gap);
    if (alike)
        fl_buffer_printf(fl_add_detail(finding, ""), "%" PRId64 " more had the like on their GPUs",
                         alike);
    fl_summarize(finding);
    for (const char *const *remedy = fl_gap_remedies(gap); *remedy; remedy++)
        fl_buffer_printf(&finding->advice, "%s%s", finding->advice.len ? " " : "", *remedy);
    fl_add_evidence(finding,
                    FL_ATTRS(FL_TEXT("classification", fl_gap_class_names[gap->class]),
                             FL_TIME("time_s", gap->at.time),
                             FL_FLAG("collective", gap->collective), FL_NUMBER("alike", alike)));
    fl_add_gpu_evidence(finding, gap->subject->holder->gpu);
    fl_add_evidence(finding, (struct fl_attrs){ gap->evidence, gap->evidence_count });
}

static void report_class(struct fl_analysis *analysis, const struct fl_gaps *gaps,
                         enum fl_gap_class class)
{
    const struct fl_gap *largest = NULL;
    int64_t count = 0;
    for (const struct fl_gap *gap = gaps->items; gap < gaps->items + gaps->count; gap++) {
        if (gap->class != class || gap->routine)
            continue;
        largest = !count++ || gap->bytes > largest->bytes ? gap : largest;
    }
    if (largest)
        report(analysis, largest, count - 1);
}

static int by_severity(const void *left, const void *right)
{
    const struct fl_gap *a = left, *b = right;
    if (a->critical != b->critical)
        return a->critical ? -1 : 1;
    double x = fl_rounded(a->confidence, 3), y = fl_rounded(b->confidence, 3);
    if (x != y)
        return x > y ? -1 : 1;
    if (a->at.process->rank != b->at.process->rank)
        return a->at.process->rank < b->at.process->rank ? -1 : 1;
    return a->subject != b->subject ? (a->subject < b->subject ? -1 : 1)
                                    : (int)a->class - (int)b->class;
}

int fl_find_gaps(struct fl_analysis *analysis)
{
    if (!analysis->facts.gpus.holder_count)
        return 0;
    struct fl_gaps *gaps = fl_analysis_allocate(analysis, sizeof *gaps);
    if (!gaps)
        return -ENOMEM;
    *gaps = (struct fl_gaps){ 0 };
    int result = fl_read_gaps(analysis, gaps);
    if (result || !gaps->subject_count || (result = fl_attribute_to_collectives(analysis, gaps)))
        return result;
    qsort(gaps->items, gaps->count, sizeof *gaps->items, by_severity);
    analysis->gaps = gaps;
    for (size_t i = 0; i < analysis->finding_count; i++)
        if (is_leak_outside(&analysis->findings[i]))
            agree_with_leak(gaps, &analysis->findings[i]);
    report_class(analysis, gaps, FL_GAP_DRIFT);
    report_class(analysis, gaps, FL_GAP_SPIKE);
    report_class(analysis, gaps, FL_GAP_FRAGMENTATION);
    return 0;
}
