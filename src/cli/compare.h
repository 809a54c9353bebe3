/* The part of `compare` that `plot` uses to overlay runs. */
#ifndef FL_CLI_COMPARE_H
#define FL_CLI_COMPARE_H
#include "cli/picture_options.h"

extern const struct fl_option fl_metric_option, fl_group_by_option, fl_label_option;
#define FL_OVERLAY_OPTIONS &fl_metric_option, &fl_group_by_option, &fl_label_option

/* For fl_draw. */
bool fl_describe_overlay(struct fl_drawing *drawing, struct fl_json *documents);
#endif
