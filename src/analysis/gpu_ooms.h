/* The last time that each process ran out of GPU memory. docs/gpu-memory.md states the rules. */
#ifndef FL_GPU_OOMS_H
#define FL_GPU_OOMS_H
#include "analysis/crashes.h"
#include "analysis/gpu_oom_text.h"

enum {
    FL_LARGEST_SHOWN = 3
};

/* The card at that moment. Any part may be FL_UNKNOWN; with the total, the known ones add up. */
struct fl_card {
    int64_t total;
    int64_t allocated, cached, outside; /* of this process */
    int64_t undivided;                  /* in place of those three, without an allocator's word */
    int64_t siblings;                   /* the job's other processes */
    int64_t foreign, unattributed, free;
    int64_t foreign_pid; /* of the largest of the foreign */
    /* Among the siblings: */
    int64_t strays; /* of processes that work on another GPU */
    size_t stray_count, sharer_count, sharing_ranks;
    bool has_strangers; /* the driver lists more processes than the job has there */
};

enum fl_gpu_oom_cause {
    FL_OOM_UNKNOWN,
    FL_OOM_TOO_LARGE,
    FL_OOM_HUGE_REQUEST,
    FL_OOM_FRAGMENTATION,
    FL_OOM_CACHE, /* a library could not have what PyTorch had cached */
    FL_OOM_LEAK,
    FL_OOM_OTHER_PROCESS,
    FL_OOM_OUTSIDE,
    FL_OOM_FRACTION,
    FL_OOM_SHARED_GPU,
    FL_OOM_STRAY_CONTEXTS,
    FL_OOM_UNATTRIBUTED,
};

struct fl_gpu_oom {
    const struct fl_process_facts *process;
    enum {
        FL_OOM_OBSERVED,
        FL_OOM_COUNTED, /* by the allocator, and no more is known */
        FL_OOM_RAISED,
        FL_OOM_PRINTED
    } source;
    int64_t time, count;
    const struct fl_track *allocator; /* these may be NULL */
    const struct fl_gpu *gpu;
    const struct fl_stack *stack;
    const char *scope, *message;
    const char *raised_as, *raised_with; /* what it became */
    struct fl_place place;

    struct fl_gpu_oom_text said; /* by the observer, or else by the message */
    int64_t largest_free;
    struct fl_gpu_blocks {
        int64_t bytes, count;
        const char *tensor; /* or NULL */
    } blocks[FL_LARGEST_SHOWN];

    struct fl_forward_passes {
        int64_t trained, rounds;    /* those before the last backward pass, and runs of them */
        int64_t count, first, last; /* those since, and when they began */
    } passes;

    bool went_on;  /* it took more memory or another step afterwards */
    bool ended;    /* its process */
    bool inferred; /* that it did so, from the process's failing just after it */
    bool spared;   /* the job did without that process, or had another take its place */
    bool fatal;    /* to the job */
    bool stalled;  /* the job hung just after it */
    size_t followers;

    struct fl_card card;
    enum fl_gpu_oom_cause cause;
    const struct fl_gpu_leak *leak; /* that led to it, or NULL */
};

/* Fills the analysis's `gpu_ooms` with what the allocators saw. 0 or -ENOMEM. */
int fl_gather_observed_ooms(struct fl_analysis *analysis);
/* For a visitor: those of the hosts that had an OOM. Out of memory it is NULL, which takes all. */
const bool *fl_tracks_near_gpu_ooms(struct fl_analysis *analysis);
/* Adds those that only a message tells of. A crash that one brought about gets it for its
 * `gpu_oom`, and a process that it ended without a crash gets one. 0 or -ENOMEM. */
int fl_tie_gpu_ooms(struct fl_analysis *analysis, struct fl_crashes *crashes);
/* NULL if it has none. */
struct fl_gpu_oom *fl_gpu_oom_of(const struct fl_analysis *analysis,
                                 const struct fl_process_facts *process);
/* The process's, with nothing known of it but the count. NULL when out of memory. */
struct fl_gpu_oom *fl_begin_gpu_oom(struct fl_analysis *analysis,
                                    const struct fl_process_facts *process, int64_t time);

/* Whether its job has other ranks, here or on a host that was not recorded. */
bool fl_has_fellow_ranks(const struct fl_analysis *analysis,
                         const struct fl_process_facts *process);

/* Fills `gpu` and `card` of each. 0 or -ENOMEM. */
int fl_read_cards(struct fl_analysis *analysis);
/* Sets `cause`. `leak` is one that went on until then, or NULL. */
void fl_judge_gpu_oom(struct fl_gpu_oom *oom, const struct fl_gpu_leak *leak);
const char *fl_gpu_oom_cause_name(enum fl_gpu_oom_cause cause);
void fl_describe_gpu_oom_cause(struct fl_buffer *out, const struct fl_gpu_oom *oom);
void fl_advise_on_gpu_oom(struct fl_buffer *out, const struct fl_analysis *analysis,
                          const struct fl_gpu_oom *oom);
/* Whether the stack is that of moving a model or its weights to a GPU. Accepts NULL. */
bool fl_is_loading_model(const struct fl_stack *stack);
/* Or that of a language model that writes, whose cache grows with each pass. */
bool fl_is_generating(const struct fl_stack *stack);
bool fl_gpu_ooms_are_alike(const struct fl_gpu_oom *a, const struct fl_gpu_oom *b);
/* Gives the finding its details, summary and evidence. 0 or -ENOMEM. */
int fl_describe_gpu_oom(struct fl_analysis *analysis, struct fl_finding *finding,
                        const struct fl_gpu_oom *oom);
/* Copies the evidence that tells one from another, and returns the count. */
size_t fl_gpu_oom_evidence(const struct fl_gpu_oom *oom, struct fl_attr items[FL_MAX_EVIDENCE]);

/* Other tools watch other frameworks too. */
enum fl_gpu_asker fl_asker_of(const struct fl_track *allocator);

/* Another tool records no exceptions, so only later work shows that the error was caught. */
static inline bool fl_gpu_oom_lacks_outcome(const struct fl_gpu_oom *oom)
{
    return oom->process->node->imported_from && !oom->went_on && !oom->ended && !oom->fatal &&
           !oom->stalled;
}

static inline bool fl_gpu_oom_is_minor(const struct fl_gpu_oom *oom)
{
    return !oom->stalled && !oom->fatal && (!oom->ended || oom->spared) &&
           !fl_gpu_oom_lacks_outcome(oom);
}
#endif
