#include "analysis/heap.h"

#include <errno.h>
#include <stdlib.h>

#include "base/array.h"

/* A process's state counts if it held at some time from `from` to `to`. */
struct window {
    int64_t from, to;
    int64_t total, fullest;
    uint32_t first_waiting;
    bool wanted;
};

typedef struct window chooser(const struct fl_process_facts *process, const void *context);

/* One heap that is being read. */
struct moment {
    struct fl_heap *heap;
    chooser *choose;
    const void *context;
    struct window *windows; /* by process */
};

struct reading {
    const struct fl_facts *facts;
    struct moment *moments;
    size_t count;
    bool on_devices;
    bool *streams; /* that have a wanted process */
    _Atomic bool counted;
};

/* Of one stream. A site's latest holding goes into the heap only once its process is fuller than
 * ever, and until then it waits in that process's list. */
struct stream_reading {
    struct reading *all;
    size_t first_site, site_count;
    struct site_state {
        struct fl_site_change latest;
        uint32_t next; /* a place plus 1 */
        bool waits;
    } * sites; /* for each moment */
};

const char *fl_heap_kind_name(enum fl_heap_kind kind)
{
    static const char *const names[FL_HEAP_KINDS] = {
        [FL_HEAP_MALLOC] = "malloc", [FL_HEAP_MMAP] = "mmap",   [FL_HEAP_PYTHON] = "python",
        [FL_HEAP_SHARED] = "shared", [FL_HEAP_ARENA] = "arena", [FL_HEAP_DEVICE] = "device",
    };
    return names[kind];
}

static void follow(struct window *window, struct site_state *sites, size_t first_site,
                   struct fl_heap *heap, const struct fl_heap_changes *changes)
{
    for (size_t i = 0; i < changes->count; i++) {
        const struct fl_site_change *change = &changes->items[i];
        uint32_t place = (uint32_t)(change->site->index - first_site);
        struct site_state *state = &sites[place];
        if (change->site->kind != FL_HEAP_ARENA)
            window->total = fl_saturated_sum(window->total,
                                             change->holding.bytes - state->latest.holding.bytes);
        state->latest = *change;
        if (state->waits)
            continue;
        state->waits = true;
        state->next = window->first_waiting;
        window->first_waiting = place + 1;
    }
    if (changes->time > window->from && window->total <= window->fullest)
        return;
    window->fullest = window->total;
    while (window->first_waiting) {
        struct site_state *state = &sites[window->first_waiting - 1];
        heap->sites[state->latest.site->index] = state->latest;
        state->waits = false;
        window->first_waiting = state->next;
    }
}

static void take_changes(void *context, const struct fl_heap_changes *changes)
{
    const struct stream_reading *reading = context;
    struct reading *all = reading->all;
    const struct fl_process_facts *process = fl_facts_process(all->facts, changes->track);
    if (!process || all->on_devices != fl_is_on_device(changes))
        return;
    if (!all->counted)
        all->counted = true;
    for (size_t i = 0; i < all->count; i++) {
        struct window *window = &all->moments[i].windows[process - all->facts->processes];
        if (window->wanted && changes->time <= window->to)
            follow(window, reading->sites + i * reading->site_count, reading->first_site,
                   all->moments[i].heap, changes);
    }
}

/* Outside the windows only the last state counts, which summaries have. */
static int64_t resolution_at(const void *context, size_t stream, struct fl_time_range when)
{
    const struct reading *reading = context;
    const struct fl_node *node = &reading->facts->nodes[stream];
    for (size_t m = 0; m < reading->count; m++) {
        const struct window *windows = reading->moments[m].windows + node->first_process;
        for (const struct window *each = windows; each < windows + node->process_count; each++)
            if (each->wanted && each->from <= when.to && each->to >= when.from)
                return 0;
    }
    return INT64_MAX;
}

static int read_stream(void *context, size_t stream)
{
    struct stream_reading reading = { .all = context };
    const struct fl_facts *facts = reading.all->facts;
    const struct fl_site *sites = fl_reader_sites(facts->reader, stream, &reading.site_count);
    bool of_the_sort = false;
    for (size_t i = 0; i < reading.site_count && !of_the_sort; i++)
        of_the_sort = (sites[i].kind == FL_HEAP_DEVICE) == reading.all->on_devices;
    if (!of_the_sort || (reading.all->counted && !reading.all->streams[stream]))
        return 0;
    reading.first_site = sites->index;
    if (!(reading.sites = calloc(reading.all->count * reading.site_count, sizeof *reading.sites)))
        return -ENOMEM;
    int result =
        fl_reader_scan_stream(facts->reader, stream,
                              &(struct fl_visitor){ .heap = take_changes,
                                                    .context = &reading,
                                                    .fineness = { resolution_at, reading.all } });
    free(reading.sites);
    return result;
}

static int prepare(struct reading *reading, struct moment *moment)
{
    const struct fl_facts *facts = reading->facts;
    moment->heap->sites = calloc(facts->run->site_count, sizeof *moment->heap->sites);
    moment->windows = calloc(facts->process_count + 1, sizeof *moment->windows);
    for (size_t i = 0; moment->windows && i < facts->process_count; i++) {
        moment->windows[i] = moment->choose(&facts->processes[i], moment->context);
        reading->streams[facts->processes[i].track->stream] |= moment->windows[i].wanted;
    }
    return moment->heap->sites && moment->windows ? 0 : -ENOMEM;
}

static int finish(struct fl_heap *heap, const struct reading *reading)
{
    heap->counted = reading->counted;
    for (size_t i = 0; heap->counted && i < reading->facts->run->site_count; i++)
        if (heap->sites[i].holding.bytes > 0 || heap->sites[i].holding.untouched > 0)
            heap->sites[heap->site_count++] = heap->sites[i];
    return fl_heap_group_lines(heap, reading->facts);
}

static int read_heaps(const struct fl_facts *facts, bool on_devices, struct moment *moments,
                      size_t count)
{
    for (size_t i = 0; i < count; i++)
        *moments[i].heap = (struct fl_heap){ 0 };
    if (!facts->run->site_count)
        return 0;
    struct reading reading = {
        facts, moments, count, on_devices, calloc(facts->node_count, sizeof(bool)), false
    };
    int result = reading.streams ? 0 : -ENOMEM;
    for (size_t i = 0; i < count && !result; i++)
        result = prepare(&reading, &moments[i]);
    result = result ? result : fl_reader_each_stream(facts->reader, read_stream, &reading);
    for (size_t i = 0; i < count; i++) {
        result = result ? result : finish(moments[i].heap, &reading);
        free(moments[i].windows);
    }
    free(reading.streams);
    return result;
}

static int read_heap(struct fl_heap *heap, const struct fl_facts *facts, bool on_devices,
                     chooser *choose, const void *context)
{
    return read_heaps(facts, on_devices, &(struct moment){ heap, choose, context, NULL }, 1);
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
    return read_heap(heap, facts, false, in_period, &(struct period){ node, from, to });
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
    return read_heap(heap, facts, false, near_peak, NULL);
}

static struct window at_end(const struct fl_process_facts *process, const void *context)
{
    (void)context;
    return (struct window){ .from = INT64_MAX, .to = INT64_MAX, .wanted = !process->continued };
}

int fl_heap_at_end(struct fl_heap *heap, const struct fl_facts *facts)
{
    return read_heap(heap, facts, false, at_end, NULL);
}

int fl_heap_at_peak_and_end(struct fl_heap *peak, struct fl_heap *end, const struct fl_facts *facts)
{
    struct moment moments[] = { { peak, near_peak, NULL, NULL }, { end, at_end, NULL, NULL } };
    return read_heaps(facts, false, moments, FL_COUNT(moments));
}

static struct window of_all(const struct fl_process_facts *process, const void *context)
{
    const struct period *period = context;
    bool superseded = process->continued && period->to > process->end;
    return (struct window){ period->from, period->to, .wanted = !superseded };
}

int fl_heap_on_devices(struct fl_heap *heap, const struct fl_facts *facts)
{
    return read_heap(heap, facts, true, of_all, &(struct period){ NULL, INT64_MIN, INT64_MAX });
}

int fl_heap_on_devices_at(struct fl_heap *heap, const struct fl_facts *facts, int64_t time)
{
    return read_heap(heap, facts, true, of_all, &(struct period){ NULL, time, time });
}

void fl_heap_free(struct fl_heap *heap)
{
    free(heap->sites);
    free(heap->lines);
}
