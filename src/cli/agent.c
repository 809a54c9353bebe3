#include "launch/remote/agent.h"

#include "cli/common.h"
#include "launch/remote/settings.h"

static int agent(const struct fl_arguments *arguments)
{
    (void)arguments;
    fl_agent_serve();
}

const struct fl_command fl_agent_command = {
    .name = FL_AGENT_COMMAND,
    .summary = "Record a job's processes on this node for 'run --hosts'",
    .usage = "",
    .description = "'run --hosts' starts this itself, and talks to it over its standard input and "
                   "output.",
    .unlisted = true,
    .function = agent,
};
