/* Words for an attempt in which no rank has a failure that is clearly its own. */
#include <inttypes.h>

#include "analysis/endings.h"

enum {
    MESSAGE_COLUMNS = 300
};

#define SAME_ORDER                                                                                 \
    "Make every rank call the same collectives in the same order, with tensors of one size: look " \
    "for a branch, a `continue` or uneven data that only some ranks meet. In PyTorch, "            \
    "TORCH_DISTRIBUTED_DEBUG=DETAIL names the calls that differ."
#define LOST_PEER                                                                                  \
    "Look for a rank that left, came late or skipped a collective, and at the network between "    \
    "the hosts."

static void name_odd(struct fl_buffer *out, const struct fl_outcome *outcome)
{
    struct fl_rank_ranges ranks = { 0 };
    for (const struct fl_ending *at = outcome->odd; at < outcome->endings + outcome->attempt->count;
         at++)
        if (at->out_of_step)
            fl_ranges_add(&ranks, at->rank->rank, at->rank->rank);
    fl_name_ranks(out, &ranks);
    fl_ranges_free(&ranks);
}

static void describe_complaint(const struct fl_analysis *analysis, struct fl_finding *finding,
                               const struct fl_outcome *outcome)
{
    const struct fl_crash *crash = outcome->first->crash;
    const char *words = outcome->mismatch_line;
    if (!words && crash && *crash->message && !fl_crash_lacks_message(crash))
        words = crash->message;
    if (!words && crash)
        words = fl_cause_of_crash(&analysis->facts, crash).printed;
    if (words)
        fl_text_for_terminal(fl_add_detail(finding, "error"), words, MESSAGE_COLUMNS);
}

struct fl_finding *fl_add_odd_rank(struct fl_analysis *analysis, const struct fl_outcome *outcome)
{
    const struct fl_ending *odd = outcome->odd;
    struct fl_finding *finding = fl_add_finding(analysis, "crash", fl_named_confidence(outcome));
    if (!finding)
        return NULL;
    finding->process = odd->process;
    finding->node = odd->process->node;
    finding->scope = fl_scope_at_ending(analysis, odd);
    finding->stack = fl_stack_at_ending(analysis, outcome, odd);
    finding->place = fl_blame(finding->stack);
    fl_buffer_puts(&finding->headline, outcome->mismatched
                                           ? "mismatched collectives, likely because "
                                           : "likely because ");
    name_odd(&finding->headline, outcome);
    fl_buffer_puts(&finding->headline, " fell out of step");
    struct fl_buffer *who = fl_add_detail(finding, "odd");
    fl_name_process(who, &analysis->facts, odd->process);
    fl_buffer_printf(who, " %s", outcome->odd_sign);
    fl_buffer_printf(&finding->summary, "%s: %s", fl_buffer_text(&finding->headline),
                     fl_buffer_text(who));
    describe_complaint(analysis, finding, outcome);
    fl_buffer_puts(&finding->advice, outcome->mismatched ? SAME_ORDER : LOST_PEER);
    fl_add_evidence(finding, FL_ATTRS(FL_TEXT("source", "endings"), FL_TEXT("cause", "out_of_step"),
                                      FL_TIME("time_s", outcome->first->time),
                                      FL_TEXT("printed", outcome->mismatch_line)));
    return finding;
}

void fl_withhold_blame(struct fl_finding *finding, const struct fl_outcome *outcome)
{
    if (outcome->first->unheard && !fl_is_complaint(outcome->first) && !outcome->stuck) {
        if (finding->headline.len)
            fl_buffer_puts(&finding->headline, ", perhaps only in answer to another rank");
        fl_buffer_clear(&finding->advice);
        fl_buffer_puts(&finding->advice, "Read that rank's error in the job's own log. If it tells "
                                         "of a lost peer or a timeout, the cause is elsewhere.");
    }
    if (!fl_is_only_echoes(outcome) || outcome->odd)
        return;
    if (finding->headline.len) {
        fl_buffer_clear(&finding->headline);
        fl_buffer_puts(&finding->headline,
                       outcome->mismatched       ? "mismatched collectives, and nothing shows whose"
                       : outcome->first->unheard ? "a collective failed, and nothing shows why"
                       : outcome->first->kind == FL_END_TIMED_OUT
                           ? "a wait for a rank timed out, and nothing shows for which"
                           : "a peer was lost, and nothing shows which");
    }
    fl_buffer_clear(&finding->advice);
    fl_buffer_puts(&finding->advice, outcome->mismatched ? SAME_ORDER : LOST_PEER);
}
