#include <errno.h>
#include <unistd.h>

#include "base/io.h"
#include "cli/common.h"
#include "formats/pack/pack.h"
#include "formats/pack/zip.h"

static const struct fl_option output = {
    .name = "output",
    .letter = 'o',
    .type = FL_OPTION_TEXT,
    .placeholder = "FILE",
    .fallback = "floodline-pack.zip",
    .help = "The file to write, or - for standard output",
};

static const struct fl_option no_output = {
    .name = "no-output",
    .help = "Leave out what the job printed, and the messages of its errors",
};

static int pack(const struct fl_arguments *arguments)
{
    struct fl_buffer contents = { 0 };
    struct fl_pack_request request = {
        .export.path = fl_option_value(arguments, &output).text,
        .no_output = fl_option_value(arguments, &no_output).number,
        .contents = &contents,
    };
    struct fl_error error;
    if (fl_export_check(&fl_pack_format, &request.export, &error))
        return fl_bad_usage(arguments->command, &error);
    struct fl_reader *reader = fl_open_input(arguments);
    if (!reader)
        return FL_EXIT_ERROR;
    bool streamed = fl_export_destination(&fl_pack_format, &request.export) == FL_TO_STREAM;
    int result = fl_pack_check_size(reader, request.no_output, FL_ZIP_MAX_SIZE, &error);
    if (!result)
        result = fl_export_run(&fl_pack_format, &request.export, reader, &error);
    if (result && result != -EPIPE)
        fl_say("%s", error.text);
    if (!result && fl_reader_info(reader)->damage_count)
        fl_say("the recording is damaged: %s", fl_reader_info(reader)->damage[0]);
    fl_reader_close(reader);
    if (!result && !streamed)
        return fl_print(&contents);
    if (!result)
        fl_write_all(STDERR_FILENO, contents.data, contents.len);
    fl_buffer_free(&contents);
    return result ? FL_EXIT_ERROR : FL_EXIT_OK;
}

const struct fl_command fl_pack_command = {
    .name = "pack",
    .summary = "Put a run, or a part of it, into one file to share",
    .usage = "[INPUT...] [-o FILE] [OPTIONS]",
    .description =
        "Writes one zip file, which every command reads like a recording, and lists what it holds. "
        "Nothing outside the selection is in it.\n"
        FL_INPUT_HELP,
    .options = { &output, &no_output, FL_INPUT_OPTIONS },
    .examples = {
        { "Pack a run for a bug report", "floodline pack train.flood -o bug.zip" },
        { "Share only how it ended, and not what it printed",
          "floodline pack train.flood --last 10m --no-output -o bug.zip" },
    },
    .operand = "input",
    .most_operands = SIZE_MAX,
    .function = pack,
};
