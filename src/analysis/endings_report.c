/* Puts the ranks' endings into words: the first failure, and the rest folded. */
#include <inttypes.h>
#include <string.h>

#include "analysis/endings.h"
#include "base/array.h"
#include "base/text.h"

enum {
    SHOWN_GROUPS = 4,
    QUOTE_COLUMNS = 200,
};

bool fl_is_among_endings(const struct fl_analysis *analysis, const struct fl_crash *crash)
{
    const struct fl_outcome *outcome = fl_outcome_of(analysis, crash->process);
    if (!outcome) { /* a launcher's, unless it carries a rank's own exception */
        outcome = fl_last_outcome(analysis);
        return outcome && outcome->first && crash->time >= outcome->first->time - FL_SECOND &&
               fl_crash_may_follow(crash) && (!crash->remote || outcome->first->crash);
    }
    const struct fl_ending *ending = fl_ending_of(analysis, crash->process);
    if (outcome->first)
        return ending->crash == crash || crash->time >= outcome->first->time - FL_SECOND;
    return ending->crash == crash && fl_is_complaint(ending) && outcome->attempt->count > 1 &&
           !analysis->facts.run->selected.some_processes;
}

/* A rank may fail at once, while the launcher is still starting the rest. */
static void describe_living(struct fl_buffer *out, const struct fl_outcome *outcome, bool late)
{
    struct fl_rank_ranges ranks = { 0 };
    for (size_t i = 0; i < outcome->attempt->count; i++) {
        const struct fl_ending *at = &outcome->endings[i];
        if (at->kind == FL_END_NONE && at != outcome->first &&
            late == (at->rank->main->start > outcome->first->time))
            fl_ranges_add(&ranks, at->rank->rank, at->rank->rank);
    }
    if (ranks.count) {
        fl_buffer_puts(out, out->len ? "; " : "");
        fl_name_ranks(out, &ranks);
        fl_buffer_printf(out, " %s", late ? "began only afterwards" : "had not ended");
    }
    fl_ranges_free(&ranks);
}

static void describe_rest(struct fl_buffer *out, const struct fl_outcome *outcome)
{
    const struct fl_ending *leaders[SHOWN_GROUPS], *first = outcome->first;
    size_t count = fl_ending_groups(outcome, leaders, SHOWN_GROUPS);
    int64_t rest = (int64_t)outcome->attempt->count - 1;
    for (size_t i = 0; i < count; i++) {
        struct fl_rank_ranges ranks = { 0 };
        int64_t delay = fl_ranks_alike(&ranks, outcome, leaders[i], first);
        rest -= ranks.ranks;
        if (leaders[i]->kind == FL_END_NONE) {
            describe_living(out, outcome, false);
            describe_living(out, outcome, true);
        } else if (ranks.count) {
            fl_buffer_puts(out, out->len ? "; " : "");
            fl_name_ranks(out, &ranks);
            fl_buffer_byte(out, ' ');
            if (leaders[i] == first->leader && first->kind >= FL_END_CRASHED)
                fl_buffer_puts(out, "failed alike");
            else
                fl_describe_ending(out, leaders[i]);
            if (delay - first->time >= FL_SECOND)
                fl_buffer_printf(out, " %s later", fl_duration(delay - first->time).text);
        }
        fl_ranges_free(&ranks);
    }
    if (rest > 0)
        fl_buffer_printf(out, "; %" PRId64 " more ended in other ways", rest);
}

static void describe_first(struct fl_buffer *out, const struct fl_outcome *outcome)
{
    const struct fl_ending *first = outcome->first;
    const char *host = first->process->node->name;
    fl_buffer_printf(out, "rank %" PRId64 " of %" PRId64 "%s%s at %s", first->rank->rank,
                     outcome->attempt->world_size, host ? " on " : "", host ? host : "",
                     fl_duration(first->time).text);
    if (outcome->shared)
        fl_buffer_printf(out, ", but only as the earliest of %zu that failed alike", first->alike);
    else if (outcome->lead >= FL_MILLISECOND)
        fl_buffer_printf(out, ", %s before any other failed", fl_duration(outcome->lead).text);
    else if (outcome->lead != FL_UNKNOWN && first->alike == 1 && outcome->confidence > FL_LOW)
        fl_buffer_puts(out, "; others ended in the same moment, in ways that follow from it");
    if (first->unheard)
        fl_buffer_puts(out, "; its words were not recorded, and it may only have missed another");
    else if (fl_is_only_echoes(outcome) && first->mismatched)
        fl_buffer_puts(out, "; it only met the mismatch");
    else if (fl_is_only_echoes(outcome))
        fl_buffer_printf(out, "; it only missed another%s",
                         outcome->odd ? "" : ", and nothing shows which");
}

/* What a GPU's error became is no count of processes, and stays. */
static void drop_count_of_followers(struct fl_finding *finding)
{
    for (size_t i = 0; i < finding->detail_count; i++) {
        struct fl_detail *detail = &finding->details[i];
        if (strcmp(detail->label, "then") != 0 ||
            fl_starts_with(fl_buffer_text(&detail->text), "it became"))
            continue;
        fl_buffer_free(&detail->text);
        memmove(detail, detail + 1, (--finding->detail_count - i) * sizeof *detail);
        finding->details[finding->detail_count] = (struct fl_detail){ 0 };
        return;
    }
}

static void describe_cause(struct fl_buffer *out, const struct fl_outcome *outcome)
{
    if (outcome->odd) {
        fl_buffer_printf(out, "rank %" PRId64 " likely fell out of step", outcome->odd->rank->rank);
        return;
    }
    fl_name_first(out, outcome);
    fl_buffer_byte(out, ' ');
    if (outcome->stuck)
        fl_buffer_puts(out, "held the others up");
    else
        fl_describe_ending(out, outcome->first);
}

static void describe_restart(const struct fl_analysis *analysis, struct fl_finding *finding,
                             const struct fl_outcome *outcome)
{
    const struct fl_outcome *last = fl_last_outcome(analysis);
    struct fl_buffer *text = fl_add_detail(finding, "restart");
    fl_buffer_printf(text, "this was attempt %" PRIu64 " of %" PRIu64,
                     (uint64_t)outcome->attempt->restart + 1, (uint64_t)last->attempt->restart + 1);
    if (fl_has_recovered(analysis, outcome)) {
        fl_buffer_printf(text, "; the job recovered, and the last %s",
                         analysis->status == FL_RUNNING ? "still runs" : "ran to its end");
        fl_buffer_clear(&finding->headline);
        fl_buffer_puts(&finding->headline, "it recovered from a rank's failure by a restart");
        if (!outcome->stuck) {
            fl_buffer_puts(&finding->headline, ", after ");
            describe_cause(&finding->headline, outcome);
        }
    } else if (outcome != last && outcome == fl_leading_outcome(analysis)) {
        fl_buffer_puts(text, "; after it, ranks only failed to reach each other");
        fl_buffer_clear(&finding->headline);
        describe_cause(&finding->headline, outcome);
        fl_buffer_puts(&finding->headline, ", and restarting failed");
    } else {
        finding->minor |= outcome != last && !fl_is_first_to_fail(analysis, outcome);
    }
    fl_buffer_printf(&finding->summary, "; %s", fl_buffer_text(text));
}

static void elaborate(const struct fl_analysis *analysis, struct fl_finding *finding,
                      const struct fl_outcome *outcome)
{
    drop_count_of_followers(finding);
    fl_withhold_blame(finding, outcome);
    if (!outcome->stuck)
        describe_first(fl_add_detail(finding, "first"), outcome);
    struct fl_buffer *then = fl_add_detail(finding, "then");
    describe_rest(then, outcome);
    fl_buffer_printf(&finding->summary, "; then %s", fl_buffer_text(then));
    if (analysis->endings->outcome_count > 1)
        describe_restart(analysis, finding, outcome);
    fl_add_evidence(finding, FL_ATTRS(FL_TIME("lead_s", outcome->lead),
                                      FL_NUMBER("restart", outcome->attempt->restart)));
}

static struct fl_finding *finding_on(struct fl_analysis *analysis, const struct fl_outcome *outcome)
{
    const struct fl_ending *first = fl_named_ending(outcome);
    const char *kind = outcome->stuck                     ? "hang"
                       : first->kind == FL_END_OOM_KILLED ? "oom_kill"
                       : first->kind == FL_END_GPU_OOM    ? "gpu_oom"
                                                          : "crash";
    for (size_t i = 0; i < analysis->finding_count; i++) {
        struct fl_finding *finding = &analysis->findings[i];
        if (fl_rank_of(&analysis->facts, finding->process) == first->rank &&
            strcmp(finding->kind, kind) == 0)
            return finding;
    }
    return NULL;
}

/* A signal shows nothing of its sender, and an exit nothing of its reason. */
static const char *advice_for(const struct fl_outcome *outcome)
{
    if (outcome->stuck)
        return "Find what kept that rank from the collective. If its work is meant to take so "
               "long, raise the timeout.";
    switch (outcome->first->kind) {
    case FL_END_WELL:
        return "Make every rank take the same number of steps and leave together: look for uneven "
               "data, or an early return or exit.";
    case FL_END_CUT_OFF:
        return "Ask the scheduler or the administrators about that host (sacct, sinfo -R, "
               "pbsnodes), and leave it out of the next run.";
    case FL_END_STOPPED:
    case FL_END_KILLED:
        return "Find who sent that signal: a user, the scheduler, or a memory watchdog on that "
               "host.";
    default:
        return "Read that rank's last output, which `floodline analyze` shows.";
    }
}

static void describe_plain(const struct fl_facts *facts, struct fl_finding *finding,
                           const struct fl_outcome *outcome)
{
    const struct fl_ending *first = outcome->first;
    struct fl_buffer *headline = &finding->headline;
    fl_buffer_puts(headline, finding->confidence == FL_HIGH ? "" : "likely ");
    if (outcome->stuck) {
        fl_buffer_printf(headline, "a hang: all ranks but %" PRId64 " timed out waiting",
                         first->rank->rank);
    } else if (first->kind == FL_END_CUT_OFF) {
        const char *host = first->process->node->name;
        fl_buffer_printf(headline, "a lost host: the recording of %s stops at %s",
                         host ? host : "one", fl_duration(first->time).text);
    } else {
        fl_buffer_puts(headline, headline->len ? "because " : "");
        fl_name_first(headline, outcome);
        fl_buffer_byte(headline, ' ');
        fl_describe_ending(headline, first);
        fl_buffer_puts(headline, first->kind == FL_END_WELL ? " while others still needed it" : "");
    }
    struct fl_buffer *who = fl_add_detail(finding, outcome->stuck ? "stuck" : "process");
    fl_name_process(who, facts, first->process);
    fl_buffer_printf(&finding->summary, "%s: %s", fl_buffer_text(headline), fl_buffer_text(who));
    if (!outcome->stuck && first->kind != FL_END_CUT_OFF)
        fl_buffer_printf(&finding->summary, " at %s", fl_duration(first->time).text);
}

/* MPI ends a rank whose call was wrong with a plain exit, after saying why. */
static void quote_mpi_error(const struct fl_facts *facts, struct fl_finding *finding)
{
    static const char *const signs[] = { "An error occurred in MPI_", "MPI_ERR_",
                                         "Fatal error in " };
    size_t quoted = 0;
    for (size_t sign = 0; sign < FL_COUNT(signs); sign++) {
        const char *words = NULL;
        for (size_t i = 0; i < facts->line_count && !words; i++)
            words = strstr(fl_buffer_text(&facts->lines[i].text), signs[sign]);
        if (words && strstr(words, "MPI_"))
            fl_text_for_terminal(fl_add_detail(finding, quoted++ ? "" : "printed"), words,
                                 QUOTE_COLUMNS);
    }
}

static bool have_others_complained(const struct fl_outcome *outcome)
{
    for (size_t i = 0; i < outcome->attempt->count; i++)
        if (fl_is_complaint(&outcome->endings[i]) && &outcome->endings[i] != outcome->first)
            return true;
    return false;
}

/* For a first failure that no other finding is about. */
static struct fl_finding *add_plain(struct fl_analysis *analysis, const struct fl_outcome *outcome)
{
    const struct fl_ending *first = outcome->first;
    struct fl_finding *finding =
        fl_add_finding(analysis, outcome->stuck ? "hang" : "crash", outcome->confidence);
    if (!finding)
        return NULL;
    finding->process = first->process;
    finding->node = first->process->node;
    const struct fl_open_span *open = fl_scopes_innermost(&analysis->scopes, first->process);
    finding->scope = open ? open->scope.name : NULL;
    describe_plain(&analysis->facts, finding, outcome);
    if (!outcome->stuck && outcome == fl_leading_outcome(analysis))
        quote_mpi_error(&analysis->facts, finding);
    const struct fl_last_stack *last = fl_telling_thread(&analysis->profile, first->process);
    /* Where one that was ended happened to be is no cause, unless it stood there. */
    if (outcome->stuck && last) {
        finding->stack = last->stack;
        finding->place = fl_blame(last->stack);
        fl_buffer_puts(&finding->details[0].text, ", last seen at ");
        fl_name_place(&finding->details[0].text, &finding->place);
    }
    fl_buffer_puts(&finding->advice, advice_for(outcome));
    if (!outcome->stuck && outcome->confidence > FL_LOW && have_others_complained(outcome))
        fl_buffer_puts(&finding->advice, " The other ranks' errors only follow from it.");
    fl_add_evidence(finding,
                    FL_ATTRS(FL_TEXT("source", "endings"),
                             FL_TEXT("cause", outcome->stuck ? NULL : fl_ending_name(first->kind)),
                             FL_TIME("time_s", first->time), FL_NUMBER("signal", first->signal),
                             FL_NUMBER("exit_code", first->exit_code),
                             FL_NUMBER("alike", (int64_t)first->alike - 1)));
    return finding;
}

int fl_find_first_failures(struct fl_analysis *analysis)
{
    const struct fl_endings *endings = analysis->endings;
    for (size_t i = endings->outcome_count; i--;) {
        const struct fl_outcome *outcome = &endings->outcomes[i];
        if (!fl_is_reported(analysis, outcome))
            continue;
        struct fl_finding *finding =
            outcome->odd ? fl_add_odd_rank(analysis, outcome) : finding_on(analysis, outcome);
        bool last = outcome == fl_last_outcome(analysis);
        bool told = outcome->stuck ? last && fl_has_finding(analysis, "hang")
                                   : outcome->first->crash != NULL;
        if (!finding && !told && !outcome->odd && outcome->first->kind < FL_END_CRASHED)
            finding = add_plain(analysis, outcome);
        if (finding)
            elaborate(analysis, finding, outcome);
    }
    return 0;
}

void fl_lead_with_first_failure(struct fl_analysis *analysis)
{
    const struct fl_outcome *outcome = fl_leading_outcome(analysis);
    struct fl_finding *findings = analysis->findings;
    struct fl_finding *finding = outcome && outcome->first ? finding_on(analysis, outcome) : NULL;
    /* What it ran out of, or a GPU's fault, says more than the crash itself. */
    if (!finding ||
        (findings->explains_crash && (!findings->process || outcome->first->crash ||
                                      fl_ending_of(analysis, findings->process) == outcome->first)))
        return;
    struct fl_finding moved = *finding;
    memmove(findings + 1, findings, (size_t)(finding - findings) * sizeof moved);
    *findings = moved;
    findings->told = findings->minor = false;
}
