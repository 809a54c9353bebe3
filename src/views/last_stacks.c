/* Where the threads of processes that died, or still run, were last seen. */
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "analysis/endings.h"
#include "base/array.h"
#include "views/stack_forms.h"
#include "views/time_forms.h"
#include "views/verdict_forms.h"

enum {
    SHOWN_PROCESSES = 8,
    SHOWN_OF_A_CROWD = 2,
    SHOWN_THREADS = 4,
    STACK_LINES = 10,
    STACK_INDENT = 6,
};

/* From the most to the least worth showing. */
enum fate {
    NAMED, /* by a finding, and did not end well */
    ROOT,  /* and did not end well */
    KILLED,
    STOPPED, /* it failed, or has no end */
    ENDED_WELL,
};

static bool killed(const struct fl_process_facts *process)
{
    return process->signal != FL_UNKNOWN || process->dying != FL_UNKNOWN;
}

static bool crashed(const struct fl_analysis *analysis, const struct fl_process_facts *process)
{
    const struct fl_last_stack *thread = fl_telling_thread(&analysis->profile, process);
    return thread && thread->sample.reason == FL_SAMPLE_CRASH;
}

static const struct fl_finding *finding_on(const struct fl_analysis *analysis,
                                           const struct fl_process_facts *process, const char *kind)
{
    for (size_t i = 0; i < analysis->finding_count; i++) {
        const struct fl_finding *finding = &analysis->findings[i];
        if (finding->process == process && (!kind || strcmp(finding->kind, kind) == 0))
            return finding;
    }
    return NULL;
}

static enum fate fate_of(const struct fl_analysis *analysis, const struct fl_process_facts *process)
{
    bool violent = killed(process) || finding_on(analysis, process, "oom_kill");
    bool failed =
        process->exit_code != 0 && (process->exit_code != FL_UNKNOWN || crashed(analysis, process));
    if (!violent && !failed && process->end != FL_UNKNOWN)
        return ENDED_WELL;
    if (finding_on(analysis, process, NULL))
        return NAMED;
    /* Pools and loaders end their workers with a signal, or leave them behind. */
    if (analysis->status == FL_EXITED && analysis->exit_code == 0 && !crashed(analysis, process) &&
        (process->signal == SIGTERM || process->signal == FL_UNKNOWN))
        return ENDED_WELL;
    return process == process->node->root && !fl_is_crowded(&analysis->facts) ? ROOT
           : violent                                                          ? KILLED
                                                                              : STOPPED;
}

static void describe(struct fl_buffer *out, const struct fl_last_stack *thread)
{
    const struct fl_sample *sample = &thread->sample;
    const char *words =
        sample->reason == FL_SAMPLE_CRASH ? "crashed" : fl_state_words(sample->state);
    fl_buffer_printf(out, "%s at %s", *words ? words : "seen", fl_duration(sample->time).text);
}

/* A shell or make that waits for a child says less than that child does. */
static const struct fl_process_facts *awaited_by(const struct fl_analysis *analysis,
                                                 const struct fl_process_facts *parent)
{
    const struct fl_facts *facts = &analysis->facts;
    const struct fl_last_stack *waiting = fl_telling_thread(&analysis->profile, parent);
    for (const struct fl_process_facts *child = parent + 1;
         child < facts->processes + facts->process_count &&
         waiting->sample.state == FL_STATE_REAPING;
         child++) {
        const struct fl_last_stack *thread = fl_telling_thread(&analysis->profile, child);
        if (thread && child->node == parent->node && child->ppid == parent->pid &&
            (killed(child) || child->end == FL_UNKNOWN)) {
            parent = child;
            waiting = thread;
        }
    }
    return parent;
}

static const struct fl_process_facts *choose_killed(const struct fl_analysis *analysis)
{
    const struct fl_process_facts *best = NULL;
    for (size_t i = 0; i < analysis->finding_count; i++) {
        const struct fl_finding *finding = &analysis->findings[i];
        if ((strcmp(finding->kind, "crash") == 0 || strcmp(finding->kind, "hang") == 0 ||
             (strcmp(finding->kind, "gpu_oom") == 0 && !finding->minor)) &&
            finding->stack)
            return NULL;
        if (strcmp(finding->kind, "oom_kill") == 0)
            return finding->process;
    }
    if (analysis->status == FL_RUNNING || analysis->exit_code == 0)
        return NULL;
    /* Among ranks, to place any but the first to fail would be to blame a bystander. */
    const struct fl_outcome *outcome = fl_leading_outcome(analysis);
    if (outcome && outcome->attempt->count > 1)
        return outcome->first && !outcome->odd && killed(outcome->first->process)
                   ? outcome->first->process
                   : NULL;
    for (size_t i = 0; i < analysis->facts.process_count; i++) {
        const struct fl_process_facts *process = &analysis->facts.processes[i];
        /* A job that exits by itself may have stopped its helpers on the way. */
        bool ended_job = analysis->status != FL_EXITED || analysis->exit_code > 128;
        if (ended_job && killed(process) && fl_telling_thread(&analysis->profile, process) &&
            (!best || (best != best->node->root && process->peak_own > best->peak_own)))
            best = process;
    }
    return best ? awaited_by(analysis, best) : NULL;
}

void fl_where_line(const struct fl_analysis *analysis, struct fl_buffer *out)
{
    const struct fl_process_facts *process = choose_killed(analysis);
    const struct fl_last_stack *thread =
        process ? fl_telling_thread(&analysis->profile, process) : NULL;
    if (!thread)
        return;
    struct fl_buffer text = { 0 };
    struct fl_place place = fl_blame(thread->stack);
    fl_buffer_printf(&text, "pid %" PRId64 " was last seen at ", process->pid);
    fl_name_place(&text, &place);
    fl_buffer_puts(&text, " (");
    describe(&text, thread);
    fl_verdict_line(out, "where", "%s)", fl_buffer_text(&text));
    fl_buffer_free(&text);
}

static size_t count_alike(const struct fl_profile *part, const struct fl_last_stack *thread,
                          size_t end)
{
    size_t alike = 0;
    for (size_t i = 0; i < end; i++)
        alike += part->threads[i].stack == thread->stack;
    return alike;
}

static size_t write_thread(const struct fl_profile *part, const struct fl_last_stack *thread,
                           struct fl_buffer *out)
{
    size_t alike = count_alike(part, thread, part->thread_count);
    if (thread->sample.tid == thread->process->pid)
        fl_buffer_puts(out, "    main thread");
    else
        fl_buffer_printf(out, "    thread %" PRId64, thread->sample.tid);
    if (alike > 1)
        fl_buffer_printf(out, " and %zu more", alike - 1);
    fl_buffer_puts(out, ", ");
    describe(out, thread);
    fl_buffer_byte(out, '\n');
    fl_stack_text(out, thread->stack, STACK_INDENT, STACK_LINES);
    return alike;
}

/* Libraries' helpers that only wait are counted, not shown. */
static void write_threads(const struct fl_profile *part, const struct fl_last_stack *telling,
                          struct fl_buffer *out)
{
    size_t shown = 1, covered = write_thread(part, telling, out);
    for (size_t i = 0; i < part->thread_count && shown < SHOWN_THREADS; i++) {
        const struct fl_last_stack *thread = &part->threads[i];
        bool matters = thread->sample.tid == thread->process->pid ||
                       thread->sample.state == FL_STATE_RUNNING || fl_blame(thread->stack).is_users;
        if (matters && thread->stack && thread->stack != telling->stack &&
            !count_alike(part, thread, i)) {
            covered += write_thread(part, thread, out);
            shown++;
        }
    }
    if (covered < part->thread_count)
        fl_buffer_printf(out, "    and %zu more; --json has every thread\n",
                         part->thread_count - covered);
}

struct listing {
    const struct fl_last_stack *shown[SHOWN_PROCESSES];
    size_t count, left_out;
};

static void write_process(const struct fl_analysis *analysis, struct listing *listing,
                          const struct fl_last_stack *telling, struct fl_buffer *out)
{
    if (listing->count == (fl_is_crowded(&analysis->facts) ? SHOWN_OF_A_CROWD : SHOWN_PROCESSES)) {
        listing->left_out++;
        return;
    }
    if (!listing->count)
        fl_buffer_puts(out, "\nLast seen (innermost call first)\n");
    fl_buffer_puts(out, "  ");
    fl_name_process(out, &analysis->facts, telling->process);
    struct fl_profile part = fl_profile_of(&analysis->profile, telling->process);
    size_t same = 0;
    while (same < listing->count && listing->shown[same]->stack != telling->stack)
        same++;
    if (same < listing->count) {
        const struct fl_process_facts *first = listing->shown[same]->process;
        fl_buffer_puts(out, ": in the same place as ");
        if (first->pid == FL_UNKNOWN || first->node != telling->process->node)
            fl_name_process(out, &analysis->facts, first);
        else
            fl_buffer_printf(out, "pid %" PRId64, first->pid);
        fl_buffer_byte(out, '\n');
    } else {
        fl_buffer_byte(out, '\n');
        write_threads(&part, telling, out);
    }
    listing->shown[listing->count++] = telling;
}

void fl_last_stacks_text(const struct fl_analysis *analysis, struct fl_buffer *out)
{
    struct listing listing = { 0 };
    for (enum fate fate = NAMED; fate < ENDED_WELL; fate++) {
        for (size_t i = 0; i < analysis->facts.process_count; i++) {
            const struct fl_process_facts *process = &analysis->facts.processes[i];
            const struct fl_last_stack *telling = fl_telling_thread(&analysis->profile, process);
            if (telling && fate_of(analysis, process) == fate)
                write_process(analysis, &listing, telling, out);
        }
    }
    if (listing.left_out)
        fl_buffer_printf(out, "  and %zu more; --json lists them all\n", listing.left_out);
}

void fl_last_stacks_json(struct fl_json *json, const struct fl_analysis *analysis)
{
    fl_json_open(json, "last_stacks", '[');
    for (size_t i = 0; i < analysis->facts.process_count; i++) {
        const struct fl_process_facts *process = &analysis->facts.processes[i];
        struct fl_profile part = fl_profile_of(&analysis->profile, process);
        if (!part.thread_count || fate_of(analysis, process) == ENDED_WELL)
            continue;
        for (size_t t = 0; t < part.thread_count; t++) {
            const struct fl_last_stack *thread = &part.threads[t];
            struct fl_place place = fl_blame(thread->stack);
            fl_json_open(json, NULL, '{');
            fl_json_text(json, "host", process->node->name);
            fl_json_integer(json, "pid", process->pid);
            fl_json_integer(json, "rank", process->rank);
            fl_json_integer(json, "tid", thread->sample.tid);
            fl_json_seconds(json, "time_s", thread->sample.time);
            fl_json_text(json, "state", fl_state_name(thread->sample.state));
            fl_json_text(json, "reason", fl_reason_names[thread->sample.reason]);
            fl_json_place(json, &place);
            fl_stack_json(json, "stack", thread->stack);
            fl_json_close(json, '}');
        }
    }
    fl_json_close(json, ']');
}
