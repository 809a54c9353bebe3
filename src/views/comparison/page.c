/* A comparison as the parts of the web page: `run`, `series` and `tables`. */
#include "views/html/page.h"

#include <ctype.h>
#include <stdio.h>

#include "base/clock.h"
#include "views/comparison/comparison.h"

enum {
    MOST_POINTS = 1 << 18,
    MOST_CELLS = 20000, /* of one table */
    MOST_ROWS = 1000,
    WITH_CHANGES = 8, /* groups; more would make the tables too wide */
};

static struct fl_label numbered(const char *prefix, size_t number)
{
    struct fl_label label;
    snprintf(label.text, sizeof label.text, "%s%zu", prefix, number);
    return label;
}

static void write_line(struct fl_json *json, const char *label, const char *text)
{
    fl_json_open(json, NULL, '{');
    fl_json_text(json, "label", label);
    fl_json_text(json, "text", text);
    fl_json_close(json, '}');
}

static void name_run(struct fl_buffer *name, const struct fl_comparison *comparison,
                     const struct fl_compared_run *run)
{
    const struct fl_compared_group *group = &comparison->groups[run->group];
    fl_buffer_clear(name);
    fl_buffer_puts(name, group->label);
    if (group->run_count > 1)
        fl_buffer_printf(name, " (%s)", run->name);
}

static void write_verdict(struct fl_json *json, const struct fl_comparison *comparison)
{
    struct fl_buffer text = { 0 };
    fl_comparison_headline(&text, comparison);
    fl_json_open(json, "verdict", '{');
    fl_json_text(json, "headline", fl_buffer_text(&text));
    fl_json_open(json, "lines", '[');
    for (size_t i = 0; i < comparison->run_count && comparison->run_count <= FL_CROWD; i++) {
        name_run(&text, comparison, &comparison->runs[i]);
        if (comparison->runs[i].headline.len)
            write_line(json, fl_buffer_text(&text), comparison->runs[i].headline.data);
    }
    fl_json_close(json, ']');
    fl_json_close(json, '}');
    fl_buffer_free(&text);
}

static void write_limits(struct fl_json *json, const struct fl_comparison *comparison)
{
    fl_json_open(json, "limits", '[');
    for (size_t i = 0; i < comparison->run_count; i++) {
        double limit = comparison->runs[i].measure.limit;
        size_t first = 0, sharing = 0;
        while (first < i && comparison->runs[first].measure.limit != limit)
            first++;
        for (size_t other = 0; other < comparison->run_count; other++)
            sharing += comparison->runs[other].measure.limit == limit;
        if (!sharing || first < i)
            continue;
        struct fl_buffer label = { 0 };
        fl_buffer_printf(&label, "limit%s%s", sharing > 1 ? "" : " of ",
                         sharing > 1 ? "" : comparison->groups[comparison->runs[i].group].label);
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "label", fl_buffer_text(&label));
        fl_json_real(json, "value", limit);
        fl_json_text(json, "unit", comparison->metric.unit);
        fl_json_close(json, '}');
        fl_buffer_free(&label);
    }
    fl_json_close(json, ']');
}

static void write_chart(struct fl_json *json, const struct fl_comparison *comparison)
{
    const struct fl_metric *metric = &comparison->metric;
    struct fl_buffer name = { 0 };
    fl_json_open(json, NULL, '{');
    fl_json_text(json, "id", "comparison");
    fl_json_text(json, "title", metric->title);
    fl_json_text(json, "section", "Each from its own start");
    fl_json_text(json, "kind", "comparison");
    fl_json_flag(json, "folded", false);
    fl_json_open(json, "series", '[');
    for (size_t i = 0; i < comparison->run_count; i++) {
        const struct fl_compared_run *run = &comparison->runs[i];
        if (isnan(run->figures[FL_METRIC_PEAK]))
            continue;
        name_run(&name, comparison, run);
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "id", numbered("run.", i).text);
        fl_json_text(json, "label", fl_buffer_text(&name));
        fl_json_text(json, "unit", metric->unit);
        fl_json_text(json, "role", metric->dots ? "dots" : "line");
        fl_json_real(json, "peak", run->figures[FL_METRIC_PEAK]);
        fl_json_text(json, "part", "series:0");
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
    write_limits(json, comparison);
    fl_json_close(json, '}');
    fl_buffer_free(&name);
}

static void write_range(struct fl_json *json, const struct fl_comparison *comparison)
{
    int64_t longest = FL_MICROSECOND;
    for (size_t i = 0; i < comparison->run_count; i++)
        longest = fl_max(longest, comparison->runs[i].measure.curve.to - comparison->runs[i].zero);
    fl_json_seconds(json, "from_s", 0);
    fl_json_seconds(json, "to_s", longest);
}

static void write_run(struct fl_json *json, const struct fl_comparison *comparison,
                      const char *title)
{
    static const char *const empty[] = { "facts", "findings", "notes", "heat" };
    fl_json_text(json, "title", title);
    fl_json_text(json, "status", "");
    fl_json_flag(json, "live", false);
    fl_json_seconds(json, "wall_origin_s", FL_UNKNOWN);
    write_range(json, comparison);
    write_verdict(json, comparison);
    for (size_t i = 0; i < FL_COUNT(empty); i++) {
        fl_json_open(json, empty[i], '[');
        fl_json_close(json, ']');
    }
    fl_json_open(json, "charts", '[');
    if (comparison->metric.unit)
        write_chart(json, comparison);
    fl_json_close(json, ']');
}

static void write_series(struct fl_json *json, const struct fl_comparison *comparison)
{
    size_t stretches =
        (size_t)fl_min(MOST_POINTS / (int64_t)comparison->run_count, FL_MAX_STRETCHES);
    write_range(json, comparison);
    fl_json_open(json, "series", '[');
    for (size_t i = 0; i < comparison->run_count; i++)
        fl_run_curve_json(json, &comparison->runs[i], numbered("run.", i).text, stretches, true);
    fl_json_close(json, ']');
}

static void write_column(struct fl_json *json, const char *key, const char *label, const char *unit,
                         bool is_change)
{
    fl_json_open(json, NULL, '{');
    fl_json_text(json, "key", key);
    fl_json_text(json, "label", label);
    fl_json_text(json, "unit", unit);
    fl_json_flag(json, "signed", is_change);
    fl_json_close(json, '}');
}

static void open_table(struct fl_json *json, const char *id, const char *title, const char *note)
{
    fl_json_open(json, NULL, '{');
    fl_json_text(json, "id", id);
    fl_json_text(json, "title", title);
    fl_json_text(json, "note", note);
    fl_json_open(json, "columns", '[');
}

static void close_table(struct fl_json *json, size_t left_out)
{
    fl_json_close(json, ']');
    fl_json_integer(json, "left_out", (int64_t)left_out);
    fl_json_close(json, '}');
}

static void write_summary(struct fl_json *json, const struct fl_comparison *comparison)
{
    open_table(json, "runs", comparison->field ? "Groups" : "Runs", "A change is from the first.");
    write_column(json, "label", comparison->field ? "Group" : "Run", "text", false);
    for (enum fl_figure figure = 0; figure < FL_FIGURES; figure++) {
        struct fl_figure_form form = fl_figure_form(comparison, figure);
        form.title[0] = (char)toupper((unsigned char)form.title[0]);
        if (!fl_figure_is_shown(comparison, figure))
            continue;
        write_column(json, form.key, form.title, form.unit, false);
        write_column(json, numbered("change", figure).text, "Change", form.unit, true);
    }
    write_column(json, "outcome", "Outcome", "text", false);
    fl_json_close(json, ']');
    fl_json_open(json, "rows", '[');
    for (size_t i = 0; i < comparison->group_count; i++) {
        const double *figures = comparison->groups[i].figures;
        struct fl_buffer outcome = { 0 };
        fl_group_outcome(&outcome, comparison, i);
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "label", comparison->groups[i].label);
        fl_json_text(json, "outcome", outcome.data);
        for (enum fl_figure figure = 0; figure < FL_FIGURES; figure++) {
            fl_json_real(json, fl_figure_form(comparison, figure).key, figures[figure]);
            fl_json_real(json, numbered("change", figure).text,
                         i ? figures[figure] - comparison->groups[0].figures[figure] : NAN);
        }
        fl_json_close(json, '}');
        fl_buffer_free(&outcome);
    }
    close_table(json, 0);
}

static void write_table(struct fl_json *json, const struct fl_comparison *comparison, size_t index)
{
    const struct fl_difference_kind *kind = &fl_difference_kinds[index];
    const struct fl_differences *table = &comparison->tables[index];
    const char *unit = kind->is_time ? "seconds" : "bytes";
    size_t groups = comparison->group_count;
    size_t shown =
        (size_t)fl_min((int64_t)table->count, fl_min(MOST_CELLS / (int64_t)groups, MOST_ROWS));
    open_table(json, kind->key, kind->title, "The largest differences come first.");
    write_column(json, "name", "Name", "text", false);
    for (size_t i = 0; i < groups; i++) {
        write_column(json, numbered("value", i).text, comparison->groups[i].label, unit, false);
        if (i && groups <= WITH_CHANGES)
            write_column(json, numbered("change", i).text, "Change", unit, true);
    }
    fl_json_close(json, ']');
    fl_json_open(json, "rows", '[');
    for (const struct fl_difference *row = table->rows; row < table->rows + shown; row++) {
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "name", row->name);
        for (size_t i = 0; i < groups; i++) {
            fl_json_real(json, numbered("value", i).text,
                         fl_difference_value(kind, row->values[i]));
            if (i && groups <= WITH_CHANGES)
                fl_json_real(json, numbered("change", i).text, fl_difference_change(kind, row, i));
        }
        fl_json_close(json, '}');
    }
    close_table(json, table->count - shown);
}

static struct fl_json begin_part(struct fl_buffer *text)
{
    struct fl_json json = { .out = text, .compact = true };
    fl_buffer_clear(text);
    fl_json_open(&json, NULL, '{');
    return json;
}

void fl_comparison_page(const struct fl_comparison *comparison, const char *title,
                        struct fl_buffer *out)
{
    struct fl_page page;
    struct fl_buffer text = { 0 };
    title = title ? title : "Comparison";
    fl_page_begin(&page, out, title);

    struct fl_json json = begin_part(&text);
    write_run(&json, comparison, title);
    fl_json_close(&json, '}');
    fl_page_plain_part(&page, "run", &text);

    json = begin_part(&text);
    write_series(&json, comparison);
    fl_json_close(&json, '}');
    fl_page_part(&page, "series:0", &text, SIZE_MAX);

    json = begin_part(&text);
    fl_json_open(&json, "tables", '[');
    write_summary(&json, comparison);
    for (size_t i = 0; i < FL_DIFFERENCE_KINDS; i++)
        if (comparison->tables[i].count)
            write_table(&json, comparison, i);
    fl_json_close(&json, ']');
    fl_json_close(&json, '}');
    fl_page_part(&page, "tables", &text, SIZE_MAX);
    fl_page_end(&page);
    fl_buffer_free(&text);
}
