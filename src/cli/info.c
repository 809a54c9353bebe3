#include <unistd.h>

#include "cli/common.h"
#include "launch/injection.h"
#include "views/capabilities.h"
#include "views/screen.h"

static int info(const struct fl_arguments *arguments)
{
    (void)arguments;
    struct fl_buffer text = { 0 };
    char package[PATH_MAX];
    fl_capabilities(fl_prose_width(STDOUT_FILENO), fl_find_package(package) ? package : "", &text);
    return fl_print(&text);
}

const struct fl_command fl_info_command = {
    .name = "info",
    .summary = "Say what this machine lets floodline see",
    .usage = "",
    .description =
        "Tries each source that a recording draws on. For each one that is missing, it says why, "
        "and what that costs.\n"
        "Limits and permissions differ inside a container or a scheduler's allocation, so run it "
        "where the job will run.",
    .examples = {
        { "Check this machine", "floodline info" },
        { "Check a Slurm allocation", "srun --mem 4G floodline info" },
    },
    .function = info,
};
