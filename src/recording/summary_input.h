/* What the makers of summaries share. Each returns 0, or -errno if there is to be no summary. */
#ifndef FL_SUMMARY_INPUT_H
#define FL_SUMMARY_INPUT_H
#include "recording/batch.h"
#include "recording/block_file.h"
#include "recording/summary.h"

struct fl_summary_input {
    struct fl_loader loader;
    struct fl_block_file file;
    struct fl_found *blocks; /* the chapter's, after the file's earlier ones of the heap */
    size_t count, capacity, earlier;
    struct fl_batch batch; /* with the file's definitions */
};

typedef int fl_payload_reader(void *context, const struct fl_block *block,
                              struct fl_cursor payload);

/* Passes on the blocks from `first` to before `end` that have one of these kinds, a bit each. */
int fl_summary_read(struct fl_summary_input *input, size_t first, size_t end, uint64_t kinds,
                    fl_payload_reader *read, void *context);

static inline int fl_summary_read_chapter(struct fl_summary_input *input, uint64_t kinds,
                                          fl_payload_reader *read, void *context)
{
    return fl_summary_read(input, input->earlier, input->count, kinds, read, context);
}

/* In buckets of `width` from `origin` on. From `finer` extremes, unless that is NULL. */
int fl_draft_extremes(struct fl_summary_input *input, const struct fl_buffer *finer, int64_t origin,
                      int64_t width, struct fl_buffer *drafts);
int fl_draft_overview(struct fl_summary_input *input, bool with_means, struct fl_buffer *drafts);
int fl_draft_sample_sums(struct fl_summary_input *input, struct fl_buffer *drafts);
int fl_draft_heap_moments(struct fl_summary_input *input, struct fl_buffer *drafts);
#endif
