/* How each process's memory, and each of its lines', went over its life. */
#ifndef FL_USAGE_H
#define FL_USAGE_H
#include "analysis/blame.h"
#include "analysis/facts.h"
#include "analysis/shape.h"

enum {
    FL_SITES_PER_LINE = 6,
    FL_IMPORT_SHARES = 32
};

struct fl_line_usage {
    struct fl_place place;
    bool imports; /* these are the modules that it loaded; what else it holds is another's entry */
    struct fl_shape shape;
    int64_t most_reserved, reserved_at; /* touched or not, and when it first was about that much */
    struct fl_site_usage {
        const struct fl_site *site;
        struct fl_shape shape;  /* empty if it is the only one */
    } sites[FL_SITES_PER_LINE]; /* the largest */
    size_t site_count;
    struct fl_holding now; /* while reading */
};

/* The shapes of a process that stayed small are empty. */
struct fl_process_usage {
    const struct fl_process_facts *process;
    struct fl_shape anon; /* resident or swapped out, with what a fork inherited */
    struct fl_shape hwm, cpu;
    struct fl_shape own, faults; /* of a fork; `own` leaves out shared memory */
    struct fl_shape steps;       /* of its optimizer */
    struct fl_shape live;        /* its private heap; empty if that was not sampled */
    struct fl_shape arenas;
    struct fl_line_usage *lines; /* those that ever held much; shared memory is left out */
    size_t line_count;
};

/* When the modules that a process loaded took their memory, in equal shares. */
struct fl_imports {
    int64_t share; /* 0 if its heap shows none */
    int64_t times[FL_IMPORT_SHARES];
};

struct fl_usage {
    struct fl_process_usage *processes; /* as in the facts */
    size_t process_count;
    const struct fl_process_usage **steppers; /* those that count steps */
    size_t stepper_count;
    struct fl_shape *highs; /* of the job, by node */
    size_t node_count;
    struct fl_line_usage **lines; /* by node: those of its processes */
    const struct fl_facts *facts;
    _Atomic bool failed;
};

/* Around fl_facts_read, with the second as a rider. Free it even after a failure. 0 or -ENOMEM. */
int fl_usage_begin(struct fl_usage *usage, const struct fl_facts *facts);
void fl_usage_take_rows(void *context, const struct fl_rows *rows);
int fl_usage_finish(struct fl_usage *usage);
void fl_usage_free(struct fl_usage *usage);
/* The part of fl_usage_finish that fills `live`, `arenas` and the lines. */
int fl_usage_gather_heap(struct fl_usage *usage);
/* Adds the rows of a counter of steps. False when out of memory. */
bool fl_follow_steps(struct fl_shape *shape, const struct fl_rows *rows);

/* The site of a line that rose most between two times. */
const struct fl_site *fl_line_site(const struct fl_line_usage *line, int64_t from, int64_t to);
/* The line that rose most between two times, if by `least` or more; else one that had just reserved
 * that much, and may have filled it unseen; else NULL. */
const struct fl_line_usage *fl_rising_line(const struct fl_process_usage *usage, int64_t from,
                                           int64_t to, int64_t least);
/* When its largest import was done, or else its start. Importing PyTorch can take far longer than a
 * short job's work. */
int64_t fl_end_of_imports(const struct fl_process_usage *usage);
void fl_time_imports(struct fl_imports *imports, const struct fl_process_usage *usage);

static inline int64_t fl_shape_rise(const struct fl_shape *shape, int64_t from, int64_t to)
{
    return fl_shape_high(shape, from, to) - fl_shape_at(shape, from);
}
#endif
