/* The facts that come from marks and output: kills, signals and the last lines. */
#include <string.h>

#include "analysis/facts.h"
#include "base/array.h"
#include "base/clock.h"

enum {
    MAX_EVENTS = 8192,  /* shared evenly among the streams */
    FEWEST_EVENTS = 32, /* that a stream may have */
};

/* Thousands of tasks' signals would crowd out the kill that led to them. */
static bool repeats_for_another_task(const struct fl_facts *facts, const struct fl_event *event)
{
    const struct fl_event *last =
        facts->event_count ? &facts->events[facts->event_count - 1] : NULL;
    return last && last->kind == event->kind && last->track == event->track &&
           last->signal == event->signal && event->time - FL_SECOND < last->time &&
           fl_attrs_number(event->track->attrs, "tasks") > 1;
}

/* A stream at its share loses its older signals, or failing that its older half. */
static void make_room_for_event(struct fl_facts *facts, size_t stream)
{
    size_t share = (size_t)fl_max(MAX_EVENTS / (int64_t)facts->node_count, FEWEST_EVENTS);
    if (facts->event_count < share)
        return;
    struct fl_event *own = facts->events + facts->event_count - share;
    if (own->track->stream != stream)
        return;
    size_t kills = 0, kept = 0;
    for (size_t i = 0; i < share / 2; i++)
        kills += own[i].kind != FL_EVENT_SIGNAL;
    for (size_t i = 0; i < share; i++)
        if (i >= share / 2 || (kills <= share / 4 && own[i].kind != FL_EVENT_SIGNAL))
            own[kept++] = own[i];
    facts->event_count -= share - kept;
}

static void take_mark(void *context, const struct fl_mark *mark)
{
    struct fl_facts *facts = context;
    struct fl_event event = { .track = mark->track, .time = mark->time };
    fl_alert_log_take(&facts->alerts, mark);
    fl_source_log_take(&facts->sources, mark);
    fl_gpus_take_mark(&facts->gpus, mark);
    if (strcmp(mark->name, "oom_counter") == 0) {
        event.kind = FL_EVENT_KILL_COUNTED;
        event.since = fl_or(fl_attrs_number(mark->attrs, "since"), mark->time);
        event.kills = fl_or(fl_attrs_number(mark->attrs, "kills"), 1);
    } else if (strcmp(mark->name, "oom_log") == 0) {
        event.kind = FL_EVENT_KILL_LOGGED;
        event.pid = fl_attrs_number(mark->attrs, "pid");
        event.bytes = fl_attrs_number(mark->attrs, "anon");
    } else if (strcmp(mark->name, "signal") == 0 && fl_attrs_number(mark->attrs, "from_job") != 1) {
        event.kind = FL_EVENT_SIGNAL;
        event.signal = fl_attrs_number(mark->attrs, "signal");
        event.sender = fl_attrs_number(mark->attrs, "sender");
        if (repeats_for_another_task(facts, &event))
            return;
    } else {
        return;
    }
    make_room_for_event(facts, mark->track->stream);
    if (FL_RESERVE(facts->events, facts->event_capacity, facts->event_count + 1))
        facts->events[facts->event_count++] = event;
}

void fl_facts_keep_line(struct fl_facts *facts, const struct fl_line *line)
{
    struct fl_output_line *lines = facts->lines;
    size_t at = facts->line_count;
    /* The lines of one stream stay in the order in which they came. */
    while (at && lines[at - 1].time > line->time && lines[at - 1].node != line->track->stream)
        at--;
    struct fl_output_line kept;
    if (facts->line_count < FL_LAST_LINES) {
        kept = lines[facts->line_count];
        memmove(lines + at + 1, lines + at, (facts->line_count++ - at) * sizeof kept);
    } else if (at) {
        kept = lines[0];
        memmove(lines, lines + 1, --at * sizeof kept);
    } else {
        return;
    }
    kept.time = line->time;
    kept.node = line->track->stream;
    kept.stream = fl_attrs_text(line->track->attrs, "name", "output");
    fl_buffer_clear(&kept.text);
    fl_buffer_puts(&kept.text, line->text);
    lines[at] = kept;
}

static void take_line(void *context, const struct fl_line *line)
{
    fl_facts_keep_line(context, line);
}

bool fl_facts_last_said(const struct fl_facts *facts, const char *text)
{
    for (size_t i = 0; i < facts->line_count; i++)
        if (strstr(fl_buffer_text(&facts->lines[i].text), text))
            return true;
    return false;
}

int fl_facts_read_notes(struct fl_facts *facts)
{
    struct fl_visitor notes = {
        .mark = take_mark, .line = take_line, .context = facts, .last_lines = FL_LAST_LINES
    };
    return fl_reader_scan(facts->reader, &notes);
}
