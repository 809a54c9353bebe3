/* What tree.c, which finds the job's processes, shares with the file that records how each ends. */
#ifndef FL_TREE_ENDINGS_H
#define FL_TREE_ENDINGS_H
#include "recorder/tree.h"

void fl_tree_end(struct fl_tree *tree, struct fl_member *member);
/* Keeps the tree's `root` a running one while there is any. */
void fl_tree_choose_root(struct fl_tree *tree);
void fl_tree_record_totals(struct fl_tree *tree, const struct fl_member *member);
/* In tree.c. NULL if that process is not worth a track. */
struct fl_member *fl_tree_add_unseen(struct fl_tree *tree, const struct fl_message *message,
                                     const struct fl_stat *stat);
#endif
