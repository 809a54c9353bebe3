/* Scripts for shell completion, made from the commands' structs. */
#ifndef FL_SHELLS_H
#define FL_SHELLS_H
#include "base/buffer.h"
#include "cli/command.h"

/* What a shell offers for an option's value, or for an operand. */
enum fl_offer {
    FL_OFFER_NOTHING,
    FL_OFFER_FILES,
    FL_OFFER_FOLDERS,
    FL_OFFER_PIDS,
    FL_OFFER_PROGRAMS, /* as an operand, a whole command line */
    FL_OFFER_WORDS,
};

struct fl_completed {
    enum fl_offer offer;
    const char *const *words; /* ends with NULL */
};

struct fl_completed_option {
    const struct fl_option *option;
    struct fl_completed value;
};

/* A listed command, with its listed options and --help. */
struct fl_completed_command {
    const struct fl_command *command;
    struct fl_completed_option options[FL_MAX_OPTIONS + 1];
    size_t option_count;
    struct fl_completed operands;
};

/* Appends `text`, with a backslash before each of the `special` characters. */
void fl_put_backslashed(struct fl_buffer *out, const char *text, const char *special);
/* Likewise for each word, with spaces between them. */
void fl_put_backslashed_words(struct fl_buffer *out, const char *const *words, const char *special);

/* The first command is floodline itself, which has no name. */
void fl_put_bash_completion(struct fl_buffer *out, const struct fl_completed_command *commands,
                            size_t count);
void fl_put_zsh_completion(struct fl_buffer *out, const struct fl_completed_command *commands,
                           size_t count);
void fl_put_fish_completion(struct fl_buffer *out, const struct fl_completed_command *commands,
                            size_t count);
#endif
