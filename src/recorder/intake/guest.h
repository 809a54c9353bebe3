/* One probed program: its page, and what we have made of it. A process that calls exec or connects
 * again becomes a new guest. The job may write to the page at any time, so all is copied first. */
#ifndef FL_GUEST_H
#define FL_GUEST_H
#include "recorder/heap/block_readings.h"
#include "recorder/intake/calibration.h"
#include "recorder/intake/counters.h"
#include "recorder/intake/handovers.h"
#include "recorder/intake/obedience.h"
#include "recorder/intake/span_details.h"
#include "recorder/tree.h"

enum {
    FL_SPAN_BATCH = 512
};

/* What all guests share. */
struct fl_lodging {
    struct fl_session *session;
    enum fl_ring_clock clock;
    struct fl_calibration calibration;
    struct fl_block_reader reader;
    struct fl_obedience obedience;
    /* Room to work in. */
    struct fl_span spans[FL_SPAN_BATCH];
    struct fl_span_details details;
    struct fl_buffer text;
};

/* The scopes that were open at the last look, each at its place in the stack or among the ranges.
 */
struct fl_open_scopes {
    struct fl_seen_scope {
        uint64_t ticks;
        int64_t time; /* kept, because the calibration of old ticks is thinned */
        uint32_t scope;
    } * places;
    size_t count, capacity;
    size_t shown;
};

struct fl_guest {
    struct fl_lodging *lodging;
    struct fl_probe_page *page;
    uint64_t image;
    struct fl_member *member;
    struct fl_lane *lanes;      /* a list */
    struct fl_heap_watch *heap; /* or NULL */

    struct fl_guest_scope {
        uint32_t id; /* the writer's */
        uint16_t counter;
        bool known;
    } * scopes; /* by the probe's id */
    size_t scope_count, scope_capacity;
    struct fl_open_scopes ranges;
    struct fl_counters counters;
    struct fl_allocators *allocators; /* or NULL */
    struct fl_guest_kernels *kernels; /* or NULL */

    struct fl_allowance mark_allowance;
    struct fl_late_mark {
        struct fl_buffer text; /* the newest of those over the allowance */
        uint32_t track;        /* 0 if there is none */
        int64_t time;
    } late_mark;

    struct fl_uncaught_report *uncaught; /* until it can be written; or NULL */

    uint64_t dropped;
    bool garbled; /* the job has written over its page */
    uint32_t traits;
    bool has_had_lane, probed;
    unsigned execs;
    int64_t arrived, first_event;
    int64_t program_since; /* scopes left open before this belong to a program that has gone */
    int64_t ended;         /* or FL_UNKNOWN */
    bool done;             /* it has ended and is drained */
};

/* Takes over the mapping, even when it returns NULL. */
struct fl_guest *fl_guest_create(struct fl_lodging *lodging, struct fl_tree *tree,
                                 const struct fl_mapping *page);
/* Its lanes must have been closed. */
void fl_guest_close(struct fl_guest *guest);
void fl_guest_turn_away(const struct fl_mapping *page);

/* Until a new program's environment has been read, the secrets in it can't be masked. */
bool fl_guest_awaits_identity(const struct fl_guest *guest, int64_t now);

/* Records new traits and losses, and what was held back of floods. */
void fl_guest_flush(struct fl_guest *guest);
/* For fl_writer_retire. */
int64_t fl_guest_importance(const struct fl_guest *guest, bool has_open_scopes);
/* Bytes of the page that the job has touched, or a little more. */
int64_t fl_guest_page_weight(const struct fl_guest *guest);

/* NULL if the page does not define it. Valid until the next call. */
struct fl_guest_scope *fl_guest_scope(struct fl_guest *guest, uint32_t id);

/* Likewise, masked. */
const char *fl_guest_scope_name(struct fl_guest *guest, uint32_t id);

/* False if it can't be kept. */
bool fl_guest_counter(struct fl_guest *guest, uint32_t id, int64_t time, double value);
void fl_guest_mark(struct fl_guest *guest, uint32_t track, int64_t time, const char *text);
/* Writes the mark that was held back, if it is on this track. */
void fl_guest_flush_mark(struct fl_guest *guest, uint32_t track);
/* Valid until the next call. */
const char *fl_guest_masked(struct fl_guest *guest, const char *text);

/* Ticks beyond these can't have been read yet, on any core. */
static inline uint64_t fl_lodging_horizon(const struct fl_lodging *lodging)
{
    return fl_ring_ticks(lodging->clock) + FL_MILLISECOND;
}

static inline int64_t fl_whole_pages(int64_t bytes)
{
    return (bytes + fl_page_size() - 1) / fl_page_size() * fl_page_size();
}
#endif
