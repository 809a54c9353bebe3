/* Gives the writer a stack of a heap page, when it is first needed. */
#ifndef FL_PAGE_STACKS_H
#define FL_PAGE_STACKS_H
#include <sys/types.h>

#include "recorder/session.h"
#include "recording/heap_page.h"

struct fl_page_stacks {
    struct fl_session *session;
    const struct fl_stack_tables *tables;
    pid_t pid;
    uint32_t *frames; /* the writer's ids by the page's; 0 until needed */
    size_t frame_count, frame_capacity;
};

/* The writer's id. Whatever the tables don't define is left out, and 0 is no stack. */
uint32_t fl_page_stack(struct fl_page_stacks *stacks, uint32_t id);
/* Appends the innermost line that is surely the user's own, of a stack that the writer was given.
 */
bool fl_page_stack_users_line(struct fl_page_stacks *stacks, uint32_t id, struct fl_buffer *out);
/* Bytes of the tables that the job has touched, or a little more. */
int64_t fl_page_stacks_weight(const struct fl_page_stacks *stacks);
void fl_page_stacks_free(struct fl_page_stacks *stacks);
#endif
