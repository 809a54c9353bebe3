/* A chapter's samples, added up, and three true moments of each heap in it. Ids of parts stay as
 * they are, so no part is read. */
#include <errno.h>
#include <stdlib.h>

#include "base/array.h"
#include "recording/dictionary.h"
#include "recording/stack_blocks.h"
#include "recording/summary_input.h"
#include "recording/totals.h"

enum {
    MOST_SUMS = 1 << 14,
    MOST_KEPT = 1 << 15,
    MOST_SITES = 1 << 16,
};

struct cells {
    int64_t *values;
    size_t capacity, rows;
};

static int get_cells(struct fl_cursor *in, size_t width, struct cells *cells)
{
    size_t left = FL_MAX_ENTRIES;
    return fl_get_entries(in, &left, width, &cells->values, &cells->capacity, &cells->rows);
}

static int64_t cell(const struct cells *cells, size_t column, size_t row)
{
    return cells->values[column * cells->rows + row];
}

struct sums {
    struct fl_dictionary ids;
    struct fl_sample_entry *items;
    size_t capacity;
    struct cells cells;
};

static int add_sample(struct sums *sums, uint32_t track, size_t row)
{
    const struct cells *cells = &sums->cells;
    int64_t reason = cell(cells, FL_SAMPLE_REASON, row), state = cell(cells, FL_SAMPLE_STATE, row);
    int64_t stack = cell(cells, FL_SAMPLE_STACK, row), tid = cell(cells, FL_SAMPLE_TID, row);
    size_t count = sums->ids.count;
    int64_t key[] = { track, tid, stack, state,
                      reason == FL_SAMPLE_PERIODIC ? -1 : (int64_t)count };
    if (count >= MOST_SUMS || !FL_RESERVE(sums->items, sums->capacity, count + 1))
        return -ENOMEM;
    uint32_t id = fl_dictionary_id(&sums->ids, key, sizeof key, true);
    if (id == FL_NO_ID)
        return -ENOMEM;
    if (id == count)
        sums->items[id] =
            (struct fl_sample_entry){ { FL_UNKNOWN, tid, 0, 0, (enum fl_thread_state)state,
                                        (enum fl_sample_reason)reason },
                                      track,
                                      (uint32_t)stack };
    fl_sample_add(&sums->items[id].sample,
                  &(struct fl_sample){ .time = fl_clamp_time(cell(cells, FL_SAMPLE_TIME, row)),
                                       .weight = fl_amount(cell(cells, FL_SAMPLE_WEIGHT, row)),
                                       .faults = fl_amount(cell(cells, FL_SAMPLE_FAULTS, row)) });
    return 0;
}

static int add_samples(void *context, const struct fl_block *block, struct fl_cursor in)
{
    (void)block;
    struct sums *sums = context;
    int result = 0;
    while (in.left && !result) {
        uint32_t track = fl_get_at_most(&in, UINT32_MAX);
        result = get_cells(&in, FL_SAMPLE_COLUMNS, &sums->cells);
        for (size_t row = 0; !result && row < sums->cells.rows; row++)
            result = add_sample(sums, track, row);
    }
    return result;
}

int fl_draft_sample_sums(struct fl_summary_input *input, struct fl_buffer *drafts)
{
    struct sums sums = { 0 };
    int result = fl_summary_read_chapter(input, fl_kind_bit(FL_BLOCK_SAMPLES), add_samples, &sums);
    if (!result)
        fl_samples_draft(sums.items, sums.ids.count, drafts);
    fl_dictionary_free(&sums.ids);
    free(sums.items);
    free(sums.cells.values);
    return result;
}

/* A site, or with id 0 its whole process. */
struct holder {
    int64_t bytes;
    union {
        size_t kept; /* its latest change among those kept, plus 1 */
        struct {
            int64_t least, most, least_time, most_time, last_time;
        };
    };
};

enum pass {
    BEFORE, /* what the sites hold when the chapter begins */
    CHOOSING,
    KEEPING
};

struct heaps {
    enum pass pass;
    struct fl_dictionary ids;
    struct holder *holders;
    struct fl_change_entry *kept;
    int64_t *rises; /* by moment of the group */
    size_t holder_capacity, kept_count, kept_capacity, rise_capacity;
    struct cells times, cells;
};

static uint32_t holder_of(struct heaps *heaps, uint32_t track, uint32_t site)
{
    size_t count = heaps->ids.count;
    bool room = count < MOST_SITES && FL_RESERVE(heaps->holders, heaps->holder_capacity, count + 1);
    uint32_t id = fl_dictionary_id(&heaps->ids, (uint32_t[]){ track, site }, 2 * sizeof site, room);
    if (id == count)
        heaps->holders[id] =
            site
                ? (struct holder){ .kept = 0 }
                : (struct holder){ .least = INT64_MAX, .most = INT64_MIN, .last_time = FL_UNKNOWN };
    return id;
}

/* A change counts from the first chosen moment that is not before it. */
static int keep(struct heaps *heaps, const struct holder *process, struct holder *site,
                struct fl_change_entry change)
{
    int64_t early = fl_min(process->least_time, process->most_time);
    int64_t late = fl_max(process->least_time, process->most_time);
    change.time = change.time <= early ? early : change.time <= late ? late : process->last_time;
    if (site->kept)
        change.time = fl_max(change.time, heaps->kept[site->kept - 1].time);
    if (!site->kept || heaps->kept[site->kept - 1].time != change.time) {
        if (heaps->kept_count >= MOST_KEPT ||
            !FL_RESERVE(heaps->kept, heaps->kept_capacity, heaps->kept_count + 1))
            return -ENOMEM;
        site->kept = ++heaps->kept_count;
    }
    heaps->kept[site->kept - 1] = change;
    return 0;
}

static int read_site(struct heaps *heaps, struct fl_cursor *in, uint32_t process,
                     struct fl_change_entry change)
{
    const struct cells *cells = &heaps->cells;
    uint32_t id = holder_of(heaps, change.track, change.site);
    int result = id == FL_NO_ID ? -ENOMEM : get_cells(in, FL_CHANGE_COLUMNS, &heaps->cells);
    for (size_t row = 0; !result && row < cells->rows; row++) {
        struct holder *site = &heaps->holders[id];
        uint64_t moment = (uint64_t)cell(cells, FL_CHANGE_MOMENT, row);
        if (moment >= heaps->times.rows)
            return -EBADMSG;
        change.time = fl_clamp_time(heaps->times.values[moment]);
        change.holding = (struct fl_holding){ fl_amount(cell(cells, FL_CHANGE_BYTES, row)),
                                              cell(cells, FL_CHANGE_UNTOUCHED, row),
                                              cell(cells, FL_CHANGE_BLOCKS, row) };
        heaps->rises[moment] =
            fl_saturated_sum(heaps->rises[moment], change.holding.bytes - site->bytes);
        site->bytes = change.holding.bytes;
        if (heaps->pass == KEEPING)
            result = keep(heaps, &heaps->holders[process], site, change);
    }
    return result;
}

static void choose(const struct heaps *heaps, struct holder *process)
{
    for (size_t i = 0; i < heaps->times.rows; i++) {
        process->last_time = fl_max(process->last_time, fl_clamp_time(heaps->times.values[i]));
        process->bytes = fl_saturated_sum(process->bytes, heaps->rises[i]);
        if (process->bytes < process->least) {
            process->least = process->bytes;
            process->least_time = process->last_time;
        }
        if (process->bytes > process->most) {
            process->most = process->bytes;
            process->most_time = process->last_time;
        }
    }
}

static int read_group(struct heaps *heaps, struct fl_cursor *in)
{
    struct fl_change_entry change = { .track = fl_get_at_most(in, UINT32_MAX) };
    /* That would empty sites which only earlier files tell of. */
    if (fl_get_unsigned(in) & FL_GROUP_COMPLETE && heaps->pass != BEFORE)
        return -ENOTSUP;
    uint32_t process = holder_of(heaps, change.track, 0);
    int result = get_cells(in, 1, &heaps->times);
    if (result || process == FL_NO_ID ||
        !FL_RESERVE(heaps->rises, heaps->rise_capacity, heaps->times.rows))
        return result ? result : -ENOMEM;
    memset(heaps->rises, 0, heaps->times.rows * sizeof *heaps->rises);
    for (uint32_t step; !result && (step = fl_get_at_most(in, UINT32_MAX - change.site));) {
        change.site += step;
        result = read_site(heaps, in, process, change);
    }
    if (heaps->pass == CHOOSING)
        choose(heaps, &heaps->holders[process]);
    return in->failed ? -EBADMSG : result;
}

static int read_groups(void *context, const struct fl_block *block, struct fl_cursor in)
{
    (void)block;
    int result = 0;
    while (in.left && !result)
        result = read_group(context, &in);
    return result;
}

int fl_draft_heap_moments(struct fl_summary_input *input, struct fl_buffer *drafts)
{
    struct heaps heaps = { .pass = BEFORE };
    int result = fl_summary_read(input, 0, input->earlier, FL_HEAP_BLOCKS, read_groups, &heaps);
    while (!result && heaps.pass++ < KEEPING)
        result = fl_summary_read_chapter(input, FL_HEAP_BLOCKS, read_groups, &heaps);
    if (!result)
        fl_changes_draft(FL_BLOCK_HEAP, heaps.kept, heaps.kept_count, drafts);
    fl_dictionary_free(&heaps.ids);
    free(heaps.holders);
    free(heaps.kept);
    free(heaps.rises);
    free(heaps.times.values);
    free(heaps.cells.values);
    return result;
}
