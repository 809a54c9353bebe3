#include "cli/options.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

#include "base/text.h"
#include "cli/option_values.h"
#include "cli/spelling.h"

const struct fl_option fl_help_option = {
    .name = "help",
    .letter = 'h',
    .help = "Print this help",
};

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

/* Sets *found to the only old option, or --help, whose name begins with `word`. */
static int expand(const struct fl_command *command, const char *word,
                  const struct fl_option **found, struct fl_error *error)
{
    size_t len = strcspn(word + 2, "=");
    if (!command->last_old_option || word[1] != '-' || !len)
        return unknown_option(command, word, error);
    *found = strncmp(fl_help_option.name, word + 2, len) == 0 ? &fl_help_option : NULL;
    for (const struct fl_option *const *option = command->options; *option; option++) {
        bool begins = strncmp((*option)->name, word + 2, len) == 0;
        if (begins && *found)
            return fl_fail(error, -EINVAL, "'%.*s' is ambiguous: it could be --%s or --%s",
                           (int)len + 2, word, (*found)->name, (*option)->name);
        *found = begins ? *option : *found;
        if (*option == command->last_old_option)
            break;
    }
    return *found ? 0 : unknown_option(command, word, error);
}

static int find_option(const struct fl_command *command, const char *word,
                       const struct fl_option **found, const char **attached,
                       struct fl_error *error)
{
    for (size_t i = 0; (*found = command->options[i]); i++)
        if (names_option(word, *found, attached))
            return 0;
    const char *equals = strchr(word, '=');
    *attached = equals ? equals + 1 : NULL;
    return expand(command, word, found, error);
}

static size_t place_of(const struct fl_command *command, const struct fl_option *option)
{
    size_t i = 0;
    while (command->options[i] && command->options[i] != option)
        i++;
    return i;
}

static int take_value(struct fl_arguments *arguments, const struct fl_option *option,
                      const char *text, struct fl_error *error)
{
    struct fl_value *value = &arguments->values[place_of(arguments->command, option)];
    /* Scripts for the old tools pass variables that may be empty, as in --wandb-entity "$TEAM". */
    if (text && !*text && option->type == FL_OPTION_TEXT && arguments->command->last_old_option &&
        fl_starts_with(option->name, "wandb-")) {
        value->given = false;
        return 0;
    }
    if (fl_parse_value(option, text, value, error))
        return -EINVAL;
    if (option->type != FL_OPTION_LIST && !option->value_count)
        return 0;
    if (arguments->listed_count == FL_MAX_LISTED)
        return fl_fail(error, -EINVAL,
                       option->value_count
                           ? "--%s takes at most %d values"
                           : "--%s is given more than %d times; join values with commas",
                       option->name, FL_MAX_LISTED);
    arguments->listed[arguments->listed_count++] = (struct fl_listed_value){ option, text };
    return 0;
}

static void forget_listed(struct fl_arguments *arguments, const struct fl_option *option)
{
    size_t kept = 0;
    for (size_t i = 0; i < arguments->listed_count; i++)
        if (arguments->listed[i].option != option)
            arguments->listed[kept++] = arguments->listed[i];
    arguments->listed_count = kept;
}

static bool is_value(const char *word)
{
    return word &&
           (word[0] != '-' || !word[1] || word[1] == '.' || isdigit((unsigned char)word[1]));
}

/* `words` follow the option's name. Returns how many of them are used, or -EINVAL. */
static int take_several(struct fl_arguments *arguments, const struct fl_option *option,
                        const char *attached, char *const *words, struct fl_error *error)
{
    forget_listed(arguments, option);
    if (attached && take_value(arguments, option, attached, error))
        return -EINVAL;
    size_t count = attached != NULL;
    int used = 0;
    for (; count < option->value_count && is_value(words[used]); count++)
        if (take_value(arguments, option, words[used++], error))
            return -EINVAL;
    if (option->value_count != FL_ONE_OR_MORE && count < option->value_count)
        return fl_fail(error, -EINVAL, "--%s needs %zu values: --%s %s", option->name,
                       option->value_count, option->name, option->placeholder);
    return count ? used : take_value(arguments, option, NULL, error);
}

/* Takes the option that starts at words[0]. Returns the words used, or -EINVAL. */
static int take_option(struct fl_arguments *arguments, char *const *words, bool *options_ended,
                       struct fl_error *error)
{
    const struct fl_option *option = NULL;
    const char *attached;
    if (find_option(arguments->command, words[0], &option, &attached, error) || !option)
        return -EINVAL;
    if (option == &fl_help_option) {
        arguments->help = true;
        return 1;
    }
    struct fl_value *value = &arguments->values[place_of(arguments->command, option)];
    value->given = true;
    if (option->type == FL_OPTION_FLAG) {
        value->number = 1;
        return attached ? fl_fail(error, -EINVAL, "--%s takes no value", option->name) : 1;
    }
    if (option->value_count) {
        int used = take_several(arguments, option, attached, words + 1, error);
        return used < 0 ? used : used + 1;
    }
    /* In "-o -- cmd" and "-o --quiet" the value was forgotten. */
    const char *next = words[1] && !fl_starts_with(words[1], "--") ? words[1] : NULL;
    if (take_value(arguments, option, attached ? attached : next, error))
        return -EINVAL;
    *options_ended = option->ends_options;
    return attached ? 1 : 2;
}

static int set_defaults(struct fl_arguments *arguments, struct fl_error *error)
{
    const struct fl_option *const *options = arguments->command->options;
    for (size_t i = 0; options[i]; i++)
        if (options[i]->fallback &&
            fl_parse_value(options[i], options[i]->fallback, &arguments->values[i], error))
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
            if (used < 0 || arguments->help)
                return used < 0 ? used : 0;
        }
    }
    arguments->operands[arguments->operand_count] = NULL;
    return check_operands(arguments, error);
}

struct fl_value fl_option_value(const struct fl_arguments *arguments,
                                const struct fl_option *option)
{
    size_t place = place_of(arguments->command, option);
    return arguments->command->options[place] ? arguments->values[place] : (struct fl_value){ 0 };
}

struct fl_value fl_option_value_at(const struct fl_arguments *arguments,
                                   const struct fl_option *option, size_t index)
{
    const char *text = option->fallback;
    struct fl_value value = { 0 };
    for (size_t i = 0; i < arguments->listed_count && !value.given; i++) {
        value.given = arguments->listed[i].option == option && index-- == 0;
        text = value.given ? arguments->listed[i].text : text;
    }
    struct fl_error error;
    if (text)
        fl_parse_value(option, text, &value, &error);
    return value;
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
