/* The memory that a row gives: the job's at that time, unless it rose higher since the last row. */
#ifndef FL_MOOSE_LEVEL_H
#define FL_MOOSE_LEVEL_H
#include "base/array.h"
#include "recording/model.h"

/* Of one host. Start with `{ 0 }`. */
struct fl_moose_level {
    int64_t memory, before; /* at the latest reading, and at the last row */
    int64_t high, peak;     /* the most since the last row, and ever */
};

/* The job's columns of these names; any may be FL_UNKNOWN. */
struct fl_moose_reading {
    int64_t memory, high, peak;
};

static inline struct fl_moose_reading fl_moose_reading_at(const struct fl_rows *job, size_t row)
{
    const int64_t *memory = fl_rows_column(job, "memory"), *high = fl_rows_column(job, "high"),
                  *peak = fl_rows_column(job, "peak");
    return (struct fl_moose_reading){ memory ? memory[row] : FL_UNKNOWN,
                                      high ? high[row] : FL_UNKNOWN,
                                      peak ? peak[row] : FL_UNKNOWN };
}

static inline void fl_moose_level_note(struct fl_moose_level *level,
                                       struct fl_moose_reading reading)
{
    int64_t high = fl_max(reading.high, reading.memory);
    if (reading.peak > level->peak) /* that of a child that has ended may have no date */
        high = fl_max(high, reading.peak);
    level->memory = reading.memory;
    level->high = fl_max(level->high, high);
    level->peak = fl_max(level->peak, high);
}

static inline int64_t fl_moose_level_take(struct fl_moose_level *level)
{
    int64_t shown = level->high > level->before ? level->high : level->memory;
    level->before = level->memory;
    level->high = 0;
    return shown;
}
#endif
