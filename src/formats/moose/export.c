/* Exports a run as a memory_logger log. */
#include <string.h>

#include "base/text.h"
#include "formats/format.h"
#include "views/moose/rows.h"

struct writing {
    struct fl_export *export;
    struct fl_buffer *out;
};

static void put_for_terminal(struct fl_buffer *out, const struct fl_moose_row *row)
{
    struct fl_buffer raw = { 0 };
    fl_moose_put_row(&raw, row);
    for (size_t at = 0, len; at < raw.len; at += len + 1) {
        len = strcspn(raw.data + at, "\r\n");
        bool ends_line = raw.data[at + len] == '\n';
        raw.data[at + len] = '\0';
        fl_text_for_terminal(out, raw.data + at, SIZE_MAX / 2);
        fl_buffer_puts(out, ends_line ? "\n" : "");
    }
    out->failed |= raw.failed;
    fl_buffer_free(&raw);
}

static bool write_row(void *context, const struct fl_moose_row *row)
{
    struct writing *writing = context;
    if (!writing->out)
        writing->out = fl_export_file(writing->export, "memory", "a memory_logger log");
    if (writing->export->on_terminal)
        put_for_terminal(writing->out, row);
    else
        fl_moose_put_row(writing->out, row);
    return fl_export_drain(writing->export);
}

static int write_log(struct fl_export *export, struct fl_error *error)
{
    struct writing writing = { export, NULL };
    struct fl_moose_visitor visitor = { .row = write_row,
                                        .context = &writing,
                                        .progress = export->progress };
    int result = fl_moose_visit_rows(export->facts, &visitor, error);
    fl_progress_erase(export->progress);
    if (!result && visitor.of_gpus)
        fl_say("this run has no host memory, so the log holds that of its GPUs");
    return result;
}

const struct fl_format fl_moose_format = {
    .name = "moose",
    .extension = ".log",
    .write = write_log,
};
