/* The options for warnings, and for what is done about them. */
#ifndef FL_ALERT_OPTIONS_H
#define FL_ALERT_OPTIONS_H
#include "cli/options.h"
#include "recorder/alerts/alert_settings.h"

extern const struct fl_option fl_warning_threshold_option, fl_critical_threshold_option,
    fl_on_critical_option, fl_hang_timeout_option, fl_on_hang_option, fl_no_warnings_option;

#define FL_ALERT_OPTIONS                                                                           \
    &fl_warning_threshold_option, &fl_critical_threshold_option, &fl_on_critical_option,           \
        &fl_hang_timeout_option, &fl_on_hang_option, &fl_no_warnings_option

/* Returns the exit status, having explained a failure. */
int fl_alert_settings(const struct fl_arguments *arguments, struct fl_alert_settings *settings);
#endif
