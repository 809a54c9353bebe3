/* The course of one series over a stretch of time, in bounded memory however long that is. Rows are
 * merged into points: FL_EVEN_CELLS cover the whole, and ever shorter ones its last moments. */
#ifndef FL_SHAPE_H
#define FL_SHAPE_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    FL_EVEN_CELLS = 128,
    FL_CLOSING_CELLS = 192,
    FL_MAX_POINTS = FL_EVEN_CELLS + FL_CLOSING_CELLS + 1
};

struct fl_point {
    int64_t time, value; /* of its last change */
    int64_t low, high;   /* of all its rows */
};

/* Start with `{ .begin = ..., .end = ... }`. A series is 0 before its first row. */
struct fl_shape {
    int64_t begin, end;
    struct fl_point *points; /* oldest first; only where it changed */
    size_t count, capacity;
    int cell; /* of the last point */
};

/* Rows come oldest first. Negative values, such as FL_UNKNOWN, are passed over, and rows after the
 * end count as at the end. False when out of memory. */
bool fl_shape_add(struct fl_shape *shape, int64_t time, int64_t value);
/* The same for each, but far faster. */
bool fl_shape_add_all(struct fl_shape *shape, const int64_t *times, const int64_t *values,
                      size_t count);
void fl_shape_free(struct fl_shape *shape);

int64_t fl_shape_at(const struct fl_shape *shape, int64_t time);
/* The least and the most from one time to another, both included. */
int64_t fl_shape_low(const struct fl_shape *shape, int64_t from, int64_t to);
int64_t fl_shape_high(const struct fl_shape *shape, int64_t from, int64_t to);
/* The value that it was below for `share` of that time. */
int64_t fl_shape_quantile(const struct fl_shape *shape, int64_t from, int64_t to, double share);

/* Growth that is kept, steady, and lasts until about the end. docs/findings.md has the rules. */
struct fl_climb {
    int64_t from, to;
    int64_t base, gain; /* the floor at `from`, and its rise until `to` */
    int64_t swing;      /* how far above the floor it usually goes, as a sawtooth does */
    int steps;          /* in how many sixteenths of the time it rose */
    bool released;      /* it was given back at the very end */
};

struct fl_climb_rules {
    int64_t least_gain, least_duration;
    int least_steps;
    bool patient;  /* it may end in a longer pause, as before the allocation that kills it */
    int64_t since; /* what rose before this time is no part of it */
};

/* False for a series that is flat, levels off, rises at once, or rises and falls. It is judged up
 * to `end`, which is usually the shape's. */
bool fl_shape_climb(const struct fl_shape *shape, int64_t end, struct fl_climb_rules rules,
                    struct fl_climb *climb);

static inline int64_t fl_climb_length(const struct fl_climb *climb)
{
    return climb->to - climb->from;
}

static inline double fl_climb_per_second(const struct fl_climb *climb)
{
    return (double)climb->gain * 1e9 / (double)(climb->to - climb->from);
}
#endif
