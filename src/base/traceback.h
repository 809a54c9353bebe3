/* Reads a traceback as Python prints it, and finds the exception that started it: through explicit
 * causes, groups, and the tracebacks that workers send back inside a message. */
#ifndef FL_TRACEBACK_H
#define FL_TRACEBACK_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FL_TRACEBACK_HEADING "Traceback (most recent call last):"
#define FL_TRACEBACK_CAUSE "The above exception was the direct cause of the following exception:"
#define FL_TRACEBACK_CONTEXT "During handling of the above exception, another exception occurred:"

enum {
    FL_TRACEBACK_CALLS = 256 /* of more, the middle is left out */
};

struct fl_raised {
    const char *type, *message; /* the message's first line */
};

struct fl_traceback {
    struct fl_raised origin, last; /* may be the same one */
    bool remote;                   /* the origin was in another process */
    /* Innermost first: the origin's calls, then those that led to it. */
    struct fl_traceback_call {
        const char *function, *file;
        uint32_t line;
    } calls[FL_TRACEBACK_CALLS];
    size_t call_count;
};

/* Cuts up `text`, and points into it. False if it holds no whole traceback. */
bool fl_parse_traceback(char *text, struct fl_traceback *out);
#endif
