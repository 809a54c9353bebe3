/* The finding "leak" for a GPU's memory. gpu_leak_search.c finds them. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "analysis/gpu_leaks.h"
#include "analysis/gpu_ooms.h"
#include "base/array.h"
#include "base/clock.h"

/* A forecast further ahead than this means nothing. */
#define FURTHEST_FORECAST_S (365.0 * 24 * 3600)
enum {
    MOST_LISTED = 4, /* more are folded into the largest */
    MOST_SCOPES = 64,
    FEWEST_PASSES = 4
};

/* What the passes of each scope retained while the leak grew. */
struct retention {
    const struct fl_facts *facts;
    const struct fl_gpu_leak *leak;
    struct retainer {
        const struct fl_total *total;
        double bytes;
        int64_t passes, first, last;
        int64_t measured; /* in a quick loop, only some passes are */
    } scopes[MOST_SCOPES];
    size_t count;
};

static void take_spans(void *context, const struct fl_spans *spans)
{
    struct retention *retention = context;
    const struct fl_climb *climb = &retention->leak->growth.climb;
    if (fl_facts_process(retention->facts, spans->track) != retention->leak->holder->process)
        return;
    size_t next = 0; /* of the spans' attributes */
    for (size_t i = 0; i < spans->count; i++) {
        const struct fl_span *span = &spans->items[i];
        int64_t bytes = next < spans->attrs_count && spans->attrs[next].span == i
                            ? fl_attrs_number(spans->attrs[next++].attrs, "gpu_retained")
                            : FL_UNKNOWN;
        if (span->flags & FL_SPAN_REPEATED || span->begin < climb->from ||
            span->begin > climb->to - span->duration)
            continue;
        for (struct retainer *at = retention->scopes; at < retention->scopes + retention->count;
             at++) {
            if (strcmp(at->total->scope.name, spans->scopes[span->scope].name) != 0)
                continue;
            at->first = at->passes++ ? at->first : span->begin;
            at->last = span->begin;
            at->measured += bytes != FL_UNKNOWN;
            at->bytes += (double)fl_or(bytes, 0);
        }
    }
}

/* The shortest of the scopes that retained at the leak's pace, as that is the innermost. A forward
 * pass that retains far more only hands its activations to the backward pass. */
static int find_scope(const struct fl_analysis *analysis, struct fl_gpu_leak *leak)
{
    struct retention retention = { .facts = &analysis->facts, .leak = leak };
    const struct fl_totals *totals = &analysis->scopes.totals;
    for (size_t i = 0; i < totals->count && retention.count < MOST_SCOPES; i++)
        if (totals->items[i]->rank == leak->holder->process->rank &&
            totals->items[i]->count >= FEWEST_PASSES && totals->items[i]->gpu_retained > 0)
            retention.scopes[retention.count++].total = totals->items[i];
    struct fl_visitor visitor = { .spans = take_spans,
                                  .context = &retention,
                                  .stream = leak->holder->process->node->stream };
    int result = retention.count ? fl_reader_scan(analysis->facts.reader, &visitor) : 0;
    const struct fl_total *best = NULL;
    for (const struct retainer *at = retention.scopes; at < retention.scopes + retention.count;
         at++) {
        if (at->measured < 2 || at->last <= at->first)
            continue;
        double pace = at->bytes / (double)at->measured * (double)(at->passes - 1) /
                      fl_seconds(at->last - at->first) / fl_climb_per_second(&leak->growth.climb);
        if (pace >= 0.5 && pace <= 2 && (!best || at->total->total < best->total))
            best = at->total;
    }
    leak->growth.scope = best ? &best->scope : NULL;
    return result;
}

static int find_line(const struct fl_facts *facts, struct fl_gpu_leak *leak)
{
    const struct fl_climb *climb = &leak->growth.climb;
    int64_t quarter = fl_climb_length(climb) / 4;
    /* The floors leave out tensors in flight. A history that was read seldom has only its ends. */
    const struct fl_stretch tries[][2] = {
        { { climb->from, climb->from + quarter }, { climb->to - quarter, climb->to } },
        { { climb->from, climb->from }, { climb->to, climb->to } },
        { { climb->from, climb->from }, { INT64_MAX, INT64_MAX } },
    };
    for (size_t i = 0; i < FL_COUNT(tries); i++) {
        struct fl_gpu_line line;
        int count = fl_largest_gpu_lines(facts, leak->holder->allocator, &tries[i][0], tries[i][1],
                                         &line, 1);
        if (count < 0)
            return count;
        if (!count || line.bytes < climb->gain / 8)
            continue;
        leak->growth.place = line.place;
        leak->growth.stack = line.site->stack;
        leak->growth.scope = line.site->scope;
        leak->line_share = fmin((double)line.bytes / (double)climb->gain * (i ? 1 : 4.0 / 3), 1);
        break;
    }
    return 0;
}

int fl_examine_gpu_leak(const struct fl_analysis *analysis, struct fl_gpu_leak *leak)
{
    if (leak->examined || (leak->source != FL_LEAK_TENSORS && leak->source != FL_LEAK_DEVICE))
        return 0;
    leak->examined = true;
    int result = leak->source == FL_LEAK_TENSORS ? find_line(&analysis->facts, leak) : 0;
    return result || leak->growth.scope ? result : find_scope(analysis, leak);
}

void fl_describe_gpu_leak(struct fl_buffer *out, const struct fl_gpu_leak *leak)
{
    static const char *const subjects[] = { "tensors", "memory outside the allocator",
                                            "its GPU memory", "the memory of all its programs" };
    fl_buffer_puts(out, subjects[leak->source]);
    fl_describe_leak(out, &leak->growth);
}

void fl_describe_gpu_leak_line(struct fl_buffer *out, const struct fl_gpu_leak *leak)
{
    fl_buffer_printf(out, "%s of that was allocated at ",
                     leak->line_share >= 0.6 ? "most" : "the largest part");
    fl_name_place(out, &leak->growth.place);
}

void fl_advise_on_gpu_leak(struct fl_buffer *out, const struct fl_gpu_leak *leak)
{
    const char *scope = leak->growth.scope ? leak->growth.scope->name : "";
    const struct fl_track *allocator = leak->holder->allocator;
    bool in_pytorch = !allocator || fl_asker_of(allocator) == FL_ASKER_PYTORCH;
    if (leak->source == FL_LEAK_OUTSIDE)
        fl_buffer_printf(out,
                         "It is not in %s tensors. Look for an extension or a library that "
                         "does not free what it takes with cudaMalloc, and for streams, graphs, "
                         "plans or process groups that are made in a loop.",
                         in_pytorch ? "PyTorch's" : "the framework's");
    else if (leak->source == FL_LEAK_DEVICE)
        fl_buffer_puts(out,
                       "The input has only the GPU's total, so it may be another program's, or a "
                       "framework's growing cache. Run the job under `floodline run` to tell.");
    else if (leak->source == FL_LEAK_PROCESS)
        fl_buffer_puts(out,
                       "Find the device memory that is taken in a loop and never freed. Only "
                       "the driver's total is known, so it may be a framework's growing cache.");
    else if (!in_pytorch)
        fl_buffer_puts(out,
                       "Something keeps arrays from step to step, such as a list of results or "
                       "a cache of compiled functions. Bound it, or copy the results to the host.");
    else if (leak->untrained)
        fl_buffer_puts(out,
                       "An evaluation keeps what each pass makes. Run it under torch.no_grad(), "
                       "and store loss.item() or output.cpu().");
    else if (strcmp(scope, "backward") == 0)
        fl_buffer_puts(out, "Something keeps what the backward pass makes: look at gradient hooks, "
                            "and at create_graph=True and retain_graph=True.");
    else if (strcmp(scope, "data") == 0)
        fl_buffer_puts(out, "Batches are kept on the GPU: bound the cache, or keep it on the CPU.");
    else
        fl_buffer_puts(out,
                       "Something keeps tensors from step to step, usually a loss or an output "
                       "in a list or a sum, with its whole graph. Store loss.item() or "
                       "tensor.detach().cpu(), and evaluate under torch.no_grad().");
    if (leak->source == FL_LEAK_TENSORS &&
        fl_would_gain_history(leak->holder->process, leak->holder->allocator))
        fl_buffer_puts(out, " `run --native-history` names the line.");
}

static void report(struct fl_analysis *analysis, const struct fl_gpu_leak *leak, size_t alike,
                   int64_t total, bool told)
{
    struct fl_finding *finding = fl_add_finding(analysis, "leak",
                                                leak->convincing                 ? FL_HIGH
                                                : leak->source == FL_LEAK_DEVICE ? FL_LOW
                                                                                 : FL_MEDIUM);
    if (!finding)
        return;
    const struct fl_leak *growth = &leak->growth;
    const struct fl_gpu *gpu = leak->holder->gpu;
    double pace = fl_climb_per_second(&growth->climb), seconds = (double)leak->room / pace;
    int64_t left = leak->room == FL_UNKNOWN || seconds > FURTHEST_FORECAST_S
                       ? FL_UNKNOWN
                       : (int64_t)(seconds * (double)FL_SECOND);
    finding->process = leak->holder->process;
    finding->node = finding->process->node;
    finding->place = growth->place;
    finding->stack = growth->stack;
    finding->scope = growth->scope ? growth->scope->name : NULL;
    finding->bytes = leak->kept;
    finding->bytes_per_s = llround(pace);
    finding->told = told;
    fl_buffer_printf(&finding->headline, "%sa leak of GPU memory",
                     leak->convincing ? "" : "likely ");
    struct fl_buffer *text = fl_add_detail(finding, "leak");
    fl_name_process(text, &analysis->facts, finding->process);
    fl_buffer_puts(text, " on ");
    fl_name_gpu(text, &analysis->facts, gpu);
    fl_buffer_puts(text, ": ");
    fl_describe_gpu_leak(text, leak);
    if (growth->stack)
        fl_describe_gpu_leak_line(fl_add_detail(finding, ""), leak);
    if (alike)
        fl_buffer_printf(fl_add_detail(finding, ""), "%zu more grew on their GPUs, %s in all",
                         alike, fl_size(total).text);
    if (left != FL_UNKNOWN)
        fl_buffer_printf(fl_add_detail(finding, ""), "at this pace, %s more would fill the GPU",
                         fl_duration(left).text);
    fl_summarize(finding);
    fl_advise_on_gpu_leak(&finding->advice, leak);
    static const char *const sources[] = { "allocator", "outside_allocator", "driver", "device" };
    fl_add_evidence(finding,
                    FL_ATTRS(FL_TEXT("source", sources[leak->source]), FL_NUMBER("gpu", gpu->index),
                             FL_TEXT("uuid", gpu->uuid), FL_TIME("since_s", growth->climb.from),
                             FL_TIME("growth_s", fl_climb_length(&growth->climb)),
                             FL_NUMBER("bytes_per_step", growth->per_step),
                             FL_TEXT("step_scope", growth->step), FL_TIME("time_to_limit_s", left),
                             FL_FLAG("freed_at_exit", growth->climb.released),
                             FL_NUMBER("alike", (int64_t)alike), FL_NUMBER("total_bytes", total)));
}

int fl_report_gpu_leaks(struct fl_analysis *analysis, struct fl_gpu_leaks *leaks,
                        const struct fl_gpu_leak *told)
{
    bool folds = leaks->count > MOST_LISTED;
    for (struct fl_gpu_leak *leak = leaks->items; leak < leaks->items + leaks->count; leak++) {
        if (leak->dismissed)
            continue;
        int64_t total = leak->kept;
        size_t alike = 0;
        for (struct fl_gpu_leak *other = leak + 1; folds && other < leaks->items + leaks->count;
             other++) {
            if (other->dismissed || other->source != leak->source)
                continue;
            other->dismissed = true;
            total = fl_saturated_sum(total, other->kept);
            alike++;
        }
        int result = fl_examine_gpu_leak(analysis, leak);
        if (result)
            return result;
        report(analysis, leak, alike, total, told && told->source == leak->source);
    }
    return 0;
}
