/* How a node is doing, and why, as the user is told. */
#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/text.h"
#include "launch/remote/peer.h"

enum {
    NOT_EXECUTABLE = 126,
    NOT_FOUND = 127,
};

void fl_peer_set_state(struct fl_peer *peer, enum fl_node_state state)
{
    peer->untold |= state != peer->state;
    peer->receiver->changed |= peer->untold;
    peer->state = state;
}

void fl_peer_set_finished(struct fl_peer *peer)
{
    size_t len = strlen(peer->reason);
    if (len && peer->streams == 1)
        snprintf(peer->reason + len, sizeof peer->reason - len,
                 ", but its agent went on recording");
    fl_peer_set_state(peer, FL_NODE_FINISHED);
}

void fl_peer_blame(struct fl_peer *peer, const char *format, ...)
{
    if (peer->state == FL_NODE_LOST)
        return;
    bool recorded = peer->state == FL_NODE_RECORDING, first = !peer->reason[0];
    fl_peer_set_state(peer, recorded ? FL_NODE_LOST : FL_NODE_UNREACHABLE);
    /* What a dead agent had left in the network arrives when the link is back: no new trouble. */
    if (recorded && fl_now() < peer->trusted_at)
        return;
    peer->since = recorded ? peer->heard_at : fl_now();
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(peer->reason, sizeof peer->reason, format, arguments);
    va_end(arguments);
    char text[sizeof peer->reason + 64];
    snprintf(text, sizeof text, "%s: %s; the job goes on", recorded ? "lost" : "not recorded",
             peer->reason);
    if (first && !peer->receiver->finishing) /* the verdict is about to say it */
        fl_receiver_notice(peer->receiver, peer->name, text);
}

bool fl_peer_lacks_program(const struct fl_peer *peer)
{
    int status = peer->shell.status;
    return !peer->answered && !peer->shell.pid && WIFEXITED(status) &&
           (WEXITSTATUS(status) == NOT_FOUND || WEXITSTATUS(status) == NOT_EXECUTABLE);
}

void fl_peer_explain_end(struct fl_peer *peer)
{
    int status = peer->shell.status;
    const char *complaint = peer->complaint;
    if (fl_starts_with(complaint, "floodline: "))
        complaint += strlen("floodline: ");
    const char *what = peer->answered ? "its agent or its link died" : "its remote shell failed";
    if (peer->complete)
        fl_peer_blame(peer, "its agent was stopped by %s", fl_signal_name(peer->signal).text);
    else if (fl_peer_lacks_program(peer))
        fl_peer_blame(peer, "floodline cannot be run there; --remote-floodline gives its path (%s)",
                      complaint);
    else if (!peer->shell.pid && WIFEXITED(status) && WEXITSTATUS(status) == FL_AGENT_NO_PIPE)
        fl_peer_blame(peer, "its remote shell does not pass on standard input, as ssh does");
    else if (*complaint)
        fl_peer_blame(peer, "%s (%s)", what, complaint);
    else if (!peer->shell.pid && WIFEXITED(status))
        fl_peer_blame(peer, "%s (status %d)", what, WEXITSTATUS(status));
    else
        fl_peer_blame(peer, "%s", what);
}
