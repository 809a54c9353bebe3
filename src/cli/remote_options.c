#include "cli/remote_options.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/array.h"
#include "launch/remote/receiver.h"

#define DEFAULT_TIMEOUT (10 * FL_SECOND)

const struct fl_option fl_pbs_option = {
    .name = "pbs",
    .help = "Record the job's processes on every node of $PBS_NODEFILE",
};

const struct fl_option fl_hosts_option = {
    .name = "hosts",
    .type = FL_OPTION_LIST,
    .placeholder = "A,B|FILE",
    .help = "Record the job's processes on these hosts too; a file has one on each line",
};

const struct fl_option fl_remote_shell_option = {
    .name = "remote-shell",
    .type = FL_OPTION_TEXT,
    .placeholder = "COMMAND",
    .help = "Reach those hosts with this (default ssh)",
};

const struct fl_option fl_remote_floodline_option = {
    .name = "remote-floodline",
    .type = FL_OPTION_TEXT,
    .placeholder = "PATH",
    .help = "Where floodline is on them (default: where it is here, or else in their PATH)",
};

const struct fl_option fl_remote_timeout_option = {
    .name = "remote-timeout",
    .type = FL_OPTION_DURATION,
    .placeholder = "TIME",
    .least = 100 * FL_MILLISECOND,
    .most = 3600 * FL_SECOND,
    .help = "Take a host for lost after this much silence (default 10s)",
};

static bool names_file(const char *text)
{
    struct stat status;
    return strchr(text, '/') || (!stat(text, &status) && S_ISREG(status.st_mode));
}

static int read_hosts(const struct fl_arguments *arguments, struct fl_host_list *hosts,
                      struct fl_error *error)
{
    int result = 0;
    if (fl_option_value(arguments, &fl_pbs_option).number) {
        const char *path = getenv("PBS_NODEFILE");
        result = path && *path ? fl_hosts_add_file(hosts, path, error)
                               : fl_fail(error, -EINVAL,
                                         "--pbs needs PBS_NODEFILE, which PBS sets in a job; "
                                         "elsewhere use --hosts");
    }
    for (size_t i = 0; i < arguments->listed_count && !result; i++) {
        const char *text = arguments->listed[i].text;
        if (arguments->listed[i].option == &fl_hosts_option)
            result =
                (names_file(text) ? fl_hosts_add_file : fl_hosts_add_names)(hosts, text, error);
    }
    return result;
}

static int check_unused(const struct fl_arguments *arguments)
{
    static const struct fl_option *const details[] = { &fl_remote_shell_option,
                                                       &fl_remote_floodline_option,
                                                       &fl_remote_timeout_option };
    for (size_t i = 0; i < FL_COUNT(details); i++) {
        struct fl_error error;
        if (fl_option_value(arguments, details[i]).text) {
            fl_fail(&error, -EINVAL, "--%s needs --pbs or --hosts", details[i]->name);
            return fl_bad_usage(arguments->command, &error);
        }
    }
    return FL_EXIT_OK;
}

int fl_read_remote_options(const struct fl_arguments *arguments,
                           const struct fl_membership *membership,
                           const struct fl_remote_plan **plan)
{
    if (!fl_option_value(arguments, &fl_pbs_option).number &&
        !fl_option_value(arguments, &fl_hosts_option).text)
        return check_unused(arguments);
    if (membership->shared) {
        if (membership->rank.rank <= 0)
            fl_say("each task has a floodline of its own, so --pbs and --hosts are ignored");
        return FL_EXIT_OK;
    }
    static struct fl_remote_plan made;
    const char *shell = fl_option_value(arguments, &fl_remote_shell_option).text;
    const char *program = fl_option_value(arguments, &fl_remote_floodline_option).text;
    struct fl_error error;
    int result = read_hosts(arguments, &made.hosts, &error);
    if (!result)
        result = fl_shell_prepare(&made.shell, shell ? shell : "ssh", program, &error);
    if (result == -EINVAL)
        return fl_bad_usage(arguments->command, &error);
    if (result) {
        fl_say("%s", error.text);
        return FL_EXIT_ERROR;
    }
    int64_t timeout = fl_option_value(arguments, &fl_remote_timeout_option).number;
    made.timeout = timeout ? timeout : DEFAULT_TIMEOUT;
    *plan = &made;
    return FL_EXIT_OK;
}
