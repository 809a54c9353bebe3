#include "cli/option_values.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/units.h"

#define AGES 3e9 /* seconds; sums of a few such times still fit */

bool fl_parse_integer(const char *text, int64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoll(text, &end, 10);
    return isdigit((unsigned char)text[0]) && !*end && !errno;
}

static bool parse_signed(const char *text, int64_t *number)
{
    bool parsed = fl_parse_integer(text + (*text == '-' || *text == '+'), number);
    *number = parsed && *text == '-' ? -*number : *number;
    return parsed;
}

static bool parse_real(const char *text, double *real)
{
    char *end;
    *real = strtod(text, &end);
    return end != text && !*end && isfinite(*real) && !strpbrk(text, "xX");
}

static bool parse_seconds(const char *text, int64_t *time)
{
    double seconds;
    if (!parse_real(text, &seconds))
        return fl_parse_duration(text, time);
    seconds = seconds > AGES ? AGES : seconds < -AGES ? -AGES : seconds;
    *time = (int64_t)(seconds * (double)FL_SECOND + (seconds < 0 ? -0.5 : 0.5));
    return true;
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
    [FL_OPTION_INTEGER] = { parse_signed, integer_label, "a whole number" },
    [FL_OPTION_SIZE] = { fl_parse_size, fl_size, "a size such as 512M or 2G" },
    [FL_OPTION_DURATION] = { fl_parse_duration, fl_duration, "a time such as 500ms, 10 or 1h30m" },
    [FL_OPTION_SECONDS] = { parse_seconds, fl_duration, "seconds, or a time such as 500ms" },
};

static int parse_choice(const struct fl_option *option, struct fl_value *value,
                        struct fl_error *error)
{
    for (value->number = 0; option->choices[value->number]; value->number++)
        if (strcmp(option->choices[value->number], value->text) == 0)
            return 0;
    struct fl_buffer list = { 0 };
    for (const char *const *choice = option->choices; *choice; choice++)
        fl_buffer_printf(&list, "%s'%s'", !list.len ? "" : choice[1] ? ", " : " or ", *choice);
    fl_fail(error, -EINVAL, "--%s takes %s, not '%s'", option->name, fl_buffer_text(&list),
            value->text);
    fl_buffer_free(&list);
    return -EINVAL;
}

int fl_parse_value(const struct fl_option *option, const char *text, struct fl_value *value,
                   struct fl_error *error)
{
    if (!text || !*text)
        return fl_fail(error, -EINVAL, "--%s needs a value: --%s %s", option->name, option->name,
                       option->placeholder);
    value->text = text;
    if (option->type == FL_OPTION_CHOICE)
        return parse_choice(option, value, error);
    if (option->type == FL_OPTION_REAL && !parse_real(text, &value->real))
        return fl_fail(error, -EINVAL, "--%s takes a number, not '%s'", option->name, text);
    const struct number_type *type = &number_types[option->type];
    if (!type->parse)
        return 0;
    if (!type->parse(text, &value->number))
        return fl_fail(error, -EINVAL, "--%s takes %s, not '%s'", option->name, type->expected,
                       text);
    if (option->type == FL_OPTION_SECONDS)
        value->real = (double)value->number / (double)FL_SECOND;
    if (value->number < option->least)
        return fl_fail(error, -EINVAL, "--%s must be at least %s, not '%s'", option->name,
                       type->label(option->least).text, text);
    if (option->most && value->number > option->most)
        return fl_fail(error, -EINVAL, "--%s must be at most %s, not '%s'", option->name,
                       type->label(option->most).text, text);
    return 0;
}
