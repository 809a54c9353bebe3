/* Reduces the samples and the heap of many segments to what an archive has room for. */
#ifndef FL_THIN_STACKS_H
#define FL_THIN_STACKS_H
#include "recording/reader.h"
#include "recording/stack_table.h"

struct fl_stack_thinning {
    struct fl_stack_table *table; /* built; the archive gets its ids */
    const struct fl_catalog *catalog;
    /* Passes all of the input to the visitor. 0 or -errno. */
    int (*scan)(void *context, const struct fl_visitor *visitor);
    void *context;
    int64_t duration; /* of the input */
    int64_t budget;   /* after compression */
    struct fl_codec *codec;
};

/* Appends the archive's PARTS, HEAP and SAMPLES blocks. 0 or -errno. */
int fl_thin_stacks(const struct fl_stack_thinning *thinning, struct fl_buffer *drafts);

/* How much one attempt keeps. */
struct fl_detail_kept {
    int64_t width; /* of a bucket; a power of two */
    size_t most;   /* sites, or kinds of sample; lowered to as many as there are */
};

/* One way to thin. Each function returns 0 or -errno. */
struct fl_thinner_kind {
    /* Reads the input once, to rank what is in it. Free *state whatever the result. */
    int (*survey)(const struct fl_stack_thinning *thinning, void **state);
    /* Drafts the data and picks its parts. -E2BIG if it is far too much. */
    int (*attempt)(void *state, struct fl_detail_kept *detail, struct fl_buffer *drafts);
    void (*free)(void *state);
};
extern const struct fl_thinner_kind fl_heap_thinner, fl_sample_thinner;
#endif
