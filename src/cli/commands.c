#include <string.h>

#include "cli/common.h"
#include "cli/spelling.h"

const struct fl_command *const fl_commands[] = {
    &fl_run_command,
    &fl_trace_command,
    &fl_attach_command,
    &fl_inject_command,
    &fl_analyze_command,
    &fl_check_command,
    &fl_show_command,
    &fl_top_command,
    &fl_report_command,
    &fl_plot_command,
    &fl_compare_command,
    &fl_serve_command,
    &fl_export_command,
    &fl_pack_command,
    &fl_info_command,
    &fl_monitor_command,
    &fl_track_command,
    &fl_diagnose_command,
    &fl_memory_logger_command,
    &fl_completion_command,
    &fl_help_command,
    &fl_manual_command,
    &fl_symbols_command,
    &fl_gpus_command,
    &fl_batches_command,
    &fl_agent_command,
    &fl_viz_events_command,
    &fl_viz_documents_command,
    NULL,
};

static const struct fl_option version = {
    .name = "version",
    .help = "Print the version",
};

static int print_version(const struct fl_arguments *arguments)
{
    if (!fl_option_value(arguments, &version).number)
        return fl_bad_usage(&fl_program, &(struct fl_error){ "a command is needed" });
    struct fl_buffer text = { 0 };
    fl_buffer_puts(&text, "floodline " FLOODLINE_VERSION "\n");
    return fl_print(&text);
}

const struct fl_command fl_program = {
    .summary = "A flight recorder for training and HPC jobs",
    .usage = "COMMAND [OPTIONS] [ARGUMENTS]",
    .description =
        "Put floodline in front of any command and leave it on. It records the memory, CPU and "
        "output of the whole process tree, and says how the job ended and what it needed, even "
        "when the kernel killed it.\n"
        "Sizes and times take units, as in 2G, 500ms and 1h30m; a bare time is in seconds. The "
        "exit status is 0 on success, 1 after an error, 2 for bad usage and 3 if a check failed, except that run and "
        "trace end as their job ended.",
    .options = { &version },
    .examples = {
        { "Record a job", "floodline run -- python train.py" },
        { "Read the verdict on the newest recording", "floodline analyze" },
        { "Learn about one command", "floodline help run" },
    },
    .takes_command_line = true,
    .function = print_version,
};

const struct fl_command *fl_command_find(const char *name)
{
    struct fl_spelling spelling = { .typed = name };
    for (const struct fl_command *const *command = fl_commands; *command; command++) {
        if (strcmp((*command)->name, name) == 0)
            return *command;
        if (!(*command)->unlisted)
            fl_spelling_consider(&spelling, (*command)->name);
    }
    if (spelling.nearest)
        fl_say("unknown command '%s'; did you mean '%s'?", name, spelling.nearest);
    else
        fl_say("unknown command '%s'; to record a program, put 'run --' before it", name);
    fl_say("'floodline --help' lists the commands");
    return NULL;
}
