#include "analysis/facts.h"

#include <errno.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"

#define LONGEST_INTERVAL (FL_SECOND * 3600 * 24 * 30) /* so that its multiples fit */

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
    int result = fl_facts_read_rows(facts, riders, count);
    result = result ? result : fl_facts_read_notes(facts);
    fl_source_log_finish(&facts->sources, facts->run);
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

int64_t fl_page_size_of(const struct fl_node *node)
{
    int64_t size = node->host ? number(node->host, "page_size") : FL_UNKNOWN;
    return size > 0 && size <= FL_MIB ? size : 4 * FL_KIB;
}

bool fl_is_first_on_host(const struct fl_facts *facts, const struct fl_node *node)
{
    return node->name && facts->run->hosts[node->stream->host] == node->stream;
}
