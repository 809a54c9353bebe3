/* What the command line of a launcher says. `argv` ends with NULL. */
#ifndef FL_LAUNCH_COMMANDS_H
#define FL_LAUNCH_COMMANDS_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Where torchrun's own arguments begin; 0 if the command is something else. */
size_t fl_torchrun_arguments(char *const *argv);

struct fl_rendezvous {
    int64_t fewest_nodes, most_nodes;
    int64_t node;                    /* or FL_UNKNOWN */
    const char *id, *address, *port; /* the port is NULL if the address holds it */
};
/* False unless the command is a torchrun that may span several nodes. */
bool fl_torchrun_rendezvous(char *const *argv, char *const *environment,
                            struct fl_rendezvous *rendezvous);
#endif
