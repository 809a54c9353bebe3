/* A comparison for programs: `compare --json`, and the documents of its picture. */
#include "views/comparison/comparison.h"
#include "views/documents/pictures.h"
#include "views/verdict_forms.h"

static void write_figure(struct fl_json *json, const char *key, double value, const char *unit)
{
    if (unit && strcmp(unit, "bytes") == 0 && fabs(value) < 9e18)
        fl_json_integer(json, key, llround(value));
    else if (unit && strcmp(unit, "seconds") == 0 && fabs(value) < 9e9)
        fl_json_seconds(json, key, llround(value * 1e9));
    else
        fl_json_real(json, key, value);
}

/* Less those of `base`, if it is not NULL. */
static void write_figures(struct fl_json *json, const struct fl_comparison *comparison,
                          const double *figures, const double *base)
{
    for (enum fl_figure figure = 0; figure < FL_FIGURES; figure++) {
        struct fl_figure_form form = fl_figure_form(comparison, figure);
        write_figure(json, form.key, figures[figure] - (base ? base[figure] : 0), form.unit);
    }
}

static void write_run(struct fl_json *json, const struct fl_comparison *comparison,
                      const struct fl_compared_run *run)
{
    fl_json_text(json, "name", run->name);
    fl_json_text(json, "id", *run->id ? run->id : NULL);
    fl_json_text(json, "status", fl_status_names[run->status]);
    fl_json_integer(json, "exit_code", run->exit_code);
    fl_json_integer(json, "signal", run->signal);
    fl_json_text(json, "verdict", run->headline.data);
    fl_json_open(json, "findings", '[');
    for (size_t i = 0; i < run->findings.all.count; i++)
        fl_json_text(json, NULL, fl_words_at(&run->findings, i));
    fl_json_close(json, ']');
    fl_json_seconds(json, "zero_s", run->zero);
    write_figures(json, comparison, run->figures, NULL);
}

void fl_thinned_json(struct fl_json *json, const struct fl_curve *whole, const char *id,
                     size_t stretches, bool stored)
{
    struct fl_curve curve = fl_curve_begin(0, whole->to, stretches, whole->dots);
    if (whole->count)
        fl_curve_copy(&curve, whole);
    fl_curve_json(json, id, &curve, (struct fl_curve_form){ .stored = stored });
    fl_curve_free(&curve);
}

static void write_drawn(struct fl_json *json, const struct fl_comparison *comparison,
                        const struct fl_compared_run *run)
{
    fl_json_text(json, "ending", run->ending);
    fl_json_flag(json, "failed", run->failed);
    fl_json_real(json, "limit", run->measure.limit);
    fl_json_open(json, "series", '[');
    fl_thinned_json(json, &run->measure.curve, comparison->metric.name, FL_PICTURE_STRETCHES,
                    false);
    fl_json_close(json, ']');
    fl_json_open(json, "documents", '{');
    fl_buffer_puts(json->out, fl_buffer_text(&run->marks));
    json->out->failed |= run->marks.failed;
    fl_json_close(json, '}');
}

static void write_group(struct fl_json *json, const struct fl_comparison *comparison, size_t index,
                        bool drawn)
{
    const struct fl_compared_group *group = &comparison->groups[index];
    fl_json_open(json, NULL, '{');
    fl_json_text(json, "label", group->label);
    write_figures(json, comparison, group->figures, NULL);
    fl_json_open(json, "change", '{');
    write_figures(json, comparison, group->figures, comparison->groups[0].figures);
    fl_json_close(json, '}');
    fl_json_open(json, "runs", '[');
    for (size_t i = 0; i < comparison->run_count; i++) {
        if (comparison->runs[i].group != index)
            continue;
        fl_json_open(json, NULL, '{');
        write_run(json, comparison, &comparison->runs[i]);
        if (drawn)
            write_drawn(json, comparison, &comparison->runs[i]);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
    fl_json_close(json, '}');
}

static void write_row(struct fl_json *json, const struct fl_difference_kind *kind,
                      const struct fl_difference *row, size_t groups)
{
    const char *unit = kind->is_time ? "seconds" : "bytes";
    fl_json_open(json, NULL, '{');
    fl_json_text(json, "name", row->name);
    if (kind->of_lines) {
        fl_json_text(json, "file", row->file);
        fl_json_integer(json, "line", row->line);
        fl_json_text(json, "function", row->function);
    }
    fl_json_open(json, kind->is_time ? "total_s" : "bytes", '[');
    for (size_t i = 0; i < groups; i++)
        write_figure(json, NULL, fl_difference_value(kind, row->values[i]), unit);
    fl_json_close(json, ']');
    fl_json_open(json, kind->is_time ? "change_s" : "change_bytes", '[');
    for (size_t i = 0; i < groups; i++)
        write_figure(json, NULL, fl_difference_change(kind, row, i), unit);
    fl_json_close(json, ']');
    fl_json_close(json, '}');
}

static void write_groups(const struct fl_comparison *comparison, struct fl_json *json, bool drawn)
{
    struct fl_buffer headline = { 0 };
    fl_comparison_headline(&headline, comparison);
    fl_json_text(json, "headline", fl_buffer_text(&headline));
    fl_buffer_free(&headline);
    fl_json_text(json, "group_by", comparison->field);
    fl_json_open(json, "metric", '{');
    fl_json_text(json, "name", comparison->metric.name);
    fl_json_text(json, "title", comparison->metric.title);
    fl_json_text(json, "unit", comparison->metric.unit);
    fl_json_flag(json, "dots", comparison->metric.dots);
    fl_json_flag(json, "joined", comparison->metric.joined);
    fl_json_close(json, '}');
    fl_json_open(json, "groups", '[');
    for (size_t i = 0; i < comparison->group_count; i++)
        write_group(json, comparison, i, drawn);
    fl_json_close(json, ']');
}

void fl_comparison_json(const struct fl_comparison *comparison, struct fl_json *json, bool drawn)
{
    write_groups(comparison, json, drawn);
    for (size_t kind = 0; kind < FL_DIFFERENCE_KINDS && !drawn; kind++) {
        const struct fl_differences *table = &comparison->tables[kind];
        fl_json_open(json, fl_difference_kinds[kind].key, '[');
        for (size_t i = 0; i < table->count; i++)
            write_row(json, &fl_difference_kinds[kind], &table->rows[i], comparison->group_count);
        fl_json_close(json, ']');
    }
}
