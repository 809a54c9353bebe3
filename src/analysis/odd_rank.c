/* When every failure only answers another, finds the ranks that were out of step with the rest. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/endings.h"
#include "base/array.h"
#include "base/hash.h"

/* An older stack may be of the step before. */
#define FRESH (20 * FL_MILLISECOND)
enum {
    FEWEST_RANKS = 3,
    MOST_SCOPES = 32,
    NAME_COLUMNS = 60
};

/* One property of every rank. */
struct poll {
    const struct fl_analysis *analysis;
    struct fl_outcome *outcome;
    size_t count;
    uint64_t *answers;
    size_t usual, odd; /* a rank with each answer */
};

/* Whether most give one answer, and all the rest one other. */
static bool has_minority(struct poll *poll)
{
    size_t other = 0, others = 0;
    for (size_t i = 1; i < poll->count; i++) {
        if (poll->answers[i] == poll->answers[0])
            continue;
        if (others++ && poll->answers[i] != poll->answers[other])
            return false;
        other = other ? other : i;
    }
    bool few = 2 * others < poll->count;
    poll->usual = few ? 0 : other;
    poll->odd = few ? other : 0;
    return others && 2 * others != poll->count;
}

static void quote(struct fl_buffer *out, const char *name)
{
    fl_buffer_byte(out, '"');
    fl_text_for_terminal(out, name, NAME_COLUMNS);
    fl_buffer_byte(out, '"');
}

static int by_rank(const void *key, const void *item)
{
    int64_t rank = *(const int64_t *)key, other = ((const struct fl_ending *)item)->rank->rank;
    return (rank > other) - (rank < other);
}

static void add_passes(struct poll *poll, int64_t rank, int64_t passes)
{
    const struct fl_ending *endings = poll->outcome->endings;
    const struct fl_ending *found = bsearch(&rank, endings, poll->count, sizeof *found, by_rank);
    if (found)
        poll->answers[found - endings] += (uint64_t)passes;
}

/* Open ones count, since an exception closes a pass where a signal leaves it open. */
static void count_passes(struct poll *poll, const struct fl_group *group)
{
    const struct fl_scope_facts *scopes = &poll->analysis->scopes;
    memset(poll->answers, 0, poll->count * sizeof *poll->answers);
    for (size_t i = 0; i < group->counted.count; i++)
        add_passes(poll, group->counted.items[i]->rank, group->counted.items[i]->count);
    for (size_t i = 0; i < scopes->open_count && group->counted.count; i++) {
        const struct fl_open_facts *open = &scopes->open[i];
        for (size_t depth = 0; open->process && depth < open->track->open_count; depth++) {
            const struct fl_scope *scope = &open->track->open[depth].scope;
            if (strcmp(scope->name, group->total.scope.name) == 0 &&
                fl_is_phase(scope) == fl_is_phase(&group->counted.items[0]->scope))
                add_passes(poll, open->process->rank, 1);
        }
    }
}

/* Rank 0 makes passes of its own to evaluate or to log, and ranks may have different roles. */
static bool is_a_slip(const struct poll *poll, const char *scope)
{
    uint64_t odd = poll->answers[poll->odd], usual = poll->answers[poll->usual];
    bool trains = strcasestr(scope, "backward") || strcasestr(scope, "optimizer");
    return odd && usual && (odd + 1 == usual || usual + 1 == odd) &&
           (poll->odd || odd < usual || trains);
}

static bool differ_in_passes(struct poll *poll, struct fl_buffer *sign)
{
    const struct fl_groups *names = &poll->analysis->scopes.names;
    /* Totals are of all attempts together. */
    if (poll->analysis->endings->outcome_count > 1)
        return false;
    for (size_t i = 0; i < names->count && i < MOST_SCOPES; i++) {
        const struct fl_scope *scope = &names->items[i].total.scope;
        if (fl_is_background(scope) || scope->origin == FL_ORIGIN_CALL)
            continue;
        count_passes(poll, &names->items[i]);
        if (!has_minority(poll) || !is_a_slip(poll, scope->name))
            continue;
        poll->outcome->ran_ahead = poll->answers[poll->odd] > poll->answers[poll->usual];
        fl_buffer_printf(sign, "had begun %" PRIu64 " passes of ", poll->answers[poll->odd]);
        quote(sign, scope->name);
        fl_buffer_printf(sign, ", and the others %" PRIu64, poll->answers[poll->usual]);
        return true;
    }
    return false;
}

const char *fl_scope_at_ending(const struct fl_analysis *analysis, const struct fl_ending *ending)
{
    if (ending->crash && *ending->crash->exception)
        return *ending->crash->scope ? ending->crash->scope : NULL;
    const struct fl_open_span *open = fl_scopes_innermost(&analysis->scopes, ending->process);
    return open ? open->scope.name : NULL;
}

static void name_scope(struct fl_buffer *out, const struct poll *poll, size_t index)
{
    const char *name = fl_scope_at_ending(poll->analysis, &poll->outcome->endings[index]);
    fl_buffer_puts(out, name ? "in " : "in no phase or scope");
    if (name)
        quote(out, name);
}

static bool differ_in_scope(struct poll *poll, struct fl_buffer *sign)
{
    for (size_t i = 0; i < poll->count; i++) {
        const struct fl_ending *ending = &poll->outcome->endings[i];
        if (!ending->process->probed)
            return false;
        poll->answers[i] = fl_hash_text(1, fl_scope_at_ending(poll->analysis, ending));
    }
    if (!has_minority(poll))
        return false;
    /* An exception that was caught on its way has closed the scopes that it was raised in. */
    const struct fl_ending *odd = &poll->outcome->endings[poll->odd];
    if (odd->crash && *odd->crash->exception && !*odd->crash->scope)
        return false;
    fl_buffer_puts(sign, "was ");
    name_scope(sign, poll, poll->odd);
    fl_buffer_puts(sign, ", and the others ");
    name_scope(sign, poll, poll->usual);
    return true;
}

const struct fl_stack *fl_stack_at_ending(const struct fl_analysis *analysis,
                                          const struct fl_outcome *outcome,
                                          const struct fl_ending *ending)
{
    const struct fl_crash *crash = ending->crash;
    if (crash && crash->stack_time == crash->time && fl_blame(crash->stack).is_users)
        return crash->stack;
    struct fl_profile own = fl_profile_of(&analysis->profile, ending->process);
    for (size_t i = 0; i < own.thread_count; i++)
        if (own.threads[i].sample.tid == ending->process->pid &&
            own.threads[i].sample.time >= outcome->failure - FRESH &&
            fl_blame(own.threads[i].stack).is_users)
            return own.threads[i].stack;
    return NULL;
}

static struct fl_place place_of(const struct poll *poll, size_t index)
{
    return fl_blame(
        fl_stack_at_ending(poll->analysis, poll->outcome, &poll->outcome->endings[index]));
}

static bool differ_in_line(struct poll *poll, struct fl_buffer *sign)
{
    for (size_t i = 0; i < poll->count; i++) {
        struct fl_place place = place_of(poll, i);
        if (!place.frame)
            return false;
        poll->answers[i] =
            fl_hash_text(fl_hash_step(1, place.location.line), place.location.function);
    }
    if (!has_minority(poll))
        return false;
    struct fl_place odd = place_of(poll, poll->odd), usual = place_of(poll, poll->usual);
    fl_buffer_puts(sign, "was at ");
    fl_name_place(sign, &odd);
    fl_buffer_puts(sign, ", and the others at ");
    fl_name_place(sign, &usual);
    return true;
}

/* A rank that is missing may be the cause, and one that still runs may have more to record. */
static bool are_comparable(const struct fl_analysis *analysis, const struct fl_outcome *outcome)
{
    for (size_t i = 0; i < outcome->attempt->count; i++)
        if (outcome->endings[i].kind < FL_END_STOPPED)
            return false;
    return outcome->attempt->count >= FEWEST_RANKS && !fl_is_selected(analysis->facts.run) &&
           (int64_t)outcome->attempt->count == outcome->attempt->world_size;
}

int fl_find_odd_rank(struct fl_analysis *analysis, struct fl_outcome *outcome)
{
    if (!fl_is_only_echoes(outcome) || !are_comparable(analysis, outcome))
        return 0;
    struct poll poll = { .analysis = analysis,
                         .outcome = outcome,
                         .count = outcome->attempt->count,
                         .answers = calloc(outcome->attempt->count, sizeof *poll.answers) };
    if (!poll.answers)
        return -ENOMEM;
    struct fl_buffer sign = { 0 };
    if (differ_in_passes(&poll, &sign) || differ_in_line(&poll, &sign) ||
        differ_in_scope(&poll, &sign)) {
        outcome->odd_sign = fl_analysis_keep(analysis, fl_buffer_text(&sign));
        outcome->odd = outcome->odd_sign ? &outcome->endings[poll.odd] : NULL;
        for (size_t i = 0; i < poll.count; i++)
            outcome->endings[i].out_of_step = poll.answers[i] == poll.answers[poll.odd];
    }
    fl_buffer_free(&sign);
    free(poll.answers);
    return 0;
}
