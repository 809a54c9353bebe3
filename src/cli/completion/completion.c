#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/common.h"
#include "cli/completion/shells.h"

static const char *const shells[] = { "bash", "zsh", "fish", NULL };
static void (*const writers[])(struct fl_buffer *, const struct fl_completed_command *, size_t) = {
    fl_put_bash_completion,
    fl_put_zsh_completion,
    fl_put_fish_completion,
};

void fl_put_backslashed(struct fl_buffer *out, const char *text, const char *special)
{
    for (; *text; text++) {
        if (strchr(special, *text))
            fl_buffer_byte(out, '\\');
        fl_buffer_byte(out, *text);
    }
}

void fl_put_backslashed_words(struct fl_buffer *out, const char *const *words, const char *special)
{
    for (size_t i = 0; words[i]; i++) {
        fl_buffer_puts(out, i ? " " : "");
        fl_put_backslashed(out, words[i], special);
    }
}

/* Help's names for a value say what kind it is. */
static enum fl_offer offer_for(const char *placeholder)
{
    static const struct {
        const char *name;
        enum fl_offer offer;
    } kinds[] = {
        { "COMMAND", FL_OFFER_PROGRAMS }, { "FILE", FL_OFFER_FILES },   { "PATH", FL_OFFER_FILES },
        { "INPUT", FL_OFFER_FILES },      { "SCRIPT", FL_OFFER_FILES }, { "DIR", FL_OFFER_FOLDERS },
        { "PID", FL_OFFER_PIDS },
    };
    for (size_t i = 0; placeholder && i < FL_COUNT(kinds); i++)
        if (strstr(placeholder, kinds[i].name))
            return kinds[i].offer;
    return FL_OFFER_NOTHING;
}

static void add_option(struct fl_completed_command *to, const struct fl_option *option)
{
    enum fl_offer offer = option->choices ? FL_OFFER_WORDS : offer_for(option->placeholder);
    to->options[to->option_count++] =
        (struct fl_completed_option){ option, { offer, option->choices } };
}

static void describe(const struct fl_command *command, const char *const *command_names,
                     struct fl_completed_command *out)
{
    out->command = command;
    for (const struct fl_option *const *option = command->options; *option; option++)
        if (!(*option)->unlisted)
            add_option(out, *option);
    add_option(out, &fl_help_option);

    if (command == &fl_program || command == &fl_help_command)
        out->operands = (struct fl_completed){ FL_OFFER_WORDS, command_names };
    else if (command == &fl_completion_command)
        out->operands = (struct fl_completed){ FL_OFFER_WORDS, shells };
    else if (command->most_operands)
        out->operands.offer = offer_for(command->usage);
    /* Operands that are only more words for an option's command. */
    if (out->operands.offer == FL_OFFER_PROGRAMS && !command->takes_command_line)
        out->operands.offer = FL_OFFER_FILES;
}

static void put_script(struct fl_buffer *script, size_t shell)
{
    size_t total = 0, count = 0;
    while (fl_commands[total])
        total++;
    const char **names = calloc(total + 1, sizeof *names);
    struct fl_completed_command *commands = calloc(total + 1, sizeof *commands);
    script->failed = !names || !commands;
    if (names && commands) {
        describe(&fl_program, names, &commands[0]);
        for (size_t i = 0; i < total; i++) {
            if (fl_commands[i]->unlisted)
                continue;
            names[count++] = fl_commands[i]->name;
            describe(fl_commands[i], names, &commands[count]);
        }
        writers[shell](script, commands, count + 1);
    }
    free(commands);
    free(names);
}

static int completion(const struct fl_arguments *arguments)
{
    for (size_t shell = 0; shells[shell]; shell++) {
        if (strcmp(shells[shell], arguments->operands[0]) == 0) {
            struct fl_buffer script = { 0 };
            put_script(&script, shell);
            return fl_print(&script);
        }
    }
    struct fl_error error;
    fl_fail(&error, -EINVAL, "the shell must be bash, zsh or fish, not '%s'",
            arguments->operands[0]);
    return fl_bad_usage(arguments->command, &error);
}

const struct fl_command fl_completion_command = {
    .name = "completion",
    .summary = "Print a script that lets a shell complete commands and options",
    .usage = "{bash | zsh | fish}",
    .description = "An installation has these scripts already, under share. Load one by hand, as "
                   "below, if your shell does not look there.",
    .examples = {
        { "In ~/.bashrc", "eval \"$(floodline completion bash)\"" },
        { "In ~/.zshrc, after compinit", "eval \"$(floodline completion zsh)\"" },
        { "In ~/.config/fish/config.fish", "floodline completion fish | source" },
    },
    .operand = "shell",
    .least_operands = 1,
    .most_operands = 1,
    .function = completion,
};
