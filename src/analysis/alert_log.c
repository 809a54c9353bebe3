#include "analysis/alert_log.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

/* No real time is later, and sums of such times do not overflow. */
#define LATEST (INT64_MAX / 8)

static void release(struct fl_alert *alert)
{
    free(alert->kind);
    free(alert->text);
}

static bool is_time(int64_t time)
{
    return time >= 0 && time <= LATEST;
}

static void drop_silence(struct fl_alert_log *log, size_t at)
{
    memmove(log->silences + at, log->silences + at + 1,
            (--log->silence_count - at) * sizeof *log->silences);
}

static void take_silence(struct fl_alert_log *log, const struct fl_mark *mark)
{
    int64_t grade = fl_attrs_number(mark->attrs, "grade");
    int64_t since = fl_attrs_number(mark->attrs, "since"),
            dump = fl_attrs_number(mark->attrs, "dump");
    int64_t step = fl_attrs_number(mark->attrs, "step"),
            still = fl_attrs_number(mark->attrs, "still");
    struct fl_silence_facts *last =
        log->silence_count ? &log->silences[log->silence_count - 1] : NULL;
    bool open = last && last->job == mark->track && last->until == FL_UNKNOWN;
    if (open)
        last->until = mark->time;
    if (grade <= FL_STALL_NONE || grade >= FL_STALL_GRADES || !is_time(since) || !is_time(dump))
        return;
    if (open && last->since == since)
        log->silence_count--;
    else if (last && log->silence_count >= FL_KEPT_SILENCES &&
             last[1 - FL_KEPT_SILENCES].job == mark->track)
        drop_silence(log, log->silence_count - FL_KEPT_SILENCES);
    if (!FL_RESERVE(log->silences, log->silence_capacity, log->silence_count + 1))
        return;
    log->silences[log->silence_count++] = (struct fl_silence_facts){
        mark->track,
        (enum fl_stall_grade)grade,
        since,
        dump,
        FL_UNKNOWN,
        is_time(step) ? step : FL_UNKNOWN,
        is_time(still) ? still : FL_UNKNOWN,
    };
}

void fl_alert_log_take(struct fl_alert_log *log, const struct fl_mark *mark)
{
    if (strcmp(mark->name, "silence") == 0 && is_time(mark->time))
        take_silence(log, mark);
    if (strcmp(mark->name, "alert") != 0)
        return;
    struct fl_alert alert = {
        .job = mark->track,
        .kind = strdup(fl_attrs_text(mark->attrs, "kind", "")),
        .text = strdup(fl_attrs_text(mark->attrs, "text", "")),
        .time = mark->time,
        .pid = fl_attrs_number(mark->attrs, "pid"),
        .bytes = fl_attrs_number(mark->attrs, "bytes"),
        .limit = fl_attrs_number(mark->attrs, "limit"),
        .bytes_per_s = fl_attrs_number(mark->attrs, "bytes_per_s"),
        .time_left = fl_attrs_number(mark->attrs, "time_left"),
        .since = fl_attrs_number(mark->attrs, "since"),
    };
    if (!alert.kind || !alert.text) {
        release(&alert);
        return;
    }
    if (log->count == FL_KEPT_ALERTS) {
        struct fl_alert *middle = &log->items[FL_KEPT_ALERTS / 2];
        release(middle);
        memmove(middle, middle + 1, (--log->count - FL_KEPT_ALERTS / 2) * sizeof *middle);
    }
    log->items[log->count++] = alert;
}

void fl_alert_log_free(struct fl_alert_log *log)
{
    while (log->count)
        release(&log->items[--log->count]);
    free(log->silences);
}
