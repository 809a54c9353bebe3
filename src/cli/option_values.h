/* Parses one value of an option by its type. */
#ifndef FL_OPTION_VALUES_H
#define FL_OPTION_VALUES_H
#include "cli/options.h"

/* `text` is NULL if the value is missing. 0, or -EINVAL for bad usage. */
int fl_parse_value(const struct fl_option *option, const char *text, struct fl_value *value,
                   struct fl_error *error);
#endif
