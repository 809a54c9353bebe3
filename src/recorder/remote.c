#include "recorder/remote.h"

#include <stdio.h>
#include <string.h>

static void set_state(struct fl_session *session, struct fl_remote_node *node,
                      enum fl_node_state state, const char *reason, int64_t time)
{
    bool resumed = node->state == FL_NODE_LOST && state < FL_NODE_ALIAS;
    struct fl_buffer masked = { 0 };
    fl_secrets_mask(&session->secrets, reason, strlen(reason), &masked);
    fl_writer_annotate(
        session->writer, node->track,
        FL_ATTRS(FL_TEXT("state", fl_node_state_name(state)),
                 FL_TEXT("reason", *reason ? fl_buffer_text(&masked) : NULL),
                 FL_TIME("since", *reason ? time - session->origin : FL_UNKNOWN),
                 FL_TIME("resumed", resumed ? fl_session_now(session) : FL_UNKNOWN)));
    fl_buffer_free(&masked);
    node->state = state;
    session->urgent = true;
}

/* Nodes are first heard of in the order of their numbers. */
static void note_node(struct fl_remote_nodes *nodes, struct fl_session *session,
                      const struct fl_message *message)
{
    size_t number = (size_t)message->pid, name_len = strcspn(message->text, " ");
    if (number > nodes->count || !message->text[name_len] ||
        (unsigned)message->status > FL_NODE_LOST ||
        !FL_RESERVE(nodes->items, nodes->capacity, number + 1))
        return;
    if (!nodes->count) /* the others' clocks are measured against ours */
        fl_writer_clock(session->writer, 0, 0, 0, FL_CLOCK_ROUND_TRIP);
    if (number == nodes->count) {
        char name[sizeof message->text];
        snprintf(name, sizeof name, "%.*s", (int)name_len, message->text);
        nodes->items[nodes->count++] =
            (struct fl_remote_node){ .track = fl_writer_track(session->writer, "node", session->job,
                                                              FL_ATTRS(FL_TEXT("name", name))) };
    }
    set_state(session, &nodes->items[number], message->status, message->text + name_len + 1,
              message->time);
}

void fl_remote_lose_nodes(struct fl_remote_nodes *nodes, struct fl_session *session,
                          const char *reason)
{
    for (size_t i = 0; i < nodes->count; i++) {
        struct fl_remote_node *node = &nodes->items[i];
        bool reached = node->state == FL_NODE_RECORDING;
        if (reached || node->state == FL_NODE_CONNECTING)
            set_state(session, node, reached ? FL_NODE_LOST : FL_NODE_UNREACHABLE, reason,
                      fl_now());
    }
}

static void note_clock(struct fl_session *session, const struct fl_message *message)
{
    int64_t time = message->time - session->origin;
    fl_writer_clock(session->writer, time, session->wall_origin + time - message->clock.time,
                    message->clock.uncertainty, FL_CLOCK_ROUND_TRIP);
    session->urgent = true; /* until the first has come, a wrong date misplaces the whole run */
}

void fl_remote_hear(struct fl_remote_nodes *nodes, struct fl_tree *tree,
                    const struct fl_message *message)
{
    struct fl_session *session = tree->session;
    if (message->kind == FL_MESSAGE_NODE && message->pid >= 0) {
        note_node(nodes, session, message);
    } else if (message->kind == FL_MESSAGE_NODE) {
        fl_remote_lose_nodes(nodes, session, "the receiver on the launching host stopped");
    } else if (message->kind == FL_MESSAGE_FOUND) {
        fl_tree_adopt(tree, message->pid, (int64_t)message->ticks);
        fl_session_want_sample(session, fl_session_now(session) + FL_MILLISECOND);
    } else if (message->kind == FL_MESSAGE_CLOCK) {
        note_clock(session, message);
    } else if (message->kind == FL_MESSAGE_FINISH && message->status) {
        fl_writer_annotate(session->writer, session->job,
                           FL_ATTRS(FL_TIME("end", fl_session_now(session))));
    }
}

void fl_remote_choose_root(struct fl_tree *tree)
{
    for (size_t i = 0; i < tree->count && (!tree->root || tree->root->ended); i++)
        if (!tree->root || !tree->members[i]->ended)
            tree->root = tree->members[i];
}
