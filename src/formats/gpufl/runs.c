/* Sessions become processes, and processes that overlap in time a run. One run gets tracks. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "formats/gpufl/parts.h"

/* The year 2001. A clock that counts from boot never gets so far. */
#define EARLIEST_DATE (1000000000 * FL_SECOND)

enum {
    RUNS_NAMED = 8
};

struct run {
    size_t first, count; /* of the sessions in order */
    uint32_t id;
    bool interrupted, failed;
};

struct runs {
    struct fl_gpufl_log *log;
    uint32_t *order; /* the sessions that have any time, by their first */
    struct run *items;
    size_t session_count, count;
};

static struct fl_gpufl_session *session_at(const struct runs *runs, size_t place)
{
    return &runs->log->sessions[runs->order[place]];
}

static int by_first_time(const void *left, const void *right, void *sessions)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    const struct fl_gpufl_session *all = sessions;
    if (all[a].first != all[b].first)
        return all[a].first < all[b].first ? -1 : 1;
    return (a > b) - (a < b);
}

/* The first segment comes to stand for the whole process. */
static void join_segments(const struct runs *runs)
{
    struct fl_gpufl_log *log = runs->log;
    struct fl_gpufl_map leaders = { 0 };
    for (size_t i = 0; i < runs->session_count; i++) {
        struct fl_gpufl_session *session = session_at(runs, i);
        const int64_t key[] = { session->chain, session->host, session->pid };
        uint32_t *leader =
            session->chain ? fl_gpufl_value(log, &leaders, key, sizeof key, sizeof *leader) : NULL;
        if (!leader)
            continue;
        *leader = *leader ? *leader : runs->order[i] + 1;
        struct fl_gpufl_session *whole = &log->sessions[session->leader = *leader - 1];
        whole->last = fl_max(whole->last, session->last);
        whole->end = session->end;
        whole->exit_code = session->exit_code;
        whole->signal = session->signal;
    }
    fl_gpufl_map_free(&leaders);
}

/* Without a session's id it is the pid, and after its first use a count too. */
static uint32_t name_run(struct fl_gpufl_log *log, struct fl_gpufl_map *uses,
                         const struct fl_gpufl_session *session)
{
    const int64_t key[] = { session->id, session->id ? 0 : session->pid };
    size_t *used = fl_gpufl_value(log, uses, key, sizeof key, sizeof *used);
    struct fl_buffer text = { 0 };
    if (session->id)
        fl_buffer_puts(&text, fl_gpufl_text(log, session->id));
    else
        fl_buffer_printf(&text, "pid-%" PRId64, fl_or(session->pid, 0));
    if (used && ++*used > 1)
        fl_buffer_printf(&text, "-%zu", *used);
    uint32_t name = fl_gpufl_name(log, fl_buffer_text(&text), text.len);
    log->failed |= !name;
    fl_buffer_free(&text);
    return name;
}

static void group(struct runs *runs)
{
    struct fl_gpufl_map uses = { 0 };
    int64_t last = FL_UNKNOWN;
    for (size_t i = 0; i < runs->session_count; i++) {
        const struct fl_gpufl_session *session = session_at(runs, i);
        bool leads = session->leader == runs->order[i];
        bool forked = i && session->id && session->id == session_at(runs, i - 1)->id;
        if (!i || (leads && !forked && !runs->log->is_table && session->first > last))
            runs->items[runs->count++] =
                (struct run){ .first = i, .id = name_run(runs->log, &uses, session) };
        struct run *run = &runs->items[runs->count - 1];
        run->count++;
        run->interrupted |= leads && session->end == FL_UNKNOWN;
        run->failed |= session->signal > 0 || session->exit_code > 0;
        last = fl_max(last, session->last);
    }
    fl_gpufl_map_free(&uses);
}

static bool is_called(const struct runs *runs, uint32_t name, const char *wanted, bool whole)
{
    const char *text = fl_gpufl_text(runs->log, name);
    return text && (whole ? strcmp(text, wanted) == 0 : fl_starts_with(text, wanted));
}

/* How many runs have that id, or a session that has; *found is the last. */
static size_t find(const struct runs *runs, const char *wanted, bool whole,
                   const struct run **found)
{
    size_t matches = 0;
    for (const struct run *run = runs->items; run < runs->items + runs->count; run++) {
        bool match = is_called(runs, run->id, wanted, whole);
        for (size_t i = run->first; i < run->first + run->count && !match; i++)
            match = is_called(runs, session_at(runs, i)->id, wanted, whole) ||
                    is_called(runs, session_at(runs, i)->chain, wanted, whole);
        *found = match ? run : *found;
        matches += match;
    }
    return matches;
}

/* The newest first. */
static void list(const struct runs *runs, size_t count, struct fl_buffer *out)
{
    for (size_t i = 0; i < count && i < RUNS_NAMED; i++) {
        const struct run *run = &runs->items[count - 1 - i];
        const char *app = fl_gpufl_text(runs->log, session_at(runs, run->first)->app);
        fl_buffer_printf(out, "%s%.48s (%.32s%s)", i ? ", " : "", fl_gpufl_text(runs->log, run->id),
                         app ? app : "unnamed",
                         run->failed        ? ", failed"
                         : run->interrupted ? ", no shutdown"
                                            : "");
    }
    if (count > RUNS_NAMED)
        fl_buffer_printf(out, " and %zu more", count - RUNS_NAMED);
}

static const struct run *choose(const struct runs *runs, struct fl_error *error)
{
    const char *wanted = fl_import_wanted_run(runs->log->import);
    const struct run *chosen = &runs->items[runs->count - 1];
    struct fl_buffer others = { 0 };
    list(runs, runs->count - !wanted, &others);
    size_t matches =
        wanted && !find(runs, wanted, true, &chosen) ? find(runs, wanted, false, &chosen) : 1;
    if (matches != 1)
        fl_fail(error, 0, "%s '%s' in gpufl's logs, which hold %s",
                matches ? "several runs begin with" : "there is no run", wanted,
                fl_buffer_text(&others));
    else if (!wanted && runs->count > 1)
        fl_import_note(runs->log->import,
                       "gpufl's logs hold %zu runs, and this is the newest; --run chooses %s",
                       runs->count, fl_buffer_text(&others));
    fl_buffer_free(&others);
    return matches == 1 ? chosen : NULL;
}

static void add_process(struct fl_gpufl_log *log, struct fl_gpufl_session *session, uint32_t host)
{
    const char *app = fl_gpufl_text(log, session->app);
    log->process_count++;
    session->job =
        fl_import_job(log->import, fl_gpufl_text(log, session->host ? session->host : host));
    session->process = fl_import_track(
        log->import, "process", session->job,
        FL_ATTRS(FL_NUMBER("pid", session->pid), FL_TEXT("command", app), FL_TEXT("app", app),
                 FL_TEXT("session_id", fl_gpufl_text(log, session->id)), FL_NUMBER("probed", 1),
                 FL_TIME("start", session->first),
                 FL_TIME("end", session->end == FL_UNKNOWN ? FL_UNKNOWN : session->last)));
    for (size_t i = 0; i < FL_COUNT(session->labels); i++)
        fl_import_annotate(
            log->import, session->process,
            FL_ATTRS(FL_TEXT(fl_gpufl_labels[i], fl_gpufl_text(log, session->labels[i]))));
}

/* The host of the sessions that name none, if the others agree. */
static uint32_t sole_host(const struct runs *runs, const struct run *run)
{
    uint32_t host = 0;
    for (size_t i = run->first; i < run->first + run->count; i++) {
        uint32_t own = session_at(runs, i)->host;
        if (own && host && own != host)
            return 0;
        host = own ? own : host;
    }
    return host;
}

/* A job is called after its first process, and has ended if all have. */
static void describe_jobs(const struct runs *runs, const struct run *run)
{
    struct fl_gpufl_log *log = runs->log;
    struct fl_gpufl_map jobs = { 0 };
    struct job {
        uint32_t track;
        int64_t end, exit_code, signal;
    };
    for (size_t i = run->first; i < run->first + run->count; i++) {
        const struct fl_gpufl_session *session = &log->sessions[session_at(runs, i)->leader];
        struct job *job =
            fl_gpufl_value(log, &jobs, &session->job, sizeof session->job, sizeof *job);
        if (!job)
            break;
        if (!job->track) {
            *job = (struct job){ session->job, 0, FL_UNKNOWN, FL_UNKNOWN };
            fl_import_annotate(log->import, job->track,
                               FL_ATTRS(FL_TEXT("command", fl_gpufl_text(log, session->app)),
                                        FL_NUMBER("interval", session->interval)));
        }
        job->exit_code = fl_max(job->exit_code, session->exit_code);
        job->signal = fl_max(job->signal, session->signal);
        job->end = fl_max(job->end, session->end == FL_UNKNOWN ? FL_NEVER : session->last);
    }
    for (size_t i = 0; i < jobs.keys.count; i++) {
        const struct job *job = (struct job *)jobs.values + i;
        if (job->end == FL_NEVER)
            continue;
        struct fl_attrs status =
            FL_ATTRS(FL_NUMBER("signal", job->signal),
                     FL_NUMBER("exit_code", job->signal > 0 ? FL_UNKNOWN : job->exit_code));
        fl_import_annotate(log->import, job->track, FL_ATTRS(FL_TIME("end", job->end)));
        fl_import_annotate(log->import, job->track, status);
        /* Of several, it is not known which was the command. */
        if (log->process_count == 1 && fl_max(job->signal, job->exit_code) != FL_UNKNOWN) {
            uint32_t process = session_at(runs, run->first)->process;
            fl_import_annotate(log->import, process, status);
            fl_import_annotate(log->import, process, FL_ATTRS(FL_NUMBER("root", 1)));
        }
    }
    fl_gpufl_map_free(&jobs);
}

static void add_tracks(const struct runs *runs, const struct run *run)
{
    struct fl_gpufl_log *log = runs->log;
    uint32_t host = sole_host(runs, run);
    for (size_t i = run->first; i < run->first + run->count; i++) {
        struct fl_gpufl_session *session = session_at(runs, i);
        struct fl_gpufl_session *leader = &log->sessions[session->leader];
        if (!leader->process)
            add_process(log, leader, host);
        session->job = leader->job;
        session->process = leader->process;
    }
    describe_jobs(runs, run);
    if (session_at(runs, run->first)->first < EARLIEST_DATE)
        fl_import_has_no_date(log->import);
}

static int open_run(const struct runs *runs, struct fl_error *error)
{
    const struct run *chosen = choose(runs, error);
    if (!chosen)
        return -ENOENT;
    const char **ids = calloc(runs->count + 1, sizeof *ids);
    runs->log->failed |= !ids;
    for (size_t i = 0; ids && i < runs->count; i++)
        ids[i] = fl_gpufl_text(runs->log, runs->items[i].id);
    if (ids)
        fl_import_name_run(runs->log->import, ids[chosen - runs->items], ids, runs->count);
    free((void *)ids);
    add_tracks(runs, chosen);
    return 0;
}

int fl_gpufl_choose_run(struct fl_gpufl_log *log, const char *path, struct fl_error *error)
{
    struct runs runs = { .log = log,
                         .order = calloc(log->session_count + 1, sizeof *runs.order),
                         .items = calloc(log->session_count + 1, sizeof *runs.items) };
    int result = 0;
    if (runs.order && runs.items) {
        for (uint32_t i = 0; i < log->session_count; i++)
            if (log->sessions[i].first != FL_UNKNOWN)
                runs.order[runs.session_count++] = i;
        qsort_r(runs.order, runs.session_count, sizeof *runs.order, by_first_time, log->sessions);
        join_segments(&runs);
        group(&runs);
        if (!runs.count)
            result = fl_fail(error, -EINVAL, "'%s' is gpufl's, but has no event with a time", path);
        else if (!log->failed)
            result = open_run(&runs, error);
    } else {
        log->failed = true;
    }
    free(runs.order);
    free(runs.items);
    return result;
}
