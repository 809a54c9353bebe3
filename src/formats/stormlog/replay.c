#include "formats/stormlog/replay.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"

enum {
    LOOKAHEAD = 8,
    DUPLICATE_REACH = 64, /* events of one process and one instant */
};
/* A tracker that is starting takes its first event sooner than this. */
#define START_DELAY (FL_SECOND / 4)

const struct fl_json_value *fl_replay_metadata(struct fl_replay *replay,
                                               const struct fl_entry *entry, const char *key)
{
    const char *own = fl_entry_texts(replay->log, entry).metadata;
    const struct fl_json_value *found =
        own && strstr(own, key)
            ? fl_json_member(fl_json_parse(&replay->parser, own, strlen(own)), key)
            : NULL;
    if (found || entry->difference == FL_WHOLE)
        return found;
    return fl_json_member(replay->log->trackers[entry->tracker].usual, key);
}

static bool is_same_event(const struct fl_stormlog_log *log, const struct fl_entry *a,
                          const struct fl_entry *b)
{
    const struct fl_tracker *x = &log->trackers[a->tracker], *y = &log->trackers[b->tracker];
    struct fl_entry_texts p = fl_entry_texts(log, a), q = fl_entry_texts(log, b);
    return x->session == y->session && x->origin.numbers.device == y->origin.numbers.device &&
           a->counters[FL_TELEMETRY_ALLOCATED] == b->counters[FL_TELEMETRY_ALLOCATED] &&
           strcmp(p.type, q.type) == 0 &&
           strcmp(p.context ? p.context : "", q.context ? q.context : "") == 0;
}

/* An export, a sink and a bundle may each hold one event. A versioned copy says the most. */
static bool is_duplicate(const struct fl_stormlog_log *log, const uint32_t *order, size_t count,
                         size_t at)
{
    const struct fl_entry *entry = &log->entries[order[at]];
    bool versioned = log->trackers[entry->tracker].origin.numbers.version;
    for (int step = -1; step <= 1; step += 2) {
        for (size_t far = 1; far <= DUPLICATE_REACH; far++) {
            size_t other_at = step < 0 ? at - far : at + far;
            if (other_at >= count || log->entries[order[other_at]].time != entry->time)
                break;
            const struct fl_entry *other = &log->entries[order[other_at]];
            bool better = log->trackers[other->tracker].origin.numbers.version;
            if (other->file != entry->file && (better == versioned ? step < 0 : better) &&
                is_same_event(log, entry, other))
                return true;
        }
    }
    return false;
}

static void keep_event(struct fl_replay *replay, uint32_t number)
{
    const struct fl_entry *entry = &replay->log->entries[number];
    uint32_t track = replay->log->trackers[entry->tracker].track;
    int64_t row[FL_TELEMETRY_COLUMNS];
    memcpy(row, entry->counters, sizeof entry->counters);
    row[FL_TELEMETRY_SAMPLE] = entry->kind == FL_KIND_SAMPLE;
    row[FL_TELEMETRY_EVENT] = number;
    fl_import_row(replay->import, track, &fl_telemetry_layout, entry->time, row);
    if (!entry->texts)
        return;
    struct fl_entry_texts texts = fl_entry_texts(replay->log, entry);
    const struct fl_bundle_facts *oom =
        entry->kind == FL_KIND_ERROR ? fl_replay_oom_bundle(replay, entry) : NULL;
    fl_import_mark(replay->import, track, entry->time, "event",
                   FL_ATTRS(FL_NUMBER("event", number), FL_TEXT("type", texts.type),
                            FL_TEXT("context", texts.context),
                            FL_TEXT(entry->difference == FL_WHOLE ? "all_metadata" : "metadata",
                                    texts.metadata),
                            FL_TEXT(FL_STORMLOG_OOM_MESSAGE, oom ? oom->oom_message : NULL),
                            FL_TEXT(FL_STORMLOG_OOM_CONTEXT, oom ? oom->oom_context : NULL)));
}

static int by_time(const void *left, const void *right, void *entries)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    int64_t x = ((struct fl_entry *)entries)[a].time, y = ((struct fl_entry *)entries)[b].time;
    return x != y ? (x > y) - (x < y) : (a > b) - (a < b);
}

static void describe_job(struct fl_replay *replay, const struct fl_stormlog_session *session)
{
    for (const struct fl_bundle_facts *bundle = session->bundles; bundle; bundle = bundle->next) {
        fl_import_annotate(replay->import, replay->job,
                           FL_ATTRS(FL_TEXT("command", bundle->command)));
        fl_import_annotate(replay->import, replay->process,
                           FL_ATTRS(FL_TEXT("command", bundle->command)));
        fl_import_annotate(replay->import, fl_import_parent(replay->import, replay->job),
                           FL_ATTRS(FL_NUMBER("cpus", bundle->cpus)));
    }
}

static void begin_process(struct fl_replay *replay, const struct fl_tracker *tracker, int64_t time,
                          bool ranked)
{
    const struct fl_stormlog_origin *origin = &tracker->origin;
    const struct fl_stormlog_session *session = &replay->log->sessions[tracker->session];
    bool has_host = strcmp(origin->host, FL_STORMLOG_NO_HOST) != 0;
    replay->job = fl_import_job(replay->import, has_host ? origin->host : NULL);
    replay->pid = origin->numbers.pid < 0 ? FL_UNKNOWN : origin->numbers.pid;
    replay->process = fl_import_track(
        replay->import, "process", replay->job,
        FL_ATTRS(FL_NUMBER("pid", replay->pid),
                 FL_NUMBER("rank", ranked ? origin->numbers.rank : FL_UNKNOWN),
                 FL_NUMBER("local_rank", ranked ? origin->numbers.local_rank : FL_UNKNOWN),
                 FL_NUMBER("world_size", ranked ? origin->numbers.world_size : FL_UNKNOWN),
                 FL_TIME("start", time), FL_TEXT("job_id", origin->job),
                 FL_TEXT("session_id", session->id),
                 FL_TEXT("session_status", fl_session_statuses[session->status]),
                 FL_NUMBER("session_started_at_ns", fl_or(session->started, session->first))));
    int64_t interval = origin->numbers.interval_ms;
    fl_import_annotate(replay->import, replay->job,
                       FL_ATTRS(FL_TEXT("job_id", origin->job),
                                FL_NUMBER("interval", interval > 0 && interval < INT32_MAX
                                                          ? interval * (FL_SECOND / 1000)
                                                          : FL_UNKNOWN)));
    describe_job(replay, session);
    replay->gauge_count = 0;
    replay->last_victim = FL_UNKNOWN;
    replay->health = 0;
    replay->health_doubted = true;
    replay->recoveries = replay->time_in_health[1] = replay->time_in_health[2] = 0;
    replay->health_since = replay->began = time;
    replay->killed = FL_UNKNOWN;
    replay->outcome =
        (struct fl_replay_outcome){ replay->job, 0, FL_UNKNOWN, FL_UNKNOWN, FL_UNKNOWN };
}

static void begin_tracker(struct fl_replay *replay, struct fl_tracker *tracker)
{
    const struct fl_stormlog_origin *origin = &tracker->origin;
    const struct fl_stormlog_numbers *numbers = &origin->numbers;
    tracker->track = fl_import_track(
        replay->import, "tracker", replay->process,
        FL_ATTRS(
            FL_TEXT("session_id", origin->session), FL_TEXT("collector", origin->collector),
            FL_NUMBER("schema_version", numbers->version ? numbers->version : FL_UNKNOWN),
            FL_NUMBER("sampling_interval_ms", numbers->interval_ms), FL_TEXT("job_id", origin->job),
            FL_NUMBER("rank", numbers->rank), FL_NUMBER("local_rank", numbers->local_rank),
            FL_NUMBER("world_size", numbers->world_size), FL_NUMBER("device_id", numbers->device),
            FL_TEXT("context", tracker->usual_context), FL_TEXT("metadata", tracker->usual_text)));
}

/* The entries of one process, in `order`. */
struct share {
    size_t end;
    int64_t latest;
    bool unsorted, outside_ranks;
};

static struct fl_replay_outcome replay_process(struct fl_replay *replay, uint32_t *order,
                                               size_t count, const struct share *share)
{
    struct fl_stormlog_log *log = replay->log;
    if (share->unsorted)
        qsort_r(order, count, sizeof *order, by_time, log->entries);
    const struct fl_entry *entry = &log->entries[order[0]];
    begin_process(replay, &log->trackers[entry->tracker], entry->time, !share->outside_ranks);
    bool ended = true;
    for (size_t i = 0; i < count; i++) {
        /* Ranks that shared a file lie between each other. */
        if (i + LOOKAHEAD < count) {
            __builtin_prefetch(&log->entries[order[i + LOOKAHEAD]]);
            __builtin_prefetch(&log->entries[order[i + LOOKAHEAD]].kind);
        }
        if (log->file > 1 && is_duplicate(log, order, count, i)) {
            log->sessions[log->trackers[log->entries[order[i]].tracker].session].repeated++;
            continue;
        }
        entry = &log->entries[order[i]];
        struct fl_tracker *tracker = &log->trackers[entry->tracker];
        if (!tracker->track) {
            begin_tracker(replay, tracker);
            ended &= !log->sessions[tracker->session].cut;
        }
        keep_event(replay, order[i]);
        struct fl_gauge *gauge =
            fl_replay_ending(replay, entry) ? NULL : fl_replay_counters(replay, entry);
        if (gauge)
            fl_replay_marks(replay, entry, gauge);
        if (entry->kind == FL_KIND_ENTER || entry->kind == FL_KIND_EXIT)
            fl_replay_phase(replay, entry);
    }
    for (size_t i = 0; i < replay->gauge_count; i++)
        if (replay->gauges[i].last)
            fl_replay_show(replay, &replay->gauges[i], replay->gauges[i].last->time);
    fl_replay_leave_phases_open(replay);
    replay->outcome.end = ended || replay->outcome.root ? entry->time : FL_UNKNOWN;
    fl_import_annotate(replay->import, replay->process,
                       FL_ATTRS(FL_TIME("end", fl_or(replay->killed, replay->outcome.end))));
    return replay->outcome;
}

/* Gives each chosen tracker the number of its process, and returns how many there are. */
static size_t number_processes(struct fl_stormlog_log *log)
{
    struct fl_dictionary keys = { 0 };
    for (size_t i = 0; i < log->tracker_keys.count; i++) {
        struct fl_tracker *tracker = &log->trackers[i];
        tracker->process = FL_NO_ID;
        if (!log->sessions[tracker->session].chosen)
            continue;
        int64_t numbers[] = { tracker->origin.numbers.pid, tracker->origin.numbers.rank };
        fl_buffer_clear(&log->scratch);
        fl_buffer_append(&log->scratch, numbers, sizeof numbers);
        fl_buffer_puts(&log->scratch, tracker->origin.host);
        tracker->process =
            fl_dictionary_id(&keys, fl_buffer_text(&log->scratch), log->scratch.len, true);
        log->failed |= tracker->process == FL_NO_ID || log->scratch.failed;
    }
    size_t count = keys.count;
    fl_dictionary_free(&keys);
    return count;
}

static void sort_by_process(const struct fl_stormlog_log *log, uint32_t *order,
                            struct share *shares, size_t count)
{
    for (size_t i = 0; i < log->tracker_keys.count; i++) {
        const struct fl_tracker *tracker = &log->trackers[i];
        if (tracker->process == FL_NO_ID)
            continue;
        shares[tracker->process].end += tracker->entry_count;
        shares[tracker->process].outside_ranks |= tracker->outside_ranks;
    }
    for (size_t i = 0, start = 0; i < count; i++) {
        size_t size = shares[i].end;
        shares[i].end = start;
        start += size;
    }
    for (size_t i = 0; i < log->entry_count; i++) {
        uint32_t process = log->trackers[log->entries[i].tracker].process;
        if (process == FL_NO_ID)
            continue;
        struct share *share = &shares[process];
        share->unsorted |= log->entries[i].time < share->latest;
        share->latest = log->entries[i].time;
        order[share->end++] = (uint32_t)i;
    }
}

static void tell_of_losses(const struct fl_replay *replay)
{
    const struct fl_stormlog_log *log = replay->log;
    int64_t longest = 0;
    size_t repeated = 0;
    for (size_t i = 0; i < log->session_ids.count; i++) {
        const struct fl_stormlog_session *session = &log->sessions[i];
        repeated += session->chosen ? session->repeated : 0;
        if (session->chosen && !session->has_start && session->started != FL_UNKNOWN)
            longest = fl_max(longest, session->first - session->started);
    }
    if (repeated)
        fl_import_note(log->import, "passed over %zu event%s that another of these files has too",
                       repeated, repeated == 1 ? "" : "s");
    if (longest > START_DELAY)
        fl_import_note(log->import,
                       "the first %s of the session are not in these files, as when Stormlog keeps "
                       "only its latest events",
                       fl_duration(longest).text);
    if (replay->beyond_devices)
        fl_import_note(log->import, "events not analysed, as a process has over 256 devices: %zu",
                       replay->beyond_devices);
    if (replay->unpaired_phases)
        fl_import_note(log->import, "%zu phase event%s malformed, or without the other of the pair",
                       replay->unpaired_phases, replay->unpaired_phases == 1 ? " is" : "s are");
}

void fl_stormlog_emit(struct fl_stormlog_log *log)
{
    struct fl_replay replay = { .log = log, .import = log->import };
    size_t count = number_processes(log);
    uint32_t *order = calloc(log->entry_count, sizeof *order);
    struct share *shares = calloc(count + 1, sizeof *shares);
    struct fl_replay_outcome *outcomes = calloc(count + 1, sizeof *outcomes);
    if (order && shares && outcomes && !log->failed) {
        sort_by_process(log, order, shares, count);
        for (size_t i = 0, start = 0; i < count; start = shares[i++].end)
            outcomes[i] = replay_process(&replay, order + start, shares[i].end - start, &shares[i]);
        fl_replay_end_jobs(log->import, outcomes, count);
        tell_of_losses(&replay);
    } else {
        log->failed = true;
    }
    for (size_t i = 0; i < replay.open_made; i++)
        fl_json_parser_free(&replay.open[i].parser);
    fl_json_parser_free(&replay.parser);
    fl_buffer_free(&replay.scratch);
    free(replay.open);
    free(replay.threads);
    free(replay.gauges);
    free(outcomes);
    free(shares);
    free(order);
}
