#include <inttypes.h>
#include <signal.h>

#include "analysis/crashes.h"
#include "analysis/hang.h"
#include "base/clock.h"
#include "base/text.h"

enum {
    SHOWN_GROUPS = 4,
    SCOPE_COLUMNS = 60,
    SPINNING_PERCENT = 80,
};

/* The outermost of its functions that begins with one of these names, or NULL. */
static const char *call_among(const struct fl_still_thread *thread, const char *const *names)
{
    const char *found = NULL;
    for (const struct fl_stack *at = thread->stack; at; at = at->caller)
        for (size_t i = 0; i < at->frame->location_count; i++)
            for (const char *const *name = names; *name; name++)
                if (fl_starts_with(at->frame->locations[i].function, *name))
                    found = at->frame->locations[i].function;
    return found;
}

static bool awaits_message(const struct fl_still_thread *thread)
{
    static const char *const calls[] = { "MPI_Send",  "MPI_Ssend",  "MPI_Recv",
                                         "MPI_Probe", "PMPI_Send",  "PMPI_Ssend",
                                         "PMPI_Recv", "PMPI_Probe", NULL };
    return thread->wait == FL_WAIT_BARRIER && call_among(thread, calls);
}

/* MPI's libraries print a stack when a rank faults, which needs locks that the rank may hold. */
static bool hangs_in_dying(const struct fl_still_thread *thread)
{
    static const char *const calls[] = { "malloc_printerr", "__assert_fail", "opal_backtrace_print",
                                         "ucs_handle_error", NULL };
    return call_among(thread, calls);
}

static void describe_thread(struct fl_buffer *out, const struct fl_still_thread *thread)
{
    fl_buffer_puts(out, hangs_in_dying(thread)   ? "in the handler of its own crash"
                        : awaits_message(thread) ? "waiting to send or receive"
                                                 : fl_wait_words(thread->wait));
    if (!thread->place.frame)
        return;
    fl_buffer_puts(out, " at ");
    fl_name_place(out, &thread->place);
}

static void name_group(struct fl_buffer *out, const struct fl_stuck_ranks *stuck,
                       const struct fl_stuck_rank *leader)
{
    struct fl_rank_ranges ranks = { 0 };
    fl_ranks_stuck_with(&ranks, stuck, leader);
    fl_name_ranks(out, &ranks);
    fl_ranges_free(&ranks);
}

static void describe_stuck(struct fl_buffer *out, const struct fl_facts *facts,
                           const struct fl_hang *hang)
{
    if (hang->all_run) {
        fl_buffer_puts(out, "every rank keeps a core busy, as MPI does while it waits");
        return;
    }
    if (hang->all_alike)
        name_group(out, hang->ranks, hang->ranks->waiting);
    else
        fl_name_process(out, facts, hang->process);
    if (hang->standstill.culprit) {
        fl_buffer_puts(out, ", ");
        describe_thread(out, hang->standstill.culprit);
    }
    if (hang->scope) {
        fl_buffer_puts(out, ", in \"");
        fl_text_for_terminal(out, hang->scope, SCOPE_COLUMNS);
        fl_buffer_byte(out, '"');
    }
}

static void describe_others(struct fl_buffer *out, const struct fl_facts *facts,
                            const struct fl_hang *hang)
{
    const struct fl_standstill *standstill = &hang->standstill;
    const struct fl_process_facts *departed = hang->departed;
    if (standstill->majority) {
        size_t count = standstill->majority_count;
        bool ranks = standstill->majority->process->rank != hang->process->rank;
        fl_buffer_printf(out, "%zu other %s%s ", count, ranks ? "rank" : "process",
                         count == 1 ? " is"
                         : ranks    ? "s are"
                                    : "es are");
        describe_thread(out, standstill->majority);
        return;
    }
    fl_name_process(out, facts, departed);
    if (departed->end == FL_UNKNOWN) {
        fl_buffer_printf(out, " was last recorded at %s, when its host fell silent",
                         fl_duration(departed->node->stream->last_time).text);
        return;
    }
    if (departed->signal != FL_UNKNOWN)
        fl_buffer_printf(out, " was killed by %s", fl_signal_name((int)departed->signal).text);
    else if (departed->exit_code != FL_UNKNOWN)
        fl_buffer_printf(out, " exited with status %" PRId64, departed->exit_code);
    else
        fl_buffer_puts(out, " ended");
    fl_buffer_printf(out, " at %s", fl_duration(departed->end).text);
}

static bool is_grouped_with(const struct fl_still_thread *a, const struct fl_still_thread *b)
{
    return a->wait == b->wait && a->place.is_users == b->place.is_users &&
           fl_place_compare(&a->place, &b->place) == 0;
}

/* Threads that run the user's code, by where they are; the culprit's group first. */
static void list_groups(struct fl_finding *finding, const struct fl_standstill *standstill)
{
    const struct fl_still_thread *groups[SHOWN_GROUPS] = { standstill->culprit };
    size_t counts[SHOWN_GROUPS] = { 0 }, count = 1, rest = 0;
    for (size_t i = 0; i < standstill->count; i++) {
        const struct fl_still_thread *thread = &standstill->threads[i];
        size_t group = 0;
        while (group < count && !is_grouped_with(groups[group], thread))
            group++;
        if (group == count && count < SHOWN_GROUPS && thread->place.is_users)
            groups[count++] = thread;
        if (group < count)
            counts[group]++;
        else
            rest++;
    }
    for (size_t i = 0; i < count && standstill->count > 1; i++) {
        struct fl_buffer *text = fl_add_detail(finding, i ? "" : "threads");
        fl_buffer_printf(text, "%zu ", counts[i]);
        describe_thread(text, groups[i]);
        if (i + 1 == count && rest)
            fl_buffer_printf(text, "; %zu elsewhere", rest);
    }
}

static void list_ranks(struct fl_finding *finding, const struct fl_stuck_ranks *stuck)
{
    size_t rest = stuck->count, shown = 0;
    struct fl_buffer *text = NULL;
    for (size_t i = 0; i < stuck->group_count; i++) {
        const struct fl_stuck_rank *leader = stuck->groups[i];
        if (shown >= SHOWN_GROUPS && leader != stuck->odd)
            continue;
        text = fl_add_detail(finding, shown++ ? "" : "ranks");
        name_group(text, stuck, leader);
        fl_buffer_puts(text, ": ");
        if (leader->seen == FL_UNKNOWN)
            fl_buffer_puts(text, "no stack was taken");
        else
            describe_thread(text, &leader->thread);
        rest -= leader->alike;
    }
    if (text && rest)
        fl_buffer_printf(text, "; %zu elsewhere", rest);
}

/* The ranks that timed out, or were then ended, did so because of this one. */
static void take_blame(struct fl_analysis *analysis, const struct fl_finding *finding)
{
    struct fl_outcome *outcome = fl_outcome_of(analysis, finding->process);
    if (!outcome || !outcome->first ||
        !(outcome->stuck || fl_is_complaint(outcome->first) || outcome->first->unheard))
        return;
    outcome->first = fl_ending_of(analysis, finding->process);
    outcome->odd = NULL;
    outcome->stuck = true;
    outcome->confidence = finding->confidence;
    outcome->lead = FL_UNKNOWN;
}

/* A GPU that shows as busy is often taken for proof that a job still works. */
static void describe_gpu(struct fl_finding *finding, const struct fl_facts *facts,
                         const struct fl_hang *hang)
{
    const struct fl_gpu *busiest = NULL;
    int64_t most = FL_UNKNOWN, since = hang->silence->since;
    for (size_t i = 0; i < facts->gpus.count; i++) {
        const struct fl_gpu *gpu = &facts->gpus.items[i];
        /* A reading is a mean of up to a second, so the first are still of the job's work. */
        int64_t busy =
            fl_mean_of(fl_gpu_between(gpu, since + FL_SECOND, since + hang->length).busy);
        if (gpu->use >= FL_GPU_PERHAPS && busy > most) {
            busiest = gpu;
            most = busy;
        }
    }
    if (!busiest)
        return;
    struct fl_buffer *text = fl_add_detail(finding, "");
    fl_name_gpu(text, facts, busiest);
    fl_buffer_printf(text, " showed %" PRId64 "%% busy meanwhile%s", most,
                     most >= SPINNING_PERCENT
                         ? ", which is no progress: a kernel that waits, as for other ranks, spins"
                         : "");
    fl_buffer_printf(&finding->summary, "; %s", fl_buffer_text(text));
    fl_add_evidence(finding, FL_ATTRS(FL_NUMBER("gpu_busy_percent", most)));
}

static const char *advice_for_dying(const struct fl_facts *facts,
                                    const struct fl_still_thread *thread)
{
    struct fl_crash crash = { .process = thread->process,
                              .signal = SIGABRT,
                              .stack = thread->stack };
    return fl_crash_is_bare_abort(&crash)
               ? "It crashed at that line, and never got to end. Its last output may say how."
               : fl_cause_of_crash(facts, &crash).advice;
}

/* Such a rank has not skipped the collective that the others are in: it can't get there. */
static bool is_held_up(const struct fl_still_thread *thread)
{
    return thread->wait == FL_WAIT_QUEUE || thread->wait == FL_WAIT_LOCK ||
           thread->wait == FL_WAIT_DISK || thread->wait == FL_WAIT_STOPPED;
}

static const char *advice_for(const struct fl_facts *facts, const struct fl_hang *hang)
{
    const struct fl_standstill *standstill = &hang->standstill;
    const struct fl_still_thread *culprit = standstill->culprit;
    if (culprit && hangs_in_dying(culprit))
        return advice_for_dying(facts, culprit);
    if (culprit && !hang->departed && awaits_message(culprit))
        return "Give every send a receive with the same ranks, tag and communicator. Two ranks "
               "that both send first, or both receive first, wait for each other.";
    if (standstill->majority && standstill->majority->wait == FL_WAIT_BARRIER &&
        !is_held_up(culprit))
        return fl_wait_advice(FL_WAIT_BARRIER);
    if (hang->all_alike && hang->ranks->group_count == 1 && !hang->departed &&
        standstill->culprit->wait == FL_WAIT_BARRIER)
        return "No rank that was recorded is elsewhere: check any that are missing, the network, "
               "and that all pass the same sizes and groups to this call.";
    if (hang->departed && standstill->culprit->wait != FL_WAIT_BARRIER)
        return "Find why that process ended, and have the rest notice it: give their waits a "
               "timeout.";
    return fl_wait_advice(standstill->culprit ? standstill->culprit->wait : FL_WAIT_UNKNOWN);
}

static void add_evidence(struct fl_finding *finding, const struct fl_hang *hang)
{
    const struct fl_standstill *standstill = &hang->standstill;
    const struct fl_still_thread *culprit = standstill->culprit, *majority = standstill->majority;
    bool placed = majority && majority->place.location.line;
    fl_add_evidence(
        finding,
        FL_ATTRS(FL_TEXT("source", culprit && culprit->stack ? "stacks" : "series"),
                 FL_TIME("since_s", hang->silence->since), FL_TIME("stalled_s", hang->length),
                 FL_TIME("usual_step_s", hang->silence->step),
                 FL_NUMBER("tid", culprit ? culprit->tid : FL_UNKNOWN),
                 FL_TEXT("state", culprit ? fl_state_name(culprit->state) : NULL),
                 FL_TEXT("wait", culprit ? fl_wait_words(culprit->wait) : NULL),
                 FL_NUMBER("threads", (int64_t)standstill->count),
                 FL_NUMBER("others_waiting", (int64_t)standstill->majority_count),
                 FL_TEXT("others_file", placed ? majority->place.location.file : NULL),
                 FL_NUMBER("others_line", placed ? majority->place.location.line : FL_UNKNOWN),
                 FL_NUMBER("stuck_pid", hang->process->pid),
                 FL_NUMBER("departed_pid", hang->departed ? hang->departed->pid : FL_UNKNOWN)));
}

void fl_report_hang(struct fl_analysis *analysis, const struct fl_hang *hang)
{
    struct fl_finding *finding = fl_add_finding(analysis, "hang", hang->confidence);
    if (!finding)
        return;
    const struct fl_facts *facts = &analysis->facts;
    const struct fl_still_thread *culprit = hang->standstill.culprit;
    bool skipped = hang->departed && (culprit->wait == FL_WAIT_BARRIER ||
                                      hang->departed->rank != hang->process->rank);
    finding->process = skipped                            ? hang->departed
                       : hang->all_run || hang->all_alike ? NULL
                                                          : hang->process;
    finding->node = (skipped ? hang->departed : hang->process)->node;
    finding->scope = hang->scope;
    finding->stack = culprit ? culprit->stack : NULL;
    finding->place = culprit ? culprit->place : (struct fl_place){ 0 };

    fl_buffer_printf(&finding->headline, "%s, with no progress for %s",
                     hang->confidence == FL_HIGH ? "a hang" : "likely a hang",
                     fl_duration(hang->length).text);
    struct fl_buffer *stuck = fl_add_detail(finding, "stuck");
    describe_stuck(stuck, facts, hang);
    fl_buffer_printf(&finding->summary, "%s: %s", fl_buffer_text(&finding->headline),
                     fl_buffer_text(stuck));
    if (hang->standstill.majority || hang->departed) {
        struct fl_buffer *others = fl_add_detail(finding, hang->departed ? "gone" : "while");
        describe_others(others, facts, hang);
        fl_buffer_printf(&finding->summary, "; %s", fl_buffer_text(others));
    }
    struct fl_buffer *since = fl_add_detail(finding, "since");
    fl_buffer_printf(since, "%s into the run", fl_duration(hang->silence->since).text);
    if (hang->silence->step != FL_UNKNOWN)
        fl_buffer_printf(since, ", after a step every %s", fl_duration(hang->silence->step).text);
    describe_gpu(finding, facts, hang);
    analysis->stuck = hang->ranks;
    take_blame(analysis, finding);
    if (hang->ranks && hang->ranks->group_count > 1)
        list_ranks(finding, hang->ranks);
    else if (culprit && culprit->stack)
        list_groups(finding, &hang->standstill);
    fl_buffer_puts(&finding->advice, advice_for(facts, hang));
    add_evidence(finding, hang);
}
