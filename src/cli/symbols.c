#include <sys/prctl.h>
#include <unistd.h>

#include "cli/common.h"
#include "launch/injection.h"
#include "symbols/namer.h"
#include "symbols/protocol.h"

static int symbols(const struct fl_arguments *arguments)
{
    (void)arguments;
    char package[PATH_MAX];
    prctl(PR_SET_NAME, "fl-symbols");
    fl_namer_serve(STDIN_FILENO, fl_find_package(package) ? package : "");
    return FL_EXIT_OK;
}

const struct fl_command fl_symbols_command = {
    .name = FL_NAMER_COMMAND,
    .summary = "Name native frames for a recorder",
    .usage = "",
    .description = "The recorder starts this itself, and asks it over its standard input.",
    .unlisted = true,
    .function = symbols,
};
