/* A comparison as the parts of the web page: `run`, `series` and `tables`. */
#include "views/html/page.h"

#include "base/clock.h"
#include "views/comparison/comparison.h"

enum {
    MOST_POINTS = 1 << 18,
    HIGHEST = 5, /* of more runs than there are colours; the rest are a band */
};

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

static bool has_curve(const struct fl_comparison *comparison, size_t run)
{
    return !isnan(comparison->runs[run].figures[FL_METRIC_PEAK]);
}

static bool is_in_band(const struct fl_comparison *comparison, size_t run)
{
    size_t above = 0;
    double own = comparison->runs[run].figures[FL_METRIC_PEAK];
    for (size_t i = 0; i < comparison->run_count; i++) {
        double peak = comparison->runs[i].figures[FL_METRIC_PEAK];
        above += peak > own || (peak == own && i < run);
    }
    return comparison->run_count > FL_CROWD && !comparison->metric.dots && above >= HIGHEST;
}

static void write_entry(struct fl_json *json, const struct fl_metric *metric, const char *id,
                        const char *label, const char *role, double peak)
{
    fl_json_open(json, NULL, '{');
    fl_json_text(json, "id", id);
    fl_json_text(json, "label", label);
    fl_json_text(json, "unit", metric->unit);
    fl_json_text(json, "role", role);
    fl_json_real(json, "peak", peak);
    fl_json_text(json, "part", "series:0");
    fl_json_close(json, '}');
}

/* Of the runs from `first` to before `end`. Unless that is all of them, it is folded. */
static void write_chart(struct fl_json *json, const struct fl_comparison *comparison, size_t first,
                        size_t end)
{
    const struct fl_metric *metric = &comparison->metric;
    bool folded = end - first < comparison->run_count;
    struct fl_buffer name = { 0 };
    int64_t banded = 0;
    double band_peak = NAN;
    fl_buffer_printf(&name, "%s to %s", comparison->groups[comparison->runs[first].group].label,
                     comparison->groups[comparison->runs[end - 1].group].label);
    fl_json_open(json, NULL, '{');
    fl_json_text(json, "id", folded ? fl_numbered("runs.", first).text : "comparison");
    fl_json_text(json, "title", folded ? fl_buffer_text(&name) : metric->title);
    fl_json_text(json, "section", "Each from its own start");
    fl_json_text(json, "kind", "comparison");
    fl_json_flag(json, "folded", folded);
    fl_json_open(json, "series", '[');
    for (size_t i = first; i < end; i++) {
        double peak = comparison->runs[i].figures[FL_METRIC_PEAK];
        name_run(&name, comparison, &comparison->runs[i]);
        if (!folded && is_in_band(comparison, i)) {
            banded++;
            band_peak = fmax(band_peak, peak);
        } else if (has_curve(comparison, i)) {
            write_entry(json, metric, fl_numbered("run.", i).text, fl_buffer_text(&name),
                        metric->dots ? "dots" : "line", peak);
        }
    }
    if (banded)
        write_entry(json, metric, "rest", fl_figure(banded, " others").text, "band", band_peak);
    fl_json_close(json, ']');
    write_limits(json, comparison);
    fl_json_close(json, '}');
    fl_buffer_free(&name);
}

static void write_charts(struct fl_json *json, const struct fl_comparison *comparison)
{
    size_t count = comparison->run_count;
    write_chart(json, comparison, 0, count);
    for (size_t first = 0; count > FL_CROWD && first < count; first += FL_CROWD) {
        size_t end = first + FL_CROWD < count ? first + FL_CROWD : count, at = first;
        while (at < end && !has_curve(comparison, at))
            at++;
        if (at < end)
            write_chart(json, comparison, first, end);
    }
}

static int64_t longest_of(const struct fl_comparison *comparison)
{
    int64_t longest = FL_MICROSECOND;
    for (size_t i = 0; i < comparison->run_count; i++)
        longest = fl_max(longest, comparison->runs[i].measure.curve.to);
    return longest;
}

static void write_range(struct fl_json *json, int64_t length)
{
    fl_json_seconds(json, "from_s", 0);
    fl_json_seconds(json, "to_s", length);
}

void fl_bare_run_json(struct fl_json *json, const char *title, int64_t length)
{
    static const char *const empty[] = { "facts", "findings", "notes", "heat" };
    fl_json_text(json, "title", title);
    fl_json_text(json, "status", "");
    fl_json_flag(json, "live", false);
    fl_json_seconds(json, "wall_origin_s", FL_UNKNOWN);
    write_range(json, length);
    for (size_t i = 0; i < FL_COUNT(empty); i++) {
        fl_json_open(json, empty[i], '[');
        fl_json_close(json, ']');
    }
}

static void write_run(struct fl_json *json, const struct fl_comparison *comparison,
                      const char *title)
{
    fl_bare_run_json(json, title, longest_of(comparison));
    write_verdict(json, comparison);
    fl_json_open(json, "charts", '[');
    if (comparison->metric.unit)
        write_charts(json, comparison);
    fl_json_close(json, ']');
}

static void write_series(struct fl_json *json, const struct fl_comparison *comparison)
{
    size_t stretches =
        (size_t)fl_min(MOST_POINTS / (int64_t)comparison->run_count, FL_MAX_STRETCHES);
    const struct fl_curve empty = fl_curve_begin(0, longest_of(comparison), stretches, false);
    struct fl_curve band = empty;
    write_range(json, longest_of(comparison));
    fl_json_open(json, "series", '[');
    for (size_t i = 0; i < comparison->run_count; i++) {
        const struct fl_curve *curve = &comparison->runs[i].measure.curve;
        fl_thinned_json(json, curve, fl_numbered("run.", i).text, stretches, true);
        if (!is_in_band(comparison, i))
            continue;
        struct fl_curve wider = empty;
        fl_curve_join(&wider, FL_JOIN_BAND, &band, curve);
        fl_curve_free(&band);
        band = wider;
    }
    if (band.count)
        fl_thinned_json(json, &band, "rest", stretches, true);
    fl_json_close(json, ']');
    fl_curve_free(&band);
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
    fl_comparison_tables(comparison, &json);
    fl_json_close(&json, '}');
    fl_page_part(&page, "tables", &text, SIZE_MAX);
    fl_page_end(&page);
    fl_buffer_free(&text);
}
