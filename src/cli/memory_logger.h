/* The three things that `memory-logger` does. Each returns the exit status. */
#ifndef FL_CLI_MEMORY_LOGGER_H
#define FL_CLI_MEMORY_LOGGER_H
#include "cli/options.h"
#include "views/moose/views.h"

struct fl_logging {
    const char *command, *outfile; /* the second may be NULL */
    int64_t delay, period;
    bool stacks;
};

/* Once the job has started, it ends as that ended. */
int fl_logger_run(const struct fl_arguments *arguments, const struct fl_logging *logging);
int fl_logger_read(const struct fl_arguments *arguments, const char *path,
                   struct fl_moose_look look);
/* `page` may be NULL. */
int fl_logger_plot(const struct fl_arguments *arguments, const char *const *paths, size_t count,
                   const char *page, struct fl_moose_look look);
#endif
