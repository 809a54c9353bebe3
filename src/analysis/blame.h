/* Which frame of a stack a finding names: the user's own innermost, not a library's. */
#ifndef FL_BLAME_H
#define FL_BLAME_H
#include "base/buffer.h"
#include "recording/model.h"

/* Borrowed from the reader. All zero if nothing is known. */
struct fl_place {
    struct fl_location location; /* of a frame without a symbol, all absent */
    const struct fl_frame *frame;
    bool is_users; /* false if the stack has only libraries' frames, and this is the best of them */
};

/* Accepts NULL. */
struct fl_place fl_blame(const struct fl_stack *stack);
/* Whether the blamed frame of a stack is in the middle of importing a Python module. */
bool fl_is_importing(const struct fl_stack *stack, const struct fl_place *place);
/* Orders places so that those of one line are equal. */
int fl_place_compare(const struct fl_place *a, const struct fl_place *b);
/* Appends "dataset.py:88 in __getitem__", "solve (app)" or "libfoo.so+0x1f30", safe for a
 * terminal. */
void fl_name_place(struct fl_buffer *out, const struct fl_place *place);
#endif
