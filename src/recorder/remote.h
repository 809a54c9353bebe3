/* A recorder's part in --hosts. On the launching host it notes how the other nodes are doing, and
 * in an agent it takes the processes and the clock readings that it is told of. */
#ifndef FL_RECORDER_REMOTE_H
#define FL_RECORDER_REMOTE_H
#include "recorder/tree.h"
#include "recording/node_state.h"

struct fl_remote_nodes {
    struct fl_remote_node {
        uint32_t track;
        enum fl_node_state state;
    } * items;
    size_t count, capacity;
};

/* Ignores messages that are not for it. */
void fl_remote_hear(struct fl_remote_nodes *nodes, struct fl_tree *tree,
                    const struct fl_message *message);
/* For when no more will be heard of the nodes. */
void fl_remote_lose_nodes(struct fl_remote_nodes *nodes, struct fl_session *session,
                          const char *reason);
/* An agent's tree has no root of its own, so any process that runs stands in for one. */
void fl_remote_choose_root(struct fl_tree *tree);
#endif
