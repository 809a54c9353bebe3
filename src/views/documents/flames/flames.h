/* What `heap` and `profile` share. Each books amounts by call, process and slot. Slot 0 is the
 * peak, the whole run, or what was asked for. In a stored page, further slots go through the run.
 */
#ifndef FL_FLAMES_H
#define FL_FLAMES_H
#include "analysis/heap.h"
#include "views/documents/documents.h"
#include "views/documents/flames/calls.h"
#include "views/documents/flames/heap_log.h"
#include "views/documents/flames/stack_times.h"

enum {
    FL_MAX_MEASURES = 3,
    FL_MAX_SLOTS = 128, /* after slot 0 */
};

/* Whose graph it is: the job's if both are unknown, a rank's, or a process's. */
struct fl_owner {
    int64_t rank;
    const struct fl_process_facts *process; /* or NULL */
    bool followed;                          /* it has all slots */
};

struct fl_account {
    struct fl_dictionary keys; /* a call and a slot; numbered as the entries are. May be unused */
    struct fl_booking {
        uint32_t call, next; /* of the same slot, plus 1 */
        int64_t amounts[FL_MAX_MEASURES];
    } * entries;
    size_t count, capacity;
    uint32_t firsts[FL_MAX_SLOTS + 1]; /* by slot, plus 1 */
};

/* What a view keeps for both documents. Each part is made when it is first needed. */
struct fl_flames_kept {
    struct fl_calls calls;
    struct fl_heap peaks[FL_MAX_MEASURES];
    bool has_peak[FL_MAX_MEASURES];
    struct fl_heap_log *heap_log;
    struct fl_stack_times *stack_times;
};
void fl_flames_forget(void *kept);

struct fl_flames {
    const struct fl_flame_kind *kind;
    const struct fl_view *view;
    const struct fl_facts *facts;
    struct fl_flames_kept *kept;
    struct fl_calls calls;   /* goes back to `kept` */
    struct fl_owner *owners; /* the job, ranks, then processes */
    size_t owner_count;
    struct fl_flame_process {
        bool has_data, wanted, followed;
        struct fl_account *first, *later; /* of slot 0, and of the others; or NULL */
    } * processes;                        /* as in the facts */
    struct fl_account *rest;              /* later slots of those that are not followed; or NULL */
    int64_t from, to;                     /* of slot 0 */
    size_t slot_count;                    /* after it */
    bool whole;                           /* slot 0 is the peak, or the whole run */
    bool has[FL_MAX_MEASURES];            /* in the run, whatever was asked */
    bool only_suspects;     /* get later slots, which would take too long for the job */
    bool scopes_are_totals; /* they have no nesting, no process, and only slot 0 */
};

struct fl_flame_kind {
    const char *name;
    const char *measures[FL_MAX_MEASURES]; /* the rest are NULL */
    bool of_time; /* otherwise of bytes, and a slot books what changed since the one before */
    /* Sets `has`, `only_suspects`, and each process's `has_data`. */
    void (*survey)(struct fl_flames *flames);
    /* 0 or -ENOMEM. */
    int (*book)(struct fl_flames *flames);
    /* The keys that say when its slots are. */
    void (*write_times)(const struct fl_flames *flames, struct fl_json *json);
};

static inline struct fl_flame_process *fl_flames_process(const struct fl_flames *flames,
                                                         const struct fl_process_facts *process)
{
    return &flames->processes[process - flames->facts->processes];
}

/* Does nothing for a process that is not wanted. Running out of memory sets `calls.failed`. */
void fl_flames_book(struct fl_flames *flames, const struct fl_process_facts *process, size_t slot,
                    uint32_t call, const int64_t amounts[static FL_MAX_MEASURES]);

/* For a visitor's `tracks`: the processes that are wanted, or only those that are followed. Free
 * it. NULL when out of memory. */
bool *fl_flames_tracks(const struct fl_flames *flames, bool only_followed);

/* The later slots divide the run evenly. Slot 1 begins at edge 0, and ends at edge 1. */
int64_t fl_flames_edge(const struct fl_flames *flames, size_t edge);
/* The first slot that ends at or after `time`, or else the last. */
size_t fl_flames_slot_at(const struct fl_flames *flames, int64_t time);

/* Shares a period among the later slots, and slot 0 if asked. A weight is 1, 0 or -1. */
void fl_flames_spread(struct fl_flames *flames, const struct fl_process_facts *process,
                      uint32_t call, struct fl_time_range period,
                      const int weights[static FL_MAX_MEASURES], bool in_first_slot);

/* A document's two functions. `period` is NULL for the peak or the whole run. */
int fl_flames_answer(const struct fl_flame_kind *kind, struct fl_view *view,
                     const struct fl_query *query, const struct fl_time_range *period,
                     struct fl_json *json, struct fl_error *error);
int fl_flames_embed(const struct fl_flame_kind *kind, struct fl_view *view, struct fl_page *page,
                    size_t room);

/* In owners.c. The first lists those that have data. 0 or -ENOMEM. */
int fl_owners_list(struct fl_flames *flames);
/* Chooses those that get all slots. Returns how many they are. */
size_t fl_owners_follow(struct fl_flames *flames);
/* 0, or -EINVAL with the reason. */
int fl_owner_find(const struct fl_flames *flames, const char *id, struct fl_owner *owner,
                  struct fl_error *error);
bool fl_owner_has(const struct fl_owner *owner, const struct fl_process_facts *process);
void fl_owner_write_id(const struct fl_owner *owner, const char *key, struct fl_json *json);
void fl_owners_write(const struct fl_flames *flames, struct fl_json *json);

/* In scope_times.c, for `profile`. */
enum {
    FL_WALL_TIME,
    FL_CPU_TIME,
    FL_SCOPE_TIME,
};
int fl_book_scopes(struct fl_flames *flames);
#endif
