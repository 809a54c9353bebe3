/* The options for recording other hosts. */
#ifndef FL_CLI_REMOTE_OPTIONS_H
#define FL_CLI_REMOTE_OPTIONS_H
#include "cli/options.h"
#include "launch/membership.h"

struct fl_remote_plan;

extern const struct fl_option fl_pbs_option, fl_hosts_option, fl_remote_shell_option,
    fl_remote_floodline_option, fl_remote_timeout_option;

#define FL_REMOTE_OPTIONS                                                                          \
    &fl_pbs_option, &fl_hosts_option, &fl_remote_shell_option, &fl_remote_floodline_option,        \
        &fl_remote_timeout_option

/* Sets *plan, which lasts as long as this process, if other hosts are to be recorded. Returns the
 * exit status, having explained what is wrong. */
int fl_read_remote_options(const struct fl_arguments *arguments,
                           const struct fl_membership *membership,
                           const struct fl_remote_plan **plan);
#endif
