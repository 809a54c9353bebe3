/* The part of `analyze` that is gpumemprof's: its console lines, report file and picture. */
#ifndef FL_ANALYZE_REPORT_H
#define FL_ANALYZE_REPORT_H
#include "cli/options.h"
#include "views/documents/documents.h"

extern const struct fl_option fl_report_output_option, fl_report_format_option,
    fl_visualization_option, fl_plot_dir_option;
#define FL_REPORT_OPTIONS                                                                          \
    &fl_report_output_option, &fl_report_format_option, &fl_visualization_option,                  \
        &fl_plot_dir_option

/* Whether the input or an option is one that a script for gpumemprof would give. */
bool fl_wants_report(const struct fl_arguments *arguments, const struct fl_run_info *run);
/* Whether the report takes standard output for itself. */
bool fl_report_is_printed(const struct fl_arguments *arguments);

/* `view` is NULL if the input could not be opened, which is a failure unless it is JSON without
 * events. Prints the lines unless `quiet`. Returns the exit status, having explained a failure. */
int fl_give_report(const struct fl_arguments *arguments, struct fl_view *view, bool quiet);
#endif
