/* Reads a code object's names, and the line of one of its instructions. */
#ifndef FL_PYTHON_CODE_H
#define FL_PYTHON_CODE_H
#include "unwind/python_frames.h"

/* It has no padding, and none of it changes while the object lives. */
struct fl_python_code {
    uint64_t type, name, file, lines; /* addresses */
    int32_t first_line;
    uint32_t serial;     /* differs from that of an earlier one at its address, unless it is 0 */
    int64_t prelude_end; /* the instruction at which a call has begun */
};

struct fl_python_location {
    char function[256], file[1024]; /* UTF-8; of longer ones, the end */
    uint32_t line;
    uint32_t lines_used; /* how much of the table of lines it took to tell */
};

bool fl_python_read_code(struct fl_python_view view, uint64_t address, struct fl_python_code *code);

/* A frame that is still being set up is no part of the stack, for Python either. */
static inline bool fl_python_has_begun(const struct fl_python_frame *frame,
                                       const struct fl_python_code *code)
{
    return frame->in_generator || frame->instruction >= code->prelude_end;
}

bool fl_python_locate(struct fl_python_view view, const struct fl_python_code *code,
                      int32_t instruction, struct fl_python_location *location);

/* A hash of all that a location was made from, which is quicker to take again than the location.
 * It tells a code object from a later one at the same address. 0 if it can't be read. */
uint64_t fl_python_fingerprint(struct fl_python_view view, const struct fl_python_code *code,
                               uint32_t lines_used);
#endif
