/* The options for sampling stacks, which every command that records takes. */
#ifndef FL_CLI_STACK_OPTIONS_H
#define FL_CLI_STACK_OPTIONS_H
#include "cli/options.h"
#include "recorder/recorder.h"

extern const struct fl_option fl_pstack_option, fl_stack_interval_option, fl_no_stacks_option;

#define FL_STACK_OPTIONS &fl_pstack_option, &fl_stack_interval_option, &fl_no_stacks_option

/* Returns the exit status, having explained options that contradict each other. */
int fl_read_stack_options(const struct fl_arguments *arguments, struct fl_stack_options *options);
#endif
