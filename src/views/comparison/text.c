/* A comparison's tables for a terminal. Names come last, as they may be of any width. */
#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "views/comparison/comparison.h"
#include "views/kernel_forms.h"

enum {
    SHOWN_ROWS = 10,
    SIDE_BY_SIDE = 3, /* groups; of more, a row shows only the extremes */
    TAG_COLUMNS = 10,
    NAME_COLUMNS = 100,
    LINE_COLUMNS = 1000,
};

static bool has_short_labels(const struct fl_comparison *comparison)
{
    for (size_t i = 0; i < comparison->group_count; i++)
        for (const char *label = comparison->groups[i].label, *c = label; *c; c++)
            if (c - label == TAG_COLUMNS || *c < ' ' || *c > '~')
                return false;
    return true;
}

/* What stands for a group above or beside a figure. */
static struct fl_label tag_of(const struct fl_comparison *comparison, size_t group)
{
    struct fl_label tag = fl_numbered("#", group + 1);
    if (has_short_labels(comparison))
        snprintf(tag.text, sizeof tag.text, "%s", comparison->groups[group].label);
    return tag;
}

static void write_summary(const struct fl_comparison *comparison, struct fl_buffer *out)
{
    struct fl_buffer line = { 0 };
    int widths[FL_FIGURES] = { 0 };
    int tags = has_short_labels(comparison) ? 0 : 4;
    fl_buffer_printf(out, "\n  %*s", tags, "");
    for (enum fl_figure figure = 0; figure < FL_FIGURES; figure++) {
        if (!fl_figure_is_shown(comparison, figure))
            continue;
        fl_buffer_clear(&line);
        int width = (int)fl_text_for_terminal(&line, fl_figure_form(comparison, figure).title, 32);
        widths[figure] = (int)fl_max(width, 10);
        fl_buffer_printf(out, "%*s%s%8s", widths[figure] - width, "", fl_buffer_text(&line), "");
    }
    fl_buffer_printf(out, "%s\n", comparison->field ? "group" : "run");
    for (size_t i = 0; i < comparison->group_count; i++) {
        const struct fl_compared_group *group = &comparison->groups[i];
        fl_buffer_printf(out, "  %-*s", tags, tags ? tag_of(comparison, i).text : "");
        for (enum fl_figure figure = 0; figure < FL_FIGURES; figure++) {
            const char *unit = fl_figure_form(comparison, figure).unit;
            double value = group->figures[figure], base = comparison->groups[0].figures[figure];
            if (widths[figure])
                fl_buffer_printf(out, "%*s %-6s ", widths[figure],
                                 fl_figure_label(value, unit).text,
                                 fl_change_label(base, value).text);
        }
        fl_text_for_terminal(out, group->label, NAME_COLUMNS);
        fl_buffer_clear(&line);
        fl_group_outcome(&line, comparison, i);
        fl_buffer_printf(out, "%s%s\n", line.len ? ": " : "", fl_buffer_text(&line));
    }
    fl_buffer_free(&line);
}

static struct fl_label cell_label(const struct fl_difference_kind *kind, int64_t value)
{
    return fl_figure_label(fl_difference_value(kind, value), kind->is_time ? "seconds" : "bytes");
}

static void write_beside(struct fl_buffer *out, const struct fl_difference_kind *kind,
                         const int64_t *values, const struct fl_comparison *comparison)
{
    size_t count = comparison->group_count;
    for (size_t i = 1; i < count; i++) {
        bool known = values[0] != FL_UNKNOWN && values[i] != FL_UNKNOWN;
        int64_t rise = known ? fl_saturated_sum(values[i], -values[0]) : 0;
        char signed_rise[40] = "";
        if (rise)
            snprintf(signed_rise, sizeof signed_rise, "%s%s", rise > 0 ? "+" : "",
                     cell_label(kind, rise).text);
        fl_buffer_printf(out, "  %10s %10s %-6s", cell_label(kind, values[i]).text, signed_rise,
                         known ? fl_change_label((double)values[0], (double)values[i]).text : "");
    }
}

static void write_extremes(struct fl_buffer *out, const struct fl_difference_kind *kind,
                           const int64_t *values, const struct fl_comparison *comparison)
{
    size_t count = comparison->group_count;
    size_t least = 0, most = 0;
    for (size_t i = 0; i < count; i++) {
        if (values[i] != FL_UNKNOWN && values[i] < fl_or(values[least], INT64_MAX))
            least = i;
        most = values[i] > values[most] ? i : most;
    }
    fl_buffer_printf(out, "  %10s %-10s  %10s %-10s", cell_label(kind, values[least]).text,
                     tag_of(comparison, least).text, cell_label(kind, values[most]).text,
                     tag_of(comparison, most).text);
}

static void write_table(struct fl_buffer *out, const struct fl_difference_kind *kind,
                        const struct fl_differences *table, const struct fl_comparison *comparison)
{
    size_t groups = comparison->group_count;
    fl_buffer_printf(out, "\n%s\n  %10s", kind->title, tag_of(comparison, 0).text);
    for (size_t i = 1; groups <= SIDE_BY_SIDE && i < groups; i++)
        fl_buffer_printf(out, "  %10s %10s %6s", tag_of(comparison, i).text, "change", "");
    if (groups > SIDE_BY_SIDE)
        fl_buffer_printf(out, "  %10s %10s  %10s %10s", "least", "", "most", "");
    fl_buffer_printf(out, "  %s\n", kind->noun);
    for (size_t i = 0; i < table->count && i < SHOWN_ROWS; i++) {
        const struct fl_difference *row = &table->rows[i];
        fl_buffer_printf(out, "  %10s", cell_label(kind, row->values[0]).text);
        (groups <= SIDE_BY_SIDE ? write_beside : write_extremes)(out, kind, row->values,
                                                                 comparison);
        fl_buffer_puts(out, "  ");
        if (strcmp(kind->noun, "kernel") == 0)
            fl_short_kernel_name(out, row->name, NAME_COLUMNS);
        else
            fl_text_for_terminal(out, row->name, NAME_COLUMNS);
        fl_buffer_byte(out, '\n');
    }
    if (table->count > SHOWN_ROWS)
        fl_buffer_printf(out, "  and %zu that differ less; --json lists them all\n",
                         table->count - SHOWN_ROWS);
}

void fl_comparison_text(const struct fl_comparison *comparison, struct fl_buffer *out)
{
    struct fl_buffer headline = { 0 };
    fl_comparison_headline(&headline, comparison);
    fl_text_for_terminal(out, fl_buffer_text(&headline), LINE_COLUMNS);
    fl_buffer_byte(out, '\n');
    fl_buffer_free(&headline);
    write_summary(comparison, out);
    for (size_t i = 0; i < FL_DIFFERENCE_KINDS; i++)
        if (fl_table_is_shown(comparison, i))
            write_table(out, &fl_difference_kinds[i], &comparison->tables[i], comparison);
}
