/* Help, made from a command's struct. */
#ifndef FL_HELP_H
#define FL_HELP_H
#include "base/buffer.h"
#include "cli/command.h"

/* Appends the help, wrapped to fit the terminal on `fd`. */
void fl_help_text(const struct fl_command *command, int fd, struct fl_buffer *out);
/* Prints it on stdout, and returns the exit status. */
int fl_print_help(const struct fl_command *command);
/* Appends an option's help, with its default. */
void fl_describe_option(const struct fl_option *option, struct fl_buffer *out);
#endif
