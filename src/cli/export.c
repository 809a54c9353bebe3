#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "base/new_file.h"
#include "base/text.h"
#include "cli/common.h"
#include "formats/format.h"

static const struct fl_option format_option = {
    .name = "format",
    .type = FL_OPTION_TEXT,
    .placeholder = "NAME",
    .help = "The format to write: folded",
};

static const struct fl_option output_option = {
    .name = "output",
    .letter = 'o',
    .type = FL_OPTION_TEXT,
    .placeholder = "PATH",
    .fallback = "-",
    .help = "The file or folder to write to, or - for standard output",
};

static const struct fl_option metric_option = {
    .name = "metric",
    .type = FL_OPTION_TEXT,
    .placeholder = "NAME",
    .help = "Write only this: time (running or waiting), cpu (running) or bytes (the live heap)",
};

static const struct fl_option at_option = {
    .name = "at",
    .type = FL_OPTION_TEXT,
    .placeholder = "WHEN",
    .help = "Write only the live heap, at the peak, the end, or a time such as 1h30m",
};

static int parse_format(const char *name, const struct fl_format **format, struct fl_error *error)
{
    struct fl_buffer names = { 0 };
    *format = NULL;
    for (const struct fl_format *const *known = fl_formats; *known; known++) {
        fl_buffer_printf(&names, "%s%s", names.len ? ", " : "", (*known)->name);
        if (name && strcmp((*known)->name, name) == 0)
            *format = *known;
    }
    if (!name)
        fl_fail(error, -EINVAL, "--format is needed; the formats are: %s", fl_buffer_text(&names));
    else if (!*format)
        fl_fail(error, -EINVAL, "unknown format '%s'; the formats are: %s", name,
                fl_buffer_text(&names));
    fl_buffer_free(&names);
    return *format ? 0 : -EINVAL;
}

static int parse_request(const struct fl_arguments *arguments, struct fl_export_request *request,
                         struct fl_error *error)
{
    static const char *const metrics[] = {
        [FL_METRIC_TIME] = "time", [FL_METRIC_CPU] = "cpu", [FL_METRIC_BYTES] = "bytes"
    };
    const char *metric = fl_option_value(arguments, &metric_option).text;
    const char *at = fl_option_value(arguments, &at_option).text;
    *request = (struct fl_export_request){ .metric = FL_METRIC_ANY, .at = FL_AT_PEAK };
    for (size_t i = FL_METRIC_TIME; metric && i < FL_COUNT(metrics); i++)
        if (strcmp(metric, metrics[i]) == 0)
            request->metric = (enum fl_metric)i;
    if (metric && request->metric == FL_METRIC_ANY)
        return fl_fail(error, -EINVAL, "--metric takes time, cpu or bytes, not '%s'", metric);
    if (!at)
        return 0;
    if (metric && request->metric != FL_METRIC_BYTES)
        return fl_fail(error, -EINVAL, "--at is for bytes, not for --metric %s", metric);
    request->metric = FL_METRIC_BYTES;
    if (strcmp(at, "end") == 0)
        request->at = FL_AT_END;
    else if (fl_parse_duration(at, &request->time))
        request->at = FL_AT_TIME;
    else if (strcmp(at, "peak") != 0)
        return fl_fail(error, -EINVAL, "--at takes peak, end or a time such as 1h30m, not '%s'",
                       at);
    return 0;
}

static int refuse_picture(const char *path, const struct fl_format *format, struct fl_error *error)
{
    static const char *const pictures[] = { ".svg", ".png", ".pdf" };
    const char *dot = strrchr(path, '.');
    for (size_t i = 0; dot && format == &fl_folded_format && i < FL_COUNT(pictures); i++)
        if (strcmp(dot, pictures[i]) == 0)
            return fl_fail(
                error, -EINVAL,
                "folded is text, not a picture: leave out -o, and pipe it into flamegraph.pl");
    return 0;
}

static int cannot_write(const char *path, int result)
{
    fl_say("cannot write '%s': %s", path, strerror(-result));
    return FL_EXIT_ERROR;
}

/* The descriptor may be a file that the shell opened, which must not be replaced. */
static bool is_stream(const char *path)
{
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0 ||
           fl_starts_with(path, "/dev/fd/") || fl_is_stream(path);
}

/* Different units cannot share a stream, so it gets the first file. */
static int write_stream(const char *path, struct fl_exported *exported)
{
    struct fl_buffer *contents = &exported->files[0].contents;
    for (size_t i = 1; i < exported->count; i++)
        fl_say("this is %s; --metric %s gives %s", exported->files[0].meaning,
               exported->files[i].name, exported->files[i].meaning);
    if (strcmp(path, "-") == 0)
        return fl_print(contents);
    int fd = open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
    int result = fd < 0 ? -errno : fl_write_all(fd, contents->data, contents->len);
    fl_close(&fd);
    return result ? cannot_write(path, result) : FL_EXIT_OK;
}

/* "out.folded", then "out.bytes.folded"; in a folder, "time.folded" and "bytes.folded". */
static void name_file(struct fl_buffer *out, const char *path, const struct fl_format *format,
                      const struct fl_exported *exported, size_t index)
{
    struct stat status;
    size_t len = strlen(path);
    const char *name = exported->files[index].name, *slash = strrchr(path, '/');
    const char *base = slash ? slash + 1 : path, *dot = strrchr(base, '.');
    if (!dot || dot == base)
        dot = path + len;
    if (!*base || (stat(path, &status) == 0 && S_ISDIR(status.st_mode)))
        fl_buffer_printf(out, "%s%s%s%s", path, *base ? "/" : "", name, format->extension);
    else if (index)
        fl_buffer_printf(out, "%.*s.%s%s", (int)(dot - path), path, name, dot);
    else
        fl_buffer_puts(out, path);
}

static int write_files(const char *path, const struct fl_format *format,
                       const struct fl_exported *exported)
{
    struct fl_new_file files[FL_MAX_EXPORTED] = { 0 };
    struct fl_buffer names[FL_MAX_EXPORTED] = { 0 };
    int status = FL_EXIT_OK;
    signal(SIGXFSZ, SIG_IGN); /* so that the draft is removed */
    if (path[strlen(path) - 1] == '/' && mkdir(path, 0777) && errno != EEXIST)
        return cannot_write(path, -errno);
    for (size_t i = 0; i < exported->count && !status; i++) {
        name_file(&names[i], path, format, exported, i);
        int result = names[i].failed ? -ENOMEM
                                     : fl_new_file_draft(&files[i], names[i].data,
                                                         &exported->files[i].contents);
        if (result)
            status = cannot_write(fl_buffer_text(&names[i]), result);
    }
    for (size_t i = 0; i < exported->count; i++) {
        int result = status ? 0 : fl_new_file_publish(&files[i]);
        if (result)
            status = cannot_write(names[i].data, result);
        else if (!status)
            fl_say("wrote %s: %s", names[i].data, exported->files[i].meaning);
        fl_new_file_free(&files[i]);
        fl_buffer_free(&names[i]);
    }
    return status;
}

static int export_run(struct fl_reader *reader, const struct fl_format *format,
                      const struct fl_export_request *request, const char *path)
{
    struct fl_facts facts;
    struct fl_exported exported = { 0 };
    struct fl_error error = { "out of memory" };
    int status = FL_EXIT_ERROR;
    if (fl_facts_gather(&facts, reader) || format->write(&facts, request, &exported, &error))
        fl_say("%s", error.text);
    else
        status =
            is_stream(path) ? write_stream(path, &exported) : write_files(path, format, &exported);
    if (fl_reader_info(reader)->damage_count)
        fl_say("the recording is damaged: %s", fl_reader_info(reader)->damage[0]);
    fl_exported_free(&exported);
    fl_facts_free(&facts);
    return status;
}

static int export(const struct fl_arguments *arguments)
{
    const char *path = fl_option_value(arguments, &output_option).text;
    const struct fl_format *format;
    struct fl_export_request request;
    struct fl_error error = { "-o needs a path, or - for standard output" };
    if (!*path || parse_format(fl_option_value(arguments, &format_option).text, &format, &error) ||
        parse_request(arguments, &request, &error) || refuse_picture(path, format, &error))
        return fl_bad_usage(arguments->command, &error);
    struct fl_reader *reader = fl_open_input(arguments);
    if (!reader)
        return FL_EXIT_ERROR;
    int status = export_run(reader, format, &request, path);
    fl_reader_close(reader);
    return status;
}

const struct fl_command fl_export_command = {
    .name = "export",
    .summary = "Write a recording in another tool's format",
    .usage = "[INPUT] --format NAME [-o PATH] [OPTIONS]",
    .description =
        "The format folded is for flamegraph.pl and speedscope: one line for each stack, under its "
        "process. A file holds one unit, so -o out.folded gets time in milliseconds, and "
        "out.bytes.folded beside it the live bytes at the peak. If the run has only one of the "
        "two, or --metric chooses one, that goes to out.folded. A folder gets time.folded and "
        "bytes.folded.\n"
        "INPUT is a recording, which may be still growing or damaged. Left out, it is the newest "
        "one in the working directory.",
    .options = { &format_option, &output_option, &metric_option, &at_option, &fl_run_option },
    .examples = {
        { "Write both time and live bytes", "floodline export train.flood --format folded -o out.folded" },
        { "Draw what a killed job held",
          "floodline export --format folded --at end | flamegraph.pl > heap.svg" },
    },
    .operand = "recording",
    .most_operands = 1,
    .function = export,
};
