/* The options that say which job and rank a command is. */
#ifndef FL_IDENTITY_OPTIONS_H
#define FL_IDENTITY_OPTIONS_H
#include "cli/options.h"
#include "launch/membership.h"

extern const struct fl_option fl_job_id_option, fl_own_rank_option, fl_local_rank_option,
    fl_world_size_option;

#define FL_IDENTITY_OPTIONS                                                                        \
    &fl_job_id_option, &fl_own_rank_option, &fl_local_rank_option, &fl_world_size_option

/* `argv` is the command. 0, or the exit status after saying what is wrong. */
int fl_read_identity_options(const struct fl_arguments *arguments, char *const *argv,
                             struct fl_membership *membership);
#endif
