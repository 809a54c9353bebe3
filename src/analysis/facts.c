#include "analysis/facts.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/fineness.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/whole.h"

#define LONGEST_INTERVAL (FL_SECOND * 3600 * 24 * 30) /* so that its multiples fit */

enum {
    MAX_EVENTS = 8192,  /* shared evenly among the streams */
    FEWEST_EVENTS = 32, /* that a stream may have */
};

static int64_t number(const struct fl_track *track, const char *key)
{
    return fl_attrs_number(track->attrs, key);
}

static const struct fl_trend no_trend = { FL_UNKNOWN, FL_UNKNOWN, 0 };

static void add_process(struct fl_facts *facts, const struct fl_track *track)
{
    struct fl_node *node = &facts->nodes[track->stream];
    struct fl_process_facts *process = &facts->processes[facts->process_count];
    node->first_process = facts->process_count - node->process_count++;
    facts->slots[track->index] = facts->process_count++;
    *process = (struct fl_process_facts){
        .track = track,
        .cgroup = fl_reader_track(facts->reader, track, number(track, "cgroup")),
        .node = node,
        .command = fl_attrs_text(track->attrs, "command", ""),
        .forked = number(track, "forked") == 1,
        .probed = number(track, "probed") == 1,
        .pid = number(track, "pid"),
        .ppid = number(track, "ppid"),
        .rank = number(track, "rank"),
        .restart = fl_max(number(track, "restart"), 0),
        .exit_code = number(track, "exit_code"),
        .signal = number(track, "signal"),
        .start = fl_or(number(track, "start"), 0),
        .end = number(track, "end"),
        .dying = number(track, "dying"),
        .peak_rss = number(track, "peak_rss"),
        .cpu = number(track, "cpu"),
        .peak_own = FL_UNKNOWN,
        .last_own = FL_UNKNOWN,
        .last_rss = FL_UNKNOWN,
        .pss = FL_UNKNOWN,
        .pss_time = FL_UNKNOWN,
    };
    if (number(track, "root") == 1)
        node->root = process;
}

static void add_track(struct fl_facts *facts, const struct fl_track *track)
{
    struct fl_node *node = &facts->nodes[track->stream];
    if (fl_track_is(track, "process")) {
        add_process(facts, track);
    } else if (fl_track_is(track, "cgroup")) {
        facts->slots[track->index] = facts->cgroup_count;
        node->first_cgroup = facts->cgroup_count - node->cgroup_count++;
        facts->cgroups[facts->cgroup_count++] =
            (struct fl_cgroup_facts){ track, FL_UNKNOWN, no_trend, 0 };
    } else if (fl_track_is(track, "host")) {
        node->host = track;
        node->name = fl_attrs_text(track->attrs, "name", NULL);
    } else if (fl_track_is(track, "job")) {
        node->job = track;
        node->imported_from = fl_attrs_text(track->attrs, "imported_from", NULL);
        node->jobless = fl_attrs_text(track->attrs, "watched", NULL);
        node->limit = number(track, "limit") > 0 ? number(track, "limit") : FL_UNKNOWN;
        node->interval =
            fl_min(fl_max(number(track, "interval"), FL_MILLISECOND), LONGEST_INTERVAL);
    }
}

const int64_t *fl_rows_anon(const struct fl_node *node, const struct fl_rows *rows)
{
    bool lacking = node->imported_from && fl_rows_highest(rows, "anon", FL_UNKNOWN) == FL_UNKNOWN;
    return fl_rows_column(rows, lacking ? "rss" : "anon");
}

static void follow(struct fl_trend *trend, const struct fl_rows *rows, const char *name)
{
    const int64_t *values = fl_rows_column(rows, name);
    for (size_t i = rows->count > 3 ? rows->count - 3 : 0; values && i < rows->count; i++) {
        if (values[i] < 0)
            continue;
        if (trend->value >= 0 && rows->times[i] > trend->time)
            trend->bytes_per_s = fl_whole((double)(values[i] - trend->value) /
                                          fl_seconds(rows->times[i] - trend->time));
        trend->time = rows->times[i];
        trend->value = values[i];
    }
}

static void take_job_memory(struct fl_facts *facts, const struct fl_rows *rows)
{
    struct fl_node *node = &facts->nodes[rows->track->stream];
    const int64_t *peaks = fl_rows_column(rows, "peak"), *highs = fl_rows_column(rows, "high");
    for (size_t i = 0; peaks && highs && i < rows->count; i++) {
        /* Thinning may put a spike in another row than the one in which the peak rose. */
        int64_t peak = fl_max(peaks[i], highs[i]);
        /* The recorder's 0 is from before its first reading; another tool's is in its file. */
        bool read = peak > 0 || (peak == 0 && node->imported_from);
        if (read && peak > node->peak) {
            node->peak = peak;
            node->peak_time = FL_UNKNOWN;
        }
        if (read && highs[i] == node->peak)
            node->peak_time = fl_or(node->peak_time, rows->times[i]);
    }
    fl_hosts_take_job_rows(&facts->hosts, rows);
}

static void take_job_rows(struct fl_node *node, const struct fl_rows *rows)
{
    const int64_t *cpu = fl_rows_column(rows, "cpu");
    if (cpu && node->cpu == FL_UNKNOWN &&
        strcmp(fl_attrs_text(rows->track->attrs, "mode", ""), "attach") == 0)
        node->earlier_cpu = fl_or(cpu[0], 0);
    node->cpu = fl_rows_highest(rows, "cpu", node->cpu);
    node->peak_shmem = fl_rows_highest(rows, "shmem", node->peak_shmem);
    follow(&node->memory, rows, "memory");
}

static void take_host_rows(struct fl_node *node, const struct fl_rows *rows)
{
    const int64_t *available = fl_rows_column(rows, "available");
    const int64_t *shm = fl_rows_column(rows, "shm_used");
    if (node->host_total == FL_UNKNOWN) {
        node->host_least_available = INT64_MAX;
        node->shm_first = shm ? fl_max(shm[0], 0) : 0;
    }
    for (size_t i = 0; available && i < rows->count; i++)
        if (available[i] >= 0)
            node->host_least_available = fl_min(node->host_least_available, available[i]);
    node->host_total = fl_rows_latest(rows, "total");
    node->host_available = fl_rows_latest(rows, "available");
    node->shm_size = fl_max(fl_rows_latest(rows, "shm_size"), 0);
    node->shm_peak = fl_rows_highest(rows, "shm_used", node->shm_peak);
}

static void take_process_rows(struct fl_process_facts *process, const struct fl_rows *rows)
{
    if (strcmp(rows->layout->name, "pss") == 0) {
        process->pss = fl_rows_latest(rows, "pss");
        process->pss_time = rows->times[rows->count - 1];
    } else if (strcmp(rows->layout->name, "process") == 0) {
        process->peak_rss =
            fl_rows_highest(rows, "rss", fl_rows_highest(rows, "hwm", process->peak_rss));
        process->peak_own = fl_rows_highest(rows, "own", process->peak_own);
        process->peak_shmem = fl_rows_highest(rows, "shmem", process->peak_shmem);
        process->peak_descriptors = fl_rows_highest(rows, "descriptors", process->peak_descriptors);
        process->peak_mappings = fl_rows_highest(rows, "mappings", process->peak_mappings);
        process->major_faults = fl_rows_highest(rows, "major_faults", process->major_faults);
        process->written_to_memory = fl_max(
            fl_rows_highest(rows, "written", 0) - fl_rows_highest(rows, "disk_written", 0), 0);
        process->last_own = fl_rows_latest(rows, "own");
        process->last_rss = fl_rows_latest(rows, "rss");
        int64_t user = fl_rows_latest(rows, "cpu_user");
        if (user != FL_UNKNOWN)
            process->cpu =
                fl_max(process->cpu, user + fl_or(fl_rows_latest(rows, "cpu_system"), 0));
    }
}

static void take_own_rows(struct fl_facts *facts, const struct fl_rows *rows)
{
    const struct fl_track *track = rows->track;
    struct fl_node *node = &facts->nodes[track->stream];
    if (!rows->count)
        return;
    fl_gpus_take_rows(&facts->gpus, rows);
    if (fl_track_is(track, "process")) {
        take_process_rows(&facts->processes[facts->slots[track->index]], rows);
    } else if (strcmp(track->kind, rows->layout->name) != 0) {
        return;
    } else if (fl_track_is(track, "job")) {
        take_job_rows(node, rows);
    } else if (fl_track_is(track, "cgroup")) {
        struct fl_cgroup_facts *cgroup = &facts->cgroups[facts->slots[track->index]];
        cgroup->limit = fl_rows_latest(rows, "limit");
        cgroup->peak_usage = fl_rows_highest(rows, "usage", cgroup->peak_usage);
        follow(&cgroup->held, rows, "held");
    } else if (fl_track_is(track, "host")) {
        take_host_rows(node, rows);
    }
}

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

struct reading {
    struct fl_facts *facts;
    const struct fl_rider *riders;
    size_t count;
    int64_t job_seen_until; /* in an overview */
};

static bool is_of_job(const struct fl_rows *rows)
{
    return strcmp(rows->layout->name, "job") == 0 && fl_track_is(rows->track, "job");
}

static void pass_on(const struct reading *reading, const struct fl_rows *rows)
{
    if (rows->count && is_of_job(rows))
        take_job_memory(reading->facts, rows);
    for (size_t i = 0; i < reading->count; i++)
        reading->riders[i].rows(reading->riders[i].context, rows);
}

static void take_overview(void *context, const struct fl_rows *rows)
{
    struct reading *reading = context;
    fl_gpus_take_means(&reading->facts->gpus, rows);
    if (!is_of_job(rows))
        return;
    reading->job_seen_until = rows->times[rows->count - 1];
    pass_on(reading, rows);
}

static void take_rows(void *context, const struct fl_rows *rows)
{
    const struct reading *reading = context;
    take_own_rows(reading->facts, rows);
    if (!rows->count || rows->times[rows->count - 1] > reading->job_seen_until || !is_of_job(rows))
        pass_on(reading, rows);
}

static int read_rows(void *context, size_t stream)
{
    struct reading reading = *(struct reading *)context;
    struct fl_facts *facts = reading.facts;
    struct fl_visitor visitor = { .rows = take_rows,
                                  .overview = take_overview,
                                  .context = &reading,
                                  .fineness = fl_fineness_of_lives(facts) };
    int result = fl_reader_scan_stream(facts->reader, stream, &visitor);
    fl_hosts_end_stream(&facts->hosts, stream);
    return result;
}

int fl_facts_begin(struct fl_facts *facts, struct fl_reader *reader)
{
    const struct fl_run_info *run = fl_reader_info(reader);
    *facts = (struct fl_facts){
        .reader = reader,
        .run = run,
        .nodes = calloc(run->stream_count + 1, sizeof *facts->nodes),
        .node_count = run->stream_count,
        .processes = calloc(run->track_count + 1, sizeof *facts->processes),
        .cgroups = calloc(run->track_count + 1, sizeof *facts->cgroups),
        .slots = calloc(run->track_count + 1, sizeof *facts->slots),
    };
    if (!facts->nodes || !facts->processes || !facts->cgroups || !facts->slots)
        return -ENOMEM;
    for (size_t i = 0; i < run->stream_count; i++)
        facts->nodes[i] = (struct fl_node){
            .stream = &run->streams[i],
            .peak = FL_UNKNOWN,
            .peak_time = FL_UNKNOWN,
            .limit = FL_UNKNOWN,
            .cpu = FL_UNKNOWN,
            .host_total = FL_UNKNOWN,
            .host_available = FL_UNKNOWN,
            .memory = no_trend,
        };
    for (size_t i = 0; i < run->track_count; i++)
        add_track(facts, run->tracks[i]);
    int result = fl_gpus_join(&facts->gpus, facts);
    return result ? result : fl_hosts_begin(&facts->hosts, facts);
}

int fl_facts_read(struct fl_facts *facts, const struct fl_rider *riders, size_t count)
{
    const struct fl_run_info *run = facts->run;
    struct fl_visitor notes = {
        .mark = take_mark, .line = take_line, .context = facts, .last_lines = FL_LAST_LINES
    };
    int result = fl_reader_each_stream(facts->reader, read_rows,
                                       &(struct reading){ facts, riders, count, INT64_MIN });
    result = result ? result : fl_reader_scan(facts->reader, &notes);
    fl_source_log_finish(&facts->sources, run);
    fl_gpus_judge_use(&facts->gpus);
    result = result ? result : fl_join_streams(facts);
    result = result ? result : fl_hosts_finish(&facts->hosts);
    return result ? result : fl_ranks_gather(&facts->ranks, facts);
}

int fl_facts_gather(struct fl_facts *facts, struct fl_reader *reader)
{
    int result = fl_facts_begin(facts, reader);
    return result ? result : fl_facts_read(facts, NULL, 0);
}

void fl_facts_free(struct fl_facts *facts)
{
    for (size_t i = 0; i < FL_LAST_LINES; i++)
        fl_buffer_free(&facts->lines[i].text);
    fl_alert_log_free(&facts->alerts);
    fl_gpus_free(&facts->gpus);
    fl_ranks_free(&facts->ranks);
    fl_hosts_free(&facts->hosts);
    free(facts->sources.items);
    free(facts->nodes);
    free(facts->processes);
    free(facts->cgroups);
    free(facts->events);
    free(facts->slots);
}

const struct fl_process_facts *fl_facts_process(const struct fl_facts *facts,
                                                const struct fl_track *track)
{
    if (!fl_track_is(track, "process"))
        track = fl_reader_track(facts->reader, track, track->parent);
    return fl_track_is(track, "process") ? &facts->processes[facts->slots[track->index]] : NULL;
}

const struct fl_cgroup_facts *fl_facts_cgroup(const struct fl_facts *facts,
                                              const struct fl_track *track)
{
    return fl_track_is(track, "cgroup") ? &facts->cgroups[facts->slots[track->index]] : NULL;
}

const struct fl_cgroup_facts *fl_facts_parent_cgroup(const struct fl_facts *facts,
                                                     const struct fl_cgroup_facts *cgroup)
{
    const struct fl_track *track = cgroup->track;
    if (track->parent >= track->id) /* only a forged file has cycles */
        return NULL;
    return fl_facts_cgroup(facts, fl_reader_track(facts->reader, track, track->parent));
}

bool fl_facts_last_said(const struct fl_facts *facts, const char *text)
{
    for (size_t i = 0; i < facts->line_count; i++)
        if (strstr(fl_buffer_text(&facts->lines[i].text), text))
            return true;
    return false;
}

int64_t fl_page_size_of(const struct fl_node *node)
{
    int64_t size = node->host ? number(node->host, "page_size") : FL_UNKNOWN;
    return size > 0 && size <= FL_MIB ? size : 4 * FL_KIB;
}

bool fl_is_first_on_host(const struct fl_facts *facts, const struct fl_node *node)
{
    return node->name && facts->run->hosts[node->stream->host] == node->stream;
}
