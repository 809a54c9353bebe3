/* A comparison's tables, in the shape of the document `tables`. */
#include <ctype.h>

#include "views/comparison/comparison.h"

enum {
    MOST_CELLS = 20000, /* of one table */
    MOST_ROWS = 1000,
    WITH_CHANGES = 8, /* groups; more would make the tables too wide */
};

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

static void open_table(struct fl_json *json, const char *id, const char *title, const char *note,
                       const char *sort)
{
    fl_json_open(json, NULL, '{');
    fl_json_text(json, "id", id);
    fl_json_text(json, "title", title);
    fl_json_text(json, "note", note);
    fl_json_text(json, "sort", sort);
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
    bool many = comparison->group_count > WITH_CHANGES;
    struct fl_buffer note = { 0 };
    fl_buffer_printf(&note, "A change is from %s.", comparison->groups[0].label);
    open_table(json, "runs", comparison->field ? "Groups" : "Runs", fl_buffer_text(&note),
               many ? fl_figure_form(comparison, fl_chief_figure(comparison)).key : NULL);
    fl_buffer_free(&note);
    write_column(json, "label", comparison->field ? "Group" : "Run", "text", false);
    for (enum fl_figure figure = 0; figure < FL_FIGURES; figure++) {
        struct fl_figure_form form = fl_figure_form(comparison, figure);
        form.title[0] = (char)toupper((unsigned char)form.title[0]);
        if (!fl_figure_is_shown(comparison, figure))
            continue;
        write_column(json, form.key, form.title, form.unit, false);
        write_column(json, fl_numbered("change", figure).text, "Change", form.unit, true);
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
            fl_json_real(json, fl_numbered("change", figure).text,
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
    open_table(json, kind->key, kind->title, "The largest differences come first.", NULL);
    write_column(json, "name", "Name", "text", false);
    for (size_t i = 0; i < groups; i++) {
        write_column(json, fl_numbered("value", i).text, comparison->groups[i].label, unit, false);
        if (i && groups <= WITH_CHANGES)
            write_column(json, fl_numbered("change", i).text, "Change", unit, true);
    }
    fl_json_close(json, ']');
    fl_json_open(json, "rows", '[');
    for (const struct fl_difference *row = table->rows; row < table->rows + shown; row++) {
        fl_json_open(json, NULL, '{');
        fl_json_text(json, "name", row->name);
        for (size_t i = 0; i < groups; i++) {
            fl_json_real(json, fl_numbered("value", i).text,
                         fl_difference_value(kind, row->values[i]));
            if (i && groups <= WITH_CHANGES)
                fl_json_real(json, fl_numbered("change", i).text,
                             fl_difference_change(kind, row, i));
        }
        fl_json_close(json, '}');
    }
    close_table(json, table->count - shown);
}

void fl_comparison_tables(const struct fl_comparison *comparison, struct fl_json *json)
{
    fl_json_open(json, "tables", '[');
    write_summary(json, comparison);
    for (size_t i = 0; i < FL_DIFFERENCE_KINDS; i++)
        if (fl_table_is_shown(comparison, i))
            write_table(json, comparison, i);
    fl_json_close(json, ']');
}
