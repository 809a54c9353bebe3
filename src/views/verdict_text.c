/* The verdict for people: brief at the end of a run, in full from `analyze`. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "symbols/authors.h"
#include "views/cross_rank_forms.h"
#include "views/input_forms.h"
#include "views/kernel_forms.h"
#include "views/selection_forms.h"
#include "views/stack_forms.h"
#include "views/time_forms.h"
#include "views/verdict_forms.h"

enum {
    LINE_COLUMNS = 1000,
    COMMAND_COLUMNS = 200,
    OUTPUT_COLUMNS = 160,
    OUTPUT_LINES = 10,
    STACK_LINES = 12,
    FINDINGS_OF_A_KIND = 4,
};

void fl_verdict_line(struct fl_buffer *out, const char *label, const char *format, ...)
{
    char text[2 * LINE_COLUMNS];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fl_buffer_printf(out, "  %-9s", label);
    fl_text_for_terminal(out, text, LINE_COLUMNS);
    fl_buffer_byte(out, '\n');
}

/* As opposed to a status that was missed, or was a failure. */
static bool lacks_status(const struct fl_analysis *analysis)
{
    return analysis->status == FL_EXITED && analysis->exit_code == FL_UNKNOWN &&
           analysis->node->imported_from;
}

void fl_headline(const struct fl_analysis *analysis, struct fl_buffer *out)
{
    struct fl_label duration = fl_duration(analysis->duration);
    if (analysis->status == FL_OOM_KILLED)
        fl_buffer_printf(out, "killed by the kernel after %s", duration.text);
    else if (analysis->status == FL_SIGNALED)
        fl_buffer_printf(out, "ended by %s after %s", fl_signal_name((int)analysis->signal).text,
                         duration.text);
    else if (analysis->status == FL_RUNNING && analysis->node && analysis->node->jobless)
        fl_buffer_printf(out, "watched for %s, with no job", duration.text);
    else if (analysis->status == FL_RUNNING && analysis->facts.run->selected.to != FL_UNKNOWN)
        fl_buffer_printf(out, "still running at %s, where the selection ends", duration.text);
    else if (analysis->status == FL_RUNNING && analysis->node && !analysis->node->imported_from &&
             analysis->node->stream->state == FL_STREAM_FINISHED)
        fl_buffer_printf(out, "still running when the recording was stopped, after %s",
                         duration.text);
    else if (analysis->status == FL_RUNNING)
        fl_buffer_printf(out, "still running after %s of recording", duration.text);
    else if (analysis->status == FL_INCOMPLETE && analysis->duration == FL_UNKNOWN)
        fl_buffer_puts(out, "nothing of this run can be read");
    else if (analysis->status == FL_INCOMPLETE)
        fl_buffer_printf(out, "the recording stops after %s, without the job's end", duration.text);
    else if (lacks_status(analysis) && analysis->facts.run->provenance.input_count > 1)
        fl_buffer_printf(out, "the inputs cover %s, with no exit status", duration.text);
    else if (lacks_status(analysis))
        fl_buffer_printf(out, "%s recorded %s, with no exit status", analysis->node->imported_from,
                         duration.text);
    else if (analysis->exit_code == FL_UNKNOWN)
        fl_buffer_printf(out, "ended after %s, with a status that only its parent saw",
                         duration.text);
    else
        fl_buffer_printf(out, "exited with status %" PRId64 " after %s", analysis->exit_code,
                         duration.text);
    if (analysis->finding_count && analysis->findings[0].headline.len) {
        bool failed =
            analysis->exit_code != 0 && analysis->status != FL_RUNNING && !lacks_status(analysis);
        fl_buffer_puts(out,
                       failed && !fl_explains_ending(analysis->findings) ? "; also found: " : ": ");
        fl_text_for_terminal(out, analysis->findings[0].headline.data, LINE_COLUMNS);
    }
}

/* The command is never cut, as it is there to be pasted. */
static void write_unseen_ranks(const struct fl_analysis *analysis, struct fl_buffer *out)
{
    if (!analysis->unseen.summary)
        return;
    fl_verdict_line(out, "warning", "%s", analysis->unseen.summary);
    fl_verdict_line(out, "", "%s", analysis->unseen.advice);
    if (!analysis->unseen.command)
        return;
    fl_buffer_printf(out, "%13s", "");
    fl_text_for_terminal(out, analysis->unseen.command, 4 * strlen(analysis->unseen.command));
    fl_buffer_byte(out, '\n');
}

/* Of each kind, the text tells only of the first few. */
static bool is_one_of_many(const struct fl_analysis *analysis, size_t at)
{
    size_t earlier = 0;
    for (size_t i = 0; i < at; i++)
        earlier += strcmp(analysis->findings[i].kind, analysis->findings[at].kind) == 0;
    return earlier >= FINDINGS_OF_A_KIND;
}

static void write_findings(const struct fl_analysis *analysis, bool brief, struct fl_buffer *out)
{
    bool noted = false;
    size_t untold = 0;
    for (size_t i = 0; i < analysis->finding_count; i++) {
        const struct fl_finding *finding = &analysis->findings[i];
        if (!noted && brief && finding->minor && strcmp(finding->kind, "gpu_oom") == 0) {
            fl_verdict_line(out, "note", "%s", fl_buffer_text(&finding->summary));
            noted = true;
        } else if (i == 0) {
            for (size_t d = 0; d < finding->detail_count; d++)
                fl_verdict_line(out, finding->details[d].label, "%s",
                                fl_buffer_text(&finding->details[d].text));
            fl_verdict_line(out, "advice", "%s", fl_buffer_text(&finding->advice));
        } else if (finding->told || (brief && finding->minor)) {
            continue;
        } else if (is_one_of_many(analysis, i)) {
            untold++;
        } else {
            fl_verdict_line(out, "also", "%s", fl_buffer_text(&finding->summary));
            if (!brief && !finding->minor &&
                strcmp(fl_buffer_text(&finding->advice), fl_buffer_text(&finding[-1].advice)) != 0)
                fl_verdict_line(out, "", "%s", fl_buffer_text(&finding->advice));
        }
    }
    if (untold)
        fl_verdict_line(out, "also", "%zu more of these kinds; --json lists them", untold);
}

static void write_signal(const struct fl_analysis *analysis, struct fl_buffer *out)
{
    const struct fl_event *signal = analysis->last_signal;
    if (signal && analysis->exit_code != 0) {
        char sender[32] = "";
        if (signal->sender > 0)
            snprintf(sender, sizeof sender, " from pid %" PRId64, signal->sender);
        fl_verdict_line(out, "signal", "%s%s at %s", fl_signal_name((int)signal->signal).text,
                        sender, fl_duration(signal->time).text);
    }
}

/* A crash or a hang may be inside the runtime. How that, or Python's extensions, get memory is of
 * no interest. */
static const struct fl_stack *telling_part(const struct fl_finding *finding)
{
    const struct fl_stack *stack = finding->stack;
    if (strcmp(finding->kind, "crash") == 0 || strcmp(finding->kind, "hang") == 0)
        return stack;
    bool in_python = finding->place.frame && !finding->place.frame->module;
    while (stack->caller && stack->frame != finding->place.frame && stack->frame->module &&
           (in_python || fl_module_author(stack->frame->module->path) <= FL_AUTHOR_RUNTIME))
        stack = stack->caller;
    return stack;
}

/* An OOM kill has the stack of its cause, which is a finding too. */
static void write_stacks(const struct fl_analysis *analysis, struct fl_buffer *out)
{
    const struct fl_finding *findings = analysis->findings;
    for (size_t i = 0; i < analysis->finding_count; i++) {
        bool repeated = false;
        for (size_t later = i + 1; later < analysis->finding_count; later++)
            repeated |= findings[later].stack == findings[i].stack;
        if (!findings[i].stack || repeated || is_one_of_many(analysis, i))
            continue;
        fl_buffer_printf(out, "\nStack of the %s finding (innermost call first)\n",
                         findings[i].kind);
        fl_stack_text(out, telling_part(&findings[i]), 2, STACK_LINES);
    }
}

static void write_request(const struct fl_analysis *analysis, bool brief, struct fl_buffer *out)
{
    if (analysis->request == FL_UNKNOWN)
        return;
    struct fl_request_lines lines = fl_request_lines(analysis->request);
    bool finished =
        analysis->status == FL_EXITED && (analysis->exit_code == 0 || lacks_status(analysis));
    const char *doubt = analysis->starved                  ? " at least: its true need is unknown"
                        : !finished                        ? " for as far as it got"
                        : analysis->fullest->imported_from ? " for those processes"
                                                           : "";
    const char *each = analysis->facts.hosts.measured > 1 ? " per node" : "";
    if (brief && !analysis->starved) {
        const char *scheduler = fl_attrs_text(analysis->node->job->attrs, "scheduler", "");
        const char *spelled = strcmp(scheduler, "PBS") == 0          ? lines.pbs
                              : strcmp(scheduler, "Kubernetes") == 0 ? lines.kubernetes
                                                                     : lines.slurm;
        fl_verdict_line(out, "request", "%s%s%s: %s", fl_size(analysis->request).text, each, doubt,
                        spelled);
        return;
    }
    fl_verdict_line(out, "request", "%s%s%s", fl_size(analysis->request).text, each, doubt);
    fl_verdict_line(out, "", "Slurm       %s", lines.slurm);
    fl_verdict_line(out, "", "PBS         %s", lines.pbs);
    fl_verdict_line(out, "", "Kubernetes  %s", lines.kubernetes);
}

static void write_job(const struct fl_analysis *analysis, struct fl_buffer *out)
{
    const struct fl_node *node = analysis->node;
    struct fl_buffer command = { 0 };
    fl_short_command(&command, analysis->command ? analysis->command : "?", COMMAND_COLUMNS);
    if (!node->imported_from || (analysis->command && *analysis->command))
        fl_verdict_line(out, node->jobless ? "watched" : "command", "%s", fl_buffer_text(&command));
    fl_buffer_free(&command);
    int64_t covered = fl_time_covered(analysis);
    const struct fl_hosts *hosts = &analysis->facts.hosts;
    if (hosts->cpu != FL_UNKNOWN && covered > 0) {
        int64_t cpu = hosts->cpu - hosts->earlier_cpu;
        fl_verdict_line(out, "cpu", "%s, %.1f cores on average", fl_duration(cpu).text,
                        (double)cpu / (double)covered);
    }
    fl_input_lines(analysis, out);
}

/* Our warnings share the job's stderr, and have a list of their own. */
static bool is_alert(const struct fl_facts *facts, const struct fl_output_line *output)
{
    return facts->alerts.count && fl_starts_with(fl_buffer_text(&output->text), "floodline: ");
}

static void write_last_output(const struct fl_facts *facts, struct fl_buffer *out)
{
    const char *title = "\nLast output\n";
    size_t first = facts->line_count > OUTPUT_LINES ? facts->line_count - OUTPUT_LINES : 0;
    for (const struct fl_output_line *output = facts->lines + first;
         output < facts->lines + facts->line_count; output++) {
        if (is_alert(facts, output))
            continue;
        fl_buffer_puts(out, title);
        title = "";
        fl_buffer_printf(out, "  %8s ", fl_duration(output->time).text);
        fl_text_for_terminal(out, output->stream, strlen("stdout"));
        fl_buffer_puts(out, " | ");
        fl_text_for_terminal(out, fl_buffer_text(&output->text), OUTPUT_COLUMNS);
        fl_buffer_byte(out, '\n');
    }
}

static void write_figures(const struct fl_analysis *analysis, bool brief, struct fl_buffer *out)
{
    write_signal(analysis, out);
    fl_where_line(analysis, out);
    fl_scope_lines(analysis, brief, out);
    if (!brief)
        fl_cross_rank_line(analysis, out);
    fl_gpu_line(&analysis->facts, out);
    fl_peak_lines(analysis, brief, out);
    write_request(analysis, brief, out);
}

void fl_verdict_figures(const struct fl_analysis *analysis, struct fl_buffer *out)
{
    fl_selection_line(analysis->facts.run, out);
    if (analysis->node)
        write_figures(analysis, true, out);
}

void fl_verdict_text(const struct fl_analysis *analysis, bool brief, struct fl_buffer *out)
{
    fl_buffer_puts(out, "floodline: ");
    fl_headline(analysis, out);
    fl_buffer_byte(out, '\n');
    fl_selection_line(analysis->facts.run, out);
    write_unseen_ranks(analysis, out);
    if (analysis->node) {
        write_findings(analysis, brief, out);
        write_figures(analysis, brief, out);
        if (!brief)
            write_job(analysis, out);
    }
    const struct fl_provenance *provenance = &analysis->facts.run->provenance;
    for (size_t i = 0; i < provenance->note_count; i++)
        fl_verdict_line(out, "note", "%s", provenance->notes[i]);
    for (size_t i = 0; i < analysis->note_count; i++)
        fl_verdict_line(out, "note", "%s", fl_buffer_text(&analysis->notes[i]));
    fl_next_line(analysis->facts.run, brief, out);
    if (!brief) {
        write_stacks(analysis, out);
        fl_gpu_oom_table(analysis, out);
        fl_host_table(&analysis->facts, out);
        fl_process_table(analysis, out);
        fl_gpu_tables(&analysis->facts, out);
        fl_heap_tables(&analysis->facts, out);
        fl_scope_tables(analysis, out);
        fl_kernel_tables(&analysis->facts, out);
        fl_time_tables(analysis, out);
        fl_last_stacks_text(analysis, out);
        fl_alerts_text(&analysis->facts, out);
        write_last_output(&analysis->facts, out);
    }
}
