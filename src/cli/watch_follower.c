#include "cli/watch_follower.h"

#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analysis/analysis.h"
#include "base/io.h"
#include "base/new_file.h"
#include "base/text.h"
#include "cli/common.h"
#include "cli/watch_ending.h"
#include "cli/watch_folder.h"
#include "launch/deadline.h"
#include "launch/follower_link.h"
#include "recording/following.h"
#include "symbols/late_names.h"

#define SHORTEST_PERIOD (20 * FL_MILLISECOND)
#define LONGEST_WINDOW (60 * FL_SECOND) /* so that catching up takes little memory */
#define HISTORY (6 * FL_SECOND)
#define LONGEST_REST (5 * FL_SECOND)
#define REMOTE_DELAY FL_SECOND
#define DURATION_POLL (100 * FL_MILLISECOND)

enum {
    REST_PER_COST = 50, /* of opening the recording, which many processes make dear */
};

struct following {
    const struct fl_follower *follower;
    const struct fl_folder *folder;
    struct fl_followed run;
    int socket;
    struct fl_reader *reader; /* the latest that could be opened */
    /* These are on the clock of our own stream, as other hosts' may move the run's origin. */
    int64_t given, limit;
    int64_t rests_until;
    bool ended;
    int wait_status;
};

/* False if there was none by then. */
static bool hear(struct following *following, int64_t deadline, struct fl_follower_news *news)
{
    if (!fl_poll_until(&(struct pollfd){ following->socket, POLLIN, 0 }, 1, deadline))
        return false;
    /* Our parent was killed, and we are about to be. The outputs must not look finished. */
    if (recv(following->socket, news, sizeof *news, 0) != sizeof *news)
        _exit(FL_EXIT_ERROR);
    following->ended = !news->pid;
    if (following->ended)
        following->wait_status = news->status;
    return true;
}

static const struct fl_stream_info *own_stream(const struct following *following)
{
    const struct fl_run_info *run = following->reader ? fl_reader_info(following->reader) : NULL;
    for (size_t i = 0; run && i < run->stream_count; i++)
        if (strcmp(run->streams[i].name, following->folder->stream) == 0)
            return &run->streams[i];
    return NULL;
}

static int64_t origin(const struct following *following)
{
    const struct fl_stream_info *own = own_stream(following);
    return own ? fl_or(own->origin, 0) : 0;
}

/* On the run's clock; or FL_UNKNOWN. */
static int64_t complete_until(const struct following *following, const struct fl_stream_info *own)
{
    const struct fl_run_info *run = fl_reader_info(following->reader);
    int64_t until = fl_reader_settled(following->reader, own);
    for (size_t i = 0; following->ended && i < run->stream_count; i++)
        until = fl_max(until, run->streams[i].last_time);
    if (until == FL_UNKNOWN || following->ended)
        return until;
    return until - fl_max(following->follower->lag, run->stream_count > 1 ? REMOTE_DELAY : 0);
}

static void look(struct following *following)
{
    struct fl_reader *reader;
    struct fl_error error;
    int64_t began = fl_read_clock(CLOCK_THREAD_CPUTIME_ID);
    if (fl_reader_follow(&following->run, following->reader,
                         origin(following) + following->given - HISTORY, &reader, &error))
        return;
    fl_reader_close(following->reader);
    following->reader = reader;
    int64_t cost = fl_read_clock(CLOCK_THREAD_CPUTIME_ID) - began;
    following->rests_until = fl_now() + fl_min(cost * REST_PER_COST, LONGEST_REST);
    const struct fl_stream_info *own = own_stream(following);
    int64_t complete = own ? complete_until(following, own) : FL_UNKNOWN, shift = origin(following);
    if (complete == FL_UNKNOWN)
        return;
    for (complete = fl_min(complete - shift, following->limit); following->given < complete;) {
        int64_t after = following->given < 0 ? -1 : following->given + shift;
        following->given = fl_min(complete, following->given + LONGEST_WINDOW);
        if (following->follower->advance)
            following->follower->advance(following->follower->context, reader, after,
                                         following->given + shift);
        fflush(stdout);
    }
}

/* Until the end, or the limit. */
static void follow(struct following *following, int64_t start)
{
    int64_t period = fl_max(following->follower->period, SHORTEST_PERIOD);
    int64_t last_call = following->limit == FL_NEVER ? FL_NEVER : start + following->limit;
    while (!following->ended && following->given < following->limit) {
        int64_t now = fl_now(), next = now + period - (now - start) % period;
        struct fl_follower_news news;
        hear(following,
             fl_min(following->follower->advance ? fl_max(next, following->rests_until) : FL_NEVER,
                    fl_max(last_call, now + DURATION_POLL)),
             &news);
        look(following);
    }
    fl_reader_close(following->reader);
    following->reader = NULL;
}

/* NULL after saying why. */
static struct fl_reader *open_whole(const struct following *following)
{
    struct fl_reader *reader;
    struct fl_error error;
    if (fl_reader_follow(&following->run, NULL, 0, &reader, &error))
        fl_say("%s", error.text);
    else
        fl_name_late(reader);
    return reader;
}

/* That of a process that we did not start, if the kernel told it. */
static int recorded_status(const struct fl_reader *reader)
{
    const struct fl_run_info *run = fl_reader_info(reader);
    for (size_t i = 0; i < run->track_count; i++)
        if (fl_track_is(run->tracks[i], "job"))
            return W_EXITCODE((int)fl_or(fl_attrs_number(run->tracks[i]->attrs, "exit_code"), 0),
                              (int)fl_or(fl_attrs_number(run->tracks[i]->attrs, "signal"), 0));
    return 0;
}

static void name_recording(const struct following *following, const char *reason)
{
    struct fl_buffer path = { 0 };
    fl_text_for_shell(&path, following->folder->path);
    fl_say("%s, so the recording is kept: floodline analyze %s", reason, fl_buffer_text(&path));
    fl_buffer_free(&path);
}

static void mention_unseen_ranks(struct fl_reader *reader)
{
    struct fl_analysis analysis;
    if (!fl_analyze(&analysis, reader) && analysis.unseen.summary)
        fl_say("%s", analysis.unseen.note);
    fl_analysis_free(&analysis);
}

/* A job that is killed cannot say why. Of many ranks, each would print the same. */
static void explain_ending(const struct fl_watch_plan *plan, struct fl_reader *reader,
                           int wait_status)
{
    if (WIFSIGNALED(wait_status) && fl_job_failed(reader, wait_status) &&
        plan->target.rank.world_size <= 1)
        fl_print_brief_verdict(reader);
    else if (plan->may_miss_ranks)
        mention_unseen_ranks(reader);
}

/* Says what the outputs lack. True if that is their end. */
static bool mention_losses(const struct following *following)
{
    const struct fl_stream_info *own = own_stream(following);
    bool cut = following->given < following->limit && (!own || own->state != FL_STREAM_FINISHED);
    uint64_t lost = own ? fl_reader_info(following->reader)->lost_events : 0;
    if (cut)
        fl_say("the recording was cut short, so the outputs end early, at %s",
               fl_duration(fl_max(following->given, 0)).text);
    else if (lost)
        fl_say("%" PRIu64 " events could not be recorded, so the outputs may have gaps", lost);
    return cut;
}

/* Until the command has ended, what is printed would break into its output. Returns the real
 * stdout; or -1 if it is still in place, as a terminal is. */
static int hold_stdout(void)
{
    int held = isatty(STDOUT_FILENO) ? -1 : memfd_create("floodline-summary", MFD_CLOEXEC);
    int real = held < 0 ? -1 : fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (real >= 0)
        dup2(held, STDOUT_FILENO);
    fl_close(&held);
    return real;
}

static void release_stdout(int real)
{
    char text[4096];
    ssize_t len;
    for (off_t at = 0; real >= 0 && (len = pread(STDOUT_FILENO, text, sizeof text, at)) > 0;
         at += len)
        fl_write_all(real, text, (size_t)len);
    fl_close(&real);
}

/* Returns finish's status, once the job has ended too. */
static int conclude(struct following *following, const struct fl_watch_plan *plan)
{
    struct fl_reader *reader = following->reader = open_whole(following);
    const struct fl_watch_end end = { reader, following->wait_status, mention_losses(following) };
    following->reader = NULL;
    int real_stdout = following->ended ? -1 : hold_stdout();
    int status = following->follower->finish(following->follower->context, &end);
    status = end.cut && status == FL_EXIT_OK ? FL_EXIT_ERROR : status;
    fflush(NULL);
    if (!following->ended) {
        fl_reader_close(reader);
        for (struct fl_follower_news news; !following->ended;)
            hear(following, FL_NEVER, &news);
        release_stdout(real_stdout);
        reader = end.reader ? open_whole(following) : NULL;
    }
    int ending = reader && plan->target.kind == FL_TARGET_PROCESS ? recorded_status(reader)
                                                                  : following->wait_status;
    bool failed = fl_job_failed(reader, ending);
    if (reader)
        explain_ending(plan, reader, ending);
    fl_reader_close(reader);
    if (!fl_is_folder(following->folder->path))
        return status;
    if (plan->temporary && (failed || status == FL_EXIT_ERROR))
        name_recording(following, failed ? "the job failed" : "an output is incomplete");
    else if (plan->temporary)
        fl_remove_tree(following->folder->path);
    return status;
}

int fl_follow_watch(const void *context, const struct fl_folder *folder, int socket)
{
    /* We live within the job's limit: give large blocks back at once, and keep to one heap. */
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    mallopt(M_ARENA_MAX, 1);
    const struct fl_watch_plan *plan = context;
    const struct fl_watch_request *request = plan->request;
    struct fl_target target = plan->target;
    /* Without a command, the recorder itself stops. */
    bool limited = target.kind == FL_TARGET_COMMAND && request->duration > 0;
    struct following following = {
        .follower = &request->follower,
        .folder = folder,
        .run = { folder->path, folder->run_id, folder->seat < 0 ? NULL : folder->stream },
        .socket = socket,
        .given = -1,
        .limit = limited ? request->duration : FL_NEVER,
        .wait_status = FL_NOT_ENDED,
    };
    int64_t start = fl_now();
    struct fl_follower_news news;
    while (!hear(&following, FL_NEVER, &news))
        continue;
    if (following.ended)
        return FL_EXIT_ERROR;
    if (plan->temporary)
        fl_hold_temporary_recording(folder->path);
    else if (folder->in_memory && !folder->joined)
        fl_say("%s is on tmpfs: it takes memory, and is lost with this machine", folder->path);
    target.pid = news.pid;
    if (request->follower.begin)
        request->follower.begin(request->follower.context, &target);
    fflush(stdout);
    follow(&following, start);
    return conclude(&following, plan);
}
