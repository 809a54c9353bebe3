#include "formats/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "base/new_file.h"
#include "formats/format.h"

bool fl_export_is_stdout(const char *path)
{
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
}

enum fl_destination fl_export_destination(const struct fl_format *format,
                                          const struct fl_export_request *request)
{
    const char *path = request->path;
    /* The descriptor may be a file that the shell opened, which must not be replaced. */
    if (fl_export_is_stdout(path) || fl_starts_with(path, "/dev/fd/") ||
        strcmp(path, "/dev/stderr") == 0 || fl_is_stream(path))
        return FL_TO_STREAM;
    return format->folder || path[strlen(path) - 1] == '/' || fl_is_folder(path) ? FL_TO_FOLDER
                                                                                 : FL_TO_FILE;
}

int fl_export_open_stream(const char *path, int flags)
{
    return fl_export_is_stdout(path)
               ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)
               : open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC | flags);
}

bool fl_export_is_terminal(const char *path)
{
    struct stat status;
    /* Opening a named pipe, and closing it, would end its reader. */
    if (!fl_export_is_stdout(path) && (stat(path, &status) || !S_ISCHR(status.st_mode)))
        return false;
    int fd = fl_export_open_stream(path, O_NONBLOCK);
    bool terminal = isatty(fd);
    fl_close(&fd);
    return terminal;
}

int fl_export_check(const struct fl_format *format, const struct fl_export_request *request,
                    struct fl_error *error)
{
    if (format->check && format->check(request, error))
        return -EINVAL;
    if (format->folder && fl_export_destination(format, request) == FL_TO_STREAM)
        return fl_fail(error, -EINVAL, "%s is a folder of files: name one with -o", format->name);
    if (format->binary && fl_export_is_terminal(request->path))
        return fl_fail(error, -EINVAL, "%s is not text for a terminal: write it with -o out%s",
                       format->name, format->extension);
    return 0;
}

static bool is_same_file(const char *input, const struct stat *target)
{
    struct stat status;
    return (strcmp(input, "-") == 0 ? fstat(STDIN_FILENO, &status) : stat(input, &status)) == 0 &&
           status.st_dev == target->st_dev && status.st_ino == target->st_ino;
}

static bool is_in_folder(const char *path, const char *folder)
{
    char *inner = realpath(path, NULL), *outer = realpath(folder, NULL);
    bool inside = inner && outer && fl_starts_with(inner, outer) && inner[strlen(outer)] == '/';
    free(inner);
    free(outer);
    return inside;
}

/* Nothing inside a recording is replaced, whatever it is. */
static bool is_input(const struct fl_run_info *run, const char *path)
{
    const struct fl_provenance *from = &run->provenance;
    struct stat target;
    if ((fl_export_is_stdout(path) ? fstat(STDOUT_FILENO, &target) : stat(path, &target)) ||
        !S_ISREG(target.st_mode))
        return false;
    for (size_t i = 0; i < from->operand_count; i++)
        if (is_same_file(from->operands[i], &target))
            return true;
    for (const struct fl_input_info *input = from->inputs;
         input && input < from->inputs + from->input_count; input++)
        for (size_t i = 0; i < input->file_count; i++)
            if (is_same_file(input->files[i], &target) ||
                (fl_is_folder(input->files[i]) && is_in_folder(path, input->files[i])))
                return true;
    return false;
}

int fl_export_spare_input(const struct fl_run_info *run, const char *path, struct fl_error *error)
{
    return is_input(run, path)
               ? fl_fail(error, -EEXIST, "'%s' is part of the input: write somewhere else", path)
               : 0;
}
