/* Follows the heap by line. One pass finds the sites that ever held much, and a second follows
 * their lines, so that memory does not grow with the length of the run. */
#include <errno.h>
#include <stdlib.h>

#include "analysis/usage.h"
#include "base/array.h"

#define SMALLEST_LINE FL_MIB
/* No machine has more, and sums of such figures stay in range. */
#define MOST_BYTES (INT64_C(1) << 46)
enum {
    MAX_LINES = 32768 /* of all processes; each takes up to 10 KiB */
};

struct site_state {
    const struct fl_site *site;
    struct fl_holding now;
    int64_t most;
    struct fl_line_usage *line;
    struct fl_shape *shape;
};

/* A site that may be followed. Sorted, those of a line come together, the largest first. */
struct entry {
    struct site_state *state;
    struct fl_place place;
    bool imports;
    int64_t line_most; /* in a line's first entry: the sum over its sites */
};

struct gathering {
    struct fl_usage *usage;
    const struct fl_facts *facts;
    struct site_state *sites; /* by index */
    bool failed;
};

static struct fl_holding in_range(struct fl_holding holding)
{
    return (struct fl_holding){ fl_min(fl_max(holding.bytes, 0), MOST_BYTES),
                                fl_min(fl_max(holding.untouched, 0), MOST_BYTES), 0 };
}

static struct fl_process_usage *usage_of(const struct gathering *gathering,
                                         const struct fl_track *track)
{
    const struct fl_process_facts *process = fl_facts_process(gathering->facts, track);
    return process ? &gathering->usage->processes[process - gathering->facts->processes] : NULL;
}

static void add_change(struct gathering *gathering, struct fl_shape *shape, int64_t time,
                       int64_t change)
{
    int64_t value = fl_saturated_sum(fl_shape_at(shape, shape->end), change);
    gathering->failed |= !fl_shape_add(shape, time, value);
}

static void take_totals(void *context, const struct fl_heap_changes *changes)
{
    struct gathering *gathering = context;
    struct fl_process_usage *usage = usage_of(gathering, changes->track);
    if (!usage || !usage->anon.count || fl_is_on_device(changes))
        return;
    int64_t live = 0, arenas = 0;
    for (size_t i = 0; i < changes->count; i++) {
        const struct fl_site *site = changes->items[i].site;
        struct site_state *state = &gathering->sites[site->index];
        struct fl_holding holding = in_range(changes->items[i].holding);
        int64_t *total = site->kind == FL_HEAP_ARENA ? &arenas : &live;
        if (site->kind == FL_HEAP_SHARED)
            continue;
        *total = fl_saturated_sum(*total, holding.bytes - state->now.bytes);
        state->site = site;
        state->now = holding;
        if (site->kind != FL_HEAP_ARENA)
            state->most = fl_max(state->most, holding.bytes + holding.untouched);
    }
    add_change(gathering, &usage->live, changes->time, live);
    add_change(gathering, &usage->arenas, changes->time, arenas);
}

static void take_lines(void *context, const struct fl_heap_changes *changes)
{
    struct gathering *gathering = context;
    for (size_t i = 0; i < changes->count; i++) {
        struct site_state *state = &gathering->sites[changes->items[i].site->index];
        struct fl_holding holding = in_range(changes->items[i].holding);
        if (!state->line)
            continue;
        struct fl_holding *sum = &state->line->now;
        sum->bytes = fl_saturated_sum(sum->bytes, holding.bytes - state->now.bytes);
        sum->untouched = fl_saturated_sum(sum->untouched, holding.untouched - state->now.untouched);
        state->now = holding;
        if (state->shape)
            gathering->failed |= !fl_shape_add(state->shape, changes->time, holding.bytes);
    }
    for (size_t i = 0; i < changes->count; i++) {
        struct fl_line_usage *line = gathering->sites[changes->items[i].site->index].line;
        if (!line)
            continue;
        gathering->failed |= !fl_shape_add(&line->shape, changes->time, line->now.bytes);
        int64_t reserved = fl_saturated_sum(line->now.bytes, line->now.untouched);
        if (reserved - line->most_reserved > line->most_reserved / 16) {
            line->most_reserved = reserved;
            line->reserved_at = changes->time;
        }
    }
}

static int compare_lines(const struct entry *a, const struct entry *b)
{
    size_t first = a->state->site->track->index, second = b->state->site->track->index;
    if (first != second)
        return first < second ? -1 : 1;
    return a->imports != b->imports ? a->imports - b->imports
                                    : fl_place_compare(&a->place, &b->place);
}

static int by_line(const void *a, const void *b)
{
    const struct entry *first = a, *second = b;
    int order = compare_lines(first, second);
    return order ? order
                 : (first->state->most < second->state->most) -
                       (first->state->most > second->state->most);
}

/* Fills `line_most`, and returns how large a line must be for all such to fit. */
static int64_t weigh_lines(struct entry *entries, size_t count, size_t *lines)
{
    for (size_t i = 0, first = 0; i < count; i++) {
        first = compare_lines(&entries[i], &entries[first]) ? i : first;
        entries[first].line_most =
            fl_min(entries[first].line_most + entries[i].state->most, MOST_BYTES);
    }
    for (int64_t least = SMALLEST_LINE;; least += least / 2) {
        *lines = 0;
        for (size_t i = 0; i < count; i++)
            *lines += entries[i].line_most >= least;
        if (*lines <= MAX_LINES)
            return least;
    }
}

static void join_line(struct fl_line_usage *line, struct site_state *state)
{
    state->line = line;
    state->now = (struct fl_holding){ 0 };
    if (line->site_count == FL_SITES_PER_LINE || (line->site_count && state->most < SMALLEST_LINE))
        return;
    line->sites[line->site_count++] = (struct fl_site_usage){ state->site, line->shape };
}

static int choose_lines(struct gathering *gathering, struct entry *entries)
{
    struct fl_usage *usage = gathering->usage;
    size_t count = 0, lines = 0;
    for (size_t i = 0; i < gathering->facts->run->site_count; i++) {
        struct site_state *state = &gathering->sites[i];
        if (!state->most)
            continue;
        struct fl_place place = fl_blame(state->site->stack);
        entries[count++] =
            (struct entry){ state, place, fl_is_importing(state->site->stack, &place), 0 };
    }
    qsort(entries, count, sizeof *entries, by_line);
    int64_t least = weigh_lines(entries, count, &lines);
    if (!(usage->lines = calloc(lines + 1, sizeof *usage->lines)))
        return -ENOMEM;
    for (size_t i = 0; i < count; i++) {
        if (entries[i].line_most < least)
            continue;
        struct fl_process_usage *owner = usage_of(gathering, entries[i].state->site->track);
        struct fl_line_usage *line = &usage->lines[usage->line_count++];
        line->place = entries[i].place;
        line->imports = entries[i].imports;
        line->shape = (struct fl_shape){ .begin = owner->live.begin, .end = owner->live.end };
        owner->lines = owner->line_count++ ? owner->lines : line;
        for (size_t s = i; s == i || (s < count && !entries[s].line_most); s++)
            join_line(line, entries[s].state);
        for (size_t s = 0; s < line->site_count && line->site_count > 1; s++)
            gathering->sites[line->sites[s].site->index].shape = &line->sites[s].shape;
    }
    return 0;
}

int fl_usage_gather_heap(struct fl_usage *usage, const struct fl_facts *facts)
{
    size_t sites = facts->run->site_count;
    struct gathering gathering = { usage, facts, calloc(sites, sizeof *gathering.sites), false };
    struct entry *entries = calloc(sites, sizeof *entries);
    struct fl_visitor visitor = { .heap = take_totals, .context = &gathering };
    int result = gathering.sites && entries ? fl_reader_scan(facts->reader, &visitor) : -ENOMEM;
    result = result ? result : choose_lines(&gathering, entries);
    visitor.heap = take_lines;
    if (!result && usage->line_count)
        result = fl_reader_scan(facts->reader, &visitor);
    free(entries);
    free(gathering.sites);
    return gathering.failed ? -ENOMEM : result;
}
