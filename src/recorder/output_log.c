/* Output spends a budget that refills with time. While there is some, everything is stored. Once
 * it runs out the log is throttled: it lets the rings overflow, and now and then grants the newest
 * bytes a place. */
#include "recorder/output_log.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "recorder/output_lines.h"

#define MAX_BURST (32 * FL_MIB)
#define MAX_REFILL FL_MIB /* each second */
#define DRAIN_TIME (3 * FL_MILLISECOND)
#define CLOSE_TIME (250 * FL_MILLISECOND)
#define BACKLOG_NAP_US 1000
#define SLICE (4 * FL_KIB) /* fed between looks at the budget and the clock */

/* A skip leaves at least this much, so the job's last words are kept whenever it ends. */
#define NEWEST (16 * FL_KIB)
/* So little is granted without a budget, so that a job that has calmed down is not delayed. */
#define TRICKLE FL_KIB
#define MIN_GRANT_PERIOD (90 * FL_MILLISECOND)
#define MAX_GRANT_PERIOD (2 * FL_SECOND)
/* Redraws store nothing but take time to read, so this many bytes of them cost one. */
#define REDRAW_DISCOUNT 8

struct console {
    struct fl_output_ring *ring;
    int64_t granted;       /* bytes that may be fed whatever the budget says */
    int64_t reported_drop; /* the track's "dropped_bytes" */
    size_t used;           /* of the chunk */
    struct fl_output_lines lines;
    struct fl_output_chunk chunk;
};

struct fl_output_log {
    struct fl_writer *writer;
    uint32_t job;
    const struct fl_secrets *secrets;
    struct fl_pulses *pulses;
    int64_t origin;
    int64_t budget, burst, refill_per_second;
    int64_t refilled_at, granted_at;
    bool throttled;
    struct console **consoles;
    size_t console_count, capacity;
};

struct fl_output_log *fl_output_log_open(int64_t max_size, struct fl_writer *writer, uint32_t job,
                                         const struct fl_secrets *secrets, int64_t origin)
{
    struct fl_output_log *log = malloc(sizeof *log);
    if (!log)
        return NULL;
    int64_t burst = fl_min(MAX_BURST, max_size / 8);
    *log = (struct fl_output_log){ .writer = writer,
                                   .job = job,
                                   .secrets = secrets,
                                   .origin = origin,
                                   .budget = burst,
                                   .burst = burst,
                                   .refill_per_second = fl_min(MAX_REFILL, max_size / 600),
                                   .refilled_at = fl_now() };
    return log;
}

bool fl_output_log_add(struct fl_output_log *log, const struct fl_console_feed *feed)
{
    /* Not calloc, which may touch the buffers of hundreds of consoles that print little. */
    struct console *console = malloc(sizeof *console);
    if (!console || !FL_RESERVE(log->consoles, log->capacity, log->console_count + 1)) {
        free(console);
        return false;
    }
    memset(console, 0, offsetof(struct console, chunk.bytes));
    log->consoles[log->console_count++] = console;
    console->ring = feed->ring;
    console->lines.writer = log->writer;
    console->lines.secrets = log->secrets;
    console->lines.pulses = log->pulses;
    console->lines.track =
        fl_writer_track(log->writer, "console", log->job,
                        FL_ATTRS(FL_TEXT("name", feed->name), FL_NUMBER("terminal", feed->terminal),
                                 FL_NUMBER("dropped_bytes", 0)));
    return true;
}

/* `console_count` if there is none. */
static size_t place_of(const struct fl_output_log *log, const struct fl_output_ring *ring)
{
    size_t at = 0;
    while (at < log->console_count && log->consoles[at]->ring != ring)
        at++;
    return at;
}

void fl_output_log_label(struct fl_output_log *log, const struct fl_output_ring *ring,
                         struct fl_attr label)
{
    size_t at = place_of(log, ring);
    if (at < log->console_count)
        fl_writer_annotate(log->writer, log->consoles[at]->lines.track, FL_ATTRS(label));
}

void fl_output_log_share(struct fl_output_log *log, struct fl_pulses *pulses)
{
    if (!log)
        return;
    log->pulses = pulses;
    for (size_t i = 0; i < log->console_count; i++)
        log->consoles[i]->lines.pulses = pulses;
}

static int64_t left_in_chunk(const struct console *console)
{
    return (int64_t)(console->chunk.len - console->used);
}

static int64_t waiting(const struct console *console)
{
    return left_in_chunk(console) + (int64_t)fl_output_ring_unread(console->ring);
}

/* False if the console has nothing to feed. */
static bool load_chunk(struct console *console)
{
    if (left_in_chunk(console) > 0)
        return true;
    if (!fl_output_ring_take(console->ring, &console->chunk))
        return false;
    console->used = 0;
    if (console->chunk.missed)
        fl_output_lines_gap(&console->lines, (int64_t)console->chunk.missed);
    return true;
}

static void drop_from_chunk(struct console *console, int64_t bytes)
{
    if (bytes <= 0)
        return;
    console->used += (size_t)bytes;
    fl_output_lines_gap(&console->lines, bytes);
}

static void grant_newest(struct console *console, int64_t keep)
{
    if ((int64_t)fl_output_ring_unread(console->ring) >= keep) {
        drop_from_chunk(console, left_in_chunk(console));
        fl_output_ring_skip(console->ring, (size_t)keep);
        load_chunk(console);
    }
    drop_from_chunk(console, fl_min(waiting(console) - keep, left_in_chunk(console)));
    console->granted = waiting(console);
}

static void refill(struct fl_output_log *log, int64_t now)
{
    int64_t earned = (int64_t)(fl_seconds(now - log->refilled_at) * (double)log->refill_per_second);
    if (earned == 0) /* let the time add up */
        return;
    log->budget = fl_min(log->burst, log->budget + earned);
    log->refilled_at = now;
}

/* Among how many the budget is to be divided. A job's own two consoles count as one. */
static int64_t count_floods(const struct fl_output_log *log)
{
    int64_t floods = 0;
    for (size_t i = 0; i < log->console_count; i++)
        floods += waiting(log->consoles[i]) > TRICKLE;
    return floods > FL_MAX_CONSOLES ? floods : 1;
}

static void review_throttle(struct fl_output_log *log, int64_t now)
{
    if (now - log->granted_at < MIN_GRANT_PERIOD)
        return;
    int64_t total = 0;
    for (size_t i = 0; i < log->console_count; i++)
        total += waiting(log->consoles[i]);
    if (total <= log->budget) {
        log->throttled = false;
        return;
    }
    int64_t share = log->budget / count_floods(log);
    if (total > TRICKLE && share < NEWEST && now - log->granted_at < MAX_GRANT_PERIOD)
        return;
    /* Each console has a share of its own, so a flood on one leaves the other's lines alone. */
    for (size_t i = 0; i < log->console_count; i++)
        grant_newest(log->consoles[i], fl_max(NEWEST, share));
    log->granted_at = now;
}

/* Of the consoles that may be fed, the one with the oldest bytes; or NULL. */
static struct console *next_console(struct fl_output_log *log)
{
    struct console *oldest = NULL;
    for (size_t i = 0; i < log->console_count; i++) {
        struct console *console = log->consoles[i];
        if ((!log->throttled || console->granted > 0) && load_chunk(console) &&
            (!oldest || console->chunk.time < oldest->chunk.time))
            oldest = console;
    }
    return oldest;
}

static void feed_slice(struct fl_output_log *log, struct console *console)
{
    int64_t len = fl_min(SLICE, left_in_chunk(console));
    int64_t stored_before = console->lines.stored_bytes;
    fl_output_lines_feed(&console->lines, console->chunk.bytes + console->used, (size_t)len,
                         fl_max(0, console->chunk.time - log->origin));
    console->used += (size_t)len;
    console->granted = fl_max(0, console->granted - len);
    int64_t cost = fl_max(console->lines.stored_bytes - stored_before, len / REDRAW_DISCOUNT);
    log->budget = fl_max(0, log->budget - cost);
    log->throttled |= log->budget == 0;
}

/* True if time ran out first. */
static bool feed_until(struct fl_output_log *log, int64_t deadline)
{
    for (struct console *console; (console = next_console(log));) {
        feed_slice(log, console);
        if (fl_now() >= deadline)
            return true;
    }
    return false;
}

bool fl_output_log_drain(struct fl_output_log *log)
{
    if (fl_writer_backlogged(log->writer))
        return false;
    int64_t now = fl_now();
    refill(log, now);
    if (log->throttled)
        review_throttle(log, now);
    return feed_until(log, now + DRAIN_TIME);
}

static void report_drop(struct fl_output_log *log, struct console *console)
{
    if (console->reported_drop == console->lines.dropped_bytes)
        return;
    console->reported_drop = console->lines.dropped_bytes;
    fl_writer_annotate(log->writer, console->lines.track,
                       FL_ATTRS(FL_NUMBER("dropped_bytes", console->reported_drop)));
}

void fl_output_log_snapshot(struct fl_output_log *log)
{
    for (size_t i = 0; i < log->console_count; i++) {
        fl_output_lines_snapshot(&log->consoles[i]->lines);
        report_drop(log, log->consoles[i]);
    }
}

static int64_t last_share(const struct fl_output_log *log)
{
    return fl_writer_backlogged(log->writer) ? NEWEST
                                             : fl_max(NEWEST, log->budget / count_floods(log));
}

static void finish(struct fl_output_log *log, struct console *console)
{
    fl_output_lines_finish(&console->lines);
    report_drop(log, console);
    free(console);
}

void fl_output_log_remove(struct fl_output_log *log, const struct fl_output_ring *ring,
                          int64_t importance)
{
    size_t at = place_of(log, ring);
    if (at == log->console_count)
        return;
    struct console *console = log->consoles[at];
    uint32_t track = console->lines.track;
    grant_newest(console, last_share(log));
    while (console->granted > 0 && load_chunk(console))
        feed_slice(log, console);
    finish(log, console);
    fl_writer_retire(log->writer, track, importance);
    log->consoles[at] = log->consoles[--log->console_count];
}

void fl_output_log_close(struct fl_output_log *log)
{
    if (!log)
        return;
    /* A lingering child may still be printing, hence the deadline. */
    int64_t deadline = fl_now() + CLOSE_TIME;
    for (bool more = true; more && fl_now() < deadline;) {
        /* A writer that is only a moment behind must not cost the end of the output. */
        if (fl_writer_backlogged(log->writer))
            usleep(BACKLOG_NAP_US);
        else
            more = fl_output_log_drain(log) || fl_writer_backlogged(log->writer);
    }
    int64_t keep = last_share(log);
    log->throttled = true;
    for (size_t i = 0; i < log->console_count; i++)
        grant_newest(log->consoles[i], keep);
    feed_until(log, INT64_MAX);
    for (size_t i = 0; i < log->console_count; i++)
        finish(log, log->consoles[i]);
    free((void *)log->consoles);
    free(log);
}
