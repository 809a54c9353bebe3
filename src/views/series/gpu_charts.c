/* Each GPU that the job used. */
#include <inttypes.h>
#include <stdlib.h>

#include "views/series/building.h"

enum {
    OPEN_GPUS = 2,
    MOST_GPUS = 64, /* in charts; a heat map has them all */
};

enum chart {
    USE,
    MEMORY,
    HEAT,
    CLOCK,
    PCIE,
    CHARTS
};

static const struct {
    const char *kind, *title;
} charts[CHARTS] = {
    [USE] = { "gpu_use", "Utilisation" },
    [MEMORY] = { "gpu_memory", "GPU memory" },
    [HEAT] = { "gpu_power", "Temperature and power" },
    [CLOCK] = { "gpu_clock", "Clocks" },
    [PCIE] = { "pcie", "PCIe" },
};

#define READING(layout, column)                                                                    \
    {                                                                                              \
        layout, FL_LEVEL, .columns = { column }                                                    \
    }
#define REPORT(layout, ...)                                                                        \
    {                                                                                              \
        layout, FL_LEVEL, .columns = { __VA_ARGS__ }, .on_change = true                            \
    }

/* clang-format off */
static const struct metric {
    const char *name, *label, *unit, *role;
    enum chart chart;
    const char *track; /* the kind that has it */
    struct fl_recipe recipe;
} metrics[] = {
    { "busy", "compute", "percent", "area", USE, "device", READING("device", "busy") },
    { "memory_busy", "memory bus", "percent", "line", USE, "device", READING("device", "memory_busy") },
    { "occupancy", "kernel occupancy", "percent", "dots", USE, "stream", { .layout = NULL } },
    { "used", "used", "bytes", "area", MEMORY, "device", READING("device", "used") },
    { "job", "by this job", "bytes", "line", MEMORY, "device_use", REPORT("device_use", "used") },
    { "reserved", "reserved", "bytes", "line", MEMORY, "allocator", REPORT("allocator", "reserved") },
    { "allocated", "allocated", "bytes", "line", MEMORY, "allocator", REPORT("allocator", "allocated", "high") },
    { "traced", "traced allocations", "bytes", "line", MEMORY, "stream", REPORT("gpu_heap", "live", "high") },
    { "temperature", "temperature", "celsius", "line", HEAT, "device", READING("device", "temperature") },
    { "power", "power", "watts", "line", HEAT, "device", { "device", FL_LEVEL, { "power" }, .scale = 0.001 } },
    { "clock", "core", "mhz", "line", CLOCK, "device", READING("device", "core_clock") },
    { "memory_clock", "memory", "mhz", "line", CLOCK, "device", READING("device", "memory_clock") },
    { "pcie_received", "to the GPU", "bytes_per_s", "line", PCIE, "device", READING("device", "pcie_received") },
    { "pcie_sent", "from the GPU", "bytes_per_s", "line", PCIE, "device", READING("device", "pcie_sent") },
    { "pcie", "both ways", "bytes_per_s", "line", PCIE, "device", READING("device_extra", "pcie") },
};
/* clang-format on */

struct card {
    const struct fl_gpu *gpu;
    size_t number, first_track; /* the latter is an index plus 1 */
    bool shown, open, suspect;
};

static bool is_named(const struct metric *metric, const char *name)
{
    return strcmp(metric->name, name) == 0;
}

/* The metric by which a GPU is compared with others. */
static const char *chief_memory(const struct fl_gpu *gpu)
{
    if (gpu->device || !gpu->holders)
        return "used";
    return gpu->holders->peak_reserved != FL_UNKNOWN ? "reserved" : "allocated";
}

/* The job's own part says nothing more where it is alone on a card that was read, nor do traced
 * allocations beside an allocator's. */
static bool is_wanted(const struct card *card, const struct metric *metric)
{
    const struct fl_gpu *gpu = card->gpu;
    for (const struct fl_gpu_holder *holder = gpu->holders; holder; holder = holder->next)
        if (holder->allocator && is_named(metric, "traced"))
            return false;
    if (is_named(metric, "job"))
        return card->shown && (!gpu->device || gpu->peak_others > 0);
    return card->shown || is_named(metric, "busy") || is_named(metric, chief_memory(gpu));
}

static struct fl_series *add_metric(struct fl_catalogue *catalogue, const struct card *card,
                                    const size_t *next_track, const struct metric *metric)
{
    const struct fl_run_info *run = catalogue->view->analysis.facts.run;
    struct fl_series_list parts = { 0 };
    for (size_t at = card->first_track; at && is_wanted(card, metric); at = next_track[at - 1])
        if (fl_track_is(run->tracks[at - 1], metric->track))
            fl_list_add(catalogue, &parts,
                        fl_track_series(catalogue, run->tracks[at - 1], &metric->recipe));
    /* Several recorders read the same card, but each process has memory of its own. */
    bool same = strcmp(metric->track, "device") == 0;
    struct fl_series *series = fl_joined(catalogue, same ? FL_JOIN_BAND : FL_JOIN_SUM, &parts);
    if (!series)
        return NULL;
    if (!same && metric->chart == MEMORY && series->parts.count > 1 && !card->gpu->unified)
        series->ceiling = fl_max(card->gpu->total, 0);

    return fl_named(series, (struct fl_naming){
                                fl_kept_text(catalogue, "gpu.%zu.%s", card->number, metric->name),
                                metric->label, metric->unit, metric->role,
                                .of = { .node = card->gpu->node, .gpu = card->gpu } });
}

/* Shows a series again, under its GPU's name, among those of the other GPUs. */
static void compare(struct fl_catalogue *catalogue, const struct card *card,
                    struct fl_series *series, enum fl_heat_kind kind, struct fl_chart *chart)
{
    if (!series || !chart)
        return;
    const struct fl_facts *facts = &catalogue->view->analysis.facts;
    struct fl_series_list same = { 0 };
    struct fl_buffer name = { 0 };
    if (fl_gpu_rank(card->gpu) != FL_UNKNOWN)
        fl_buffer_printf(&name, "rank %" PRId64 ", ", fl_gpu_rank(card->gpu));
    fl_name_gpu(&name, facts, card->gpu);
    struct fl_naming naming = { fl_kept_text(catalogue, "%s.%zu", chart->id, card->number),
                                fl_kept_text(catalogue, "%s", fl_buffer_text(&name)), series->unit,
                                "line", series->of };
    fl_buffer_free(&name);
    fl_list_add(catalogue, &same, series);
    struct fl_series *copy = fl_named(fl_joined(catalogue, FL_JOIN_SUM, &same), naming);
    fl_chart_crowd(catalogue, chart, copy, card->suspect);
    fl_list_add(catalogue, &catalogue->heat[kind].rows, copy);
}

/* Fills `among`, by fl_heat_kind, if there are several GPUs. */
static void add_comparisons(struct fl_catalogue *catalogue, const struct card *cards, size_t count,
                            struct fl_chart **among)
{
    size_t used = 0;
    int64_t total = FL_UNKNOWN;
    for (const struct card *card = cards; card < cards + count; card++)
        if (card->gpu)
            total = !used++ || card->gpu->total == total ? card->gpu->total : FL_UNKNOWN;
    catalogue->heat[FL_HEAT_GPU_MEMORY] =
        (struct fl_heat_map){ "gpu_memory", "Memory by GPU", .unit = "bytes" };
    catalogue->heat[FL_HEAT_GPU_USE] =
        (struct fl_heat_map){ "gpu_use", "Utilisation by GPU", .unit = "percent" };
    for (size_t kind = FL_HEAT_GPU_MEMORY; kind <= FL_HEAT_GPU_USE && used > 1; kind++) {
        const struct fl_heat_map *map = &catalogue->heat[kind];
        among[kind] =
            fl_add_chart(catalogue, (struct fl_chart){ fl_kept_text(catalogue, "gpus.%s", map->id),
                                                       map->title, "All GPUs", map->id,
                                                       kind == FL_HEAT_GPU_USE, .crowd = "GPUs" });
    }
    fl_chart_limit(among[FL_HEAT_GPU_MEMORY], "card", total, "bytes");
}

static void add_card(struct fl_catalogue *catalogue, const struct card *card,
                     const size_t *next_track, struct fl_chart *const *among)
{
    const struct fl_gpu *gpu = card->gpu;
    struct fl_chart *added[CHARTS] = { 0 };
    struct fl_buffer name = { 0 };
    fl_name_gpu(&name, &catalogue->view->analysis.facts, gpu);
    const char *section = fl_kept_text(catalogue, "%s%s%s", fl_buffer_text(&name),
                                       gpu->name ? " \u00b7 " : "", gpu->name ? gpu->name : "");
    fl_buffer_free(&name);
    for (size_t i = 0; i < CHARTS && card->shown; i++)
        added[i] = fl_add_chart(
            catalogue,
            (struct fl_chart){ fl_kept_text(catalogue, "%s.%zu", charts[i].kind, card->number),
                               charts[i].title, section, charts[i].kind, !card->open,
                               .of = { .node = gpu->node, .gpu = gpu } });
    fl_chart_limit(added[MEMORY], "card", gpu->total, "bytes");
    fl_chart_limit(added[HEAT], "power limit", fl_or(gpu->power_limit, 0) / 1000, "watts");
    for (const struct metric *metric = metrics; metric < metrics + FL_COUNT(metrics); metric++) {
        struct fl_series *series = add_metric(catalogue, card, next_track, metric);
        fl_chart_show(catalogue, added[metric->chart], series);
        if (is_named(metric, "busy"))
            compare(catalogue, card, series, FL_HEAT_GPU_USE, among[FL_HEAT_GPU_USE]);
        if (is_named(metric, chief_memory(gpu)))
            compare(catalogue, card, series, FL_HEAT_GPU_MEMORY, among[FL_HEAT_GPU_MEMORY]);
    }
}

/* Those that findings name come first, both for a chart and to be open. */
static void choose_cards(struct fl_catalogue *catalogue, struct card *cards, size_t count)
{
    size_t shown = 0, used = 0;
    for (struct card *card = cards; card < cards + count; card++) {
        const struct fl_gpu *gpu = card->gpu;
        card->suspect = fl_is_suspect(catalogue, (struct fl_topic){ .gpu = gpu });
        if (card->suspect || fl_is_charted(gpu))
            card->number = used++;
        else
            card->gpu = NULL;
    }
    for (int suspects = 1; suspects >= 0; suspects--)
        for (struct card *card = cards; card < cards + count; card++)
            if (card->gpu && card->suspect == suspects && shown < MOST_GPUS) {
                card->shown = true;
                card->open = shown++ < (used > OPEN_GPUS ? 1 : OPEN_GPUS);
            }
    catalogue->gpus_left_out = used - shown;
}

int64_t fl_gpu_rank(const struct fl_gpu *gpu)
{
    int64_t rank = gpu->holders ? gpu->holders->process->rank : FL_UNKNOWN;
    for (const struct fl_gpu_holder *holder = gpu->holders; holder; holder = holder->next)
        rank = holder->process->rank == rank ? rank : FL_UNKNOWN;
    return rank;
}

void fl_add_gpu_charts(struct fl_catalogue *catalogue)
{
    const struct fl_facts *facts = &catalogue->view->analysis.facts;
    const struct fl_gpus *gpus = &facts->gpus;
    struct card *cards = calloc(gpus->count + 1, sizeof *cards);
    size_t *next_track = calloc(facts->run->track_count + 1, sizeof *next_track);
    struct fl_chart *among[FL_HEAT_KINDS] = { 0 };
    catalogue->failed |= !cards || !next_track;
    if (cards && next_track && gpus->count) {
        for (size_t i = facts->run->track_count; i--;) {
            const struct fl_gpu_holder *holder = fl_gpu_holder_of(gpus, facts->run->tracks[i]);
            const struct fl_gpu *gpu =
                holder ? holder->gpu : fl_gpu_of(gpus, facts->run->tracks[i]);
            if (gpu) {
                next_track[i] = cards[gpu - gpus->items].first_track;
                cards[gpu - gpus->items].first_track = i + 1;
            }
        }
        for (size_t i = 0; i < gpus->count; i++)
            cards[i].gpu = &gpus->items[i];
        choose_cards(catalogue, cards, gpus->count);
        add_comparisons(catalogue, cards, gpus->count, among);
        for (size_t i = 0; i < gpus->count; i++)
            if (cards[i].gpu)
                add_card(catalogue, &cards[i], next_track, among);
    }
    free(cards);
    free(next_track);
}
