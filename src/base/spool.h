/* Many queues of bytes, each filled and then read once. Long ones wait in a temporary file, so that
 * what a reader gives host after host can be merged by time in little memory. */
#ifndef FL_SPOOL_H
#define FL_SPOOL_H
#include <stdint.h>

#include "base/buffer.h"

struct fl_spool {
    struct fl_queue *queues;
    size_t count, capacity;
    int fd;
    int64_t size;
    int failure; /* 0 or -errno */
};

/* Close it even after a failure. */
void fl_spool_open(struct fl_spool *spool, size_t queues);
void fl_spool_close(struct fl_spool *spool);

/* One more queue; returns its number. */
size_t fl_spool_add(struct fl_spool *spool);
void fl_spool_put(struct fl_spool *spool, size_t queue, const void *bytes, size_t len);
/* False at the queue's end. */
bool fl_spool_get(struct fl_spool *spool, size_t queue, void *bytes, size_t len);
#endif
