/* Prints all that the reader finds in a recording, as a list of flat JSON objects. The first key of
 * each says what it is. With a resolution in nanoseconds, summaries stand in where there are some.
 * Usage: dump_recording PATH [RESOLUTION] */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "recording/reader.h"
#include "recording/work_format.h"
#include "recording/work_totals.h"

#define NUMBER_OF(owner, field) FL_NUMBER(#field, (int64_t)(owner)->field)

static void put_attrs(struct fl_json *json, struct fl_attrs attrs)
{
    for (size_t i = 0; i < attrs.count; i++) {
        const struct fl_attr *attr = &attrs.items[i];
        if (attr->type == FL_ATTR_TEXT)
            fl_json_text(json, attr->key, attr->text);
        else
            fl_json_integer(json, attr->key, attr->number);
    }
}

/* `track` may be NULL. */
static void begin(struct fl_json *json, const char *what, const char *name,
                  const struct fl_track *track, struct fl_attrs attrs)
{
    fl_json_open(json, NULL, '{');
    fl_json_text(json, what, name);
    if (track)
        put_attrs(json, FL_ATTRS(NUMBER_OF(track, id), FL_NUMBER("of", (int64_t)track->stream)));
    put_attrs(json, attrs);
}

static void end(struct fl_json *json, struct fl_attrs attrs)
{
    put_attrs(json, attrs);
    fl_json_close(json, '}');
}

static void put_scope(struct fl_json *json, const struct fl_scope *scope)
{
    if (scope)
        put_attrs(json, FL_ATTRS(FL_TEXT("scope", scope->name), FL_TEXT("stage", scope->stage),
                                 FL_TEXT("file", scope->file), NUMBER_OF(scope, line),
                                 NUMBER_OF(scope, origin)));
}

static void print_track(struct fl_json *json, const struct fl_track *track)
{
    begin(json, "track", track->kind, track, track->attrs);
    end(json, FL_ATTRS(NUMBER_OF(track, parent)));
    for (size_t i = 0; i < track->open_count; i++) {
        const struct fl_open_span *span = &track->open[i];
        begin(json, "span", "open", track, FL_ATTRS(NUMBER_OF(span, begin)));
        put_scope(json, &span->scope);
        end(json, FL_ATTRS(NUMBER_OF(span, depth), NUMBER_OF(span, flags)));
    }
}

static void print_rows_as(const char *what, struct fl_json *json, const struct fl_rows *rows)
{
    for (size_t row = 0; row < rows->count; row++) {
        begin(json, what, rows->layout->name, rows->track,
              FL_ATTRS(FL_TIME("time", rows->times[row])));
        for (size_t column = 0; column < rows->layout->column_count; column++)
            fl_json_integer(json, rows->layout->columns[column].name,
                            fl_rows_values(rows, column)[row]);
        fl_json_close(json, '}');
    }
}

static void print_rows(void *json, const struct fl_rows *rows)
{
    print_rows_as("row", json, rows);
}

static void print_overview(void *json, const struct fl_rows *rows)
{
    print_rows_as("overview", json, rows);
}

static void print_mark(void *json, const struct fl_mark *mark)
{
    begin(json, "mark", mark->name, mark->track, mark->attrs);
    end(json, FL_ATTRS(NUMBER_OF(mark, time)));
}

static void print_line(void *json, const struct fl_line *line)
{
    begin(json, "output", "line", line->track, FL_ATTRS(NUMBER_OF(line, time)));
    end(json, FL_ATTRS(FL_TEXT("text", line->text)));
}

static void print_spans(void *json, const struct fl_spans *spans)
{
    for (size_t i = 0, next = 0; i < spans->count; i++) {
        const struct fl_span *span = &spans->items[i];
        begin(json, "span", "ended", spans->track,
              FL_ATTRS(NUMBER_OF(span, begin), NUMBER_OF(span, duration), NUMBER_OF(span, self),
                       NUMBER_OF(span, stage_self)));
        put_scope(json, &spans->scopes[span->scope]);
        if (next < spans->attrs_count && spans->attrs[next].span == i)
            put_attrs(json, spans->attrs[next++].attrs);
        end(json, FL_ATTRS(NUMBER_OF(span, depth), NUMBER_OF(span, flags)));
    }
}

static void put_frame(struct fl_buffer *out, const struct fl_frame *frame)
{
    if (frame->module)
        fl_buffer_printf(out, "%s %s+%" PRIx64 " ", frame->module->path, frame->module->build_id,
                         frame->offset);
    for (size_t i = 0; i < frame->location_count; i++)
        fl_buffer_printf(out, "%s %s:%u ", frame->locations[i].function, frame->locations[i].file,
                         frame->locations[i].line);
    fl_buffer_puts(out, "< ");
}

/* "stack" has only each frame's innermost line, and "frames" has all. */
static void end_with_stack(struct fl_json *json, int64_t time, const struct fl_stack *stack)
{
    struct fl_buffer lines = { 0 }, frames = { 0 };
    for (; stack; stack = stack->caller) {
        put_frame(&frames, stack->frame);
        if (stack->frame->location_count)
            fl_buffer_printf(&lines, "%s:%u ", stack->frame->locations->file,
                             stack->frame->locations->line);
    }
    end(json, FL_ATTRS(FL_TIME("time", time), FL_TEXT("stack", fl_buffer_text(&lines)),
                       FL_TEXT("frames", fl_buffer_text(&frames))));
    fl_buffer_free(&lines);
    fl_buffer_free(&frames);
}

static void print_sample(void *json, const struct fl_track *track, const struct fl_sample *sample,
                         const struct fl_stack *stack)
{
    begin(json, "sample", sample->reason == FL_SAMPLE_GPU_OOM ? "gpu_oom" : "other", track,
          FL_ATTRS(NUMBER_OF(sample, tid), NUMBER_OF(sample, weight), NUMBER_OF(sample, faults),
                   NUMBER_OF(sample, state), NUMBER_OF(sample, reason)));
    end_with_stack(json, sample->time, stack);
}

static void print_sites(void *json, const struct fl_heap_changes *changes)
{
    for (size_t i = 0; i < changes->count; i++) {
        const struct fl_holding *holding = &changes->items[i].holding;
        const struct fl_site *site = changes->items[i].site;
        begin(json, "site", fl_is_on_device(changes) ? "device" : "host", changes->track,
              FL_ATTRS(NUMBER_OF(site, kind), NUMBER_OF(holding, bytes),
                       NUMBER_OF(holding, untouched), NUMBER_OF(holding, blocks)));
        put_scope(json, site->scope);
        end_with_stack(json, changes->time, site->stack);
    }
}

static void end_with_form(struct fl_json *json, const struct fl_work *work)
{
    fl_json_open(json, "details", '[');
    for (size_t i = 0; i < (work->kind == FL_WORK_KERNEL ? FL_COUNT(work->details) : 2); i++)
        fl_json_integer(json, NULL, work->details[i]);
    fl_json_close(json, ']');
    end(json, FL_ATTRS(NUMBER_OF(work, duration), NUMBER_OF(work, kind), NUMBER_OF(work, flags)));
}

static void print_work(void *json, const struct fl_track *stream, const struct fl_work *work,
                       const char *name, const struct fl_scope *scope)
{
    begin(json, "work", name, stream,
          FL_ATTRS(NUMBER_OF(work, begin), NUMBER_OF(work, launched), NUMBER_OF(work, tid)));
    put_scope(json, scope);
    end_with_form(json, work);
}

static bool print_totals(void *json, const struct fl_totals *totals)
{
    for (size_t i = 0; i < totals->count; i++) {
        const struct fl_total *t = totals->items[i];
        begin(json, "totalled", t->scope.name, NULL,
              FL_ATTRS(NUMBER_OF(t, rank), NUMBER_OF(t, count), NUMBER_OF(t, sum),
                       NUMBER_OF(t, total), NUMBER_OF(t, stage_total), NUMBER_OF(t, self),
                       NUMBER_OF(t, stage_self), NUMBER_OF(t, min), NUMBER_OF(t, max),
                       NUMBER_OF(t, first), NUMBER_OF(t, last), NUMBER_OF(t, retained),
                       NUMBER_OF(t, peak), NUMBER_OF(t, gpu_retained), NUMBER_OF(t, gpu_peak),
                       NUMBER_OF(t, measured), NUMBER_OF(t, error_count)));
        put_scope(json, &t->scope);
        put_attrs(json, t->metadata);
        for (size_t k = 0; k < t->error_kinds; k++)
            fl_json_integer(json, t->errors[k].text, t->errors[k].count);
        end(json, FL_ATTRS(FL_NUMBER("p50", fl_total_quantile(t, 0.5)),
                           FL_NUMBER("p90", fl_total_quantile(t, 0.9))));
    }
    return true;
}

static int print_sums(struct fl_json *json, struct fl_reader *reader)
{
    struct fl_totals totals;
    struct fl_work_tally tally = { 0 };
    int result = fl_reader_totals(reader, &totals) || fl_reader_work_totals(reader, &tally);
    print_totals(json, &totals);
    for (size_t i = 0; i < tally.totals.count; i++) {
        const struct fl_work_total *t = &tally.totals.items[i];
        begin(json, "work_totalled", fl_work_text(&tally.texts, t->longest.name).name, NULL,
              FL_ATTRS(NUMBER_OF(t, count), NUMBER_OF(t, time), NUMBER_OF(t, shortest),
                       NUMBER_OF(t, bytes), NUMBER_OF(t, first), NUMBER_OF(t, last),
                       NUMBER_OF(t, weight), NUMBER_OF(t, varied)));
        end_with_form(json, &t->longest);
    }
    fl_totals_free(&totals);
    fl_work_tally_free(&tally);
    return result;
}

static void print_run(struct fl_json *json, const struct fl_run_info *run)
{
    begin(json, "run", run->id, NULL, FL_ATTRS(NUMBER_OF(run, wall_origin)));
    end(json, FL_ATTRS(NUMBER_OF(run, lost_events), NUMBER_OF(run, damage_count)));
    for (const struct fl_stream_info *s = run->streams; s < run->streams + run->stream_count; s++) {
        begin(json, "stream_name", s->name, NULL,
              FL_ATTRS(NUMBER_OF(s, state), NUMBER_OF(s, origin), NUMBER_OF(s, last_time)));
        end(json, FL_ATTRS(NUMBER_OF(s, thinned_until), NUMBER_OF(s, thinned_resolution)));
    }
    for (size_t i = 0; i < run->track_count; i++)
        print_track(json, run->tracks[i]);
}

int main(int argc, char **argv)
{
    struct fl_reader *reader;
    struct fl_error error;
    if (argc < 2 || fl_reader_open(argv[1], NULL, &reader, &error))
        return 1;
    struct fl_buffer text = { 0 };
    struct fl_json json = { .out = &text, .compact = true };
    struct fl_visitor visitor = { .rows = print_rows,
                                  .mark = print_mark,
                                  .line = print_line,
                                  .spans = print_spans,
                                  .sample = print_sample,
                                  .heap = print_sites,
                                  .work = print_work,
                                  .context = &json };
    if (argc > 2) {
        visitor.resolution = strtoll(argv[2], NULL, 10);
        visitor.overview = print_overview;
        visitor.instead_of_spans = print_totals;
    }
    fl_json_open(&json, NULL, '[');
    print_run(&json, fl_reader_info(reader));
    int result = fl_reader_scan(reader, &visitor) || print_sums(&json, reader);
    fl_json_close(&json, ']');
    puts(fl_buffer_text(&text));
    fl_buffer_free(&text);
    fl_reader_close(reader);
    return result;
}
