/* The job's series, where only some of its processes are chosen: the sum of theirs. */
#include <stdlib.h>

#include "base/order.h"
#include "recording/selection/selector.h"

/* Above any real amount. Sums wrap around, so that a forged file gives only nonsense. */
#define CEILING (INT64_C(1) << 60)

enum {
    MEMORY,
    CPU,
    PROCESSES,
    SUMS
};

/* At one of the job's rows. */
struct fl_tick {
    int64_t time;
    uint64_t sums[SUMS]; /* first their changes since the tick before */
    int64_t spike;       /* above the memory, since the tick before */
    int64_t bound;       /* the whole job's high */
    int64_t high, peak;
};

struct share {
    int64_t sums[SUMS], time, hwm;
};

struct summing {
    struct fl_selector *selector;
    struct fl_tick *ticks;
    size_t count, capacity;
    struct share *shares; /* by track index */
    bool measured[SUMS];
};

static bool is_job(const struct fl_rows *rows)
{
    return fl_track_is(rows->track, "job") && strcmp(rows->layout->name, "job") == 0;
}

static int64_t amount(const int64_t *column, size_t row)
{
    return column && column[row] >= 0 ? fl_min(column[row], CEILING) : FL_UNKNOWN;
}

static void add_ticks(void *context, const struct fl_rows *rows)
{
    struct summing *summing = context;
    if (!is_job(rows))
        return;
    if (!FL_RESERVE(summing->ticks, summing->capacity, summing->count + rows->count)) {
        summing->selector->failed = true;
        return;
    }
    const int64_t *high = fl_rows_column(rows, "high");
    for (size_t i = 0; i < rows->count; i++)
        summing->ticks[summing->count++] =
            (struct fl_tick){ .time = rows->times[i], .bound = amount(high, i) };
}

/* The first at or after `time`; or NULL. */
static struct fl_tick *tick_at(const struct summing *summing, int64_t time)
{
    size_t low = FL_COUNT_BELOW(summing->ticks, summing->count, time, time);
    return low < summing->count ? &summing->ticks[low] : NULL;
}

static void change(struct summing *summing, struct fl_tick *tick, struct share *share, size_t sum,
                   int64_t value)
{
    if (!tick || value == FL_UNKNOWN)
        return;
    tick->sums[sum] += (uint64_t)(value - share->sums[sum]);
    share->sums[sum] = value;
    summing->measured[sum] |= value != 0;
}

static void add_process(void *context, const struct fl_rows *rows)
{
    struct summing *summing = context;
    if (!fl_track_is(rows->track, "process") || strcmp(rows->layout->name, "process") != 0)
        return;
    struct share *share = &summing->shares[rows->track->index];
    const int64_t *own = fl_rows_column(rows, "own"), *rss = fl_rows_column(rows, "rss");
    const int64_t *tables = fl_rows_column(rows, "page_tables"), *hwm = fl_rows_column(rows, "hwm");
    const int64_t *user = fl_rows_column(rows, "cpu_user");
    const int64_t *system = fl_rows_column(rows, "cpu_system");
    for (size_t i = 0; i < rows->count; i++) {
        struct fl_tick *tick = tick_at(summing, share->time = rows->times[i]);
        int64_t memory = fl_or(amount(own, i), amount(rss, i));
        if (memory != FL_UNKNOWN)
            change(summing, tick, share, MEMORY, memory + fl_or(amount(tables, i), 0));
        if (amount(user, i) != FL_UNKNOWN)
            change(summing, tick, share, CPU, amount(user, i) + fl_or(amount(system, i), 0));
        if (tick && amount(hwm, i) > share->hwm && amount(rss, i) != FL_UNKNOWN)
            tick->spike = fl_max(tick->spike, amount(hwm, i) - amount(rss, i));
        share->hwm = fl_or(amount(hwm, i), share->hwm);
    }
}

static void add_life(struct summing *summing, const struct fl_track *process)
{
    struct share *share = &summing->shares[process->index];
    int64_t start = fl_attrs_number(process->attrs, "start");
    int64_t end = fl_attrs_number(process->attrs, "end");
    change(summing, tick_at(summing, start), share, PROCESSES, 1);
    if (end == FL_UNKNOWN)
        return;
    struct fl_tick *gone = tick_at(summing, fl_max(end, share->time + 1));
    change(summing, gone, share, MEMORY, 0);
    change(summing, gone, share, PROCESSES, 0);
}

static void accumulate(struct summing *summing)
{
    uint64_t sums[SUMS] = { 0 };
    int64_t peak = FL_UNKNOWN;
    for (struct fl_tick *tick = summing->ticks; tick < summing->ticks + summing->count; tick++) {
        for (size_t i = 0; i < SUMS; i++) {
            sums[i] += tick->sums[i];
            tick->sums[i] = summing->measured[i] ? sums[i] % CEILING : (uint64_t)FL_UNKNOWN;
        }
        int64_t memory = (int64_t)tick->sums[MEMORY];
        /* A high-water mark also rises with mapped files, which the job's `high` leaves out. */
        tick->high = memory == FL_UNKNOWN
                         ? memory
                         : fl_max(memory, fl_min(memory + tick->spike, tick->bound));
        tick->peak = peak = fl_max(peak, tick->high);
    }
}

void fl_job_sum_find(struct fl_selector *selector, size_t stream)
{
    struct summing summing = { .selector = selector,
                               .shares = calloc(selector->track_count + 1, sizeof(struct share)) };
    selector->failed |= !summing.shares;
    if (!summing.shares)
        return;
    struct fl_visitor visitor = { .rows = add_ticks, .context = &summing };
    fl_pass_run(fl_pass_over(selector, stream, &visitor));
    visitor.rows = add_process;
    fl_pass_run(fl_pass_over(selector, stream, &visitor));
    const struct fl_catalog *catalog = &selector->reader->streams[stream].catalog;
    for (size_t i = 0; i < catalog->count; i++) {
        const struct fl_track *track = &catalog->entries[i]->track;
        if (fl_track_is(track, "process") && !fl_choice_of(track)->left_out)
            add_life(&summing, track);
    }
    if (summing.count)
        accumulate(&summing);
    free(summing.shares);
    selector->streams[stream].ticks = summing.ticks;
    selector->streams[stream].tick_count = summing.count;
}

static int64_t value_of(const struct fl_tick *tick, const char *column)
{
    return strcmp(column, "memory") == 0      ? (int64_t)tick->sums[MEMORY]
           : strcmp(column, "cpu") == 0       ? (int64_t)tick->sums[CPU]
           : strcmp(column, "processes") == 0 ? (int64_t)tick->sums[PROCESSES]
           : strcmp(column, "high") == 0      ? tick->high
           : strcmp(column, "peak") == 0      ? tick->peak
                                              : FL_UNKNOWN;
}

void fl_job_sum_apply(const struct fl_pass *pass, const struct fl_rows *rows, size_t first)
{
    if (first + rows->count > pass->choice->tick_count || !is_job(rows))
        return;
    for (size_t i = 0; i < rows->layout->column_count; i++)
        for (size_t row = 0; row < rows->count; row++)
            pass->cells[i * rows->count + row] =
                value_of(&pass->choice->ticks[first + row], rows->layout->columns[i].name);
}
