/* All that a set of gpufl's files holds. Nothing is given to the import until all are read, as only
 * then is it known which run is the newest, what is repeated, and what a number is called. */
#ifndef FL_GPUFL_LOG_H
#define FL_GPUFL_LOG_H
#include "base/array.h"
#include "formats/gpufl/curve.h"
#include "formats/gpufl/fields.h"
#include "inputs/import.h"
#include "recording/dictionary.h"

/* Values of one size, by a key of any bytes, numbered from 0 in the order of their first use. */
struct fl_gpufl_map {
    struct fl_dictionary keys;
    char *values;
    size_t capacity;
};

/* What every kept event begins with. */
struct fl_gpufl_item {
    int64_t time;
    uint32_t order;
    /* Of the input: a file, or one of several that were joined. Equal items of one part are twins,
     * and of different parts copies. 0 for an item that can have no twin. */
    uint32_t part;
    uint32_t session, name; /* from here on, items are compared */
};

struct fl_gpufl_list {
    char *items;
    size_t size, count, capacity;
};

enum fl_gpufl_list_kind {
    GPUFL_HOST_READINGS,
    GPUFL_GPU_READINGS,
    GPUFL_GPU_EXTRAS,
    GPUFL_SCOPE_EDGES,
    GPUFL_NVTX_RANGES,
    GPUFL_WORK,
    GPUFL_KERNEL_SEQUELS,
    GPUFL_GPU_SAMPLES,
    GPUFL_RECORDED_ROWS,
    GPUFL_LISTS
};

enum fl_gpufl_dictionary {
    GPUFL_KERNEL_NAMES,
    GPUFL_SCOPE_NAMES,
    GPUFL_FUNCTION_NAMES,
    GPUFL_METRIC_NAMES,
    GPUFL_FILE_NAMES,
    GPUFL_DICTIONARIES
};

/* One process, or one segment of a long one. Texts are names, as below. */
struct fl_gpufl_session {
    uint32_t id, app, host, chain; /* the segments of a process have one `chain` */
    int64_t pid;
    int64_t start, end;        /* of its `init` and `shutdown` */
    int64_t exit_code, signal; /* of the command that `gpufl trace` ran */
    int64_t first, last;
    int64_t interval;
    uint32_t labels[6];     /* by fl_gpufl_labels */
    uint32_t gpu_counts[2]; /* by whether it is an ordinal */
    int64_t last_gpu[2];
    bool amd;
    uint32_t leader; /* the first session of its process */
    /* Its tracks, if it is in the chosen run. */
    uint32_t job, process;
};
extern const char *const fl_gpufl_labels[FL_COUNT((struct fl_gpufl_session){ 0 }.labels)];

struct fl_gpufl_log {
    struct fl_import *import;
    struct fl_gpufl_keys keys;
    struct fl_gpufl_list lists[GPUFL_LISTS];
    struct fl_gpufl_session *sessions;
    size_t session_count, session_capacity;
    struct fl_gpufl_map session_ids, sessions_by_pid, gpus, devices, unkept;
    struct fl_gpufl_map working_gpus; /* a set of uuids */
    struct fl_gpufl_map texts, entries, threads;
    struct fl_gpufl_curve gpu_memory; /* empty if several processes share it */
    size_t process_count;
    struct fl_buffer scratch;
    bool is_table; /* of floodline.viz */
    bool failed;   /* for want of memory */
    /* The record that is being read. */
    const char *path, *type;
    int64_t line;
    uint32_t part, session;
};

struct fl_gpufl_event {
    const struct fl_json_value *record;
    struct fl_gpufl_fields fields;
    int64_t row_time; /* in a batch; otherwise FL_UNKNOWN */
};

/* A new value is all zeros. It lasts until the next is added; NULL if memory ran out. */
void *fl_gpufl_value(struct fl_gpufl_log *log, struct fl_gpufl_map *map, const void *key,
                     size_t key_size, size_t size);
/* NULL if it is absent. */
void *fl_gpufl_find(struct fl_gpufl_map *map, const void *key, size_t key_size, size_t size);
void fl_gpufl_map_free(struct fl_gpufl_map *map);

/* A new item of the current session, zeroed beyond its beginning; or NULL. */
void *fl_gpufl_add(struct fl_gpufl_log *log, enum fl_gpufl_list_kind kind, size_t size,
                   int64_t time, bool may_have_twins);
/* Leaves only the chosen run's items, without copies, in order of time. */
void fl_gpufl_settle(struct fl_gpufl_log *log, struct fl_gpufl_list *list);
#define GPUFL_EACH(type, item, list)                                                               \
    for (type *item = (type *)(list)->items; /* NOLINT(bugprone-macro-parentheses) */              \
         (item) && (item) < (type *)(list)->items + (list)->count; (item)++)

void fl_gpufl_log_free(struct fl_gpufl_log *log);

/* These report a value that is wrong, and give FL_UNKNOWN or NULL for it as for an absent one.
 * A count is whole and not negative. */
int64_t fl_gpufl_odd_count(struct fl_gpufl_log *log, const struct fl_json_value *value,
                           enum fl_gpufl_key key);
static inline int64_t fl_gpufl_count(struct fl_gpufl_log *log, const struct fl_gpufl_fields *fields,
                                     enum fl_gpufl_key key)
{
    const struct fl_json_value *value = fields->at[key];
    if (!value)
        return FL_UNKNOWN;
    return value->type == FL_JSON_INTEGER && value->integer >= 0
               ? value->integer
               : fl_gpufl_odd_count(log, value, key);
}
/* As gpufl writes 0 for much that it does not know. */
static inline int64_t fl_gpufl_positive(struct fl_gpufl_log *log,
                                        const struct fl_gpufl_fields *fields, enum fl_gpufl_key key)
{
    int64_t count = fl_gpufl_count(log, fields, key);
    return count ? count : FL_UNKNOWN;
}

/* Skips the record or row, whose type begins the sentence. */
void fl_gpufl_refuse(struct fl_gpufl_log *log, const char *fault, enum fl_gpufl_key key);
/* Whether a time is on the session's clock. */
bool fl_gpufl_is_time(const struct fl_gpufl_log *log, int64_t time);
/* A row's time, or else that under `key`. If there is none, the record is refused. */
int64_t fl_gpufl_time(struct fl_gpufl_log *log, const struct fl_gpufl_event *event,
                      enum fl_gpufl_key key);
/* Likewise the end of what began then, given as such or as a duration. */
int64_t fl_gpufl_end(struct fl_gpufl_log *log, const struct fl_gpufl_event *event, int64_t begin);
#endif
