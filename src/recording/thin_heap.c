/* Keeps up to three moments of each process in each bucket of time: every site at its least, the
 * whole heap at its fullest, and every site at its least after that. The heap at the end follows
 * them. Thinning these again loses none of it. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "recording/bucket.h"
#include "recording/stack_blocks.h"
#include "recording/thin_stacks.h"

enum {
    BLOCK_CHANGES = 32 << 10,
    BEST_COMPRESSION = 16,
    WEIGHT_OF_END = 3, /* what is still held matters more than what once was */
};

struct site {
    struct fl_holding now, floor, at_peak, later_floor, written;
    /* The three between count only if their serial is the process's; otherwise `now` does. */
    uint64_t floor_serial, peak_serial;
    struct process *process; /* NULL unless the site is kept */
    struct site *next;
};

struct process {
    struct site *sites;
    uint32_t track;
    bool started; /* it has a bucket */
    int64_t first_time, last_time;
    int64_t total, most, most_time;
    int64_t least, least_time; /* since the most */
    uint64_t floor_serial, peak_serial;
};

struct rank {
    int64_t most, last;
    uint32_t site;
};

struct thinner {
    const struct fl_stack_thinning *thinning;
    struct rank *ranks; /* by site, and after the survey by worth */
    size_t rank_count;
    struct site *sites;
    struct process *processes; /* by track index */
    int64_t width;
    struct fl_change_entry *out;
    size_t out_count, out_capacity;
    struct fl_buffer *drafts;
    int result;
};

static void survey_changes(void *context, const struct fl_heap_changes *changes)
{
    struct thinner *thinner = context;
    for (size_t i = 0; i < changes->count; i++) {
        struct rank *rank = &thinner->ranks[changes->items[i].site->index];
        rank->last = changes->items[i].holding.bytes;
        rank->most = fl_max(rank->most, fl_max(rank->last, 1));
    }
}

static int by_worth(const void *left, const void *right)
{
    const struct rank *a = left, *b = right;
    int64_t first = a->most + WEIGHT_OF_END * a->last, second = b->most + WEIGHT_OF_END * b->last;
    if (first != second)
        return first > second ? -1 : 1;
    return (a->site > b->site) - (a->site < b->site);
}

static int survey(const struct fl_stack_thinning *thinning, void **state)
{
    size_t count = thinning->table->site_count;
    struct thinner *thinner = *state = calloc(1, sizeof *thinner);
    if (!thinner)
        return -ENOMEM;
    thinner->thinning = thinning;
    thinner->ranks = calloc(count, sizeof *thinner->ranks);
    thinner->sites = calloc(count, sizeof *thinner->sites);
    thinner->processes = calloc(thinning->catalog->count + 1, sizeof *thinner->processes);
    if (!thinner->ranks || !thinner->sites || !thinner->processes)
        return -ENOMEM;
    int result = thinning->scan(thinning->context,
                                &(struct fl_visitor){ .heap = survey_changes, .context = thinner });
    for (uint32_t i = 0; i < count; i++) {
        thinner->ranks[i].site = i;
        if (thinner->ranks[i].most)
            thinner->ranks[thinner->rank_count++] = thinner->ranks[i];
    }
    qsort(thinner->ranks, thinner->rank_count, sizeof *thinner->ranks, by_worth);
    return result;
}

static void flush_block(struct thinner *thinner)
{
    fl_changes_draft(FL_BLOCK_HEAP, thinner->out, thinner->out_count, thinner->drafts);
    thinner->out_count = 0;
    if ((int64_t)thinner->drafts->len > thinner->thinning->budget * BEST_COMPRESSION)
        thinner->result = -E2BIG;
}

enum moment {
    FLOOR,
    PEAK,
    LATER_FLOOR,
    END
};

static void write_moment(struct thinner *thinner, struct process *process, enum moment moment,
                         int64_t time)
{
    for (struct site *site = process->sites; site && !thinner->result; site = site->next) {
        struct fl_holding holding = site->now;
        if (moment == FLOOR && site->floor_serial == process->floor_serial)
            holding = site->floor;
        if ((moment == PEAK || moment == LATER_FLOOR) && site->peak_serial == process->peak_serial)
            holding = moment == PEAK ? site->at_peak : site->later_floor;
        if (memcmp(&holding, &site->written, sizeof holding) == 0)
            continue;
        site->written = holding;
        if (!FL_RESERVE(thinner->out, thinner->out_capacity, thinner->out_count + 1)) {
            thinner->result = -ENOMEM;
            return;
        }
        thinner->out[thinner->out_count] = (struct fl_change_entry){
            .time = time,
            .holding = holding,
            .track = process->track,
            .site = thinner->thinning->table->site_ids[site - thinner->sites],
            .order = (uint32_t)thinner->out_count,
        };
        thinner->out_count++;
    }
    if (thinner->out_count >= BLOCK_CHANGES)
        flush_block(thinner);
}

static void end_bucket(struct thinner *thinner, struct process *process, bool last)
{
    /* A floor is no real moment, so it gives way to one that is. */
    int64_t fallen = process->least_time - (last && process->least_time == process->last_time);
    if (process->first_time < process->most_time)
        write_moment(thinner, process, FLOOR, process->first_time);
    write_moment(thinner, process, PEAK, process->most_time);
    if (fallen > process->most_time)
        write_moment(thinner, process, LATER_FLOOR, fallen);
    if (last)
        write_moment(thinner, process, END, process->last_time);
}

static void apply(struct site *site, const struct fl_site_change *change)
{
    struct process *process = site->process;
    if (site->peak_serial != process->peak_serial)
        site->at_peak = site->later_floor = site->now;
    if (site->floor_serial != process->floor_serial)
        site->floor = site->now;
    site->peak_serial = process->peak_serial;
    site->floor_serial = process->floor_serial;
    if (change->holding.bytes < site->floor.bytes)
        site->floor = change->holding;
    if (change->holding.bytes < site->later_floor.bytes)
        site->later_floor = change->holding;
    if (change->site->kind != FL_HEAP_ARENA) /* the objects in them are counted */
        process->total = fl_saturated_sum(process->total, change->holding.bytes - site->now.bytes);
    site->now = change->holding;
}

static void take_changes(void *context, const struct fl_heap_changes *changes)
{
    struct thinner *thinner = context;
    struct process *process = &thinner->processes[changes->track->index];
    int64_t bucket = fl_bucket_start(changes->time, thinner->width);
    bool fresh = !process->started || bucket > process->first_time;
    if (thinner->result || !process->sites)
        return;
    if (fresh && process->started)
        end_bucket(thinner, process, false);
    for (size_t i = 0; i < changes->count; i++) {
        struct site *site = &thinner->sites[changes->items[i].site->index];
        if (site->process)
            apply(site, &changes->items[i]);
    }
    if (fresh) {
        process->started = true;
        process->first_time = changes->time;
        process->floor_serial++;
    }
    process->last_time = changes->time;
    if (fresh || process->total > process->most) {
        process->most = process->total;
        process->least = INT64_MAX;
        process->most_time = process->least_time = changes->time;
        process->peak_serial++;
    } else if (process->total < process->least) {
        process->least = process->total;
        process->least_time = changes->time;
    }
}

static int keep_sites(struct thinner *thinner, size_t count)
{
    struct fl_stack_table *table = thinner->thinning->table;
    memset(thinner->sites, 0, table->site_count * sizeof *thinner->sites);
    memset(thinner->processes, 0, thinner->thinning->catalog->count * sizeof *thinner->processes);
    for (size_t i = 0; i < count; i++) {
        uint32_t at = thinner->ranks[i].site;
        struct process *process = &thinner->processes[table->sites[at].track->index];
        thinner->sites[at] = (struct site){ .process = process, .next = process->sites };
        process->sites = &thinner->sites[at];
        process->track = table->sites[at].track->id;
        if (!fl_parts_pick_anyway(&table->store->parts, table->site_ids[at], FL_PICK_FOR_FILE))
            return -ENOMEM;
    }
    return 0;
}

static int attempt(void *state, struct fl_detail_kept *detail, struct fl_buffer *drafts)
{
    struct thinner *thinner = state;
    const struct fl_stack_thinning *thinning = thinner->thinning;
    detail->most = (size_t)fl_min(fl_min((int64_t)detail->most, (int64_t)thinner->rank_count),
                                  FL_MAX_ENTRIES - BLOCK_CHANGES);
    thinner->width = detail->width;
    thinner->drafts = drafts;
    thinner->out_count = 0;
    thinner->result = keep_sites(thinner, detail->most);
    int result = thinning->scan(thinning->context,
                                &(struct fl_visitor){ .heap = take_changes, .context = thinner });
    for (size_t i = 0; i < thinning->catalog->count; i++)
        if (thinner->processes[i].started)
            end_bucket(thinner, &thinner->processes[i], true);
    if (!thinner->result)
        flush_block(thinner);
    return result ? result : thinner->result;
}

static void free_thinner(void *state)
{
    struct thinner *thinner = state;
    if (!thinner)
        return;
    free(thinner->ranks);
    free(thinner->sites);
    free(thinner->processes);
    free(thinner->out);
    free(thinner);
}

const struct fl_thinner_kind fl_heap_thinner = { survey, attempt, free_thinner };
