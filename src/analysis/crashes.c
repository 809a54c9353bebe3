#include "analysis/crashes.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/gpu_ooms.h"
#include "base/array.h"
#include "base/clock.h"

enum {
    SHELL_SIGNALS = 128 /* a shell adds this to the signal that ended its command */
};
#define SHELL_DELAY FL_SECOND

struct gathering {
    struct fl_analysis *analysis;
    struct fl_crashes *crashes;
    bool failed;
};

struct fl_crash *fl_crash_of(const struct fl_crashes *crashes,
                             const struct fl_process_facts *process)
{
    size_t place = crashes->places ? crashes->places[process - crashes->processes] : 0;
    return place < crashes->count && crashes->items[place].process == process
               ? &crashes->items[place]
               : NULL;
}

static void note_places(struct fl_crashes *crashes)
{
    for (size_t i = 0; i < crashes->count; i++)
        crashes->places[crashes->items[i].process - crashes->processes] = i;
}

void fl_crashes_free(struct fl_crashes *crashes)
{
    free(crashes->items);
    free(crashes->places);
}

struct fl_crash *fl_begin_crash(struct fl_crashes *crashes, const struct fl_process_facts *process,
                                int64_t time)
{
    struct fl_crash *crash = fl_crash_of(crashes, process);
    if (!crash && !FL_RESERVE(crashes->items, crashes->capacity, crashes->count + 1))
        return NULL;
    if (!crash)
        crash = &crashes->items[crashes->count++];
    crashes->places[process - crashes->processes] = (size_t)(crash - crashes->items);
    *crash = (struct fl_crash){
        .process = process,
        .time = time,
        .tid = FL_UNKNOWN,
        .signal = FL_UNKNOWN,
        .code = FL_UNKNOWN,
        .address = FL_UNKNOWN,
        .stack_pointer = FL_UNKNOWN,
        .sender = FL_UNKNOWN,
        .exception = "",
        .message = "",
        .raised_as = "",
        .raised_with = "",
        .scope = "",
        .stack_time = time,
    };
    return crash;
}

const struct fl_process_facts *fl_parent_of(const struct fl_facts *facts,
                                            const struct fl_process_facts *process)
{
    /* The newest that is older, since pids are used again. */
    for (size_t i = (size_t)(process - facts->processes); i-- > process->node->first_process;)
        if (facts->processes[i].pid == process->ppid)
            return &facts->processes[i];
    return NULL;
}

static const char *keep(struct gathering *gathering, struct fl_attrs attrs, const char *key)
{
    const char *copy = fl_analysis_keep(gathering->analysis, fl_attrs_text(attrs, key, NULL));
    return copy ? copy : "";
}

static void on_mark(void *context, const struct fl_mark *mark)
{
    struct gathering *gathering = context;
    const struct fl_process_facts *process =
        strcmp(mark->name, "crash") ? NULL
                                    : fl_facts_process(&gathering->analysis->facts, mark->track);
    if (!process || process->exit_code == 0)
        return;
    int64_t signal = fl_attrs_number(mark->attrs, "signal");
    /* Python may trip over itself as it shuts down, or be told to by its launcher. */
    const struct fl_crash *earlier = fl_crash_of(gathering->crashes, process);
    if (earlier && *earlier->exception && signal != FL_UNKNOWN)
        return;
    struct fl_crash *crash = fl_begin_crash(gathering->crashes, process, mark->time);
    gathering->failed |= !crash;
    if (!crash)
        return;
    crash->tid = fl_attrs_number(mark->attrs, "tid");
    crash->signal = signal;
    crash->code = fl_attrs_number(mark->attrs, "code");
    crash->address = fl_attrs_number(mark->attrs, "address");
    crash->stack_pointer = fl_attrs_number(mark->attrs, "stack_pointer");
    crash->sender = fl_attrs_number(mark->attrs, "sender");
    crash->exception = keep(gathering, mark->attrs, "exception");
    crash->message = keep(gathering, mark->attrs, "message");
    crash->raised_as = keep(gathering, mark->attrs, "raised_as");
    crash->raised_with = keep(gathering, mark->attrs, "raised_with");
    crash->scope = keep(gathering, mark->attrs, "scope");
    crash->remote = fl_attrs_number(mark->attrs, "remote") == 1;
}

static bool is_fault(int64_t signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGABRT || signal == SIGFPE ||
           signal == SIGILL || signal == SIGTRAP || signal == SIGSYS || signal == SIGXFSZ;
}

static int64_t death_of(const struct fl_process_facts *process)
{
    return fl_or(process->dying, fl_or(process->end, 0));
}

/* Where the kernel did not tell us how a process ended, the shell that ran it may have. */
static int64_t signal_by_shell(const struct fl_facts *facts, const struct fl_process_facts *process)
{
    const struct fl_process_facts *shell = process->node->root;
    if (process->exit_code != FL_UNKNOWN || process->end == FL_UNKNOWN || !shell ||
        shell->exit_code <= SHELL_SIGNALS || process->ppid != shell->pid ||
        process->end < shell->end - SHELL_DELAY)
        return FL_UNKNOWN;
    for (const struct fl_process_facts *later = process + 1;
         later < facts->processes + facts->process_count && later->node == shell->node; later++)
        if (later->ppid == shell->pid)
            return FL_UNKNOWN;
    return shell->exit_code - SHELL_SIGNALS;
}

static bool add_by_status(const struct fl_facts *facts, struct fl_crashes *crashes)
{
    for (size_t i = 0; i < facts->process_count; i++) {
        const struct fl_process_facts *process = &facts->processes[i];
        bool known = process->signal != FL_UNKNOWN;
        int64_t signal = known ? process->signal : signal_by_shell(facts, process);
        if (!is_fault(signal) || fl_crash_of(crashes, process))
            continue;
        struct fl_crash *crash = fl_begin_crash(crashes, process, death_of(process));
        if (!crash)
            return false;
        crash->source = known ? FL_CRASH_STATUS : FL_CRASH_SHELL;
        crash->signal = signal;
    }
    return true;
}

static bool is_from_outside(const struct fl_facts *facts, const struct fl_crash *crash)
{
    if (crash->signal == FL_UNKNOWN)
        return false;
    if (!is_fault(crash->signal))
        return true;
    /* In a container, its pid is another to itself than to us. Only it uses tgkill on itself. */
    if (crash->source == FL_CRASH_CAUGHT)
        return crash->sender != FL_UNKNOWN && crash->sender != crash->process->pid &&
               crash->code != SI_TKILL;
    for (size_t i = 0; i < facts->event_count; i++)
        if (facts->events[i].kind == FL_EVENT_SIGNAL && facts->events[i].signal == crash->signal &&
            facts->events[i].time <= crash->time + FL_SECOND)
            return true;
    return false;
}

static void find_stack(const struct fl_analysis *analysis, struct fl_crash *crash)
{
    const struct fl_last_stack *thread = fl_telling_thread(&analysis->profile, crash->process);
    if (crash->stack || !thread)
        return;
    crash->stack = thread->stack;
    if (thread->sample.reason != FL_SAMPLE_CRASH)
        crash->stack_time = fl_min(thread->sample.time, crash->time - 1);
}

static int by_time(const void *left, const void *right)
{
    const struct fl_crash *a = left, *b = right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return (a->process < b->process) - (a->process > b->process); /* a child before its parent */
}

int fl_gather_crashes(struct fl_analysis *analysis, struct fl_crashes *crashes)
{
    const struct fl_facts *facts = &analysis->facts;
    *crashes = (struct fl_crashes){ 0 };
    bool all_well = true;
    for (size_t i = 0; i < facts->process_count; i++)
        all_well &= facts->processes[i].exit_code == 0;
    int result = fl_gather_observed_ooms(analysis);
    if (result || all_well)
        return result;
    crashes->processes = facts->processes;
    crashes->places = calloc(facts->process_count + 1, sizeof *crashes->places);
    if (!crashes->places)
        return -ENOMEM;
    struct gathering gathering = { .analysis = analysis, .crashes = crashes };
    result = fl_reader_scan(facts->reader,
                            &(struct fl_visitor){ .mark = on_mark, .context = &gathering });
    if (!result && (gathering.failed || !add_by_status(facts, crashes)))
        result = -ENOMEM;
    if (!result)
        result = fl_read_printed_crashes(analysis, crashes);
    size_t kept = 0;
    for (size_t i = 0; i < crashes->count; i++) {
        find_stack(analysis, &crashes->items[i]);
        result = result ? result : fl_look_into_cell(analysis, &crashes->items[i]);
        if (!is_from_outside(facts, &crashes->items[i]))
            crashes->items[kept++] = crashes->items[i];
    }
    crashes->count = kept;
    note_places(crashes);
    result = result ? result : fl_tie_gpu_ooms(analysis, crashes);
    if (crashes->count)
        qsort(crashes->items, crashes->count, sizeof *crashes->items, by_time);
    note_places(crashes);
    return result;
}
