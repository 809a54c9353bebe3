#include "cli/oom_options.h"

#include <inttypes.h>

#include "base/array.h"
#include "views/gpumemprof/console.h"

enum {
    USUAL_EVENTS = 10000
};

enum {
    ENABLED,
    FOLDER,
    EVENTS,
    DUMPS,
    MEBIBYTES
};

#define NUMBER(option, value, usual)                                                               \
    .name = (option), .type = FL_OPTION_INTEGER, .placeholder = (value), .fallback = (usual),      \
    .least = FL_ANY_NUMBER

const struct fl_option fl_oom_options[] = {
    { .name = "oom-flight-recorder",
      .help = "Save the latest events as a bundle each time that the job runs out of memory" },
    { .name = "oom-dump-dir",
      .type = FL_OPTION_TEXT,
      .placeholder = "DIR",
      .fallback = "oom_dumps",
      .help = "Where those bundles go" },
    { NUMBER("oom-buffer-size", "N", "10000"), .help = "The most events in a bundle" },
    { NUMBER("oom-max-dumps", "N", "5"), .help = "How many bundles are kept; 0 keeps all" },
    { NUMBER("oom-max-total-mb", "MIB", "256"),
      .help = "The most that they may take together; 0 for no limit" },
};

int fl_open_oom_recorder(const struct fl_arguments *arguments, struct fl_oom_recorder **recorder)
{
    struct fl_value values[FL_COUNT(fl_oom_options)];
    for (size_t i = 0; i < FL_COUNT(values); i++)
        values[i] = fl_option_value(arguments, &fl_oom_options[i]);
    struct fl_oom_settings settings = {
        .folder = values[FOLDER].text,
        .events = values[EVENTS].number > 0 ? values[EVENTS].number : USUAL_EVENTS,
        .most_dumps = fl_max(values[DUMPS].number, 0),
        .most_bytes = fl_min(fl_max(values[MEBIBYTES].number, 0), INT64_MAX / FL_MIB) * FL_MIB,
    };
    struct fl_error error;
    *recorder = NULL;
    if (!values[ENABLED].number || fl_oom_recorder_open(&settings, recorder, &error) == 0)
        return FL_EXIT_OK;
    fl_say("%s", error.text);
    return FL_EXIT_ERROR;
}

void fl_put_oom_settings(struct fl_buffer *out, const struct fl_arguments *arguments)
{
    if (!fl_option_value(arguments, &fl_oom_options[ENABLED]).number)
        return;
    int64_t events = fl_option_value(arguments, &fl_oom_options[EVENTS]).number;
    fl_put_labelled(out, "OOM flight recorder enabled:\n  Dump directory: ",
                    fl_option_value(arguments, &fl_oom_options[FOLDER]).text);
    fl_buffer_printf(out,
                     "  Buffer size: %" PRId64 " events\n  Max dumps: %" PRId64
                     "\n  Max total size: %" PRId64 " MB\n",
                     events > 0 ? events : USUAL_EVENTS,
                     fl_option_value(arguments, &fl_oom_options[DUMPS]).number,
                     fl_option_value(arguments, &fl_oom_options[MEBIBYTES]).number);
}
