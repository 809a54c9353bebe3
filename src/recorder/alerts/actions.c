#include "recorder/alerts/actions.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "recorder/alerts/addressees.h"
#include "recorder/alerts/runner.h"

#define END_PATIENCE (2 * FL_SECOND)
#define END_NAP_US 5000
enum {
    REPORTS_PER_TURN = 32, /* well within what the socket to the supervisor holds */
    MAX_VARIABLES = 12
};

struct variables {
    char *entries[MAX_VARIABLES + 1];
    size_t count;
};

__attribute__((format(printf, 2, 3))) static void say(struct fl_actions *actions,
                                                      const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fl_herald_alert(actions->herald, "action", text, (struct fl_attrs){ 0 });
}

static void send_signal(struct fl_actions *actions, int signal, const char *option)
{
    struct fl_buffer pids = { 0 };
    struct fl_label name = fl_signal_name(signal);
    size_t count = fl_signal_job(actions->tree, signal, &pids);
    if (count)
        say(actions, "%s: sent %s to pid%s %s", option, name.text, count > 1 ? "s" : "",
            fl_buffer_text(&pids));
    else
        say(actions, "%s: %s was not sent: no process that we may signal handles it", option,
            name.text);
    fl_buffer_free(&pids);
}

static void set_text(struct variables *variables, const char *name, const char *value)
{
    char *entry;
    if (asprintf(&entry, "FLOODLINE_%s=%s", name, value) >= 0)
        variables->entries[variables->count++] = entry;
}

static void set_number(struct variables *variables, const char *name, int64_t value)
{
    char text[24] = "";
    if (value != FL_UNKNOWN)
        snprintf(text, sizeof text, "%" PRId64, value);
    set_text(variables, name, text);
}

static void describe(const struct fl_actions *actions, const struct fl_occasion *occasion,
                     struct variables *variables)
{
    const struct fl_member *member = occasion->member ? occasion->member : actions->tree->root;
    int64_t stalled = occasion->stalled_for;
    set_text(variables, "ALERT", occasion->kind);
    set_text(variables, "MESSAGE", occasion->text);
    set_text(variables, "RECORDING", actions->herald->options->folder->path);
    set_number(variables, "JOB_PID", actions->tree->root->process.pid);
    set_number(variables, "PID", member->process.pid);
    set_number(variables, "RANK", member->identity.rank.rank);
    set_number(variables, "BYTES", occasion->bytes);
    set_number(variables, "LIMIT_BYTES", occasion->limit);
    set_number(variables, "STALLED_SECONDS", stalled == FL_UNKNOWN ? stalled : stalled / FL_SECOND);
}

static void run_command(struct fl_actions *actions, const char *line,
                        const struct fl_occasion *occasion)
{
    struct fl_running_command *command = actions->commands;
    while (command < actions->commands + FL_MAX_COMMANDS && command->pid)
        command++;
    if (command == actions->commands + FL_MAX_COMMANDS) {
        say(actions, "%s: the command was not run: earlier ones still run", occasion->option);
        return;
    }
    struct variables variables = { 0 };
    describe(actions, occasion, &variables);
    int reports;
    pid_t pid = fl_runner_start(line, variables.entries, &reports);
    while (variables.count)
        free(variables.entries[--variables.count]);
    if (pid < 0) {
        say(actions, "%s: cannot run the command: %s", occasion->option, strerror(-pid));
        return;
    }
    *command = (struct fl_running_command){ pid, reports, occasion->option, false };
    say(actions, "%s: running the command", occasion->option);
}

void fl_actions_take(struct fl_actions *actions, const struct fl_action *action,
                     const struct fl_occasion *occasion)
{
    if (action->signal)
        send_signal(actions, action->signal, occasion->option);
    else if (action->command)
        run_command(actions, action->command, occasion);
}

void fl_actions_rehearse(const struct fl_actions *actions, const struct fl_action *action,
                         const char *option)
{
    if (!action->signal || actions->herald->options->alerts.silent ||
        fl_signal_job(actions->tree, action->signal, NULL))
        return;
    char text[128];
    snprintf(text, sizeof text, "%s: no process handles %s so far, so none would get it", option,
             fl_signal_name(action->signal).text);
    fl_herald_print(actions->herald, text);
}

static void pass_on(struct fl_actions *actions, struct fl_running_command *command,
                    const struct fl_runner_report *report)
{
    if (report->kind == FL_RUNNER_LINE) {
        char text[sizeof report->text + 32];
        snprintf(text, sizeof text, "%s | %s", command->option, report->text);
        fl_herald_print(actions->herald, text);
        return;
    }
    command->ended = true;
    if (WIFSIGNALED(report->number))
        say(actions, "%s: the command was killed by %s", command->option,
            fl_signal_name(WTERMSIG(report->number)).text);
    else
        say(actions, "%s: the command exited with status %d", command->option,
            WEXITSTATUS(report->number));
}

static void serve(struct fl_actions *actions, struct fl_running_command *command)
{
    for (int i = 0; i < REPORTS_PER_TURN && command->reports >= 0; i++) {
        struct fl_runner_report report;
        ssize_t len = recv(command->reports, &report, sizeof report, MSG_DONTWAIT);
        if (len < 0 && errno == EAGAIN)
            return;
        if (len == sizeof report)
            pass_on(actions, command, &report);
        else
            fl_close(&command->reports);
    }
    if (command->reports >= 0 || waitpid(command->pid, NULL, WNOHANG) == 0)
        return;
    if (!command->ended)
        say(actions, "%s: the command could not start, or was cut short", command->option);
    command->pid = 0;
}

void fl_actions_serve(struct fl_actions *actions)
{
    for (size_t i = 0; i < FL_MAX_COMMANDS; i++)
        if (actions->commands[i].pid)
            serve(actions, &actions->commands[i]);
}

void fl_actions_close(struct fl_actions *actions)
{
    struct fl_session *session = actions->herald->session;
    int64_t deadline = fl_now() + END_PATIENCE;
    for (size_t i = 0; i < FL_MAX_COMMANDS; i++) {
        struct fl_running_command *command = &actions->commands[i];
        if (command->pid) /* we may be killed while we wait */
            fl_writer_commit(session->writer, fl_session_now(session));
        while (command->pid && !command->ended && fl_now() < deadline) {
            usleep(END_NAP_US);
            serve(actions, command);
        }
        if (!command->pid)
            continue;
        if (!command->ended)
            say(actions, "%s: the command is left running, in process group %d", command->option,
                command->pid);
        fl_close(&command->reports);
    }
}
