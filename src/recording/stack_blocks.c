#include "recording/stack_blocks.h"

#include <stdlib.h>

#include "base/order.h"
#include "recording/columns.h"

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int by_track_and_time(const void *left, const void *right)
{
    const struct fl_sample_entry *a = left, *b = right;
    if (a->track != b->track)
        return ORDER(a->track, b->track);
    if (a->sample.time != b->sample.time)
        return ORDER(a->sample.time, b->sample.time);
    if (a->sample.tid != b->sample.tid)
        return ORDER(a->sample.tid, b->sample.tid);
    return ORDER(a->sample.reason, b->sample.reason);
}

static void fill_row(int64_t *row, const struct fl_sample_entry *entry)
{
    row[FL_SAMPLE_TIME] = entry->sample.time;
    row[FL_SAMPLE_TID] = entry->sample.tid;
    row[FL_SAMPLE_WEIGHT] = entry->sample.weight;
    row[FL_SAMPLE_FAULTS] = entry->sample.faults;
    row[FL_SAMPLE_STATE] = entry->sample.state;
    row[FL_SAMPLE_REASON] = entry->sample.reason;
    row[FL_SAMPLE_STACK] = entry->stack;
}

void fl_samples_draft(struct fl_sample_entry *entries, size_t count, struct fl_buffer *drafts)
{
    if (!count)
        return;
    int64_t *cells = reallocarray(NULL, count, FL_SAMPLE_COLUMNS * sizeof *cells);
    if (!cells) {
        drafts->failed = true;
        return;
    }
    qsort(entries, count, sizeof *entries, by_track_and_time);
    struct fl_block block = fl_block_of(FL_BLOCK_SAMPLES);
    size_t start = fl_draft_begin(drafts);
    for (size_t first = 0, end = 0; first < count; first = end) {
        for (; end < count && entries[end].track == entries[first].track; end++)
            fill_row(cells + (end - first) * FL_SAMPLE_COLUMNS, &entries[end]);
        fl_block_cover(&block, entries[first].sample.time, entries[end - 1].sample.time);
        fl_put_unsigned(drafts, entries[first].track);
        fl_put_unsigned(drafts, end - first);
        fl_put_columns(drafts, cells, end - first, FL_SAMPLE_COLUMNS);
    }
    fl_block_add_events(&block, count);
    fl_draft_end(drafts, start, block);
    free(cells);
}

static int by_track_and_site(const void *left, const void *right)
{
    const struct fl_change_entry *a = left, *b = right;
    if (a->track != b->track)
        return ORDER(a->track, b->track);
    if (a->site != b->site)
        return ORDER(a->site, b->site);
    return a->time != b->time ? ORDER(a->time, b->time) : ORDER(a->order, b->order);
}

struct group {
    const struct fl_change_entry *entries; /* of one track */
    size_t count;
    int64_t *times; /* each once, ascending */
    size_t time_count;
    int64_t *cells;
};

static void list_times(struct group *group)
{
    for (size_t i = 0; i < group->count; i++)
        group->times[i] = group->entries[i].time;
    qsort(group->times, group->count, sizeof *group->times, fl_by_int64);
    group->time_count = 1;
    for (size_t i = 1; i < group->count; i++)
        if (group->times[i] != group->times[group->time_count - 1])
            group->times[group->time_count++] = group->times[i];
}

/* Fills the cells with the site's rows, moves *at past its entries, and returns the rows' count. */
static size_t fill_site(const struct group *group, size_t *at)
{
    size_t rows = 0;
    for (uint32_t site = group->entries[*at].site;
         *at < group->count && group->entries[*at].site == site; ++*at) {
        const struct fl_change_entry *entry = &group->entries[*at];
        const int64_t *time =
            bsearch(&entry->time, group->times, group->time_count, sizeof *time, fl_by_int64);
        rows += !rows || entry[-1].time != entry->time;
        int64_t *row = group->cells + (rows - 1) * FL_CHANGE_COLUMNS;
        row[FL_CHANGE_MOMENT] = time - group->times;
        row[FL_CHANGE_BYTES] = entry->holding.bytes;
        row[FL_CHANGE_UNTOUCHED] = entry->holding.untouched;
        row[FL_CHANGE_BLOCKS] = entry->holding.blocks;
    }
    return rows;
}

/* Site after site, since a site's steps are alike. Returns how many changes it stored. */
static size_t put_group(struct fl_buffer *out, struct group *group)
{
    size_t changes = 0;
    list_times(group);
    fl_put_unsigned(out, group->entries[0].track);
    fl_put_unsigned(out, group->entries[0].complete ? FL_GROUP_COMPLETE : 0);
    fl_put_unsigned(out, group->time_count);
    fl_put_columns(out, group->times, group->time_count, 1);
    uint32_t before = 0;
    for (size_t at = 0; at < group->count;) {
        uint32_t site = group->entries[at].site;
        size_t rows = fill_site(group, &at);
        if (!site)
            continue;
        fl_put_unsigned(out, site - before);
        fl_put_unsigned(out, rows);
        fl_put_columns(out, group->cells, rows, FL_CHANGE_COLUMNS);
        before = site;
        changes += rows;
    }
    fl_put_unsigned(out, 0);
    return changes;
}

void fl_changes_draft(enum fl_block_kind kind, struct fl_change_entry *entries, size_t count,
                      struct fl_buffer *drafts)
{
    if (!count)
        return;
    int64_t *room = reallocarray(NULL, count, (1 + FL_CHANGE_COLUMNS) * sizeof *room);
    if (!room) {
        drafts->failed = true;
        return;
    }
    qsort(entries, count, sizeof *entries, by_track_and_site);
    struct fl_block block = fl_block_of(kind);
    size_t start = fl_draft_begin(drafts);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && entries[end].track == entries[first].track)
            end++;
        struct group group = { entries + first, end - first, room, 0, room + (end - first) };
        size_t changes = put_group(drafts, &group);
        fl_block_cover(&block, group.times[0], group.times[group.time_count - 1]);
        if (kind == FL_BLOCK_HEAP) /* a LIVE block's were counted where they first appeared */
            fl_block_add_events(&block, changes);
    }
    fl_draft_end(drafts, start, block);
    free(room);
}
