/* Pairs the beginnings of scopes with their ends. NVTX ranges come whole. */
#include <stdlib.h>
#include <string.h>

#include "formats/gpufl/parts.h"

enum {
    NAMESAKES_SEARCHED = 64
};

/* As a batch numbers them. The last two are at the boundary of two segments. */
enum edge_kind {
    BEGINS,
    ENDS,
    REOPENS,
    PAUSES,
};

struct edge {
    struct fl_gpufl_item item;
    int64_t instance;
    int64_t began; /* if an edge but the first says so */
    int64_t depth, repeat, warmup, tid;
    uint32_t tag, path;
    enum edge_kind kind;
};

struct range {
    struct fl_gpufl_item item;
    int64_t end, instance;
    uint32_t domain;
};

static void add_edge(struct fl_gpufl_log *log, const struct fl_gpufl_event *event,
                     enum edge_kind kind, enum fl_gpufl_key time_key, enum fl_gpufl_key began_key)
{
    const struct fl_gpufl_fields *fields = &event->fields;
    int64_t time = fl_gpufl_time(log, event, time_key);
    if (time == FL_UNKNOWN)
        return;
    fl_gpufl_take_readings(log, event, time);
    int64_t instance = fl_gpufl_count(log, fields, GPUFL_INSTANCE);
    struct edge *edge =
        fl_gpufl_add(log, GPUFL_SCOPE_EDGES, sizeof *edge, time, instance == FL_UNKNOWN);
    if (!edge)
        return;
    edge->item.name =
        fl_gpufl_name_or_entry(log, event, GPUFL_NAME, GPUFL_NAME_ID, GPUFL_SCOPE_NAMES);
    edge->instance = instance;
    edge->kind = kind;
    edge->tag = fl_gpufl_name_of(log, fields->at[GPUFL_TAG]);
    edge->path = fl_gpufl_name_of(log, fields->at[GPUFL_PATH]);
    edge->depth = fl_json_as_integer(fields->at[GPUFL_DEPTH]);
    edge->tid = fl_gpufl_count(log, fields, GPUFL_THREAD);
    edge->repeat = fl_gpufl_positive(log, fields, GPUFL_REPEAT);
    edge->warmup = fl_gpufl_positive(log, fields, GPUFL_WARMUP);
    /* A row that does not know when its scope began repeats its own time. */
    int64_t began = fl_gpufl_count(log, fields, began_key);
    bool told = began < time || (began == time && began_key == GPUFL_BEGIN);
    edge->began = kind != BEGINS && told && fl_gpufl_is_time(log, began) ? began : FL_UNKNOWN;
}

void fl_gpufl_take_scope_begin(struct fl_gpufl_log *log, const struct fl_gpufl_event *event)
{
    bool earliest_form = !event->fields.at[GPUFL_TIME] && event->fields.at[GPUFL_BEGIN];
    add_edge(log, event, BEGINS, earliest_form ? GPUFL_BEGIN : GPUFL_TIME, GPUFL_BEGIN);
}

void fl_gpufl_take_scope_end(struct fl_gpufl_log *log, const struct fl_gpufl_event *event)
{
    add_edge(log, event, ENDS, event->fields.at[GPUFL_END] ? GPUFL_END : GPUFL_TIME, GPUFL_BEGIN);
}

void fl_gpufl_take_scope_row(struct fl_gpufl_log *log, const struct fl_gpufl_event *event)
{
    int64_t kind = fl_gpufl_count(log, &event->fields, GPUFL_EDGE);
    if (kind < BEGINS || kind > PAUSES)
        fl_gpufl_refuse(log, "has a row with an unknown", GPUFL_EDGE);
    else
        add_edge(log, event, (enum edge_kind)kind, GPUFL_TIME, GPUFL_FIRST_BEGIN);
}

void fl_gpufl_take_range(struct fl_gpufl_log *log, const struct fl_gpufl_event *event)
{
    int64_t begin = fl_gpufl_time(log, event, GPUFL_BEGIN);
    int64_t end = begin == FL_UNKNOWN ? begin : fl_gpufl_end(log, event, begin);
    if (end == FL_UNKNOWN)
        return;
    int64_t instance = fl_gpufl_count(log, &event->fields, GPUFL_INSTANCE);
    struct range *range = fl_gpufl_add(log, GPUFL_NVTX_RANGES, sizeof *range, begin, instance <= 0);
    if (!range)
        return;
    range->item.name = fl_gpufl_name_of(log, event->fields.at[GPUFL_NAME]);
    range->domain = fl_gpufl_name_of(log, event->fields.at[GPUFL_DOMAIN]);
    range->end = end;
    range->instance = instance;
}

/* gpufl does not say which thread it was, so a process has one for scopes and one for ranges. */
static uint32_t thread_of(struct fl_gpufl_log *log, uint32_t session, bool nvtx, int64_t tid)
{
    uint32_t process = log->sessions[session].process;
    const int64_t key[] = { process, nvtx, tid };
    uint32_t *thread = fl_gpufl_value(log, &log->threads, key, sizeof key, sizeof *thread);
    const char *name = tid != FL_UNKNOWN ? NULL : nvtx ? "NVTX ranges" : "scopes";
    if (!thread)
        return process;
    if (!*thread)
        *thread = fl_import_track(log->import, "thread", process,
                                  FL_ATTRS(FL_TEXT("name", name), FL_NUMBER("tid", tid)));
    return *thread;
}

static void give_span(struct fl_gpufl_log *log, const struct edge *first, int64_t begin,
                      int64_t end)
{
    uint32_t scope = fl_gpufl_scope(log, first->item.name);
    struct fl_gpufl_use use = { FL_UNKNOWN, FL_UNKNOWN };
    if (end != FL_UNKNOWN)
        use = fl_gpufl_curve_use(&log->gpu_memory, begin, end);
    fl_import_span(
        log->import, thread_of(log, first->item.session, false, first->tid), scope, begin, end,
        FL_ATTRS(FL_NUMBER("gpu_retained", use.gain), FL_NUMBER("gpu_peak", use.peak),
                 FL_TEXT("meta.tag", fl_gpufl_text(log, first->tag)),
                 FL_NUMBER("meta.repeat", first->repeat), FL_NUMBER("meta.warmup", first->warmup)));
}

/* The open scopes that an end could be that of, as a chain from the latest: indices plus 1. */
struct pairing {
    struct fl_gpufl_log *log;
    struct edge *edges;
    uint32_t *earlier;
    bool *open;
    struct fl_gpufl_map latest;
    size_t lone_ends;
};

static uint32_t *latest_like(struct pairing *pairing, const struct edge *edge)
{
    struct fl_gpufl_log *log = pairing->log;
    bool by_name = edge->instance == FL_UNKNOWN;
    const int64_t key[] = { (int64_t)log->sessions[edge->item.session].leader * 2 + by_name,
                            by_name ? fl_gpufl_resolve(log, edge->item.name) : edge->instance };
    return fl_gpufl_value(log, &pairing->latest, key, sizeof key, sizeof(uint32_t));
}

/* Namesakes on different threads need not nest. */
static uint32_t *best_beginning(const struct pairing *pairing, uint32_t *link,
                                const struct edge *end)
{
    uint32_t *best = link;
    int most = -1;
    for (int i = 0; *link && i < NAMESAKES_SEARCHED; i++, link = &pairing->earlier[*link - 1]) {
        const struct edge *begin = &pairing->edges[*link - 1];
        int likeness = 4 * (begin->item.time == end->began) +
                       2 * (begin->path == end->path && begin->depth == end->depth) +
                       (begin->tag == end->tag);
        if (likeness > most) {
            most = likeness;
            best = link;
        }
    }
    return best;
}

static void pair(struct pairing *pairing, uint32_t index)
{
    const struct edge *edge = &pairing->edges[index];
    uint32_t *link = latest_like(pairing, edge);
    if (!link)
        return;
    if (edge->kind == BEGINS || (edge->kind != ENDS && !*link)) {
        pairing->earlier[index] = *link;
        pairing->open[index] = true;
        *link = index + 1;
    } else if (edge->kind == ENDS && *link) {
        link = best_beginning(pairing, link, edge);
        const struct edge *begin = &pairing->edges[*link - 1];
        pairing->open[*link - 1] = false;
        *link = pairing->earlier[*link - 1];
        give_span(pairing->log, begin, fl_or(edge->began, fl_or(begin->began, begin->item.time)),
                  edge->item.time);
    } else if (edge->kind == ENDS && edge->began != FL_UNKNOWN) {
        give_span(pairing->log, edge, edge->began, edge->item.time);
    } else if (edge->kind == ENDS) {
        pairing->lone_ends++;
    }
}

static int as_written(const void *left, const void *right)
{
    const struct fl_gpufl_item *a = left, *b = right;
    return (a->order > b->order) - (a->order < b->order);
}

/* With a coarse clock, only the order of the lines tells what came first. */
static void order_ties(struct edge *edges, size_t count)
{
    for (size_t first = 0, next = 0; first < count; first = next) {
        while (next < count && edges[next].item.time == edges[first].item.time)
            next++;
        if (next - first > 1)
            qsort(edges + first, next - first, sizeof *edges, as_written);
    }
}

static void give_edges(struct fl_gpufl_log *log, struct edge *edges, size_t count)
{
    struct pairing pairing = { .log = log,
                               .edges = edges,
                               .earlier = calloc(count + 1, sizeof *pairing.earlier),
                               .open = calloc(count + 1, sizeof *pairing.open) };
    if (!pairing.earlier || !pairing.open) {
        log->failed = true;
        count = 0;
    }
    order_ties(edges, count);
    for (uint32_t i = 0; i < count; i++)
        pair(&pairing, i);
    for (size_t i = count; i--;)
        if (pairing.open[i])
            give_span(log, &edges[i], fl_or(edges[i].began, edges[i].item.time), FL_UNKNOWN);
    if (pairing.lone_ends)
        fl_import_note(log->import, "left out %zu scope%s whose beginning is not in these files",
                       pairing.lone_ends, pairing.lone_ends == 1 ? "" : "s");
    fl_gpufl_map_free(&pairing.latest);
    free(pairing.earlier);
    free(pairing.open);
}

static void give_range(struct fl_gpufl_log *log, const struct range *range)
{
    const char *name = fl_gpufl_text(log, range->item.name);
    const char *domain = fl_gpufl_text(log, range->domain);
    struct fl_scope scope = { .name = name ? name : "(unnamed)",
                              .stage = domain && strcmp(domain, "default") != 0 ? domain : "",
                              .file = "",
                              .origin = FL_ORIGIN_NVTX };
    fl_import_span(log->import, thread_of(log, range->item.session, true, FL_UNKNOWN),
                   fl_import_scope(log->import, &scope), range->item.time, range->end,
                   (struct fl_attrs){ 0 });
}

void fl_gpufl_give_scopes(struct fl_gpufl_log *log)
{
    const struct fl_gpufl_list *edges = &log->lists[GPUFL_SCOPE_EDGES];
    give_edges(log, (struct edge *)edges->items, edges->count);
    GPUFL_EACH(struct range, range, &log->lists[GPUFL_NVTX_RANGES])
    give_range(log, range);
}
