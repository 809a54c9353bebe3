/* When a rank's memory began to grow, and which rank's did so first. */
#ifndef FL_FIRST_CAUSE_RISE_H
#define FL_FIRST_CAUSE_RISE_H
#include "analysis/first_cause/course.h"
#include "base/clock.h"

#define FL_LATEST_LOADING (600 * FL_SECOND)
enum {
    FL_MOST_CELLS = 384
};

/* The better a job ended, the more it takes to call its growth a fault. */
enum fl_outcome {
    FL_RAN_OUT, /* of the memory in question */
    FL_FAILED,  /* or its recording just stops */
    FL_NO_FAILURE,
    FL_SUCCEEDED
};

struct fl_rise {
    const struct fl_course *course;
    int64_t time;             /* of its first sample */
    int64_t earliest, latest; /* when it may have begun */
    int64_t until;            /* when its first stage was over */
    int64_t bytes, stage_bytes;
    bool climbing; /* bit by bit, and not in a step or two */

    bool under_way; /* a climb that began with the end of the warm-up */
    bool passing;   /* it was given back */

    /* For fl_time_rises: it begins where the rank passes `level` for good, in this window. */
    struct fl_time_range window;
    int64_t level;
    bool first_above;    /* or where it first does */
    int64_t early, late; /* by how much noise and cycles may hide its true beginning */

    int64_t turn; /* in how many intervals after the first rank's it came */
    bool follows; /* provably */
};

/* floor.c. Fills the cells' floors with what the rank kept, and may drop its last cells. */
void fl_find_floor(struct fl_course *course, enum fl_outcome outcome);
/* Takes the cells' `common` out of them. */
void fl_remove_common(struct fl_course *course);
int64_t fl_floor_at(const struct fl_course *course, int64_t time);
/* The first cell whose floor is above the level, or the last. */
size_t fl_floor_passes(const struct fl_course *course, int64_t level);
/* Whether next to none of a gain came in the last third of the time, as with a cache that fills. */
bool fl_levels_off(const struct fl_course *course, int64_t since, int64_t gain);
/* The least growth from a level that is worth a finding, if it comes at once. */
int64_t fl_least_step(int64_t level);
/* Reorders the values. There must be some. The median of two is the lower. */
int64_t fl_quantile(int64_t *values, size_t count, double share);

/* warm_up.c. Sets when each course had settled. 0 or -ENOMEM. */
int fl_find_warm_up(struct fl_courses *courses);
/* start_up.c. Puts that off until the rank's own start-up was over. */
void fl_pass_start_up(struct fl_course *course, enum fl_memory_kind memory);

/* peaks.c. The first is of the cells from one up to another. */
int64_t fl_highest(const struct fl_course *course, size_t from, size_t to);
bool fl_peaks_moved(const struct fl_course *course, int64_t middle, int64_t gain);

/* rise.c. Growth after the course had settled: the first that it kept, or a rare one that passed.
 * Its times are those of cells. So many bytes are `enough`, though small for the rank. */
bool fl_find_rise(const struct fl_course *course, enum fl_outcome outcome, int64_t enough,
                  struct fl_rise *rise);
bool fl_find_passing_rise(const struct fl_course *course, struct fl_rise *rise);

/* faint.c. A steady climb that is slight beside its rank's level or cycle, but that no other rank
 * has anything like. It clears that course's `error`. */
bool fl_find_faint_rise(struct fl_courses *courses, enum fl_outcome outcome, struct fl_rise *rise);
/* The troughs were level up to this time, and level again after it. Samples that beat against a
 * cycle make them slope. */
bool fl_is_clean_step(const struct fl_course *course, int64_t time);

/* onset.c. Reads around each rise again, to find its very sample. 0 or -ENOMEM. */
int fl_time_rises(struct fl_rise *rises, size_t count, const struct fl_facts *facts,
                  enum fl_memory_kind memory);

/* The ranks that grew in one stretch of a run, and what that says. */
struct fl_wave {
    struct fl_rise *rises; /* the likeliest cause first */
    size_t count;
    size_t leaders;  /* the first, and those that it did not provably come before */
    size_t ranks;    /* that were compared */
    bool larger;     /* the first leads by its size alone */
    bool drifting;   /* all ranks grow steadily, and the rises are what is beyond that */
    bool bystanders; /* others grew too, and were left out */
    enum fl_confidence confidence;
    const char *remark; /* why it has no culprit; NULL if it has one */
};

/* contest.c. Orders a wave's rises, and fills in the rest. */
void fl_judge_wave(struct fl_wave *wave, const struct fl_courses *courses, enum fl_outcome outcome);
bool fl_is_shared(const struct fl_wave *wave);
/* Where all grew, what some of them did later is another wave. */
int64_t fl_rise_size(const struct fl_rise *rise, bool shared);
/* The second was seen not to have grown, some time after the first had. */
bool fl_precedes(const struct fl_rise *first, const struct fl_rise *second);

/* excuses.c. Why a wave that is in order has no culprit, or NULL. */
const char *fl_excuse(const struct fl_wave *wave, const struct fl_courses *courses, bool shared,
                      enum fl_outcome outcome);
/* Whether a healthy job could account for it. */
bool fl_may_be_usual(const struct fl_rise *rise, enum fl_outcome outcome);
/* Leaves out growth that did not bring about another rank's climb. */
void fl_drop_bystanders(struct fl_wave *wave, enum fl_outcome outcome);
/* Whether the first took little more than most of the rest. */
bool fl_grew_alike(const struct fl_wave *wave);

/* waves.c. The wave that says most, which borrows from the courses. Free its rises even after a
 * failure. 0 or -ENOMEM. */
int fl_find_wave(struct fl_wave *wave, struct fl_courses *courses, const struct fl_facts *facts,
                 enum fl_outcome outcome);

/* report.c. */
bool fl_is_leak_in(const struct fl_finding *finding, enum fl_memory_kind memory);
/* The rank that an `oom_kill` or `gpu_oom` gives as its cause, or FL_UNKNOWN. */
int64_t fl_blamed_rank(const struct fl_facts *facts, const struct fl_finding *shortage);
/* Adds the finding for a wave with a culprit. 0 or -ENOMEM. */
int fl_report_first_cause(struct fl_analysis *analysis, const struct fl_cross_rank *cross,
                          const struct fl_wave *wave);
/* line.c. Gives a finding the process and the line that kept most of a rise. 0 or -ENOMEM. */
int fl_blame_rise(const struct fl_facts *facts, const struct fl_rise *rise,
                  enum fl_memory_kind memory, struct fl_finding *finding);
#endif
