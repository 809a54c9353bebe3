/* A call stack for people and for programs. Both list it innermost first, with each inlined
 * function as a call of its own, and accept NULL. */
#ifndef FL_STACK_FORMS_H
#define FL_STACK_FORMS_H
#include "base/json.h"
#include "recording/stacks.h"

extern const char *const fl_reason_names[]; /* by fl_sample_reason */

/* A list of `function`, `file`, `line`, `module`, `offset` and `inlined`. */
void fl_stack_json(struct fl_json *json, const char *key, const struct fl_stack *stack);

/* At most `most` lines, at least 5, each after `indent` spaces and safe for a terminal. Of a longer
 * stack they are the innermost calls, the user's own innermost, and what called that. */
void fl_stack_text(struct fl_buffer *out, const struct fl_stack *stack, int indent, size_t most);
#endif
