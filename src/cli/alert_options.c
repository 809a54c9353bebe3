#include "cli/alert_options.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

const struct fl_option fl_warning_threshold_option = {
    .name = "warning-threshold",
    .type = FL_OPTION_TEXT,
    .placeholder = "LEVEL",
    .fallback = "80",
    .help = "Warn at this percentage of the nearest memory limit, or at a size such as 30G",
};

const struct fl_option fl_critical_threshold_option = {
    .name = "critical-threshold",
    .type = FL_OPTION_TEXT,
    .placeholder = "LEVEL",
    .fallback = "95",
    .help = "Warn again at this percentage or size, and do --on-critical",
};

const struct fl_option fl_on_critical_option = {
    .name = "on-critical",
    .type = FL_OPTION_TEXT,
    .placeholder = "ACTION",
    .help = "At the critical threshold, send the job a signal such as USR1, or run a shell command",
};

const struct fl_option fl_hang_timeout_option = {
    .name = "hang-timeout",
    .type = FL_OPTION_DURATION,
    .placeholder = "TIME",
    .least = 100 * FL_MILLISECOND,
    .most = FL_SECOND * 3600 * 24 * 365,
    .help = "Call it a hang after this long without progress, unless the job waits for input",
};

const struct fl_option fl_on_hang_option = {
    .name = "on-hang",
    .type = FL_OPTION_TEXT,
    .placeholder = "ACTION",
    .help = "At a deadlock or --hang-timeout, send the job a signal such as TERM, or run a command",
};

const struct fl_option fl_no_warnings_option = {
    .name = "no-warnings",
    .help = "Record warnings of memory and stalls, but do not print them",
};

static int parse_threshold(const struct fl_arguments *arguments, const struct fl_option *option,
                           struct fl_threshold *threshold, struct fl_error *error)
{
    const char *text = fl_option_value(arguments, option).text;
    const char *unit = text + strspn(text, "0123456789.");
    char *end;
    double percent = strtod(text, &end);
    if (*unit && strcmp(unit, "%") != 0) {
        if (fl_parse_size(text, &threshold->bytes) && threshold->bytes > 0)
            return 0;
    } else if (end == unit && percent > 0 && percent <= 100) {
        if (percent <= 1 && !*unit)
            return fl_fail(error, -EINVAL,
                           "--%s takes a percentage: write %g, or %s%% if you mean it",
                           option->name, percent * 100, text);
        threshold->percent = percent;
        return 0;
    }
    return fl_fail(error, -EINVAL,
                   "--%s takes a percentage above 0 and up to 100, or a size such as 30G, not '%s'",
                   option->name, text);
}

/* 0 if there is none of this name. */
static int signal_named(const char *name)
{
    name += strncasecmp(name, "SIG", 3) == 0 ? 3 : 0;
    if (strcasecmp(name, "RTMIN") == 0)
        return SIGRTMIN;
    for (int number = 1; number <= SIGRTMAX; number++)
        if (strcasecmp(name, fl_signal_name(number).text + 3) == 0)
            return number;
    return 0;
}

static bool is_upper_case_word(const char *text)
{
    return !text[strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-")];
}

/* The shell is asked, as it has commands of its own. Only a plain first word can be checked. */
static int check_command(const struct fl_option *option, const char *command,
                         struct fl_error *error)
{
    static char test[] = "case $0 in */*) [ -x \"$0\" ] && [ ! -d \"$0\" ];; "
                         "*) command -v \"$0\";; esac >/dev/null 2>&1";
    char word[256], shell[] = "sh", flag[] = "-c";
    command += strspn(command, " \t\n");
    snprintf(word, sizeof word, "%.*s", (int)strcspn(command, " \t\n;&|"), command);
    pid_t pid;
    int status = 0;
    if (strpbrk(word, "\"'`$\\=~(){}<>*?[#") || strlen(word) == sizeof word - 1 ||
        posix_spawn(&pid, "/bin/sh", NULL, NULL, (char *[]){ shell, flag, test, word, NULL },
                    environ) ||
        waitpid(pid, &status, 0) < 0 || !status)
        return 0;
    const char *hint = access(word, F_OK)                        ? "there is no such command"
                       : access(word, X_OK) || strchr(word, '/') ? "it is not executable"
                                                                 : "write ./ before it";
    return fl_fail(error, -EINVAL, "--%s cannot run '%s': %s", option->name, word, hint);
}

/* A slip must not wait for the crisis to show. */
static int parse_action(const struct fl_arguments *arguments, const struct fl_option *option,
                        struct fl_action *action, struct fl_error *error)
{
    const char *text = fl_option_value(arguments, option).text;
    if (!text)
        return 0;
    const char *name = fl_starts_with(text, "signal:") ? text + strlen("signal:") : text;
    bool for_hang = option == &fl_on_hang_option;
    int64_t number;
    if (!fl_parse_integer(name, &number))
        number = signal_named(name);
    bool figure = *text >= '0' && *text <= '9' && !text[strspn(text, "0123456789.%smhdinKMGTB")];
    if (figure && (for_hang || number < 1 || number > SIGTERM))
        return fl_fail(error, -EINVAL,
                       "--%s takes a signal's name such as TERM, or a shell command, not '%s'; %s",
                       option->name, text,
                       for_hang ? "--hang-timeout sets the time"
                                : "--critical-threshold sets the level");
    if (number > 0 && number <= SIGRTMAX) {
        action->signal = (int)number;
        return 0;
    }
    if (name != text || is_upper_case_word(text))
        return fl_fail(error, -EINVAL,
                       "--%s takes a signal such as USR1, or a shell command; '%s' is no signal",
                       option->name, text);
    action->command = text;
    return check_command(option, text, error);
}

int fl_alert_settings(const struct fl_arguments *arguments, struct fl_alert_settings *settings)
{
    *settings = (struct fl_alert_settings){
        .hang_timeout = fl_option_value(arguments, &fl_hang_timeout_option).number,
        .silent = fl_option_value(arguments, &fl_no_warnings_option).number,
    };
    struct fl_error error;
    if (parse_threshold(arguments, &fl_warning_threshold_option, &settings->warning, &error) ||
        parse_threshold(arguments, &fl_critical_threshold_option, &settings->critical, &error) ||
        parse_action(arguments, &fl_on_critical_option, &settings->on_critical, &error) ||
        parse_action(arguments, &fl_on_hang_option, &settings->on_hang, &error))
        return fl_bad_usage(arguments->command, &error);
    return FL_EXIT_OK;
}
