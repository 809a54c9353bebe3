/* Takes back the series of a recording, which export.c made into events. */
#include "formats/gpufl/parts.h"
#include "formats/gpufl/viewer.h"
#include "recording/schema.h"

static const struct fl_recorded_kind kinds[] = {
    { "job_sample", "job", &fl_job_layout },
    { "process_sample", "process", &fl_process_layout },
    { "pss_sample", "process", &fl_pss_layout },
    { "heap_sample", "process", &fl_heap_layout },
    { "cgroup_sample", "cgroup", &fl_cgroup_layout },
    { "counter_sample", "counter", &fl_counter_layout },
    { "allocator_sample", "allocator", &fl_allocator_layout },
    { "device_use_sample", "device_use", &fl_device_use_layout },
};

struct row {
    struct fl_gpufl_item item;
    const struct fl_recorded_kind *kind;
    int64_t ordinal, rank, limit, interval;
    int64_t values[FL_PROCESS_COLUMNS]; /* no layout is wider */
};

const struct fl_recorded_kind *fl_recorded_kind(const char *name)
{
    for (const struct fl_recorded_kind *kind = kinds; kind < kinds + FL_COUNT(kinds); kind++)
        if (strcmp(kind->type, name) == 0 || strcmp(kind->layout->name, name) == 0)
            return kind;
    return NULL;
}

void fl_gpufl_take_recorded(struct fl_gpufl_log *log, const struct fl_gpufl_event *event)
{
    const struct fl_recorded_kind *kind = fl_recorded_kind(log->type);
    int64_t time = fl_gpufl_time(log, event, GPUFL_TIME);
    struct row *row = kind && time != FL_UNKNOWN
                          ? fl_gpufl_add(log, GPUFL_RECORDED_ROWS, sizeof *row, time, false)
                          : NULL;
    if (!row)
        return;
    row->item.name = fl_gpufl_name_of(log, event->fields.at[GPUFL_NAME]);
    row->kind = kind;
    row->ordinal = fl_gpufl_count(log, &event->fields, GPUFL_DEVICE);
    row->rank = fl_json_as_integer(fl_json_member(event->record, "rank"));
    row->interval = fl_json_as_integer(fl_json_member(event->record, "interval_ns"));
    row->limit = fl_json_as_integer(fl_json_member(event->record, "limit_bytes"));
    for (size_t i = 0; i < kind->layout->column_count; i++) {
        const struct fl_column *column = &kind->layout->columns[i];
        const struct fl_json_value *value = fl_json_member(event->record, column->name);
        row->values[i] =
            column->real ? fl_real_to_number(fl_json_as_real(value)) : fl_json_as_integer(value);
    }
}

static uint32_t add_track(struct fl_gpufl_log *log, const struct row *row)
{
    const struct fl_gpufl_session *session = &log->sessions[row->item.session];
    const char *kind = row->kind->track, *name = fl_gpufl_text(log, row->item.name);
    if (strcmp(kind, "job") == 0) {
        fl_import_annotate(
            log->import, session->job,
            FL_ATTRS(FL_NUMBER("limit", row->limit), FL_NUMBER("interval", row->interval)));
        return session->job;
    }
    if (strcmp(kind, "cgroup") == 0)
        return fl_import_track(log->import, kind, fl_import_parent(log->import, session->job),
                               FL_ATTRS(FL_TEXT("path", name)));
    fl_import_annotate(log->import, session->process, FL_ATTRS(FL_NUMBER("rank", row->rank)));
    if (strcmp(kind, "process") == 0)
        return session->process;
    return fl_import_track(log->import, kind, session->process,
                           FL_ATTRS(FL_TEXT("name", name), FL_NUMBER("ordinal", row->ordinal)));
}

void fl_gpufl_give_recorded(struct fl_gpufl_log *log)
{
    struct fl_gpufl_map tracks = { 0 };
    GPUFL_EACH(struct row, row, &log->lists[GPUFL_RECORDED_ROWS])
    {
        const int64_t key[] = { row->item.session, row->kind - kinds, row->item.name,
                                row->ordinal };
        uint32_t *track = fl_gpufl_value(log, &tracks, key, sizeof key, sizeof *track);
        if (!track)
            break;
        *track = *track ? *track : add_track(log, row);
        fl_import_row(log->import, *track, row->kind->layout, row->item.time, row->values);
    }
    fl_gpufl_map_free(&tracks);
}
