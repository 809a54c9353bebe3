/* Writes members' command lines. */
#include <stdlib.h>
#include <string.h>

#include "recorder/identity.h"

/* An agent holds a command back for so long, as the launching host may be about to learn that a
 * part of it is secret. */
#define AGENTS_HOLD FL_SECOND

static void write_command(struct fl_session *session, struct fl_member *member, const char *command)
{
    fl_writer_annotate(session->writer, member->track, FL_ATTRS(FL_TEXT("command", command)));
    if (member->identity.names_job)
        fl_writer_annotate(session->writer, session->job, FL_ATTRS(FL_TEXT("command", command)));
    member->identity.names_job = false;
    member->identity.held_until = 0;
}

void fl_identity_release(struct fl_session *session, struct fl_member *member)
{
    char *command = member->identity.command;
    if (!member->identity.held_until)
        return;
    struct fl_buffer masked = { 0 };
    if (command) {
        fl_secrets_learn_printed(&session->secrets, command);
        fl_secrets_mask(&session->secrets, command, strlen(command), &masked);
    }
    free(command);
    member->identity.command = strdup(masked.len ? masked.data : member->stat.comm);
    write_command(session, member, member->identity.command);
    fl_buffer_free(&masked);
}

void fl_identity_set_command(struct fl_session *session, struct fl_member *member,
                             const char *command)
{
    if (member->identity.command && strcmp(member->identity.command, command) == 0)
        return;
    free(member->identity.command);
    member->identity.command = strdup(command);
    if (!session->secrets.prints || !strchr(command, ' '))
        write_command(session, member, command);
    else if (!member->identity.held_until)
        member->identity.held_until = fl_session_now(session) + AGENTS_HOLD;
}

void fl_identity_name_job(struct fl_session *session, struct fl_member *member)
{
    member->identity.names_job = true;
    if (!member->identity.held_until)
        write_command(session, member, member->identity.command);
}
