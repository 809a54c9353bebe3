#include "recording/copy.h"

#include <stdlib.h>

#include "recording/selection.h"
#include "recording/selection/selector.h"
#include "recording/writer_state.h"

#define OUTPUT_NOTE "the job's output and the messages of its errors were left out of the pack"

struct copy {
    struct fl_writer *writer;
    bool no_output, imported, failed;
    struct fl_copy_counts *counts;
    uint32_t *stacks; /* the writer's ids by index, or 0 */
    uint32_t *scopes; /* likewise, for the spans in hand */
    struct fl_span *spans;
    struct fl_site_update *updates;
    size_t scope_capacity, span_capacity, update_capacity;
};

static bool is_kept(const struct copy *copy, const struct fl_track *track)
{
    return !fl_choice_of(track)->left_out && !(copy->no_output && fl_track_is(track, "console"));
}

static struct fl_attrs without_messages(const struct copy *copy, struct fl_attrs attrs,
                                        struct fl_attr items[static FL_MAX_ATTRS])
{
    static const char *const keys[] = { "error", "message", "raised_with" };
    if (!copy->no_output)
        return attrs;
    for (size_t i = 0; i < attrs.count; i++) {
        items[i] = attrs.items[i];
        for (size_t key = 0; key < FL_COUNT(keys); key++)
            if (items[i].type == FL_ATTR_TEXT && *items[i].text &&
                strcmp(items[i].key, keys[key]) == 0)
                items[i].text = FL_LEFT_OUT;
    }
    return (struct fl_attrs){ items, attrs.count };
}

static void copy_track(struct copy *copy, const struct fl_track *track)
{
    struct fl_attr items[FL_MAX_ATTRS];
    copy->imported |= fl_attrs_text(track->attrs, "imported_from", NULL) != NULL;
    copy->writer->last_track = track->id - 1; /* attributes refer to tracks by id */
    fl_writer_track(copy->writer, track->kind, track->parent,
                    without_messages(copy, track->attrs, items));
    if (!FL_RESERVE(copy->spans, copy->span_capacity, track->open_count + 1)) {
        copy->failed = true;
        return;
    }
    for (size_t i = 0; i < track->open_count; i++) {
        const struct fl_open_span *open = &track->open[i];
        copy->spans[i] = (struct fl_span){ .begin = open->begin,
                                           .scope = fl_writer_scope(copy->writer, &open->scope),
                                           .depth = open->depth,
                                           .flags = open->flags };
    }
    if (track->open_count)
        fl_writer_open_spans(copy->writer, track->id, copy->spans, track->open_count);
}

static void copy_rows(void *context, const struct fl_rows *rows)
{
    struct copy *copy = context;
    int64_t values[FL_MAX_COLUMNS];
    for (size_t row = 0; row < rows->count && is_kept(copy, rows->track); row++) {
        for (size_t i = 0; i < rows->layout->column_count; i++)
            values[i] = fl_rows_values(rows, i)[row];
        fl_writer_row(copy->writer, rows->track->id, rows->layout, rows->times[row], values);
        copy->counts->rows++;
    }
}

/* Other tools' alerts and events of errors quote those, under keys that other marks use too. */
static void drop_quoted_error(const struct fl_mark *mark, struct fl_attr *items)
{
    if (strcmp(mark->name, "alert") != 0 &&
        strcmp(fl_attrs_text(mark->attrs, "type", ""), "error") != 0)
        return;
    for (struct fl_attr *attr = items; attr < items + mark->attrs.count; attr++) {
        if (strcmp(attr->key, "text") == 0 || strcmp(attr->key, "context") == 0)
            *attr = FL_TEXT(attr->key, FL_LEFT_OUT);
        else if (strstr(attr->key, "metadata"))
            *attr = FL_TEXT(attr->key, "{}");
    }
}

static void copy_mark(void *context, const struct fl_mark *mark)
{
    struct copy *copy = context;
    struct fl_attr items[FL_MAX_ATTRS];
    if (!is_kept(copy, mark->track))
        return;
    struct fl_attrs attrs = without_messages(copy, mark->attrs, items);
    if (copy->no_output && copy->imported)
        drop_quoted_error(mark, items);
    fl_writer_mark(copy->writer, mark->track->id, mark->time, mark->name, attrs);
    copy->counts->marks++;
}

static void copy_line(void *context, const struct fl_line *line)
{
    struct copy *copy = context;
    fl_writer_line(copy->writer, line->track->id, line->time, line->text, strlen(line->text),
                   false);
    copy->counts->lines++;
}

static void copy_spans(void *context, const struct fl_spans *spans)
{
    struct copy *copy = context;
    if (!FL_RESERVE(copy->scopes, copy->scope_capacity, spans->scope_count) ||
        !FL_RESERVE(copy->spans, copy->span_capacity, spans->count)) {
        copy->failed = true;
        return;
    }
    for (size_t i = 0; i < spans->count; i++)
        copy->scopes[spans->items[i].scope] = FL_NO_ID;
    for (size_t i = 0; i < spans->count; i++) {
        uint32_t scope = spans->items[i].scope;
        if (copy->scopes[scope] == FL_NO_ID)
            copy->scopes[scope] = fl_writer_scope(copy->writer, &spans->scopes[scope]);
        copy->spans[i] = spans->items[i];
        copy->spans[i].scope = copy->scopes[scope];
    }
    size_t done = 0;
    uint32_t track = spans->track->id;
    for (size_t i = 0; i < spans->attrs_count; i++) {
        struct fl_attr items[FL_MAX_ATTRS];
        size_t noted = spans->attrs[i].span;
        fl_writer_spans(copy->writer, track, copy->spans + done, noted - done);
        fl_writer_span_with(copy->writer, track, &copy->spans[noted],
                            without_messages(copy, spans->attrs[i].attrs, items));
        done = noted + 1;
    }
    fl_writer_spans(copy->writer, track, copy->spans + done, spans->count - done);
    copy->counts->spans += (int64_t)spans->count;
}

static uint32_t copy_frame(struct fl_writer *writer, const struct fl_frame *frame)
{
    if (!frame->module)
        return fl_writer_python_frame(writer, frame->locations);
    uint32_t id = fl_writer_native_frame(writer, frame->module, frame->offset);
    fl_writer_symbols(writer, id, frame->locations, frame->location_count);
    return id;
}

static uint32_t copy_stack(struct copy *copy, const struct fl_stack *stack)
{
    if (!stack || copy->stacks[stack->index])
        return stack ? copy->stacks[stack->index] : 0;
    uint32_t frames[FL_MAX_STACK_DEPTH];
    size_t depth = 0;
    for (const struct fl_stack *at = stack; at && depth < FL_COUNT(frames); at = at->caller)
        frames[depth++] = copy_frame(copy->writer, at->frame);
    return copy->stacks[stack->index] = fl_writer_stack(copy->writer, frames, depth);
}

static void copy_sample(void *context, const struct fl_track *process,
                        const struct fl_sample *sample, const struct fl_stack *stack)
{
    struct copy *copy = context;
    fl_writer_sample(copy->writer, process->id, sample, copy_stack(copy, stack));
    copy->counts->samples++;
}

static uint32_t copy_scope(struct copy *copy, const struct fl_scope *scope)
{
    return scope ? fl_writer_scope(copy->writer, scope) : FL_NO_SCOPE;
}

static void copy_heap(void *context, const struct fl_heap_changes *changes)
{
    struct copy *copy = context;
    if (!FL_RESERVE(copy->updates, copy->update_capacity, changes->count)) {
        copy->failed = true;
        return;
    }
    for (size_t i = 0; i < changes->count; i++) {
        const struct fl_site *site = changes->items[i].site;
        copy->updates[i] =
            (struct fl_site_update){ copy_stack(copy, site->stack), copy_scope(copy, site->scope),
                                     site->kind, changes->items[i].holding };
    }
    fl_writer_heap(copy->writer, changes->track->id, changes->time, copy->updates, changes->count);
    copy->counts->heap_changes += (int64_t)changes->count;
}

static void copy_work(void *context, const struct fl_track *stream, const struct fl_work *work,
                      const char *name, const struct fl_scope *scope)
{
    struct copy *copy = context;
    struct fl_work same = *work;
    same.name = copy_scope(copy, &(struct fl_scope){ name, "", "", 0, FL_ORIGIN_API });
    same.scope = copy_scope(copy, scope);
    fl_writer_work(copy->writer, stream->id, &same);
    copy->counts->work++;
}

static int forget_errors(struct fl_total *total)
{
    if (!total->error_kinds)
        return 0;
    while (total->error_kinds)
        free(total->errors[--total->error_kinds].text);
    return fl_total_keep_error(total, FL_LEFT_OUT, total->error_count);
}

/* These come last: a writer that holds totals adds later spans to them. */
static void copy_totals(struct copy *copy, struct fl_selector *selector, size_t stream)
{
    struct fl_tally *spans = &copy->writer->spans.tally;
    struct fl_work_tally *work = &copy->writer->work.tally;
    fl_add_stored_totals(selector, stream, spans);
    fl_add_stored_work(selector, stream, work, false);
    struct fl_copy_counts *counts = copy->counts;
    for (size_t i = 0; i < spans->totals.count; i++) {
        struct fl_total *total = spans->totals.items[i];
        counts->totalled_spans = fl_saturated_sum(counts->totalled_spans, total->count);
        copy->failed |= copy->no_output && forget_errors(total);
    }
    for (size_t i = 0; i < work->totals.count; i++)
        counts->totalled_work = fl_saturated_sum(
            counts->totalled_work, (int64_t)fl_work_total_events(&work->totals.items[i]));
}

static void copy_all(struct copy *copy, struct fl_reader *reader, size_t stream,
                     struct fl_progress *progress)
{
    const struct fl_catalog *catalog = &reader->streams[stream].catalog;
    for (size_t i = 0; i < catalog->count; i++)
        if (is_kept(copy, &catalog->entries[i]->track))
            copy_track(copy, &catalog->entries[i]->track);
    struct fl_visitor visitor = { .rows = copy_rows,
                                  .mark = copy_mark,
                                  .line = copy->no_output ? NULL : copy_line,
                                  .spans = copy_spans,
                                  .sample = copy_sample,
                                  .heap = copy_heap,
                                  .work = copy_work,
                                  .context = copy,
                                  .progress = progress };
    fl_pass_run(fl_pass_over(reader->selector, stream, &visitor));
    copy_totals(copy, reader->selector, stream);
    fl_writer_lost(copy->writer, fl_stream_losses(&reader->streams[stream]));
    struct fl_parcel parcel = { .kind = FL_PARCEL_FOLD, .batch = copy->writer->batch_number };
    fl_packed_draft(reader, stream, copy->no_output ? OUTPUT_NOTE : NULL, &parcel.drafts);
    copy->failed |= parcel.drafts.failed || reader->selector->failed;
    fl_store_send(copy->writer->store, parcel);
}

int fl_reader_copy(struct fl_reader *reader, size_t stream, const struct fl_copy_options *options,
                   struct fl_copy_counts *counts)
{
    const struct fl_run_info *run = &reader->info;
    struct fl_selection all = { .from.time = FL_UNKNOWN,
                                .to.time = FL_UNKNOWN,
                                .last = FL_UNKNOWN };
    int result = reader->selector ? 0 : fl_reader_select(reader, &all, &(struct fl_error){ "" });
    if (result)
        return result;
    bool dated = run->streams[stream].origin != FL_UNKNOWN;
    struct copy copy = {
        .writer = fl_writer_open_file(
            &(struct fl_file_options){ .fd = options->fd,
                                       .run = run->id,
                                       .stream = options->name,
                                       .wall_origin = dated ? run->wall_origin : FL_UNKNOWN,
                                       .copying = true }),
        .no_output = options->no_output,
        .counts = counts,
        .stacks = calloc(run->stack_count + 1, sizeof *copy.stacks),
    };
    copy.failed = !copy.writer || !copy.stacks;
    if (!copy.failed)
        copy_all(&copy, reader, stream, options->progress);
    result = copy.writer ? fl_writer_close(copy.writer, 0, 0) : 0;
    free(copy.stacks);
    free(copy.scopes);
    free(copy.spans);
    free(copy.updates);
    return copy.failed ? -ENOMEM : result;
}
