#include "views/comparison/comparison.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "views/documents/pictures.h"
#include "views/verdict_forms.h"

static double seconds_of(int64_t time)
{
    return time == FL_UNKNOWN ? NAN : fl_seconds(time);
}

static double bytes_of(int64_t bytes)
{
    return bytes == FL_UNKNOWN ? NAN : (double)bytes;
}

double fl_difference_value(const struct fl_difference_kind *kind, int64_t value)
{
    return kind->is_time ? seconds_of(value) : bytes_of(value);
}

double fl_difference_change(const struct fl_difference_kind *kind, const struct fl_difference *row,
                            size_t group)
{
    return fl_difference_value(kind, row->values[group]) -
           fl_difference_value(kind, row->values[0]);
}

/* A part lasts from the start of its first process to the end of its last. */
static struct fl_time_range life_of_part(const struct fl_view *view)
{
    const struct fl_facts *facts = &view->analysis.facts;
    struct fl_time_range life = { view->to, view->from };
    for (size_t i = 0; i < facts->process_count; i++) {
        const struct fl_process_facts *process = &facts->processes[i];
        const struct fl_stream_info *stream = process->node->stream;
        life.from = fl_min(life.from, fl_max(fl_max(process->start, stream->origin), view->from));
        life.to = fl_max(life.to, fl_or(process->end, stream->last_time));
    }
    return life.from <= life.to ? life : (struct fl_time_range){ view->from, view->to };
}

static double last_value(const struct fl_curve *curve, int64_t end)
{
    for (size_t i = curve->count; i--;)
        if (curve->points[i].time <= end && !fl_is_gap(curve->points[i].last))
            return curve->points[i].last;
    return NAN;
}

static void take_figures(struct fl_compared_run *run, const struct fl_view *view,
                         struct fl_time_range life, bool is_part)
{
    const struct fl_analysis *analysis = &view->analysis;
    const struct fl_facts *facts = &analysis->facts;
    int64_t cpu = FL_UNKNOWN, gpu = FL_UNKNOWN;
    for (size_t i = 0; i < facts->node_count; i++)
        if (facts->nodes[i].cpu >= 0)
            cpu = fl_saturated_sum(fl_or(cpu, 0), facts->nodes[i].cpu);
    for (size_t i = 0; i < facts->gpus.count; i++)
        if (fl_is_charted(&facts->gpus.items[i]))
            gpu = fl_max(gpu, facts->gpus.items[i].peak_used);
    run->zero = life.from;
    run->figures[FL_PEAK_MEMORY] = bytes_of(analysis->peak);
    run->figures[FL_PEAK_GPU_MEMORY] = bytes_of(gpu);
    run->figures[FL_CPU_TIME] = seconds_of(cpu);
    run->figures[FL_DURATION] = is_part ? fl_seconds(life.to - life.from)
                                : analysis->duration == FL_UNKNOWN
                                    ? NAN
                                    : fl_seconds(fl_time_covered(analysis));
    double peak = fl_curve_peak(&run->measure.curve);
    run->figures[FL_METRIC_PEAK] = fl_is_gap(peak) ? NAN : peak;
    run->figures[FL_METRIC_MEAN] = run->measure.mean;
    run->figures[FL_METRIC_LAST] = last_value(&run->measure.curve, life.to);
}

static void take_ending(struct fl_compared_run *run, const struct fl_analysis *analysis)
{
    const char *words = "ended";
    struct fl_label figure = { "" };
    if (fl_has_finding(analysis, "oom_kill")) {
        words = "out of memory";
    } else if (analysis->status == FL_RUNNING || analysis->status == FL_INCOMPLETE) {
        words = analysis->status == FL_RUNNING ? "still running" : "end not recorded";
    } else if (analysis->signal != FL_UNKNOWN) {
        words = "ended by ";
        figure = fl_signal_name((int)analysis->signal);
    } else if (analysis->exit_code != FL_UNKNOWN) {
        words = "exit ";
        figure = fl_figure(analysis->exit_code, "");
    }
    snprintf(run->ending, sizeof run->ending, "%s%s", words, figure.text);
    run->failed =
        fl_has_finding(analysis, "oom_kill") || analysis->signal > 0 || analysis->exit_code > 0;
    fl_headline(analysis, &run->headline);
    for (size_t i = 0; i < analysis->finding_count; i++)
        if (!analysis->findings[i].minor)
            fl_words_add(&run->findings, analysis->findings[i].kind);
}

static void shift_curve(struct fl_curve *curve, int64_t by)
{
    for (size_t i = 0; i < curve->count; i++) {
        curve->points[i].time += by;
        curve->points[i].until += by;
    }
    curve->from = 0;
    curve->to = fl_max(curve->to + by, 1);
}

static size_t group_of(struct fl_comparison *comparison, const char *label, bool shared)
{
    size_t at = shared ? 0 : comparison->group_count;
    while (at < comparison->group_count && strcmp(comparison->groups[at].label, label) != 0)
        at++;
    if (at == comparison->group_count && (comparison->groups[at].label = strdup(label)))
        comparison->group_count++;
    return at;
}

int fl_comparison_add(struct fl_comparison *comparison, struct fl_view *view, const char *name,
                      const char *group, bool is_part)
{
    const struct fl_analysis *analysis = &view->analysis;
    struct fl_time_range life =
        is_part ? life_of_part(view) : (struct fl_time_range){ view->from, view->to };
    struct fl_compared_run *run = &comparison->runs[comparison->run_count++];
    *run = (struct fl_compared_run){ .name = strdup(name),
                                     .id = strdup(analysis->facts.run->id),
                                     .group = group_of(comparison, group ? group : name, group),
                                     .status = analysis->status,
                                     .exit_code = analysis->exit_code,
                                     .signal = analysis->signal };
    if (!run->name || !run->id || run->group == comparison->group_count ||
        fl_metric_measure(&comparison->metric, view, life, &run->measure))
        return -ENOMEM;
    comparison->groups[run->group].run_count++;
    take_figures(run, view, life, is_part);
    shift_curve(&run->measure.curve, -run->zero);
    if (!is_part)
        take_ending(run, analysis);
    struct fl_json json = { .out = &run->marks, .compact = true };
    if (comparison->with_marks && !is_part && fl_mark_documents(view, &json))
        return -ENOMEM;
    return comparison->with_tables ? fl_differences_add(comparison->tables, run->group, analysis)
                                   : 0;
}

int fl_comparison_finish(struct fl_comparison *comparison)
{
    for (size_t at = 0; at < comparison->group_count; at++) {
        for (enum fl_figure figure = 0; figure < FL_FIGURES; figure++) {
            double highest = NAN, sum = 0, count = 0;
            for (size_t i = 0; i < comparison->run_count; i++) {
                double value = comparison->runs[i].figures[figure];
                if (comparison->runs[i].group != at || isnan(value))
                    continue;
                highest = fmax(highest, value);
                sum += value;
                count++;
            }
            comparison->groups[at].figures[figure] =
                figure <= FL_METRIC_PEAK || !count ? highest : sum / count;
        }
    }
    return fl_differences_finish(comparison->tables, comparison->group_count);
}

void fl_comparison_free(struct fl_comparison *comparison)
{
    if (!comparison)
        return;
    for (size_t i = 0; i < comparison->run_count; i++) {
        struct fl_compared_run *run = &comparison->runs[i];
        free(run->name);
        free(run->id);
        fl_buffer_free(&run->headline);
        fl_buffer_free(&run->marks);
        fl_words_free(&run->findings);
        fl_curve_free(&run->measure.curve);
    }
    for (size_t i = 0; i < comparison->group_count; i++)
        free(comparison->groups[i].label);
    fl_words_free(&comparison->metric.known);
    fl_differences_free(comparison->tables);
    free(comparison);
}
