/* What the bytecode says of the `with` statement that a frame is entering. A block that holds no
 * `await` or `yield` ends before anything else runs, even in a coroutine or generator. */
#ifndef FL_PYTHON_BLOCK_H
#define FL_PYTHON_BLOCK_H
#include "python/state.h"

/* In co_flags. */
enum {
    FL_CODE_YIELDS = 0x20 | 0x200,         /* generators, and async ones */
    FL_CODE_AWAITS = 0x80 | 0x100 | 0x200, /* coroutines, iterable ones, and async generators */
};

/* `frame` may be NULL. It never raises; in doubt, the block may suspend. */
struct fl_block fl_block_of(struct fl_state *state, PyObject *frame);
#endif
