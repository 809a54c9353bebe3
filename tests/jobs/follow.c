/* A follower that lists what it is given, in `follow.PID`, and the whole run after it. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/common.h"
#include "cli/identity_options.h"
#include "cli/watch.h"

static const struct fl_option duration = { .name = "duration", .type = FL_OPTION_SECONDS };
static const struct fl_option status = { .name = "status", .type = FL_OPTION_INTEGER };
static const struct fl_option gate = { .name = "gate", .type = FL_OPTION_TEXT };
static const struct fl_option decide = { .name = "decide" };

static const struct fl_command command = {
    .name = "follow",
    .options = { &fl_pid_option, &fl_recording_option, &fl_device_option, &fl_interval_option,
                 &duration, &status, &gate, &decide, FL_IDENTITY_OPTIONS },
    .most_operands = SIZE_MAX,
    .takes_command_line = true,
};

static struct fl_arguments arguments;
static FILE *out;

static void list(const struct fl_time_range *range, int64_t time, const char *kind,
                 const struct fl_track *track, const char *text)
{
    if (time > range->from && time <= range->to)
        fprintf(out, "%s %" PRId64 " %" PRIu32 " %s\n", kind, time, track->id, text);
}

static void list_rows(void *range, const struct fl_rows *rows)
{
    for (size_t i = 0; i < rows->count; i++)
        list(range, rows->times[i], "row", rows->track, rows->layout->name);
}

static void list_mark(void *range, const struct fl_mark *mark)
{
    list(range, mark->time, "mark", mark->track, mark->name);
}

static void list_line(void *range, const struct fl_line *line)
{
    list(range, line->time, "line", line->track, line->text);
}

static void list_sample(void *range, const struct fl_track *process, const struct fl_sample *sample,
                        const struct fl_stack *stack)
{
    list(range, sample->time, "sample", process, stack ? "stack" : "none");
}

static void list_between(struct fl_reader *reader, struct fl_time_range range)
{
    fl_reader_scan(reader, &(struct fl_visitor){ .rows = list_rows,
                                                 .mark = list_mark,
                                                 .line = list_line,
                                                 .sample = list_sample,
                                                 .context = &range,
                                                 .range = &range });
    fflush(out);
}

static void begin(void *context, const struct fl_target *target)
{
    fprintf(context, "begin %d %d %" PRId64 " %" PRId64 " %d\n", target->kind, target->pid,
            target->device, target->rank.rank, getpid());
    fflush(context);
    const char *path = fl_option_value(&arguments, &gate).text;
    while (path && access(path, F_OK))
        fl_sleep(10 * FL_MILLISECOND);
}

static void advance(void *context, struct fl_reader *reader, int64_t after, int64_t until)
{
    fprintf(context, "window %" PRId64 " %" PRId64 " %" PRId64 "\n", after, until,
            fl_read_clock(CLOCK_REALTIME) - fl_reader_info(reader)->wall_origin);
    list_between(reader, (struct fl_time_range){ after, until });
}

static int finish(void *context, const struct fl_watch_end *end)
{
    fprintf(context, "finish %d\n", end->wait_status);
    if (end->reader)
        list_between(end->reader, (struct fl_time_range){ -1, INT64_MAX });
    puts("finished");
    return (int)fl_option_value(&arguments, &status).number;
}

int main(int argc, char **argv)
{
    struct fl_error error;
    char name[32];
    const char *program = getenv("FLOODLINE");
    if (program && argc > 1 && argv[1][0] != '-') /* the recorder's servants */
        return execv(program, argv);
    if (fl_parse_arguments(&command, argv + 1, &arguments, &error))
        return fl_bad_usage(&command, &error);
    snprintf(name, sizeof name, "follow.%d", getpid());
    out = fopen(name, "we");
    return fl_watch_target(&arguments,
                           &(struct fl_watch_request){
                               .argv = arguments.operands,
                               .interval = fl_option_value(&arguments, &fl_interval_option).number,
                               .duration = fl_option_value(&arguments, &duration).number,
                               .follower_decides = fl_option_value(&arguments, &decide).number,
                               .follower = { 50 * FL_MILLISECOND, out, begin, advance, finish },
                           });
}
