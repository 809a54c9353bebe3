#include "cli/watch_ending.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "cli/watch.h"
#include "recording/selection.h"

#define LONGEST_SHUTDOWN (60 * FL_SECOND) /* torchrun gives its ranks half of that */

enum {
    SHELL_SIGNALED = 128
};

static void take_mark(void *context, const struct fl_mark *mark)
{
    int64_t *latest = context;
    if (strcmp(mark->name, "signal") == 0 && fl_attrs_number(mark->attrs, "signal") == SIGINT &&
        fl_attrs_number(mark->attrs, "from_job") != 1)
        *latest = fl_max(*latest, mark->time);
}

/* mpirun and torchrun catch the signal, and exit with 1. */
static bool ended_after_interrupt(struct fl_reader *reader)
{
    int64_t end = fl_run_end(fl_reader_info(reader)), latest = FL_UNKNOWN;
    struct fl_time_range range = { fl_max(end, 0) - LONGEST_SHUTDOWN, FL_NEVER };
    fl_reader_scan(reader,
                   &(struct fl_visitor){ .mark = take_mark, .context = &latest, .range = &range });
    return latest >= range.from;
}

/* Itself, or as a shell reports it. */
static bool ended_by(int wait_status, int number)
{
    return WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) == number
                                    : WEXITSTATUS(wait_status) == SHELL_SIGNALED + number;
}

bool fl_job_was_interrupted(struct fl_reader *reader, int wait_status)
{
    return wait_status != FL_NOT_ENDED &&
           (ended_by(wait_status, SIGINT) ||
            (reader && WIFEXITED(wait_status) && ended_after_interrupt(reader)));
}

bool fl_job_failed(struct fl_reader *reader, int wait_status)
{
    return wait_status > 0 && !ended_by(wait_status, SIGPIPE) &&
           !fl_job_was_interrupted(reader, wait_status);
}
