/* The live heap by call, at the peak or at one moment. docs/flames.md has its shape. */
#include <stdlib.h>

#include "views/documents/flames/flames.h"

enum {
    ON_HOST,
    ON_GPUS
};

/* Python's arenas are not: the objects in them are. */
static const struct fl_process_facts *counted_for(const struct fl_facts *facts,
                                                  const struct fl_site *site)
{
    return site->track && site->kind != FL_HEAP_ARENA ? fl_facts_process(facts, site->track) : NULL;
}

static void survey(struct fl_flames *flames)
{
    for (size_t stream = 0; stream < flames->facts->node_count; stream++) {
        size_t count;
        const struct fl_site *sites = fl_reader_sites(flames->facts->reader, stream, &count);
        for (size_t i = 0; i < count; i++) {
            const struct fl_process_facts *process = counted_for(flames->facts, &sites[i]);
            if (!process)
                continue;
            fl_flames_process(flames, process)->has_data = true;
            flames->has[sites[i].kind == FL_HEAP_DEVICE ? ON_GPUS : ON_HOST] = true;
        }
    }
}

static void book_site(struct fl_flames *flames, const struct fl_site *site, size_t slot,
                      int64_t bytes)
{
    const struct fl_process_facts *process = bytes ? counted_for(flames->facts, site) : NULL;
    if (!process || !fl_flames_process(flames, process)->wanted)
        return;
    int64_t amounts[FL_MAX_MEASURES] = { 0 };
    amounts[site->kind == FL_HEAP_DEVICE ? ON_GPUS : ON_HOST] = bytes;
    fl_flames_book(flames, process, slot, fl_call_of_stack(&flames->calls, site->stack), amounts);
}

static int book_peak(struct fl_flames *flames, size_t measure,
                     int (*read)(struct fl_heap *, const struct fl_facts *))
{
    struct fl_heap *heap = &flames->kept->peaks[measure];
    if (!flames->has[measure])
        return 0;
    if (!flames->kept->has_peak[measure]) {
        fl_heap_free(heap);
        if (read(heap, flames->facts))
            return -ENOMEM;
        flames->kept->has_peak[measure] = true;
    }
    for (size_t i = 0; i < heap->site_count; i++)
        book_site(flames, heap->sites[i].site, 0, heap->sites[i].holding.bytes);
    return 0;
}

/* A recording keeps what a process held at its death. */
static bool has_ended(const struct fl_process_facts *process, int64_t before)
{
    return process && process->end != FL_UNKNOWN && process->end < before;
}

static int book_moment(struct fl_flames *flames)
{
    const struct fl_facts *facts = flames->facts;
    struct fl_heap_log **log = &flames->kept->heap_log;
    *log = *log ? *log : fl_heap_log_read(facts->reader);
    int64_t *bytes = calloc(facts->run->site_count + 1, sizeof *bytes);
    bool *tracks = fl_flames_tracks(flames, false);
    int result =
        *log && bytes && tracks ? fl_heap_log_at(*log, flames->to, tracks, bytes) : -ENOMEM;
    for (size_t stream = 0; stream < facts->node_count && !result; stream++) {
        size_t count;
        const struct fl_site *sites = fl_reader_sites(facts->reader, stream, &count);
        for (size_t i = 0; i < count; i++)
            if (sites[i].track && tracks[sites[i].track->index] && bytes[sites[i].index] &&
                !has_ended(counted_for(facts, &sites[i]), flames->to))
                book_site(flames, &sites[i], 0, bytes[sites[i].index]);
    }
    free(tracks);
    free(bytes);
    return result;
}

/* One pass through the changes. A site's are listed once it changes in a later slot, or at last. */
struct sweep {
    struct fl_flames *flames;
    struct holding {
        int64_t listed, latest;
        size_t slot; /* of the latest */
    } * sites;
    struct steps {
        struct step {
            const struct fl_site *site;
            size_t slot;
            int64_t bytes;
        } * items;
        size_t count, capacity;
        bool failed;
    } * by_stream;
};

static void settle(struct sweep *sweep, const struct fl_site *site)
{
    struct holding *holding = &sweep->sites[site->index];
    if (holding->latest == holding->listed)
        return;
    struct steps *steps = &sweep->by_stream[site->track->stream];
    steps->failed |= !FL_RESERVE(steps->items, steps->capacity, steps->count + 1);
    if (!steps->failed)
        steps->items[steps->count++] =
            (struct step){ site, holding->slot, holding->latest - holding->listed };
    holding->listed = holding->latest;
}

static void change(struct sweep *sweep, const struct fl_site *site, size_t slot, int64_t bytes)
{
    struct holding *holding = &sweep->sites[site->index];
    if (slot > holding->slot) {
        settle(sweep, site);
        holding->slot = slot;
    }
    holding->latest = bytes;
}

static void take_changes(void *context, const struct fl_heap_changes *changes)
{
    struct sweep *sweep = context;
    const struct fl_flames *flames = sweep->flames;
    size_t slot = fl_flames_slot_at(flames, changes->time);
    for (size_t i = 0; i < changes->count && changes->time <= flames->to; i++)
        change(sweep, changes->items[i].site, slot, changes->items[i].holding.bytes);
}

/* The last slot shows what those held that ended in it, since the very end of a run is otherwise
 * always empty. */
static void finish_site(struct sweep *sweep, const struct fl_site *site, int64_t last_edge)
{
    const struct fl_process_facts *process = counted_for(sweep->flames->facts, site);
    if (has_ended(process, last_edge + 1))
        change(sweep, site, fl_flames_slot_at(sweep->flames, process->end + 1), 0);
    settle(sweep, site);
}

/* Between two moments only the last state counts, which summaries have. */
static int64_t resolution_at(const void *context, size_t stream, struct fl_time_range when)
{
    (void)stream;
    const struct fl_flames *flames = context;
    int64_t next = fl_flames_edge(flames, fl_flames_slot_at(flames, when.from));
    return next >= when.from && next < when.to ? 0 : INT64_MAX;
}

static int sweep_stream(void *context, size_t stream)
{
    struct sweep *sweep = context;
    const struct fl_flames *flames = sweep->flames;
    struct fl_visitor visitor = { .heap = take_changes,
                                  .context = sweep,
                                  .fineness = { resolution_at, flames } };
    int result = fl_reader_scan_stream(flames->facts->reader, stream, &visitor);
    int64_t last_edge = fl_flames_edge(flames, flames->slot_count - 1);
    size_t count;
    const struct fl_site *sites = fl_reader_sites(flames->facts->reader, stream, &count);
    for (size_t i = 0; i < count; i++)
        finish_site(sweep, &sites[i], last_edge);
    return !result && sweep->by_stream[stream].failed ? -ENOMEM : result;
}

static int book_slots(struct fl_flames *flames)
{
    const struct fl_facts *facts = flames->facts;
    struct sweep sweep = { flames, calloc(facts->run->site_count + 1, sizeof *sweep.sites),
                           calloc(facts->node_count + 1, sizeof *sweep.by_stream) };
    int result = sweep.sites && sweep.by_stream
                     ? fl_reader_each_stream(facts->reader, sweep_stream, &sweep)
                     : -ENOMEM;
    for (size_t stream = 0; sweep.by_stream && stream < facts->node_count; stream++) {
        const struct steps *steps = &sweep.by_stream[stream];
        for (size_t i = 0; i < steps->count && !result; i++)
            book_site(flames, steps->items[i].site, steps->items[i].slot, steps->items[i].bytes);
        free(steps->items);
    }
    free(sweep.by_stream);
    free(sweep.sites);
    return result;
}

static int book(struct fl_flames *flames)
{
    if (!flames->has[ON_HOST] && !flames->has[ON_GPUS])
        return 0;
    if (!flames->whole)
        return book_moment(flames);
    int result = book_peak(flames, ON_HOST, fl_heap_at_peak);
    result = result ? result : book_peak(flames, ON_GPUS, fl_heap_on_devices);
    return !result && flames->slot_count ? book_slots(flames) : result;
}

static void write_times(const struct fl_flames *flames, struct fl_json *json)
{
    const struct fl_node *fullest = flames->view->analysis.fullest;
    fl_json_flag(json, "at_peak", flames->whole);
    fl_json_seconds(json, "at_s",
                    !flames->whole ? flames->to
                    : fullest      ? fullest->peak_time
                                   : FL_UNKNOWN);
    fl_json_flag(json, "several_peaks", flames->whole && flames->facts->node_count > 1);
}

static const struct fl_flame_kind kind = {
    .name = "heap",
    .measures = { [ON_HOST] = "host", [ON_GPUS] = "gpu" },
    .survey = survey,
    .book = book,
    .write_times = write_times,
};

static int answer(struct fl_view *view, const struct fl_query *query, struct fl_json *json,
                  struct fl_error *error)
{
    struct fl_time_range moment = { query->at, query->at };
    return fl_flames_answer(&kind, view, query, query->at == FL_UNKNOWN ? NULL : &moment, json,
                            error);
}

static int embed(struct fl_view *view, struct fl_page *page, size_t room)
{
    return fl_flames_embed(&kind, view, page, room);
}

const struct fl_document fl_heap_document = {
    .name = "heap",
    .answer = answer,
    .embed = embed,
    .share = 2,
    .forget = fl_flames_forget,
};
