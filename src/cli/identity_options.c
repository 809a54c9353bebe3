#include "cli/identity_options.h"

#include <errno.h>
#include <string.h>

#include "base/units.h"
#include "sources/own_environment.h"

enum {
    LONGEST_JOB_ID = 255
};

const struct fl_option fl_job_id_option = {
    .name = "job-id",
    .type = FL_OPTION_TEXT,
    .placeholder = "ID",
    .help = "Name the job; commands that run together under one name share a run",
};

const struct fl_option fl_own_rank_option = {
    .name = "rank",
    .type = FL_OPTION_INTEGER,
    .placeholder = "N",
    .least = FL_ANY_NUMBER,
    .most = FL_MOST_RANKS - 1,
    .help = "The command's rank, where no launcher's variables give it",
};

const struct fl_option fl_local_rank_option = {
    .name = "local-rank",
    .type = FL_OPTION_INTEGER,
    .placeholder = "N",
    .least = FL_ANY_NUMBER,
    .most = FL_MOST_RANKS - 1,
    .help = "Its rank on this host",
};

const struct fl_option fl_world_size_option = {
    .name = "world-size",
    .type = FL_OPTION_INTEGER,
    .placeholder = "N",
    .least = FL_ANY_NUMBER,
    .most = FL_MOST_RANKS,
    .help = "How many ranks the job has",
};

static int64_t given(const struct fl_arguments *arguments, const struct fl_option *option)
{
    struct fl_value value = fl_option_value(arguments, option);
    return value.text ? value.number : FL_UNKNOWN;
}

int fl_read_identity_options(const struct fl_arguments *arguments, char *const *argv,
                             struct fl_membership *membership)
{
    const struct fl_stated_identity stated = {
        .job_id = fl_option_value(arguments, &fl_job_id_option).text,
        .rank = given(arguments, &fl_own_rank_option),
        .local_rank = given(arguments, &fl_local_rank_option),
        .world_size = given(arguments, &fl_world_size_option),
    };
    struct fl_error error;
    if (stated.job_id && (!*stated.job_id || strlen(stated.job_id) > LONGEST_JOB_ID)) {
        fl_fail(&error, -EINVAL, "--job-id takes from 1 to %d bytes", LONGEST_JOB_ID);
        return fl_bad_usage(arguments->command, &error);
    }
    /* Not in the options, as `track` has another exit status for these. */
    if (fl_or(stated.rank, 0) < 0 || fl_or(stated.local_rank, 0) < 0 ||
        fl_or(stated.world_size, 1) < 1) {
        fl_fail(&error, -EINVAL, "--rank and --local-rank count from 0, and --world-size from 1");
        return fl_bad_usage(arguments->command, &error);
    }
    if (!fl_membership_find(fl_own_environment(), argv, &stated, membership, &error))
        return 0;
    fl_say("%s", error.text);
    return FL_EXIT_ERROR;
}
