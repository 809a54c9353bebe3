#include "formats/stormlog/sink_ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "formats/stormlog/bundle.h"
#include "formats/stormlog/folder.h"

void fl_ledger_free(struct fl_ledger *ledger)
{
    for (size_t i = 0; i < ledger->parser_count; i++)
        fl_json_parser_free(&ledger->parsers[i]);
    free(ledger->parsers);
    free(ledger->segments);
    free(ledger->sessions);
    *ledger = (struct fl_ledger){ 0 };
}

struct fl_sink_name fl_sink_name(const char *prefix, const char *rest)
{
    struct fl_sink_name name;
    snprintf(name.text, sizeof name.text, "%s%s", prefix, rest);
    return name;
}

int64_t fl_segment_number(const char *name)
{
    if (!fl_starts_with(name, "segment-"))
        return 0;
    const char *number = name + strlen("segment-");
    size_t digits = strspn(number, "0123456789");
    return digits < 18 && strcmp(number + digits, ".jsonl") == 0 ? strtoll(number, NULL, 10) : 0;
}

int fl_highest_segment(int folder, int64_t *highest)
{
    DIR *entries = fl_open_entries(folder, ".");
    if (!entries)
        return -errno;
    for (const struct dirent *entry; (entry = readdir(entries));)
        *highest = fl_max(*highest, fl_segment_number(entry->d_name));
    closedir(entries);
    return 0;
}

struct fl_sink_session *fl_ledger_session(const struct fl_ledger *ledger, const char *id)
{
    for (size_t i = 0; id && i < ledger->session_count; i++)
        if (strcmp(ledger->sessions[i].origin.session, id) == 0)
            return &ledger->sessions[i];
    return NULL;
}

struct fl_sink_segment *fl_ledger_segment(const struct fl_ledger *ledger, const char *name)
{
    for (size_t i = 0; i < ledger->segment_count; i++)
        if (strcmp(ledger->segments[i].name.text, name) == 0)
            return &ledger->segments[i];
    return NULL;
}

int fl_ledger_add_segment(struct fl_ledger *ledger, const struct fl_sink_segment *segment)
{
    if (!FL_RESERVE(ledger->segments, ledger->segment_capacity, ledger->segment_count + 1))
        return -ENOMEM;
    ledger->segments[ledger->segment_count++] = *segment;
    return 0;
}

void fl_ledger_remove_segment(struct fl_ledger *ledger, size_t index)
{
    memmove(&ledger->segments[index], &ledger->segments[index + 1],
            (--ledger->segment_count - index) * sizeof *ledger->segments);
}

static const char *text_at(const struct fl_json_value *object, const char *key)
{
    return fl_json_as_text(fl_json_member(object, key));
}

static int64_t count_at(const struct fl_json_value *object, const char *key)
{
    return fl_max(fl_json_as_integer(fl_json_member(object, key)), 0);
}

static bool flag_at(const struct fl_json_value *object, const char *key)
{
    const struct fl_json_value *flag = fl_json_member(object, key);
    return flag && flag->type == FL_JSON_FLAG && flag->integer;
}

/* A writer's files are named by its session's id. */
static int add_session(struct fl_ledger *ledger, const struct fl_json_value *summary,
                       const struct fl_json_value *writer)
{
    struct fl_sink_session session = {
        .origin = fl_stormlog_nobody,
        .source = text_at(summary, "source"),
        .status = fl_summary_status(summary),
        .started = count_at(summary, "started_at_ns"),
        .ended = fl_json_as_integer(fl_json_member(summary, "ended_at_ns")),
        .gone = flag_at(writer, "gone"),
        .writer = { .pid = (uint64_t)count_at(writer, "pid"),
                    .start_ticks = (uint64_t)count_at(writer, "start_ticks"),
                    .pid_namespace = (uint64_t)count_at(writer, "pid_namespace") },
    };
    fl_summary_identity(&session.origin, summary);
    const char *boot = text_at(writer, "boot_id");
    snprintf(session.writer.boot_id, sizeof session.writer.boot_id, "%s", boot ? boot : "");
    if (!session.origin.session || fl_ledger_session(ledger, session.origin.session))
        return 0;
    session.has_writer = writer && !strchr(session.origin.session, '/');
    if (!FL_RESERVE(ledger->sessions, ledger->session_capacity, ledger->session_count + 1))
        return -ENOMEM;
    ledger->sessions[ledger->session_count++] = session;
    return 0;
}

/* A name that leads out of the folder must never be cut or deleted. */
static int add_segment(struct fl_ledger *ledger, const struct fl_json_value *entry)
{
    const char *name = text_at(entry, "filename");
    if (!name || !fl_segment_number(name) || fl_ledger_segment(ledger, name))
        return 0;
    struct fl_sink_segment segment = { fl_sink_name(name, ""), text_at(entry, "session_id"),
                                       count_at(entry, "event_count"),
                                       count_at(entry, "size_bytes"), flag_at(entry, "closed") };
    return fl_ledger_add_segment(ledger, &segment);
}

int fl_ledger_add_file(struct fl_ledger *ledger, int folder, const char *name)
{
    if (!FL_RESERVE(ledger->parsers, ledger->parser_capacity, ledger->parser_count + 1))
        return -ENOMEM;
    struct fl_json_parser *parser = &ledger->parsers[ledger->parser_count++];
    *parser = (struct fl_json_parser){ 0 };
    struct fl_buffer text = { 0 };
    int result = fl_read_file(folder, name, &text, FL_LARGEST_MANIFEST);
    const struct fl_json_value *file =
        result ? NULL : fl_json_parse(parser, fl_buffer_text(&text), text.len);
    fl_buffer_free(&text);
    if (!file)
        return result ? result : parser->out_of_memory ? -ENOMEM : -EBADMSG;
    const struct fl_json_value *sessions = fl_json_member(file, "sessions");
    const struct fl_json_value *segments = fl_json_member(file, "segments");
    if (!segments && !sessions && file->type == FL_JSON_OBJECT && file->len)
        return -EPROTO;
    FL_EACH_MEMBER(summary, sessions)
    result = result ? result : add_session(ledger, summary, fl_json_member(file, "writer"));
    FL_EACH_MEMBER(entry, segments)
    result = result ? result : add_segment(ledger, entry);
    return result;
}

static int add_if_sound(struct fl_ledger *ledger, int folder, const char *name)
{
    int result = fl_ledger_add_file(ledger, folder, name);
    return result == -ENOENT || result == -EBADMSG || result == -EPROTO ? 0 : result;
}

/* A writer's file goes only once the manifest has its last word, so the manifest is read last. */
int fl_ledger_read(struct fl_ledger *ledger, int folder)
{
    DIR *entries = fl_open_entries(folder, ".");
    if (!entries)
        return -errno;
    int result = 0;
    for (const struct dirent *entry; !result && (entry = readdir(entries));)
        if (fl_starts_with(entry->d_name, FL_WRITER_FILE))
            result = add_if_sound(ledger, folder, entry->d_name);
    closedir(entries);
    return result ? result : add_if_sound(ledger, folder, FL_SINK_MANIFEST);
}

static int by_start(const void *left, const void *right)
{
    const struct fl_sink_session *a = left, *b = right;
    return a->started != b->started ? (a->started < b->started ? -1 : 1)
                                    : strcmp(a->origin.session, b->origin.session);
}

static int by_number(const void *left, const void *right)
{
    const struct fl_sink_segment *a = left, *b = right;
    return strverscmp(a->name.text, b->name.text);
}

void fl_ledger_tidy(struct fl_ledger *ledger, int folder)
{
    for (size_t i = ledger->segment_count; i-- > 0;) {
        struct fl_sink_segment *segment = &ledger->segments[i];
        struct stat status;
        if (!segment->closed)
            continue;
        if (fstatat(folder, segment->name.text, &status, 0) == 0)
            segment->size = status.st_size;
        else if (errno == ENOENT)
            fl_ledger_remove_segment(ledger, i);
    }
    if (ledger->session_count)
        qsort(ledger->sessions, ledger->session_count, sizeof *ledger->sessions, by_start);
    if (ledger->segment_count)
        qsort(ledger->segments, ledger->segment_count, sizeof *ledger->segments, by_number);
}

static void put_session(struct fl_json *json, const struct fl_sink_session *session)
{
    struct fl_bundle_session summary = { session->origin,
                                         session->source ? session->source : "unknown",
                                         session->started, session->ended };
    fl_session_summary(json, NULL, &summary, fl_session_statuses[session->status]);
}

static void put_segment(struct fl_json *json, const struct fl_sink_segment *segment)
{
    fl_json_open(json, NULL, '{');
    fl_json_text(json, "filename", segment->name.text);
    fl_json_integer(json, "event_count", segment->events);
    fl_json_integer(json, "size_bytes", segment->size);
    fl_json_flag(json, "closed", segment->closed);
    fl_json_text(json, "session_id", segment->session);
    fl_json_close(json, '}');
}

static void put_writer(struct fl_json *json, const struct fl_sink_session *session)
{
    fl_json_open(json, "writer", '{');
    fl_json_integer(json, "pid", (int64_t)session->writer.pid);
    fl_json_integer(json, "start_ticks", (int64_t)session->writer.start_ticks);
    fl_json_integer(json, "pid_namespace", (int64_t)session->writer.pid_namespace);
    fl_json_text(json, "boot_id", session->writer.boot_id);
    fl_json_flag(json, "gone", session->gone);
    fl_json_close(json, '}');
}

static void put_ledger(struct fl_buffer *out, const struct fl_ledger *ledger,
                       const struct fl_sink_session *only)
{
    struct fl_json json = { .out = out };
    fl_json_open(&json, NULL, '{');
    fl_json_integer(&json, "schema_version", 2);
    fl_json_text(&json, "format", FL_SINK_FORMAT);
    fl_json_open(&json, "sessions", '[');
    for (size_t i = 0; i < (only ? 1 : ledger->session_count); i++)
        put_session(&json, only ? only : &ledger->sessions[i]);
    fl_json_close(&json, ']');
    fl_json_open(&json, "segments", '[');
    for (size_t i = 0; i < ledger->segment_count; i++) {
        const char *id = ledger->segments[i].session;
        if (!only || (id && strcmp(id, only->origin.session) == 0))
            put_segment(&json, &ledger->segments[i]);
    }
    fl_json_close(&json, ']');
    if (only)
        put_writer(&json, only);
    fl_json_close(&json, '}');
}

int fl_ledger_save(const struct fl_ledger *ledger, const struct fl_sink_session *session,
                   int folder, const char *own_id, bool durably)
{
    struct fl_sink_name draft = fl_sink_name(FL_DRAFT_FILE, own_id);
    struct fl_sink_name name = session ? fl_sink_name(FL_WRITER_FILE, session->origin.session)
                                       : fl_sink_name(FL_SINK_MANIFEST, "");
    int fd =
        openat(folder, draft.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (fd < 0)
        return -errno;
    struct fl_buffer text = { 0 };
    put_ledger(&text, ledger, session);
    int result = text.failed ? -ENOMEM : fl_write_all(fd, text.data, text.len);
    fl_buffer_free(&text);
    if (!result && durably)
        result = fl_sink_sync(fd);
    if (close(fd) && !result)
        result = -errno;
    if (!result && renameat(folder, draft.text, folder, name.text))
        result = -errno;
    if (result)
        unlinkat(folder, draft.text, 0);
    return result;
}

int fl_sink_sync(int fd)
{
    return fsync(fd) == 0 || errno == EINVAL || errno == ENOSYS ? 0 : -errno;
}
