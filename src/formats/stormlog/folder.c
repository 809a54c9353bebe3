#include "formats/stormlog/folder.h"

#include <sys/stat.h>

#include "base/array.h"
#include "formats/stormlog/record.h"

const struct fl_stormlog_origin fl_stormlog_nobody = {
    .collector = "legacy.unknown",
    .host = FL_STORMLOG_NO_HOST,
    .numbers = { .pid = FL_STORMLOG_NO_PID, .world_size = 1, .device = FL_STORMLOG_CPU },
};

static const char *text_in(const struct fl_json_value *object, const char *key)
{
    const char *text = fl_json_as_text(fl_json_member(object, key));
    return text && *text ? text : NULL;
}

/* Of one that is not negative. */
static int64_t number_in(const struct fl_json_value *object, const char *key)
{
    int64_t number = fl_json_as_integer(fl_json_member(object, key));
    return number < 0 ? FL_UNKNOWN : number;
}

static bool has_file(const struct fl_stormlog_folder *folder, struct fl_buffer *path,
                     const char *name)
{
    struct stat status;
    fl_buffer_clear(path);
    fl_buffer_printf(path, "%s%s", folder->path, name);
    return stat(fl_buffer_text(path), &status) == 0 && S_ISREG(status.st_mode);
}

static void load(struct fl_stormlog_folder *folder, struct fl_stormlog_log *log, const char *name,
                 struct fl_document *document)
{
    struct fl_buffer path = { 0 };
    struct fl_source *source;
    struct fl_error error;
    if (!has_file(folder, &path, name)) {
        /* Any part of a sink or bundle may be missing. */
    } else if (fl_import_open(log->import, path.data, &source, &error)) {
        fl_import_note(log->import, "%s", error.text);
    } else {
        struct fl_bytes text = fl_source_peek(source, FL_MAX_RECORD);
        document->value = fl_json_parse(&document->parser, text.data, text.len);
        if (!document->value)
            fl_import_doubt(log->import, path.data, 0, "it is ignored, as it is not valid JSON: %s",
                            document->parser.failure);
        fl_import_close(log->import, path.data, source);
    }
    fl_buffer_free(&path);
}

enum fl_session_status fl_summary_status(const struct fl_json_value *summary)
{
    const char *said = text_in(summary, "status");
    enum fl_session_status status = FL_SESSION_INCOMPLETE;
    for (enum fl_session_status known = 0; said && known < FL_SESSION_STATUSES; known++)
        if (strcmp(said, fl_session_statuses[known]) == 0)
            status = known;
    return status;
}

static struct fl_stormlog_session *take_summary(struct fl_stormlog_log *log,
                                                const struct fl_json_value *summary)
{
    const char *id = text_in(summary, "session_id");
    struct fl_stormlog_session *session = id ? fl_stormlog_session(log, id) : NULL;
    enum fl_session_status status = fl_summary_status(summary);
    /* A bundle was written while its session ran, and a sink may know how that ended. */
    if (session && (session->started == FL_UNKNOWN || status < session->status)) {
        session->status = status;
        session->started = number_in(summary, "started_at_ns");
        session->ended = number_in(summary, "ended_at_ns");
    }
    return session;
}

void fl_summary_identity(struct fl_stormlog_origin *origin, const struct fl_json_value *summary)
{
    struct fl_stormlog_numbers *numbers = &origin->numbers;
    origin->session = text_in(summary, "session_id");
    origin->job = text_in(summary, "job_id");
    origin->host = text_in(summary, "host") ? text_in(summary, "host") : origin->host;
    numbers->pid = fl_or(number_in(summary, "pid"), numbers->pid);
    numbers->world_size = fl_max(number_in(summary, "world_size"), 1);
    numbers->rank = fl_min(fl_or(number_in(summary, "rank"), 0), numbers->world_size - 1);
    numbers->local_rank =
        fl_min(fl_or(number_in(summary, "local_rank"), numbers->rank), numbers->world_size - 1);
}

static void describe_oom(struct fl_stormlog_folder *folder, struct fl_stormlog_log *log,
                         struct fl_bundle_facts *facts)
{
    const struct fl_json_value *details = folder->details.value;
    const struct fl_json_value *custom = fl_json_member(details, "custom_metadata");
    double interval = fl_json_as_real(fl_json_member(custom, "sampling_interval_s"));
    folder->usual.origin.numbers.interval_ms = fl_max(fl_stormlog_scaled(interval + 5e-4, 1000), 0);
    facts->oom_message = fl_stormlog_keep_text(log, text_in(details, "exception_message"));
    facts->oom_context = fl_stormlog_keep_text(log, text_in(details, "context"));
}

/* Stormlog diagnoses itself. floodline, which adds a verdict, diagnoses what follows "--". */
static const char *diagnosed_command(const struct fl_stormlog_folder *folder)
{
    const char *line = text_in(folder->manifest.value, "command_line");
    if (!line || !fl_json_member(folder->details.value, "verdict"))
        return line;
    const char *dashes = strstr(line, " -- ");
    return dashes ? dashes + strlen(" -- ") : NULL;
}

static void describe_diagnosis(struct fl_stormlog_folder *folder, struct fl_stormlog_log *log,
                               struct fl_bundle_facts *facts)
{
    const struct fl_json_value *summary = folder->details.value;
    const struct fl_json_value *gpu = fl_json_member(folder->environment.value, "gpu");
    const struct fl_json_value *stats = fl_json_member(gpu, "memory_stats");
    const char *backend = text_in(summary, "backend");
    if (!backend)
        backend = text_in(fl_json_member(folder->environment.value, "system"), "detected_backend");
    facts->command = fl_stormlog_keep_text(log, diagnosed_command(folder));
    if (!backend)
        return;
    fl_buffer_clear(&log->scratch);
    fl_buffer_printf(&log->scratch, "stormlog.%s_tracker", backend);
    const char *collector = fl_stormlog_keep_text(log, fl_buffer_text(&log->scratch));
    folder->usual.origin.collector = collector ? collector : fl_stormlog_nobody.collector;
    if (strcmp(backend, "cpu") == 0)
        return;
    folder->usual.origin.numbers.device = fl_or(number_in(gpu, "device_id"), 0);
    int64_t total = fl_max(number_in(summary, "total_bytes"), number_in(gpu, "total_memory"));
    folder->usual.counters[FL_TELEMETRY_TOTAL] = total > 0 ? total : FL_UNKNOWN;
    facts->device_name = fl_stormlog_keep_text(log, text_in(gpu, "device_name"));
    facts->peak = number_in(summary, "peak_bytes");
    facts->ooms = fl_max(number_in(summary, "num_ooms"), number_in(stats, "num_ooms"));
    facts->retries = number_in(stats, "num_alloc_retries");
}

static void open_bundle(struct fl_stormlog_folder *folder, struct fl_stormlog_log *log)
{
    bool oom = folder->kind == FL_FOLDER_OOM;
    load(folder, log, "environment.json", &folder->environment);
    load(folder, log, oom ? "metadata.json" : "diagnostic_summary.json", &folder->details);
    const struct fl_json_value *summary = fl_json_member(folder->manifest.value, "session");
    summary = summary ? summary : fl_json_member(folder->details.value, "session");
    folder->usual.origin.numbers.pid =
        fl_or(number_in(folder->environment.value, "pid"), FL_STORMLOG_NO_PID);
    fl_summary_identity(&folder->usual.origin, summary);
    take_summary(log, summary);
    const struct fl_json_value *system = fl_json_member(folder->environment.value, "system");
    struct fl_bundle_facts facts = { .cpus = number_in(system, "cpu_count_logical") };
    facts.oom_time = facts.peak = facts.retries = facts.ooms = FL_UNKNOWN;
    (oom ? describe_oom : describe_diagnosis)(folder, log, &facts);
    const char *verdict = text_in(fl_json_member(folder->details.value, "verdict"), "headline");
    if (verdict)
        fl_import_note(log->import, "%sverdict.txt says more, from the whole recording: %.200s",
                       folder->path, verdict);
    folder->bundle = fl_stormlog_keep(log, &facts, sizeof facts);
}

static void open_sink(struct fl_stormlog_folder *folder, struct fl_stormlog_log *log)
{
    const struct fl_json_value *sessions = fl_json_member(folder->manifest.value, "sessions");
    const struct fl_json_value *segments = fl_json_member(folder->manifest.value, "segments");
    struct fl_buffer path = { 0 }, zipped = { 0 };
    FL_EACH_MEMBER(summary, sessions)
    take_summary(log, summary);
    FL_EACH_MEMBER(segment, segments)
    {
        const char *name = text_in(segment, "filename");
        if (!name || number_in(segment, "event_count") <= 0 || has_file(folder, &path, name))
            continue;
        fl_buffer_clear(&zipped);
        fl_buffer_printf(&zipped, "%s.gz", name);
        if (!has_file(folder, &log->scratch, fl_buffer_text(&zipped)))
            fl_import_doubt(log->import, fl_buffer_text(&path), 0,
                            "it is in the sink's manifest, but missing");
    }
    fl_buffer_free(&path);
    fl_buffer_free(&zipped);
}

static enum fl_folder_kind kind_of(const struct fl_stormlog_folder *folder, struct fl_buffer *path)
{
    const struct fl_json_value *manifest = folder->manifest.value;
    const char *format = text_in(manifest, "format");
    if (format && strcmp(format, FL_SINK_FORMAT) == 0)
        return FL_FOLDER_SINK;
    if (text_in(manifest, "bundle_name") ||
        (!manifest && has_file(folder, path, "events.json") &&
         has_file(folder, path, "metadata.json") && has_file(folder, path, "environment.json")))
        return FL_FOLDER_OOM;
    if (has_file(folder, path, "diagnostic_summary.json") ||
        has_file(folder, path, "telemetry_timeline.json"))
        return FL_FOLDER_DIAGNOSIS;
    return FL_FOLDER_PLAIN;
}

void fl_stormlog_folder_open(struct fl_stormlog_folder *folder, struct fl_stormlog_log *log,
                             const char *path)
{
    *folder =
        (struct fl_stormlog_folder){ .path = path,
                                     .usual = { .origin = fl_stormlog_nobody, .type = "sample" } };
    for (size_t i = 0; i < FL_TELEMETRY_COUNTERS; i++)
        folder->usual.counters[i] = i == FL_TELEMETRY_CHANGE ? 0 : FL_UNKNOWN;
    load(folder, log, "manifest.json", &folder->manifest);
    folder->kind = kind_of(folder, &log->scratch);
    if (folder->kind == FL_FOLDER_SINK)
        open_sink(folder, log);
    else if (folder->kind != FL_FOLDER_PLAIN)
        open_bundle(folder, log);
}

void fl_stormlog_folder_close(struct fl_stormlog_folder *folder)
{
    fl_json_parser_free(&folder->manifest.parser);
    fl_json_parser_free(&folder->environment.parser);
    fl_json_parser_free(&folder->details.parser);
}

bool fl_is_segment_name(const char *name)
{
    return fl_starts_with(name, "segment-") && strstr(name, ".jsonl");
}

const struct fl_json_value *fl_stormlog_segment(const struct fl_stormlog_folder *folder,
                                                const char *name)
{
    const struct fl_json_value *segments = fl_json_member(folder->manifest.value, "segments");
    FL_EACH_MEMBER(segment, segments)
    if (text_in(segment, "filename") && fl_starts_with(name, text_in(segment, "filename")))
        return segment;
    return NULL;
}

bool fl_stormlog_last_look(const struct fl_stormlog_folder *folder, struct fl_stormlog_event *event)
{
    const struct fl_json_value *summary = folder->details.value;
    const struct fl_json_value *session = fl_json_member(folder->manifest.value, "session");
    const struct fl_json_value *stats =
        fl_json_member(fl_json_member(folder->environment.value, "gpu"), "memory_stats");
    event->time = fl_max(
        event->time, fl_or(number_in(session, "ended_at_ns"), number_in(session, "started_at_ns")));
    /* Our own figures are of an earlier moment, and are real without a GPU too. */
    int64_t fullest = number_in(summary, FL_STORMLOG_FULLEST_AT);
    event->time = fl_or(fullest, event->time);
    event->counters[FL_TELEMETRY_ALLOCATED] = number_in(summary, "allocated_bytes");
    event->counters[FL_TELEMETRY_RESERVED] = number_in(summary, "reserved_bytes");
    event->counters[FL_TELEMETRY_ACTIVE] = number_in(stats, "active_bytes");
    event->counters[FL_TELEMETRY_INACTIVE] = number_in(stats, "inactive_bytes");
    return (event->origin.numbers.device != FL_STORMLOG_CPU || fullest != FL_UNKNOWN) &&
           event->time != FL_UNKNOWN && event->counters[FL_TELEMETRY_ALLOCATED] != FL_UNKNOWN;
}
