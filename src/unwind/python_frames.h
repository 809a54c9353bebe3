/* Walks the frames of one Python thread. */
#ifndef FL_PYTHON_FRAMES_H
#define FL_PYTHON_FRAMES_H
#include <string.h>

#include "unwind/python_layout.h"
#include "unwind/space.h"

enum {
    FL_PYTHON_LONGEST_WALK = 1 << 14,
};

struct fl_python_view {
    const struct fl_space *space;
    const struct fl_python_layout *layout;
};

struct fl_python_frame {
    uint64_t address, code;
    int32_t instruction; /* in bytes; negative before the first */
    bool in_generator;
    bool is_idle; /* known to have ended, or not to have begun */
};

struct fl_python_walk {
    struct fl_python_view view;
    uint64_t next;
    size_t steps;
};

/* `thread` is the address of a PyThreadState. False if it can't be read. */
bool fl_python_walk_start(struct fl_python_walk *walk, struct fl_python_view view, uint64_t thread);
/* 1 for a frame, going outwards; 0 after the last; -EFAULT if it makes no sense; -E2BIG after
 * FL_PYTHON_LONGEST_WALK of them. Frames that stand for C code are passed over. */
int fl_python_walk_next(struct fl_python_walk *walk, struct fl_python_frame *frame);

/* False also for an address at which no object could be. */
static inline bool fl_python_read(struct fl_python_view view, uint64_t object, int offset,
                                  void *out, size_t size)
{
    return object >= 4096 && object >> 56 == 0 && object % sizeof(void *) == 0 &&
           view.space->read(view.space->context, object + offset, out, size);
}

static inline uint64_t fl_python_word(const unsigned char *copy, int offset)
{
    uint64_t word;
    memcpy(&word, copy + offset, sizeof word);
    return word;
}

/* 0 for a field that the version lacks. */
static inline int32_t fl_python_int(const unsigned char *copy, int offset)
{
    int32_t value = 0;
    if (offset >= 0)
        memcpy(&value, copy + offset, sizeof value);
    return value;
}
#endif
