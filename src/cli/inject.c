#include "cli/common.h"
#include "launch/injection.h"
#include "launch/remote/forwarding.h"
#include "launch/supervisor.h"

static int inject(const struct fl_arguments *arguments)
{
    fl_restore_forwarded_variables();
    fl_injection_renew(arguments->operands[0]);
    fl_exec_bare(arguments->operands);
}

const struct fl_command fl_inject_command = {
    .name = "inject",
    .summary = "Load the probe into a rank on another node of 'run --pbs' or 'run --hosts'",
    .usage = "[--] COMMAND [ARGUMENTS]",
    .description =
        "A launcher does not carry floodline's libraries to other nodes, so ranks there are seen "
        "only from outside. Between the launcher and the program, this loads that node's own "
        "copies, which adds scopes, phases and the lines that hold the heap. Give floodline's full "
        "path, since the nodes' PATH seldom has it.\n"
        "It becomes COMMAND, and starts no process. Outside a recorded job, COMMAND just runs.",
    .examples = { { "Name the line that leaks, on whichever node",
                    "floodline run --pbs -- mpirun ~/bin/floodline inject ./solver" } },
    .operand = "command to run",
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .takes_command_line = true,
    .function = inject,
};
