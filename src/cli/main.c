#include <unistd.h>

#include "base/descriptors.h"
#include "base/io.h"
#include "cli/common.h"
#include "cli/help.h"
#include "cli/watch.h"

/* Those that watch open their outputs first, and none may take a closed stream's number. */
static void guard_standard_descriptors(const struct fl_command *command)
{
    for (const struct fl_option *const *option = command->options; *option; option++)
        if (*option == &fl_recording_option)
            fl_occupy_standard_descriptors();
}

static int run_command(const struct fl_command *command, char **words)
{
    struct fl_arguments arguments;
    struct fl_error error;
    if (fl_parse_arguments(command, words, &arguments, &error) ||
        (!arguments.help && fl_check_selection(&arguments, &error)))
        return fl_bad_usage(command, &error);
    if (arguments.help)
        return fl_print_help(command);
    guard_standard_descriptors(command);
    return command->function(&arguments);
}

static int complain_of_no_command(void)
{
    struct fl_buffer text = { 0 };
    fl_help_text(&fl_program, STDERR_FILENO, &text);
    fl_write_all(STDERR_FILENO, text.data, text.len);
    fl_buffer_free(&text);
    return FL_EXIT_USAGE;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return complain_of_no_command();
    if (argv[1][0] == '-')
        return run_command(&fl_program, argv + 1);
    const struct fl_command *command = fl_command_find(argv[1]);
    return command ? run_command(command, argv + 2) : FL_EXIT_USAGE;
}
