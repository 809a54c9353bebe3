#include "cli/common.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "analysis/caveats.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/shortage.h"
#include "formats/format.h"
#include "inputs/inputs.h"
#include "recording/writer.h"
#include "symbols/late_names.h"
#include "views/present/present.h"
#include "views/verdict.h"

const struct fl_option fl_output_option = {
    .name = "output",
    .letter = 'o',
    .type = FL_OPTION_TEXT,
    .placeholder = "DIR",
    .help = "Record into this folder, adding a run if it holds some already "
            "(default floodline-DATE-TIME.flood)",
};

const struct fl_option fl_no_gpus_option = {
    .name = "no-gpus",
    .help = "Take no readings from the GPUs' driver",
};

const struct fl_option fl_interval_option = {
    .name = "interval",
    .type = FL_OPTION_DURATION,
    .placeholder = "TIME",
    .fallback = "100ms",
    .least = FL_MILLISECOND,
    .most = 3600 * FL_SECOND,
    .help = "Time between samples, from 1ms to 1h",
};

const struct fl_option fl_max_size_option = {
    .name = "max-size",
    .type = FL_OPTION_SIZE,
    .placeholder = "SIZE",
    .fallback = "512M",
    .least = FL_MIN_MAX_SIZE,
    .help = "Stay under this size by thinning the oldest data to its minima and maxima",
};

const struct fl_option fl_quiet_option = {
    .name = "quiet",
    .letter = 'q',
    .help = "Print no verdict at the end",
};

const struct fl_option fl_run_option = {
    .name = "run",
    .type = FL_OPTION_TEXT,
    .placeholder = "ID",
    .help = "Read this run or session of the input, not the newest",
};

const struct fl_option fl_session_id_option = {
    .name = "session-id",
    .type = FL_OPTION_TEXT,
    .placeholder = "ID",
    .help = "Read the run or session that has this id",
};

const char *fl_wanted_run(const struct fl_arguments *arguments)
{
    const char *run_id = fl_option_value(arguments, &fl_run_option).text;
    return run_id ? run_id : fl_option_value(arguments, &fl_session_id_option).text;
}

static struct fl_reader *open_unnamed(const char *const *operands, size_t count, const char *run_id)
{
    struct fl_inputs_request request = {
        .operands = operands, .operand_count = count, .run_id = run_id, .importers = fl_importers
    };
    struct fl_reader *reader;
    struct fl_error error;
    fl_stop_at_shortage("out of memory");
    if (fl_inputs_open(&request, &reader, &error)) {
        fl_say("%s", error.text);
        return NULL;
    }
    return reader;
}

struct fl_reader *fl_open_run(const char *const *operands, size_t count, const char *run_id)
{
    struct fl_reader *reader = open_unnamed(operands, count, run_id);
    if (reader)
        fl_name_late(reader);
    return reader;
}

struct fl_reader *fl_open_again(const struct fl_arguments *arguments,
                                const struct fl_run_info *before)
{
    const struct fl_input_info *only =
        before->provenance.input_count == 1 ? before->provenance.inputs : NULL;
    const char *run_id = only && only->run_id && strcmp(only->format, "floodline") == 0
                             ? only->run_id
                             : fl_wanted_run(arguments);
    struct fl_reader *reader = arguments->operand_count
                                   ? open_unnamed((const char *const *)arguments->operands,
                                                  arguments->operand_count, run_id)
                                   : open_unnamed(&before->path, 1, run_id);
    /* That takes another process, and too long to do at each look. */
    if (reader && !fl_run_is_live(fl_reader_info(reader)))
        fl_name_late(reader);
    return reader;
}

struct fl_reader *fl_open_operands(const struct fl_arguments *arguments,
                                   const char *const *operands, size_t count)
{
    struct fl_reader *reader =
        fl_open_run(operands, count, arguments ? fl_wanted_run(arguments) : NULL);
    return arguments ? fl_select(arguments, reader) : reader;
}

void fl_say_input_notes(const struct fl_reader *reader)
{
    const struct fl_provenance *provenance = &fl_reader_info(reader)->provenance;
    for (size_t i = 0; i < provenance->note_count; i++)
        fl_say("%s", provenance->notes[i]);
    struct fl_error strangers = fl_strangers_note(fl_reader_info(reader));
    if (*strangers.text)
        fl_say("%s", strangers.text);
}

struct fl_reader *fl_open_input(const struct fl_arguments *arguments)
{
    struct fl_reader *reader = fl_open_operands(arguments, (const char *const *)arguments->operands,
                                                arguments->operand_count);
    if (reader)
        fl_say_input_notes(reader);
    return reader;
}

struct fl_reader *fl_open_recorded(const struct fl_folder *folder, struct fl_error *error)
{
    struct fl_reader *reader;
    return fl_reader_open(folder->path, folder->run_id, &reader, error) ? NULL : reader;
}

void fl_print_brief_verdict(struct fl_reader *reader)
{
    struct fl_buffer text = { 0 };
    if (fl_verdict(reader, FL_VERDICT_BRIEF, &text) || text.failed)
        fl_say("no verdict: out of memory");
    else
        fl_write_all(STDERR_FILENO, text.data, text.len);
    fl_buffer_free(&text);
}

int fl_watch_stop_signals(void)
{
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    /* A blocked signal is delivered even if ignored, which would defeat nohup. */
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) || hangup.sa_handler != SIG_IGN)
        sigaddset(&stops, SIGHUP);
    sigprocmask(SIG_BLOCK, &stops, NULL);
    int fd = signalfd(-1, &stops, SFD_CLOEXEC | SFD_NONBLOCK);
    return fd < 0 ? -errno : fd;
}

int fl_print(struct fl_buffer *text)
{
    int result = text->failed ? -ENOMEM : fl_write_all(STDOUT_FILENO, text->data, text->len);
    fl_buffer_free(text);
    if (result == -EPIPE) /* the reader has had enough */
        return FL_EXIT_OK;
    if (result)
        fl_say("cannot write to standard output: %s", strerror(-result));
    return result ? FL_EXIT_ERROR : FL_EXIT_OK;
}

int fl_write_input(const struct fl_arguments *arguments, const struct fl_format *format,
                   const struct fl_export_request *request)
{
    struct fl_error error;
    if (fl_export_check(format, request, &error))
        return fl_bad_usage(arguments->command, &error);
    struct fl_reader *reader = fl_open_input(arguments);
    if (!reader)
        return FL_EXIT_ERROR;
    fl_say_selected(reader);
    int result = fl_export_run(format, request, reader, &error);
    if (result && result != -EPIPE)
        fl_say("%s", error.text);
    if (result != -EPIPE && fl_reader_info(reader)->damage_count)
        fl_say("the recording is damaged: %s", fl_reader_info(reader)->damage[0]);
    fl_reader_close(reader);
    return result && result != -EPIPE ? FL_EXIT_ERROR : FL_EXIT_OK;
}
