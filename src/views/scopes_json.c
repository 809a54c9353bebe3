/* The keys of the JSON verdict that come from the probe. */
#include <string.h>

#include "base/array.h"
#include "views/verdict_forms.h"

enum {
    HOT_PATHS = 20
};

const char *const fl_origin_names[FL_ORIGINS] = {
    [FL_ORIGIN_API] = "scope",   [FL_ORIGIN_PROFILER] = "profiler",
    [FL_ORIGIN_CALL] = "call",   [FL_ORIGIN_NVTX] = "nvtx",
    [FL_ORIGIN_PHASE] = "phase", [FL_ORIGIN_INFERRED_PHASE] = "inferred",
};

static const char *or_null(const char *text)
{
    return *text ? text : NULL;
}

static void write_site(struct fl_json *json, const struct fl_scope *scope, bool one_site)
{
    fl_json_text(json, "stage", or_null(scope->stage));
    fl_json_text(json, "origin",
                 scope->origin < FL_ORIGINS ? fl_origin_names[scope->origin] : NULL);
    fl_json_text(json, "file", one_site ? or_null(scope->file) : NULL);
    fl_json_integer(json, "line", one_site && scope->line ? scope->line : FL_UNKNOWN);
}

void fl_scope_figures_json(struct fl_json *json, const struct fl_total *total)
{
    fl_json_integer(json, "count", total->count);
    fl_json_seconds(json, "total_s", total->total);
    fl_json_seconds(json, "self_s", total->self);
    fl_json_seconds(json, "mean_s", total->sum / total->count);
    fl_json_seconds(json, "min_s", total->min);
    fl_json_seconds(json, "max_s", total->max);
    fl_json_seconds(json, "p50_s", fl_total_quantile(total, 0.5));
    fl_json_seconds(json, "p99_s", fl_total_quantile(total, 0.99));
    fl_json_integer(json, "retained_bytes", total->retained);
    fl_json_integer(json, "peak_bytes", total->peak);
    fl_json_integer(json, "measured_count", total->measured);
    fl_json_integer(json, "gpu_retained_bytes", total->gpu_retained);
    fl_json_integer(json, "gpu_peak_bytes", total->gpu_peak);
    fl_json_integer(json, "gpu_measured_count", total->gpu_measured);
    fl_json_integer(json, "error_count", total->error_count);
}

static void write_figures(struct fl_json *json, const struct fl_total *total)
{
    fl_scope_figures_json(json, total);
    fl_json_open(json, "errors", '[');
    for (size_t i = 0; i < total->error_kinds; i++) {
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "text", total->errors[i].text);
        fl_json_integer(json, "count", total->errors[i].count);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
    fl_json_attrs(json, "metadata", total->metadata);
}

static void write_parts(struct fl_json *json, const char *key, struct fl_members members,
                        enum fl_grouping by)
{
    struct fl_groups parts;
    json->out->failed |= fl_group_totals(&parts, members, by) != 0;
    fl_json_open(json, key, '[');
    for (size_t i = 0; i < parts.count && !json->out->failed; i++) {
        const struct fl_total *total = &parts.items[i].total;
        fl_json_open(json, NULL, '{');
        if (by & FL_BY_RANK)
            fl_json_integer(json, "rank", total->rank);
        else
            write_site(json, &total->scope, true);
        write_figures(json, total);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
    fl_groups_free(&parts);
}

static void write_totals(struct fl_json *json, const struct fl_scope_facts *scopes,
                         struct fl_kernel_facts *kernels)
{
    fl_json_open(json, "scopes", '[');
    for (size_t i = 0; i < scopes->names.count; i++) {
        const struct fl_group *group = &scopes->names.items[i];
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "name", group->total.scope.name);
        write_site(json, &group->total.scope, group->one_site);
        write_figures(json, &group->total);
        fl_json_seconds(json, "gpu_s", fl_kernels_scope_time(kernels, group->total.scope.name));
        write_parts(json, "ranks", group->counted, FL_BY_RANK);
        write_parts(json, "sites", group->members, FL_BY_SITE);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
    fl_json_open(json, "stages", '[');
    for (size_t i = 0; i < scopes->stages.count; i++) {
        const struct fl_group *group = &scopes->stages.items[i];
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "name", group->total.scope.stage);
        write_figures(json, &group->total);
        write_parts(json, "ranks", group->counted, FL_BY_RANK | FL_AS_STAGE);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}

/* These two have the shapes that floodline.Profiler gives them. */
static void write_hot_paths(struct fl_json *json, const struct fl_groups *sites)
{
    fl_json_open(json, "hot_paths", '[');
    for (size_t i = 0; i < sites->count && i < HOT_PATHS; i++) {
        const struct fl_total *total = &sites->items[i].total;
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "function", total->scope.name);
        fl_json_seconds(json, "total_time", total->total);
        fl_json_integer(json, "call_count", total->count);
        fl_json_seconds(json, "avg_time", total->total / total->count);
        fl_json_seconds(json, "self_time", total->self);
        write_site(json, &total->scope, true);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}

static void write_breakdown(struct fl_json *json, const struct fl_scope_facts *scopes)
{
    fl_json_open(json, "latency_breakdown", '{');
    fl_json_seconds(json, "total_time", scopes->stage_time);
    fl_json_open(json, "breakdown", '{');
    for (size_t i = 0; i < scopes->stages.count; i++) {
        const struct fl_total *total = &scopes->stages.items[i].total;
        if (fl_is_background(&total->scope))
            continue;
        fl_json_open(json, total->scope.stage, '{');
        fl_json_seconds(json, "total_time", total->self);
        fl_json_seconds(json, "avg_time", total->self / total->count);
        fl_json_integer(json, "call_count", total->count);
        fl_json_real(json, "percentage", fl_percent(total->self, scopes->stage_time));
        fl_json_close(json, '}');
    }
    fl_json_close(json, '}');
    fl_json_close(json, '}');
}

static void write_owner(struct fl_json *json, const struct fl_process_facts *process)
{
    fl_json_text(json, "host", process->node->name);
    fl_json_integer(json, "pid", process->pid);
    fl_json_integer(json, "rank", process->rank);
}

static void write_open(struct fl_json *json, const struct fl_open_facts *open)
{
    for (size_t i = 0; i < open->track->open_count; i++) {
        const struct fl_open_span *span = &open->track->open[i];
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "name", span->scope.name);
        write_site(json, &span->scope, true);
        write_owner(json, open->process);
        fl_json_integer(json, "tid", open->tid);
        fl_json_seconds(json, "start_s", span->begin);
        fl_json_seconds(json, "duration_s", fl_max(open->until, span->begin) - span->begin);
        fl_json_integer(json, "retained_bytes", fl_open_growth(open, i));
        fl_json_close(json, '}');
    }
}

static void write_counters_and_marks(struct fl_json *json, const struct fl_scope_facts *scopes)
{
    fl_json_open(json, "counters", '[');
    for (size_t i = 0; i < scopes->counter_count; i++) {
        const struct fl_counter_facts *counter = &scopes->counters[i];
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "name", counter->name);
        write_owner(json, counter->process);
        fl_json_real(json, "last", fl_number_to_real(counter->last));
        fl_json_real(json, "min", fl_number_to_real(counter->min));
        fl_json_real(json, "max", fl_number_to_real(counter->max));
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
    fl_json_open(json, "marks", '[');
    for (size_t i = 0; i < scopes->mark_count; i++) {
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "text", fl_buffer_text(&scopes->marks[i].text));
        fl_json_seconds(json, "time_s", scopes->marks[i].time);
        write_owner(json, scopes->marks[i].process);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}

void fl_scopes_json(struct fl_json *json, const struct fl_scope_facts *scopes,
                    struct fl_kernel_facts *kernels)
{
    fl_json_integer(json, "steps", scopes->steps);
    fl_json_open(json, "open_scopes", '[');
    for (size_t i = 0; i < scopes->open_count; i++)
        write_open(json, &scopes->open[i]);
    fl_json_close(json, ']');
    write_totals(json, scopes, kernels);
    write_hot_paths(json, &scopes->sites);
    write_breakdown(json, scopes);
    write_counters_and_marks(json, scopes);
}
