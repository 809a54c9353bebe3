/* Runs side by side, each from its own time zero. docs/compare.md has the rules. */
#ifndef FL_COMPARISON_H
#define FL_COMPARISON_H
#include "views/comparison/differences.h"
#include "views/comparison/metric.h"

enum fl_figure {
    FL_PEAK_MEMORY,
    FL_PEAK_GPU_MEMORY,
    FL_METRIC_PEAK,
    FL_METRIC_MEAN,
    FL_METRIC_LAST,
    FL_DURATION,
    FL_CPU_TIME,
    FL_FIGURES
};

/* A run, or the part of one that has a field's value. */
struct fl_compared_run {
    char *name, *id;
    size_t group;
    enum fl_status status;
    int64_t exit_code, signal;
    int64_t zero;
    double figures[FL_FIGURES];       /* NaN if unknown; times are seconds */
    struct fl_measure_of_run measure; /* its times count from `zero` */

    /* The rest is empty for a part. */
    char ending[48]; /* in a few words */
    bool failed;
    struct fl_buffer headline;
    struct fl_words findings; /* their kinds */
    struct fl_buffer marks;   /* the keys of a JSON object */
};

struct fl_compared_group {
    char *label;
    size_t run_count;
    double figures[FL_FIGURES]; /* the highest of peaks, and otherwise the mean */
};

/* Allocate it zeroed, and set the name of the metric and the next three. */
struct fl_comparison {
    struct fl_metric metric;
    const char *field; /* or NULL */
    bool with_marks, with_tables;
    struct fl_compared_run runs[FL_MAX_GROUPS];
    struct fl_compared_group groups[FL_MAX_GROUPS]; /* the first is the baseline */
    size_t run_count, group_count;
    struct fl_differences tables[FL_DIFFERENCE_KINDS];
};

/* Keeps nothing of the view. Without `group`, the run is one by itself. These return 0 or -ENOMEM.
 */
int fl_comparison_add(struct fl_comparison *comparison, struct fl_view *view, const char *name,
                      const char *group, bool is_part);
int fl_comparison_finish(struct fl_comparison *comparison);
/* Accepts NULL. */
void fl_comparison_free(struct fl_comparison *comparison);

struct fl_figure_form {
    const char *key, *unit;
    char title[64];
};
struct fl_figure_form fl_figure_form(const struct fl_comparison *comparison, enum fl_figure figure);
/* False if no group has it, or it would only repeat another. */
bool fl_figure_is_shown(const struct fl_comparison *comparison, enum fl_figure figure);
/* The one that the headline is about. */
enum fl_figure fl_chief_figure(const struct fl_comparison *comparison);
/* False for a table that is empty, or that only one of several groups has. */
bool fl_table_is_shown(const struct fl_comparison *comparison, size_t kind);
/* A row's value as a figure; and a group's, less the first's. */
double fl_difference_value(const struct fl_difference_kind *kind, int64_t value);
double fl_difference_change(const struct fl_difference_kind *kind, const struct fl_difference *row,
                            size_t group);
/* Appends how a group's runs ended, and the kinds of their findings. */
void fl_group_outcome(struct fl_buffer *out, const struct fl_comparison *comparison, size_t group);
/* Appends a sentence on how the metric differs. */
void fl_comparison_headline(struct fl_buffer *out, const struct fl_comparison *comparison);
/* "1.5 GiB", "82%" and so on; "-" for NaN. */
struct fl_label fl_figure_label(double value, const char *unit);
/* "+12%", "x30" or "new"; empty if they are alike, or one is NaN. */
struct fl_label fl_change_label(double base, double value);

void fl_comparison_text(const struct fl_comparison *comparison, struct fl_buffer *out);
/* Writes the keys of an object that is already open. To be `drawn`, it has curves and no tables. */
void fl_comparison_json(const struct fl_comparison *comparison, struct fl_json *json, bool drawn);
/* Writes one object of a `series` list. */
void fl_thinned_json(struct fl_json *json, const struct fl_curve *whole, const char *id,
                     size_t stretches, bool stored);
/* For page.c: the keys of the part `tables`. */
void fl_comparison_tables(const struct fl_comparison *comparison, struct fl_json *json);
/* A prefix and a number, for keys and ids. */
struct fl_label fl_numbered(const char *prefix, size_t number);
/* For a page that is of no one run: the keys of the part `run`, but for `verdict` and `charts`. */
void fl_bare_run_json(struct fl_json *json, const char *title, int64_t length);
/* `title` may be NULL. */
void fl_comparison_page(const struct fl_comparison *comparison, const char *title,
                        struct fl_buffer *out);
#endif
