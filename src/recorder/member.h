/* One process of the job, as the recorder knows it. */
#ifndef FL_MEMBER_H
#define FL_MEMBER_H
#include "base/array.h"
#include "recorder/alerts/stall_grade.h"
#include "recorder/alerts/trend.h"
#include "recorder/intake/memory_trail.h"
#include "recorder/session.h"
#include "recording/schema.h"
#include "sources/environment.h"
#include "sources/process.h"

struct fl_cgroup_level;
struct fl_guest;
struct fl_subject;

/* The last look at a process's threads. One that is not sampled gets none but surveys and dumps. */
struct fl_threads_seen {
    int64_t time;          /* 0 before the first look */
    int64_t changed_at;    /* when a thread last came, went or had a new stack; 0 if never */
    int64_t novel_at;      /* when a thread last had a stack that the process had not had lately */
    int counts[FL_STATES]; /* of threads */
    enum fl_thread_state main;
    bool joins_sleepers; /* see fl_look_joins_sleepers */
};

/* A rise of the high-water mark that no sample saw. It may have been file pages. */
struct fl_spike {
    int64_t excess; /* over the larger of the samples around it */
    int64_t base;   /* the process's own memory at that sample */
    int64_t faults; /* bytes that its page faults account for */
};

struct fl_member {
    struct fl_process process;
    uint32_t track;
    bool root, ended, status_known;
    bool uses_gpu;       /* its framework has said so */
    bool reaped;         /* by the supervisor */
    bool supervised;     /* a root whose supervisor will tell us of its end */
    bool wanted;         /* a root whose task is not over */
    int64_t dying_since; /* or FL_UNKNOWN */
    int64_t first_seen, ended_at, last_present;
    struct fl_stat stat;
    struct fl_memory memory; /* the last complete reading; zombies have none */
    int64_t faults_at_reading;
    struct fl_io io;
    int64_t descriptors, mappings, peak_rss;
    int64_t descriptors_rose_at;
    bool descriptors_are_cheap; /* the kernel counts them for us */

    int64_t cpu_clock, last_busy;
    uint64_t runs;     /* samples that found that it had run */
    bool ran, resized; /* since its last thorough sample */
    bool stirred;      /* it has done something that could take memory; the sampler resets it */
    int64_t written[FL_PROCESS_COLUMNS];

    /* For accounting.c */
    int64_t inherited; /* anonymous memory that a fork shares and another process is charged for */
    int64_t shmem_share; /* its part of the shared memory that it maps */
    int64_t own, previous_own;
    int64_t highest_own; /* in any reading since the last sample; it may have ended since */
    int64_t counted_faults, counted_child_faults;
    struct fl_spike spike;

    /* For pss.c */
    struct {
        bool has_forked, parent_unknown, pending, ever_read;
        int64_t held, shmem, faults; /* at its last reading */
        unsigned execs;
    } sharing;

    /* For identity.c */
    struct {
        bool stale, pending;
        unsigned offers; /* made by its probes or its supervisor */
        bool known;      /* its command and environment have been read since the last of those */
        int64_t next_count, counted_size, descriptor_limit, described_descriptors;
        char *command;      /* masked; a fork starts with its parent's */
        int64_t held_until; /* an agent writes the command then; or 0 */
        bool names_job;     /* its command is the job's too */
        /* For ranking.c */
        struct fl_rank rank;
        bool knows_rank;      /* from torch.distributed */
        bool has_news;        /* of its rank, for its workers */
        bool uncounted;       /* it may be the first worker of a restart */
        int64_t restarts;     /* of the workers that it has launched */
        uint64_t local_ranks; /* a bit for each since the last restart */
    } identity;

    /* For intake.c */
    struct {
        struct fl_guest *guest; /* the newest */
        size_t guests;          /* that are yet to be drained; it stays until they are */
        int64_t shmem;          /* of the probe's page and rings */
        int64_t weighed_at;     /* the shared memory that the process had then */
        int64_t heap_written_at;
        bool left_scopes_open;
        struct fl_memory_trail trail;
        int64_t hwm_held_at; /* the high-water mark had not risen further by then */
    } probe;

    /* For stack_sampler.c */
    struct {
        struct fl_subject *subject; /* the member stays while it has one */
        int lent;                   /* its /proc/self/mem, until a look takes it; or -1 */
        bool is_python;
        unsigned exceptions;                /* that it has reported as uncaught */
        int64_t next_search, searched_size; /* for an interpreter */
        int64_t in_mpi_at; /* the time of the last dump, if its main thread was inside MPI; or 0 */
        uint64_t mpi_digest; /* of that call */
        int64_t read_at;     /* the time of the last dump that got its main thread's stack */
        struct fl_threads_seen seen;
    } stacks;

    /* For motion.c and scene.c */
    struct fl_member_motion {
        int64_t clock, main_clock, faults, io; /* at the last look */
        int64_t ran_at, moved_at; /* the last looks before which a thread, and the main one, ran */
        bool busy, bystander, in_scene;
        enum fl_posture posture;
        bool bound, held; /* it was in that posture, and has not run or moved since */
    } motion;

    /* For memory_watch.c */
    struct fl_growth_marks growth;

    /* For cgroups.c */
    struct fl_cgroup_level *cgroup;
    bool cgroup_stale;
    int64_t held_at_cgroup_check;
};

/* Anonymous memory, whether in RAM or swapped out. */
static inline int64_t fl_member_held(const struct fl_member *member)
{
    return fl_or(member->memory.anon, 0) + fl_or(member->memory.swap, 0);
}

/* Without the probe's, which the job would not have without us. */
static inline int64_t fl_member_shmem(const struct fl_member *member)
{
    return fl_max(fl_or(member->memory.shmem, 0) - member->probe.shmem, 0);
}

/* What the probe touched after the last reading. It is in the final high-water mark. */
static inline int64_t fl_member_unseen_shmem(const struct fl_member *member)
{
    return member->ended ? fl_max(member->probe.shmem - fl_or(member->memory.shmem, 0), 0) : 0;
}

static inline int64_t fl_member_faults(const struct fl_member *member)
{
    return member->stat.minor_faults + member->stat.major_faults;
}

/* One that is exiting has given up its memory, though it keeps its last complete reading. */
static inline bool fl_member_holds_memory(const struct fl_member *member)
{
    return !member->ended && member->memory.anon != FL_UNKNOWN &&
           (member->stat.virtual_size || (member->stat.threads > 1 && !member->stat.dying));
}

/* A member with no handles and no readings. NULL when out of memory. */
struct fl_member *fl_member_create(pid_t pid);
void fl_member_free(struct fl_member *member);

/* Takes the first reading of a member whose process is open. */
void fl_member_first_sample(struct fl_member *member, const struct fl_member *parent);
/* Reads what can have changed; a `thorough` sample also reads what is slow or rarely changes.
 * False once the process has ended. */
bool fl_member_sample(struct fl_member *member, const struct fl_session *session, int64_t now,
                      bool thorough);
/* Takes in the high-water mark that wait4 gave for a process with no children. */
void fl_member_final_hwm(struct fl_member *member, int64_t hwm);
/* Writes a row if any value changed. */
void fl_member_write(struct fl_member *member, struct fl_session *session, int64_t now);
#endif
