/* Takes a format's files to where the user wants them, whole or not at all. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "base/new_file.h"
#include "formats/destination.h"
#include "formats/format.h"
#include "views/documents/documents.h"

enum {
    DRAIN_SIZE = 256 << 10
};

struct output {
    struct fl_new_file file; /* unused in a folder, which is one draft */
    struct fl_buffer path, meaning;
    struct output *next;
};

struct fl_outputs {
    const struct fl_format *format;
    struct fl_buffer pending;
    struct fl_new_file folder;
    struct output *first, *last;
    int fd; /* of the last, or -1 if it goes nowhere */
    int result;
    struct fl_error error;
};

const char *fl_export_option(const struct fl_export_request *request, const char *name)
{
    for (size_t i = request->option_count; i--;)
        if (strcmp(request->options[i].name, name) == 0)
            return request->options[i].text;
    return NULL;
}

static void note_failure(struct fl_outputs *outputs, const char *path, int result)
{
    if (!result || outputs->result)
        return;
    if (fl_export_is_stdout(path))
        fl_fail(&outputs->error, result, "cannot write to standard output: %s", strerror(-result));
    else
        fl_fail(&outputs->error, result, "cannot write '%s': %s", path, strerror(-result));
    outputs->result = result;
}

static void write_pending(struct fl_outputs *outputs)
{
    const char *path = fl_buffer_text(&outputs->last->path);
    if (outputs->pending.failed)
        note_failure(outputs, path, -ENOMEM);
    if (!outputs->result && outputs->fd >= 0)
        note_failure(outputs, path,
                     fl_write_all(outputs->fd, outputs->pending.data, outputs->pending.len));
}

bool fl_export_drain(struct fl_export *export)
{
    struct fl_outputs *outputs = export->outputs;
    if (outputs->pending.len >= DRAIN_SIZE || outputs->pending.failed) {
        if (outputs->last)
            write_pending(outputs);
        fl_buffer_clear(&outputs->pending);
    }
    return !outputs->result;
}

static void end_file(struct fl_outputs *outputs)
{
    struct output *last = outputs->last;
    if (last) {
        write_pending(outputs);
        int result = fl_new_file_close(&last->file);
        if (!last->file.draft.len && outputs->fd >= 0 && close(outputs->fd) && errno != EINTR)
            result = -errno;
        note_failure(outputs, fl_buffer_text(&last->path), result);
    }
    outputs->fd = -1;
    fl_buffer_clear(&outputs->pending);
}

/* NULL after a failure. */
static struct output *add_output(struct fl_export *export, const char *meaning)
{
    struct fl_outputs *outputs = export->outputs;
    const char *path = export->request->path;
    end_file(outputs);
    if (export->destination == FL_TO_FOLDER && !outputs->first && !outputs->result)
        note_failure(outputs, path, fl_new_folder_open(&outputs->folder, path));
    struct output *output = outputs->result ? NULL : calloc(1, sizeof *output);
    if (!output) {
        note_failure(outputs, path, -ENOMEM);
        return NULL;
    }
    fl_buffer_puts(&output->meaning, meaning);
    *(outputs->last ? &outputs->last->next : &outputs->first) = output;
    outputs->last = output;
    return output;
}

const char *fl_export_folder(struct fl_export *export, const char *meaning)
{
    struct output *output = add_output(export, meaning);
    if (!output)
        return NULL;
    fl_buffer_puts(&output->path, export->request->path);
    return export->outputs->folder.draft.data;
}

void fl_export_replace(struct fl_export *export, const char *pattern)
{
    fl_new_folder_replace(&export->outputs->folder, pattern);
}

static void put_in_folder(struct fl_buffer *out, const char *folder, const char *name,
                          const struct fl_format *format)
{
    fl_buffer_printf(out, "%s%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name,
                     strchr(name, '.') ? "" : format->extension);
}

/* "out.folded", then "out.bytes.folded"; in a folder, "time.folded" and "bytes.folded". */
static void name_output(const struct fl_export *export, struct output *output, const char *name)
{
    const char *path = export->request->path, *slash = strrchr(path, '/');
    const char *base = slash ? slash + 1 : path, *dot = strrchr(base, '.');
    if (!dot || dot == base)
        dot = path + strlen(path);
    if (export->destination == FL_TO_FOLDER)
        put_in_folder(&output->path, path, name, export->outputs->format);
    else if (output == export->outputs->first)
        fl_buffer_puts(&output->path, path);
    else if (export->destination == FL_TO_FILE)
        fl_buffer_printf(&output->path, "%.*s.%s%s", (int)(dot - path), path, name,
                         strchr(name, '.') ? "" : dot);
}

/* The descriptor, or -errno. */
static int open_output(const struct fl_export *export, struct output *output, const char *name)
{
    if (export->destination == FL_TO_FILE) {
        int result = fl_new_file_open(&output->file, output->path.data);
        return result ? result : output->file.fd;
    }
    int fd;
    struct fl_buffer draft = { 0 };
    if (export->destination == FL_TO_FOLDER) {
        put_in_folder(&draft, export->outputs->folder.draft.data, name, export->outputs->format);
        fd = open(fl_buffer_text(&draft), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } else {
        fd = fl_export_open_stream(output->path.data, 0);
    }
    fd = fd < 0 ? -errno : fd;
    fl_buffer_free(&draft);
    return fd;
}

struct fl_buffer *fl_export_file(struct fl_export *export, const char *name, const char *meaning)
{
    struct fl_outputs *outputs = export->outputs;
    struct output *output = add_output(export, meaning);
    if (!output)
        return &outputs->pending;
    name_output(export, output, name);
    if (output->path.failed)
        note_failure(outputs, export->request->path, -ENOMEM);
    if (output->path.len && !outputs->result && export->facts)
        outputs->result =
            fl_export_spare_input(export->facts->run, output->path.data, &outputs->error);
    if (output->path.len && !outputs->result) {
        int fd = open_output(export, output, name);
        note_failure(outputs, output->path.data, fd < 0 ? fd : 0);
        outputs->fd = fd < 0 ? -1 : fd;
    }
    return &outputs->pending;
}

static void publish(const struct fl_export *export)
{
    struct fl_outputs *outputs = export->outputs;
    sigset_t before = fl_hold_endings();
    if (outputs->folder.draft.len)
        note_failure(outputs, export->request->path, fl_new_file_publish(&outputs->folder));
    for (struct output *output = outputs->first; output; output = output->next)
        if (output->file.draft.len && !outputs->result)
            note_failure(outputs, output->path.data, fl_new_file_publish(&output->file));
    fl_allow_endings(&before);
    for (struct output *output = outputs->first; output && !outputs->result; output = output->next)
        if (export->destination != FL_TO_STREAM && output->meaning.len)
            fl_say("wrote %s: %s", fl_buffer_text(&output->path), fl_buffer_text(&output->meaning));
        else if (output != outputs->first && output->meaning.len)
            fl_say("this is %s; -o PATH also writes %s", fl_buffer_text(&outputs->first->meaning),
                   fl_buffer_text(&output->meaning));
    if (outputs->folder.replaced_count && !outputs->result)
        fl_say("this replaced an earlier export of the same run");
}

static void free_outputs(struct fl_outputs *outputs)
{
    while (outputs->first) {
        struct output *output = outputs->first;
        outputs->first = output->next;
        fl_new_file_free(&output->file);
        fl_buffer_free(&output->path);
        fl_buffer_free(&output->meaning);
        free(output);
    }
    fl_new_file_free(&outputs->folder);
    fl_buffer_free(&outputs->pending);
}

/* Publishes the files unless `result`, or their writing, is a failure. Returns that. */
static int finish(const struct fl_export *export, int result, struct fl_error *error)
{
    struct fl_outputs *outputs = export->outputs;
    if (result)
        fl_buffer_clear(&outputs->pending);
    end_file(outputs);
    if (!result && !outputs->result)
        publish(export);
    if (outputs->result) {
        result = outputs->result;
        *error = outputs->error;
    }
    free_outputs(outputs);
    return result;
}

int fl_export_bytes(const struct fl_format *format, const char *path, const struct fl_buffer *bytes,
                    const char *meaning, struct fl_error *error)
{
    struct fl_export_request request = { .path = path };
    struct fl_outputs outputs = { .format = format, .fd = -1 };
    struct fl_export export = { .request = &request,
                                .destination = fl_export_destination(format, &request),
                                .outputs = &outputs };
    signal(SIGXFSZ, SIG_IGN);
    fl_buffer_append(fl_export_file(&export, format->name, meaning), bytes->data, bytes->len);
    outputs.pending.failed |= bytes->failed;
    return finish(&export, 0, error);
}

int fl_export_run(const struct fl_format *format, const struct fl_export_request *request,
                  struct fl_reader *reader, struct fl_error *error)
{
    struct fl_view view;
    struct fl_facts *facts = &view.analysis.facts;
    struct fl_outputs outputs = { .format = format, .fd = -1 };
    struct fl_progress progress = fl_progress_begin("exporting", fl_reader_extent(reader, NULL));
    struct fl_export export = {
        .facts = facts,
        .view = format->shows_view ? &view : NULL,
        .request = request,
        .progress = &progress,
        .destination = fl_export_destination(format, request),
        .on_terminal = format->extension && fl_export_is_terminal(request->path),
        .outputs = &outputs,
    };
    if (export.on_terminal)
        progress.next_time = INT64_MAX; /* it would be drawn over the output */
    signal(SIGXFSZ, SIG_IGN);
    fl_fail(error, 0, "out of memory");
    int result = export.view ? fl_view_open(&view, reader) : fl_facts_gather(facts, reader);
    if (!result)
        result = format->write(&export, error);
    fl_progress_erase(&progress);
    result = finish(&export, result, error);
    if (export.view)
        fl_view_close(&view);
    else
        fl_facts_free(facts);
    return result;
}
