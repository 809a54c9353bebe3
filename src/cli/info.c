#include <inttypes.h>
#include <unistd.h>

#include "cli/common.h"
#include "launch/injection.h"
#include "views/capabilities.h"
#include "views/screen.h"

static const struct fl_option detailed = {
    .name = "detailed",
    .help = "List each GPU, and check its driver, device files and libraries",
};

static const struct fl_option device = {
    .name = "device",
    .type = FL_OPTION_INTEGER,
    .placeholder = "N",
    .help = "As --detailed, but list only GPU N, as CUDA_VISIBLE_DEVICES makes a job count them",
};

static int info(const struct fl_arguments *arguments)
{
    struct fl_value only = fl_option_value(arguments, &device);
    struct fl_gpu_choice gpus = {
        .detailed = only.text || fl_option_value(arguments, &detailed).number,
        .only = only.text ? only.number : FL_UNKNOWN,
    };
    struct fl_buffer text = { 0 };
    char package[PATH_MAX];
    bool found = fl_capabilities(fl_prose_width(STDOUT_FILENO),
                                 fl_find_package(package) ? package : "", gpus, &text);
    int status = fl_print(&text);
    if (!found)
        fl_say("no GPU %" PRId64 " can be read here", gpus.only);
    return found ? status : FL_EXIT_ERROR;
}

const struct fl_command fl_info_command = {
    .name = "info",
    .summary = "Say what this machine lets floodline see",
    .usage = "[OPTIONS]",
    .description =
        "Tries each source that a recording draws on. For each one that is missing, it says why, "
        "and what that costs.\n"
        "Limits and permissions differ inside a container or a scheduler's allocation, so run it "
        "where the job will run.\n"
        "It ends with the lines of 'gpumemprof info', for scripts that read those.",
    .options = { &detailed, &device },
    .last_old_option = &device,
    .examples = {
        { "Check this machine", "floodline info" },
        { "Check a Slurm allocation", "srun --mem 4G floodline info" },
        { "See why a job finds no GPU", "floodline info --detailed" },
    },
    .function = info,
};
