/* Finds sustained growth in a shape. It looks at the floor: at each time, the least that the series
 * ever is afterwards. What is taken and given back never raises that. */
#include "analysis/shape.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/order.h"

enum {
    QUARTERS = 4,
    SLICES = 16,
    ENDS_TRIED = 10, /* each a thirty-second of the whole earlier than the last */
};
/* Every quarter of a climb has at least this part of an even share: a loaded machine is uneven. */
#define SLOWEST_QUARTER 0.33
/* A cache that is filling up slows down more than this from the second quarter to the last. */
#define FADING 0.55
#define TAIL_FADING 0.85
/* A longer pause at the end is a plateau. In a long run a smaller part is enough to tell. */
#define PAUSE_SHARE 0.45
#define PATIENT_PAUSE_SHARE 1.0
#define LONG_PAUSE_SHARE 0.1
#define LONG_PAUSE_EXTRA (2 * FL_SECOND)
/* A buffer that doubles waits twice as long each time. */
#define PAUSE_IN_GAPS 2.2
/* The teeth of one saw differ by no more than this, in height and in length. */
#define TOOTH_VARIETY 2.2
/* Start-up, or a last burst, is this much faster than the climb beside it. */
#define BURST_PACE 3
/* Freeing everything and exiting takes at most this part of a life. */
#define TEARDOWN_SHARE 0.3

/* The moments at which the floor had risen again. Between two it is taken to rise evenly, so that
 * stairs count as a slope. */
struct floor {
    struct knot {
        int64_t time, level;
    } knots[FL_MAX_POINTS];
    size_t count;
    int64_t levels[FL_MAX_POINTS]; /* by point */
    size_t points;                 /* that are not after `end` */
    int64_t end;
};

static void lay_floor(struct floor *floor, const struct fl_shape *shape, int64_t since, int64_t end,
                      int64_t unit)
{
    floor->end = end;
    floor->count = floor->points = 0;
    while (floor->points < shape->count && shape->points[floor->points].time <= end)
        floor->points++;
    int64_t least = INT64_MAX;
    for (size_t i = floor->points; i--;) {
        floor->levels[i] = fl_min(least, shape->points[i].value);
        least = fl_min(least, shape->points[i].low);
    }
    for (size_t i = 0; i < floor->points; i++)
        if ((!since || shape->points[i].time >= since) &&
            floor->levels[i] - (floor->count ? floor->knots[floor->count - 1].level : 0) >= unit)
            floor->knots[floor->count++] = (struct knot){ shape->points[i].time, floor->levels[i] };
}

static double floor_at(const struct floor *floor, int64_t time)
{
    size_t low = FL_COUNT_BELOW(floor->knots, floor->count - 1, time, time);
    const struct knot *next = &floor->knots[low];
    if (!low || next->time <= time)
        return (double)next->level;
    return (double)next->level - (double)(next->level - next[-1].level) *
                                     (double)(next->time - time) /
                                     (double)(next->time - next[-1].time);
}

/* The floor rises through the unfinished tooth of a saw. So the series is judged only up to the
 * last trough after which it did no more than it had done, and undone, before. */
static int64_t last_trough(const struct floor *floor, const struct fl_shape *shape, int64_t unit)
{
    int64_t trough = floor->end, tallest = 0, top = 0, left_at = shape->begin;
    for (size_t i = 0; i < floor->points; i++) {
        const struct fl_point *point = &shape->points[i];
        top = fl_max(top, point->high);
        int64_t height = top - point->low;
        if (point->low > floor->levels[i])
            continue;
        int64_t rest = floor->levels[floor->points - 1] - point->low;
        if (height >= fl_max(unit, tallest / 2) && (double)rest <= TOOTH_VARIETY * (double)height &&
            (double)(floor->end - point->time) <= TOOTH_VARIETY * (double)(point->time - left_at)) {
            trough = point->time;
            tallest = fl_max(tallest, height);
        }
        top = point->value;
        left_at = point->time;
    }
    return trough;
}

static int64_t part_way(const struct knot *from, const struct knot *to, int part, int parts)
{
    return part == parts ? to->time : from->time + (to->time - from->time) / parts * part;
}

static void split_rise(const struct floor *floor, const struct knot *from, const struct knot *to,
                       double *rises, int parts)
{
    double before = (double)from->level;
    for (int i = 0; i < parts; i++) {
        double after = floor_at(floor, part_way(from, to, i + 1, parts));
        rises[i] = after - before;
        before = after;
    }
}

static int count_steps(const struct knot *from, const struct knot *to)
{
    int steps = 0;
    const struct knot *at = from;
    for (int slice = 1; slice <= SLICES; slice++) {
        int64_t before = at->level;
        while (at < to && at[1].time <= part_way(from, to, slice, SLICES))
            at++;
        steps += at->level - before > (to->level - from->level) / SLICES / 4;
    }
    return steps;
}

static bool is_fading(const struct floor *floor, const struct knot *from, const struct knot *to)
{
    double rises[QUARTERS];
    split_rise(floor, from, to, rises, QUARTERS);
    return rises[0] > rises[1] && rises[1] > rises[2] && rises[2] > rises[3] &&
           rises[3] < FADING * rises[1];
}

/* The tail of a cache that fills looks straight, so its whole course is judged too. A leak after a
 * warm-up keeps its pace in the second half. */
static bool ends_a_filling(const struct floor *floor)
{
    const struct knot *first = floor->knots, *last = first + floor->count - 1;
    double rises[QUARTERS];
    split_rise(floor, first, last, rises, QUARTERS);
    return is_fading(floor, first, last) && rises[3] < TAIL_FADING * rises[2];
}

/* The earliest knot from which the floor rose in every quarter; NULL if there is none, or if the
 * rise is dying away. */
static const struct knot *steady_since(const struct floor *floor, const struct knot *to,
                                       struct fl_climb_rules rules)
{
    for (const struct knot *from = floor->knots; from < to; from++) {
        int64_t gain = to->level - from->level;
        if (gain < rules.least_gain || to->time - from->time < rules.least_duration)
            break;
        double rises[QUARTERS];
        split_rise(floor, from, to, rises, QUARTERS);
        bool steady = true;
        for (int i = 0; i < QUARTERS; i++)
            steady &= rises[i] >= SLOWEST_QUARTER * (double)gain / QUARTERS;
        if (!steady || count_steps(from, to) < rules.least_steps)
            continue;
        return is_fading(floor, from, to) ? NULL : from;
    }
    return NULL;
}

/* A steady stretch may still begin with the last of start-up, or with the wait before the climb. */
static const struct knot *without_start_up(const struct floor *floor, const struct knot *from,
                                           const struct knot *to)
{
    double rises[SLICES], usual = 0;
    split_rise(floor, from, to, rises, SLICES);
    for (int i = SLICES / QUARTERS; i < SLICES; i++)
        usual += rises[i] / SLICES * QUARTERS / (QUARTERS - 1);
    int64_t start = from->time;
    for (int i = 0; i < SLICES / QUARTERS; i++)
        if (rises[i] > BURST_PACE * usual || rises[i] < usual / BURST_PACE / BURST_PACE)
            start = part_way(from, to, i + 1, SLICES);
    while (from + 1 < to && from->time < start)
        from++;
    return from;
}

static bool lasts_to_the_end(const struct floor *floor, const struct knot *from,
                             const struct knot *to, double share)
{
    double pause = (double)(floor->end - to->time), duration = (double)(to->time - from->time);
    double gain = (double)(to->level - from->level);
    double rest = (double)(floor->knots[floor->count - 1].level - to->level);
    if (rest > gain / SLICES && rest * duration < BURST_PACE * gain * pause)
        return false; /* it went on, so this is not its end */
    int64_t gap = 0;
    for (const struct knot *at = to; at->time > part_way(from, to, 3, QUARTERS); at--)
        gap = fl_max(gap, at->time - at[-1].time);
    return pause <= PAUSE_IN_GAPS * (double)gap ||
           (pause <= share * duration &&
            pause <= LONG_PAUSE_SHARE * duration + (double)LONG_PAUSE_EXTRA);
}

/* The second largest of the quarters', so that one spike is no swing. */
static int64_t usual_swing(const struct floor *floor, const struct fl_shape *shape,
                           const struct knot *from, const struct knot *to)
{
    int64_t largest = 0, second = 0;
    size_t i = 0;
    for (int quarter = 1; quarter <= QUARTERS; quarter++) {
        int64_t swing = 0, until = part_way(from, to, quarter, QUARTERS);
        for (; i < floor->points && shape->points[i].time <= until; i++)
            if (shape->points[i].time > from->time)
                swing = fl_max(swing, shape->points[i].high - floor->levels[i]);
        second = fl_max(second, fl_min(largest, swing));
        largest = fl_max(largest, swing);
    }
    return second;
}

/* Samples catch the troughs of a swing by chance, so its floor can seem to rise. Real growth lasts,
 * and lifts the crests too. */
static bool stands_out(const struct fl_shape *shape, const struct fl_climb *climb)
{
    int64_t duration = climb->to - climb->from, quarter = duration / QUARTERS;
    if (climb->swing <= climb->gain / 2)
        return true;
    int64_t lifted = fl_shape_high(shape, climb->to - quarter, shape->end) -
                     fl_shape_high(shape, climb->from, climb->from + quarter);
    return climb->gain >= climb->swing / QUARTERS && lifted >= climb->gain / 3 &&
           duration >= (shape->end - shape->begin) / 3;
}

static bool climb_until(const struct fl_shape *shape, int64_t end, struct fl_climb_rules rules,
                        struct fl_climb *climb)
{
    struct floor floor;
    int64_t unit = fl_max(rules.least_gain / SLICES, 1);
    lay_floor(&floor, shape, rules.since, end, unit);
    lay_floor(&floor, shape, rules.since, last_trough(&floor, shape, unit), unit);
    *climb = (struct fl_climb){ 0 };
    size_t count = floor.count > 1 && ends_a_filling(&floor) ? 0 : floor.count;
    for (int tried = 0; tried < ENDS_TRIED && count > 1; tried++) {
        const struct knot *to = &floor.knots[count - 1], *from = steady_since(&floor, to, rules);
        while (count && floor.knots[count - 1].time >= to->time - (end - shape->begin) / 32)
            count--;
        if (!from ||
            !lasts_to_the_end(&floor, from, to, rules.patient ? PATIENT_PAUSE_SHARE : PAUSE_SHARE))
            continue;
        int steps = count_steps(from, to);
        from = without_start_up(&floor, from, to);
        struct fl_climb found = { from->time,
                                  to->time,
                                  from->level,
                                  to->level - from->level,
                                  usual_swing(&floor, shape, from, to),
                                  steps,
                                  false };
        if (found.to - found.from > fl_max(climb->to - climb->from, rules.least_duration * 3 / 4) &&
            found.gain >= rules.least_gain && stands_out(shape, &found))
            *climb = found;
    }
    return climb->gain > 0;
}

/* The last moment before the final fall. */
static int64_t teardown_start(const struct fl_shape *shape, int64_t end)
{
    int64_t earliest = end - (int64_t)(TEARDOWN_SHARE * (double)(end - shape->begin));
    int64_t top = fl_shape_high(shape, earliest, end);
    int64_t near_top = top - (top - fl_shape_at(shape, end)) / 10, start = end;
    for (size_t i = shape->count; i-- && start >= earliest;) {
        const struct fl_point *point = &shape->points[i];
        if (point->time <= end && point->value >= near_top)
            break;
        start = fl_min(end, point->time - 1);
    }
    return start;
}

bool fl_shape_climb(const struct fl_shape *shape, int64_t end, struct fl_climb_rules rules,
                    struct fl_climb *climb)
{
    if (fl_shape_high(shape, shape->begin, end) < rules.least_gain ||
        end - shape->begin < rules.least_duration)
        return false;
    int64_t teardown = teardown_start(shape, end);
    int64_t lowest = fl_shape_low(shape, teardown, end);
    /* After a tooth of a saw, it would be rising again. */
    if (teardown < end && climb_until(shape, teardown, rules, climb) &&
        lowest < climb->base + climb->gain / 4 * 3 &&
        fl_shape_at(shape, end) - lowest <= climb->gain / SLICES) {
        climb->released = true;
        return true;
    }
    return climb_until(shape, end, rules, climb);
}
