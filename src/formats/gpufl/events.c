/* Hands each record, or each row of a batch, to the part that knows its type. */
#include <inttypes.h>
#include <string.h>

#include "formats/gpufl/parts.h"

enum {
    MOST_COLUMNS = 256,
    TYPES_NAMED = 12,
};

static void take_boundary(struct fl_gpufl_log *log, const struct fl_gpufl_event *event)
{
    fl_gpufl_time(log, event, GPUFL_TIME);
}

#define TYPE(name, take, batched)                                                                  \
    {                                                                                              \
        name, sizeof(name) - 1, take, batched                                                      \
    }
static const struct type {
    const char *name;
    size_t len;
    fl_gpufl_taker *take;
    bool batched;
} types[] = {
    TYPE("kernel_event", fl_gpufl_take_kernel, false),
    TYPE("kernel_detail", fl_gpufl_take_kernel_detail, false),
    TYPE("scope_begin", fl_gpufl_take_scope_begin, false),
    TYPE("scope_start", fl_gpufl_take_scope_begin, false),
    TYPE("scope_end", fl_gpufl_take_scope_end, false),
    TYPE("system_sample", fl_gpufl_take_sample, false),
    TYPE("scope_sample", fl_gpufl_take_sample, false),
    TYPE("system_start", fl_gpufl_take_sample, false),
    TYPE("system_stop", fl_gpufl_take_sample, false),
    TYPE("kernel_start", fl_gpufl_take_kernel_start, false),
    TYPE("kernel_end", fl_gpufl_take_kernel_end, false),
    TYPE("memcpy_event", fl_gpufl_take_copy, false),
    TYPE("memset_event", fl_gpufl_take_memset, false),
    TYPE("memory_alloc_event", fl_gpufl_take_allocation, false),
    TYPE("nvtx_marker_event", fl_gpufl_take_range, false),
    TYPE("profile_sample", fl_gpufl_take_gpu_sample, false),
    TYPE("init", fl_gpufl_take_start, false),
    TYPE("job_start", fl_gpufl_take_start, false),
    TYPE("shutdown", fl_gpufl_take_shutdown, false),
    TYPE("segment_start", take_boundary, false),
    TYPE("segment_end", take_boundary, false),
    TYPE("run_end", fl_gpufl_take_shutdown, false),
    TYPE("dictionary_update", fl_gpufl_take_dictionaries, false),
    TYPE("scope_event", fl_gpufl_take_scope_row, false),
    TYPE("device_metric_sample", fl_gpufl_take_gpu_row, false),
    TYPE("host_metric_sample", fl_gpufl_take_host_row, false),
    TYPE("kernel_event_batch", fl_gpufl_take_kernel, true),
    TYPE("memcpy_event_batch", fl_gpufl_take_copy, true),
    TYPE("memory_alloc_event_batch", fl_gpufl_take_allocation, true),
    TYPE("scope_event_batch", fl_gpufl_take_scope_row, true),
    TYPE("device_metric_batch", fl_gpufl_take_gpu_row, true),
    TYPE("host_metric_batch", fl_gpufl_take_host_row, true),
    TYPE("profile_sample_batch", fl_gpufl_take_gpu_sample, true),
};

static const struct type *type_named(const struct fl_json_value *name)
{
    for (const struct type *type = types; type < types + FL_COUNT(types); type++)
        if (type->len == name->len && memcmp(type->name, name->text, type->len) == 0)
            return type;
    return NULL;
}

bool fl_gpufl_is_event(const struct fl_json_value *record)
{
    const struct fl_json_value *type = fl_json_member(record, "type");
    return fl_json_as_text(type) && type_named(type) &&
           (fl_json_member(record, "session_id") || fl_json_member(record, "ts_ns") ||
            (fl_json_member(record, "pid") && fl_json_member(record, "app")));
}

static bool is_array(const struct fl_json_value *value)
{
    return value && value->type == FL_JSON_ARRAY;
}

static void take_rows(struct fl_gpufl_log *log, const struct fl_gpufl_event *batch, int64_t base,
                      const enum fl_gpufl_key *keys, fl_gpufl_taker *take)
{
    struct fl_gpufl_event event = { .record = batch->record };
    size_t columns = batch->fields.at[GPUFL_COLUMNS]->len, number = 0;
    FL_EACH_MEMBER(row, batch->fields.at[GPUFL_ROWS])
    {
        number++;
        if (!is_array(row) || row->len != columns) {
            fl_import_skip(log->import, log->path, log->line,
                           "row %zu of %s does not have its %zu columns", number, log->type,
                           columns);
            continue;
        }
        const enum fl_gpufl_key *key = keys;
        FL_EACH_MEMBER(cell, row)
        event.fields.at[*key++] = cell;
        /* It is negative if the batch's first row is not its earliest. */
        int64_t offset = fl_json_as_integer(event.fields.at[GPUFL_OFFSET]);
        if (offset == FL_UNKNOWN || __builtin_add_overflow(base, offset, &event.row_time))
            fl_gpufl_refuse(log, "has a row without", GPUFL_OFFSET);
        else
            take(log, &event);
    }
}

static void take_batch(struct fl_gpufl_log *log, const struct fl_gpufl_event *batch,
                       fl_gpufl_taker *take)
{
    const struct fl_json_value *columns = batch->fields.at[GPUFL_COLUMNS];
    int64_t base = fl_gpufl_count(log, &batch->fields, GPUFL_BASE_TIME);
    if (base == FL_UNKNOWN) {
        fl_gpufl_refuse(log, "has no", GPUFL_BASE_TIME);
    } else if (!is_array(columns) || columns->len > MOST_COLUMNS) {
        fl_gpufl_refuse(log, is_array(columns) ? "has over 256" : "has no", GPUFL_COLUMNS);
    } else if (!is_array(batch->fields.at[GPUFL_ROWS])) {
        fl_gpufl_refuse(log, "has no", GPUFL_ROWS);
    } else {
        enum fl_gpufl_key keys[MOST_COLUMNS] = { 0 }, *key = keys;
        FL_EACH_MEMBER(column, columns)
        *key++ = fl_json_as_text(column) ? fl_gpufl_key(&log->keys, column->text, column->len)
                                         : GPUFL_OTHER;
        take_rows(log, batch, base, keys, take);
    }
}

void fl_gpufl_take_record(struct fl_gpufl_log *log, const struct fl_json_value *record)
{
    struct fl_gpufl_event event;
    event.record = record;
    event.row_time = FL_UNKNOWN;
    fl_gpufl_find_fields(&log->keys, record, &event.fields);
    if (!(log->type = fl_json_as_text(event.fields.at[GPUFL_TYPE])) || !*log->type) {
        fl_import_skip(log->import, log->path, log->line, "it has no type");
        return;
    }
    const struct type *type = type_named(event.fields.at[GPUFL_TYPE]);
    if (!fl_gpufl_enter_session(log, &event, type && type->take == fl_gpufl_take_start))
        return;
    if (!type && log->is_table)
        fl_gpufl_take_recorded(log, &event);
    else if (!type)
        fl_gpufl_pass_over(log, log->type);
    else if (type->batched)
        take_batch(log, &event, type->take);
    else
        type->take(log, &event);
}

struct passed_over {
    uint32_t session, what;
    uint64_t count;
};

void fl_gpufl_pass_over(struct fl_gpufl_log *log, const char *what)
{
    const uint32_t key[] = { log->session, fl_gpufl_name(log, what, strlen(what)) };
    struct passed_over *passed = fl_gpufl_value(log, &log->unkept, key, sizeof key, sizeof *passed);
    if (passed)
        *passed = (struct passed_over){ key[0], key[1], passed->count + 1 };
}

void fl_gpufl_note_passed_over(struct fl_gpufl_log *log)
{
    struct passed_over named[TYPES_NAMED + 1] = { 0 }; /* the last is all the others */
    for (size_t i = 0; i < log->unkept.keys.count; i++) {
        const struct passed_over *passed = (struct passed_over *)log->unkept.values + i;
        const struct fl_gpufl_session *session = &log->sessions[passed->session];
        if (!session->process && session->first != FL_UNKNOWN)
            continue; /* it is another run's */
        size_t at = 0;
        while (at < TYPES_NAMED && named[at].count && named[at].what != passed->what)
            at++;
        named[at].what = at < TYPES_NAMED ? passed->what : 0;
        named[at].count += passed->count;
    }
    struct fl_buffer text = { 0 };
    for (size_t i = 0; i < FL_COUNT(named) && named[i].count; i++)
        fl_buffer_printf(&text, "%s%" PRIu64 " %.40s", i ? ", " : "", named[i].count,
                         named[i].what ? fl_gpufl_text(log, named[i].what) : "of other types");
    if (text.len)
        fl_import_note(log->import, "left out gpufl's events that floodline has no place for: %s",
                       text.data);
    fl_buffer_free(&text);
}
