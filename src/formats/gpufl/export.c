/* Any run as gpufl's events. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "formats/gpufl/viewer.h"
#include "formats/tables/filling.h"
#include "recording/schema.h"
#include "views/kernel_forms.h"
#include "views/series/series.h"

enum {
    APP_COLUMNS = 48
};

struct host_row {
    int64_t time, used, total;
};

/* Its rows wait until the counters of CPU time next move, which gives their share. */
struct host {
    struct host_row *waiting;
    size_t count, capacity;
    double busy, all, share;
};

struct writer {
    struct fl_facts facts;
    struct fl_whereabouts *where;
    struct fl_json json;
    struct fl_buffer app;
    struct host *hosts; /* by stream */
    int64_t origin, instance;
    struct fl_events_extent extent;
};

/* Unknown values are left out. */
static void put_number(struct writer *writer, const char *key, int64_t value)
{
    if (value != FL_UNKNOWN)
        fl_json_integer(&writer->json, key, value);
}

static void put_text(struct writer *writer, const char *key, const char *text)
{
    if (fl_text_or_null(text))
        fl_json_text(&writer->json, key, text);
}

static void put_digits(struct writer *writer, const char *key, int64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, value);
    put_text(writer, key, value == FL_UNKNOWN ? NULL : text);
}

static void put_time(struct writer *writer, const char *key, int64_t time)
{
    put_number(writer, key, time == FL_UNKNOWN ? time : fl_saturated_sum(writer->origin, time));
}

static void put_mib(struct writer *writer, const char *key, int64_t bytes)
{
    put_number(writer, key, bytes == FL_UNKNOWN ? bytes : bytes / FL_MIB);
}

static void begin_event(struct writer *writer, const char *type, const struct fl_track *track,
                        int64_t time)
{
    const struct fl_run_info *run = writer->facts.run;
    const struct fl_whereabouts *where = &writer->where[track->index];
    char session[160];
    snprintf(session, sizeof session, run->stream_count > 1 ? "%.128s-%zu" : "%.128s", run->id,
             track->stream);
    writer->json.follows_value = false;
    fl_json_open(&writer->json, NULL, '{');
    put_text(writer, "type", type);
    put_number(writer, "pid", where->pid);
    put_text(writer, "app", writer->app.data);
    put_text(writer, "session_id", session);
    put_text(writer, "recording", run->path);
    put_text(writer, "hostname", where->host);
    put_number(writer, "rank", where->rank);
    put_number(writer, "tid", where->tid);
    put_digits(writer, "device_id", where->gpu);
    put_time(writer, "ts_ns", time);
}

static void end_event(struct writer *writer)
{
    fl_json_close(&writer->json, '}');
    fl_buffer_byte(writer->json.out, '\n');
}

static void put_gpu_row(struct writer *writer, const struct fl_rows *rows, size_t row)
{
    static const char *const keys[][2] = {
        { "util_gpu", "busy" },
        { "util_mem", "memory_busy" },
        { "temp_c", "temperature" },
        { "power_mw", "power" },
        { "clk_sm", "core_clock" },
        { "clk_mem", "memory_clock" },
        { "pcie_rx_bw", "pcie_received" },
        { "pcie_tx_bw", "pcie_sent" },
    };
    struct fl_attrs attrs = rows->track->attrs;
    begin_event(writer, "system_sample", rows->track, rows->times[row]);
    fl_json_open(&writer->json, "devices", '[');
    fl_json_open(&writer->json, NULL, '{');
    put_number(writer, "id", writer->where[rows->track->index].gpu);
    put_text(writer, "name", fl_attrs_text(attrs, "name", NULL));
    put_text(writer, "uuid", fl_attrs_text(attrs, "uuid", NULL));
    put_mib(writer, "used_mib", fl_rows_cell(rows, "used", row));
    put_mib(writer, "free_mib", fl_rows_cell(rows, "free", row));
    put_mib(writer, "total_mib", fl_attrs_number(attrs, "total"));
    for (size_t i = 0; i < FL_COUNT(keys); i++)
        put_number(writer, keys[i][0], fl_rows_cell(rows, keys[i][1], row));
    fl_json_close(&writer->json, '}');
    fl_json_close(&writer->json, ']');
    end_event(writer);
}

static void put_waiting_rows(struct writer *writer, const struct fl_track *track)
{
    struct host *host = &writer->hosts[track->stream];
    for (const struct host_row *row = host->waiting; row < host->waiting + host->count; row++) {
        begin_event(writer, "system_sample", track, row->time);
        fl_json_open(&writer->json, "host", '{');
        fl_json_real(&writer->json, "cpu_pct", host->all > 0 ? host->share : NAN);
        put_mib(writer, "ram_used_mib", row->used);
        put_mib(writer, "ram_total_mib", row->total);
        fl_json_close(&writer->json, '}');
        end_event(writer);
    }
    host->count = 0;
}

static void take_host_row(struct writer *writer, const struct fl_rows *rows, size_t at)
{
    struct host *host = &writer->hosts[rows->track->stream];
    int64_t total = fl_rows_cell(rows, "total", at),
            available = fl_rows_cell(rows, "available", at);
    double busy = (double)fl_or(fl_rows_cell(rows, "cpu_busy", at), 0);
    double all = busy + (double)fl_or(fl_rows_cell(rows, "cpu_iowait", at), 0) +
                 (double)fl_or(fl_rows_cell(rows, "cpu_idle", at), 0);
    if (all > host->all) {
        host->share =
            host->all > 0 ? round(1000 * (busy - host->busy) / (all - host->all)) / 10 : NAN;
        put_waiting_rows(writer, rows->track);
        host->busy = busy;
        host->all = all;
    }
    if (!FL_RESERVE(host->waiting, host->capacity, host->count + 1))
        writer->json.out->failed = true;
    else
        host->waiting[host->count++] = (struct host_row){
            rows->times[at], available >= 0 && total >= available ? total - available : FL_UNKNOWN,
            total
        };
}

static void put_recorded_row(struct writer *writer, const struct fl_rows *rows, size_t row,
                             const struct fl_recorded_kind *kind)
{
    const struct fl_track *track = rows->track;
    begin_event(writer, kind->type, track, rows->times[row]);
    put_text(writer, "name",
             fl_attrs_text(track->attrs, fl_track_is(track, "cgroup") ? "path" : "name", NULL));
    if (fl_track_is(track, "job")) {
        /* Or the time between two summaries would come back as a gap. */
        const struct fl_stream_info *stream = &writer->facts.run->streams[track->stream];
        int64_t coarsest = fl_max(writer->extent.resolution, stream->thinned_resolution);
        put_number(writer, "interval_ns", coarsest > 0 ? coarsest : FL_UNKNOWN);
        put_number(writer, "limit_bytes", fl_attrs_number(track->attrs, "limit"));
    }
    for (size_t i = 0; i < rows->layout->column_count; i++) {
        const struct fl_column *column = &rows->layout->columns[i];
        int64_t value = fl_rows_values(rows, i)[row];
        if (column->real)
            fl_json_real(&writer->json, column->name, fl_number_to_real(value));
        else
            put_number(writer, column->name, value);
    }
    end_event(writer);
}

/* The jobs of one host would come back as one, so there its processes are added up instead. */
static bool is_wanted(const struct writer *writer, const struct fl_track *track)
{
    const struct fl_run_info *run = writer->facts.run;
    if (fl_track_is(track, "job"))
        return !run->hosts[run->streams[track->stream].host]->next_on_host;
    const struct fl_gpu *gpu = fl_gpu_of(&writer->facts.gpus, track);
    return !fl_track_is(track, "device") || (gpu && fl_is_charted(gpu));
}

static void take_rows(void *context, const struct fl_rows *rows)
{
    struct writer *writer = context;
    const struct fl_recorded_kind *kind = fl_recorded_kind(rows->layout->name);
    for (size_t i = 0; i < rows->count && is_wanted(writer, rows->track); i++) {
        if (kind)
            put_recorded_row(writer, rows, i, kind);
        else if (strcmp(rows->layout->name, fl_device_layout.name) == 0)
            put_gpu_row(writer, rows, i);
        else if (strcmp(rows->layout->name, fl_host_layout.name) == 0)
            take_host_row(writer, rows, i);
    }
}

static void put_scope(struct writer *writer, const struct fl_track *track,
                      const struct fl_scope *scope, const struct fl_span *span)
{
    writer->instance++;
    for (int ends = 0; ends <= (span->duration != FL_UNKNOWN); ends++) {
        begin_event(writer, ends ? "scope_end" : "scope_begin", track,
                    ends ? span->begin + span->duration : span->begin);
        put_text(writer, "name", scope->name);
        put_text(writer, "tag", scope->stage);
        put_number(writer, "scope_depth", span->depth);
        put_number(writer, "scope_instance_id", writer->instance);
        put_time(writer, "ts_start_ns", ends ? span->begin : FL_UNKNOWN);
        put_number(writer, "duration_ns", ends ? span->duration : FL_UNKNOWN);
        end_event(writer);
    }
}

static void take_spans(void *context, const struct fl_spans *spans)
{
    struct writer *writer = context;
    for (const struct fl_span *span = spans->items; span < spans->items + spans->count; span++)
        if (span->begin + span->duration >= writer->extent.since)
            put_scope(writer, spans->track, &spans->scopes[span->scope], span);
}

static void put_dimensions(struct writer *writer, const char *key, const int64_t sizes[static 3])
{
    char text[72];
    snprintf(text, sizeof text, "(%" PRId64 ",%" PRId64 ",%" PRId64 ")", sizes[0], sizes[1],
             sizes[2]);
    put_text(writer, key, sizes[0] == FL_UNKNOWN ? NULL : text);
}

static void take_work(void *context, const struct fl_track *stream, const struct fl_work *work,
                      const char *name, const struct fl_scope *scope)
{
    static const char *const types[FL_WORK_KINDS] = { "kernel_event", "memcpy_event",
                                                      "memset_event", "memory_alloc_event",
                                                      "memory_alloc_event" };
    struct writer *writer = context;
    if (work->begin + work->duration < writer->extent.since)
        return;
    begin_event(writer, types[work->kind], stream, work->begin);
    put_text(writer, "name", name);
    put_digits(writer, "stream_id", fl_attrs_number(stream->attrs, "stream"));
    put_text(writer, "user_scope", scope ? scope->name : NULL);
    put_time(writer, "start_ns", work->begin);
    put_time(writer, "end_ns", work->begin + work->duration);
    put_time(writer, "api_start_ns", work->launched);
    put_number(writer, "duration_ns", work->duration);
    if (work->kind == FL_WORK_KERNEL) {
        put_dimensions(writer, "grid", work->shape.grid);
        put_dimensions(writer, "block", work->shape.block);
        put_number(writer, "num_regs", work->shape.registers);
        put_number(writer, "static_shared_bytes", work->shape.static_shared);
        put_number(writer, "dyn_shared_bytes", work->shape.dynamic_shared);
        fl_json_real(&writer->json, "occupancy", fl_occupancy(&work->shape));
    } else {
        put_number(writer, "bytes", work->bytes);
        put_text(writer, "copy_kind", work->kind == FL_WORK_COPY ? name : NULL);
    }
    if (work->kind >= FL_WORK_ALLOCATION)
        put_number(writer, "memory_op", work->kind == FL_WORK_FREE ? 2 : 1);
    end_event(writer);
}

/* What a scan does not give. */
static void put_track(struct writer *writer, const struct fl_track *track)
{
    if (fl_track_is(track, "host"))
        put_waiting_rows(writer, track);
    for (const struct fl_open_span *open = track->open; open < track->open + track->open_count;
         open++)
        put_scope(writer, track, &open->scope,
                  &(struct fl_span){ open->begin, FL_UNKNOWN, .depth = open->depth });
    if (!fl_track_is(track, "process"))
        return;
    int64_t end = fl_attrs_number(track->attrs, "end");
    begin_event(writer, "init", track,
                fl_max(fl_attrs_number(track->attrs, "start"), fl_run_begin(writer->facts.run)));
    put_text(writer, "command", fl_attrs_text(track->attrs, "command", NULL));
    end_event(writer);
    if (end == FL_UNKNOWN)
        return;
    begin_event(writer, "shutdown", track, end);
    put_number(writer, "exit_code", fl_attrs_number(track->attrs, "exit_code"));
    put_number(writer, "signal", fl_attrs_number(track->attrs, "signal"));
    end_event(writer);
}

static int write_all(struct writer *writer, struct fl_error *error)
{
    const struct fl_run_info *run = writer->facts.run;
    struct fl_visitor visitor = { take_rows, .spans = take_spans, .work = take_work,
                                  .context = writer };
    writer->origin = fl_or(run->wall_origin, 0);
    for (size_t i = 0; i < run->track_count && !writer->app.len; i++)
        if (fl_track_is(run->tracks[i], "job"))
            fl_short_command(&writer->app, fl_attrs_text(run->tracks[i]->attrs, "command", ""),
                             APP_COLUMNS);
    int result = fl_gpufl_choose_extent(writer->facts.reader, &writer->extent, error);
    visitor.resolution = writer->extent.resolution;
    if (!result)
        result = fl_reader_scan(writer->facts.reader, &visitor);
    for (size_t i = 0; !result && i < run->track_count; i++)
        put_track(writer, run->tracks[i]);
    return result;
}

int fl_gpufl_write_events(struct fl_reader *reader, struct fl_buffer *out, struct fl_error *error)
{
    const struct fl_run_info *run = fl_reader_info(reader);
    struct writer writer = { .json = { .out = out, .compact = true },
                             .hosts = calloc(run->stream_count + 1, sizeof *writer.hosts) };
    int result = fl_facts_gather(&writer.facts, reader);
    writer.where = result ? NULL : fl_place_tracks(&writer.facts);
    result = writer.where && writer.hosts ? write_all(&writer, error) : -ENOMEM;
    fl_whereabouts_free(writer.where, run->track_count);
    fl_facts_free(&writer.facts);
    fl_buffer_free(&writer.app);
    for (size_t i = 0; writer.hosts && i < run->stream_count; i++)
        free(writer.hosts[i].waiting);
    free(writer.hosts);
    return result;
}
