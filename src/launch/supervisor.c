#include "launch/supervisor.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/shortage.h"
#include "base/units.h"
#include "launch/deadline.h"
#include "launch/events.h"
#include "launch/helper.h"
#include "launch/remote/forwarding.h"
#include "launch/reporting.h"
#include "launch/service.h"
#include "launch/spool_rescue.h"

#define READY_PATIENCE FL_SECOND
#define STOP_SYNC_PATIENCE FL_SECOND
#define END_SYNC_PATIENCE (2 * FL_SECOND)
#define FINISH_PATIENCE (6 * FL_SECOND)    /* twice the recorder's own with its disk */
#define DISMISSAL_PATIENCE (3 * FL_SECOND) /* a shared one may first wait for late tasks */
#define MANY_TASKS 128 /* are assumed on a host when nothing says how many there are */

static bool recorder_is_ready(const struct fl_supervisor *supervisor)
{
    return supervisor->recorder.ready || !fl_link_is_open(&supervisor->recorder);
}

static bool recorder_is_done(const struct fl_supervisor *supervisor)
{
    return !fl_link_is_open(&supervisor->recorder);
}

static bool recorder_has_answered(const struct fl_supervisor *supervisor)
{
    return supervisor->recorder.closing || recorder_is_done(supervisor);
}

static bool job_stopped_or_ended(const struct fl_supervisor *supervisor)
{
    return supervisor->job.stop_signal || supervisor->job.ended;
}

static bool output_is_delivered(const struct fl_supervisor *supervisor)
{
    return fl_console_delivered(&supervisor->console);
}

static bool delivered_or_told_to_end(const struct fl_supervisor *supervisor)
{
    return output_is_delivered(supervisor) || supervisor->told_to_end;
}

static bool output_is_synced(const struct fl_supervisor *supervisor)
{
    return fl_console_synced(&supervisor->console);
}

/* If that fails, a wrapped task has a recorder and a stream of its own. */
static bool prepare_to_share(struct fl_supervisor *supervisor)
{
    const struct fl_membership *membership = &supervisor->launch->membership;
    struct fl_recorder_link *link = &supervisor->recorder;
    char run[sizeof supervisor->folder.run_id + 32];
    snprintf(run, sizeof run, "%" PRIx64 " %s", membership->meeting.key, supervisor->folder.run_id);
    /* As pid 1 we would be the recorder's parent, and have nobody to share it with. */
    link->shared = membership->shared && getpid() != 1 && !supervisor->launch->follower &&
                   !fl_election_open(&link->election, supervisor->launch->argv, run);
    link->election.expected =
        supervisor->folder.alone_before ? FL_UNKNOWN : membership->local_tasks;
    supervisor->console.task = link->shared ? &link->election.memory : NULL;
    supervisor->console.tasks =
        fl_or(membership->local_tasks, fl_or(membership->rank.world_size, MANY_TASKS));
    return link->shared;
}

/* One task that fails takes the whole launch with it, perhaps after a long wait in a queue. */
static _Noreturn void refuse_or_step_aside(const struct fl_launch *launch, const char *reason)
{
    if (!launch->membership.shared || (launch->follower && launch->follower->decides)) {
        fl_say("%s", reason);
        _exit(EXIT_FAILURE);
    }
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    fl_say("warning: %s; this task on %s runs unrecorded", reason, host);
    fl_exec_bare(launch->argv);
}

static void prepare_or_refuse(struct fl_supervisor *supervisor)
{
    const struct fl_launch *launch = supervisor->launch;
    fl_occupy_standard_descriptors();
    /* First, while Ctrl-C still ends a wait for a filesystem that hangs. */
    struct fl_error error;
    const struct fl_meeting *meeting =
        launch->membership.shared ? &launch->membership.meeting : NULL;
    const char *drawback = NULL;
    if (launch->spool.path && fl_spool_folder_check(launch->spool.path, &drawback, &error))
        refuse_or_step_aside(launch, error.text);
    if (fl_folder_join(launch->output, meeting, &supervisor->folder, &error) ||
        (!prepare_to_share(supervisor) &&
         fl_folder_add_stream(&supervisor->folder, launch->max_size, &error))) {
        fl_folder_discard(&supervisor->folder);
        refuse_or_step_aside(launch, error.text);
    }
    if (meeting)
        supervisor->speaker = fl_speaker_create(&supervisor->folder, &launch->membership);
    int result = meeting && !supervisor->speaker ? -ENOMEM : fl_events_open(supervisor);
    if (!result && launch->follower)
        result = fl_follower_fork(&supervisor->follower, launch->follower, &supervisor->folder,
                                  supervisor->helpers);
    if (result) {
        fl_folder_discard(&supervisor->folder);
        fl_say("cannot supervise the job: %s", strerror(-result));
        _exit(EXIT_FAILURE);
    }
    if (drawback && !supervisor->folder.joined)
        fl_warn(supervisor->helpers, "the spool %s %s", launch->spool.path, drawback);
    if (supervisor->folder.in_memory && !supervisor->folder.joined && !launch->follower)
        fl_warn(supervisor->helpers,
                "%s is in memory (tmpfs): it counts against the job's limit and is lost with the "
                "node; -o puts it elsewhere",
                supervisor->folder.path);
}

static int start_recorder(struct fl_supervisor *supervisor)
{
    const struct fl_console *console = &supervisor->console;
    struct fl_recorder_options options = {
        .names = supervisor->launch->names,
        .folder = &supervisor->folder,
        .spool = supervisor->launch->spool,
        .interval = supervisor->launch->interval,
        .max_size = supervisor->launch->max_size,
        .alerts = supervisor->launch->alerts,
        .stacks = supervisor->launch->stacks,
        .gpus = supervisor->launch->gpus,
        .followed = supervisor->launch->follower != NULL,
        .published = supervisor->nodes.secrets,
        .stop = -1,
        .port = supervisor->injection.port,
        .injection = supervisor->injection.state,
        .kernels = supervisor->injection.kernels,
        .heap = supervisor->injection.heap.state,
        .command = { .argv = supervisor->launch->argv,
                     .rank = supervisor->launch->membership.rank,
                     .root_heap = fl_heap_excuse_name(supervisor->injection.heap.plan.excuse),
                     .console_count = console->count },
    };
    for (size_t i = 0; i < console->count; i++) {
        const struct fl_channel *channel = &console->channels[i];
        options.command.consoles[i] = (struct fl_console_feed){
            .name = channel->name,
            .terminal = channel->relay.kind == FL_RELAY_TERMINAL,
            .ring = channel->relay.ring,
        };
    }
    return fl_link_start(&supervisor->recorder, &options);
}

static void start_helpers(struct fl_supervisor *supervisor)
{
    struct fl_helpers *helpers = supervisor->helpers;
    fl_injection_prepare(&supervisor->injection, supervisor->launch);
    supervisor->injection.port.stacks = supervisor->launch->stacks.depth;
    if (supervisor->launch->record_output)
        fl_console_open(&supervisor->console, supervisor->launch->merge_output);
    fl_nodes_prepare(supervisor);
    int error = start_recorder(supervisor);
    if (error)
        fl_warn(helpers, "cannot start the recorder (%s); the job runs unrecorded",
                strerror(-error));
    fl_console_start(&supervisor->console, supervisor->recorder.wake);
    error = fl_witness_start(&supervisor->signals.witness, helpers, supervisor->launch->argv);
    if (error)
        fl_warn(helpers, "cannot start a process (%s); the job may get a signal twice",
                strerror(-error));
    fl_events_await(supervisor, recorder_is_ready, READY_PATIENCE);
}

static void start_job(struct fl_supervisor *supervisor)
{
    struct fl_recorder_link *link = &supervisor->recorder;
    struct fl_probe_port *port = &supervisor->injection.port;
    if (link->shared) /* with our own token */
        snprintf(port->address, sizeof port->address, "%s", fl_election_port(&link->election).text);
    link->awaited = link->ready;
    uint64_t shortages = fl_shortages();
    fl_injection_export(&supervisor->injection, supervisor->folder.path,
                        supervisor->launch->interval);
    if (supervisor->nodes.session)
        fl_forward_variables();
    if (fl_shortages() != shortages)
        fl_warn(supervisor->helpers, "out of memory; the job's scopes and heap may go unrecorded");
    fl_signals_collect(&supervisor->signals);
    fl_job_start(&supervisor->job, supervisor->launch->argv, &supervisor->signals,
                 &supervisor->console);
    supervisor->signals.job = supervisor->job.pid;
    fl_console_close_job_ends(&supervisor->console);
    fl_drop_inherited_descriptors(supervisor->launch->membership.lifeline);
}

/* Our parent must see the stop, and only after the job's last output and terminal modes. */
static void stop_with_job(struct fl_supervisor *supervisor)
{
    struct fl_job *job = &supervisor->job;
    struct fl_signals *signals = &supervisor->signals;
    fl_console_sync(&supervisor->console);
    fl_events_await(supervisor, output_is_delivered, STOP_SYNC_PATIENCE);
    fl_signals_settle(signals, FL_NEVER); /* a held SIGCONT can't be forwarded once we stop */
    int number = job->stop_signal;
    job->stop_signal = 0;
    if (!fl_job_is_still_stopped(job))
        return;
    fl_witness_watch(&signals->witness, job->pid);
    fl_follower_signal(&supervisor->follower, SIGSTOP); /* or it prints over the shell */
    fl_take_default_action(number);
    fl_follower_signal(&supervisor->follower, SIGCONT);
    fl_witness_watch(&signals->witness, 0);
}

static void wait_for_job(struct fl_supervisor *supervisor)
{
    while (!supervisor->job.ended) {
        fl_events_await(supervisor, job_stopped_or_ended, FL_NEVER);
        if (!supervisor->job.ended)
            stop_with_job(supervisor);
    }
}

/* A slow reader would have held the bare job too, but not once that was told to end. */
static void flush_output(struct fl_supervisor *supervisor)
{
    fl_console_sync(&supervisor->console);
    fl_events_await(supervisor, delivered_or_told_to_end, FL_NEVER);
    fl_events_await(supervisor, output_is_synced, END_SYNC_PATIENCE);
    if (!output_is_delivered(supervisor))
        fl_events_hurry(supervisor);
}

/* False if the recorder is stuck, in which case reading the recording may stick too. */
static bool finish_recording(struct fl_supervisor *supervisor)
{
    struct fl_recorder_link *link = &supervisor->recorder;
    const struct fl_message finish = { .kind = FL_MESSAGE_FINISH, .time = fl_now() };
    fl_link_send(link, &finish, true);
    bool done =
        (!link->shared || fl_events_await(supervisor, recorder_has_answered, DISMISSAL_PATIENCE)) &&
        fl_events_await(supervisor, recorder_is_done, FINISH_PATIENCE);
    if (link->shared)
        memcpy(supervisor->folder.stream, link->election.stream, sizeof link->election.stream);
    if (done)
        return true;
    if (link->shared && !link->closing)
        link->others_remain = !fl_election_claim_voice(&link->election);
    bool hurried = fl_now() >= supervisor->leave_time;
    if (!hurried)
        fl_link_abandon(link);
    else if (link->shared)
        fl_link_leave(link);
    if (!hurried && !link->others_remain)
        fl_warn(supervisor->helpers, "the recorder does not answer; %s may be incomplete",
                supervisor->folder.path);
    return false;
}

static _Noreturn void end_unstarted(struct fl_supervisor *supervisor)
{
    fl_witness_dismiss(&supervisor->signals.witness);
    fl_service_stop(supervisor, 0);
    fl_follower_finish(supervisor, false);
    fl_nodes_discard(supervisor);
    if (supervisor->recorder.shared)
        finish_recording(supervisor);
    else
        fl_link_abandon(&supervisor->recorder);
    fl_console_sync(&supervisor->console);
    fl_events_await(supervisor, output_is_synced, END_SYNC_PATIENCE);
    fl_events_await(supervisor, fl_events_helpers_have_left, END_SYNC_PATIENCE);
    if (supervisor->launch->spool.path && !supervisor->recorder.shared)
        fl_spool_folder_discard(supervisor->launch->spool.path, &supervisor->folder);
    if (supervisor->recorder.shared) /* the recorder removes its stream if no task started */
        supervisor->folder.stream[0] = '\0';
    fl_folder_discard(&supervisor->folder);
    fl_exit_unstarted(supervisor->launch->argv[0], supervisor->job.start_error);
}

void fl_supervise(const struct fl_launch *launch)
{
    static struct fl_supervisor supervisor; /* large, and mostly never touched */
    supervisor.launch = launch;
    prepare_or_refuse(&supervisor);
    start_helpers(&supervisor);
    fl_service_start(&supervisor);
    fl_nodes_start(&supervisor);
    start_job(&supervisor);
    wait_for_job(&supervisor);
    if (supervisor.job.start_error)
        end_unstarted(&supervisor);

    fl_claim_verdict(&supervisor);
    flush_output(&supervisor);
    fl_nodes_finish(&supervisor);
    bool readable = finish_recording(&supervisor);
    readable &= fl_rescue_spool(&supervisor);
    int64_t last_call = fl_service_dismiss(supervisor.server);
    fl_notices_close(&supervisor.recorder.notices);
    fl_follower_finish(&supervisor, readable);
    fl_give_verdict(&supervisor, readable);
    fl_service_stop(&supervisor, readable ? last_call : 0);
    if (launch->follower && launch->follower->decides)
        _exit(supervisor.follower.status);
    fl_exit_like(supervisor.job.status);
}

void fl_exec_bare(char *const *argv)
{
    execvp(argv[0], argv);
    fl_exit_unstarted(argv[0], -errno);
}
