#include "cli/tracking.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"
#include "cli/allocator_options.h"
#include "cli/common.h"
#include "cli/tracking_wandb.h"
#include "cli/watch_ending.h"
#include "formats/destination.h"
#include "formats/stormlog/track_file.h"
#include "formats/stormlog/tracker.h"

#define WINDOW (500 * FL_MILLISECOND)
#define ALERT_PAUSE (10 * FL_SECOND)

enum {
    ALERT_KINDS = 16
};

const struct fl_option fl_tracking_interval_option = {
    .name = "interval",
    .type = FL_OPTION_SECONDS,
    .placeholder = "SECONDS",
    .fallback = "0.1",
    .least = FL_ANY_NUMBER,
    .help = "Time between samples, from 1ms to 1h",
};

const struct fl_option fl_tracking_output_option = {
    .name = "output",
    .type = FL_OPTION_TEXT,
    .placeholder = "FILE",
    .help = "Write all the data to this file, as it comes",
};

const struct fl_option fl_tracking_format_option = {
    .name = "format",
    .type = FL_OPTION_CHOICE,
    .placeholder = "NAME",
    .choices = (const char *const[]){ "csv", "json", NULL },
    .fallback = "csv",
    .help = "That file's format, whatever its name: csv or json",
};

const struct fl_option fl_status_to_option = {
    .name = "status-to",
    .type = FL_OPTION_CHOICE,
    .placeholder = "STREAM",
    .choices = (const char *const[]){ "stdout", "stderr", NULL },
    .help = "Print all status lines, alerts and the summary on stdout or on stderr",
};

struct tracking {
    const struct fl_arguments *arguments;
    const struct fl_tracking_plan *plan;
    struct fl_target target;
    struct fl_tracker *tracker;
    struct fl_track_tally tally;
    struct fl_track_file file;
    int status_fd, summary_fd;
    struct fl_buffer text;
    int64_t interval, elapsed, next_status;
    struct said_alert {
        char kind[24];
        int64_t time;
    } said[ALERT_KINDS];
    bool failed;
};

/* A reader that has gone, as after `| head`, must not end the tracking. */
static void print(struct tracking *tracking, int fd)
{
    fl_write_all(fd, tracking->text.data, tracking->text.len);
    fl_buffer_clear(&tracking->text);
}

static void print_status(struct tracking *tracking, int64_t elapsed)
{
    const struct fl_tracking_plan *plan = tracking->plan;
    struct fl_tracking_figures figures = fl_track_tally_figures(&tracking->tally);
    plan->put_status(&tracking->text, &figures, elapsed);
    print(tracking, tracking->status_fd);
    tracking->next_status = (elapsed / plan->status_period + 1) * plan->status_period;
}

/* Thresholds give an event at each tick. Those that differ only in their figures are of a kind. */
static bool is_news(struct tracking *tracking, const char *text, int64_t time)
{
    struct said_alert alert = { .time = time }, *place = tracking->said;
    memcpy(alert.kind, text, (size_t)fl_min(strcspn(text, "0123456789"), sizeof alert.kind - 1));
    for (struct said_alert *said = tracking->said; said < tracking->said + ALERT_KINDS; said++) {
        if (strcmp(said->kind, alert.kind) == 0 && time - said->time < ALERT_PAUSE)
            return false;
        place = said->time < place->time ? said : place;
    }
    *place = alert;
    return true;
}

static void print_alert(struct tracking *tracking, const struct fl_stormlog_event *event)
{
    const char *text = event->context ? event->context : "";
    if (strcmp(event->type, "error") != 0 &&
        (!tracking->plan->warning || !is_news(tracking, text, event->time)))
        return;
    const struct fl_stormlog_numbers *numbers = &event->origin.numbers;
    fl_put_alert_line(&tracking->text, event->time, event->type, text,
                      numbers->world_size > 1 ? numbers->rank : FL_UNKNOWN);
    print(tracking, tracking->status_fd);
}

static void take(void *context, const struct fl_stormlog_event *event, const char *metadata)
{
    struct tracking *tracking = context;
    const struct fl_tracking_plan *plan = tracking->plan;
    const struct fl_tracking_figures *figures = &tracking->tally.figures;
    const struct fl_tallied_rank *rank = fl_track_tally_event(&tracking->tally, event, metadata);
    fl_track_file_add(&tracking->file, event, metadata, rank);
    fl_sink_append(plan->sink, event, metadata);
    if (figures->events == 1) {
        plan->put_opening(&tracking->text, tracking->arguments, figures->backend);
        print(tracking, tracking->status_fd);
    }
    if (figures->samples && !tracking->next_status)
        print_status(tracking, event->time - tracking->tally.start);
    if (fl_is_alert_event(event))
        print_alert(tracking, event);
    fl_oom_recorder_take(plan->oom, event, metadata);
}

static void note_failure(struct tracking *tracking, const char *reason)
{
    if (!tracking->failed)
        fl_say("some events are missing: %s", reason);
    tracking->failed = true;
}

static void begin(void *context, const struct fl_target *target)
{
    struct tracking *tracking = context;
    const struct fl_rank *rank = tracking->plan->rank ? tracking->plan->rank : &target->rank;
    tracking->target = *target;
    tracking->tracker = fl_tracker_new(&(struct fl_tracker_settings){
        .tracked = target->kind == FL_TARGET_GPU    ? FL_TRACKED_GPU
                   : target->kind == FL_TARGET_HOST ? FL_TRACKED_HOST
                                                    : FL_TRACKED_JOB,
        .pid = target->pid,
        .interval = tracking->interval,
        .device = target->device,
        .ordinal = target->ordinal,
        .rank = rank->rank,
        .local_rank = rank->local_rank,
        .world_size = rank->world_size,
        .job_id = target->job_id,
        .warning = tracking->plan->warning,
        .critical = tracking->plan->critical,
        .undivided = tracking->plan->snapshots,
        .take = take,
        .context = tracking,
    });
    if (!tracking->tracker)
        note_failure(tracking, "out of memory");
}

static void advance(void *context, struct fl_reader *reader, int64_t after, int64_t until)
{
    struct tracking *tracking = context;
    const struct fl_tracking_plan *plan = tracking->plan;
    if (!tracking->tracker)
        return;
    fl_oom_recorder_look(plan->oom, reader, after, until);
    int result = fl_tracker_advance(tracking->tracker, reader, after, until);
    if (result)
        note_failure(tracking, strerror(-result));
    fl_track_file_flush(&tracking->file);
    fl_sink_flush(plan->sink);
    tracking->elapsed = until;
    if (until >= fl_max(tracking->next_status, plan->status_period) &&
        (!plan->duration || until < plan->duration))
        print_status(tracking, until);
}

static bool has_living_root(const struct fl_run_info *run)
{
    for (size_t i = 0; i < run->track_count; i++)
        if (fl_attrs_number(run->tracks[i]->attrs, "root") > 0)
            return fl_attrs_number(run->tracks[i]->attrs, "end") == FL_UNKNOWN;
    return false;
}

static bool was_stopped(const struct tracking *tracking, struct fl_reader *reader, int wait_status)
{
    if (wait_status != FL_NOT_ENDED)
        return fl_job_was_interrupted(reader, wait_status);
    if (tracking->target.kind == FL_TARGET_COMMAND || !reader ||
        (tracking->target.kind == FL_TARGET_PROCESS && !has_living_root(fl_reader_info(reader))))
        return false;
    int64_t duration = tracking->plan->duration;
    return !duration || tracking->elapsed < duration;
}

static void print_summary(struct tracking *tracking, bool stopped)
{
    const struct fl_tracking_plan *plan = tracking->plan;
    struct fl_buffer *out = &tracking->text;
    struct fl_tracking_figures figures = fl_track_tally_figures(&tracking->tally);
    if (stopped)
        fl_buffer_printf(out, "\n%s stopped by user\n", plan->activity);
    const char *dump = fl_oom_recorder_latest(plan->oom);
    if (dump)
        fl_put_labelled(out, "\nOOM flight recorder dump saved to: ", dump);
    plan->put_summary(out, &figures);
    if (fl_option_value(tracking->arguments, &fl_watchdog_option).given)
        fl_buffer_printf(out, "Automatic cleanups: %" PRId64 "\n", figures.cleanups);
    if (tracking->file.path.len && !tracking->file.failure)
        fl_put_labelled(out, plan->snapshots ? "Data saved to: " : "Events saved to: ",
                        tracking->file.path.data);
    print(tracking, tracking->summary_fd);
    bool of_job =
        tracking->target.kind == FL_TARGET_COMMAND || tracking->target.kind == FL_TARGET_PROCESS;
    if (of_job && strcmp(figures.backend, "cpu") != 0 && figures.peak_used == 0)
        fl_say("the job held no memory on the GPU; --device -1 follows its memory on the host");
}

static int finish(void *context, const struct fl_watch_end *end)
{
    struct fl_reader *reader = end->reader;
    struct tracking *tracking = context;
    const struct fl_tracking_plan *plan = tracking->plan;
    if (!tracking->tracker)
        return FL_EXIT_ERROR;
    fl_tracker_finish(tracking->tracker, reader);
    tracking->failed |= fl_track_file_close(&tracking->file) != 0;
    fl_sink_close(plan->sink);
    tracking->failed |= fl_oom_recorder_finish(plan->oom, reader) != 0;
    print_summary(tracking, !end->cut && was_stopped(tracking, reader, end->wait_status));
    const struct fl_tracked_run run = {
        .origin = fl_tracker_origin(tracking->tracker),
        .tally = &tracking->tally,
        .device = tracking->target.device,
        .output =
            tracking->file.path.len && !tracking->file.is_stream ? tracking->file.path.data : NULL,
        .sink = plan->sink,
        .dump = fl_oom_recorder_latest(plan->oom),
    };
    if (fl_send_tracked_run(tracking->arguments, reader, &run))
        fl_buffer_puts(&tracking->text, "W&B export completed.\n");
    print(tracking, tracking->summary_fd);
    return tracking->failed ? FL_EXIT_ERROR : FL_EXIT_OK;
}

/* Only the summary joins a job's output, and nothing joins the data. */
static void choose_streams(struct tracking *tracking, const char *output)
{
    struct fl_value chosen = fl_option_value(tracking->arguments, &fl_status_to_option);
    bool on_stderr = chosen.given ? chosen.number : output && fl_export_is_stdout(output);
    tracking->summary_fd = on_stderr ? STDERR_FILENO : STDOUT_FILENO;
    tracking->status_fd =
        !chosen.given && tracking->arguments->operand_count ? STDERR_FILENO : tracking->summary_fd;
}

int fl_track_target(const struct fl_arguments *arguments, const struct fl_tracking_plan *plan)
{
    static struct tracking tracking;
    const char *output = fl_option_value(arguments, &fl_tracking_output_option).text;
    struct fl_value interval = fl_option_value(arguments, &fl_tracking_interval_option);
    if (interval.real <= 0) {
        fl_say("--interval must be above 0, not '%s'", interval.text);
        return FL_EXIT_ERROR;
    }
    tracking = (struct tracking){
        .arguments = arguments,
        .plan = plan,
        .interval =
            fl_min(fl_max(interval.number, fl_interval_option.least), fl_interval_option.most),
        .file = { .snapshots = plan->snapshots,
                  .json = fl_option_value(arguments, &fl_tracking_format_option).number },
    };
    if (tracking.interval != interval.number)
        fl_say("--interval goes from 1ms to 1h, so it is %s", fl_duration(tracking.interval).text);
    choose_streams(&tracking, output);
    struct fl_error error;
    if (output && fl_track_file_prepare(&tracking.file, output, &error)) {
        fl_say("%s", error.text);
        return FL_EXIT_ERROR;
    }
    fl_track_tally_begin(&tracking.tally);
    const struct fl_alert_settings alerts = { .warning.percent = plan->warning,
                                              .critical.percent = plan->critical,
                                              .silent = true };
    int status =
        fl_watch_target(arguments, &(struct fl_watch_request){
                                       .argv = arguments->operands,
                                       .interval = tracking.interval,
                                       .duration = plan->duration,
                                       .alerts = plan->warning ? &alerts : NULL,
                                       .follower = { fl_min(WINDOW, fl_sink_window(plan->sink)),
                                                     &tracking, begin, advance, finish },
                                   });
    fl_track_tally_free(&tracking.tally);
    fl_track_file_free(&tracking.file);
    return status;
}
