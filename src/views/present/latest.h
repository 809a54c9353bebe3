/* The last values and the recent course of each track that is still of interest. */
#ifndef FL_LATEST_H
#define FL_LATEST_H
#include "analysis/shape.h"
#include "base/clock.h"
#include "views/present/present.h"

/* What ended this shortly before the job did went with it. */
#define FL_LAST_MOMENTS (2 * FL_SECOND)

/* A counter, now and a little earlier. */
struct fl_pace {
    double now, then;
    int64_t now_time, then_time;
};

struct fl_latest {
    const struct fl_layout *layout;  /* NULL if it is not of interest */
    int64_t time;                    /* of its last row; FL_UNKNOWN without one */
    int64_t until;                   /* its end, or that of its stream */
    int64_t row[FL_PROCESS_COLUMNS]; /* by its layout's columns; only some are read */
    struct fl_course course;
    int64_t highest;   /* in what was read */
    double per_second; /* of CPU seconds, or of a counter; or NAN */
    struct fl_pace pace;
    struct fl_shape shape;
};

/* In downfall.c; for the present's `downfall`. */
int64_t fl_find_downfall(const struct fl_present *present);

static inline int64_t fl_present_moment(const struct fl_present *present,
                                        const struct fl_node *node)
{
    return fl_min(fl_max(node->stream->last_time, 0), present->downfall);
}

/* Fills `latest`, which has a zeroed place for each track, and sets the present's `from`.
 * 0 or -ENOMEM. */
int fl_read_latest(struct fl_present *present, struct fl_latest *latest);

struct fl_course fl_no_course(void);
/* Of two series together. */
void fl_add_course(struct fl_course *sum, const struct fl_course *part);
#endif
