#include "cli/sink_options.h"

#include <errno.h>

#include "base/array.h"
#include "base/units.h"

enum {
    FOLDER,
    FLUSH,
    ROLLOVER,
    FILES,
    TOTAL
};

/* A limit that is out of range is an error, not bad usage, as in gpumemprof. */
const struct fl_option fl_sink_options[] = {
    [FOLDER] = { .name = "telemetry-sink-dir",
                 .type = FL_OPTION_TEXT,
                 .placeholder = "DIR",
                 .help = "Also append the events to files in this folder, as they come" },
    [FLUSH] = { .name = "telemetry-flush-seconds",
                .type = FL_OPTION_SECONDS,
                .placeholder = "SECONDS",
                .fallback = "2",
                .least = FL_ANY_NUMBER,
                .help = "The longest that an event waits to be written there" },
    [ROLLOVER] = { .name = "telemetry-rollover-mb",
                   .type = FL_OPTION_INTEGER,
                   .placeholder = "MIB",
                   .fallback = "64",
                   .least = FL_ANY_NUMBER,
                   .help = "The size at which a new file is begun" },
    [FILES] = { .name = "telemetry-retention-files",
                .type = FL_OPTION_INTEGER,
                .placeholder = "N",
                .fallback = "8",
                .least = FL_ANY_NUMBER,
                .help = "How many of those files are kept" },
    [TOTAL] = { .name = "telemetry-retention-total-mb",
                .type = FL_OPTION_INTEGER,
                .placeholder = "MIB",
                .fallback = "512",
                .least = FL_ANY_NUMBER,
                .help = "The most that they may take together" },
};

static int open_sink(const struct fl_value *values, struct fl_sink **sink, struct fl_error *error)
{
    for (size_t i = FLUSH; i <= TOTAL; i++)
        if (values[i].number <= 0)
            return fl_fail(error, -EINVAL, "--%s must be above 0, not %s", fl_sink_options[i].name,
                           values[i].text);
    if (values[TOTAL].number < values[ROLLOVER].number)
        return fl_fail(error, -EINVAL, "--%s (%s) must be at least --%s (%s)",
                       fl_sink_options[TOTAL].name, values[TOTAL].text,
                       fl_sink_options[ROLLOVER].name, values[ROLLOVER].text);
    struct fl_sink_settings settings = {
        .folder = values[FOLDER].text,
        .flush_period = values[FLUSH].number,
        .rollover_bytes = fl_min(values[ROLLOVER].number, INT64_MAX / FL_MIB) * FL_MIB,
        .most_files = values[FILES].number,
        .most_bytes = fl_min(values[TOTAL].number, INT64_MAX / FL_MIB) * FL_MIB,
    };
    return fl_sink_open(&settings, sink, error);
}

int fl_open_sink(const struct fl_arguments *arguments, struct fl_sink **sink)
{
    struct fl_value values[FL_COUNT(fl_sink_options)];
    for (size_t i = 0; i < FL_COUNT(values); i++)
        values[i] = fl_option_value(arguments, &fl_sink_options[i]);
    struct fl_error error;
    *sink = NULL;
    if (!values[FOLDER].text || !*values[FOLDER].text || open_sink(values, sink, &error) == 0)
        return FL_EXIT_OK;
    fl_say("%s", error.text);
    return FL_EXIT_ERROR;
}
