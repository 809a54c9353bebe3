/* What filled the limit: a leak, copied pages, a spike, or simply all that the job needs. */
#include <string.h>

#include "analysis/heap.h"
#include "analysis/memory.h"
#include "analysis/whole_run.h"
#include "base/array.h"
#include "base/clock.h"

enum {
    LINES_LISTED = 3,
    LISTED_PARTS = 20, /* a line that is listed holds at least one part in so many of the limit */
};

static bool lasted_until_kill(const struct fl_kill *kill, const struct fl_process_usage *usage,
                              int64_t from, int64_t until)
{
    return usage->process->node == kill->node && from < kill->time &&
           until >= kill->time - FL_SECOND / 10;
}

static const struct fl_leak *leak_at_kill(const struct fl_memory_case *memory)
{
    const struct fl_leak *largest = NULL;
    for (const struct fl_leak *leak = memory->leaks; leak < memory->leaks + memory->leak_count;
         leak++)
        if (lasted_until_kill(memory->kill, leak->usage, leak->first,
                              fl_max(leak->last, leak->usage->anon.end)) &&
            (!largest || leak->final_total > largest->final_total))
            largest = leak;
    return largest;
}

static bool copied_more(const struct fl_memory_case *memory, const struct fl_leak *leak)
{
    const struct fl_copying *copying = &memory->copying;
    return copying->usage &&
           lasted_until_kill(memory->kill, copying->usage, copying->from,
                             copying->usage->anon.end) &&
           (!leak || copying->total > leak->final_total);
}

struct fl_growth fl_slow_growth(const struct fl_memory_case *memory)
{
    const struct fl_leak *leak = leak_at_kill(memory);
    const struct fl_copying *copying = &memory->copying;
    struct fl_growth growth = { .source = FL_GROWTH_PROCESS };
    if (copied_more(memory, leak)) {
        growth.process = copying->usage->process;
        growth.bytes = copying->bytes;
        growth.peers_bytes = copying->total - copying->bytes;
        growth.duration = copying->to - copying->from;
    } else if (leak) {
        growth.process = leak->usage->process;
        growth.bytes = leak->climb.gain;
        growth.duration = leak->climb.to - leak->climb.from;
        growth.peers_bytes = -growth.bytes;
        for (size_t i = 0; i < memory->leak_count; i++)
            if (memory->leaks[i].usage->process->node == memory->kill->node)
                growth.peers_bytes =
                    fl_saturated_sum(growth.peers_bytes, memory->leaks[i].final_total);
    }
    return growth;
}

static void name_grower(struct fl_buffer *out, const struct fl_memory_case *memory,
                        const struct fl_growth *growth)
{
    const struct fl_kill *kill = memory->kill;
    if (growth->source == FL_GROWTH_TMPFS)
        fl_buffer_puts(out, "files in memory (/dev/shm or another tmpfs)");
    else if (growth->source == FL_GROWTH_NEIGHBOURS)
        fl_buffer_puts(out, "processes outside this job, under the same limit,");
    else if (growth->process == kill->victim && kill->evidence != FL_KILL_RECORDER_DIED)
        fl_buffer_puts(out, "the victim itself");
    else
        fl_name_process(out, &memory->analysis->facts, growth->process);
}

static void describe_rise(struct fl_buffer *out, const struct fl_growth *growth)
{
    fl_buffer_printf(out, " grew %s in the last %s", fl_size(growth->bytes).text,
                     fl_duration(growth->duration).text);
    if (growth->process && growth->duration >= FL_SECOND) {
        fl_buffer_puts(out, " (");
        fl_describe_pace(out, (double)growth->bytes / fl_seconds(growth->duration));
        fl_buffer_byte(out, ')');
    }
    if (growth->peers)
        fl_buffer_printf(out, "; %zu more process%s grew alike", growth->peers,
                         growth->peers > 1 ? "es" : "");
}

static void blame_slow_growth(struct fl_memory_case *memory, struct fl_finding *finding,
                              struct fl_buffer *cause)
{
    const struct fl_leak *leak = leak_at_kill(memory);
    if (copied_more(memory, leak)) {
        memory->fatal_copying = true;
        fl_describe_copying(cause, &memory->copying);
        finding->place = memory->copying.place;
        finding->stack = memory->copying.stack;
        fl_buffer_puts(&finding->advice, fl_copying_advice);
        return;
    }
    memory->fatal_leak = leak;
    fl_describe_leak(cause, leak);
    if (leak->line || leak->stack)
        fl_describe_leak_line(fl_add_detail(finding, ""), leak);
    finding->place = leak->place;
    finding->stack = leak->stack;
    fl_buffer_puts(&finding->advice, fl_leak_advice(leak));
}

static void blame_spike(struct fl_finding *finding, struct fl_buffer *cause,
                        struct fl_finding *spike)
{
    spike->told = true;
    fl_buffer_puts(cause, ", in a spike");
    if (spike->stack) {
        struct fl_buffer *text = fl_add_detail(finding, "");
        fl_buffer_puts(text, "most of it from ");
        fl_name_place(text, &spike->place);
    }
    finding->place = spike->place;
    finding->stack = spike->stack;
    fl_buffer_puts(&finding->advice, fl_buffer_text(&spike->advice));
}

/* The finding's line is the grower's largest, which need not be the job's. An import, which a
 * user can seldom do without, yields to any other that is listed. */
static int list_largest_lines(const struct fl_memory_case *memory, struct fl_finding *finding,
                              const struct fl_process_facts *grower, int64_t limit)
{
    const struct fl_kill *kill = memory->kill;
    struct fl_heap heap;
    int result = fl_heap_between(&heap, &memory->analysis->facts, kill->node, kill->time,
                                 fl_max(kill->time, kill->victim ? kill->victim->end : 0) +
                                     kill->node->interval);
    size_t listed = 0;
    bool settled = finding->stack != NULL;
    for (const struct fl_heap_line *line = heap.lines; listed < heap.line_count; line++) {
        if (listed == LINES_LISTED || line->holding.bytes < limit / LISTED_PARTS)
            break;
        struct fl_buffer *text = fl_add_detail(finding, listed++ ? "" : "held");
        fl_buffer_printf(text, "an estimated %s from ", fl_size(line->holding.bytes).text);
        fl_name_place(text, &line->place);
        if (line->processes > 1)
            fl_buffer_printf(text, ", in %zu processes", line->processes);
        fl_describe_scope(text, line->site->scope);
        if (settled || (grower && line->process != grower && line->processes <= 1))
            continue;
        settled = line->site->stack && !fl_is_importing(line->site->stack, &line->place);
        if (settled || !finding->stack) {
            finding->place = line->place;
            finding->stack = line->site->stack;
        }
    }
    fl_heap_free(&heap);
    return result;
}

/* Whether a selection leaves out what may have filled the limit. */
static bool cause_is_elsewhere(const struct fl_run_info *run, const struct fl_growth *growth)
{
    if (!fl_is_selected(run) || growth->sustained)
        return false;
    if (growth->process && fl_whole_run_has(run, "spike", growth->process))
        return false;
    return run->selected.some_processes || fl_whole_run_has(run, "leak", NULL) ||
           fl_whole_run_has(run, "copy_on_write", NULL);
}

int fl_explain_cause(struct fl_memory_case *memory, struct fl_finding *finding,
                     const struct fl_growth *growth, int64_t limit)
{
    struct fl_buffer *cause = fl_add_detail(finding, "cause");
    if (cause_is_elsewhere(memory->analysis->facts.run, growth)) {
        fl_buffer_puts(cause, FL_CAUSE_NOT_SELECTED);
        fl_buffer_puts(&finding->advice, FL_READ_WHOLE_RUN);
        return 0;
    }
    if (growth->source == FL_GROWTH_UNKNOWN && finding->node->imported_from)
        fl_buffer_puts(cause, "the input does not show which of the job's processes grew");
    else if (growth->source == FL_GROWTH_UNKNOWN)
        fl_buffer_puts(cause, "no sample shows a process of the job growing before the kill");
    else
        name_grower(cause, memory, growth);
    if (growth->source != FL_GROWTH_UNKNOWN && !growth->sustained)
        describe_rise(cause, growth);
    if (growth->source == FL_GROWTH_NEIGHBOURS || growth->source == FL_GROWTH_TMPFS) {
        fl_buffer_puts(&finding->advice,
                       growth->source == FL_GROWTH_NEIGHBOURS
                           ? "Run the job under a limit of its own: it did not take this memory."
                           : "Files in a tmpfs count against the limit: remove them or write them "
                             "to a disk.");
        return 0;
    }
    struct fl_finding *spike = growth->process ? fl_report_spike(memory, limit) : NULL;
    if (growth->sustained) {
        blame_slow_growth(memory, finding, cause);
    } else if (spike) {
        blame_spike(finding, cause, spike);
    } else {
        fl_buffer_puts(&finding->advice,
                       "Request more memory, or lower the job's peak (smaller batches, fewer "
                       "workers).");
        return list_largest_lines(memory, finding, growth->process, limit);
    }
    return 0;
}
