/* What the findings about memory share. They depend on one another: an OOM kill has a leak for its
 * cause, and what is a leak is no spike. docs/findings.md states their rules. */
#ifndef FL_MEMORY_H
#define FL_MEMORY_H
#include "analysis/analysis.h"
#include "analysis/growth.h"
#include "analysis/kills.h"
#include "analysis/usage.h"

enum {
    FL_MAX_LEAKS = 8
};

/* One line's, or without heap data one process's, with those of other processes that are alike. */
struct fl_leak {
    const struct fl_process_usage *usage; /* that kept most */
    const struct fl_line_usage *line;     /* NULL if it shows in series alone */
    struct fl_climb climb;
    struct fl_place place;
    const struct fl_stack *stack;
    const struct fl_site *site; /* or NULL */
    const struct fl_scope *scope;
    size_t processes;
    int64_t total;              /* by which they all grew */
    int64_t bytes, total_bytes; /* that are laid to the leak, in this process and in them all */
    int64_t first, last;        /* when any of them grew */
    int64_t final_total;        /* that those kept which grew until the last */
    double final_per_s;         /* and their pace together */
    int64_t per_step;           /* or FL_UNKNOWN */
    const char *step;           /* the scope that counts as a step; NULL for the optimizer's */
};

/* The forks of one parent that wrote to pages which they had shared with it. */
struct fl_copying {
    const struct fl_process_usage *usage; /* that copied most; NULL if none did */
    size_t processes;
    int64_t bytes, total, inherited, from, to;
    struct fl_place place;
    const struct fl_stack *stack;
};

/* The job thrashed at its limit from then on. */
struct fl_final_stall {
    const struct fl_node *node; /* NULL if it did not */
    int64_t from;
};

struct fl_memory_case {
    struct fl_analysis *analysis;
    struct fl_usage usage;
    struct fl_kills kills;
    const struct fl_kill *kill; /* the one to explain, or NULL */
    struct fl_final_stall stall;
    struct fl_leak leaks[FL_MAX_LEAKS]; /* the most growth first */
    size_t leak_count;
    struct fl_copying copying;

    /* What the `oom_kill` finding gives as its cause. */
    const struct fl_leak *fatal_leak;
    bool fatal_copying;
};

/* These look, and add no finding. 0 or -ENOMEM. */
int fl_seek_leaks(struct fl_memory_case *memory);
int fl_seek_copying(struct fl_memory_case *memory);
int fl_find_final_stall(const struct fl_facts *facts, struct fl_final_stall *stall);
/* What follows a kill, a final stall or training's last step says nothing of the growth before. */
bool fl_climbs(const struct fl_memory_case *memory, const struct fl_process_usage *usage,
               const struct fl_shape *shape, struct fl_climb_rules rules, struct fl_climb *climb);
bool fl_line_leaks(const struct fl_memory_case *memory, const struct fl_process_usage *usage,
                   const struct fl_line_usage *line, struct fl_climb *climb);
bool fl_series_leaks(const struct fl_memory_case *memory, const struct fl_process_usage *usage,
                     struct fl_climb *climb);
/* 1 if the process did nothing else until the growth was over, or then forked its workers; else 0
 * or -ENOMEM. */
int fl_is_loading(const struct fl_memory_case *memory, const struct fl_leak *leak);
bool fl_lived_at_kill(const struct fl_memory_case *memory, const struct fl_process_usage *usage);
void fl_measure_step(const struct fl_memory_case *memory, struct fl_leak *leak);
/* The optimizer's steps of a process, or of the one that it works for; or NULL. */
const struct fl_shape *fl_steps_of(const struct fl_usage *usage,
                                   const struct fl_process_usage *process);
/* From the first of those steps to the last; both FL_UNKNOWN if there are none. */
struct fl_time_range fl_training_time(const struct fl_memory_case *memory,
                                      const struct fl_process_usage *usage);
/* Growth of a process's memory that its live heap does not explain. */
bool fl_gap_climbs(const struct fl_process_usage *usage, struct fl_climb *climb,
                   bool *by_allocator);

/* The finding if the kill came from a short rise, or if there was none and one set the peak. */
struct fl_finding *fl_report_spike(const struct fl_memory_case *memory, int64_t killed_at_bytes);
int fl_report_oom_kills(struct fl_memory_case *memory);
/* The leak or the copying that took most until the kill, for fl_find_growth. */
struct fl_growth fl_slow_growth(const struct fl_memory_case *memory);
/* Adds the cause to an `oom_kill`: up to four details, its line and its advice. 0 or -ENOMEM. */
int fl_explain_cause(struct fl_memory_case *memory, struct fl_finding *finding,
                     const struct fl_growth *growth, int64_t limit);
void fl_report_leaks(const struct fl_memory_case *memory);
void fl_report_copying(const struct fl_memory_case *memory);
void fl_report_fragmentation(const struct fl_memory_case *memory);

/* Append " grew 14 MiB per step (3 MiB/s) for 1h58m, in phase ..." and "about 31 GiB still held
 * from ..."; the second nothing if no line is known. */
void fl_describe_leak(struct fl_buffer *out, const struct fl_leak *leak);
void fl_describe_leak_line(struct fl_buffer *out, const struct fl_leak *leak);
const char *fl_leak_advice(const struct fl_leak *leak);
void fl_describe_copying(struct fl_buffer *out, const struct fl_copying *copying);
extern const char fl_copying_advice[];

/* Append "3.1 MiB/s" or "40 MiB/h"; `, in phase "data"`, or nothing for NULL. */
void fl_describe_pace(struct fl_buffer *out, double bytes_per_s);
void fl_describe_scope(struct fl_buffer *out, const struct fl_scope *scope);
/* Gives a finding the line, stack and scope of a site. */
void fl_point_to_site(struct fl_finding *finding, const struct fl_site *site);
/* Makes the summary of the details so far. */
void fl_summarize(struct fl_finding *finding);
#endif
