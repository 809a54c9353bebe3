/* The rhythms of a job. A pulse is something that it does again and again: it prints a line of one
 * shape, or one of its threads ends a scope. Start with `{ 0 }`. */
#ifndef FL_PULSES_H
#define FL_PULSES_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    FL_MAX_PULSES = 32
};

struct fl_pulses {
    struct fl_pulse {
        uint32_t key, content;
        int64_t first, last, gap, count;
        bool fresh;   /* it has beaten since the last review */
        bool changes; /* its last beat said something new */
    } items[FL_MAX_PULSES];
};

/* What is heard at a review; of several, the highest. */
enum fl_heard {
    FL_HEARD_NOTHING,
    FL_HEARD_MURMUR, /* a side thread that repeats itself, or goes on though the main loop stopped
                      */
    FL_HEARD_PROGRESS,
};

/* These two accept NULL. */
void fl_pulses_step(struct fl_pulses *pulses, uint32_t thread, int64_t time);
void fl_pulses_line(struct fl_pulses *pulses, const char *text, size_t len, int64_t time);

/* Whether any has beaten since the last review. */
bool fl_pulses_fresh(const struct fl_pulses *pulses);
/* Weighs the beats since the last review. The job's main threads last ran between `moved_after`
 * and `moved_by`; if that is `now`, every beat is progress. */
enum fl_heard fl_pulses_review(struct fl_pulses *pulses, int64_t now, int64_t moved_after,
                               int64_t moved_by);
/* The quickest steady pulse that beat until about `silent_since`, and not later; or NULL. */
const struct fl_pulse *fl_pulses_rhythm(const struct fl_pulses *pulses, int64_t silent_since);
#endif
