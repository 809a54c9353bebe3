/* The stacks, samples and heap that a writer holds, and which of them each write gets. */
#ifndef FL_STACK_BATCH_H
#define FL_STACK_BATCH_H
#include "recording/catalog.h"
#include "recording/parts.h"
#include "recording/stack_blocks.h"

/* What a site of a live track held when the batch began. Its part's `link` is its place plus 1. */
struct fl_live_site {
    struct fl_holding holding;
    int64_t worth; /* the most bytes that it has held since it was last repeated */
    uint32_t site, track;
    bool due; /* to be repeated */
};

/* Start with fl_stack_batch_init. */
struct fl_stack_batch {
    struct fl_parts parts;
    struct fl_sample_entry *samples;
    size_t sample_count, sample_capacity, samples_sent;
    struct fl_change_entry *changes;
    size_t change_count, change_capacity, changes_sent;
    struct fl_live_site *live;
    size_t live_count, live_capacity;
    uint32_t *symbols; /* that came in this batch */
    size_t symbol_count, symbol_capacity;
    size_t kept_size;   /* of the parts, after some were last forgotten */
    uint32_t kept_last; /* the last id then */
    int64_t kept_at;
};

enum {
    /* Beyond this size of the parts, new stacks are cut short to make the rest last. */
    FL_PARTS_PLENTY = 12 << 20,
};

void fl_stack_batch_init(struct fl_stack_batch *batch);
void fl_stack_batch_free(struct fl_stack_batch *batch);

/* These return false when out of memory. */
bool fl_stack_batch_sample(struct fl_stack_batch *batch, struct fl_sample_entry entry);
bool fl_stack_batch_change(struct fl_stack_batch *batch, struct fl_change_entry entry);
bool fl_stack_batch_symbols(struct fl_stack_batch *batch, uint32_t symbols);

struct fl_stack_draft {
    bool for_tail;  /* only what is new */
    bool afresh;    /* nothing that was written before can be relied on */
    bool last;      /* no later fold will repeat it */
    int64_t budget; /* in bytes; what holds the least is left out first */
};
void fl_stack_batch_draft(struct fl_stack_batch *batch, struct fl_catalog *catalog,
                          struct fl_stack_draft how, struct fl_buffer *drafts);
/* Starts the next batch. */
void fl_stack_batch_clear(struct fl_stack_batch *batch, struct fl_catalog *catalog);
/* Forgets the parts that are not in use, if enough have gathered. */
void fl_stack_batch_tidy(struct fl_stack_batch *batch, int64_t now);
#endif
