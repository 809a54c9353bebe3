#include "formats/stormlog/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/new_file.h"
#include "formats/stormlog/sink_ledger.h"

enum {
    FLUSH_EVENTS = 50,
    SEGMENT_EVENTS = 10000,
    SPARE_BYTES = 64 << 10, /* given up on a full disk, so that the manifest can say so */
    MOST_TRIES = 1000,      /* in a race with other writers */
};
#define HEARTBEAT (FL_WRITER_SILENCE_S * FL_SECOND / 8)

struct fl_sink {
    struct fl_sink_settings settings;
    struct fl_sink_counters counters;
    int folder, segment;
    struct fl_sink_session session; /* its id is NULL before the first event */
    struct fl_buffer texts;         /* of the session */
    struct fl_ledger own;           /* its segments */
    struct fl_buffer waiting;
    int64_t waiting_events, highest;
    int64_t flushed, saved, looked; /* when */
    bool unlisted;                  /* events were written since the manifest was */
    struct timespec manifest_date;  /* when last seen */
};

static int check_folder(struct fl_sink *sink, struct fl_error *error)
{
    const char *path = sink->settings.folder;
    int result = fl_make_folders(path);
    if (!result && ((sink->folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
                    faccessat(sink->folder, ".", W_OK | X_OK, AT_EACCESS)))
        result = -errno;
    if (result)
        return fl_fail(error, result, "cannot write the telemetry sink in %s: %s", path,
                       strerror(-result));
    result = fl_check_manifest(sink->folder);
    if (result == -EPROTO)
        return fl_fail(error, result,
                       "%s/" FL_SINK_MANIFEST " is not a telemetry sink's; choose another folder",
                       path);
    if (result)
        return fl_fail(error, result, "cannot read %s/" FL_SINK_MANIFEST ": %s", path,
                       strerror(-result));
    return 0;
}

int fl_sink_open(const struct fl_sink_settings *settings, struct fl_sink **sink,
                 struct fl_error *error)
{
    if (!(*sink = malloc(sizeof **sink)))
        return fl_fail(error, -ENOMEM, "out of memory");
    **sink = (struct fl_sink){ .settings = *settings, .folder = -1, .segment = -1 };
    int result = check_folder(*sink, error);
    if (result) {
        fl_sink_free(*sink);
        *sink = NULL;
    }
    return result;
}

void fl_sink_free(struct fl_sink *sink)
{
    if (!sink)
        return;
    fl_close(&sink->segment);
    fl_close(&sink->folder);
    fl_ledger_free(&sink->own);
    fl_buffer_free(&sink->texts);
    fl_buffer_free(&sink->waiting);
    free(sink);
}

static int save_own(struct fl_sink *sink, bool durably)
{
    sink->saved = fl_now();
    return fl_ledger_save(&sink->own, &sink->session, sink->folder, sink->session.origin.session,
                          durably);
}

/* Whether the manifest has changed since this was last asked. */
static bool manifest_moved(struct fl_sink *sink)
{
    struct stat status = { 0 };
    bool there = fstatat(sink->folder, FL_SINK_MANIFEST, &status, 0) == 0;
    struct timespec before = sink->manifest_date;
    sink->manifest_date = status.st_mtim;
    return there &&
           (before.tv_sec != status.st_mtim.tv_sec || before.tv_nsec != status.st_mtim.tv_nsec);
}

static int publish(struct fl_sink *sink, bool durably)
{
    fl_ledger_tidy(&sink->own, sink->folder);
    int result = save_own(sink, durably);
    if (result)
        return result;
    result = fl_publish_manifest(sink->folder, &sink->session, &sink->settings, &sink->counters,
                                 durably);
    manifest_moved(sink);
    sink->unlisted = false;
    return result;
}

static struct fl_sink_segment *current_segment(const struct fl_sink *sink)
{
    return &sink->own.segments[sink->own.segment_count - 1];
}

static void close_segment(struct fl_sink *sink)
{
    if (sink->segment >= 0)
        current_segment(sink)->closed = true;
    fl_close(&sink->segment);
}

/* A number that was free may have been used and pruned meanwhile, but then a higher one is there.
 */
static int try_new_segment(struct fl_sink *sink)
{
    struct fl_sink_segment segment = { .session = sink->session.origin.session };
    int result = fl_highest_segment(sink->folder, &sink->highest);
    if (result)
        return result;
    int64_t number = ++sink->highest;
    snprintf(segment.name.text, sizeof segment.name.text, "segment-%06" PRId64 ".jsonl", number);
    sink->segment = openat(sink->folder, segment.name.text,
                           O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666);
    if (sink->segment < 0)
        return -errno;
    result = fl_highest_segment(sink->folder, &sink->highest);
    result = result                   ? result
             : sink->highest > number ? -EEXIST
                                      : fl_ledger_add_segment(&sink->own, &segment);
    if (result) {
        fl_close(&sink->segment);
        unlinkat(sink->folder, segment.name.text, 0);
    }
    return result;
}

/* It is claimed before anything is written in it. */
static int open_segment(struct fl_sink *sink)
{
    int result = -EEXIST;
    for (int tries = 0; result == -EEXIST && tries < MOST_TRIES; tries++)
        result = try_new_segment(sink);
    result = result ? result : publish(sink, true);
    fl_sink_sync(sink->folder);
    return result;
}

/* After a long suspension, others may have taken us for dead and pruned it. */
static bool lost_segment(const struct fl_sink *sink)
{
    return faccessat(sink->folder, current_segment(sink)->name.text, F_OK, 0) && errno == ENOENT;
}

static int write_waiting(struct fl_sink *sink)
{
    if (sink->waiting.failed)
        return -ENOMEM;
    if (sink->segment >= 0 && lost_segment(sink))
        close_segment(sink);
    int result = sink->segment < 0 ? open_segment(sink) : 0;
    if (result)
        return result;
    struct fl_sink_segment *segment = current_segment(sink);
    result = fl_write_all(sink->segment, sink->waiting.data, sink->waiting.len);
    result = result ? result : fl_sink_sync(sink->segment);
    if (result)
        return ftruncate(sink->segment, segment->size) ? -errno : result;
    segment->events += sink->waiting_events;
    segment->size += (int64_t)sink->waiting.len;
    fl_buffer_clear(&sink->waiting);
    sink->waiting_events = 0;
    sink->flushed = fl_now();
    sink->unlisted = true;
    if (segment->size < sink->settings.rollover_bytes && segment->events < SEGMENT_EVENTS)
        return 0;
    close_segment(sink);
    sink->counters.rollovers++;
    return publish(sink, true);
}

static int end_session(struct fl_sink *sink, enum fl_session_status status)
{
    unlinkat(sink->folder, fl_sink_name(FL_SPARE_FILE, sink->session.origin.session).text, 0);
    close_segment(sink);
    sink->session.status = status;
    if (sink->session.ended == FL_UNKNOWN)
        sink->session.ended = fl_max(fl_read_clock(CLOCK_REALTIME), sink->session.started);
    int result = publish(sink, true);
    if (result)
        return result;
    sink->session.gone = true;
    if (save_own(sink, false) == 0)
        fl_clear_writers(sink->folder);
    return 0;
}

static void note_result(struct fl_sink *sink, int result)
{
    if (!result)
        return;
    sink->counters.failed = true;
    fl_say("the telemetry sink in %s is incomplete, and takes no more events: %s",
           sink->settings.folder, strerror(-result));
    if (sink->session.origin.session)
        end_session(sink, FL_SESSION_INCOMPLETE);
}

static int begin_session(struct fl_sink *sink, const struct fl_stormlog_event *first)
{
    const struct fl_stormlog_origin *origin = &first->origin;
    fl_buffer_printf(&sink->texts, "%s%c%s%c%s", origin->session, '\0', origin->host, '\0',
                     origin->job ? origin->job : "");
    if (sink->texts.failed)
        return -ENOMEM;
    struct fl_sink_session *session = &sink->session;
    *session = (struct fl_sink_session){ .origin.numbers = origin->numbers,
                                         .source = "floodline.track",
                                         .status = FL_SESSION_RUNNING,
                                         .started = first->time,
                                         .ended = FL_UNKNOWN };
    session->origin.session = sink->texts.data;
    session->origin.host = session->origin.session + strlen(origin->session) + 1;
    session->origin.job = origin->job ? session->origin.host + strlen(origin->host) + 1 : NULL;
    fl_identity_of_self(&session->writer);
    sink->flushed = fl_now();
    int spare = openat(sink->folder, fl_sink_name(FL_SPARE_FILE, origin->session).text,
                       O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (spare >= 0)
        posix_fallocate(spare, 0, SPARE_BYTES);
    fl_close(&spare);
    return publish(sink, true);
}

static bool takes_events(const struct fl_sink *sink)
{
    return sink && !sink->counters.failed && !sink->session.gone;
}

void fl_sink_append(struct fl_sink *sink, const struct fl_stormlog_event *event,
                    const char *metadata)
{
    if (takes_events(sink) && !sink->session.origin.session)
        note_result(sink, begin_session(sink, event));
    if (!takes_events(sink))
        return;
    /* Ranks may become known only as the job runs. */
    struct fl_stormlog_numbers *numbers = &sink->session.origin.numbers;
    if (event->origin.numbers.world_size > numbers->world_size) {
        int64_t pid = numbers->pid;
        *numbers = event->origin.numbers;
        numbers->pid = pid;
    }
    fl_put_stormlog_event(&sink->waiting, event, metadata);
    fl_buffer_byte(&sink->waiting, '\n');
    int64_t room = SEGMENT_EVENTS - (sink->segment >= 0 ? current_segment(sink)->events : 0);
    if (++sink->waiting_events >= fl_min(FLUSH_EVENTS, room))
        note_result(sink, write_waiting(sink));
}

int64_t fl_sink_window(const struct fl_sink *sink)
{
    return sink ? fl_min(fl_max(sink->settings.flush_period / 2, 10 * FL_MILLISECOND), HEARTBEAT)
                : FL_NEVER;
}

/* Of many writers, one is enough to bring everyone's counts up to date. */
void fl_sink_flush(struct fl_sink *sink)
{
    if (!takes_events(sink) || !sink->session.origin.session)
        return;
    int64_t now = fl_now(), pause = sink->looked ? now - sink->looked : 0;
    bool due = now - sink->flushed + pause >= sink->settings.flush_period;
    sink->looked = now;
    int result = due && sink->waiting_events ? write_waiting(sink) : 0;
    if (!result && sink->unlisted)
        result = manifest_moved(sink) ? save_own(sink, false) : publish(sink, false);
    else if (!result && now - sink->saved >= HEARTBEAT)
        result = save_own(sink, false);
    sink->unlisted = false;
    note_result(sink, result);
}

void fl_sink_close(struct fl_sink *sink)
{
    if (!sink || !sink->session.origin.session || sink->session.gone)
        return;
    if (sink->counters.failed) {
        end_session(sink, FL_SESSION_INCOMPLETE);
        return;
    }
    int result = sink->waiting_events ? write_waiting(sink) : 0;
    note_result(sink, result ? result : end_session(sink, FL_SESSION_COMPLETED));
}

struct fl_sink_counters fl_sink_counters(const struct fl_sink *sink)
{
    return sink ? sink->counters : (struct fl_sink_counters){ 0 };
}
