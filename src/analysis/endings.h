/* How each rank ended, and which ending the others followed from. docs/ranks.md has the rules. */
#ifndef FL_ENDINGS_H
#define FL_ENDINGS_H
#include "analysis/crashes.h"
#include "analysis/kills.h"
#include "analysis/rank_ranges.h"

/* NCCL's watchdog sleeps for a minute or more between its message and its abort. */
#define FL_WATCHDOG_DELAY (600 * FL_SECOND)

enum fl_ending_kind {
    FL_END_NONE,    /* it still ran */
    FL_END_WELL,    /* with status 0 */
    FL_END_UNSEEN,  /* with a status that only its parent saw */
    FL_END_CUT_OFF, /* its host's recording stops */
    /* From here on they are failures. */
    FL_END_STOPPED, /* by SIGTERM, SIGINT or SIGHUP */
    FL_END_LOST_PEER,
    FL_END_TIMED_OUT, /* waiting for other ranks */
    FL_END_KILLED,
    FL_END_EXITED,
    FL_END_ABORTED, /* by MPI_Abort */
    FL_END_CRASHED,
    FL_END_GPU_OOM,
    FL_END_OOM_KILLED,
    FL_END_KINDS
};

struct fl_ending {
    enum fl_ending_kind kind;
    const struct fl_rank_facts *rank;
    const struct fl_process_facts *process; /* its program, or the worker that brought it down */
    const struct fl_crash *crash;           /* or NULL */
    int64_t time;                           /* when it went wrong or ended; or was last recorded */
    int64_t exit_code, signal;
    enum fl_ending_kind said; /* what NCCL's watchdog in it gave as the reason; or FL_END_NONE */
    int64_t said_at;
    bool unheard;     /* it may be an echo, and the words that would tell were not recorded */
    bool mismatched;  /* its lost peer is one that sent data for another collective */
    bool out_of_step; /* as its outcome's `odd` was */
    const struct fl_ending *leader; /* the lowest rank that ended alike */
    size_t alike;                   /* with itself */
};

/* Of one attempt. */
struct fl_outcome {
    const struct fl_attempt *attempt;
    struct fl_ending *endings;     /* one for each of its ranks */
    const struct fl_ending *first; /* that the others followed from; or NULL */
    bool stuck;                    /* that one held the others up, and ended only after them */
    bool shared;                   /* others failed alike, and that one was merely the earliest */
    enum fl_confidence confidence;
    int64_t lead;    /* of that one before any other failure; may be negative or FL_UNKNOWN */
    int64_t failure; /* the earliest, or FL_UNKNOWN */
    bool mismatched; /* a rank met a collective that did not match its own */
    const char *mismatch_line; /* of output that says so; or NULL */
    /* Where `first` is only an echo: the lowest rank that was out of step, or NULL; and what shows
     * it, as words to follow its name. */
    const struct fl_ending *odd;
    const char *odd_sign;
    bool ran_ahead; /* one that is behind, or elsewhere, may merely have been slow */
};

struct fl_endings {
    struct fl_crashes crashes;
    struct fl_kills kills;
    struct fl_ending *items;     /* in the order of the facts' ranks */
    struct fl_outcome *outcomes; /* one for each attempt; none if the job has but one rank */
    size_t outcome_count;
};

/* Fills the analysis's `endings`. 0 or -ENOMEM. */
int fl_gather_endings(struct fl_analysis *analysis);
/* Accepts NULL. */
void fl_endings_free(struct fl_endings *endings);
/* The last attempt's, or NULL. */
struct fl_outcome *fl_last_outcome(const struct fl_analysis *analysis);
/* NULL for a process without a rank, and in a job of one rank. Accepts NULL. */
struct fl_outcome *fl_outcome_of(const struct fl_analysis *analysis,
                                 const struct fl_process_facts *process);
const struct fl_ending *fl_ending_of(const struct fl_analysis *analysis,
                                     const struct fl_process_facts *process);

static inline bool fl_is_complaint(const struct fl_ending *ending)
{
    return ending->kind == FL_END_LOST_PEER || ending->kind == FL_END_TIMED_OUT;
}

/* No rank has a failure of its own, and `first` is just the earliest to complain. */
static inline bool fl_is_only_echoes(const struct fl_outcome *outcome)
{
    return outcome->first && fl_is_complaint(outcome->first) && !outcome->stuck &&
           outcome->confidence == FL_LOW;
}

/* The rank that the verdict is about, or NULL. */
static inline const struct fl_ending *fl_named_ending(const struct fl_outcome *outcome)
{
    return outcome->odd ? outcome->odd : outcome->first;
}

static inline enum fl_confidence fl_named_confidence(const struct fl_outcome *outcome)
{
    return outcome->odd && outcome->ran_ahead && outcome->mismatched ? FL_MEDIUM
                                                                     : outcome->confidence;
}

/* In odd_rank.c: sets a judged outcome's `odd`. 0 or -ENOMEM. */
int fl_find_odd_rank(struct fl_analysis *analysis, struct fl_outcome *outcome);
/* Where a rank was as its attempt failed. NULL if in none, or if that is not known. */
const char *fl_scope_at_ending(const struct fl_analysis *analysis, const struct fl_ending *ending);
const struct fl_stack *fl_stack_at_ending(const struct fl_analysis *analysis,
                                          const struct fl_outcome *outcome,
                                          const struct fl_ending *ending);

/* In echoes_report.c. The first is for an outcome that has an `odd`, and may return NULL. */
struct fl_finding *fl_add_odd_rank(struct fl_analysis *analysis, const struct fl_outcome *outcome);
/* Rewords the finding on a first failure that is, or may be, an echo. */
void fl_withhold_blame(struct fl_finding *finding, const struct fl_outcome *outcome);

/* In first_failure.c: sets the rest of an outcome from its endings. */
void fl_judge_outcome(const struct fl_analysis *analysis, struct fl_outcome *outcome);

/* In rank_output.c. */
struct fl_rank_words {
    int64_t aborter, abort_time; /* the first rank that MPI says called MPI_Abort, or FL_UNKNOWN */
    struct fl_time_range timeouts; /* NCCL's first and last word of one, or FL_UNKNOWN */
    struct fl_buffer mismatch;     /* the last word of collectives that did not match */
    int64_t mismatch_time;         /* or FL_UNKNOWN */
};
/* For endings whose status has been read. Also sets their `said`. */
int fl_read_rank_words(const struct fl_analysis *analysis, struct fl_rank_words *words);
/* Makes the facts' last lines those that tell of this ending. 0 or -ENOMEM. */
int fl_keep_telling_lines(struct fl_analysis *analysis, const struct fl_ending *ending);

/* In ending_groups.c. */
enum {
    FL_MOST_ENDING_GROUPS = 16
};
/* The leaders of the largest groups, in the order in which those began to end. Returns how many. */
size_t fl_ending_groups(const struct fl_outcome *outcome, const struct fl_ending **leaders,
                        size_t most);
/* Those that ended as `leader` did, but for `except`, which may be NULL. Returns the earliest. */
int64_t fl_ranks_alike(struct fl_rank_ranges *ranges, const struct fl_outcome *outcome,
                       const struct fl_ending *leader, const struct fl_ending *except);
void fl_unrecorded_ranks(struct fl_rank_ranges *ranges, const struct fl_attempt *attempt);
void fl_cut_off_ranks(struct fl_rank_ranges *ranges, const struct fl_outcome *outcome);
/* Appends "rank 3", or with a shared failure all the ranks that have it. */
void fl_name_first(struct fl_buffer *out, const struct fl_outcome *outcome);
/* Appends "exited with status 3" or the like. */
void fl_describe_ending(struct fl_buffer *out, const struct fl_ending *ending);
/* For programs: "lost_peer". */
const char *fl_ending_name(enum fl_ending_kind kind);

/* In endings_report.c. Whether the account of an attempt's first failure covers this crash. */
bool fl_is_among_endings(const struct fl_analysis *analysis, const struct fl_crash *crash);
/* For sorted findings: puts the one on the leading attempt's first failure before the others. */
void fl_lead_with_first_failure(struct fl_analysis *analysis);

/* In restarts.c. Whether a later attempt went on where this one failed, and has not failed itself.
 */
bool fl_has_recovered(const struct fl_analysis *analysis, const struct fl_outcome *outcome);
/* The attempt that the verdict leads with: the last, unless that succeeded or could only not
 * connect. NULL in a job of one rank. */
const struct fl_outcome *fl_leading_outcome(const struct fl_analysis *analysis);
/* Whether it has a first failure, and is among the attempts that get a finding. */
bool fl_is_reported(const struct fl_analysis *analysis, const struct fl_outcome *outcome);
bool fl_is_first_to_fail(const struct fl_analysis *analysis, const struct fl_outcome *outcome);
#endif
