/* The writer's I/O thread and its bounded queue, which keep the disk off the caller's thread. */
#ifndef FL_STORE_H
#define FL_STORE_H
#include "base/buffer.h"
#include "recording/writer.h"

struct fl_store;

enum fl_parcel_kind {
    FL_PARCEL_COMMIT,  /* part of a batch, for the tail */
    FL_PARCEL_FOLD,    /* a whole batch */
    FL_PARCEL_OPENING, /* a whole batch, with all that a new segment needs */
    FL_PARCEL_LAST,
};

struct fl_parcel {
    enum fl_parcel_kind kind;
    uint32_t batch;
    uint64_t events; /* what is lost if a whole batch is */
    struct fl_buffer drafts;
    size_t span_bytes; /* the part of the drafts' memory that spans, totals and stacks take */
};

/* Leads to another process, which writes the files. */
struct fl_parcel_pipe {
    /* May block. For a whole batch, sets *stored to the bytes that it took. 0 or -errno. */
    int (*send)(struct fl_parcel_pipe *pipe, const struct fl_parcel *parcel, int64_t wall_origin,
                uint64_t lost, int64_t *stored);
};

/* NULL when out of memory or threads. */
struct fl_store *fl_store_open(const struct fl_writer_options *options);
/* A store without thread or queue, which is never behind. NULL when out of memory. */
struct fl_store *fl_store_open_file(const struct fl_file_options *options);
/* Takes over the parcel's drafts. A parcel that cannot be queued is counted as lost. */
void fl_store_send(struct fl_store *store, struct fl_parcel parcel);

/* Adds to the count of lost events, and returns the total. */
uint64_t fl_store_lose(struct fl_store *store, uint64_t events);
bool fl_store_backlogged(struct fl_store *store);
/* Whether no more spans or totals should be sent for now, as the disk is behind or failing. They
 * have a part of the queue to themselves, so that they never crowd out the rest. */
bool fl_store_full_of_spans(struct fl_store *store);
/* Whether the latest fold failed. */
bool fl_store_failing(struct fl_store *store);
/* Whether a fold was lost since the newest opening. */
bool fl_store_lacks_fold(struct fl_store *store);
/* Whether the next fold should open a segment. */
bool fl_store_wants_opening(struct fl_store *store);
/* These say whether it happened since they were last asked. */
bool fl_store_lost_fold(struct fl_store *store);
bool fl_store_tail_failed(struct fl_store *store);

/* Sends the last parcel and frees the store; see fl_writer_close. */
int fl_store_close(struct fl_store *store, struct fl_parcel last, int64_t patience);
#endif
