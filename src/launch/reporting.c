#include "launch/reporting.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/units.h"
#include "launch/helper.h"

#define HELPER_EXIT_PATIENCE (500 * FL_MILLISECOND)
#define DYING_TOGETHER (2 * FL_SECOND)
#define MARK_PATIENCE FL_SECOND
#define SEAT_PATIENCE (5 * FL_SECOND) /* thousands of tasks may be leaving theirs */
#define REPORT_PATIENCE (30 * FL_SECOND)

static bool report_is_done(const struct fl_supervisor *supervisor)
{
    return !supervisor->reporter;
}

static bool job_outlived_recorder(const struct fl_supervisor *supervisor)
{
    int64_t died_at = supervisor->recorder.died_at;
    return died_at && supervisor->folder.stream[0] &&
           (supervisor->job.status == 0 || fl_now() - died_at > DYING_TOGETHER);
}

/* For work on a filesystem or a stderr that may hang. False if it was not finished. A stalled disk
 * can make the helper unkillable, and a launcher waits for whoever holds a task's stderr. */
static bool do_in_helper(struct fl_supervisor *supervisor, void (*work)(struct fl_supervisor *),
                         bool prints, int64_t patience)
{
    const int keep[] = { prints ? STDERR_FILENO : -1, supervisor->folder.fd };
    const struct fl_helper helper = { .name = "fl-report",
                                      .keep = keep,
                                      .keep_count = FL_COUNT(keep) };
    pid_t pid = fl_helper_fork(supervisor->helpers, &helper);
    if (pid == 0) {
        work(supervisor);
        fflush(stderr);
        _exit(0);
    }
    if (pid < 0)
        return false;
    supervisor->reporter = pid;
    if (fl_events_await(supervisor, report_is_done, patience))
        return true;
    kill(pid, SIGKILL);
    return false;
}

static void claim_verdict(struct fl_supervisor *supervisor)
{
    fl_speaker_claim(supervisor->speaker);
}

static void leave_seat(struct fl_supervisor *supervisor)
{
    fl_meeting_leave(&supervisor->folder);
}

static void report(struct fl_supervisor *supervisor)
{
    struct fl_speaker *speaker = supervisor->speaker;
    if (job_outlived_recorder(supervisor) && !supervisor->recorder.others_remain)
        fl_folder_note_outlived(&supervisor->folder);
    if (!supervisor->launch->report)
        return;
    if (speaker)
        fl_speaker_await_turn(speaker);
    if (!speaker || fl_speaker_speaks(speaker))
        supervisor->launch->report(&supervisor->folder, supervisor->job.status);
    if (speaker)
        fl_speaker_finish(speaker);
}

static void report_status_only(struct fl_supervisor *supervisor)
{
    int status = supervisor->job.status;
    if (WIFEXITED(status))
        fl_warn(supervisor->helpers, "the job exited with status %d", WEXITSTATUS(status));
    else
        fl_warn(supervisor->helpers, "the job was killed by %s",
                fl_signal_name(WTERMSIG(status)).text);
    fl_events_await(supervisor, fl_events_helpers_have_left, HELPER_EXIT_PATIENCE);
}

void fl_claim_verdict(struct fl_supervisor *supervisor)
{
    if (supervisor->speaker && supervisor->job.status && supervisor->launch->report)
        do_in_helper(supervisor, claim_verdict, false, MARK_PATIENCE);
}

void fl_give_verdict(struct fl_supervisor *supervisor, bool readable)
{
    fl_events_await(supervisor, fl_events_helpers_have_left, HELPER_EXIT_PATIENCE);
    struct fl_speaker *speaker = supervisor->speaker;
    if (speaker) {
        speaker->failed = supervisor->job.status != 0;
        speaker->shipped_every =
            supervisor->launch->spool.path ? supervisor->launch->spool.period : 0;
        speaker->told_to_end = supervisor->told_to_end;
        speaker->last_on_host = !supervisor->recorder.others_remain;
        readable &=
            do_in_helper(supervisor, leave_seat, false, readable ? SEAT_PATIENCE : MARK_PATIENCE);
    }
    bool wanted = speaker || supervisor->launch->report || job_outlived_recorder(supervisor);
    int64_t patience = speaker && speaker->failed ? FL_FAILURE_PATIENCE : REPORT_PATIENCE;
    if (!(wanted && readable && do_in_helper(supervisor, report, true, patience)) &&
        supervisor->launch->report && (!speaker || fl_speaker_speaks(speaker)))
        report_status_only(supervisor);
}
