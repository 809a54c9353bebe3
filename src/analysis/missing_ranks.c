/* Notes on ranks that no finding names: not recorded, not to the end, or all failed alike. */
#include <inttypes.h>

#include "analysis/endings.h"

enum {
    NAMED_HOSTS = 3
};

static void note_unrecorded(struct fl_analysis *analysis, const struct fl_outcome *outcome)
{
    struct fl_rank_ranges ranks = { 0 };
    struct fl_buffer names = { 0 };
    fl_unrecorded_ranks(&ranks, outcome->attempt);
    fl_name_ranks(&names, &ranks);
    bool blameless = outcome->failure != FL_UNKNOWN &&
                     (!outcome->first || outcome->confidence == FL_LOW) && !analysis->last_signal;
    bool unfinished = analysis->node && analysis->node->stream->state == FL_STREAM_GROWING;
    if (ranks.count)
        fl_add_note(analysis, "%s of %" PRId64 " %s missing: nothing of %s was recorded%s%s",
                    fl_buffer_text(&names), outcome->attempt->world_size,
                    ranks.ranks == 1 ? "is" : "are", ranks.ranks == 1 ? "it" : "them",
                    unfinished ? " so far" : "",
                    blameless ? ", and the failure may have begun there" : "");
    fl_buffer_free(&names);
    fl_ranges_free(&ranks);
}

/* A launcher's clean-up may kill recorders too, and a remote one has a note of its own. */
static bool is_worth_a_note(const struct fl_node *node, const struct fl_outcome *outcome)
{
    bool cleaned_up = outcome && outcome->first && outcome->first->kind != FL_END_CUT_OFF &&
                      node->stream->last_time >= outcome->first->time - FL_SECOND;
    return fl_breaks_off(node) && node->name && !cleaned_up &&
           (node->process_count || !fl_is_remote(node));
}

static void note_broken_off(struct fl_analysis *analysis, const struct fl_outcome *outcome)
{
    const struct fl_facts *facts = &analysis->facts;
    struct fl_buffer text = { 0 };
    size_t count = 0;
    for (size_t i = 0; i < facts->node_count && facts->node_count > 1; i++) {
        const struct fl_node *node = &facts->nodes[i];
        if (!is_worth_a_note(node, outcome) || count++ >= NAMED_HOSTS)
            continue;
        fl_buffer_printf(&text, "%s%s%s at %s", count > 1 ? ", of " : "", node->name,
                         count > 1 ? "" : " stops",
                         fl_duration(fl_or(node->stream->last_time, 0)).text);
    }
    if (count > NAMED_HOSTS)
        fl_buffer_printf(&text, ", and of %zu more hosts", count - NAMED_HOSTS);
    struct fl_rank_ranges ranks = { 0 };
    if (outcome)
        fl_cut_off_ranks(&ranks, outcome);
    if (ranks.count) {
        fl_buffer_puts(&text, ", without the end of ");
        fl_name_ranks(&text, &ranks);
    }
    if (count)
        fl_add_note(analysis, "the recording of %s", fl_buffer_text(&text));
    fl_ranges_free(&ranks);
    fl_buffer_free(&text);
}

/* A launcher's own status hides that of its ranks. */
static void note_common_status(struct fl_analysis *analysis, const struct fl_outcome *outcome)
{
    const struct fl_ending *ending = outcome->endings;
    if (!outcome->first && ending->kind == FL_END_EXITED && ending->alike > 1 &&
        ending->alike == outcome->attempt->count)
        fl_add_note(analysis, "all %zu recorded ranks exited with status %" PRId64, ending->alike,
                    ending->exit_code);
}

int fl_find_missing_ranks(struct fl_analysis *analysis)
{
    const struct fl_outcome *outcome = fl_last_outcome(analysis);
    if (outcome && !fl_is_selected(analysis->facts.run) && !analysis->unseen.summary)
        note_unrecorded(analysis, outcome);
    if (outcome)
        note_common_status(analysis, outcome);
    note_broken_off(analysis, outcome);
    return 0;
}
