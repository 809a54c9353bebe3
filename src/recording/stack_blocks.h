/* Samples and changes of the heap as the bytes of SAMPLES, HEAP and LIVE blocks. */
#ifndef FL_STACK_BLOCKS_H
#define FL_STACK_BLOCKS_H
#include "base/array.h"
#include "recording/block.h"

enum fl_sample_column {
    FL_SAMPLE_TIME,
    FL_SAMPLE_TID,
    FL_SAMPLE_WEIGHT,
    FL_SAMPLE_FAULTS,
    FL_SAMPLE_STATE,
    FL_SAMPLE_REASON,
    FL_SAMPLE_STACK,
    FL_SAMPLE_COLUMNS
};

enum fl_change_column {
    FL_CHANGE_MOMENT,
    FL_CHANGE_BYTES,
    FL_CHANGE_UNTOUCHED,
    FL_CHANGE_BLOCKS,
    FL_CHANGE_COLUMNS
};

enum {
    FL_GROUP_COMPLETE = 1,    /* the track's other sites hold nothing */
    FL_MAX_ENTRIES = 1 << 17, /* samples or changes in one block */
};

/* A reader holds weights, faults and holdings between 0 and this, so that sums of many fit. */
#define FL_MAX_AMOUNT (INT64_C(1) << 52)

static inline int64_t fl_amount(int64_t stored)
{
    return fl_min(fl_max(stored, 0), FL_MAX_AMOUNT);
}

static inline void fl_sample_add(struct fl_sample *sum, const struct fl_sample *sample)
{
    sum->time = fl_max(sum->time, sample->time);
    sum->weight = fl_min(sum->weight + sample->weight, FL_MAX_AMOUNT);
    sum->faults = fl_min(sum->faults + sample->faults, FL_MAX_AMOUNT);
}

/* Reads a count of rows, which comes off *left, and then their columns. 0, -EBADMSG or -ENOMEM. */
int fl_get_entries(struct fl_cursor *in, size_t *left, size_t width, int64_t **cells,
                   size_t *capacity, size_t *rows);

struct fl_sample_entry {
    struct fl_sample sample;
    uint32_t track, stack;
};

struct fl_change_entry {
    int64_t time;
    struct fl_holding holding;
    uint32_t track;
    uint32_t site;  /* 0 only gives its track a group */
    uint32_t order; /* of two for one site and time, the higher counts */
    bool complete;  /* if `site` is 0: the group says so */
};

/* Both sort the entries, of which there are at most FL_MAX_ENTRIES, and draft one block. */
void fl_samples_draft(struct fl_sample_entry *entries, size_t count, struct fl_buffer *drafts);
void fl_changes_draft(enum fl_block_kind kind, struct fl_change_entry *entries, size_t count,
                      struct fl_buffer *drafts);
#endif
