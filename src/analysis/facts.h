/* What a run's recording says, gathered in one pass and not yet interpreted. Any number may be
 * FL_UNKNOWN. */
#ifndef FL_FACTS_H
#define FL_FACTS_H
#include "analysis/alert_log.h"
#include "analysis/gpus.h"
#include "analysis/health.h"
#include "analysis/hosts.h"
#include "analysis/ranks.h"
#include "base/text.h"
#include "recording/reader.h"

enum {
    FL_LAST_LINES = 20
};

/* The latest value of a series, and how fast it was last seen to change. */
struct fl_trend {
    int64_t time, value, bytes_per_s;
};

/* The job on one host: what one stream recorded. */
struct fl_node {
    const struct fl_stream_info *stream;
    const struct fl_track *job, *host;
    const char *name;
    const char *imported_from;           /* the tool that recorded it, or NULL for floodline */
    bool jobless;                        /* the host or a GPU was watched, and no process */
    const struct fl_process_facts *root; /* of several tasks, the one that failed first, if any */
    size_t first_process, process_count;
    const struct fl_node *predecessor, *successor; /* whose recording it continued; or NULL */
    int64_t peak, peak_time, limit, cpu, interval;
    int64_t earlier_cpu; /* the part of `cpu` that was used before we attached */
    int64_t host_total, host_available, host_least_available;
    int64_t peak_shmem;
    int64_t shm_size, shm_first, shm_peak; /* of /dev/shm, with what others have there; or 0 */
    struct fl_trend memory;
    size_t first_cgroup, cgroup_count;
};

struct fl_process_facts {
    const struct fl_track *track, *cgroup;
    const struct fl_node *node;
    const char *command;
    bool forked; /* and never called exec */
    bool probed;
    bool continued; /* it appears again in its node's successor, and is to be listed only there */
    int64_t pid, ppid, rank, exit_code, signal;
    int64_t restart; /* of its rank; 0 in the first attempt */
    int64_t start, end, dying;
    int64_t peak_rss, peak_own, last_own, last_rss, cpu;
    int64_t pss, pss_time;
    /* These are 0 if unknown. */
    int64_t peak_shmem, peak_descriptors, peak_mappings, major_faults;
    int64_t written_to_memory; /* and to pipes and sockets: what went to no disk */
};

struct fl_cgroup_facts {
    const struct fl_track *track;
    int64_t limit;
    struct fl_trend held;
    int64_t peak_usage; /* or 0 */
};

struct fl_event {
    enum {
        FL_EVENT_KILL_COUNTED,
        FL_EVENT_KILL_LOGGED,
        FL_EVENT_SIGNAL
    } kind;
    const struct fl_track *track;
    int64_t time;
    int64_t since, kills;   /* COUNTED */
    int64_t pid, bytes;     /* LOGGED */
    int64_t signal, sender; /* SIGNAL, from outside the job */
};

struct fl_output_line {
    int64_t time;
    size_t node;
    const char *stream;
    struct fl_buffer text;
};

struct fl_facts {
    struct fl_reader *reader;
    const struct fl_run_info *run;
    struct fl_node *nodes; /* one for each stream; `job` is NULL if it was lost */
    size_t node_count;
    struct fl_process_facts *processes;
    size_t process_count;
    struct fl_cgroup_facts *cgroups;
    size_t cgroup_count;
    struct fl_event *events; /* by stream; beyond some thousands, each one's oldest go */
    size_t event_count, event_capacity;
    struct fl_output_line lines[FL_LAST_LINES]; /* oldest first */
    size_t line_count;
    struct fl_alert_log alerts;
    struct fl_source_log sources;
    struct fl_gpus gpus;
    struct fl_ranks ranks;
    struct fl_hosts hosts;
    size_t *slots; /* by track index: its place among processes or cgroups */
};

/* Free the facts even after a failure. 0 or -ENOMEM. */
int fl_facts_gather(struct fl_facts *facts, struct fl_reader *reader);
void fl_facts_free(struct fl_facts *facts);

/* Gets all rows, after the facts have, and hosts side by side. Each further scan of a large run
 * would cost seconds. */
struct fl_rider {
    void (*rows)(void *context, const struct fl_rows *rows);
    void *context;
};
/* fl_facts_gather in two steps. The first gives only what tracks say. */
int fl_facts_begin(struct fl_facts *facts, struct fl_reader *reader);
int fl_facts_read(struct fl_facts *facts, const struct fl_rider *riders, size_t count);

static inline const struct fl_node *fl_node_of(const struct fl_facts *facts,
                                               const struct fl_stream_info *stream)
{
    return &facts->nodes[stream - facts->run->streams];
}

/* The process that a track is, or is a part of; or NULL. */
const struct fl_process_facts *fl_facts_process(const struct fl_facts *facts,
                                                const struct fl_track *track);
/* NULL unless `track` is a cgroup's. Accepts NULL. */
const struct fl_cgroup_facts *fl_facts_cgroup(const struct fl_facts *facts,
                                              const struct fl_track *track);
const struct fl_cgroup_facts *fl_facts_parent_cgroup(const struct fl_facts *facts,
                                                     const struct fl_cgroup_facts *cgroup);

/* A process's `anon`; or its `rss`, where another tool recorded no more. NULL if neither. */
const int64_t *fl_rows_anon(const struct fl_node *node, const struct fl_rows *rows);

#define FL_NO_DESCRIPTORS "Too many open files"
/* Whether this is in the last lines of output. */
bool fl_facts_last_said(const struct fl_facts *facts, const char *text);
/* Keeps it if it is among the latest. */
void fl_facts_keep_line(struct fl_facts *facts, const struct fl_line *line);

/* Parts of fl_facts_read, in facts_rows.c and facts_notes.c. */
int fl_facts_read_rows(struct fl_facts *facts, const struct fl_rider *riders, size_t count);
int fl_facts_read_notes(struct fl_facts *facts);
/* In succession.c: ties each node to its processes and its successor. 0 or -ENOMEM. */
int fl_join_streams(struct fl_facts *facts);
/* Whether it was recorded for a job that runs from another host, and so has no status. */
bool fl_is_remote(const struct fl_node *node);
/* Whether its recording stops before the job's end, and nothing continues it. */
bool fl_breaks_off(const struct fl_node *node);

/* Several inputs may tell of one host. False if it has no name. */
bool fl_is_first_on_host(const struct fl_facts *facts, const struct fl_node *node);
int64_t fl_page_size_of(const struct fl_node *node);

/* Appends "rank 2, pid 4121", or what is known of that. */
void fl_name_briefly(struct fl_buffer *out, const struct fl_process_facts *process);
/* Appends "rank 2, pid 4121 (python train.py)" or the like. */
void fl_name_process(struct fl_buffer *out, const struct fl_facts *facts,
                     const struct fl_process_facts *process);
#endif
