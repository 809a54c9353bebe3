/* Recovery and retention. Any writer does both for the whole folder. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"
#include "formats/stormlog/folder.h"
#include "formats/stormlog/sink_ledger.h"
#include "recording/totals.h"
#include "sources/procfs.h"

enum {
    CHUNK = 64 << 10
};

struct upkeep {
    struct fl_ledger *ledger;
    int folder;
    const struct fl_sink_session *own;
    int64_t files_now; /* in seconds, by the clock that dates the folder's files */
};

static int open_segment(int folder, const struct fl_sink_segment *segment, int mode)
{
    return openat(folder, segment->name.text, mode | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
}

/* A data set's files may be named as segments are. */
static bool holds_events(int folder, const char *name)
{
    static const char key[] = "\"allocator_allocated_bytes\"";
    struct fl_sink_segment segment = { .name = fl_sink_name(name, "") };
    int fd = fl_segment_number(name) ? open_segment(folder, &segment, O_RDONLY) : -1;
    char head[CHUNK];
    ssize_t got = fd < 0 ? 0 : read(fd, head, sizeof head);
    fl_close(&fd);
    return got > 0 && memmem(head, (size_t)got, key, strlen(key));
}

static bool has_events(int folder)
{
    DIR *entries = fl_open_entries(folder, ".");
    bool found = false;
    for (const struct dirent *entry; entries && !found && (entry = readdir(entries));)
        found = holds_events(folder, entry->d_name);
    if (entries)
        closedir(entries);
    return found;
}

int fl_check_manifest(int folder)
{
    struct fl_buffer text = { 0 };
    struct fl_ledger ledger = { 0 };
    int result = fl_read_file(folder, FL_SINK_MANIFEST, &text, FL_LARGEST_MANIFEST);
    bool ours = result == -ENOENT || (!result && (!text.len || strstr(text.data, FL_SINK_FORMAT)));
    if (!ours && !result)
        ours =
            has_events(folder) && fl_ledger_add_file(&ledger, folder, FL_SINK_MANIFEST) != -EPROTO;
    fl_ledger_free(&ledger);
    fl_buffer_free(&text);
    return ours || result == -ESTALE ? 0 : result ? result : -EPROTO;
}

/* Counts its lines, and cuts off a last one that is not whole. */
static void close_segment(int folder, struct fl_sink_segment *segment)
{
    int fd = open_segment(folder, segment, O_RDWR);
    segment->closed = true;
    if (fd < 0)
        return;
    char chunk[CHUNK];
    int64_t at = 0, events = 0, whole = 0;
    ssize_t got;
    for (; (got = read(fd, chunk, sizeof chunk)) > 0; at += got) {
        for (const char *end = chunk; (end = memchr(end, '\n', (size_t)(chunk + got - end)));
             end++) {
            events += at + (end - chunk) > whole;
            whole = at + (end - chunk) + 1;
        }
    }
    if (got == 0) {
        segment->events = events;
        segment->size = whole < at && ftruncate(fd, whole) ? at : whole;
    }
    close(fd);
}

/* Or FL_UNKNOWN. */
static int64_t last_event_time(int folder, const struct fl_sink_segment *segment)
{
    static const char key[] = "\"timestamp_ns\":";
    int fd = open_segment(folder, segment, O_RDONLY);
    if (fd < 0)
        return FL_UNKNOWN;
    char tail[CHUNK];
    ssize_t got = pread(fd, tail, sizeof tail - 1, fl_max(lseek(fd, 0, SEEK_END) - (CHUNK - 1), 0));
    close(fd);
    tail[fl_max(got, 0)] = '\0';
    int64_t time = FL_UNKNOWN;
    for (const char *at = tail; (at = strstr(at, key));)
        time = fl_max(time, fl_proc_number(at += strlen(key)));
    return time;
}

static bool is_of(const struct fl_sink_segment *segment, const struct fl_sink_session *session)
{
    return segment->session && strcmp(segment->session, session->origin.session) == 0;
}

/* Or NULL. The ledger is in order. */
static const struct fl_sink_segment *last_segment(const struct fl_ledger *ledger,
                                                  const struct fl_sink_session *session)
{
    for (size_t i = ledger->segment_count; i-- > 0;)
        if (is_of(&ledger->segments[i], session))
            return &ledger->segments[i];
    return NULL;
}

static int64_t last_sign(const struct upkeep *upkeep, const struct fl_sink_session *session)
{
    const struct fl_sink_segment *last = last_segment(upkeep->ledger, session);
    return fl_max(session->started, last ? last_event_time(upkeep->folder, last) : FL_UNKNOWN);
}

/* Stormlog's own writers leave only a host, a pid and their events. */
static bool stranger_lives(const struct upkeep *upkeep, const struct fl_sink_session *session)
{
    int64_t now = fl_read_clock(CLOCK_REALTIME), pid = session->origin.numbers.pid;
    if (strcmp(session->origin.host, upkeep->own->origin.host) != 0 || pid <= 0 || pid > INT_MAX)
        return last_sign(upkeep, session) > now - FL_WRITER_SILENCE_S * FL_SECOND;
    struct fl_stat stat;
    if (!fl_read_stat((pid_t)pid, &stat))
        return kill((pid_t)pid, 0) == 0 || errno == EPERM;
    int64_t born = now - fl_read_clock(CLOCK_BOOTTIME) + fl_ticks_to_time(stat.start_ticks);
    return !stat.zombie && born - FL_WRITER_SILENCE_S * FL_SECOND < session->started;
}

static bool lives(const struct upkeep *upkeep, const struct fl_sink_session *session)
{
    if (!session->has_writer)
        return stranger_lives(upkeep, session);
    /* Files may be dated by a clock that is behind ours. */
    struct fl_identity writer = session->writer;
    writer.shipped_every_s =
        (uint32_t)(FL_WRITER_SILENCE_S / 2 + fl_max(time(NULL) - upkeep->files_now, 0));
    return fl_identity_writing(&writer, upkeep->folder,
                               fl_sink_name(FL_WRITER_FILE, session->origin.session).text);
}

static void remove_own_file(int folder, const char *prefix, const struct fl_sink_session *session)
{
    unlinkat(folder, fl_sink_name(prefix, session->origin.session).text, 0);
}

/* It may have ended properly since its file was read, so that is read again. */
static bool has_news(const struct upkeep *upkeep, const struct fl_sink_session *session)
{
    struct fl_ledger latest = { 0 };
    bool same =
        fl_ledger_add_file(&latest, upkeep->folder,
                           fl_sink_name(FL_WRITER_FILE, session->origin.session).text) == 0 &&
        latest.session_count == 1 && latest.sessions[0].status == session->status;
    for (size_t i = 0; same && i < latest.segment_count; i++)
        same = latest.segments[i].closed ||
               fl_ledger_segment(upkeep->ledger, latest.segments[i].name.text);
    fl_ledger_free(&latest);
    return !same;
}

static int end_session(const struct upkeep *upkeep, struct fl_sink_session *session)
{
    struct fl_ledger *ledger = upkeep->ledger;
    if (session->has_writer && has_news(upkeep, session))
        return 0;
    for (size_t i = 0; i < ledger->segment_count; i++)
        if (!ledger->segments[i].closed && is_of(&ledger->segments[i], session))
            close_segment(upkeep->folder, &ledger->segments[i]);
    if (session->status == FL_SESSION_RUNNING) {
        session->status = FL_SESSION_INTERRUPTED;
        session->ended = last_sign(upkeep, session);
    }
    if (!session->has_writer)
        return 0;
    session->gone = true;
    remove_own_file(upkeep->folder, FL_SPARE_FILE, session);
    remove_own_file(upkeep->folder, FL_DRAFT_FILE, session);
    /* In a sticky folder another user's file cannot be replaced, and is judged anew each time. */
    int result = fl_ledger_save(ledger, session, upkeep->folder, upkeep->own->origin.session, true);
    return result == -EPERM ? 0 : result;
}

/* While others write, a new one may be one of theirs that was not listed a moment ago. */
static int adopt_strays(const struct upkeep *upkeep, bool alone)
{
    DIR *entries = fl_open_entries(upkeep->folder, ".");
    if (!entries)
        return -errno;
    int result = 0;
    for (const struct dirent *entry; !result && (entry = readdir(entries));) {
        struct stat status;
        if (!fl_segment_number(entry->d_name) || fl_ledger_segment(upkeep->ledger, entry->d_name) ||
            fstatat(upkeep->folder, entry->d_name, &status, 0))
            continue;
        if (status.st_mtime > upkeep->files_now - FL_WRITER_SILENCE_S && !(alone && status.st_size))
            continue;
        if (status.st_size && !holds_events(upkeep->folder, entry->d_name))
            continue;
        struct fl_ledger latest = { 0 };
        bool claimed =
            fl_ledger_read(&latest, upkeep->folder) || fl_ledger_segment(&latest, entry->d_name);
        fl_ledger_free(&latest);
        struct fl_sink_segment stray = { .name = fl_sink_name(entry->d_name, "") };
        if (claimed)
            continue;
        close_segment(upkeep->folder, &stray);
        result = fl_ledger_add_segment(upkeep->ledger, &stray);
    }
    closedir(entries);
    return result;
}

int fl_ledger_recover(struct fl_ledger *ledger, int folder, const struct fl_sink_session *own)
{
    struct stat status;
    if (fstatat(folder, fl_sink_name(FL_WRITER_FILE, own->origin.session).text, &status, 0))
        return -errno;
    struct upkeep upkeep = { ledger, folder, own, status.st_mtime };
    bool alone = true;
    int result = 0;
    fl_ledger_tidy(ledger, folder);
    for (size_t i = 0; !result && i < ledger->session_count; i++) {
        struct fl_sink_session *session = &ledger->sessions[i];
        bool in_doubt =
            session->has_writer ? !session->gone : session->status == FL_SESSION_RUNNING;
        if (!in_doubt || strcmp(session->origin.session, own->origin.session) == 0)
            continue;
        if (lives(&upkeep, session))
            alone = false;
        else
            result = end_session(&upkeep, session);
    }
    /* Those of a manifest without sessions, or of a session that was ended by Stormlog. */
    for (size_t i = 0; i < ledger->segment_count; i++) {
        const struct fl_sink_session *session =
            fl_ledger_session(ledger, ledger->segments[i].session);
        if (!ledger->segments[i].closed && alone &&
            (!session || session->status != FL_SESSION_RUNNING))
            close_segment(folder, &ledger->segments[i]);
    }
    result = result ? result : adopt_strays(&upkeep, alone);
    fl_ledger_tidy(ledger, folder);
    return result;
}

/* The newest stays so that its number is never used again. With more ranks than files, each still
 * keeps its last. */
static bool is_kept(const struct fl_ledger *ledger, size_t index, const struct fl_sink_session *own)
{
    const struct fl_sink_segment *segment = &ledger->segments[index];
    const struct fl_sink_session *session = fl_ledger_session(ledger, segment->session);
    if (!segment->closed || index + 1 == ledger->segment_count)
        return true;
    return session && last_segment(ledger, session) == segment &&
           (session->status == FL_SESSION_RUNNING || session->ended >= own->started);
}

void fl_ledger_prune(struct fl_ledger *ledger, int folder, const struct fl_sink_session *own,
                     const struct fl_sink_settings *settings, struct fl_sink_counters *counters)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < ledger->segment_count; i++)
        bytes = fl_saturated_sum(bytes, ledger->segments[i].size);
    for (size_t i = 0;
         i < ledger->segment_count &&
         ((int64_t)ledger->segment_count > settings->most_files || bytes > settings->most_bytes);) {
        const struct fl_sink_segment *segment = &ledger->segments[i];
        int refusal = is_kept(ledger, i, own)                   ? EBUSY
                      : unlinkat(folder, segment->name.text, 0) ? errno
                                                                : 0;
        if (refusal && refusal != ENOENT) {
            i++;
            continue;
        }
        counters->pruned_segments += !refusal;
        counters->pruned_bytes =
            fl_saturated_sum(counters->pruned_bytes, refusal ? 0 : segment->size);
        bytes -= segment->size;
        fl_ledger_remove_segment(ledger, i);
    }
    counters->retained_files = (int64_t)ledger->segment_count;
    counters->retained_bytes = bytes;
}

void fl_clear_writers(int folder)
{
    struct fl_ledger all = { 0 }, manifest = { 0 };
    bool over = fl_ledger_read(&all, folder) == 0 &&
                fl_ledger_add_file(&manifest, folder, FL_SINK_MANIFEST) == 0;
    for (size_t i = 0; over && i < all.session_count; i++) {
        const struct fl_sink_session *session = &all.sessions[i];
        const struct fl_sink_session *listed =
            fl_ledger_session(&manifest, session->origin.session);
        over =
            !session->has_writer || (session->gone && listed && listed->status == session->status);
    }
    for (size_t i = 0; over && i < all.session_count; i++)
        if (all.sessions[i].has_writer)
            remove_own_file(folder, FL_WRITER_FILE, &all.sessions[i]);
    fl_ledger_free(&manifest);
    fl_ledger_free(&all);
}
