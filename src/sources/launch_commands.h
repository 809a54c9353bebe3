/* What the command line of a launcher says. `argv` ends with NULL. */
#ifndef FL_LAUNCH_COMMANDS_H
#define FL_LAUNCH_COMMANDS_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum fl_reach {
    FL_RANKS_BELOW,     /* it is their parent */
    FL_RANKS_ANYWHERE,  /* it is the parent of those on its own host */
    FL_RANKS_ELSEWHERE, /* a daemon is their parent, even on its own host */
    FL_RANKS_LATER,     /* it only submits a script */
};

struct fl_launch_command {
    const char *name;
    enum fl_reach reach;
    size_t first; /* of its arguments */
    const struct fl_option_syntax *syntax;
};
/* False unless `argv` runs a launcher, perhaps through env, time, nohup or the like. */
bool fl_launch_command(char *const *argv, struct fl_launch_command *command);
/* Where the next program that it launches begins, after the one at `previous` (0 at first). 0 if
 * there is none, or they are listed in a file. */
size_t fl_next_launched(const struct fl_launch_command *command, char *const *argv,
                        size_t previous);
/* Whether argv[0] and argv[1] begin a floodline that records a command. */
bool fl_is_recording_command(char *const *argv);

struct fl_rendezvous {
    int64_t fewest_nodes, most_nodes;
    int64_t node;                    /* or FL_UNKNOWN */
    const char *id, *address, *port; /* the port is NULL if the address holds it */
};
/* False unless the command is a torchrun that may span several nodes. */
bool fl_torchrun_rendezvous(char *const *argv, char *const *environment,
                            struct fl_rendezvous *rendezvous);
#endif
