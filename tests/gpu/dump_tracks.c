/* Prints a recording's tracks, marks, rows, samples and GPUs' sites, each as one JSON object. */
#include <stdio.h>

#include "base/json.h"
#include "recording/reader.h"

static void begin(struct fl_json *json, const char *what, const char *name,
                  const struct fl_track *track, struct fl_attrs attrs)
{
    fl_json_open(json, NULL, '{');
    fl_json_text(json, what, name);
    fl_json_integer(json, "id", track->id);
    for (const struct fl_attr *attr = attrs.items; attr != attrs.items + attrs.count; attr++) {
        if (attr->type == FL_ATTR_TEXT)
            fl_json_text(json, attr->key, attr->text);
        else
            fl_json_integer(json, attr->key, attr->number);
    }
}

static void print_rows(void *json, const struct fl_rows *rows)
{
    for (size_t row = 0; row < rows->count; row++) {
        begin(json, "row", rows->layout->name, rows->track, (struct fl_attrs){ 0 });
        fl_json_integer(json, "time", rows->times[row]);
        for (size_t column = 0; column < rows->layout->column_count; column++)
            fl_json_integer(json, rows->layout->columns[column].name,
                            fl_rows_values(rows, column)[row]);
        fl_json_close(json, '}');
    }
}

static void print_mark(void *json, const struct fl_mark *mark)
{
    begin(json, "mark", mark->name, mark->track, mark->attrs);
    fl_json_integer(json, "time", mark->time);
    fl_json_close(json, '}');
}

static void end_with_stack(struct fl_json *json, int64_t time, const struct fl_stack *stack)
{
    struct fl_buffer text = { 0 };
    for (; stack; stack = stack->caller)
        if (stack->frame->location_count)
            fl_buffer_printf(&text, "%s:%u ", stack->frame->locations->file,
                             stack->frame->locations->line);
    fl_json_integer(json, "time", time);
    fl_json_text(json, "stack", fl_buffer_text(&text));
    fl_json_close(json, '}');
    fl_buffer_free(&text);
}

static void print_sample(void *json, const struct fl_track *track, const struct fl_sample *sample,
                         const struct fl_stack *stack)
{
    begin(json, "sample", sample->reason == FL_SAMPLE_GPU_OOM ? "gpu_oom" : "other", track,
          FL_ATTRS(FL_NUMBER("tid", sample->tid)));
    end_with_stack(json, sample->time, stack);
}

static void print_sites(void *json, const struct fl_heap_changes *changes)
{
    for (size_t i = 0; fl_is_on_device(changes) && i < changes->count; i++) {
        struct fl_holding holding = changes->items[i].holding;
        begin(json, "site", "device", changes->track,
              FL_ATTRS(FL_NUMBER("bytes", holding.bytes), FL_NUMBER("blocks", holding.blocks)));
        end_with_stack(json, changes->time, changes->items[i].site->stack);
    }
}

int main(int argc, char **argv)
{
    struct fl_reader *reader;
    struct fl_error error;
    if (argc != 2 || fl_reader_open(argv[1], NULL, &reader, &error))
        return 1;
    struct fl_buffer text = { 0 };
    struct fl_json json = { .out = &text };
    const struct fl_run_info *run = fl_reader_info(reader);
    fl_json_open(&json, NULL, '[');
    for (size_t i = 0; i < run->track_count; i++) {
        begin(&json, "track", run->tracks[i]->kind, run->tracks[i], run->tracks[i]->attrs);
        fl_json_integer(&json, "parent", run->tracks[i]->parent);
        fl_json_close(&json, '}');
    }
    int result = fl_reader_scan(reader, &(struct fl_visitor){ .rows = print_rows,
                                                              .mark = print_mark,
                                                              .sample = print_sample,
                                                              .heap = print_sites,
                                                              .context = &json });
    fl_json_close(&json, ']');
    puts(fl_buffer_text(&text));
    fl_buffer_free(&text);
    fl_reader_close(reader);
    return result != 0;
}
