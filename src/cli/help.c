#include "cli/help.h"

#include <unistd.h>

#include "cli/common.h"
#include "views/screen.h"

enum {
    COMMAND_COLUMN = 17,
    OPTION_COLUMN = 24,
};

void fl_describe_option(const struct fl_option *option, struct fl_buffer *out)
{
    fl_buffer_puts(out, option->help);
    if (option->fallback)
        fl_buffer_printf(out, " (default %s)", option->fallback);
}

static void list_option(const struct fl_option *option, size_t width, struct fl_buffer *out)
{
    struct fl_buffer label = { 0 }, help = { 0 };
    if (option->letter)
        fl_buffer_printf(&label, "  -%c, --%s", option->letter, option->name);
    else
        fl_buffer_printf(&label, "      --%s", option->name);
    if (option->placeholder)
        fl_buffer_printf(&label, " %s", option->placeholder);
    fl_describe_option(option, &help);
    if (label.len + 2 > OPTION_COLUMN)
        fl_buffer_printf(out, "%s\n%*s", fl_buffer_text(&label), OPTION_COLUMN, "");
    else
        fl_buffer_printf(out, "%-*s", OPTION_COLUMN, fl_buffer_text(&label));
    fl_wrap(out, fl_buffer_text(&help), OPTION_COLUMN, width);
    out->failed |= label.failed || help.failed;
    fl_buffer_free(&label);
    fl_buffer_free(&help);
}

static void list_commands(size_t width, struct fl_buffer *out)
{
    fl_buffer_puts(out, "\nCommands:\n");
    for (const struct fl_command *const *command = fl_commands; *command; command++) {
        if ((*command)->unlisted)
            continue;
        fl_buffer_printf(out, "  %-*s", COMMAND_COLUMN - 2, (*command)->name);
        fl_wrap(out, (*command)->summary, COMMAND_COLUMN, width);
    }
}

void fl_help_text(const struct fl_command *command, int fd, struct fl_buffer *out)
{
    size_t width = fl_prose_width(fd);
    fl_wrap(out, command->summary, 0, width);
    fl_buffer_puts(out, "\nUsage: floodline");
    if (command->name)
        fl_buffer_printf(out, " %s", command->name);
    fl_buffer_printf(out, "%s%s\n\n", *command->usage ? " " : "", command->usage);
    fl_wrap(out, command->description, 0, width);
    if (command == &fl_program)
        list_commands(width, out);

    fl_buffer_puts(out, "\nOptions:\n");
    for (const struct fl_option *const *option = command->options; *option; option++)
        if (!(*option)->unlisted)
            list_option(*option, width, out);
    list_option(&fl_help_option, width, out);

    fl_buffer_puts(out, "\nExamples:\n");
    for (const struct fl_example *example = command->examples; example->line; example++)
        fl_buffer_printf(out, "  # %s\n  %s\n", example->purpose, example->line);
}

int fl_print_help(const struct fl_command *command)
{
    struct fl_buffer text = { 0 };
    fl_help_text(command, STDOUT_FILENO, &text);
    return fl_print(&text);
}

static int help(const struct fl_arguments *arguments)
{
    const char *name = arguments->operands[0];
    const struct fl_command *command = name ? fl_command_find(name) : &fl_program;
    return command ? fl_print_help(command) : FL_EXIT_USAGE;
}

const struct fl_command fl_help_command = {
    .name = "help",
    .summary = "Explain a command",
    .usage = "[COMMAND]",
    .description = "Prints a command's options and examples or, without one, lists the commands.",
    .examples = { { "Learn how to record", "floodline help run" } },
    .operand = "command",
    .most_operands = 1,
    .function = help,
};
