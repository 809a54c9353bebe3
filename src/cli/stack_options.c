#include "cli/stack_options.h"

#include <errno.h>

#include "base/clock.h"

const struct fl_option fl_pstack_option = {
    .name = "pstack",
    .help = "Sample the native stacks of all threads too; a running thread is paused for a moment",
};

const struct fl_option fl_stack_interval_option = {
    .name = "stack-interval",
    .type = FL_OPTION_DURATION,
    .placeholder = "TIME",
    .least = FL_MILLISECOND,
    .most = 3600 * FL_SECOND,
    .help = "Mean time between samples of stacks (default 50ms at first, rising to 500ms)",
};

const struct fl_option fl_no_stacks_option = {
    .name = "no-stacks",
    .help = "Do not sample stacks",
};

int fl_read_stack_options(const struct fl_arguments *arguments, struct fl_stack_options *options)
{
    bool native = fl_option_value(arguments, &fl_pstack_option).number;
    bool off = fl_option_value(arguments, &fl_no_stacks_option).number;
    *options = (struct fl_stack_options){
        .depth = off      ? FL_STACKS_OFF
                 : native ? FL_STACKS_NATIVE
                          : FL_STACKS_PYTHON,
        .interval = fl_option_value(arguments, &fl_stack_interval_option).number,
    };
    if (!off || (!native && !options->interval))
        return FL_EXIT_OK;
    struct fl_error error;
    fl_fail(&error, -EINVAL, "--no-stacks cannot go with --%s",
            (native ? &fl_pstack_option : &fl_stack_interval_option)->name);
    return fl_bad_usage(arguments->command, &error);
}
