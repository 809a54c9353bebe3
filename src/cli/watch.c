#include "cli/watch.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"
#include "cli/attach.h"
#include "cli/run.h"
#include "cli/watch_folder.h"
#include "cli/watch_follower.h"
#include "launch/deadline.h"
#include "launch/follower_link.h"
#include "sources/launch_commands.h"
#include "views/gpu_survey.h"

#define SIZE_ON_DISK (512 * FL_MIB)
#define SIZE_IN_MEMORY (32 * FL_MIB)
#define LAST_MOMENT FL_SECOND

enum {
    DESCRIPTORS_SEARCHED = 1024
};

const struct fl_option fl_pid_option = {
    .name = "pid",
    .type = FL_OPTION_INTEGER,
    .placeholder = "PID",
    .least = 1,
    .most = INT_MAX,
    .help = "Watch this running process and its descendants",
};

const struct fl_option fl_recording_option = {
    .name = "recording",
    .type = FL_OPTION_TEXT,
    .placeholder = "DIR",
    .help = "Keep floodline's own recording, in this folder",
};

const struct fl_option fl_device_option = {
    .name = "device",
    .type = FL_OPTION_INTEGER,
    .placeholder = "N",
    .least = -1,
    .most = INT_MAX,
    .help = "Which GPU, as a job here counts them; -1 for the host's memory",
};

static size_t list_own_descriptors(int own[static FL_FOLLOWER_MOST_KEPT])
{
    size_t count = 0;
    for (int fd = STDERR_FILENO + 1; fd < DESCRIPTORS_SEARCHED && count < FL_FOLLOWER_MOST_KEPT;
         fd++)
        if (fcntl(fd, F_GETFD) > 0)
            own[count++] = fd;
    return count;
}

static struct fl_alert_settings usual_alerts(void)
{
    return (struct fl_alert_settings){
        .warning.percent = strtod(fl_warning_threshold_option.fallback, NULL),
        .critical.percent = strtod(fl_critical_threshold_option.fallback, NULL),
        .silent = true,
    };
}

/* Without GPUs, --device does nothing, as in the old tools. Returns the exit status. */
static int choose_device(struct fl_value device, struct fl_target *target,
                         struct fl_stand_in *stand_in)
{
    static struct fl_chosen_gpu gpu;
    static char title[sizeof gpu.identity.name + 32];
    bool alone = target->kind == FL_TARGET_HOST;
    struct fl_error why = { "" };
    size_t count = device.number >= 0 && (alone || device.given)
                       ? fl_choose_gpu(device.number, &gpu, &why)
                       : 0;
    if (count && !gpu.vendor) {
        fl_say("there is no GPU %" PRId64 ": a job here has %zu, counted from 0", device.number,
               count);
        return FL_EXIT_ERROR;
    }
    if (!count) {
        target->device = target->ordinal = device.number < 0 ? -1 : FL_UNKNOWN;
        *stand_in = (struct fl_stand_in){ .title = "the whole host" };
        if (*why.text)
            fl_say("no GPU can be read: %s", why.text);
        return FL_EXIT_OK;
    }
    target->kind = alone ? FL_TARGET_GPU : target->kind;
    target->device = gpu.card;
    target->ordinal = device.number;
    target->uuid = *gpu.identity.uuid ? gpu.identity.uuid : NULL;
    snprintf(title, sizeof title, "GPU %" PRId64 " (%s)", device.number,
             *gpu.identity.name ? gpu.identity.name : gpu.vendor->name);
    *stand_in = (struct fl_stand_in){ title, gpu.vendor, gpu.card, target->uuid };
    return FL_EXIT_OK;
}

/* Its exit status. Only a further request to stop cuts the wait short. */
static int await_follower(struct fl_follower_link *link, int stop, const char *recording)
{
    for (struct signalfd_siginfo old; read(stop, &old, sizeof old) > 0;)
        continue;
    fl_follower_tell(link, (struct fl_follower_news){ .status = FL_NOT_ENDED });
    struct pollfd watched[] = { { link->socket, POLLIN, 0 }, { stop, POLLIN, 0 } };
    while (!fl_poll_until(watched, FL_COUNT(watched), FL_NEVER))
        continue;
    if (!fl_poll_until(watched, 1, fl_now() + LAST_MOMENT))
        fl_follower_signal(link, SIGKILL);
    int wait_status = W_EXITCODE(0, SIGKILL);
    if (watched->revents)
        waitpid(link->pid, &wait_status, 0);
    struct fl_error error;
    if (fl_follower_ended(link, wait_status, recording, &error))
        fl_say("%s", error.text);
    return link->status;
}

/* With the recorder in this process. `launch` has its settings. */
static int watch_without_command(const struct fl_launch *launch, const struct fl_watch_plan *plan,
                                 const struct fl_stand_in *stand_in, int stop)
{
    /* Static, because threads stuck in the kernel may outlive the call that borrows these. */
    static struct fl_folder folder;
    static struct fl_recorder_options options;
    static struct fl_helpers helpers;
    pid_t pid = plan->target.pid;
    if (!pid)
        fl_say("no --pid or command was given, so this watches the memory of %s", stand_in->title);
    struct fl_error error;
    if ((pid && fl_check_process(pid, &error)) ||
        fl_folder_create(launch->output, launch->max_size, &folder, &error)) {
        fl_say("%s", error.text);
        return FL_EXIT_ERROR;
    }
    signal(SIGCHLD, SIG_DFL); /* were it ignored, the follower's status would be lost */
    struct fl_follower_link link;
    int result = fl_follower_fork(&link, launch->follower, &folder, &helpers);
    if (result) {
        fl_folder_discard(&folder);
        fl_say("cannot start a process: %s", strerror(-result));
        return FL_EXIT_ERROR;
    }
    fl_follower_tell(&link, (struct fl_follower_news){ .pid = pid ? pid : getpid() });
    options = (struct fl_recorder_options){
        .folder = &folder,
        .interval = launch->interval,
        .max_size = launch->max_size,
        .stacks = pid ? launch->stacks : (struct fl_stack_options){ .depth = FL_STACKS_OFF },
        .gpus = launch->gpus,
        .followed = true,
        .port = { .socket = -1 },
        .alerts = launch->alerts,
        .attach_pid = pid,
        .stand_in = pid ? NULL : stand_in,
        .duration = fl_max(plan->request->duration, 0),
        .stop = stop,
        .caller = -1,
        .socket = -1,
    };
    result = fl_recorder_run(&options);
    if (result)
        fl_say("cannot record into %s: %s", folder.path, strerror(-result));
    int status = await_follower(&link, stop, folder.path);
    return result ? FL_EXIT_ERROR : status;
}

static void mention_idle_options(const struct fl_arguments *arguments)
{
    const struct fl_option *inside[] = { &fl_watchdog_option, &fl_native_history_option };
    for (size_t i = 0; i < FL_COUNT(inside); i++)
        if (fl_option_value(arguments, inside[i]).given)
            fl_say("--%s works inside a job, so it does nothing without '-- COMMAND'",
                   inside[i]->name);
}

int fl_watch_target(const struct fl_arguments *arguments, const struct fl_watch_request *request)
{
    bool launches = request->argv && request->argv[0];
    pid_t pid = (pid_t)fl_option_value(arguments, &fl_pid_option).number;
    if (launches && pid)
        return fl_bad_usage(arguments->command,
                            &(struct fl_error){ "give --pid or a command, not both" });
    fflush(NULL);
    int own[FL_FOLLOWER_MOST_KEPT];
    struct fl_watch_plan plan = { .request = request };
    const struct fl_follower_plan follower = { own, list_own_descriptors(own), fl_follow_watch,
                                               &plan, request->follower_decides };
    static char no_name[] = "", *no_command[] = { no_name, NULL };
    struct fl_launch launch;
    int status = fl_plan_launch(arguments, launches ? request->argv : no_command, &launch);
    if (status)
        return status;
    if (launches && fl_is_disabled())
        fl_exec_bare(request->argv);

    char temporary[PATH_MAX];
    const char *kept = fl_option_value(arguments, &fl_recording_option).text;
    launch.max_size =
        !kept && fl_name_temporary_recording(temporary) ? SIZE_IN_MEMORY : SIZE_ON_DISK;
    launch.output = kept ? kept : temporary;
    launch.membership.shared &= kept != NULL;
    launch.follower = &follower;
    launch.interval =
        fl_min(fl_max(request->interval, fl_interval_option.least), fl_interval_option.most);
    launch.alerts = request->alerts ? *request->alerts : usual_alerts();
    launch.stacks = request->stacks ? *request->stacks : launch.stacks;
    launch.outside |= request->outside;
    launch.merge_output = request->merge_output;
    plan.temporary = !kept;
    plan.target = (struct fl_target){
        .kind = launches ? FL_TARGET_COMMAND
                : pid    ? FL_TARGET_PROCESS
                         : FL_TARGET_HOST,
        .pid = pid,
        .rank = launch.membership.rank,
        .job_id = launch.membership.job_id,
    };
    int stop = launches ? 0 : fl_prepare_to_attach();
    static struct fl_stand_in stand_in;
    if (stop < 0 ||
        choose_device(fl_option_value(arguments, &fl_device_option), &plan.target, &stand_in))
        return FL_EXIT_ERROR;
    struct fl_launch_command launcher;
    char *own_words[] = { program_invocation_short_name, (char *)arguments->command->name, NULL };
    if (launches && fl_launch_command(request->argv, &launcher)) {
        launch.names.invocation = own_words;
        plan.may_miss_ranks = launcher.reach != FL_RANKS_BELOW;
    }
    if (launches)
        fl_start_launch(arguments, &launch);
    mention_idle_options(arguments);
    return watch_without_command(&launch, &plan, &stand_in, stop);
}
