/* The GPUs of a run's hosts, and what the job had on each. They are gathered in the same pass as
 * the other facts. Any number may be FL_UNKNOWN. */
#ifndef FL_ANALYSIS_GPUS_H
#define FL_ANALYSIS_GPUS_H
#include "recording/reader.h"
#include "recording/xids.h"

struct fl_facts;

enum {
    FL_GPU_CELLS = 256,
    FL_GPU_FAULT_KINDS = 8,
};

/* Whether the job used a GPU. docs/gpu-findings.md has the rules. */
enum fl_gpu_use {
    FL_GPU_NOT_USED,
    FL_GPU_NO_SIGN, /* it may have, between two readings */
    FL_GPU_PERHAPS,
    FL_GPU_SURELY,
};

/* Readings, each times the seconds for which it held. */
struct fl_mean {
    double sum, seconds;
};

/* A stretch of a GPU's time. Thinned rows are extremes, and are in no stretch. */
struct fl_gpu_stretch {
    struct fl_mean used, busy, memory_busy, power, pcie_received, pcie_sent;
    /* The rest are of the time when it had work. */
    struct fl_mean overheated, slowed, braked, capped; /* 1 while that held its clock down */
    struct fl_mean faulted;                            /* or any of the first three */
    struct fl_mean clock, free_clock, faulted_clock, capped_clock;
};

/* One process on one GPU. At least one of the tracks is there, or it ran traced kernels. */
struct fl_gpu_holder {
    const struct fl_process_facts *process;
    struct fl_gpu *gpu;
    struct fl_gpu_holder *next;               /* on that GPU */
    const struct fl_track *use, *allocator;   /* the latest of each kind, or NULL */
    int64_t since;                            /* its first row */
    int64_t peak_used;                        /* as the driver counts */
    int64_t last_used, last_rise, first_fall; /* of that; 0 until there is one */
    int64_t peak_allocated, peak_reserved, peak_active, peak_inactive, retries, ooms;
};

struct fl_gpu {
    const struct fl_node *node;
    /* NULL if it is known only from the job. Several recorders on a host each have a track of it,
     * and this is that of the one that ran longest; fl_gpu_of knows them all. */
    const struct fl_track *device;
    int recorders;
    struct fl_gpu_holder *holders; /* the first */
    struct fl_gpu *parent;         /* of a MIG instance */
    struct fl_gpu *next_on_host;
    bool partitioned; /* its instances count its memory again */
    bool unified;
    const char *uuid, *name; /* or NULL */
    int64_t index, total;
    enum fl_gpu_use use;
    int64_t taken, left; /* from when to when the job had it, if that is known */

    int64_t peak_used; /* by anyone; without a reading, by the job's allocators */
    int64_t peak_job, peak_others, peak_unattributed, peak_processes;
    int64_t peak_busy, peak_temperature, peak_power, power_limit, peak_clock, peak_memory_clock;
    /* Of the memory that is not known to be others': its first and latest amount, when it was
     * first well above the first, and when it last dropped. */
    int64_t first_unowned, last_unowned, rose, fell;
    int64_t last_time;

    struct fl_gpu_fault_facts {
        int64_t xid, first, last, count;
    } faults[FL_GPU_FAULT_KINDS];
    size_t fault_count;
    struct fl_gpu_timeline *timeline;
};

struct fl_gpus {
    struct fl_gpu *items; /* the driver's by stream and index, then those that only the job knew */
    size_t count;
    struct fl_gpu_holder *holders;
    size_t holder_count;
    struct fl_gpu_slot {
        struct fl_gpu *gpu;
        struct fl_gpu_holder *holder;
    } * slots;               /* by track index; NULL without GPUs */
    struct fl_gpu **by_host; /* the first of each; NULL likewise */
};

/* Or NULL. The rest follow by `next_on_host`, whichever of its streams recorded them. */
struct fl_gpu *fl_first_gpu_on_host(const struct fl_gpus *gpus, const struct fl_node *node);
/* The GPU of a `device`, `device_use` or `allocator` track, or NULL. */
const struct fl_gpu *fl_gpu_of(const struct fl_gpus *gpus, const struct fl_track *track);
/* Likewise, for the last two and for a stream of kernels. */
const struct fl_gpu_holder *fl_gpu_holder_of(const struct fl_gpus *gpus,
                                             const struct fl_track *track);
/* The holder with the most memory on it or on its instances, or NULL. */
const struct fl_gpu_holder *fl_gpu_main_holder(const struct fl_gpus *gpus,
                                               const struct fl_gpu *gpu);
bool fl_gpu_was_lost(const struct fl_gpu *gpu);
/* "surely", "perhaps", "no_sign" or "no". */
const char *fl_gpu_use_name(enum fl_gpu_use use);
/* Appends "GPU 3", "node7, GPU 0 (MIG-1a2b3c4d)" or the like, safe for a terminal. */
void fl_name_gpu(struct fl_buffer *out, const struct fl_facts *facts, const struct fl_gpu *gpu);

/* To the nearest cell, of which FL_GPU_CELLS cover its stream. */
struct fl_gpu_stretch fl_gpu_between(const struct fl_gpu *gpu, int64_t from, int64_t to);
/* While the job had it, or else over the whole run. */
struct fl_gpu_stretch fl_gpu_overall(const struct fl_gpu *gpu);
/* Rounded, or FL_UNKNOWN. */
int64_t fl_mean_of(struct fl_mean mean);

/* For facts.c, in this order. Free them even after a failure. 0 or -ENOMEM. */
int fl_gpus_join(struct fl_gpus *gpus, const struct fl_facts *facts);
void fl_gpus_take_rows(struct fl_gpus *gpus, const struct fl_rows *rows);
void fl_gpus_take_means(struct fl_gpus *gpus, const struct fl_rows *rows); /* of an overview */
void fl_gpus_take_mark(struct fl_gpus *gpus, const struct fl_mark *mark);
void fl_gpus_judge_use(struct fl_gpus *gpus);
void fl_gpus_free(struct fl_gpus *gpus);

/* For gpus.c. NULL when out of memory. */
struct fl_gpu_timeline *fl_gpu_timeline_new(const struct fl_node *node);
/* Whether two spellings, with or without "GPU-" or "MIG-", agree in the first `length` of `b`. */
bool fl_uuid_begins(const char *a, const char *b, size_t length);
#endif
