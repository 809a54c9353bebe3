#include "recorder/alerts/patience.h"

#include "base/array.h"
#include "base/clock.h"

/* A pause is remembered for so many times its length. */
#define MEMORY 1000
#define BEFORE_PAUSING (3 * FL_SECOND)

/* The least times in seconds, of which 0 is never; and how many of the job's steps make a stall. */
static const struct {
    int64_t dump, warn, act, steps;
} floors[FL_STALL_GRADES] = {
    [FL_STALL_UNCLEAR] = { 2, 0, 0, 20 },
    [FL_STALL_POSSIBLE] = { 1, 10, 0, 20 },
    [FL_STALL_LIKELY] = { 1, 6, 0, 10 },
    [FL_STALL_CERTAIN] = { 1, 4, 8, 3 },
};

static int64_t remembered(const struct fl_pause *pause, int64_t now)
{
    return (now - pause->time) / MEMORY < pause->length ? pause->length : 0;
}

void fl_patience_learn(struct fl_patience *patience, enum fl_stall_grade grade, int64_t length,
                       int64_t now)
{
    struct fl_pause *pause = &patience->longest[grade];
    int64_t known = remembered(pause, now);
    if (length >= known / 2)
        *pause = (struct fl_pause){ fl_max(length, known), now };
}

struct fl_deadlines fl_patience_deadlines(const struct fl_patience *patience,
                                          enum fl_stall_grade grade, int64_t gap, int64_t now)
{
    struct fl_deadlines deadlines = { FL_NEVER, FL_NEVER, FL_NEVER, FL_NEVER };
    if (grade == FL_STALL_NONE)
        return deadlines;
    int64_t longest = remembered(&patience->longest[grade], now);
    int64_t usual = fl_max(floors[grade].steps * gap, 2 * longest);
    if (patience->timeout) {
        deadlines.warn = patience->timeout;
        deadlines.act = patience->timeout + fl_min(patience->timeout, FL_SECOND);
    } else if (floors[grade].warn && (grade > FL_STALL_POSSIBLE || gap)) {
        deadlines.warn = fl_max(floors[grade].warn * FL_SECOND, usual);
        if (floors[grade].act)
            deadlines.act = fl_max(floors[grade].act * FL_SECOND, 2 * usual);
    }
    deadlines.pause = fl_min(gap ? fl_max(BEFORE_PAUSING, usual) : FL_NEVER, deadlines.warn);
    int64_t unusual = fl_max(2 * gap, longest + longest / 4);
    deadlines.dump = fl_min(fl_max(floors[grade].dump * FL_SECOND, unusual), deadlines.warn);
    return deadlines;
}
