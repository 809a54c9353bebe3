/* The verdict on a run, from its recording alone. Any number may be FL_UNKNOWN. */
#ifndef FL_ANALYSIS_H
#define FL_ANALYSIS_H
#include "analysis/blame.h"
#include "analysis/profile.h"
#include "analysis/scopes.h"
#include "analysis/usage.h"
#include "base/array.h"

enum fl_status {
    FL_EXITED,
    FL_SIGNALED,
    FL_OOM_KILLED,
    FL_RUNNING,
    FL_INCOMPLETE
};
enum fl_confidence {
    FL_LOW,
    FL_MEDIUM,
    FL_HIGH
};
enum {
    FL_MAX_REPEATED_FINDINGS = 32,
    FL_MAX_FINDINGS = FL_MAX_REPEATED_FINDINGS + 24,
    FL_MAX_DETAILS = 14,
    FL_MAX_EVIDENCE = 32,
    FL_MAX_NOTES = 64
};

struct fl_finding {
    const char *kind;
    enum fl_confidence confidence;
    struct fl_buffer summary, advice;
    struct fl_buffer headline; /* completes "exited with status 1 after 3s: "; may be empty */
    struct fl_detail {
        const char *label;
        struct fl_buffer text;
    } details[FL_MAX_DETAILS]; /* the summary again, as lines of the text verdict */
    size_t detail_count;
    struct fl_attr evidence[FL_MAX_EVIDENCE]; /* borrowed from the reader, or constant */
    size_t evidence_count;
    const struct fl_node *node;
    const struct fl_process_facts *process;
    const char *scope; /* or NULL */
    struct fl_place place;
    const struct fl_stack *stack; /* the whole of one that leads to `place`, or NULL */
    int64_t bytes, bytes_per_s;
    bool explains_crash; /* it goes before one */
    bool minor;          /* it goes after all others, and the brief verdict leaves it out */
    bool told;           /* the details of the first finding say it already */
};

struct fl_analysis {
    struct fl_facts facts;
    struct fl_scope_facts scopes;
    struct fl_profile profile;
    struct fl_usage usage;      /* until fl_find_memory_trouble takes it */
    const struct fl_node *node; /* the one that speaks for the job, or NULL if none is readable */
    const struct fl_host_facts *fullest_host; /* NULL likewise */
    const struct fl_node *fullest;            /* of that host's streams */
    enum fl_status status;
    const char *command; /* or NULL */
    int64_t exit_code, signal, duration;
    const struct fl_event *last_signal; /* from outside, shortly before the end; or NULL */

    int64_t peak;                      /* of all hosts at once */
    int64_t host_peak, limit, request; /* of the fullest */
    const char *limit_source; /* "cgroup", or the scheduler's variable; NULL without a limit */
    bool starved;             /* it was stopped short of what it needed: the request is a guess */

    struct {
        const char *summary, *advice, *command; /* the last may be NULL by itself */
        const char *note;                       /* all of them in one */
    } unseen; /* NULL unless a launcher started ranks that were not recorded */

    const struct fl_imports *imports; /* by rank, kept from `usage`; or NULL */
    struct fl_endings *endings;       /* endings.h */
    struct fl_stuck_ranks *stuck;     /* stuck_ranks.h; or NULL */
    struct fl_gpu_oom *gpu_ooms;      /* gpu_ooms.h; the most important first */
    size_t gpu_oom_count;
    const struct fl_gaps *gaps;             /* gaps.h; or NULL */
    const struct fl_cross_rank *cross_rank; /* cross_rank.h; NULL with fewer than two ranks */

    struct fl_finding findings[FL_MAX_FINDINGS]; /* most important first */
    size_t finding_count;
    struct fl_buffer notes[FL_MAX_NOTES]; /* what limits or qualifies the verdict */
    const char *note_formats[FL_MAX_NOTES];
    size_t note_count, notes_folded[FL_MAX_NOTES];
    struct fl_analysis_block {
        struct fl_analysis_block *next;
    } * blocks;
};

/* Free the analysis even after a failure. It borrows from the reader. 0 or -ENOMEM. */
int fl_analyze(struct fl_analysis *analysis, struct fl_reader *reader);
void fl_analysis_free(struct fl_analysis *analysis);

/* In job_ending.c. The first goes by the hosts' statuses, and the second corrects that by the
 * ranks' endings, which it gathers. 0 or -ENOMEM. */
void fl_read_job_ending(struct fl_analysis *analysis);
int fl_follow_first_failure(struct fl_analysis *analysis);

/* The part of the duration that was read; 0 if it is not known. */
static inline int64_t fl_time_covered(const struct fl_analysis *analysis)
{
    return fl_max(fl_or(analysis->duration, 0) - fl_run_begin(analysis->facts.run), 0);
}

/* For the files that find things. When there is no room for more, the first returns NULL and the
 * others do nothing. It also returns NULL as analysis/whole_run.h says. */
struct fl_finding *fl_add_finding(struct fl_analysis *analysis, const char *kind,
                                  enum fl_confidence confidence);
void fl_add_evidence(struct fl_finding *finding, struct fl_attrs evidence);
/* Which GPU a finding is about. */
void fl_add_gpu_evidence(struct fl_finding *finding, const struct fl_gpu *gpu);
void fl_add_note(struct fl_analysis *analysis, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Memory that lasts as long as the analysis, or NULL. */
void *fl_analysis_allocate(struct fl_analysis *analysis, size_t size);
/* A copy in such memory. Accepts NULL. */
char *fl_analysis_keep(struct fl_analysis *analysis, const char *text);
/* The text of a new line under `label`. A finding has at most FL_MAX_DETAILS. */
struct fl_buffer *fl_add_detail(struct fl_finding *finding, const char *label);
/* Gives a finding about something that ran out the line of the crash that this caused, if there is
 * one whose message has these words or whose signal is this. That call need not be what used it up.
 */
void fl_point_to_failure(const struct fl_analysis *analysis, struct fl_finding *finding,
                         const char *words, int signal);
/* Makes a later finding the cause that an `oom_kill` gives, with its line and advice. */
void fl_replace_cause(struct fl_finding *kill, const struct fl_finding *cause);
bool fl_has_finding(const struct fl_analysis *analysis, const char *kind);
/* Whether it says why the job or a process of it stopped, as a leak does not. */
bool fl_explains_ending(const struct fl_finding *finding);
/* Whether a finding so far does. */
bool fl_ending_is_explained(const struct fl_analysis *analysis);

/* Each adds its findings or notes; analysis.c lists them in order. 0 or -ENOMEM. */
int fl_find_memory_trouble(struct fl_analysis *analysis);
int fl_find_crash(struct fl_analysis *analysis);
int fl_find_first_failures(struct fl_analysis *analysis);
int fl_find_missing_ranks(struct fl_analysis *analysis);
int fl_find_straggler(struct fl_analysis *analysis);
int fl_find_hang(struct fl_analysis *analysis);
int fl_find_gpu_faults(struct fl_analysis *analysis);
int fl_find_throttling(struct fl_analysis *analysis);
int fl_find_gaps(struct fl_analysis *analysis);
int fl_find_gpu_idle(struct fl_analysis *analysis);
int fl_find_gpu_memory_trouble(struct fl_analysis *analysis);
int fl_find_first_cause(struct fl_analysis *analysis);
int fl_find_scheduler_stop(struct fl_analysis *analysis);
int fl_find_shared_memory(struct fl_analysis *analysis);
int fl_find_descriptors(struct fl_analysis *analysis);
int fl_find_thrashing(struct fl_analysis *analysis);
int fl_find_unseen_ranks(struct fl_analysis *analysis);
int fl_find_unprobed(struct fl_analysis *analysis);
int fl_find_unsampled(struct fl_analysis *analysis);
int fl_find_untraced_kernels(struct fl_analysis *analysis);
int fl_find_wrong_clocks(struct fl_analysis *analysis);
int fl_find_unnamed(struct fl_analysis *analysis);
int fl_find_unread_stacks(struct fl_analysis *analysis);
int fl_find_missed_readings(struct fl_analysis *analysis);
int fl_find_lost_nodes(struct fl_analysis *analysis);
int fl_find_caveats(struct fl_analysis *analysis);
#endif
