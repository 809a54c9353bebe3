/* What the table, the page and the picture of a comparison all say. */
#include <stdio.h>

#include "base/clock.h"
#include "views/comparison/comparison.h"

enum {
    LABEL_COLUMNS = 60
};

struct fl_figure_form fl_figure_form(const struct fl_comparison *comparison, enum fl_figure figure)
{
    const struct fl_metric *metric = &comparison->metric;
    const struct fl_figure_form forms[FL_FIGURES] = {
        [FL_PEAK_MEMORY] = { "peak_bytes", "bytes", "peak memory" },
        [FL_PEAK_GPU_MEMORY] = { "gpu_peak_bytes", "bytes", "GPU peak" },
        [FL_METRIC_PEAK] = { "metric_peak", metric->unit, "peak " },
        [FL_METRIC_MEAN] = { "metric_mean", metric->unit, "mean " },
        [FL_METRIC_LAST] = { "metric_last", metric->unit, "last " },
        [FL_DURATION] = { "duration_s", "seconds", "duration" },
        [FL_CPU_TIME] = { "cpu_s", "seconds", "CPU time" },
    };
    struct fl_figure_form form = forms[figure];
    if (metric->name && figure >= FL_METRIC_PEAK && figure <= FL_METRIC_LAST)
        strncat(form.title, metric->name, sizeof form.title - strlen(form.title) - 1);
    return form;
}

static bool is_about_memory(const struct fl_metric *metric)
{
    return !metric->unit || strcmp(metric->name, "memory") == 0 ||
           strcmp(metric->name, "gpu_memory") == 0;
}

bool fl_figure_is_shown(const struct fl_comparison *comparison, enum fl_figure figure)
{
    bool known = false;
    for (size_t i = 0; i < comparison->group_count; i++)
        known |= !isnan(comparison->groups[i].figures[figure]);
    if (figure == FL_METRIC_LAST)
        return known && comparison->metric.is_counter;
    return known && !(is_about_memory(&comparison->metric) &&
                      (figure == FL_METRIC_PEAK || figure == FL_METRIC_MEAN));
}

bool fl_table_is_shown(const struct fl_comparison *comparison, size_t kind)
{
    size_t measured = 0;
    for (size_t i = 0; i < comparison->group_count; i++)
        measured += comparison->tables[kind].measured[i] > 0;
    return comparison->tables[kind].count && (measured > 1 || comparison->group_count == 1);
}

struct fl_label fl_numbered(const char *prefix, size_t number)
{
    struct fl_label label;
    snprintf(label.text, sizeof label.text, "%s%zu", prefix, number);
    return label;
}

struct fl_label fl_figure_label(double value, const char *unit)
{
    static const char *const signs[][2] = {
        { "percent", "%" }, { "celsius", " C" }, { "watts", " W" }, { "mhz", " MHz" }
    };
    struct fl_label label = { "-" };
    const char *sign = "";
    if (isnan(value))
        return label;
    if (strcmp(unit, "seconds") == 0 && fabs(value) < 9e9)
        return fl_duration(llround(value * FL_SECOND));
    if (fl_starts_with(unit, "bytes") && fabs(value) < 9e18) {
        snprintf(label.text, sizeof label.text, "%.20s%s", fl_size(llround(value)).text,
                 strcmp(unit, "bytes") == 0 ? "" : "/s");
        return label;
    }
    for (size_t i = 0; i < FL_COUNT(signs); i++)
        sign = strcmp(unit, signs[i][0]) == 0 ? signs[i][1] : sign;
    snprintf(label.text, sizeof label.text, "%.*g%s", fabs(value) < 999.5 ? 3 : 7,
             fabs(value) < 999.5 ? value : round(value), sign);
    return label;
}

struct fl_label fl_change_label(double base, double value)
{
    struct fl_label label = { "" };
    if (isnan(base) || isnan(value) || value == base)
        return label;
    double percent = base ? 100 * (value - base) / fabs(base) : 0;
    if (base > 0 && value > 0) /* only nothing is 100% less */
        percent = fmax(percent, -99);
    if (base == 0)
        snprintf(label.text, sizeof label.text, "new");
    else if (percent >= 900 && base > 0)
        snprintf(label.text, sizeof label.text, "x%.5g", round(value / base));
    else if (fabs(percent) >= 0.05)
        snprintf(label.text, sizeof label.text, "%+.*f%%", fabs(percent) < 9.95, percent);
    return label;
}

static void put_kind(struct fl_buffer *out, const char *before, const char *kind)
{
    fl_buffer_puts(out, before);
    for (const char *c = strcmp(kind, "first_cause") ? kind : "a rank grew first"; *c; c++)
        fl_buffer_byte(out, *c == '_' ? ' ' : *c);
}

void fl_group_outcome(struct fl_buffer *out, const struct fl_comparison *comparison, size_t group)
{
    struct fl_words words = { 0 };
    size_t count = comparison->groups[group].run_count;
    if (count > 1)
        fl_words_add(&words, fl_figure((int64_t)count, " runs").text);
    for (const struct fl_compared_run *run = comparison->runs;
         run < comparison->runs + comparison->run_count; run++) {
        fl_words_add(&words, run->group == group ? run->ending : NULL);
        for (size_t i = 0; run->group == group && i < run->findings.all.count; i++)
            if (strcmp(fl_words_at(&run->findings, i), "oom_kill") != 0) /* its ending says so */
                fl_words_add(&words, fl_words_at(&run->findings, i));
    }
    for (size_t i = 0; i < words.all.count; i++)
        put_kind(out, i ? ", " : "", fl_words_at(&words, i));
    fl_words_free(&words);
}

enum fl_figure fl_chief_figure(const struct fl_comparison *comparison)
{
    const struct fl_metric *metric = &comparison->metric;
    if (!metric->unit)
        return FL_DURATION;
    if (is_about_memory(metric))
        return strcmp(metric->name, "memory") == 0 ? FL_PEAK_MEMORY : FL_PEAK_GPU_MEMORY;
    if (metric->is_counter) /* a loss is highest at the start */
        return FL_METRIC_LAST;
    /* Nearly every run touches 100%. */
    return strcmp(metric->unit, "percent") == 0 ? FL_METRIC_MEAN : FL_METRIC_PEAK;
}

static void put_value(struct fl_buffer *out, const struct fl_compared_group *group,
                      enum fl_figure figure, const char *unit)
{
    fl_buffer_printf(out, "%s in ", fl_figure_label(group->figures[figure], unit).text);
    fl_text_for_terminal(out, group->label, LABEL_COLUMNS);
}

void fl_comparison_headline(struct fl_buffer *out, const struct fl_comparison *comparison)
{
    enum fl_figure figure = fl_chief_figure(comparison);
    struct fl_figure_form form = fl_figure_form(comparison, figure);
    const struct fl_compared_group *low = NULL, *high = NULL;
    size_t known = 0;
    for (size_t i = 0; i < comparison->group_count; i++) {
        const struct fl_compared_group *group = &comparison->groups[i];
        double value = group->figures[figure];
        known += !isnan(value);
        if (!isnan(value) && (!low || value < low->figures[figure]))
            low = group;
        if (!isnan(value) && (!high || value >= high->figures[figure]))
            high = group;
    }
    fl_buffer_printf(out, "%s: %s", form.title, !low ? "unknown" : known > 2 ? "from " : "");
    if (!low || !high)
        return;
    const struct fl_compared_group *first = known > 2 || low < high ? low : high;
    const struct fl_compared_group *second = first == low ? high : low;
    put_value(out, first, figure, form.unit);
    if (first == second)
        return;
    fl_buffer_puts(out, known > 2 ? " to " : ", and ");
    put_value(out, second, figure, form.unit);
    struct fl_label change = fl_change_label(first->figures[figure], second->figures[figure]);
    if (*change.text && first->figures[figure] != 0)
        fl_buffer_printf(out, " (%s)", change.text);
}
