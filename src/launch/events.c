#include "launch/events.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "launch/deadline.h"
#include "launch/helper.h"
#include "launch/service.h"

/* Not zero: a scheduler that signals every process may reach us just after the job has died of it,
 * and that is when the verdict is wanted. */
#define HURRIED_PATIENCE FL_SECOND
/* A launcher's SIGKILL may follow its SIGTERM within a second, and leave no time for a verdict. */
#define POINTER_DELAY (700 * FL_MILLISECOND)

void fl_events_hurry(struct fl_supervisor *supervisor)
{
    supervisor->leave_time = fl_min(supervisor->leave_time, fl_now() + HURRIED_PATIENCE);
}

static bool is_terminating(int number)
{
    return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
}

static bool is_recorded(int number)
{
    return is_terminating(number) || number == SIGUSR1 || number == SIGUSR2 || number == SIGXCPU;
}

static bool is_ignored(int number)
{
    struct sigaction action;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

/* The job may have answered the terminal's own SIGWINCH before its output had the new size. */
static void follow_resize(struct fl_supervisor *supervisor)
{
    pid_t job = supervisor->signals.job;
    if (!fl_console_resize(&supervisor->console) || !job)
        return;
    pid_t group = getpgid(job);
    if (group >= 0)
        kill(group == getpgrp() ? 0 : -group, SIGWINCH);
}

static void on_signal(void *context, const struct fl_signal *signal, int64_t time, bool repeat)
{
    struct fl_supervisor *supervisor = context;
    int number = signal->number;
    if (number == SIGWINCH || number == SIGCONT)
        follow_resize(supervisor);
    if (is_recorded(number) && !repeat) {
        const struct fl_message message = {
            .kind = FL_MESSAGE_SIGNAL, .pid = signal->sender, .status = number, .time = time
        };
        fl_link_send(&supervisor->recorder, &message, false);
    }
    if (is_terminating(number) && !is_ignored(number)) {
        const struct fl_launch *launch = supervisor->launch;
        if (!supervisor->told_to_end && supervisor->speaker && launch->report &&
            launch->membership.rank.rank == 0)
            supervisor->pointer_time = time + POINTER_DELAY;
        supervisor->told_to_end = true;
        if (supervisor->job.ended)
            fl_events_hurry(supervisor);
    }
}

static void point_to_recording(struct fl_supervisor *supervisor)
{
    struct fl_buffer path = { 0 };
    fl_text_for_shell(&path, supervisor->folder.path);
    fl_warn(supervisor->helpers, "told to stop; if no verdict appears, run: floodline analyze %s",
            fl_buffer_text(&path));
    fl_buffer_free(&path);
    supervisor->pointer_time = FL_NEVER;
}

int fl_events_open(struct fl_supervisor *supervisor)
{
    supervisor->leave_time = supervisor->pointer_time = FL_NEVER;
    supervisor->job.exec_pipe = -1;
    supervisor->signals.on_arrival = on_signal;
    supervisor->signals.context = supervisor;
    const struct fl_recorder_link *link = &supervisor->recorder;
    supervisor->helpers = link->shared ? &link->election.memory.page->helpers : fl_helpers_create();
    if (!supervisor->helpers)
        return -errno;
    supervisor->console.helpers = supervisor->recorder.helpers = supervisor->helpers;
    supervisor->recorder.notices = (struct fl_notices){ &supervisor->console, -1 };
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    return fl_signals_capture(&supervisor->signals);
}

static void announce_start(struct fl_supervisor *supervisor)
{
    if (fl_job_confirm_start(&supervisor->job)) {
        const struct fl_message message = { .kind = FL_MESSAGE_STARTED,
                                            .pid = supervisor->job.pid,
                                            .time = fl_now() };
        fl_link_send(&supervisor->recorder, &message, true);
        fl_follower_tell(&supervisor->follower, (struct fl_follower_news){ .pid = message.pid });
    }
}

static void reap_helper(struct fl_supervisor *supervisor, pid_t pid)
{
    int status = 0;
    waitpid(pid, &status, 0);
    fl_helpers_remove(supervisor->helpers, pid);
    struct fl_witness *witness = &supervisor->signals.witness;
    if (pid == supervisor->recorder.pid) {
        fl_link_reaped(&supervisor->recorder, status);
    } else if (pid == supervisor->reporter) {
        supervisor->reporter = 0;
    } else if (pid == supervisor->server) {
        fl_service_reaped(supervisor);
    } else if (pid == supervisor->follower.pid) {
        struct fl_error error;
        if (fl_follower_ended(&supervisor->follower, status, supervisor->folder.path, &error))
            fl_warn(supervisor->helpers, "%s", error.text);
    } else if (pid == witness->pid) {
        fl_witness_dismiss(witness);
        witness->pid = 0;
        if (WIFSIGNALED(status) && !supervisor->job.ended)
            fl_witness_start(witness, supervisor->helpers, supervisor->launch->argv);
    } else {
        fl_console_reaped(&supervisor->console, pid, status);
    }
}

static void reap_job_process(struct fl_supervisor *supervisor, pid_t pid)
{
    struct fl_job *job = &supervisor->job;
    bool is_root = pid == job->pid && !job->ended;
    /* The recorder hears of the start, and of a fatal signal, before it hears of the end. */
    announce_start(supervisor);
    if (is_root)
        fl_signals_collect(&supervisor->signals);
    struct fl_message reaped;
    fl_reap(pid, &reaped);
    if (!job->start_error)
        fl_link_send(&supervisor->recorder, &reaped, is_root);
    if (is_root) {
        job->ended = true;
        job->status = reaped.status;
        supervisor->signals.job = 0;
        fl_witness_dismiss(&supervisor->signals.witness);
    }
}

static void note_stop(struct fl_supervisor *supervisor, pid_t pid)
{
    siginfo_t stop = { 0 };
    if (waitid(P_PID, (id_t)pid, &stop, WSTOPPED | WNOHANG) || !stop.si_pid)
        return;
    if (pid == supervisor->job.pid)
        supervisor->job.stop_signal = stop.si_status;
    else if (pid != supervisor->recorder.pid && fl_helpers_contain(supervisor->helpers, pid))
        kill(pid, SIGCONT); /* the job's output and signals depend on these */
}

static void tend_children(struct fl_supervisor *supervisor)
{
    for (;;) {
        siginfo_t child = { 0 };
        if (waitid(P_ALL, 0, &child, WEXITED | WSTOPPED | WNOHANG | WNOWAIT) || !child.si_pid)
            return;
        if (child.si_code == CLD_STOPPED || child.si_code == CLD_TRAPPED)
            note_stop(supervisor, child.si_pid);
        else if (fl_helpers_contain(supervisor->helpers, child.si_pid))
            reap_helper(supervisor, child.si_pid);
        else if (!fl_nodes_reap(supervisor, child.si_pid))
            reap_job_process(supervisor, child.si_pid);
    }
}

static void sleep_until_event(const struct fl_supervisor *supervisor, int64_t deadline)
{
    enum {
        ALWAYS = 5
    };
    const struct fl_recorder_link *recorder = &supervisor->recorder;
    const struct fl_console *console = &supervisor->console;
    struct pollfd watched[ALWAYS + FL_MAX_CONSOLES] = {
        { .fd = supervisor->signals.fd, .events = POLLIN },
        { .fd = supervisor->signals.witness.socket, .events = POLLIN },
        { .fd = supervisor->job.exec_pipe, .events = POLLIN },
        { .fd = recorder->socket,
          .events = fl_link_has_unsent(recorder) ? POLLIN | POLLOUT : POLLIN },
        fl_nodes_watched(supervisor),
    };
    for (size_t i = 0; i < console->count; i++)
        watched[ALWAYS + i] =
            (struct pollfd){ .fd = console->channels[i].control, .events = POLLIN };
    deadline = fl_min(deadline, fl_signals_deadline(&supervisor->signals));
    deadline = fl_min(deadline, fl_min(fl_link_deadline(recorder), supervisor->pointer_time));
    fl_poll_until(watched, ALWAYS + console->count, fl_min(deadline, fl_console_deadline(console)));
}

bool fl_events_await(struct fl_supervisor *supervisor, bool (*done)(const struct fl_supervisor *),
                     int64_t patience)
{
    int64_t deadline = patience == FL_NEVER ? FL_NEVER : fl_now() + patience;
    for (;;) {
        announce_start(supervisor);
        fl_signals_collect(&supervisor->signals);
        fl_link_tend(&supervisor->recorder);
        fl_nodes_tend(supervisor);
        tend_children(supervisor);
        fl_console_tend(&supervisor->console);
        if (supervisor->signals.job)
            fl_signals_settle(&supervisor->signals, fl_now());
        if (done(supervisor))
            return true;
        if (fl_now() >= supervisor->pointer_time)
            point_to_recording(supervisor);
        deadline = fl_min(deadline, supervisor->leave_time);
        if (fl_now() >= deadline)
            return false;
        sleep_until_event(supervisor, deadline);
    }
}

bool fl_events_helpers_have_left(const struct fl_supervisor *supervisor)
{
    return fl_helpers_count(supervisor->helpers) == fl_console_carriers(&supervisor->console) +
                                                        (supervisor->server != 0) +
                                                        (supervisor->follower.pid != 0);
}
