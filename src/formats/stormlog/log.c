#include "formats/stormlog/log.h"

#include <stdlib.h>
#include <strings.h>

#include "base/array.h"
#include "inputs/bulk.h"

enum {
    MOST_TRACKERS = 16384,
    LONGEST_TEXT = 32 * 1024, /* of an attribute in a recording */
};

const char *const fl_session_statuses[FL_SESSION_STATUSES] = { "completed", "interrupted",
                                                               "incomplete", "running" };

void *fl_stormlog_keep(struct fl_stormlog_log *log, const void *bytes, size_t len)
{
    if (!bytes)
        return NULL;
    void *copy =
        FL_RESERVE(log->owned, log->owned_capacity, log->owned_count + 1) ? malloc(len) : NULL;
    log->failed |= !copy;
    return copy ? log->owned[log->owned_count++] = memcpy(copy, bytes, len) : NULL;
}

const char *fl_stormlog_keep_text(struct fl_stormlog_log *log, const char *text)
{
    return fl_stormlog_keep(log, text, text ? strlen(text) + 1 : 0);
}

struct fl_stormlog_session *fl_stormlog_session(struct fl_stormlog_log *log, const char *id)
{
    size_t count = log->session_ids.count;
    log->failed |= !FL_RESERVE(log->sessions, log->session_capacity, count + 1);
    uint32_t index =
        fl_dictionary_id(&log->session_ids, id, strlen(id), !log->failed && count < MOST_TRACKERS);
    if (index == count)
        log->sessions[index] = (struct fl_stormlog_session){
            .id = fl_stormlog_keep_text(log, id),
            .status = FL_SESSION_INCOMPLETE,
            .started = FL_UNKNOWN,
            .ended = FL_UNKNOWN,
            .first = INT64_MAX,
            .trackers = FL_NO_ID,
        };
    return index == FL_NO_ID ? NULL : &log->sessions[index];
}

static void put_text(struct fl_buffer *out, const char *text)
{
    fl_buffer_append(out, text ? text : "", text ? strlen(text) + 1 : 1);
}

static uint32_t add_tracker(struct fl_stormlog_log *log, const struct fl_stormlog_origin *origin)
{
    size_t count = log->tracker_keys.count;
    log->failed |= !FL_RESERVE(log->trackers, log->tracker_capacity, count + 1);
    struct fl_stormlog_session *session =
        count < MOST_TRACKERS && !log->failed ? fl_stormlog_session(log, origin->session) : NULL;
    if (!session ||
        fl_dictionary_id(&log->tracker_keys, log->scratch.data, log->scratch.len, true) != count)
        return FL_NO_ID;
    log->trackers[count] = (struct fl_tracker){
        .origin = { session->id, fl_stormlog_keep_text(log, origin->collector),
                    fl_stormlog_keep_text(log, origin->host),
                    fl_stormlog_keep_text(log, origin->job), origin->numbers },
        .session = (uint32_t)(session - log->sessions),
        .next = session->trackers,
    };
    return session->trackers = (uint32_t)count;
}

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static uint32_t find_tracker(struct fl_stormlog_log *log, const struct fl_stormlog_origin *origin)
{
    uint32_t *recent = &log->recent[(uint64_t)origin->numbers.rank % FL_COUNT(log->recent)];
    if (log->tracker_keys.count) {
        const struct fl_stormlog_origin *last = &log->trackers[*recent].origin;
        if (memcmp(&last->numbers, &origin->numbers, sizeof last->numbers) == 0 &&
            same_text(last->session, origin->session) && same_text(last->host, origin->host) &&
            same_text(last->collector, origin->collector) && same_text(last->job, origin->job))
            return *recent;
    }
    struct fl_buffer *key = &log->scratch;
    fl_buffer_clear(key);
    fl_buffer_append(key, &origin->numbers, sizeof origin->numbers);
    put_text(key, origin->session);
    put_text(key, origin->collector);
    put_text(key, origin->host);
    put_text(key, origin->job);
    if (key->failed)
        return FL_NO_ID;
    uint32_t id = fl_dictionary_id(&log->tracker_keys, key->data, key->len, false);
    id = id == FL_NO_ID ? add_tracker(log, origin) : id;
    *recent = id == FL_NO_ID ? 0 : id;
    return id;
}

static enum fl_event_kind kind_of(const char *type)
{
    static const char *const types[FL_KIND_OTHER] = {
        "sample",   "start", "stop",    "phase_enter",        "phase_exit",          "warning",
        "critical", "error", "cleanup", "collector_degraded", "collector_recovered",
    };
    enum fl_event_kind kind = 0;
    while (kind < FL_KIND_OTHER &&
           ((type[0] | ' ') != types[kind][0] || strcasecmp(type, types[kind]) != 0))
        kind++;
    return kind;
}

static void learn_usual(struct fl_stormlog_log *log, struct fl_tracker *tracker,
                        const char *context, const struct fl_json_value *metadata)
{
    struct fl_buffer *text = &log->scratch;
    fl_buffer_clear(text);
    fl_put_overlaid(text, metadata, NULL);
    tracker->sampled = true;
    if (context && strlen(context) <= LONGEST_TEXT)
        tracker->usual_context = fl_stormlog_keep_text(log, context);
    if (!text->failed && text->len <= LONGEST_TEXT &&
        (tracker->usual_text = fl_stormlog_keep_text(log, text->data)))
        tracker->usual = fl_json_parse(&tracker->parser, tracker->usual_text, text->len);
    tracker->has_snapshots = fl_json_member(tracker->usual, "cpu_memory");
    tracker->has_host_memory |= fl_json_member(tracker->usual, FL_STORMLOG_HOST_MEMORY) != NULL;
}

static void store_texts(struct fl_stormlog_log *log, struct fl_entry *entry,
                        const struct fl_stormlog_event *event, const struct fl_json_value *metadata,
                        int64_t line)
{
    struct fl_tracker *tracker = &log->trackers[entry->tracker];
    if (entry->kind == FL_KIND_SAMPLE && !tracker->sampled)
        learn_usual(log, tracker, event->context, metadata);
    struct fl_buffer *own = &log->scratch;
    fl_buffer_clear(own);
    entry->difference = (uint8_t)fl_put_difference(own, metadata, tracker->usual);
    if (!tracker->sampled) {
        entry->difference = FL_WHOLE;
        fl_buffer_puts(own, own->len ? "" : "{}");
    }
    if (own->len > LONGEST_TEXT) {
        fl_import_doubt(log->import, log->path, line,
                        "its metadata is left out, as it is longer than 32 KiB, the limit");
        entry->difference = FL_AS_USUAL;
    }
    if (entry->difference == FL_AS_USUAL && entry->kind == FL_KIND_SAMPLE &&
        same_text(event->context, tracker->usual_context) && same_text(event->type, "sample"))
        return;
    if (!log->texts.len)
        fl_buffer_byte(&log->texts, '\0');
    entry->texts = log->texts.len;
    entry->has_context = event->context;
    put_text(&log->texts, event->type);
    put_text(&log->texts, event->context);
    if (log->texts.len - entry->texts > LONGEST_TEXT)
        fl_import_doubt(log->import, log->path, line, "its text is cut to 32 KiB, the limit");
    if (entry->difference != FL_AS_USUAL)
        put_text(&log->texts, own->data);
    log->failed |= log->texts.failed || own->failed;
}

void fl_stormlog_store(struct fl_stormlog_log *log, const struct fl_stormlog_event *event,
                       const struct fl_json_value *metadata, int64_t line)
{
    if (log->entry_count == log->entry_capacity)
        log->failed |= !fl_reserve_bulk(&log->entries, &log->entry_capacity, log->entry_count + 1,
                                        sizeof *log->entries);
    uint32_t id = log->failed ? FL_NO_ID : find_tracker(log, &event->origin);
    if (log->failed)
        return;
    if (id == FL_NO_ID) {
        fl_import_skip(log->import, log->path, line, "there are more than %d trackers, the limit",
                       MOST_TRACKERS);
        return;
    }
    struct fl_stormlog_session *session = &log->sessions[log->trackers[id].session];
    if (log->trackers[id].entry_count && fl_is_stray_time(event->time, session->first)) {
        fl_import_skip(log->import, log->path, line, FL_STRAY_TIME);
        return;
    }
    struct fl_entry *entry = &log->entries[log->entry_count++];
    *entry = (struct fl_entry){
        .time = event->time, .tracker = id, .file = log->file, .kind = kind_of(event->type)
    };
    memcpy(entry->counters, event->counters, sizeof entry->counters);
    store_texts(log, entry, event, metadata, line);

    struct fl_tracker *tracker = &log->trackers[id];
    tracker->entry_count++;
    tracker->held_any |= event->counters[FL_TELEMETRY_USED] > 0;
    if (entry->kind == FL_KIND_OTHER) {
        tracker->outside_ranks |= fl_json_member(metadata, FL_STORMLOG_OUTSIDE_RANKS) != NULL;
        tracker->has_host_memory |= fl_json_member(metadata, FL_STORMLOG_HOST_MEMORY) != NULL;
    }
    tracker->asks_driver |=
        event->counters[FL_TELEMETRY_USED] >
        fl_max(event->counters[FL_TELEMETRY_RESERVED], event->counters[FL_TELEMETRY_ALLOCATED]);
    session->first = fl_min(session->first, event->time);
    session->last = fl_max(session->last, event->time);
    session->has_start |= entry->kind == FL_KIND_START;
    session->tracked |= entry->kind == FL_KIND_START || log->tracked;
    session->has_stop |= entry->kind == FL_KIND_STOP;
}

struct fl_entry_texts fl_entry_texts(const struct fl_stormlog_log *log,
                                     const struct fl_entry *entry)
{
    if (!entry->texts)
        return (struct fl_entry_texts){ "sample", log->trackers[entry->tracker].usual_context,
                                        NULL };
    const char *type = log->texts.data + entry->texts, *context = type + strlen(type) + 1;
    return (struct fl_entry_texts){ type, entry->has_context ? context : NULL,
                                    entry->difference == FL_AS_USUAL
                                        ? NULL
                                        : context + strlen(context) + 1 };
}

void fl_stormlog_log_free(struct fl_stormlog_log *log)
{
    for (size_t i = 0; i < log->tracker_keys.count; i++)
        fl_json_parser_free(&log->trackers[i].parser);
    for (size_t i = 0; i < log->owned_count; i++)
        free(log->owned[i]);
    free((void *)log->owned);
    free(log->entries);
    free(log->files);
    free(log->trackers);
    free(log->sessions);
    fl_dictionary_free(&log->tracker_keys);
    fl_dictionary_free(&log->session_ids);
    fl_buffer_free(&log->texts);
    fl_buffer_free(&log->scratch);
}
