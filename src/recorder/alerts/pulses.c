#include "recorder/alerts/pulses.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"

#define SAME_BEAT (5 * FL_MILLISECOND)
#define STEADY_BEATS 5
#define STEADY_TIME (150 * FL_MILLISECOND)
#define OVERDUE (400 * FL_MILLISECOND)
#define OVERDUE_GAPS 3
/* A rhythm that ended longer than this before a silence belongs to an earlier part of the job. */
#define RECENT (10 * FL_SECOND)
#define RECENT_GAPS 20
#define SHAPE_BYTES 48
#define CONTENT_BYTES 128
/* Where standard error is a file, our own lines come back as the job's. */
#define OURS "floodline: "

static bool is_steady(const struct fl_pulse *pulse)
{
    return pulse->count >= STEADY_BEATS && pulse->last - pulse->first >= STEADY_TIME;
}

/* Lines that come once must not push out a rhythm. */
static bool is_worth_less(const struct fl_pulse *a, const struct fl_pulse *b, int64_t time)
{
    bool a_lives = is_steady(a) && time - a->last < RECENT + RECENT_GAPS * a->gap;
    bool b_lives = is_steady(b) && time - b->last < RECENT + RECENT_GAPS * b->gap;
    return a_lives != b_lives ? b_lives : a->last < b->last;
}

static void beat(struct fl_pulses *pulses, uint32_t key, uint32_t content, int64_t time)
{
    struct fl_pulse *pulse = pulses->items, *end = pulse + FL_MAX_PULSES;
    while (pulse < end && (pulse->key != key || !pulse->count))
        pulse++;
    if (pulse == end) {
        pulse = pulses->items;
        for (struct fl_pulse *other = pulse + 1; other < end; other++)
            pulse = is_worth_less(other, pulse, time) ? other : pulse;
        *pulse = (struct fl_pulse){ key, content, time, time, 0, 1, true, true };
        return;
    }
    pulse->changes = content != pulse->content;
    pulse->content = content;
    pulse->fresh = true;
    int64_t gap = time - pulse->last;
    if (gap < SAME_BEAT)
        return;
    pulse->gap = pulse->count == 1 ? gap : pulse->gap + (gap - pulse->gap) / 4;
    pulse->last = time;
    pulse->count++;
}

void fl_pulses_step(struct fl_pulses *pulses, uint32_t thread, int64_t time)
{
    if (pulses)
        beat(pulses, thread, (uint32_t)time, time);
}

static uint32_t mix(uint32_t hash, unsigned char byte)
{
    return (hash ^ byte) * 16777619U;
}

/* A line's shape is its first letters. */
void fl_pulses_line(struct fl_pulses *pulses, const char *text, size_t len, int64_t time)
{
    if (!pulses || !len || (len >= strlen(OURS) && memcmp(text, OURS, strlen(OURS)) == 0))
        return;
    uint32_t shape = 2166136261U, content = (uint32_t)len;
    for (size_t i = 0; i < len && i < CONTENT_BYTES; i++) {
        unsigned char byte = (unsigned char)text[i];
        content = content * 31 + byte;
        if (i < SHAPE_BYTES && (unsigned)(byte | ' ') - 'a' < 26)
            shape = mix(shape, byte);
    }
    beat(pulses, shape, content, time);
}

bool fl_pulses_fresh(const struct fl_pulses *pulses)
{
    for (size_t i = 0; i < FL_MAX_PULSES; i++)
        if (pulses->items[i].fresh)
            return true;
    return false;
}

/* Whether a steady pulse stopped when the main threads did. */
static bool has_lost_rhythm(const struct fl_pulses *pulses, int64_t now, int64_t moved_by)
{
    for (const struct fl_pulse *pulse = pulses->items; pulse < pulses->items + FL_MAX_PULSES;
         pulse++) {
        int64_t slack = fl_max(OVERDUE, OVERDUE_GAPS * pulse->gap);
        if (is_steady(pulse) && now - pulse->last > slack &&
            llabs(moved_by - pulse->last) <= slack + FL_SECOND)
            return true;
    }
    return false;
}

enum fl_heard fl_pulses_review(struct fl_pulses *pulses, int64_t now, int64_t moved_after,
                               int64_t moved_by)
{
    enum fl_heard most = FL_HEARD_NOTHING;
    bool lost = moved_by < now && has_lost_rhythm(pulses, now, moved_by);
    for (struct fl_pulse *pulse = pulses->items; pulse < pulses->items + FL_MAX_PULSES; pulse++) {
        if (!pulse->fresh)
            continue;
        pulse->fresh = false;
        bool repeats = moved_by < now && !pulse->changes && (lost || pulse->first < moved_by);
        enum fl_heard heard =
            repeats || (lost && pulse->first < moved_after) ? FL_HEARD_MURMUR : FL_HEARD_PROGRESS;
        most = heard > most ? heard : most;
    }
    return most;
}

const struct fl_pulse *fl_pulses_rhythm(const struct fl_pulses *pulses, int64_t silent_since)
{
    const struct fl_pulse *quickest = NULL;
    for (const struct fl_pulse *pulse = pulses->items; pulse < pulses->items + FL_MAX_PULSES;
         pulse++)
        if (is_steady(pulse) && pulse->last <= silent_since &&
            silent_since - pulse->last < RECENT + RECENT_GAPS * pulse->gap &&
            (!quickest || pulse->gap < quickest->gap))
            quickest = pulse;
    return quickest;
}
