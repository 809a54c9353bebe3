#include "analysis/straggler.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/memory.h"
#include "base/units.h"

enum {
    NAME_COLUMNS = 60,
    COMPARED_LINES = 16,
    WARM_UP_PARTS = 3, /* slow passes that all lie in the first of so many are a warm-up */
    LATE_PASSES = 3,
};

int64_t fl_crowding(const struct fl_attempt *attempt, const struct fl_rank_facts *rank)
{
    const struct fl_node *node = rank->main->node;
    int64_t cores = node->host ? fl_attrs_number(node->host->attrs, "cpus") : 0, ranks = 0;
    for (size_t i = 0; i < attempt->count; i++) {
        const struct fl_node *other = attempt->ranks[i].main->node;
        ranks += other == node || (node->name && other->name && !strcmp(node->name, other->name));
    }
    return cores > 0 ? (ranks - 1) / cores + 1 : 1;
}

void fl_note_slow_ranks(struct fl_straggler *found, const struct fl_attempt *attempt,
                        const bool *slow)
{
    const struct fl_node *host = found->rank->main->node;
    bool whole = host->name;
    for (size_t i = 0; i < attempt->count; i++) {
        const struct fl_rank_facts *rank = &attempt->ranks[i];
        const char *name = rank->main->node->name;
        if (slow[i])
            fl_ranges_add(&found->slow, rank->rank, rank->rank);
        whole = whole && name && slow[i] == (strcmp(name, host->name) == 0);
    }
    found->host = whole && found->slow.ranks > 1 ? host : NULL;
}

/* Totals can't tell a long warm-up from passes that are slow now and then. */
struct timing {
    const struct fl_facts *facts;
    const struct fl_rank_facts *rank;
    const char *scope;
    int64_t threshold, early;
    int64_t seen, slow; /* of the late passes */
};

static void take_spans(void *context, const struct fl_spans *spans)
{
    struct timing *timing = context;
    if (fl_rank_of(timing->facts, fl_facts_process(timing->facts, spans->track)) != timing->rank)
        return;
    for (const struct fl_span *span = spans->items; span < spans->items + spans->count; span++) {
        const struct fl_scope *scope = &spans->scopes[span->scope];
        if (strcmp(scope->name, timing->scope) == 0 && !fl_is_background(scope) &&
            timing->early-- <= 0) {
            timing->seen++;
            timing->slow += span->duration > timing->threshold;
        }
    }
}

static int check_for_warm_up(const struct fl_facts *facts, struct fl_straggler *found)
{
    if (found->passes == FL_UNKNOWN || found->slow_passes > found->passes / 2)
        return 0;
    const struct fl_rank_facts *longer = found->scope ? found->rank : found->typical;
    const struct fl_process_facts *process = longer->main;
    bool thinned = process->node->stream->thinned_until != FL_UNKNOWN;
    struct timing timing = {
        .facts = facts,
        .rank = longer,
        .scope = (found->scope ? found->scope : found->wait)->name,
        .threshold = fl_min(found->own, found->usual) + found->excess / 2,
        .early = thinned ? 0 : found->passes / WARM_UP_PARTS,
    };
    struct fl_visitor visitor = { .spans = take_spans,
                                  .context = &timing,
                                  .stream = process->node->stream };
    int result = fl_reader_scan(facts->reader, &visitor);
    double expected = (double)timing.seen * (double)found->slow_passes / (double)found->passes;
    if (expected >= LATE_PASSES && (double)timing.slow < expected / WARM_UP_PARTS)
        found->rank = NULL;
    return result;
}

static int64_t time_at(const struct fl_hot_spots *lines, const struct fl_place *place)
{
    for (size_t i = 0; i < lines->count; i++)
        if (fl_place_compare(&lines->items[i].place, place) == 0)
            return fl_measured(&lines->items[i].spent, FL_BY_TIME);
    return 0;
}

/* The line that takes most longer than on a typical rank, if it explains much of the cost. */
static int find_line(const struct fl_analysis *analysis, const struct fl_straggler *found,
                     struct fl_hot_spot *line)
{
    struct fl_profile own = fl_profile_of(&analysis->profile, found->rank->main);
    struct fl_profile other = fl_profile_of(&analysis->profile, found->typical->main);
    struct fl_hot_spots lines = { 0 }, usual = { 0 };
    int result = fl_hot_lines(&lines, &own, FL_BY_TIME);
    result = result ? result : fl_hot_lines(&usual, &other, FL_BY_TIME);
    int64_t most = found->cost / 2;
    for (size_t i = 0; i < lines.count && i < COMPARED_LINES && !result; i++) {
        const struct fl_hot_spot *spot = &lines.items[i];
        int64_t more = fl_measured(&spot->spent, FL_BY_TIME) - time_at(&usual, &spot->place);
        if (more > most && spot->place.is_users) {
            most = more;
            *line = *spot;
        }
    }
    free(lines.items);
    free(usual.items);
    return result;
}

static void name_scope(struct fl_buffer *out, const struct fl_scope *scope)
{
    fl_buffer_printf(out, "%s \"", fl_is_phase(scope) ? "phase" : "scope");
    fl_text_for_terminal(out, scope->name, NAME_COLUMNS);
    fl_buffer_byte(out, '"');
}

static void describe_slowness(struct fl_buffer *out, const struct fl_straggler *found)
{
    if (found->scope) {
        name_scope(out, found->scope);
        fl_buffer_printf(out, " takes %s there and %s on other ranks", fl_duration(found->own).text,
                         fl_duration(found->usual).text);
    } else if (found->wait) {
        fl_buffer_printf(out, "it comes %s late to each step's collective, from outside its scopes",
                         fl_duration(found->excess).text);
    } else {
        fl_buffer_puts(out, "its stack samples are seldom in a collective, and the others' often");
    }
    if (found->passes != FL_UNKNOWN && found->slow_passes < found->passes / 4 * 3)
        fl_buffer_printf(out, ", on average: it is slow in %" PRId64 " of %" PRId64 " passes",
                         found->slow_passes, found->passes);
}

static void describe(const struct fl_facts *facts, struct fl_finding *finding,
                     const struct fl_straggler *found)
{
    struct fl_buffer *headline = &finding->headline, *who = fl_add_detail(finding, "slowest");
    fl_buffer_puts(headline,
                   found->confidence == FL_LOW ? "likely a straggler, " : "a straggler, ");
    if (found->host)
        fl_buffer_printf(headline, "host %s with ", found->host->name);
    fl_name_ranks(headline, &found->slow);
    fl_name_process(who, facts, finding->process);
    describe_slowness(fl_add_detail(finding, "slower"), found);
    if (finding->place.frame) {
        struct fl_buffer *where = fl_add_detail(finding, "where");
        fl_buffer_puts(where, "mostly at ");
        fl_name_place(where, &finding->place);
    }
    struct fl_buffer *cost = fl_add_detail(finding, "cost");
    fl_buffer_printf(cost, "about %s, %.0f%% of %s", fl_duration(found->cost).text,
                     fl_percent(found->cost, found->period), fl_duration(found->period).text);
    if (found->wait) {
        fl_buffer_puts(cost, ", which the others spend waiting in ");
        name_scope(cost, found->wait);
    }
    fl_summarize(finding);
}

static const char *advice_for(const struct fl_straggler *found)
{
    if (found->host)
        return "All ranks of that host are slow: check it for other jobs, throttling, CPU binding "
               "and a slow file system, or leave it out.";
    if (found->scope && strcasestr(found->scope->name, "data"))
        return "Check that rank's share of the data, the storage that it reads, and its loader's "
               "workers and cores.";
    return "Check whether that rank has more work than the others, or shares its cores or GPU, or "
           "runs on a slower one.";
}

static void report(struct fl_analysis *analysis, const struct fl_straggler *found,
                   const struct fl_hot_spot *line)
{
    struct fl_finding *finding = fl_add_finding(analysis, "straggler", found->confidence);
    if (!finding)
        return;
    finding->process = found->rank->main;
    finding->node = finding->process->node;
    finding->scope = found->scope ? found->scope->name : NULL;
    finding->place = line->place;
    finding->stack = line->stack;
    describe(&analysis->facts, finding, found);
    fl_buffer_puts(&finding->advice, advice_for(found));
    fl_add_evidence(finding,
                    FL_ATTRS(FL_TEXT("source", found->passes == FL_UNKNOWN ? "stacks" : "scopes"),
                             FL_TIME("own_s", found->scope ? found->own : FL_UNKNOWN),
                             FL_TIME("usual_s", found->scope ? found->usual : FL_UNKNOWN),
                             FL_TIME("excess_s", found->excess), FL_NUMBER("passes", found->passes),
                             FL_NUMBER("slow_passes", found->slow_passes),
                             FL_TIME("cost_s", found->cost), FL_TIME("period_s", found->period),
                             FL_TEXT("wait_scope", found->wait ? found->wait->name : NULL),
                             FL_NUMBER("alike", found->slow.ranks - 1),
                             FL_FLAG("whole_host", found->host != NULL)));
}

/* Totals add up all attempts, so the one with the most ranks stands for them. */
static const struct fl_attempt *fullest_attempt(const struct fl_ranks *ranks)
{
    const struct fl_attempt *attempt = NULL;
    for (size_t i = 0; i < ranks->attempt_count; i++)
        if (!attempt || ranks->attempts[i].count >= attempt->count)
            attempt = &ranks->attempts[i];
    return attempt;
}

int fl_find_straggler(struct fl_analysis *analysis)
{
    const struct fl_attempt *attempt = fullest_attempt(&analysis->facts.ranks);
    if (!attempt || attempt->count < 2)
        return 0;
    struct fl_straggler found = { 0 };
    struct fl_hot_spot line = { 0 };
    bool able = false;
    int result = fl_straggler_by_scopes(analysis, attempt, &found, &able);
    /* Those that waited for a rank that hung or died look as if they had always waited. */
    if (!result && !able && !found.rank && !fl_ending_is_explained(analysis))
        result = fl_straggler_by_stacks(analysis, attempt, &found);
    if (!result && found.rank)
        result = check_for_warm_up(&analysis->facts, &found);
    if (!result && found.rank)
        result = find_line(analysis, &found, &line);
    if (!result && found.rank && !fl_is_late_from_chores(analysis, &found))
        report(analysis, &found, &line);
    result = !result && found.slow.failed ? -ENOMEM : result;
    fl_ranges_free(&found.slow);
    return result;
}
