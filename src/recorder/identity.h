/* Each member's command line and rank, and its counts of mappings and descriptors. Reading them
 * can block, so it happens in the background. */
#ifndef FL_IDENTITY_H
#define FL_IDENTITY_H
#include "recorder/background.h"
#include "recorder/tree.h"

/* Gives a new member a name to go by until its own has been read. `parent` may be NULL. */
void fl_identity_inherit(struct fl_session *session, struct fl_member *member,
                         const struct fl_member *parent);
/* The same for a process that a supervisor launched. */
void fl_identity_of_launched(struct fl_session *session, struct fl_member *member,
                             const char *command, struct fl_rank rank);

/* In identity_command.c. `command` is masked already. */
void fl_identity_set_command(struct fl_session *session, struct fl_member *member,
                             const char *command);
/* Makes its command the job's too. */
void fl_identity_name_job(struct fl_session *session, struct fl_member *member);
/* Writes the command that an agent has held back, if it has. */
void fl_identity_release(struct fl_session *session, struct fl_member *member);

/* Takes what a process says of itself, as NUL-separated strings, until we have read better. */
void fl_identity_offer(struct fl_session *session, struct fl_member *member,
                       struct fl_buffer *arguments, struct fl_buffer *variables);
/* Whether its environment is yet to be read, and still can be. */
bool fl_identity_expected(const struct fl_member *member);
/* Like fl_identity_update, but asks only who the probed members are. */
void fl_identity_ask_probed(struct fl_tree *tree, struct fl_background *background, int64_t now);

/* Records the answers that have come, and asks about members that have changed. */
void fl_identity_update(struct fl_tree *tree, struct fl_background *background, int64_t now);

/* Records the answers that have come, and says whether a program's environment is yet to be read:
 * until it is, the secrets in it can't be masked in its output. */
bool fl_identity_awaited(struct fl_tree *tree, struct fl_background *background, int64_t now);

/* Records on the job's track how it was launched. */
void fl_identity_describe_launch(struct fl_session *session, const struct fl_launch_names *names);
/* Records on the job's track what the root's environment says of it. */
void fl_identity_describe_job(struct fl_session *session, char *const *environment);
#endif
