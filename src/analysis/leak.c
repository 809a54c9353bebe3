/* The finding "leak". leak_search.c finds them. */
#include <math.h>
#include <string.h>

#include "analysis/heap.h"
#include "analysis/memory.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"

#define MAY_BE_FREE "It is not known how much of this is free, and only kept by the allocator. "

/* A forecast further ahead than this means nothing. */
#define FURTHEST_FORECAST_S (365.0 * 24 * 3600)
#define CONVINCING_DURATION (2 * FL_SECOND)
enum {
    CONVINCING_STEPS = 8,
    NAME_COLUMNS = 60
};

static bool passes_through(const struct fl_leak *leak, const char *name)
{
    for (const struct fl_stack *at = leak->stack; at && at->frame != leak->place.frame;
         at = at->caller) {
        const struct fl_frame *frame = at->frame;
        if (strstr(frame->module           ? frame->module->path
                   : frame->location_count ? frame->locations[0].file
                                           : "",
                   name))
            return true;
    }
    return false;
}

static const char *python_advice(const struct fl_leak *leak)
{
    bool in_phase = leak->scope && fl_is_phase(leak->scope);
    if (in_phase && strcmp(leak->scope->name, "data") == 0)
        return "The Dataset keeps what this line makes, and each worker has a copy of its own. "
               "Bound the cache (functools.lru_cache with a maxsize) or remove it.";
    if (passes_through(leak, "torch"))
        return in_phase && strcmp(leak->scope->name, "forward") == 0
                   ? "Something keeps this pass's tensors, usually a loss or an output that holds "
                     "its whole graph. Store loss.item() or tensor.detach(), and evaluate under "
                     "torch.no_grad()."
                   : "Find what keeps the tensors that this line makes, and bound or clear it. A "
                     "tensor that is stored or summed keeps its whole graph: use .item() or "
                     ".detach().";
    if (passes_through(leak, "numpy"))
        return "Find what keeps the arrays that this line makes, and bound or clear it. A slice "
               "keeps its whole array: store slice.copy().";
    return "Find the list, dict or cache that keeps what this line makes. Clear it, or bound it "
           "(collections.deque with a maxlen, functools.lru_cache with a maxsize).";
}

static bool is_attached(const struct fl_node *node)
{
    return node->job && strcmp(fl_attrs_text(node->job->attrs, "mode", ""), "attach") == 0;
}

const char *fl_leak_advice(const struct fl_leak *leak)
{
    if (!leak->line && leak->usage->process->node->imported_from)
        return "Find what it keeps: while it grows like this, more memory only delays the end. "
               "Run the job under `floodline run` to have the line named.";
    if (!leak->line && leak->usage->live.count)
        return "It is not in the heap that floodline samples. Look for threads that are never "
               "joined, a library with an allocator of its own, or a driver's memory.";
    if (!leak->line && fl_is_remote(leak->usage->process->node))
        return "Find what it keeps: while it grows like this, more memory only delays the "
               "end. " MAY_BE_FREE "To have the line named on other nodes too, put `\"$(command -v "
               "floodline)\" inject` "
               "between the launcher and the program: the nodes need its full path.";
    if (!leak->line && is_attached(leak->usage->process->node))
        return "Find what it keeps: while it grows like this, more memory only delays the "
               "end. " MAY_BE_FREE "`attach` and floodline.start() do not sample the heap: start "
               "the job, or Jupyter, under `floodline run` to have the line named.";
    if (!leak->line)
        return "Find what it keeps: while it grows like this, more memory only delays the "
               "end. " MAY_BE_FREE
               "`floodline run` without --outside or --no-heap names the line, in a program that "
               "is linked dynamically.";
    if (leak->place.frame && !leak->place.frame->module)
        return python_advice(leak);
    if (leak->place.frame && !leak->place.is_users)
        return "None of your own code is in this stack. Give that program less work at a time, run "
               "fewer at once (as with make -j), or request more memory. If it never levels off, "
               "tell its authors.";
    if (leak->line->reserved_at <= leak->climb.from)
        return "This block was reserved at once, and takes memory as it is filled. Reuse its "
               "pages, or request enough for all of it.";
    if (leak->site->kind == FL_HEAP_MMAP)
        return "Call munmap on these mappings, with their whole length, or reuse one.";
    if (leak->climb.released)
        return "It is freed only at the end, so a leak checker would pass it. Free each block once "
               "it has been used, or bound the container that holds them.";
    return "Free or delete what this line allocates once it has been used, on every path, or bound "
           "the container that holds it.";
}

void fl_describe_leak(struct fl_buffer *out, const struct fl_leak *leak)
{
    bool by_step = leak->per_step != FL_UNKNOWN;
    fl_buffer_puts(out, " grew ");
    if (by_step && leak->step) {
        fl_buffer_printf(out, "%s per \"", fl_size(leak->per_step).text);
        fl_text_for_terminal(out, leak->step, NAME_COLUMNS);
        fl_buffer_puts(out, "\" (");
    } else if (by_step) {
        fl_buffer_printf(out, "%s per step (", fl_size(leak->per_step).text);
    }
    fl_describe_pace(out, fl_climb_per_second(&leak->climb));
    fl_buffer_printf(out, "%s for %s", by_step ? ")" : "",
                     fl_duration(leak->climb.to - leak->climb.from).text);
    if (!leak->line)
        fl_buffer_printf(out, ", by %s", fl_size(leak->climb.gain).text);
    fl_describe_scope(out, leak->scope);
    if (leak->processes > 1)
        fl_buffer_printf(out, "; %zu more process%s grew alike, %s in all", leak->processes - 1,
                         leak->processes > 2 ? "es" : "", fl_size(leak->total).text);
}

void fl_describe_leak_line(struct fl_buffer *out, const struct fl_leak *leak)
{
    const struct fl_climb *climb = &leak->climb;
    if (leak->line)
        fl_buffer_printf(out, "an estimated %s %s from ", fl_size(climb->base + climb->gain).text,
                         climb->released ? "held until the end" : "still held");
    else if (leak->stack)
        fl_buffer_puts(out, "stack samples suggest ");
    else
        return;
    fl_name_place(out, &leak->place);
    if (leak->line && climb->base > climb->gain)
        fl_buffer_printf(out, ", %s of it from this growth", fl_size(climb->gain).text);
}

/* Workers that are replaced give their memory back, so their growth does not add up. */
static int64_t time_to_limit(const struct fl_memory_case *memory, const struct fl_node *node)
{
    double pace = 0;
    for (const struct fl_leak *leak = memory->leaks; leak < memory->leaks + memory->leak_count;
         leak++)
        if (leak->usage->process->node == node && leak->final_total > leak->total / 2)
            pace += leak->final_per_s;
    int64_t limit = fl_or(node->limit, node->host_total);
    if (memory->kill || limit == FL_UNKNOWN || node->peak == FL_UNKNOWN || pace <= 0)
        return FL_UNKNOWN;
    double seconds = fmax((double)limit - (double)node->peak, 0) / pace;
    return seconds > FURTHEST_FORECAST_S ? FL_UNKNOWN : (int64_t)(seconds * (double)FL_SECOND);
}

static enum fl_confidence confidence_in(const struct fl_leak *leak)
{
    const struct fl_climb *climb = &leak->climb;
    if (!leak->line)
        return leak->usage->live.count || leak->stack ? FL_LOW : FL_MEDIUM;
    int64_t least = fl_shape_low(&leak->usage->anon, climb->from, climb->to);
    bool process_grew = fl_shape_at(&leak->usage->anon, climb->to) - least >= climb->gain / 2;
    return process_grew && climb->steps >= CONVINCING_STEPS &&
                   climb->to - climb->from >= CONVINCING_DURATION
               ? FL_HIGH
               : FL_MEDIUM;
}

static void report(const struct fl_memory_case *memory, const struct fl_leak *leak)
{
    struct fl_finding *finding = fl_add_finding(memory->analysis, "leak", confidence_in(leak));
    if (!finding)
        return;
    const struct fl_node *node = finding->node = leak->usage->process->node;
    finding->process = leak->usage->process;
    finding->place = leak->place;
    finding->stack = leak->stack;
    finding->scope = leak->scope ? leak->scope->name : NULL;
    finding->bytes = leak->bytes;
    finding->bytes_per_s = llround(fl_climb_per_second(&leak->climb));
    finding->told = leak == memory->fatal_leak;
    fl_buffer_puts(&finding->headline,
                   finding->confidence == FL_HIGH ? "a memory leak" : "likely a memory leak");
    struct fl_buffer *text = fl_add_detail(finding, "leak");
    fl_name_process(text, &memory->analysis->facts, finding->process);
    fl_describe_leak(text, leak);
    if (leak->line || leak->stack)
        fl_describe_leak_line(fl_add_detail(finding, ""), leak);
    int64_t left = time_to_limit(memory, node);
    if (left != FL_UNKNOWN && leak == memory->leaks)
        fl_buffer_printf(fl_add_detail(finding, ""), "at this pace, %s more would fill %s %s%s",
                         fl_duration(left).text, node->limit == FL_UNKNOWN ? "the host's" : "the",
                         fl_size(fl_or(node->limit, node->host_total)).text,
                         node->limit == FL_UNKNOWN ? "" : " limit");
    fl_summarize(finding);
    fl_buffer_puts(&finding->advice, fl_leak_advice(leak));
    fl_add_evidence(
        finding,
        FL_ATTRS(FL_TEXT("source", leak->line ? "heap" : "series"),
                 FL_FLAG("estimated", leak->line != NULL),
                 FL_TEXT("allocator", leak->site ? fl_heap_kind_name(leak->site->kind) : NULL),
                 FL_TIME("since_s", leak->climb.from),
                 FL_TIME("growth_s", leak->climb.to - leak->climb.from),
                 FL_NUMBER("bytes_per_step", leak->per_step), FL_TEXT("step_scope", leak->step),
                 FL_TIME("time_to_limit_s", left), FL_FLAG("freed_at_exit", leak->climb.released),
                 FL_NUMBER("alike", (int64_t)leak->processes - 1),
                 FL_NUMBER("total_bytes", leak->total_bytes)));
}

void fl_report_leaks(const struct fl_memory_case *memory)
{
    for (size_t i = 0; i < memory->leak_count; i++)
        report(memory, &memory->leaks[i]);
}
