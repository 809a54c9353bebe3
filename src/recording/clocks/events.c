/* Offsets from what hosts passed together. Two hosts' spans of one collective overlap, however late
 * either came, so a clock is corrected only where they do not. */
#include <errno.h>
#include <stdlib.h>

#include "recording/clocks/drift.h"
#include "recording/clocks/meetings.h"

#define SLACK (100 * FL_MICROSECOND)
#define USEFUL_AGREEMENT (20 * FL_MILLISECOND)

enum {
    FEWEST_PAIRS = 4,
    FEWEST_IN_RHYTHM = 12,
    DRIFT_PARTS = 10000,
    REFERENCES_TRIED = 4,
};

/* A guess at which of a host's meetings are which of the reference's. */
struct pairing {
    const struct fl_meeting *own, *other;
    size_t count;
    int64_t least, most; /* of the differences between the two hosts' times that it allows */
};

static bool pair_up(const struct fl_meetings *own, const struct fl_meetings *other, int64_t lag,
                    struct pairing *pairing)
{
    int64_t own_from = fl_max(lag, 0), other_from = fl_max(-lag, 0);
    int64_t count = fl_min((int64_t)own->count - own_from, (int64_t)other->count - other_from);
    if (count < FEWEST_PAIRS)
        return false;
    const struct fl_meeting *a = own->items + own_from, *b = other->items + other_from;
    int64_t slack = SLACK + llabs(a[count - 1].end - a[0].end) / DRIFT_PARTS;
    *pairing = (struct pairing){ a, b, (size_t)count, INT64_MIN, INT64_MAX };
    for (int64_t i = 0; i < count; i++) {
        pairing->least = fl_max(pairing->least, a[i].begin - b[i].end - slack);
        pairing->most = fl_min(pairing->most, a[i].end - b[i].begin + slack);
        if (a[i].name != b[i].name || pairing->least > pairing->most)
            return false;
    }
    return true;
}

/* Whether the hosts speed up and slow down together, which ranks that merely keep the same pace do
 * not. Even steps would fit under any pairing. */
static bool share_rhythm(const struct pairing *pairing)
{
    const struct fl_meeting *a = pairing->own, *b = pairing->other;
    size_t shared = 0;
    for (size_t i = 2; i < pairing->count; i++) {
        int64_t step = a[i].end - a[i - 1].end;
        int64_t change = llabs(step - (a[i - 1].end - a[i - 2].end));
        shared += change > SLACK && llabs(step - (b[i].end - b[i - 1].end)) < change / 4;
    }
    return pairing->count >= FEWEST_IN_RHYTHM && 4 * shared >= 3 * (pairing->count - 2);
}

/* False unless exactly one pairing has the rhythm: one that repeats proves nothing. */
static bool pair_by_rhythm(const struct fl_meetings *own, const struct fl_meetings *other,
                           struct pairing *found)
{
    size_t count = 0;
    for (int64_t lag = -(int64_t)other->count; lag < (int64_t)own->count && count < 2; lag++) {
        struct pairing pairing;
        if (pair_up(own, other, lag, &pairing) && share_rhythm(&pairing)) {
            *found = pairing;
            count++;
        }
    }
    return count == 1;
}

static int64_t length_of(const struct fl_host_meetings *meetings)
{
    const struct fl_meetings *last = &meetings->last[FL_COLLECTIVE];
    return last->items[last->count - 1].end - meetings->first[FL_COLLECTIVE].items[0].end;
}

/* Hosts that took as long from their first collective to their last saw the same ones. */
static bool pair_by_count(const struct fl_host_meetings *own, const struct fl_host_meetings *other,
                          struct pairing *pairing)
{
    if (!own->last[FL_COLLECTIVE].count || !other->last[FL_COLLECTIVE].count ||
        !pair_up(&own->first[FL_COLLECTIVE], &other->first[FL_COLLECTIVE], 0, pairing))
        return false;
    int64_t pace = (pairing->own[pairing->count - 1].end - pairing->own[0].end) /
                   (int64_t)(pairing->count - 1);
    return llabs(length_of(own) - length_of(other)) < pace / 2;
}

/* Hosts leave a meeting together, to within the time that the last to come spends in it. */
static struct fl_clock_reading reading_of(const struct pairing *pairing,
                                          const struct fl_clocked_host *host,
                                          const struct fl_clocked_host *reference)
{
    int64_t differences[FL_MOST_MEETINGS], stays[FL_MOST_MEETINGS];
    const struct fl_meeting *a = pairing->own, *b = pairing->other;
    for (size_t i = 0; i < pairing->count; i++) {
        differences[i] = a[i].end - b[i].end;
        stays[i] = fl_min(a[i].end - a[i].begin, b[i].end - b[i].begin);
    }
    int64_t apart = fl_clamp_offset(host->base - reference->base) + reference->clock.offset +
                    fl_drift_at(reference->drift, b[pairing->count / 2].end);
    int64_t difference = fl_median_time(differences, pairing->count);
    difference = fl_max(pairing->least, fl_min(pairing->most, difference));
    int64_t doubt = fl_min(fl_median_time(stays, pairing->count) + SLACK,
                           fl_max(difference - pairing->least, pairing->most - difference));
    struct fl_clock_reading reading = { a[pairing->count / 2].end,
                                        fl_clamp_offset(apart + difference), doubt };
    /* A rank that always ends its step first does just that. */
    if (apart + pairing->least <= 0 && apart + pairing->most >= 0 && llabs(reading.offset) <= doubt)
        reading = (struct fl_clock_reading){ reading.time, 0, doubt + llabs(reading.offset) };
    return reading;
}

static size_t take_readings(const struct fl_clocked_host *host, const struct fl_host_meetings *own,
                            const struct fl_clocked_host *reference,
                            const struct fl_host_meetings *other,
                            struct fl_clock_reading readings[static 2])
{
    size_t count = 0;
    for (size_t kind = 0; kind < FL_MEETING_KINDS && !count; kind++) {
        struct pairing pairing;
        if (pair_by_rhythm(&own->first[kind], &other->first[kind], &pairing) ||
            (kind == FL_COLLECTIVE && pair_by_count(own, other, &pairing)))
            readings[count++] = reading_of(&pairing, host, reference);
        if (pair_by_rhythm(&own->last[kind], &other->last[kind], &pairing))
            readings[count++] = reading_of(&pairing, host, reference);
    }
    return count;
}

static int compare(struct fl_clocked_host *host, const struct fl_host_meetings *own,
                   struct fl_clocked_host *reference, const struct fl_host_meetings *other)
{
    struct fl_clock_reading readings[2];
    size_t count = take_readings(host, own, reference, other, readings);
    /* That clocks agree to within a step is less than was believed anyway. */
    host->in_step = count && !readings[0].offset && !readings[count - 1].offset;
    if (!count || (host->in_step && readings[0].uncertainty > USEFUL_AGREEMENT))
        return 0;
    if (!reference->clock.source)
        reference->clock = (struct fl_clock_offset){ .source = FL_BY_EVENTS };
    int result = fl_fit_clock(host, readings, count, FL_BY_EVENTS);
    host->clock.uncertainty = fl_clamp_time(host->clock.uncertainty + reference->clock.uncertainty);
    return result;
}

/* A host that was measured, or else the lowest rank's; not one that has been `tried`. */
static struct fl_clocked_host *choose_reference(struct fl_clocked_hosts hosts,
                                                struct fl_clocked_host *const *tried, size_t count)
{
    struct fl_clocked_host *best = NULL;
    for (struct fl_clocked_host *host = hosts.items; host < hosts.items + hosts.count; host++) {
        bool fresh = host->rank != FL_NEVER;
        for (size_t i = 0; i < count; i++)
            fresh &= host != tried[i];
        if (fresh &&
            (!best || (!host->clock.source != !best->clock.source ? !best->clock.source
                                                                  : host->rank < best->rank)))
            best = host;
    }
    return best;
}

static bool has_meetings(const struct fl_host_meetings *meetings)
{
    for (size_t kind = 0; kind < FL_MEETING_KINDS; kind++)
        if (meetings->first[kind].count >= FEWEST_PAIRS)
            return true;
    return false;
}

static bool is_sought(const struct fl_clocked_host *host)
{
    return !host->clock.source && host->rank != FL_NEVER;
}

int fl_clocks_by_events(struct fl_clocked_hosts hosts, struct fl_loader *loader)
{
    struct fl_clocked_host *end = hosts.items + hosts.count, *tried[REFERENCES_TRIED];
    bool wanted = false;
    for (const struct fl_clocked_host *host = hosts.items; host < end; host++)
        wanted |= is_sought(host);
    if (!wanted || hosts.count < 2)
        return 0;
    struct fl_host_meetings own, other;
    struct fl_clocked_host *reference = NULL;
    int result = 0;
    for (size_t i = 0; i < REFERENCES_TRIED && !reference && !result; i++) {
        tried[i] = choose_reference(hosts, tried, i);
        if (!tried[i])
            break;
        result = fl_find_meetings(tried[i], loader, &other);
        reference = has_meetings(&other) ? tried[i] : NULL;
    }
    for (struct fl_clocked_host *host = hosts.items; reference && host < end && !result; host++) {
        if (!is_sought(host) || host->rank == reference->rank)
            continue;
        result = fl_find_meetings(host, loader, &own);
        result = result ? result : compare(host, &own, reference, &other);
    }
    return result;
}
