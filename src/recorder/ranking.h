/* Which rank each member belongs to, as launchers, flags and torch.distributed have it. */
#ifndef FL_RANKING_H
#define FL_RANKING_H
#include "recorder/tree.h"

/* For a new member: its parent's, or what its supervisor found. */
void fl_ranking_set(struct fl_session *session, struct fl_member *member, struct fl_rank rank);
void fl_ranking_read(struct fl_session *session, struct fl_member *member,
                     char *const *environment);
/* Takes an fl_rank_report. False if it makes no sense. */
bool fl_ranking_take_report(struct fl_session *session, struct fl_member *member, const void *bytes,
                            size_t size);
/* Draws the consequences of all these for other members. */
void fl_ranking_settle(struct fl_tree *tree);
#endif
