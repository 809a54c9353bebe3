#include "analysis/alert_log.h"

#include <stdlib.h>
#include <string.h>

static void release(struct fl_alert *alert)
{
    free(alert->kind);
    free(alert->text);
}

void fl_alert_log_take(struct fl_alert_log *log, const struct fl_mark *mark)
{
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
}
