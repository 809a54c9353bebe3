#include "cli/tracking_identity.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/units.h"
#include "cli/identity_options.h"
#include "sources/launchers.h"

static const struct fl_launcher *find_launcher(void)
{
    static const int kinds[] = { FL_BY_TORCHRUN, FL_BY_OPEN_MPI, FL_BY_SLURM };
    for (size_t i = 0; i < FL_COUNT(kinds); i++)
        if (getenv(fl_launchers[kinds[i]].rank) && getenv(fl_launchers[kinds[i]].world_size))
            return &fl_launchers[kinds[i]];
    return NULL;
}

static bool is_blank(const char *text)
{
    return !text || !text[strspn(text, " \t\n")];
}

/* Leaves *number alone if there is neither the flag nor the variable. */
static int read_number(const struct fl_arguments *arguments, const struct fl_option *option,
                       const char *variable, int64_t *number, struct fl_error *error)
{
    struct fl_value flag = fl_option_value(arguments, option);
    const char *text = flag.given ? flag.text : variable ? getenv(variable) : NULL;
    if (!text)
        return 0;
    char *end;
    int least = option == &fl_world_size_option;
    *number = strtoll(text, &end, 10);
    if (end != text && is_blank(end) && *number >= least && *number <= FL_MOST_RANKS)
        return 0;
    return fl_fail(error, -EINVAL, "%s%s must be a whole number from %d to %d, not '%s'",
                   flag.given ? "--" : "", flag.given ? option->name : variable, least,
                   FL_MOST_RANKS, text);
}

static int read_rank(const struct fl_arguments *arguments, struct fl_rank *rank,
                     struct fl_error *error)
{
    const struct fl_launcher *found = find_launcher();
    struct fl_launcher names = found ? *found : (struct fl_launcher){ 0 };
    if (found && is_blank(getenv(names.local_rank)))
        names.local_rank = NULL;
    if (read_number(arguments, &fl_own_rank_option, names.rank, &rank->rank, error) ||
        read_number(arguments, &fl_local_rank_option, names.local_rank, &rank->local_rank, error) ||
        read_number(arguments, &fl_world_size_option, names.world_size, &rank->world_size, error))
        return -EINVAL;
    if (fl_or(rank->rank, fl_or(rank->local_rank, rank->world_size)) == FL_UNKNOWN)
        return 0;
    bool sized = rank->world_size != FL_UNKNOWN;
    rank->rank = fl_or(rank->rank, 0);
    rank->local_rank = fl_or(rank->local_rank, rank->rank);
    rank->world_size = fl_or(rank->world_size, 1);
    if (fl_max(rank->rank, rank->local_rank) < rank->world_size)
        return 0;
    bool local = rank->rank < rank->world_size;
    return fl_fail(error, -EINVAL, "%srank %" PRId64 " is not below the world size, %" PRId64 "%s",
                   local ? "local " : "", local ? rank->local_rank : rank->rank, rank->world_size,
                   sized ? "" : "; give --world-size");
}

int fl_read_tracker_rank(const struct fl_arguments *arguments, struct fl_rank *rank)
{
    *rank =
        (struct fl_rank){ .rank = FL_UNKNOWN, .local_rank = FL_UNKNOWN, .world_size = FL_UNKNOWN };
    struct fl_value job = fl_option_value(arguments, &fl_job_id_option);
    struct fl_error error = { "--job-id must not be blank" };
    if (!(job.given && is_blank(job.text)) && !read_rank(arguments, rank, &error))
        return FL_EXIT_OK;
    fl_say("%s", error.text);
    return FL_EXIT_ERROR;
}
