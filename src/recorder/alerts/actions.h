/* Does what --on-critical and --on-hang ask for, and says what came of it. */
#ifndef FL_ACTIONS_H
#define FL_ACTIONS_H
#include "recorder/alerts/herald.h"

enum {
    FL_MAX_COMMANDS = 4 /* at a time */
};

/* Numbers may be FL_UNKNOWN. */
struct fl_occasion {
    const char *option; /* a constant */
    const char *kind, *text;
    const struct fl_member *member; /* the one most concerned, or NULL */
    int64_t bytes, limit, stalled_for;
};

/* Set the first two members and zero the rest. */
struct fl_actions {
    struct fl_herald *herald;
    const struct fl_tree *tree;
    struct fl_running_command {
        pid_t pid; /* 0 if the place is free */
        int reports;
        const char *option;
        bool ended; /* though what it started may run on */
    } commands[FL_MAX_COMMANDS];
};

void fl_actions_take(struct fl_actions *actions, const struct fl_action *action,
                     const struct fl_occasion *occasion);
/* At a warning that comes before it: says so if it would come to nothing. */
void fl_actions_rehearse(const struct fl_actions *actions, const struct fl_action *action,
                         const char *option);
/* At each tick: passes on what commands have printed, and how they ended. */
void fl_actions_serve(struct fl_actions *actions);
/* Gives commands a moment to end, and leaves the rest running. */
void fl_actions_close(struct fl_actions *actions);
#endif
