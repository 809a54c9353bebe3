#include "cli/completion/shells.h"

static const char *const actions[] = {
    [FL_OFFER_NOTHING] = " ",
    [FL_OFFER_FILES] = "_files",
    [FL_OFFER_FOLDERS] = "_files -/",
    [FL_OFFER_PIDS] = "_pids",
    [FL_OFFER_PROGRAMS] = "_command_names -e",
};

/* Specifications are in double quotes. */
#define QUOTED "\"$`\\"

static void put_action(struct fl_buffer *out, struct fl_completed completed)
{
    if (completed.offer != FL_OFFER_WORDS) {
        fl_buffer_puts(out, actions[completed.offer]);
        return;
    }
    fl_buffer_byte(out, '(');
    fl_put_backslashed_words(out, completed.words, " ");
    fl_buffer_byte(out, ')');
}

static void put_option(struct fl_buffer *out, const struct fl_completed_option *completed)
{
    const struct fl_option *option = completed->option;
    bool has_value = option->type != FL_OPTION_FLAG;
    fl_buffer_printf(out, " \\\n            %s", option->type == FL_OPTION_LIST ? "'*'" : "");
    if (option->letter)
        fl_buffer_printf(out, "{-%c%s,", option->letter, has_value ? "+" : "");
    fl_buffer_printf(out, "--%s%s%s\"[", option->name, has_value ? "=" : "",
                     option->letter ? "}" : "");
    fl_put_backslashed(out, option->help, QUOTED "[]");
    fl_buffer_byte(out, ']');
    if (has_value) {
        fl_buffer_byte(out, ':');
        fl_put_backslashed(out, option->placeholder, QUOTED ":");
        fl_buffer_byte(out, ':');
        put_action(out, completed->value);
    }
    fl_buffer_byte(out, '"');
}

static void put_options(struct fl_buffer *out, const struct fl_completed_command *completed)
{
    fl_buffer_printf(out, "        _arguments -S%s",
                     completed->command->takes_command_line ? " -A '-*'" : "");
    for (size_t i = 0; i < completed->option_count; i++)
        put_option(out, &completed->options[i]);
}

static void put_command(struct fl_buffer *out, const struct fl_completed_command *completed)
{
    const struct fl_command *command = completed->command;
    fl_buffer_printf(out, "    %s)\n", command->name);
    put_options(out, completed);
    if (completed->operands.offer == FL_OFFER_PROGRAMS) {
        fl_buffer_puts(out, " \\\n            '*:: :_floodline_job'");
    } else if (command->most_operands) {
        fl_buffer_printf(out, " \\\n            \"%s:%s:", command->most_operands > 1 ? "*" : "",
                         command->operand ? command->operand : "file");
        put_action(out, completed->operands);
        fl_buffer_byte(out, '"');
    }
    fl_buffer_puts(out, "\n        ;;\n");
}

void fl_put_zsh_completion(struct fl_buffer *out, const struct fl_completed_command *commands,
                           size_t count)
{
    fl_buffer_puts(out, "#compdef floodline\n# Written by `floodline completion zsh`.\n\n"
                        "_floodline_job() {\n"
                        "    [[ $words[1] == -- ]] && shift words && ((CURRENT--))\n"
                        "    _normal\n"
                        "}\n\n"
                        "_floodline() {\n    local -a known=(\n");
    for (size_t i = 1; i < count; i++) {
        fl_buffer_printf(out, "        \"%s:", commands[i].command->name);
        fl_put_backslashed(out, commands[i].command->summary, QUOTED);
        fl_buffer_puts(out, "\"\n");
    }
    fl_buffer_puts(out, "    )\n    if ((CURRENT == 2)); then\n");
    put_options(out, &commands[0]);
    fl_buffer_puts(out, " \\\n            ': : _describe command known'\n"
                        "        return\n"
                        "    fi\n"
                        "    shift words\n"
                        "    ((CURRENT--))\n"
                        "    case $words[1] in\n");
    for (size_t i = 1; i < count; i++)
        put_command(out, &commands[i]);
    fl_buffer_puts(out, "    esac\n}\n\n"
                        "# From a folder in $fpath, this file is itself run as the function.\n"
                        "if [[ $funcstack[1] == _floodline ]]; then\n"
                        "    _floodline \"$@\"\n"
                        "else\n"
                        "    compdef _floodline floodline\n"
                        "fi\n");
}
