#include "cli/attach.h"
#include "base/shortage.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "cli/alert_options.h"
#include "cli/common.h"
#include "cli/listen_options.h"
#include "cli/run_service.h"
#include "cli/stack_options.h"
#include "launch/service.h"
#include "recorder/recorder.h"

static const struct fl_option duration = {
    .name = "duration",
    .type = FL_OPTION_DURATION,
    .placeholder = "TIME",
    .least = FL_MILLISECOND,
    .help = "Stop recording after this long",
};

/* For floodline.start() in Python; docs/probe.md describes it. */
static const struct fl_option setting_fd = {
    .name = "setting-fd",
    .type = FL_OPTION_INTEGER,
    .placeholder = "N",
    .most = INT_MAX,
    .unlisted = true,
};

static long status_number(const char *status, const char *label)
{
    const char *line = strstr(status, label);
    return line ? strtol(line + strlen(label), NULL, 10) : 0;
}

int fl_check_process(pid_t pid, struct fl_error *error)
{
    if (pid == getpid())
        return fl_fail(error, -EINVAL, "pid %d is this floodline itself", pid);
    char path[32], status[8192];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    ssize_t len = fl_read_small(AT_FDCWD, path, status, sizeof status);
    if (len < 0 && kill(pid, 0) && errno == ESRCH)
        return fl_fail(error, -ESRCH, "no process has pid %d", pid);
    if (len < 0)
        return fl_fail(error, (int)len, "cannot read %s: %s; see 'floodline info'", path,
                       strerror((int)-len));
    long process = status_number(status, "\nTgid:");
    if (process != pid)
        return fl_fail(error, -EINVAL, "%d is a thread; attach to its process, %ld", pid, process);
    /* A process whose first thread has exited looks like a zombie while the others run on. */
    if (strstr(status, "\nState:\tZ") && status_number(status, "\nThreads:") <= 1)
        return fl_fail(error, -ESRCH, "process %d has already ended (it is a zombie)", pid);
    return 0;
}

int fl_prepare_to_attach(void)
{
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    int stop = fl_watch_stop_signals();
    if (stop < 0)
        fl_say("cannot watch for signals: %s", strerror(-stop));
    return stop;
}

static int report(const struct fl_folder *folder)
{
    struct fl_error error;
    fl_stop_at_shortage("no verdict: out of memory");
    struct fl_reader *reader = fl_open_recorded(folder, &error);
    if (!reader) {
        fl_say("%s", error.text);
        return FL_EXIT_ERROR;
    }
    fl_print_brief_verdict(reader);
    fl_reader_close(reader);
    return FL_EXIT_OK;
}

static int open_port(struct fl_recorder_options *options, struct fl_error *error)
{
    if (options->caller < 0)
        return 0;
    int result = fl_probe_port_open(&options->port);
    options->port.stacks = options->stacks.depth;
    return result ? fl_fail(error, result, "cannot listen for probes: %s", strerror(-result)) : 0;
}

static const char *greeting_for(const struct fl_recorder_options *options)
{
    static char greeting[sizeof(struct fl_probe_setting) + PATH_MAX + 2];
    char path[PATH_MAX];
    snprintf(greeting, sizeof greeting, "%s\n%s\n",
             fl_probe_port_setting(&options->port, options->interval).text,
             realpath(options->folder->path, path) ? path : options->folder->path);
    return greeting;
}

/* Its pid, or 0. */
static pid_t start_server(const struct fl_service *service, const struct fl_folder *folder)
{
    static struct fl_helpers helpers;
    pid_t server = service ? fl_service_fork(service, folder, &helpers) : 0;
    if (server < 0)
        fl_say("cannot start the server (%s)", strerror(-server));
    return server < 0 ? 0 : server;
}

/* It dies with us in any case. */
static void await_server(pid_t server, int64_t deadline)
{
    while (server && !waitpid(server, NULL, WNOHANG) && fl_now() < deadline)
        fl_sleep(10 * FL_MILLISECOND);
}

static int record(const struct fl_arguments *arguments, pid_t pid, int stop, int caller)
{
    /* Static, because threads stuck in the kernel may outlive the call that borrows these. */
    static struct fl_folder folder;
    static struct fl_recorder_options options;
    options = (struct fl_recorder_options){
        .folder = &folder,
        .interval = fl_option_value(arguments, &fl_interval_option).number,
        .max_size = fl_option_value(arguments, &fl_max_size_option).number,
        .gpus = !fl_option_value(arguments, &fl_no_gpus_option).number,
        .port = { .socket = -1 },
        .attach_pid = pid,
        .duration = fl_option_value(arguments, &duration).number,
        .stop = stop,
        .caller = caller,
        .socket = -1,
    };
    int status = fl_alert_settings(arguments, &options.alerts);
    if (!status)
        status = fl_read_stack_options(arguments, &options.stacks);
    const struct fl_service *service;
    if (!status)
        status = fl_prepare_service(arguments, NULL, &service);
    if (status)
        return status;
    struct fl_error error;
    const char *path = fl_option_value(arguments, &fl_output_option).text;
    if (fl_check_process(pid, &error) || open_port(&options, &error) ||
        fl_folder_create(path, options.max_size, &folder, &error)) {
        fl_say("%s", error.text);
        return FL_EXIT_ERROR;
    }
    if (caller >= 0)
        options.greeting = greeting_for(&options);
    bool quiet = fl_option_value(arguments, &fl_quiet_option).number;
    if (folder.in_memory)
        fl_say("%s is on tmpfs: it takes memory, and is lost with this machine", folder.path);
    if (!quiet && isatty(STDERR_FILENO))
        fl_say("recording pid %d into %s; Ctrl-C stops the recording only", pid, folder.path);
    pid_t server = start_server(service, &folder);
    int result = fl_recorder_run(&options);
    if (result)
        fl_say("cannot record pid %d into %s: %s", pid, folder.path, strerror(-result));
    fl_close(&caller);
    if (result)
        return FL_EXIT_ERROR;
    int64_t last_call = fl_service_dismiss(server);
    status = quiet ? FL_EXIT_OK : report(&folder);
    await_server(server, last_call);
    return status;
}

static int attach(const struct fl_arguments *arguments)
{
    int64_t pid;
    if (!fl_parse_integer(arguments->operands[0], &pid) || pid < 1 || pid > INT_MAX) {
        struct fl_error error;
        fl_fail(&error, -EINVAL, "'%s' is not a pid", arguments->operands[0]);
        return fl_bad_usage(arguments->command, &error);
    }
    struct fl_value descriptor = fl_option_value(arguments, &setting_fd);
    int caller = descriptor.text ? (int)descriptor.number : -1;
    if (caller >= 0 && fcntl(caller, F_GETFD) < 0) {
        fl_say("--setting-fd: descriptor %d is not open", caller);
        return FL_EXIT_ERROR;
    }
    int stop = fl_prepare_to_attach();
    if (stop < 0)
        return FL_EXIT_ERROR;
    int status = record(arguments, (pid_t)pid, stop, caller);
    fl_close(&stop);
    return status;
}

const struct fl_command fl_attach_command = {
    .name = "attach",
    .summary = "Record a process that is already running",
    .usage = "[OPTIONS] PID",
    .description =
        "Records PID and its descendants until it ends, --duration passes, or floodline gets "
        "Ctrl-C, SIGTERM or SIGHUP. Then it prints a brief verdict on standard error and exits "
        "with 0, however the process ended.\n"
        "The process is paused only with --pstack, and signalled only if --on-critical or "
        "--on-hang asks for that. Its output is not recorded.",
    .options = { &fl_output_option, &fl_interval_option, &fl_max_size_option, &duration,
                 &fl_quiet_option, &fl_no_gpus_option, FL_STACK_OPTIONS, FL_ALERT_OPTIONS,
                 FL_LISTEN_OPTIONS, &setting_fd },
    .examples = {
        { "Record until the process ends", "floodline attach 4121" },
        { "Watch the oldest python for ten minutes",
          "floodline attach --duration 10m \"$(pgrep -o python)\"" },
    },
    .operand = "pid",
    .least_operands = 1,
    .most_operands = 1,
    .function = attach,
};
