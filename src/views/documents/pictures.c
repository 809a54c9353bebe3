#include "views/documents/pictures.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "analysis/first_cause/course.h"
#include "recording/dictionary.h"
#include "views/documents/run.h"
#include "views/kernel_forms.h"
#include "views/series/building.h"

enum {
    MOST_POINTS = 1 << 15, /* of one list of series */
    FEWEST_STRETCHES = 32,
    MOST_SPANS = 6000,
    RANKS_WITH_LANES = 4,
    MOST_MARKS = 200,
    TEXT_MARKS = 48, /* of output, and of stacks, on one curve */
    GPUS_APART = 2,  /* more share a panel for each quantity */
};

/* Over the whole run. */
static int put_document(struct fl_view *view, const char *name, struct fl_query query,
                        struct fl_json *json)
{
    query.from = view->from;
    query.to = view->to;
    query.at = FL_UNKNOWN;
    query.points = query.points ? query.points : FL_PICTURE_STRETCHES;
    fl_json_open(json, name, '{');
    int result = fl_document_find(name)->answer(view, &query, json, &(struct fl_error){ 0 });
    fl_json_close(json, '}');
    return result;
}

int fl_mark_documents(struct fl_view *view, struct fl_json *json)
{
    bool failed =
        put_document(view, "marks", (struct fl_query){ .limit = MOST_MARKS }, json) ||
        put_document(view, "output", (struct fl_query){ .points = TEXT_MARKS, .limit = 1 }, json) ||
        put_document(view, "stacks", (struct fl_query){ .points = TEXT_MARKS }, json);
    return failed ? -ENOMEM : 0;
}

/* Of many ranks, those that findings name, and then the first. */
static int put_spans(struct fl_view *view, struct fl_json *json)
{
    const struct fl_analysis *analysis = &view->analysis;
    const struct fl_ranks *ranks = &analysis->facts.ranks;
    struct fl_buffer ids = { 0 };
    size_t wanted = ranks->count > RANKS_WITH_LANES ? RANKS_WITH_LANES : 0;
    for (size_t i = 0; wanted && i < analysis->finding_count + ranks->count; i++) {
        const struct fl_process_facts *process =
            i < analysis->finding_count ? analysis->findings[i].process
                                        : ranks->items[i - analysis->finding_count].main;
        char id[32];
        snprintf(id, sizeof id, "rank:%" PRId64 ",", process ? process->rank : 0);
        if (process && process->rank != FL_UNKNOWN && !strstr(fl_buffer_text(&ids), id)) {
            fl_buffer_puts(&ids, id);
            wanted--;
        }
    }
    fl_json_flag(json, "some_ranks", ids.len);
    int result = put_document(view, "spans",
                              (struct fl_query){ .limit = MOST_SPANS, .ids = ids.data }, json);
    fl_buffer_free(&ids);
    return result;
}

static void put_curve(void *json, const struct fl_series *series, const struct fl_curve *curve)
{
    fl_curve_json(json, series->id, curve, (struct fl_curve_form){ 0 });
}

/* Writes the key `series`, and frees the list. */
static int put_series(struct fl_catalogue *catalogue, struct fl_series_list *list,
                      struct fl_json *json)
{
    struct fl_query query = fl_whole_query(catalogue->view);
    int64_t share = MOST_POINTS / (int64_t)(list->count + 1);
    query.points = (size_t)fl_max(fl_min(share, FL_PICTURE_STRETCHES), FEWEST_STRETCHES);
    fl_json_integer(json, "stretches", (int64_t)query.points);
    fl_json_open(json, "series", '[');
    int result = catalogue->failed
                     ? -ENOMEM
                     : fl_series_read(catalogue, list->items, list->count, &query, put_curve, json);
    fl_json_close(json, ']');
    free(list->items);
    return result;
}

/* Many series of one quantity, each about another rank or GPU. Frees the list. */
static int put_crowd(struct fl_catalogue *catalogue, const char *id, struct fl_series_list *list,
                     struct fl_json *json)
{
    struct fl_buffer name = { 0 };
    fl_json_open(json, id, '{');
    fl_json_open(json, "members", '[');
    for (size_t i = 0; i < list->count; i++) {
        const struct fl_series *series = list->items[i];
        fl_buffer_clear(&name);
        if (series->of.gpu)
            fl_name_gpu(&name, &catalogue->view->analysis.facts, series->of.gpu);
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "label", name.len ? name.data : series->label);
        fl_json_text(json, "unit", series->unit);
        fl_json_flag(json, "suspect", series->suspect);
        fl_subject_json(json, &series->of);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
    fl_buffer_free(&name);
    int result = put_series(catalogue, list, json);
    fl_json_close(json, '}');
    return result;
}

/* Their memory has a chart already. */
static int put_gpu_crowds(struct fl_catalogue *catalogue, struct fl_json *json)
{
    static const char *const quantities[] = { "busy",          "temperature", "power", "clock",
                                              "pcie_received", "pcie_sent",   "pcie" };
    int result = 0;
    for (size_t i = 0; i < FL_COUNT(quantities) && !result; i++) {
        struct fl_series_list list = { 0 };
        fl_find_all(catalogue, "gpu", quantities[i], &list);
        result = put_crowd(catalogue, quantities[i], &list, json);
    }
    return result;
}

static size_t gpu_count(const struct fl_catalogue *catalogue)
{
    const struct fl_gpu *latest = NULL;
    size_t count = 0;
    for (const struct fl_chart *chart = catalogue->charts; chart; chart = chart->next) {
        count += chart->of.gpu && chart->of.gpu != latest;
        latest = chart->of.gpu;
    }
    return count;
}

int fl_timeline_documents(struct fl_view *view, struct fl_json *json)
{
    struct fl_catalogue *catalogue = fl_catalogue_of(view);
    if (!catalogue || put_document(view, "run", (struct fl_query){ 0 }, json) ||
        fl_mark_documents(view, json) || put_spans(view, json))
        return -ENOMEM;
    bool crowded = gpu_count(catalogue) > GPUS_APART;
    struct fl_series_list shown = { 0 };
    for (const struct fl_chart *chart = catalogue->charts; chart; chart = chart->next) {
        /* Of one GPU in a crowd, only what the crowd's panels lack. */
        bool repeats = crowded && chart->of.gpu && strcmp(chart->kind, "gpu_memory") != 0 &&
                       strcmp(chart->kind, "gpu_use") != 0;
        for (size_t i = 0; i < chart->series.count && !chart->folded && !repeats; i++)
            fl_list_add(catalogue, &shown, chart->series.items[i]);
    }
    int result = put_series(catalogue, &shown, json);
    fl_json_open(json, "gpus", '{');
    if (!result && crowded)
        result = put_gpu_crowds(catalogue, json);
    fl_json_close(json, '}');
    return result;
}

struct kernel_list {
    struct fl_json *json;
    struct fl_dictionary names;
    bool failed;
};

static void put_kernel(void *context, const struct fl_track *stream, const struct fl_work *work,
                       const char *name, const struct fl_scope *scope)
{
    struct kernel_list *list = context;
    (void)scope;
    if (work->kind != FL_WORK_KERNEL)
        return;
    uint32_t number = fl_dictionary_id(&list->names, name, strlen(name) + 1, true);
    list->failed |= number == FL_NO_ID;
    fl_json_seconds(list->json, NULL, work->begin);
    fl_json_seconds(list->json, NULL, work->duration);
    fl_json_real(list->json, NULL, fl_occupancy(&work->shape));
    fl_json_integer(list->json, NULL, number);
    fl_json_integer(list->json, NULL, (int64_t)stream->stream);
    fl_json_integer(list->json, NULL, stream->id);
}

/* Six numbers for each. The last two are the parts of its lane's id. */
static int put_kernels(struct fl_view *view, struct fl_json *json)
{
    struct kernel_list list = { .json = json };
    fl_json_open(json, "kernels", '[');
    int result =
        fl_reader_scan(view->reader, &(struct fl_visitor){ .work = put_kernel, .context = &list });
    fl_json_close(json, ']');
    fl_json_open(json, "kernel_names", '[');
    for (uint32_t i = 0; i < list.names.count; i++)
        fl_json_text(json, NULL, (const char *)fl_dictionary_entry(&list.names, i).at);
    fl_json_close(json, ']');
    fl_dictionary_free(&list.names);
    return list.failed ? -ENOMEM : result;
}

int fl_viewer_documents(struct fl_view *view, struct fl_json *json)
{
    static const char *const ids[] = {
        "memory",        "cpu",
        "rank.memory",   "host.memory",
        "host.cpu",      "host.ram",
        "gpu.busy",      "gpu.memory_busy",
        "gpu.occupancy", "gpu.used",
        "gpu.reserved",  "gpu.allocated",
        "gpu.traced",    "gpu.temperature",
        "gpu.clock",     "gpu.pcie_received",
        "gpu.pcie_sent", "gpu.pcie",
    };
    struct fl_catalogue *catalogue = fl_catalogue_of(view);
    if (!catalogue || put_document(view, "run", (struct fl_query){ 0 }, json) ||
        put_spans(view, json) || put_kernels(view, json))
        return -ENOMEM;
    int result = 0;
    fl_json_open(json, "quantities", '{');
    for (size_t i = 0; i < FL_COUNT(ids) && !result; i++) {
        struct fl_series_list list = { 0 };
        int length = (int)strcspn(ids[i], ".");
        if (ids[i][length])
            fl_find_all(catalogue, fl_kept_text(catalogue, "%.*s", length, ids[i]),
                        ids[i] + length + 1, &list);
        else
            fl_list_add(catalogue, &list, fl_series_find(catalogue, ids[i], (size_t)length));
        result = put_crowd(catalogue, ids[i], &list, json);
    }
    fl_json_close(json, '}');
    return result;
}

static const struct fl_recipe *gpu_recipe(const struct fl_track *track)
{
    static const struct fl_recipe tracker = { "telemetry", .columns = { "device_used_bytes" } };
    static const struct fl_recipe driver = { "device_use", .columns = { "used" },
                                             .on_change = true };
    static const struct fl_recipe allocator = { "allocator", .columns = { "reserved" },
                                                .on_change = true };
    return fl_track_is(track, "tracker")      ? &tracker
           : fl_track_is(track, "device_use") ? &driver
                                              : &allocator;
}

/* From the tracks by which the ranks were judged. */
static int list_gpu_memory(struct fl_catalogue *catalogue, struct fl_series_list *ranks)
{
    const struct fl_analysis *analysis = &catalogue->view->analysis;
    const struct fl_attempt *attempt = analysis->cross_rank->attempt;
    struct fl_memory_parts parts = { 0 };
    int result = fl_memory_parts_gather(&parts, analysis);
    for (size_t i = 0; i < attempt->count && !result; i++) {
        const struct fl_rank_facts *rank = &attempt->ranks[i];
        const struct fl_rank_parts *own = &parts.by_rank[rank - analysis->facts.ranks.items];
        struct fl_series_list held = { 0 };
        for (const struct fl_memory_part *part = own->items; part < own->items + own->count; part++)
            if (part->memory == FL_GPU_MEMORY)
                fl_list_add(catalogue, &held,
                            fl_track_series(catalogue, part->track, gpu_recipe(part->track)));
        struct fl_naming naming = { fl_kept_text(catalogue, "rank.%" PRId64 ".gpu", rank->rank),
                                    fl_kept_text(catalogue, "rank %" PRId64, rank->rank), "bytes",
                                    "rank", .of = { .node = rank->main->node, .rank = rank } };
        fl_list_add(catalogue, ranks, fl_named(fl_joined(catalogue, FL_JOIN_SUM, &held), naming));
    }
    fl_memory_parts_free(&parts);
    return result;
}

static void put_suspects(const struct fl_cross_rank *cross, struct fl_json *json)
{
    fl_json_open(json, "growth", '{');
    fl_json_text(json, "memory", cross->memory == FL_GPU_MEMORY ? "gpu" : "host");
    fl_json_seconds(json, "onset_s", cross->onset);
    fl_json_text(json, "remark", cross->remark);
    fl_json_integer(json, "ranks", (int64_t)cross->attempt->count);
    fl_json_integer(json, "world_size", cross->attempt->world_size);
    fl_json_open(json, "suspects", '[');
    for (size_t i = 0; i < cross->suspect_count; i++) {
        const struct fl_suspect *suspect = &cross->suspects[i];
        fl_json_open(json, NULL, '{');
        fl_json_integer(json, "rank", suspect->rank->rank);
        fl_json_seconds(json, "time_s", suspect->time);
        fl_json_seconds(json, "lead_s", suspect->lead);
        fl_json_integer(json, "bytes", suspect->bytes);
        fl_json_text(json, "confidence", fl_confidence_names[suspect->confidence]);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
    fl_json_close(json, '}');
}

int fl_rank_documents(struct fl_view *view, struct fl_json *json)
{
    struct fl_catalogue *catalogue = fl_catalogue_of(view);
    if (!catalogue || put_document(view, "run", (struct fl_query){ 0 }, json) ||
        put_document(view, "marks", (struct fl_query){ .limit = MOST_MARKS }, json))
        return -ENOMEM;
    struct fl_series_list host = { 0 }, gpu = { 0 };
    put_suspects(view->analysis.cross_rank, json);
    fl_find_all(catalogue, "rank", "memory", &host);
    if (put_crowd(catalogue, "host", &host, json) || list_gpu_memory(catalogue, &gpu)) {
        free(gpu.items);
        return -ENOMEM;
    }
    return put_crowd(catalogue, "gpu", &gpu, json);
}
