/* Finds a straggler from each rank's totals of scopes, which outlast thinning. Whole steps take
 * equally long on all ranks: the slow one shows by more time at work, and less in the collective.
 */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/straggler.h"
#include "base/clock.h"

#define LEAST_EXCESS ((double)FL_MILLISECOND)
/* Where ranks share cores, each may wait some time slices for its turn. */
#define LEAST_CROWDED_EXCESS (8.0 * FL_MILLISECOND)
#define LEAST_COST (200.0 * FL_MILLISECOND)
#define LEAST_SHARE 0.08
#define LEAST_RATIO 1.15
#define CROWDED_MARGIN 1.25
#define STANDARD_ERRORS 5.0
/* Times the median distance of ranks from their median. */
#define SPREADS 6.0
/* An inner scope is named if it has this much of an outer one's excess. */
#define MOST_OF_IT 0.75
enum {
    MOST_SCOPES = 32,
    FEWEST_PASSES = 8,
    TRIMMED_PARTS = 25, /* the longest of so many passes is left out */
    FEWEST_TRIMMED = 2,
    FEWEST_SLOW_PASSES = 5,
    RANKS_FOR_SPREAD = 8,
    UNEVEN_PARTS = 50, /* ranks' counts of passes may differ by one in so many */
};

/* How likely a scope's time is a wait for other ranks. */
enum role {
    LOADING,
    WORKING,
    FORWARD, /* DistributedDataParallel sends buffers there */
    BACKWARD,
    COLLECTIVE
};

struct cell {
    const struct fl_total *total; /* NULL if the rank has too few passes */
    struct fl_moments time;
};

/* One scope on all ranks. */
struct row {
    const struct fl_scope *scope;
    enum role role;
    struct cell *cells;
    size_t present;
    size_t low, high, least, most; /* the ranks with the two median times, and the extremes */
    double spread, deviation;      /* between ranks, and within a typical one */
};

struct table {
    const struct fl_analysis *analysis;
    const struct fl_attempt *attempt;
    struct row rows[MOST_SCOPES];
    size_t count;
    const struct row *wait; /* or NULL */
    struct ranked {
        double value;
        size_t index;
    } * order;
    bool *slow;
};

struct suspicion {
    const struct row *row;
    size_t index, typical, slow;
    double excess, cost; /* for each pass, and in all */
    int64_t slow_passes;
};

static enum role role_of(const char *name)
{
    static const char *const collectives[] = {
        "reduce",  "barrier", "sync",      "wait",       "comm",     "gather",
        "scatter", "bcast",   "broadcast", "halo",       "recv",     "exchange",
        "send",    "nccl",    "mpi_",      "collective", "alltoall", "all_to_all",
    };
    if (strcasestr(name, "data") || strcasestr(name, "load"))
        return LOADING;
    for (size_t i = 0; i < FL_COUNT(collectives); i++)
        if (strcasestr(name, collectives[i]))
            return COLLECTIVE;
    return strcasestr(name, "backward")  ? BACKWARD
           : strcasestr(name, "forward") ? FORWARD
                                         : WORKING;
}

static int by_value(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    if (a->value != b->value)
        return a->value < b->value ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static double sort_for_median(struct ranked *order, size_t count)
{
    qsort(order, count, sizeof *order, by_value);
    return order[(count - 1) / 2].value;
}

static void summarize(struct row *row, struct ranked *order, size_t ranks)
{
    size_t count = 0;
    for (size_t i = 0; i < ranks; i++) {
        struct cell *cell = &row->cells[i];
        if (!cell->total)
            continue;
        int64_t passes = cell->total->count;
        int64_t kept = passes - fl_max(FEWEST_TRIMMED, passes / TRIMMED_PARTS);
        cell->time = fl_histogram_moments(&cell->total->durations, (uint64_t)kept);
        order[count++] = (struct ranked){ cell->time.mean, i };
    }
    double median = sort_for_median(order, count);
    row->low = order[(count - 1) / 2].index;
    row->high = order[count / 2].index;
    row->least = order[0].index;
    row->most = order[count - 1].index;
    for (size_t i = 0; i < count; i++)
        order[i].value = fabs(order[i].value - median);
    row->spread = count >= RANKS_FOR_SPREAD ? sort_for_median(order, count) : 0;
    for (size_t i = 0; i < count; i++)
        order[i].value = row->cells[order[i].index].time.deviation;
    row->deviation = sort_for_median(order, count);
}

static int add_row(struct table *table, const struct fl_group *group)
{
    const struct fl_attempt *attempt = table->attempt;
    struct row row = { .scope = &group->total.scope,
                       .role = role_of(group->total.scope.name),
                       .cells = calloc(attempt->count, sizeof *row.cells) };
    if (!row.cells)
        return -ENOMEM;
    for (size_t i = 0; i < group->counted.count; i++) {
        const struct fl_total *total = group->counted.items[i];
        const struct fl_rank_facts *rank = fl_rank_numbered(attempt, total->rank);
        if (!rank || total->count < FEWEST_PASSES || fl_is_background(&total->scope))
            continue;
        struct cell *cell = &row.cells[rank - attempt->ranks];
        row.present += !cell->total;
        if (!cell->total || total->count > cell->total->count)
            cell->total = total;
    }
    if (row.present < 2 || 2 * row.present <= attempt->count) {
        free(row.cells);
        return 0;
    }
    summarize(&row, table->order, attempt->count);
    table->rows[table->count++] = row;
    return 0;
}

static double mean_of(const struct row *row, size_t index)
{
    return row->cells[index].time.mean;
}

/* How much longer one rank spent in the scope than another, over the passes of both. */
static double surplus(const struct row *row, size_t index, size_t other)
{
    const struct fl_total *a = row->cells[index].total, *b = row->cells[other].total;
    return a && b ? (mean_of(row, index) - mean_of(row, other)) * (double)fl_min(a->count, b->count)
                  : 0;
}

/* Where the ranks differ most. A collective of the job's own makes `backward` plain work. */
static void choose_wait(struct table *table)
{
    double widest = 0;
    for (const struct row *row = table->rows; row < table->rows + table->count; row++) {
        double width = surplus(row, row->most, row->least) * (row->role == COLLECTIVE ? 2 : 1);
        if (row->role >= BACKWARD && width > widest) {
            widest = width;
            table->wait = row;
        }
    }
}

/* Those that rank 0 makes beyond another rank's, as when it alone evaluates. */
static int64_t own_passes(const struct table *table, const struct row *row, size_t other)
{
    const struct fl_total *zero = row->cells[0].total, *usual = row->cells[other].total;
    int64_t more = zero && usual && !table->attempt->ranks[0].rank ? zero->count - usual->count : 0;
    return more > 1 && more > usual->count / UNEVEN_PARTS ? more : 0;
}

/* Rank 0 is often a little slower or seldom much slower, for the good of all. */
static bool is_rank_zeros_chore(const struct table *table, const struct suspicion *suspicion)
{
    const struct row *row = suspicion->row;
    const struct fl_total *total = row->cells[suspicion->index].total;
    if (table->attempt->ranks[suspicion->index].rank)
        return false;
    int64_t own = own_passes(table, row, suspicion->typical);
    if (own && suspicion->slow_passes - own < (total->count - own) / 2)
        return true;
    for (size_t i = 0; i < table->count && row == table->wait; i++)
        if (own_passes(table, &table->rows[i], suspicion->typical))
            return true;
    if (fl_is_phase(row->scope) && row != table->wait)
        return false;
    int64_t steps =
        table->wait && table->wait->cells[0].total ? table->wait->cells[0].total->count : 0;
    return fl_is_chore(row->scope->name) || 2 * total->count < steps ||
           4 * suspicion->slow_passes < 3 * total->count;
}

/* Rank 0's own passes may be short ones, and the others may await its chores in `forward`. So it is
 * no measure of another rank, unless it is seen to wait for that one. */
static bool is_slow_only_beside_rank_zero(const struct table *table,
                                          const struct suspicion *suspicion)
{
    const struct row *row = suspicion->row;
    return !table->attempt->ranks[suspicion->typical].rank && row != table->wait &&
           (row->role == FORWARD || own_passes(table, row, suspicion->index)) &&
           !(table->wait && surplus(table->wait, 0, suspicion->index) > suspicion->cost / 2);
}

/* Passes of the slow rank that lie beyond the usual, if chance does not give it so many. */
static int64_t count_slow_passes(const struct row *row, size_t slow, size_t usual, double excess)
{
    int64_t threshold = llround(fmin(mean_of(row, usual) + excess / 2, (double)(INT64_MAX / 2)));
    const struct fl_total *a = row->cells[slow].total, *b = row->cells[usual].total;
    double count = (double)fl_histogram_above(&a->durations, threshold);
    double chance = (double)fl_histogram_above(&b->durations, threshold) / (double)b->count;
    double expected = fmax(chance * (double)a->count, 1);
    double doubt = sqrt(expected * fmax(1 - chance, 0) * 2);
    return count >= FEWEST_SLOW_PASSES && count >= expected + 3 * doubt ? llround(count) : 0;
}

static bool is_more_than_crowding(const struct table *table, const struct suspicion *suspicion)
{
    const struct fl_rank_facts *rank = &table->attempt->ranks[suspicion->index];
    const struct row *row = suspicion->row;
    double crowding = (double)fl_crowding(table->attempt, rank);
    double own = mean_of(row, suspicion->index), usual = mean_of(row, suspicion->typical);
    if (crowding <= 1)
        return true;
    if (suspicion->excess < LEAST_CROWDED_EXCESS)
        return false;
    if (row == table->wait) /* it next to never waits */
        return 2 * crowding * own < usual;
    double more_cpu =
        (double)rank->main->cpu - (double)table->attempt->ranks[suspicion->typical].main->cpu;
    return own > usual * crowding * CROWDED_MARGIN ||
           (own > usual * crowding / CROWDED_MARGIN && more_cpu > suspicion->cost / 2 / crowding &&
            more_cpu > (double)rank->main->cpu / 4);
}

/* A slow rank is longer in a scope of work, or shorter in the one in which all wait. */
static bool suspect(const struct table *table, const struct row *row, struct suspicion *out)
{
    bool waits = row == table->wait;
    size_t index = waits ? row->least : row->most, typical = waits ? row->high : row->low;
    size_t longer = waits ? typical : index, shorter = waits ? index : typical;
    const struct fl_total *total = row->cells[index].total;
    double excess = mean_of(row, longer) - mean_of(row, shorter);
    double noise =
        fmin(row->deviation, row->cells[shorter].time.deviation * (waits ? 1 : INFINITY));
    *out = (struct suspicion){ row, index, typical, 0, excess, surplus(row, longer, shorter), 0 };
    if (excess < LEAST_EXCESS || mean_of(row, longer) < mean_of(row, shorter) * LEAST_RATIO ||
        excess < STANDARD_ERRORS * noise * sqrt(2 / (double)total->count) ||
        excess < SPREADS * row->spread || out->cost < LEAST_COST ||
        out->cost < LEAST_SHARE * ((double)total->last - (double)total->first))
        return false;
    out->slow_passes = count_slow_passes(row, longer, shorter, excess);
    for (size_t i = 0; i < table->attempt->count; i++)
        out->slow +=
            row->cells[i].total && fabs(mean_of(row, i) - mean_of(row, index)) < excess / 2;
    /* A scope around the collective is long on those that wait. */
    bool waited = !waits && table->wait && surplus(table->wait, index, typical) > out->cost / 2;
    return out->slow_passes && !waited && !is_rank_zeros_chore(table, out) &&
           !is_slow_only_beside_rank_zero(table, out) && is_more_than_crowding(table, out);
}

/* Between two halves of the ranks, only what the scopes are for says which waits for which. */
static bool is_likelier(const struct suspicion *a, const struct suspicion *b)
{
    if (a->slow != b->slow && a->index != b->index)
        return a->slow < b->slow;
    if (a->index != b->index && a->row->role != b->row->role)
        return a->row->role < b->row->role;
    bool inner = mean_of(a->row, a->typical) * (double)a->row->cells[a->typical].total->count <
                 mean_of(b->row, b->typical) * (double)b->row->cells[b->typical].total->count;
    return inner ? a->cost >= MOST_OF_IT * b->cost : MOST_OF_IT * a->cost > b->cost;
}

/* Whether the other half looks just as slow in a scope of the same sort. */
static bool is_mirrored(const struct table *table, const struct suspicion *best)
{
    for (const struct row *row = table->rows; row < table->rows + table->count; row++)
        if (!table->wait && 2 * best->slow >= best->row->present && row->role == best->row->role &&
            surplus(row, best->typical, best->index) > best->cost / 2)
            return true;
    return false;
}

static bool has_chore_to_match(const struct table *table, const struct suspicion *best)
{
    const struct fl_totals *totals = &table->analysis->scopes.totals;
    double chores = 0;
    for (size_t i = 0; i < totals->count && !table->attempt->ranks[best->index].rank; i++)
        if (totals->items[i]->rank == 0 && fl_is_chore(totals->items[i]->scope.name))
            chores += (double)totals->items[i]->total;
    return chores > best->cost / 2 && (best->row == table->wait || !fl_is_phase(best->row->scope));
}

static bool find_best(const struct table *table, struct suspicion *best)
{
    struct suspicion next;
    for (const struct row *row = table->rows; row < table->rows + table->count; row++) {
        bool own_wait = table->wait && table->wait->role == COLLECTIVE;
        if (row->role < (own_wait ? COLLECTIVE : BACKWARD) && suspect(table, row, &next) &&
            (!best->row || is_likelier(&next, best)))
            *best = next;
    }
    if (!best->row && table->wait && suspect(table, table->wait, &next))
        *best = next;
    return best->row && !is_mirrored(table, best) && !has_chore_to_match(table, best);
}

static void conclude(struct table *table, const struct suspicion *best, struct fl_straggler *found)
{
    const struct row *row = best->row, *wait = table->wait;
    const struct fl_total *total = row->cells[best->index].total;
    bool awaited = wait && surplus(wait, best->typical, best->index) > best->cost / 2;
    *found = (struct fl_straggler){
        .rank = &table->attempt->ranks[best->index],
        .typical = &table->attempt->ranks[best->typical],
        .scope = row == wait ? NULL : row->scope,
        .wait = awaited ? wait->scope : NULL,
        .own = llround(mean_of(row, best->index)),
        .usual = llround(mean_of(row, best->typical)),
        .excess = llround(best->excess),
        .passes = total->count,
        .slow_passes = fl_min(best->slow_passes, total->count),
        .cost = llround(fmin(best->cost, (double)total->last - (double)total->first)),
        .period = total->last - total->first,
        .confidence = awaited && row != wait ? FL_HIGH : FL_MEDIUM,
    };
    for (size_t i = 0; i < table->attempt->count; i++)
        table->slow[i] = row->cells[i].total &&
                         fabs(mean_of(row, i) - mean_of(row, best->index)) < best->excess / 2;
    fl_note_slow_ranks(found, table->attempt, table->slow);
}

int fl_straggler_by_scopes(const struct fl_analysis *analysis, const struct fl_attempt *attempt,
                           struct fl_straggler *found, bool *able)
{
    const struct fl_groups *names = &analysis->scopes.names;
    struct table table = { .analysis = analysis,
                           .attempt = attempt,
                           .order = calloc(attempt->count, sizeof *table.order),
                           .slow = calloc(attempt->count, sizeof *table.slow) };
    int result = table.order && table.slow ? 0 : -ENOMEM;
    for (size_t i = 0; i < names->count && table.count < MOST_SCOPES && !result; i++)
        if (2 * names->items[i].counted.count > attempt->count)
            result = add_row(&table, &names->items[i]);
    choose_wait(&table);
    *able = table.wait;
    struct suspicion best = { 0 };
    if (!result && find_best(&table, &best))
        conclude(&table, &best, found);
    for (size_t i = 0; i < table.count; i++)
        free(table.rows[i].cells);
    free(table.order);
    free(table.slow);
    return result;
}
