#include "cli/options.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/spelling.h"

const struct fl_option fl_help_option = {
    .name = "help",
    .letter = 'h',
    .help = "Print this help",
};

bool fl_parse_integer(const char *text, int64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoll(text, &end, 10);
    return isdigit((unsigned char)text[0]) && !*end && !errno;
}

static struct fl_label integer_label(int64_t number)
{
    struct fl_label label;
    snprintf(label.text, sizeof label.text, "%" PRId64, number);
    return label;
}

static const struct number_type {
    bool (*parse)(const char *text, int64_t *number);
    struct fl_label (*label)(int64_t number);
    const char *expected;
} number_types[] = {
    [FL_OPTION_INTEGER] = { fl_parse_integer, integer_label, "a whole number" },
    [FL_OPTION_SIZE] = { fl_parse_size, fl_size, "a size such as 512M or 2G" },
    [FL_OPTION_DURATION] = { fl_parse_duration, fl_duration, "a time such as 500ms, 10 or 1h30m" },
};

static int set_value(const struct fl_option *option, const char *text, struct fl_value *value,
                     struct fl_error *error)
{
    if (!text || !*text)
        return fl_fail(error, -EINVAL, "--%s needs a value: --%s %s", option->name, option->name,
                       option->placeholder);
    value->text = text;
    const struct number_type *type = &number_types[option->type];
    if (!type->parse)
        return 0;
    if (!type->parse(text, &value->number))
        return fl_fail(error, -EINVAL, "--%s takes %s, not '%s'", option->name, type->expected,
                       text);
    if (value->number < option->least)
        return fl_fail(error, -EINVAL, "--%s must be at least %s, not '%s'", option->name,
                       type->label(option->least).text, text);
    if (option->most && value->number > option->most)
        return fl_fail(error, -EINVAL, "--%s must be at most %s, not '%s'", option->name,
                       type->label(option->most).text, text);
    return 0;
}

/* Whether `word` is --name, --name=VALUE, -x or -xVALUE. *attached is VALUE or NULL. */
static bool names_option(const char *word, const struct fl_option *option, const char **attached)
{
    if (word[1] != '-') {
        *attached = word[2] ? word + 2 + (word[2] == '=') : NULL;
        /* "-output" is a long option that lost a dash, not -o with the value "utput". */
        return word[1] == option->letter && !fl_starts_with(word + 1, option->name);
    }
    if (!fl_starts_with(word + 2, option->name))
        return false;
    const char *rest = word + 2 + strlen(option->name);
    *attached = *rest ? rest + 1 : NULL;
    return !*rest || *rest == '=';
}

static int unknown_option(const struct fl_command *command, const char *word,
                          struct fl_error *error)
{
    char typed[128];
    snprintf(typed, sizeof typed, "%.*s", (int)strcspn(word, "="), word);
    struct fl_spelling spelling = { .typed = typed + strspn(typed, "-") };
    for (const struct fl_option *const *option = command->options; *option; option++)
        if (!(*option)->unlisted)
            fl_spelling_consider(&spelling, (*option)->name);
    fl_spelling_consider(&spelling, fl_help_option.name);
    if (spelling.nearest)
        return fl_fail(error, -EINVAL, "unknown option '%s'; did you mean '--%s'?", typed,
                       spelling.nearest);
    return fl_fail(error, -EINVAL, "unknown option '%s'%s", typed,
                   command->name ? "" : "; a command's options go after its name");
}

/* Takes the option that starts at words[0]. Returns the words used, or -EINVAL. */
static int take_option(struct fl_arguments *arguments, char *const *words, bool *options_ended,
                       struct fl_error *error)
{
    const struct fl_option *const *options = arguments->command->options;
    const char *attached = NULL;
    size_t i = 0;
    while (options[i] && !names_option(words[0], options[i], &attached))
        i++;
    if (!options[i])
        return unknown_option(arguments->command, words[0], error);

    struct fl_value *value = &arguments->values[i];
    if (options[i]->type == FL_OPTION_FLAG) {
        value->number = 1;
        return attached ? fl_fail(error, -EINVAL, "--%s takes no value", options[i]->name) : 1;
    }
    /* In "-o -- cmd" and "-o --quiet" the value was forgotten. */
    const char *next = words[1] && !fl_starts_with(words[1], "--") ? words[1] : NULL;
    if (set_value(options[i], attached ? attached : next, value, error))
        return -EINVAL;
    if (options[i]->type == FL_OPTION_LIST) {
        if (arguments->listed_count == FL_MAX_LISTED)
            return fl_fail(error, -EINVAL,
                           "--%s is given more than %d times; join values with commas",
                           options[i]->name, FL_MAX_LISTED);
        arguments->listed[arguments->listed_count++] =
            (struct fl_listed_value){ options[i], value->text };
    }
    *options_ended = options[i]->ends_options;
    return attached ? 1 : 2;
}

static int set_defaults(struct fl_arguments *arguments, struct fl_error *error)
{
    const struct fl_option *const *options = arguments->command->options;
    for (size_t i = 0; options[i]; i++)
        if (options[i]->fallback &&
            set_value(options[i], options[i]->fallback, &arguments->values[i], error))
            return -EINVAL;
    return 0;
}

static int check_operands(const struct fl_arguments *arguments, struct fl_error *error)
{
    const struct fl_command *command = arguments->command;
    if (arguments->operand_count < command->least_operands)
        return fl_fail(error, -EINVAL, "%s needs a %s", command->name, command->operand);
    if (arguments->operand_count <= command->most_operands)
        return 0;
    const char *extra = arguments->operands[command->most_operands];
    if (!command->most_operands)
        return fl_fail(error, -EINVAL, "unexpected argument '%s'", extra);
    return fl_fail(error, -EINVAL, "%s takes one %s at a time; '%s' is a second", command->name,
                   command->operand, extra);
}

int fl_parse_arguments(const struct fl_command *command, char **words,
                       struct fl_arguments *arguments, struct fl_error *error)
{
    *arguments = (struct fl_arguments){ .command = command, .operands = words };
    if (set_defaults(arguments, error))
        return -EINVAL;
    bool options_ended = false;
    for (int used; *words; words += used) {
        char *word = *words;
        used = 1;
        if (options_ended || word[0] != '-' || !word[1]) {
            arguments->operands[arguments->operand_count++] = word;
            options_ended |= command->takes_command_line;
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            arguments->help = true;
            return 0;
        } else {
            used = take_option(arguments, words, &options_ended, error);
            if (used < 0)
                return used;
        }
    }
    arguments->operands[arguments->operand_count] = NULL;
    return check_operands(arguments, error);
}

struct fl_value fl_option_value(const struct fl_arguments *arguments,
                                const struct fl_option *option)
{
    for (size_t i = 0; arguments->command->options[i]; i++)
        if (arguments->command->options[i] == option)
            return arguments->values[i];
    return (struct fl_value){ 0 };
}

int fl_bad_usage(const struct fl_command *command, const struct fl_error *error)
{
    fl_say("%s", error->text);
    if (command->name)
        fl_say("see 'floodline %s --help'", command->name);
    else
        fl_say("see 'floodline --help'");
    return FL_EXIT_USAGE;
}
