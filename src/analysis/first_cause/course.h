/* Each rank's memory, with its workers', as a bounded number of cells of time. */
#ifndef FL_FIRST_CAUSE_COURSE_H
#define FL_FIRST_CAUSE_COURSE_H
#include "analysis/cross_rank.h"

/* One series that is a part of a rank's memory. */
struct fl_memory_part {
    const struct fl_track *track;
    const struct fl_process_facts *process;
    enum fl_memory_kind memory;
    int64_t begin, end, interval;
    int64_t samples; /* of a tracker, which has a row for each; 0 if rows are changes */
    bool passing;    /* a worker, whose end gives its memory back */
    /* A forked worker counts by what it adds to `inherited`, which its first row gives. Its copies
     * of shared pages are found too late to be timed. */
    bool fork;
    int64_t inherited;
};

struct fl_rank_parts {
    struct fl_memory_part *items;
    size_t count;
    int64_t first_step; /* of its optimizer, or FL_UNKNOWN */
    bool never_started; /* the job counts steps, and this attempt ended before its first */
    const struct fl_imports *imports; /* of its program; or NULL */
};

struct fl_memory_parts {
    struct fl_memory_part *items;
    struct fl_rank_parts *by_rank; /* as in the facts */
};

/* Free them even after a failure. 0 or -ENOMEM. */
int fl_memory_parts_gather(struct fl_memory_parts *parts, const struct fl_analysis *analysis);
void fl_memory_parts_free(struct fl_memory_parts *parts);
/* Its bytes in each row, or NULL. Negative ones are no reading. */
const int64_t *fl_memory_part_values(const struct fl_memory_part *part, const struct fl_rows *rows);
int64_t fl_rank_samples(const struct fl_rank_parts *parts);

struct fl_cell {
    int64_t low, high;
    int64_t time;   /* of its last row, or FL_UNKNOWN */
    int64_t floor;  /* the least that is held from here on */
    int64_t common; /* what all ranks had gained, where the three above leave that out */
};

struct fl_course {
    const struct fl_rank_facts *rank;
    const struct fl_rank_parts *parts;
    int64_t from, to, interval;
    bool sampled;     /* it has a row for each sample */
    bool cleared;     /* its heap was sampled, and no line of it leaks */
    bool leaks_alone; /* by the findings, no other rank has a leak in this memory */
    bool fatal;       /* and that leak is why the memory ran out */

    const double *edges; /* where each cell begins, as a share of the time; then 1 */
    struct fl_cell *cells;
    size_t count;
    const struct fl_memory_part *riser; /* the part that gained most */

    int64_t settled;    /* growth counts from here */
    bool put_off;       /* by its own start-up, which is all that it gained until then */
    int64_t pause;      /* so long a rest ends a stage of growth */
    int64_t last_floor; /* before what was held too briefly was taken off */
    int64_t error;      /* by which its floor may rise through the timing of samples alone */
};

struct fl_courses {
    enum fl_memory_kind memory;
    struct fl_course *items;
    size_t count;
    double *edges;
    struct fl_cell *cells;
};

/* For courses that have their rank, parts and times. With `closing`, ever shorter cells cover their
 * last moments. Free them, and `items`, even after a failure. 0 or -ENOMEM. */
int fl_courses_read(struct fl_courses *courses, const struct fl_facts *facts, bool closing);
void fl_courses_free(struct fl_courses *courses);

static inline int64_t fl_cell_begin(const struct fl_course *course, size_t cell)
{
    return course->from + (int64_t)(course->edges[cell] * (double)(course->to + 1 - course->from));
}

/* How long after their time rows may have counted in a cell, as they came from summaries. */
int64_t fl_cell_blur(const struct fl_course *course, size_t cell);

/* The nearest, for a time outside the course. */
size_t fl_cell_at(const struct fl_course *course, int64_t time);
#endif
