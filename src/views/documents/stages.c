/* The shapes of the stage profiler, whose times are seconds and whose memory is MiB. */
#include "views/documents/stages.h"

#include <stdlib.h>

#include "base/clock.h"
#include "views/verdict_forms.h"

enum {
    HOT_PATHS = 20
};

static void write_mib(struct fl_json *json, const char *key, int64_t bytes)
{
    fl_json_real(json, key, (double)fl_or(bytes, 0) / FL_MIB);
}

static void write_mean(struct fl_json *json, int64_t time, int64_t count)
{
    fl_json_real(json, "avg_time", fl_seconds(time) / (double)count);
}

static void write_figures(struct fl_json *json, const struct fl_total *total, bool of_site)
{
    fl_json_integer(json, "call_count", total->count);
    fl_json_seconds(json, "total_time", total->sum);
    fl_json_seconds(json, "min_time", total->min);
    fl_json_seconds(json, "max_time", total->max);
    write_mean(json, total->sum, total->count);
    write_mib(json, "total_memory", total->retained);
    write_mib(json, "peak_memory", total->peak);
    write_mib(json, "gpu_total_memory", total->gpu_retained);
    write_mib(json, "gpu_peak_memory", total->gpu_peak);
    if (!of_site)
        fl_json_attrs(json, "metadata", (struct fl_attrs){ 0 });
    fl_json_seconds(json, "self_time", total->self);
    fl_json_integer(json, "error_count", total->error_count);
    fl_json_open(json, "errors", '{');
    for (size_t i = 0; i < total->error_kinds; i++)
        fl_json_integer(json, total->errors[i].text, total->errors[i].count);
    fl_json_close(json, '}');
    fl_json_attrs(json, "last_metadata", total->metadata);
}

static void write_stats(struct fl_json *json, const char *name, const struct fl_total *total)
{
    fl_json_text(json, "stage_name", name);
    write_figures(json, total, false);
}

static void write_stages(struct fl_json *json, const struct fl_groups *stages)
{
    fl_json_open(json, "stage_stats", '{');
    for (size_t i = 0; i < stages->count; i++) {
        const struct fl_total *total = &stages->items[i].total;
        fl_json_open(json, total->scope.stage, '{');
        write_stats(json, total->scope.stage, total);
        fl_json_close(json, '}');
    }
    fl_json_close(json, '}');
}

static void write_sites(struct fl_json *json, struct fl_members members)
{
    struct fl_groups sites;
    json->out->failed |= fl_group_totals(&sites, members, FL_BY_SITE) != 0;
    fl_json_open(json, "sites", '[');
    for (size_t i = 0; i < sites.count && !json->out->failed; i++) {
        const struct fl_total *total = &sites.items[i].total;
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "stage", total->scope.stage);
        fl_json_text(json, "file", total->scope.file);
        fl_json_integer(json, "line", total->scope.line);
        write_figures(json, total, true);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
    fl_groups_free(&sites);
}

static void write_functions(struct fl_json *json, const struct fl_groups *functions)
{
    fl_json_open(json, "function_stats", '{');
    for (size_t i = 0; i < functions->count; i++) {
        const struct fl_total *total = &functions->items[i].total;
        fl_json_open(json, total->scope.name, '{');
        write_stats(json, total->scope.name, total);
        write_sites(json, functions->items[i].counted);
        fl_json_close(json, '}');
    }
    fl_json_close(json, '}');
}

static int hottest_first(const void *a, const void *b)
{
    const struct fl_total *left = *(const struct fl_total *const *)a;
    const struct fl_total *right = *(const struct fl_total *const *)b;
    int order = (left->sum < right->sum) - (left->sum > right->sum);
    return order ? order : strcmp(left->scope.name, right->scope.name);
}

static void write_hot_paths(struct fl_json *json, const struct fl_groups *functions, size_t limit)
{
    const struct fl_total **sorted = calloc(functions->count + 1, sizeof(struct fl_total *));
    json->out->failed |= !sorted;
    if (!sorted)
        return;
    for (size_t i = 0; i < functions->count; i++)
        sorted[i] = &functions->items[i].total;
    qsort((void *)sorted, functions->count, sizeof(struct fl_total *), hottest_first);
    fl_json_open(json, "hot_paths", '[');
    for (size_t i = 0; i < functions->count && i < (limit ? limit : HOT_PATHS); i++) {
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "function", sorted[i]->scope.name);
        fl_json_seconds(json, "total_time", sorted[i]->sum);
        fl_json_integer(json, "call_count", sorted[i]->count);
        write_mean(json, sorted[i]->sum, sorted[i]->count);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
    free((void *)sorted);
}

static int finish(struct fl_json *json, const struct fl_stage_figures *figures)
{
    if (figures && figures->thinned_until != FL_UNKNOWN)
        fl_json_seconds(json, "thinned_until_s", figures->thinned_until);
    return figures ? 0 : -ENOMEM;
}

static bool is_enabled(const struct fl_facts *facts)
{
    for (size_t i = 0; i < facts->node_count; i++) {
        const struct fl_node *node = &facts->nodes[i];
        if (node->job && !node->successor &&
            fl_attrs_number(node->job->attrs, "scopes_disabled") == 1)
            return false;
    }
    return true;
}

static int answer_metrics(struct fl_view *view, const struct fl_query *query, struct fl_json *json,
                          struct fl_error *error)
{
    (void)error;
    const struct fl_stage_figures *figures = fl_stage_figures(view, query);
    if (!figures)
        return -ENOMEM;
    int64_t calls = 0;
    for (size_t i = 0; i < figures->functions.count; i++)
        calls = fl_saturated_sum(calls, figures->functions.items[i].total.count);
    fl_json_flag(json, "enabled", is_enabled(&view->analysis.facts));
    fl_json_integer(json, "total_entries", calls);
    write_stages(json, &figures->stages);
    write_functions(json, &figures->functions);
    write_hot_paths(json, &figures->functions, query->limit);
    int result = fl_write_system_samples(json, view, query);
    return result ? result : finish(json, figures);
}

static int answer_stages(struct fl_view *view, const struct fl_query *query, struct fl_json *json,
                         struct fl_error *error)
{
    (void)error;
    const struct fl_stage_figures *figures = fl_stage_figures(view, query);
    if (figures)
        write_stages(json, &figures->stages);
    return finish(json, figures);
}

static int answer_stage(struct fl_view *view, const struct fl_query *query, struct fl_json *json,
                        struct fl_error *error)
{
    const struct fl_stage_figures *figures = fl_stage_figures(view, query);
    if (!figures)
        return -ENOMEM;
    for (size_t i = 0; i < figures->stages.count; i++) {
        const struct fl_total *total = &figures->stages.items[i].total;
        if (query->text && strcmp(total->scope.stage, query->text) == 0) {
            write_stats(json, total->scope.stage, total);
            return finish(json, figures);
        }
    }
    return fl_fail(error, -ENOENT, "no call has ended in that stage; /api/stages lists them");
}

static int answer_hot_paths(struct fl_view *view, const struct fl_query *query,
                            struct fl_json *json, struct fl_error *error)
{
    (void)error;
    const struct fl_stage_figures *figures = fl_stage_figures(view, query);
    if (figures)
        write_hot_paths(json, &figures->functions, query->limit);
    return finish(json, figures);
}

static int answer_breakdown(struct fl_view *view, const struct fl_query *query,
                            struct fl_json *json, struct fl_error *error)
{
    (void)error;
    const struct fl_stage_figures *figures = fl_stage_figures(view, query);
    if (!figures)
        return -ENOMEM;
    int64_t whole = fl_foreground_time(&figures->stages);
    fl_json_seconds(json, "total_time", whole);
    fl_json_open(json, "breakdown", '{');
    for (size_t i = 0; i < figures->stages.count; i++) {
        const struct fl_total *total = &figures->stages.items[i].total;
        if (fl_is_background(&total->scope))
            continue;
        fl_json_open(json, total->scope.stage, '{');
        fl_json_seconds(json, "total_time", total->self);
        write_mean(json, total->self, total->count);
        fl_json_integer(json, "call_count", total->count);
        fl_json_real(json, "percentage", fl_percent(total->self, whole));
        fl_json_close(json, '}');
    }
    fl_json_close(json, '}');
    return finish(json, figures);
}

const struct fl_document fl_metrics_document = {
    .name = "metrics",
    .answer = answer_metrics,
    .forget = fl_stage_figures_forget,
};
const struct fl_document fl_stages_document = { .name = "stages", .answer = answer_stages };
const struct fl_document fl_stage_document = { .name = "stages/", .answer = answer_stage };
const struct fl_document fl_hot_paths_document = { .name = "hot_paths",
                                                   .answer = answer_hot_paths };
const struct fl_document fl_breakdown_document = { .name = "latency_breakdown",
                                                   .answer = answer_breakdown };
