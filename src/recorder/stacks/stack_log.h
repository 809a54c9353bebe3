/* Turns the looks at one process into samples. A thread that stays where it is gets few. */
#ifndef FL_STACK_LOG_H
#define FL_STACK_LOG_H
#include "recorder/member.h"
#include "recorder/stacks/look.h"

enum {
    FL_RECENT_STACKS = 128
};

/* Start with the rest zeroed. */
struct fl_stack_log {
    struct fl_session *session;
    struct fl_member *member;
    struct fl_recent_stack {
        uint64_t hash;
        uint32_t id;
    } recent[FL_RECENT_STACKS];
    size_t recent_count; /* ever */
    int64_t last_look;   /* or 0 */
    int64_t flushed_at;
    bool forgotten; /* the writer has lost a thread's stack, which must be read again */
};

/* These two use up the calls of a finished look, and update what the member has `seen`. */
void fl_stack_log_look(struct fl_stack_log *log, struct fl_look *look);
void fl_stack_log_dump(struct fl_stack_log *log, struct fl_look *look, int64_t time);
/* In place of a look, when no thread has run since the last. */
void fl_stack_log_rest(struct fl_stack_log *log, struct fl_look *look, int64_t now);
/* Writes the time that is yet to be written. */
void fl_stack_log_flush(struct fl_stack_log *log, struct fl_look *look);

/* The writer's id for a Python frame, with its secrets masked. */
uint32_t fl_masked_python_frame(struct fl_session *session, const struct fl_location *location);
#endif
