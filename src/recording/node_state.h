/* The `state` of a `node` track: how a host named by --hosts is doing. */
#ifndef FL_NODE_STATE_H
#define FL_NODE_STATE_H

enum fl_node_state {
    FL_NODE_CONNECTING,
    FL_NODE_RECORDING,
    FL_NODE_FINISHED,
    FL_NODE_ALIAS, /* a host that is recorded under another name */
    FL_NODE_UNREACHABLE,
    FL_NODE_LOST,
};

static inline const char *fl_node_state_name(enum fl_node_state state)
{
    static const char *const names[] = { "connecting", "recording",   "finished",
                                         "alias",      "unreachable", "lost" };
    return names[state];
}
#endif
