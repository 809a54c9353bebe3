/* What a recorded command says of the ranks that it starts. */
#ifndef FL_UNSEEN_RANKS_H
#define FL_UNSEEN_RANKS_H
#include <stdbool.h>

/* Whether it is a launcher that is the parent of the ranks on its own host. */
bool fl_starts_ranks_below(const char *command);
#endif
