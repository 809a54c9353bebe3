/* Follows the heap by line. One pass finds the sites that ever held much, and a second follows
 * their lines, so that memory does not grow with the length of the run. */
#include <errno.h>
#include <stdlib.h>

#include "analysis/fineness.h"
#include "analysis/usage.h"
#include "base/array.h"

#define SMALLEST_LINE FL_MIB
/* No machine has more, and sums of such figures stay in range. */
#define MOST_BYTES (INT64_C(1) << 46)
enum {
    /* Each takes up to 10 KiB. Several streams share theirs evenly. */
    SHAPES_OF_ONE_STREAM = 65536,
    SHAPES_OF_ALL_STREAMS = 12288,
    FEWEST_SHAPES = 6,
    MOST_REMEMBERED = 1 << 19, /* changes, so that a short stream is decoded only once */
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
    size_t stream, first_site, site_count;
    struct site_state *sites;
    struct fl_site_change *changes; /* remembered from the first pass */
    struct moment {
        int64_t time;
        size_t count;
    } * moments;
    size_t change_count, change_capacity, moment_count, moment_capacity;
    bool forgot, failed;
};

static struct site_state *state_of(const struct gathering *gathering, const struct fl_site *site)
{
    return &gathering->sites[site->index - gathering->first_site];
}

static void remember(struct gathering *gathering, const struct fl_heap_changes *changes)
{
    size_t count = gathering->change_count + changes->count;
    gathering->forgot =
        gathering->forgot || count > MOST_REMEMBERED ||
        !FL_RESERVE(gathering->changes, gathering->change_capacity, count) ||
        !FL_RESERVE(gathering->moments, gathering->moment_capacity, gathering->moment_count + 1);
    for (size_t i = 0; !gathering->forgot && i < changes->count; i++)
        gathering->changes[gathering->change_count++] = changes->items[i];
    if (!gathering->forgot)
        gathering->moments[gathering->moment_count++] =
            (struct moment){ changes->time, changes->count };
}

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
    int64_t value =
        fl_saturated_sum(shape->count ? shape->points[shape->count - 1].value : 0, change);
    gathering->failed |= !fl_shape_add(shape, time, value);
}

static void take_totals(void *context, const struct fl_heap_changes *changes)
{
    struct gathering *gathering = context;
    struct fl_process_usage *usage = usage_of(gathering, changes->track);
    if (!usage || !usage->anon.count || fl_is_on_device(changes))
        return;
    remember(gathering, changes);
    int64_t live = 0, arenas = 0;
    for (size_t i = 0; i < changes->count; i++) {
        const struct fl_site *site = changes->items[i].site;
        struct site_state *state = state_of(gathering, site);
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
        struct site_state *state = state_of(gathering, changes->items[i].site);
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
        struct fl_line_usage *line = state_of(gathering, changes->items[i].site)->line;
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
static int64_t weigh_lines(struct entry *entries, size_t count, size_t most_shapes, size_t *lines)
{
    for (size_t i = 0, first = 0; i < count; i++) {
        first = compare_lines(&entries[i], &entries[first]) ? i : first;
        entries[first].line_most =
            fl_min(entries[first].line_most + entries[i].state->most, MOST_BYTES);
    }
    for (int64_t least = SMALLEST_LINE;; least += least / 2) {
        size_t shapes = *lines = 0;
        for (size_t i = 0, first = 0; i < count; i++) {
            first = entries[i].line_most ? i : first;
            bool followed = entries[first].line_most >= least;
            *lines += followed && i == first;
            /* A line with one site has one shape; with more, each has its own too. */
            if (followed && i - first < FL_SITES_PER_LINE &&
                (i == first || entries[i].state->most >= least))
                shapes += 1 + (i == first + 1);
        }
        if (shapes <= most_shapes)
            return least;
    }
}

static void join_line(struct fl_line_usage *line, struct site_state *state, int64_t least)
{
    state->line = line;
    state->now = (struct fl_holding){ 0 };
    if (line->site_count == FL_SITES_PER_LINE || (line->site_count && state->most < least))
        return;
    line->sites[line->site_count++] = (struct fl_site_usage){ state->site, line->shape };
}

static int choose_lines(struct gathering *gathering, struct entry *entries)
{
    struct fl_usage *usage = gathering->usage;
    size_t count = 0, lines = 0;
    for (size_t i = 0; i < gathering->site_count; i++) {
        struct site_state *state = &gathering->sites[i];
        if (!state->most)
            continue;
        struct fl_place place = fl_blame(state->site->stack);
        entries[count++] =
            (struct entry){ state, place, fl_is_importing(state->site->stack, &place), 0 };
    }
    qsort(entries, count, sizeof *entries, by_line);
    int64_t streams = (int64_t)usage->node_count;
    int64_t shapes = streams == 1 ? SHAPES_OF_ONE_STREAM
                                  : fl_max(SHAPES_OF_ALL_STREAMS / streams, FEWEST_SHAPES);
    int64_t least = weigh_lines(entries, count, (size_t)shapes, &lines);
    struct fl_line_usage *next = usage->lines[gathering->stream] = calloc(lines + 1, sizeof *next);
    if (!next)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++) {
        if (entries[i].line_most < least)
            continue;
        struct fl_process_usage *owner = usage_of(gathering, entries[i].state->site->track);
        struct fl_line_usage *line = next++;
        line->place = entries[i].place;
        line->imports = entries[i].imports;
        line->shape = (struct fl_shape){ .begin = owner->live.begin, .end = owner->live.end };
        owner->lines = owner->line_count++ ? owner->lines : line;
        for (size_t s = i; s == i || (s < count && !entries[s].line_most); s++)
            join_line(line, entries[s].state, least);
        for (size_t s = 0; s < line->site_count && line->site_count > 1; s++)
            state_of(gathering, line->sites[s].site)->shape = &line->sites[s].shape;
    }
    return 0;
}

static int follow_lines(struct gathering *gathering)
{
    if (gathering->forgot)
        return fl_reader_scan_stream(
            gathering->facts->reader, gathering->stream,
            &(struct fl_visitor){ .heap = take_lines,
                                  .context = gathering,
                                  .fineness = fl_fineness_of_lives(gathering->facts) });
    struct fl_heap_changes changes = { .items = gathering->changes };
    for (size_t i = 0; i < gathering->moment_count; i++, changes.items += changes.count) {
        changes.time = gathering->moments[i].time;
        changes.count = gathering->moments[i].count;
        take_lines(gathering, &changes);
    }
    return 0;
}

static int gather_stream(void *context, size_t stream)
{
    struct fl_usage *usage = context;
    struct gathering gathering = { .usage = usage, .facts = usage->facts, .stream = stream };
    const struct fl_site *sites =
        fl_reader_sites(usage->facts->reader, stream, &gathering.site_count);
    if (!gathering.site_count)
        return 0;
    gathering.first_site = sites->index;
    gathering.sites = calloc(gathering.site_count, sizeof *gathering.sites);
    struct entry *entries = calloc(gathering.site_count, sizeof *entries);
    struct fl_visitor visitor = { .heap = take_totals,
                                  .context = &gathering,
                                  .fineness = fl_fineness_of_lives(usage->facts) };
    int result = gathering.sites && entries
                     ? fl_reader_scan_stream(usage->facts->reader, stream, &visitor)
                     : -ENOMEM;
    result = result ? result : choose_lines(&gathering, entries);
    result = result ? result : follow_lines(&gathering);
    free(entries);
    free(gathering.sites);
    free(gathering.changes);
    free(gathering.moments);
    return gathering.failed ? -ENOMEM : result;
}

int fl_usage_gather_heap(struct fl_usage *usage)
{
    usage->lines = calloc(usage->node_count + 1, sizeof(struct fl_line_usage *));
    return usage->lines ? fl_reader_each_stream(usage->facts->reader, gather_stream, usage)
                        : -ENOMEM;
}
