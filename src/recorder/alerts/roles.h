/* What part a process plays in the job. */
#ifndef FL_ROLES_H
#define FL_ROLES_H
#include "recorder/tree.h"

/* NULL unless its parent is a member that lives. */
struct fl_member *fl_member_parent(const struct fl_tree *tree, const struct fl_member *member);
bool fl_member_is_shell(const struct fl_member *member);
/* A process that a library starts, and that idles or chatters whatever the job does. */
bool fl_member_is_helper(const struct fl_member *member);
bool fl_member_is_fork_server(const struct fl_member *member);
/* Whether it only runs `child` and waits for it: a wrapper, or a launcher of ranks. */
bool fl_member_launches(const struct fl_member *member, const struct fl_member *child);
#endif
