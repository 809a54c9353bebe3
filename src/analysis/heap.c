#include "analysis/heap.h"

#include <errno.h>
#include <stdlib.h>

#include "base/array.h"

/* A process's state counts if it held at some time from `from` to `to`. */
struct window {
    int64_t from, to;
    int64_t total, fullest, moment;
    bool wanted, on_devices;
};

struct reading {
    const struct fl_facts *facts;
    struct window *windows;       /* by process */
    struct fl_site_change *sites; /* by site index */
    bool *counted;
};

const char *fl_heap_kind_name(enum fl_heap_kind kind)
{
    static const char *const names[FL_HEAP_KINDS] = {
        [FL_HEAP_MALLOC] = "malloc", [FL_HEAP_MMAP] = "mmap",   [FL_HEAP_PYTHON] = "python",
        [FL_HEAP_SHARED] = "shared", [FL_HEAP_ARENA] = "arena", [FL_HEAP_DEVICE] = "device",
    };
    return names[kind];
}

static struct window *window_for(const struct reading *reading,
                                 const struct fl_heap_changes *changes)
{
    const struct fl_process_facts *process = fl_facts_process(reading->facts, changes->track);
    struct window *window = process ? &reading->windows[process - reading->facts->processes] : NULL;
    bool of_the_sort = window && window->on_devices == fl_is_on_device(changes);
    *reading->counted |= of_the_sort;
    return of_the_sort && window->wanted && changes->time <= window->to ? window : NULL;
}

static void find_fullest(void *context, const struct fl_heap_changes *changes)
{
    const struct reading *reading = context;
    struct window *window = window_for(reading, changes);
    if (!window)
        return;
    for (size_t i = 0; i < changes->count; i++) {
        const struct fl_site_change *change = &changes->items[i];
        struct fl_site_change *known = &reading->sites[change->site->index];
        if (change->site->kind != FL_HEAP_ARENA)
            window->total =
                fl_saturated_sum(window->total, change->holding.bytes - known->holding.bytes);
        *known = *change;
    }
    if (changes->time <= window->from || window->total > window->fullest) {
        window->fullest = window->total;
        window->moment = changes->time;
    }
}

static void take_changes(void *context, const struct fl_heap_changes *changes)
{
    const struct reading *reading = context;
    for (size_t i = window_for(reading, changes) ? changes->count : 0; i--;)
        reading->sites[changes->items[i].site->index] = changes->items[i];
}

static int larger_first(const struct fl_holding *a, const struct fl_holding *b)
{
    if (a->bytes != b->bytes)
        return a->bytes < b->bytes ? 1 : -1;
    return (a->untouched < b->untouched) - (a->untouched > b->untouched);
}

static int sites_by_size(const void *a, const void *b)
{
    const struct fl_site_change *first = a, *second = b;
    int order = larger_first(&first->holding, &second->holding);
    return order ? order : first->site->index < second->site->index ? -1 : 1;
}

static int lines_by_size(const void *a, const void *b)
{
    const struct fl_heap_line *first = a, *second = b;
    int order = larger_first(&first->holding, &second->holding);
    return order ? order : fl_place_compare(&first->place, &second->place);
}

static int lines_by_place(const void *a, const void *b)
{
    const struct fl_heap_line *first = a, *second = b;
    int order = fl_place_compare(&first->place, &second->place);
    return order ? order : (first->process > second->process) - (first->process < second->process);
}

static void add_holding(struct fl_holding *sum, const struct fl_holding *part)
{
    sum->bytes = fl_saturated_sum(sum->bytes, part->bytes);
    sum->untouched = fl_saturated_sum(sum->untouched, part->untouched);
    sum->blocks = fl_saturated_sum(sum->blocks, part->blocks);
}

static int group_lines(struct fl_heap *heap, const struct fl_facts *facts)
{
    struct fl_heap_line *lines = heap->lines = calloc(heap->site_count + 1, sizeof *lines);
    if (!lines)
        return -ENOMEM;
    size_t count = 0;
    for (size_t i = 0; i < heap->site_count; i++) {
        const struct fl_site *site = heap->sites[i].site;
        if (site->kind != FL_HEAP_ARENA)
            lines[count++] = (struct fl_heap_line){ fl_blame(site->stack), heap->sites[i].holding,
                                                    site, fl_facts_process(facts, site->track), 1 };
    }
    qsort(lines, count, sizeof *lines, lines_by_place);
    for (size_t i = 0; i < count;) {
        struct fl_heap_line largest = lines[i];
        struct fl_holding sum = { 0 };
        size_t first = i, processes = 0;
        for (; i < count && fl_place_compare(&lines[i].place, &largest.place) == 0; i++) {
            add_holding(&sum, &lines[i].holding);
            processes += i == first || lines[i].process != lines[i - 1].process;
            if (larger_first(&lines[i].holding, &largest.holding) < 0)
                largest = lines[i];
        }
        largest.holding = sum;
        largest.processes = processes;
        lines[heap->line_count++] = largest;
        add_holding(&heap->total, &sum);
    }
    qsort(lines, heap->line_count, sizeof *lines, lines_by_size);
    return 0;
}

static int read_sites(struct fl_heap *heap, struct reading *reading)
{
    const struct fl_facts *facts = reading->facts;
    struct fl_visitor visitor = { .heap = find_fullest, .context = reading };
    int result = fl_reader_scan(facts->reader, &visitor);
    bool past_fullest = false;
    for (size_t i = 0; i < facts->process_count; i++) {
        past_fullest |= reading->windows[i].total != reading->windows[i].fullest;
        reading->windows[i].to = reading->windows[i].moment;
    }
    for (size_t i = 0; past_fullest && i < facts->run->site_count; i++)
        heap->sites[i] = (struct fl_site_change){ 0 };
    visitor.heap = take_changes;
    if (past_fullest && !result)
        result = fl_reader_scan(facts->reader, &visitor);
    for (size_t i = 0; i < facts->run->site_count; i++)
        if (heap->sites[i].holding.bytes > 0 || heap->sites[i].holding.untouched > 0)
            heap->sites[heap->site_count++] = heap->sites[i];
    qsort(heap->sites, heap->site_count, sizeof *heap->sites, sites_by_size);
    return result ? result : group_lines(heap, facts);
}

typedef struct window chooser(const struct fl_process_facts *process, const void *context);

static int read_heap(struct fl_heap *heap, const struct fl_facts *facts, chooser *choose,
                     const void *context)
{
    *heap = (struct fl_heap){ 0 };
    if (!facts->run->site_count)
        return 0;
    heap->sites = calloc(facts->run->site_count, sizeof *heap->sites);
    struct reading reading = { facts, calloc(facts->process_count + 1, sizeof(struct window)),
                               heap->sites, &heap->counted };
    for (size_t i = 0; reading.windows && i < facts->process_count; i++)
        reading.windows[i] = choose(&facts->processes[i], context);
    int result = heap->sites && reading.windows ? read_sites(heap, &reading) : -ENOMEM;
    free(reading.windows);
    return result;
}

static struct window while_alive(const struct fl_process_facts *process, int64_t from, int64_t to)
{
    bool lived = process->start <= to && fl_or(process->end, INT64_MAX) >= from;
    return (struct window){ .from = from, .to = to, .wanted = lived };
}

struct period {
    const struct fl_node *node;
    int64_t from, to;
};

static struct window in_period(const struct fl_process_facts *process, const void *context)
{
    const struct period *period = context;
    return period->node && period->node != process->node
               ? (struct window){ 0 }
               : while_alive(process, period->from, period->to);
}

int fl_heap_between(struct fl_heap *heap, const struct fl_facts *facts, const struct fl_node *node,
                    int64_t from, int64_t to)
{
    return read_heap(heap, facts, in_period, &(struct period){ node, from, to });
}

/* Recorders that followed each other saw one job, which had one peak. */
static bool saw_the_peak(const struct fl_node *node)
{
    for (const struct fl_node *other = node->predecessor; other; other = other->predecessor)
        if (other->peak > node->peak)
            return false;
    for (const struct fl_node *other = node->successor; other; other = other->successor)
        if (other->peak >= node->peak)
            return false;
    return true;
}

/* A peak between two samples is dated by the second, and heaps are read at other moments than
 * series. One without a date was some process's own. */
static struct window near_peak(const struct fl_process_facts *process, const void *context)
{
    (void)context;
    const struct fl_node *node = process->node;
    int64_t time = node->peak_time, slack = node->interval;
    if (!saw_the_peak(node))
        return (struct window){ 0 };
    if (time == FL_UNKNOWN)
        return (struct window){ .to = INT64_MAX, .wanted = process->peak_rss >= node->peak / 2 };
    if (node->stream->thinned_until >= time)
        slack = fl_max(slack, node->stream->thinned_resolution);
    struct window window = while_alive(process, time - slack * 3 / 2, time + slack * 3 / 2);
    window.wanted &= process->start <= time && fl_or(process->end, INT64_MAX) >= time - slack;
    return window;
}

int fl_heap_at_peak(struct fl_heap *heap, const struct fl_facts *facts)
{
    return read_heap(heap, facts, near_peak, NULL);
}

static struct window at_end(const struct fl_process_facts *process, const void *context)
{
    (void)context;
    return (struct window){ .from = INT64_MAX, .to = INT64_MAX, .wanted = !process->continued };
}

int fl_heap_at_end(struct fl_heap *heap, const struct fl_facts *facts)
{
    return read_heap(heap, facts, at_end, NULL);
}

static struct window on_devices(const struct fl_process_facts *process, const void *context)
{
    const struct period *period = context;
    bool superseded = process->continued && period->to > process->end;
    return (struct window){ period->from, period->to, .wanted = !superseded, .on_devices = true };
}

int fl_heap_on_devices(struct fl_heap *heap, const struct fl_facts *facts)
{
    return read_heap(heap, facts, on_devices, &(struct period){ NULL, INT64_MIN, INT64_MAX });
}

int fl_heap_on_devices_at(struct fl_heap *heap, const struct fl_facts *facts, int64_t time)
{
    return read_heap(heap, facts, on_devices, &(struct period){ NULL, time, time });
}

void fl_heap_free(struct fl_heap *heap)
{
    free(heap->sites);
    free(heap->lines);
}
