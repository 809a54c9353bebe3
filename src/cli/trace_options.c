#include "cli/trace_options.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/array.h"

/* Read here, because a negative one has pynvtx's exit status and not that of bad usage. */
const struct fl_option fl_depth_option = {
    .name = "depth",
    .type = FL_OPTION_TEXT,
    .placeholder = "N",
    .help = "Trace the top level and N levels of calls (default all)",
};

const struct fl_option fl_include_option = {
    .name = "include",
    .type = FL_OPTION_LIST,
    .placeholder = "GLOBS",
    .help = "Trace only calls whose name, module or file matches; repeat it or use commas",
};

const struct fl_option fl_exclude_option = {
    .name = "exclude",
    .type = FL_OPTION_LIST,
    .placeholder = "GLOBS",
    .help = "Leave out calls that match, even included ones; their time stays their caller's",
};

const struct fl_option fl_min_duration_option = {
    .name = "min-duration",
    .type = FL_OPTION_DURATION,
    .placeholder = "TIME",
    .help = "Leave out calls that take less than this, such as 50us",
};

const struct fl_option fl_verbose_option = {
    .name = "verbose",
    .help = "Say what each Python loads to trace its calls",
};

const struct fl_option fl_debug_option = {
    .name = "debug",
    .help = "Also log each traced call's push and pop, unless --verbose is given",
};

const struct fl_option *fl_given_trace_option(const struct fl_arguments *arguments)
{
    static const struct fl_option *const options[] = { FL_TRACE_OPTIONS };
    for (size_t i = 0; i < FL_COUNT(options); i++) {
        struct fl_value value = fl_option_value(arguments, options[i]);
        if (value.text || value.number)
            return options[i];
    }
    return NULL;
}

static int put_depth(const struct fl_arguments *arguments, struct fl_buffer *settings)
{
    const char *text = fl_option_value(arguments, &fl_depth_option).text;
    if (!text)
        return FL_EXIT_OK;
    int64_t depth;
    struct fl_error error;
    if (!fl_parse_integer(text + (*text == '-'), &depth)) {
        fl_fail(&error, -EINVAL, "--depth takes a whole number, not '%s'", text);
        return fl_bad_usage(arguments->command, &error);
    }
    if (*text == '-' && depth) {
        fl_say("--depth must be at least 0, not '%s'; leave it out to trace every level", text);
        return FL_EXIT_ERROR;
    }
    fl_buffer_printf(settings, ",depth=%" PRId64, depth);
    return FL_EXIT_OK;
}

/* False if one of the globs is empty. */
static bool put_globs(const char *name, const char *globs, struct fl_buffer *settings)
{
    do {
        globs += strspn(globs, " ");
        size_t len = strcspn(globs, ",");
        if (!len)
            return false;
        fl_buffer_printf(settings, ",%s=%.*s", name, (int)len, globs);
        globs += len;
    } while (*globs++);
    return true;
}

int fl_trace_settings(const struct fl_arguments *arguments, struct fl_buffer *settings)
{
    fl_buffer_puts(settings, "on");
    for (size_t i = 0; i < arguments->listed_count; i++) {
        const struct fl_listed_value *value = &arguments->listed[i];
        if (value->option != &fl_include_option && value->option != &fl_exclude_option)
            continue;
        if (!put_globs(value->option->name, value->text, settings)) {
            struct fl_error error;
            fl_fail(&error, -EINVAL, "--%s has an empty glob in '%s'", value->option->name,
                    value->text);
            return fl_bad_usage(arguments->command, &error);
        }
    }
    int64_t least = fl_option_value(arguments, &fl_min_duration_option).number;
    if (least)
        fl_buffer_printf(settings, ",least=%" PRId64, least);
    if (fl_option_value(arguments, &fl_verbose_option).number)
        fl_buffer_puts(settings, ",verbose");
    if (fl_option_value(arguments, &fl_debug_option).number)
        fl_buffer_puts(settings, ",debug");
    return put_depth(arguments, settings);
}
