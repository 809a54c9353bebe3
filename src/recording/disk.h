/* Writes a stream's tail and segments. Everything here may block. Results are 0 or -errno. */
#ifndef FL_DISK_H
#define FL_DISK_H
#include <errno.h>

#include "recording/quota.h"
#include "recording/summary.h"

/* The stream's maximum size has no room for a fold. */
#define FL_OVER_QUOTA (-EMSGSIZE)

struct fl_open_file {
    int fd;
    int64_t size; /* of its blocks */
    uint32_t blocks;
};

struct fl_disk {
    int folder;
    struct fl_head head;
    struct fl_open_file tail, segment;
    uint32_t tail_batch;
    uint32_t index; /* of the newest segment */
    bool failing;
    struct fl_open_chapter chapter;
    int64_t folded; /* the bytes that the latest fold took, with any summaries */
    struct fl_sealer sealer;
    struct fl_codec codec;
    struct fl_quota quota;
};

void fl_disk_init(struct fl_disk *disk, int folder, const struct fl_head *head, int64_t max_size,
                  _Atomic int64_t *progress);
void fl_disk_free(struct fl_disk *disk);

/* Adds to the tail, which starts over for each batch. */
int fl_disk_commit(struct fl_disk *disk, uint32_t batch, const struct fl_buffer *drafts);
/* Makes the next fold start a new segment. */
void fl_disk_end_segment(struct fl_disk *disk, uint64_t lost);
/* Adds a whole batch to the segment, or nothing. */
int fl_disk_fold(struct fl_disk *disk, uint32_t batch, const struct fl_buffer *drafts);
/* Folds the last batch and deletes the tail. If that fails, the tail gets what fits. */
int fl_disk_finish(struct fl_disk *disk, uint32_t batch, const struct fl_buffer *drafts,
                   uint64_t lost);
/* Tells readers that nothing more will come, though the writer's process lives on. */
void fl_disk_abandon(struct fl_disk *disk, uint64_t lost);
#endif
