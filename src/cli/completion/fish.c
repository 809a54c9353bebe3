#include "cli/completion/shells.h"

static const char *const offers[] = {
    [FL_OFFER_NOTHING] = "-f",
    [FL_OFFER_FILES] = "-F",
    [FL_OFFER_FOLDERS] = "-f -a '(__fish_complete_directories)'",
    [FL_OFFER_PIDS] = "-f -a '(__fish_complete_pids)'",
    [FL_OFFER_PROGRAMS] = "-f -a '(__fish_complete_command)'",
};

static const char functions[] =
    "function __floodline_is\n"
    "    set -l typed (commandline -opc)\n"
    "    test \"$typed[2]\" = \"$argv\"\n"
    "end\n"
    "\n"
    "# Prints the words of the job so far, and fails while floodline's options may still follow.\n"
    "function __floodline_job\n"
    "    set -l typed (commandline -opc)\n"
    "    set -l valued (__floodline_valued $typed[2]); or return 1\n"
    "    set -e typed[1..2]\n"
    "    while string match -qr -- '^-.' \"$typed[1]\"\n"
    "        set -l option $typed[1]\n"
    "        set -e typed[1]\n"
    "        if test $option = --\n"
    "            string escape -- $typed\n"
    "            return 0\n"
    "        end\n"
    "        contains -- $option $valued; and set -e typed[1]\n"
    "    end\n"
    "    set -q typed[1]; and string escape -- $typed\n"
    "end\n"
    "\n"
    "function __floodline_options_of\n"
    "    __floodline_is $argv; and not __floodline_job >/dev/null\n"
    "end\n"
    "\n"
    "function __floodline_complete_job\n"
    "    set -l line (__floodline_job) (commandline -ct)\n"
    "    complete -C \"$line\"\n"
    "end\n"
    "\n";

static void put_offer(struct fl_buffer *out, struct fl_completed completed)
{
    if (completed.offer != FL_OFFER_WORDS) {
        fl_buffer_puts(out, offers[completed.offer]);
        return;
    }
    fl_buffer_puts(out, "-f -a '");
    fl_put_backslashed_words(out, completed.words, " ");
    fl_buffer_byte(out, '\'');
}

static void end_with_help(struct fl_buffer *out, const char *help)
{
    fl_buffer_puts(out, " -d '");
    fl_put_backslashed(out, help, "'\\");
    fl_buffer_puts(out, "'\n");
}

static void put_options(struct fl_buffer *out, const struct fl_completed_command *completed)
{
    const char *name = completed->command->name;
    for (size_t i = 0; i < completed->option_count; i++) {
        const struct fl_option *option = completed->options[i].option;
        fl_buffer_printf(out, "complete -c floodline -n '__floodline_options_of %s' -l %s",
                         name ? name : "", option->name);
        if (option->letter)
            fl_buffer_printf(out, " -s %c", option->letter);
        if (option->type != FL_OPTION_FLAG) {
            fl_buffer_puts(out, " -r ");
            put_offer(out, completed->options[i].value);
        }
        end_with_help(out, option->help);
    }
}

static void put_command(struct fl_buffer *out, const struct fl_completed_command *completed)
{
    const struct fl_command *command = completed->command;
    fl_buffer_printf(out, "\ncomplete -c floodline -n __floodline_is -f -a %s", command->name);
    end_with_help(out, command->summary);
    put_options(out, completed);
    fl_buffer_printf(out, "complete -c floodline -n '__floodline_is %s' ", command->name);
    if (completed->operands.offer == FL_OFFER_PROGRAMS)
        fl_buffer_puts(out, "-f -a '(__floodline_complete_job)'");
    else
        put_offer(out, completed->operands);
    fl_buffer_byte(out, '\n');
}

static void put_valued(struct fl_buffer *out, const struct fl_completed_command *completed)
{
    fl_buffer_printf(out, "        case %s\n            printf '%%s\\n'", completed->command->name);
    for (size_t i = 0; i < completed->option_count; i++) {
        const struct fl_option *option = completed->options[i].option;
        if (option->type == FL_OPTION_FLAG)
            continue;
        fl_buffer_printf(out, " --%s", option->name);
        if (option->letter)
            fl_buffer_printf(out, " -%c", option->letter);
    }
    fl_buffer_byte(out, '\n');
}

void fl_put_fish_completion(struct fl_buffer *out, const struct fl_completed_command *commands,
                            size_t count)
{
    fl_buffer_puts(out, "# Written by `floodline completion fish`.\n\n"
                        "# Of a command that runs a job, the options that take a value.\n"
                        "function __floodline_valued\n    switch \"$argv\"\n");
    for (size_t i = 1; i < count; i++)
        if (commands[i].command->takes_command_line)
            put_valued(out, &commands[i]);
    fl_buffer_printf(out, "        case '*'\n            return 1\n    end\nend\n\n%s", functions);
    put_options(out, &commands[0]);
    for (size_t i = 1; i < count; i++)
        put_command(out, &commands[i]);
}
