/* Parses a command's arguments by its table of options. */
#ifndef FL_OPTIONS_H
#define FL_OPTIONS_H
#include "base/error.h"
#include "cli/command.h"

struct fl_value {
    const char *text; /* as typed, or the default, or NULL */
    int64_t number;   /* 1 for a flag that was given; 0 without a value or default */
    double real;      /* of FL_OPTION_REAL, and of FL_OPTION_SECONDS in seconds */
    bool given;       /* it is not the default */
};

struct fl_listed_value {
    const struct fl_option *option;
    const char *text;
};

struct fl_arguments {
    const struct fl_command *command;
    struct fl_value values[FL_MAX_OPTIONS];
    struct fl_listed_value listed[FL_MAX_LISTED]; /* of the options that have several */
    size_t listed_count;
    char **operands; /* ends with NULL */
    size_t operand_count;
    bool help; /* it was asked for; nothing else is then valid */
};

/* Every command takes it, without listing it. */
extern const struct fl_option fl_help_option;

/* Parses the NULL-terminated `words` that follow the command's name, and moves the operands to
 * their front. 0, or -EINVAL for bad usage. */
int fl_parse_arguments(const struct fl_command *command, char **words,
                       struct fl_arguments *arguments, struct fl_error *error);

/* The value of one of the command's options. */
struct fl_value fl_option_value(const struct fl_arguments *arguments,
                                const struct fl_option *option);

/* Of an option with several values, the one at `index`; past the last, its default. */
struct fl_value fl_option_value_at(const struct fl_arguments *arguments,
                                   const struct fl_option *option, size_t index);

/* Parses a whole decimal number with nothing around it. */
bool fl_parse_integer(const char *text, int64_t *number);

/* Says what is wrong and where the command's help is. Returns FL_EXIT_USAGE. */
int fl_bad_usage(const struct fl_command *command, const struct fl_error *error);
#endif
