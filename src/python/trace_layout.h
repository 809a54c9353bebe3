/* Where each CPython keeps a running call's variables. The stable ABI has no way to read one
 * without building objects. tests/jobs/python_layout.c checks this against each one's headers. */
#ifndef FL_TRACE_LAYOUT_H
#define FL_TRACE_LAYOUT_H

/* Offsets in bytes, on 64-bit machines. */
struct fl_python_layout {
    int minor;
    /* The pointers to follow to the frame's data, ended by -1: from the profile hook's frame
     * object before 3.12, and from the thread's state since. */
    int path[3];
    int variables; /* in the frame's data */
};

static const struct fl_python_layout fl_python_layouts[] = {
    { 9, { -1 }, 360 },        { 10, { -1 }, 352 },    { 11, { 24, -1 }, 72 },
    { 12, { 56, 0, -1 }, 72 }, { 13, { 72, -1 }, 72 }, { 14, { 72, -1 }, 80 },
};

enum {
    FL_CODE_OFFSET = 0,      /* in the frame's data, since 3.12 */
    FL_REFERENT_OFFSET = 16, /* of what a cell or a weak reference refers to */
    FL_REFERENCE_TAGS = 3,   /* bits of a variable that are not its address, since 3.14 */
};
#endif
