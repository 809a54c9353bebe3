/* One reading of what /proc says of a process only under its memory map's lock, or slowly. */
#ifndef FL_INQUIRY_H
#define FL_INQUIRY_H
#include <stdint.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "recorder/background.h"

struct fl_inquiry {
    struct fl_task task;
    pid_t pid;
    uint32_t track;
    unsigned offers;
    bool identify, count_mappings, count_descriptors;
    int64_t descriptors_to_describe; /* or 0 */
    struct fl_buffer arguments, environment, descriptor_target;
    int64_t mappings, descriptors, descriptor_limit, cost;
};

/* The functions of its task, which must come from malloc. */
void fl_inquiry_run(struct fl_task *task);
void fl_inquiry_release(struct fl_task *task);
#endif
