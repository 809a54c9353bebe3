/* The keys `first_failure`, `attempts` and `stuck_ranks` of `analyze --json`. */
#include "analysis/stuck_ranks.h"
#include "views/stack_forms.h"
#include "views/verdict_forms.h"

static void write_how(struct fl_json *json, const struct fl_ending *ending)
{
    const struct fl_crash *crash = ending->crash;
    struct fl_place place =
        fl_blame(crash && crash->stack_time == crash->time ? crash->stack : NULL);
    fl_json_text(json, "ending", fl_ending_name(ending->kind));
    fl_json_integer(json, "exit_code", ending->exit_code);
    fl_json_integer(json, "signal", ending->signal);
    fl_json_text(json, "exception", crash && *crash->exception ? crash->exception : NULL);
    fl_json_place(json, &place);
}

static void write_first(struct fl_json *json, const struct fl_outcome *outcome)
{
    const struct fl_ending *first = outcome ? fl_named_ending(outcome) : NULL;
    if (!first) {
        fl_json_text(json, "first_failure", NULL);
        return;
    }
    fl_json_open(json, "first_failure", '{');
    fl_json_integer(json, "rank", first->rank->rank);
    fl_json_text(json, "host", first->process->node->name);
    fl_json_integer(json, "pid", first->process->pid);
    fl_json_integer(json, "restart", outcome->attempt->restart);
    fl_json_seconds(json, "time_s", first->time);
    fl_json_seconds(json, "lead_s", outcome->odd ? FL_UNKNOWN : outcome->lead);
    fl_json_text(json, "confidence", fl_confidence_names[fl_named_confidence(outcome)]);
    fl_json_flag(json, "stuck", outcome->stuck);
    fl_json_flag(json, "shared", outcome->shared);
    fl_json_flag(json, "out_of_step", outcome->odd != NULL);
    write_how(json, first);
    fl_json_close(json, '}');
}

static void write_groups(struct fl_json *json, const struct fl_outcome *outcome)
{
    const struct fl_ending *leaders[FL_MOST_ENDING_GROUPS];
    size_t count = fl_ending_groups(outcome, leaders, FL_COUNT(leaders));
    fl_json_open(json, "endings", '[');
    for (size_t i = 0; i < count; i++) {
        struct fl_rank_ranges ranks = { 0 };
        int64_t time = fl_ranks_alike(&ranks, outcome, leaders[i], NULL);
        fl_json_open(json, NULL, '{');
        fl_json_ranks(json, "ranks", &ranks);
        fl_json_integer(json, "count", ranks.ranks);
        fl_json_seconds(json, "time_s", leaders[i]->kind == FL_END_NONE ? FL_UNKNOWN : time);
        write_how(json, leaders[i]);
        fl_json_close(json, '}');
        fl_ranges_free(&ranks);
    }
    fl_json_close(json, ']');
}

static void write_attempt(struct fl_json *json, const struct fl_analysis *analysis,
                          const struct fl_outcome *outcome)
{
    struct fl_rank_ranges missing = { 0 }, cut_off = { 0 };
    if (!fl_is_selected(analysis->facts.run))
        fl_unrecorded_ranks(&missing, outcome->attempt);
    fl_cut_off_ranks(&cut_off, outcome);
    fl_json_open(json, NULL, '{');
    fl_json_integer(json, "restart", outcome->attempt->restart);
    fl_json_integer(json, "world_size", outcome->attempt->world_size);
    fl_json_integer(json, "recorded", (int64_t)outcome->attempt->count);
    fl_json_ranks(json, "missing_ranks", &missing);
    fl_json_ranks(json, "cut_off_ranks", &cut_off);
    fl_json_flag(json, "recovered", fl_has_recovered(analysis, outcome));
    write_first(json, outcome);
    write_groups(json, outcome);
    fl_json_close(json, '}');
    fl_ranges_free(&missing);
    fl_ranges_free(&cut_off);
}

static void write_stuck(struct fl_json *json, const struct fl_stuck_ranks *stuck)
{
    fl_json_open(json, "stuck_ranks", '[');
    for (size_t i = 0; stuck && i < stuck->group_count; i++) {
        const struct fl_stuck_rank *leader = stuck->groups[i];
        struct fl_rank_ranges ranks = { 0 };
        fl_ranks_stuck_with(&ranks, stuck, leader);
        fl_json_open(json, NULL, '{');
        fl_json_ranks(json, "ranks", &ranks);
        fl_json_integer(json, "count", ranks.ranks);
        fl_json_text(json, "state", fl_state_name(leader->thread.state));
        fl_json_text(json, "wait",
                     leader->seen == FL_UNKNOWN ? NULL : fl_wait_words(leader->thread.wait));
        fl_json_place(json, &leader->thread.place);
        fl_stack_json(json, "stack", leader->thread.stack);
        fl_json_close(json, '}');
        fl_ranges_free(&ranks);
    }
    fl_json_close(json, ']');
}

void fl_attempts_json(struct fl_json *json, const struct fl_analysis *analysis)
{
    const struct fl_endings *endings = analysis->endings;
    const struct fl_outcome *failed = NULL;
    for (size_t i = 0; i < endings->outcome_count; i++)
        failed = endings->outcomes[i].first ? &endings->outcomes[i] : failed;
    const struct fl_outcome *leading = fl_leading_outcome(analysis);
    write_first(json, leading && leading->first ? leading : failed);
    fl_json_open(json, "attempts", '[');
    for (size_t i = 0; i < endings->outcome_count; i++)
        write_attempt(json, analysis, &endings->outcomes[i]);
    fl_json_close(json, ']');
    write_stuck(json, analysis->stuck);
}
