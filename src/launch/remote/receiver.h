/* One process that starts an agent on each other node, stores what they send, and tells the
 * supervisor how each is doing. */
#ifndef FL_RECEIVER_H
#define FL_RECEIVER_H
#include "base/clock.h"
#include "launch/remote/host_list.h"
#include "launch/remote/settings.h"
#include "launch/remote/shell.h"
#include "recording/spool_folder.h"

/* How long nodes get to send their last data. */
#define FL_LAST_DATA_PATIENCE (3 * FL_SECOND)

struct fl_remote_plan {
    struct fl_host_list hosts;
    struct fl_remote_shell shell;
    int64_t timeout;
};

/* `socket` is the supervisor's. It gets FL_MESSAGE_NODE, NOTICE and READY, and may send FINISH.
 * When this returns, exit: threads still run. 0 or -errno. */
int fl_receiver_run(const struct fl_remote_plan *plan, const struct fl_agent_settings *settings,
                    const struct fl_folder *folder, const struct fl_spool_options *spool,
                    int socket);
#endif
