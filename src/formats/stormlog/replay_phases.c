/* Pairs the entries and exits of phases into spans. */
#include <math.h>

#include "base/array.h"
#include "formats/stormlog/replay.h"

enum {
    MOST_OPEN = 1024, /* in one process */
    MOST_ATTRIBUTES = 100,
};

static uint32_t thread_of(struct fl_replay *replay, const struct fl_json_value *fields)
{
    int64_t tid = fl_json_as_integer(fl_json_member(fields, "thread_id"));
    size_t count = replay->thread_ids.count;
    uint32_t id = FL_RESERVE(replay->threads, replay->thread_capacity, count + 1)
                      ? fl_dictionary_id(&replay->thread_ids, &tid, sizeof tid, true)
                      : FL_NO_ID;
    if (id == count)
        replay->threads[id] = fl_import_track(
            replay->import, "thread", replay->process,
            FL_ATTRS(FL_NUMBER("tid", tid),
                     FL_TEXT("name", fl_json_as_text(fl_json_member(fields, "thread_name")))));
    replay->log->failed |= id == FL_NO_ID;
    return id == FL_NO_ID ? 0 : replay->threads[id];
}

/* Texts that are made here are only placed in `texts`, which may yet move. */
static struct fl_attr attribute_of(const struct fl_json_value *member, struct fl_buffer *texts)
{
    fl_buffer_puts(texts, "meta.");
    fl_buffer_append(texts, member->key, member->key_len + 1);
    if (member->type == FL_JSON_FLAG)
        return FL_FLAG(NULL, member->integer);
    if (member->type == FL_JSON_INTEGER)
        return FL_NUMBER(NULL, member->integer);
    if (member->type == FL_JSON_REAL && !isnan(member->real))
        return FL_REAL(NULL, member->real);
    if (member->type == FL_JSON_TEXT)
        return FL_TEXT(NULL, member->text);
    fl_json_print(texts, member);
    fl_buffer_byte(texts, '\0');
    return FL_TEXT(NULL, NULL);
}

static size_t list_attributes(struct fl_replay *replay, const struct fl_open_phase *phase,
                              struct fl_attr *attrs)
{
    const struct fl_json_value *given = fl_json_member(phase->fields, "attributes");
    struct fl_buffer *texts = &replay->scratch;
    size_t count = 0;
    fl_buffer_clear(texts);
    FL_EACH_MEMBER(member, given)
    if (member->key && count < MOST_ATTRIBUTES)
        attrs[count++] = attribute_of(member, texts);
    if (texts->failed)
        return 0;
    const char *text = texts->data;
    for (size_t i = 0; i < count; i++) {
        attrs[i].key = text;
        text += strlen(text) + 1;
        if (attrs[i].type == FL_ATTR_TEXT && !attrs[i].text) {
            attrs[i].text = text;
            text += strlen(text) + 1;
        }
    }
    return count;
}

static int64_t held_on(const struct fl_replay *replay, int64_t device)
{
    for (size_t i = 0; i < replay->gauge_count; i++)
        if (replay->gauges[i].device == device)
            return replay->gauges[i].shown[FL_TELEMETRY_ALLOCATED];
    return FL_UNKNOWN;
}

static void write_span(struct fl_replay *replay, const struct fl_open_phase *phase, int64_t end)
{
    struct fl_attr attrs[MOST_ATTRIBUTES + 3];
    size_t count = list_attributes(replay, phase, attrs);
    bool on_host = phase->device == FL_STORMLOG_CPU;
    int64_t held = held_on(replay, phase->device);
    attrs[count++] = FL_TEXT("scope_id", phase->id);
    attrs[count++] = FL_NUMBER(on_host ? "peak" : "gpu_peak", phase->peak);
    if (held != FL_UNKNOWN && phase->at_begin != FL_UNKNOWN)
        attrs[count++] = FL_NUMBER(on_host ? "retained" : "gpu_retained", held - phase->at_begin);
    fl_import_span(replay->import, phase->thread, phase->scope, phase->begin, end,
                   (struct fl_attrs){ attrs, count });
}

static void close_phase(struct fl_replay *replay, size_t at, int64_t end)
{
    struct fl_open_phase closed = replay->open[at];
    write_span(replay, &closed, end);
    memmove(&replay->open[at], &replay->open[at + 1], (--replay->open_count - at) * sizeof closed);
    replay->open[replay->open_count] = closed;
}

/* Phases inside it whose exits were lost end with it. */
static void leave(struct fl_replay *replay, size_t at, int64_t time)
{
    for (size_t i = replay->open_count; --i > at;) {
        if (replay->open[i].thread == replay->open[at].thread) {
            replay->unpaired_phases++;
            close_phase(replay, i, time);
        }
    }
    close_phase(replay, at, time);
}

/* The place after the open phases, in whose parser an event is read. */
static struct fl_open_phase *spare_phase(struct fl_replay *replay)
{
    if (!FL_RESERVE(replay->open, replay->open_capacity, replay->open_count + 1)) {
        replay->log->failed = true;
        return NULL;
    }
    if (replay->open_count == replay->open_made)
        replay->open[replay->open_made++] = (struct fl_open_phase){ 0 };
    return &replay->open[replay->open_count];
}

void fl_replay_phase(struct fl_replay *replay, const struct fl_entry *entry)
{
    const char *own = fl_entry_texts(replay->log, entry).metadata;
    struct fl_open_phase *phase = spare_phase(replay);
    if (!phase)
        return;
    const struct fl_json_value *metadata =
        own ? fl_json_parse(&phase->parser, own, strlen(own)) : NULL;
    phase->fields = fl_json_member(metadata, "phase_scope");
    phase->id = fl_json_as_text(fl_json_member(phase->fields, "scope_id"));
    const char *name = fl_json_as_text(fl_json_member(phase->fields, "name"));
    if (!phase->id || !name) {
        replay->unpaired_phases++;
        return;
    }
    phase->thread = thread_of(replay, phase->fields);
    size_t at = replay->open_count;
    while (at && (replay->open[at - 1].thread != phase->thread ||
                  strcmp(replay->open[at - 1].id, phase->id) != 0))
        at--;
    if (at && entry->kind == FL_KIND_EXIT) {
        leave(replay, at - 1, entry->time);
    } else if (at || entry->kind == FL_KIND_EXIT || replay->open_count == MOST_OPEN) {
        replay->unpaired_phases++;
    } else {
        phase->scope =
            fl_import_scope(replay->import, &(struct fl_scope){ name, "", "", 0, FL_ORIGIN_API });
        phase->begin = entry->time;
        phase->device =
            fl_max(replay->log->trackers[entry->tracker].origin.numbers.device, FL_STORMLOG_CPU);
        phase->peak = phase->at_begin = held_on(replay, phase->device);
        if (fl_json_member(metadata, FL_STORMLOG_STALE))
            phase->at_begin = FL_UNKNOWN;
        replay->open_count++;
    }
}

void fl_replay_raise_peaks(struct fl_replay *replay, int64_t device, int64_t bytes)
{
    for (size_t i = 0; i < replay->open_count; i++)
        if (replay->open[i].device == device)
            replay->open[i].peak = fl_max(replay->open[i].peak, bytes);
}

const char *fl_replay_innermost(const struct fl_replay *replay)
{
    if (!replay->open_count)
        return NULL;
    return fl_json_as_text(fl_json_member(replay->open[replay->open_count - 1].fields, "name"));
}

void fl_replay_leave_phases_open(struct fl_replay *replay)
{
    for (size_t i = 0; i < replay->open_count; i++)
        fl_import_annotate(replay->import, replay->open[i].thread,
                           FL_ATTRS(FL_TEXT("open_scope_id", replay->open[i].id)));
    while (replay->open_count)
        close_phase(replay, replay->open_count - 1, FL_UNKNOWN);
    fl_dictionary_free(&replay->thread_ids);
    replay->thread_ids = (struct fl_dictionary){ 0 };
}
