#include "formats/stormlog/track_records.h"

#include <inttypes.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "formats/stormlog/record.h"
#include "formats/stormlog/record_keys.h"
#include "formats/tables/table.h"

static const char *name_of(enum key key)
{
    return fl_stormlog_keys[key].name;
}

static void put_number(struct fl_buffer *out, int64_t number)
{
    if (number != FL_UNKNOWN)
        fl_put_cell_number(out, (struct fl_cell){ .number = number });
    fl_buffer_byte(out, ',');
}

static void put_text(struct fl_buffer *out, const char *text)
{
    if (text)
        fl_put_csv_text(out, text);
    fl_buffer_byte(out, ',');
}

static void end_row(struct fl_buffer *out)
{
    if (!out->failed)
        out->data[out->len - 1] = '\n';
}

/* From after the opening quote. Returns the closing one. */
static const char *put_python_string(struct fl_buffer *out, const char *at)
{
    fl_buffer_byte(out, '\'');
    for (; *at && *at != '"'; at++) {
        if (*at == '\'' || (*at == '\\' && *++at != '"'))
            fl_buffer_byte(out, '\\');
        fl_buffer_byte(out, *at);
    }
    fl_buffer_byte(out, '\'');
    return at;
}

/* Users read this column with ast.literal_eval. */
static void put_python_literal(struct fl_buffer *out, const char *json)
{
    for (const char *at = json; *at; at++) {
        if (*at == '"') {
            at = put_python_string(out, at + 1);
        } else if (*at == 't' || *at == 'f' || *at == 'n') {
            const char *word = *at == 't' ? "True" : *at == 'f' ? "False" : "None";
            fl_buffer_puts(out, word);
            at += strlen(word) - 1;
        } else if (*at == ',' || *at == ':') {
            fl_buffer_byte(out, *at);
            fl_buffer_byte(out, ' ');
        } else if (*at != ' ' && *at != '\n') {
            fl_buffer_byte(out, *at);
        }
    }
}

void fl_put_event_headings(struct fl_buffer *out)
{
    for (enum key key = VERSION; key <= METADATA; key++)
        put_text(out, name_of(key));
    end_row(out);
}

void fl_put_event_row(struct fl_buffer *out, const struct fl_stormlog_event *event,
                      const char *metadata, struct fl_buffer *scratch)
{
    const struct fl_stormlog_origin *origin = &event->origin;
    put_number(out, fl_max(origin->numbers.version, 3));
    put_text(out, origin->session);
    put_number(out, event->time);
    put_text(out, event->type);
    put_text(out, origin->collector);
    put_number(out, origin->numbers.interval_ms);
    put_number(out, origin->numbers.pid);
    put_text(out, origin->host);
    put_text(out, origin->job);
    put_number(out, origin->numbers.rank);
    put_number(out, origin->numbers.local_rank);
    put_number(out, origin->numbers.world_size);
    put_number(out, origin->numbers.device);
    for (size_t i = 0; i < FL_TELEMETRY_COUNTERS; i++)
        put_number(out, event->counters[i]);
    put_text(out, event->context);
    fl_buffer_clear(scratch);
    put_python_literal(scratch, metadata);
    put_text(out, fl_buffer_text(scratch));
    out->failed |= scratch->failed;
    end_row(out);
}

static void put_timestamp(struct fl_buffer *out, int64_t time)
{
    fl_buffer_printf(out, "%" PRId64 ".%06" PRId64, time / FL_SECOND,
                     time % FL_SECOND / FL_MICROSECOND);
}

/* A snapshot has no nulls. Where no allocator is seen, all that is held counts as active. */
static int64_t active_of(const struct fl_stormlog_event *sample)
{
    return fl_or(sample->counters[FL_TELEMETRY_ACTIVE], sample->counters[FL_TELEMETRY_ALLOCATED]);
}

void fl_put_snapshot_headings(struct fl_buffer *out)
{
    put_text(out, name_of(TIMESTAMP));
    for (enum key key = OPERATION; key <= INACTIVE_MEMORY; key++)
        put_text(out, name_of(key));
    put_text(out, name_of(DEVICE));
    end_row(out);
}

void fl_put_snapshot_row(struct fl_buffer *out, const struct fl_stormlog_event *sample)
{
    put_timestamp(out, sample->time);
    fl_buffer_puts(out, ",monitor,");
    put_number(out, sample->counters[FL_TELEMETRY_ALLOCATED]);
    put_number(out, sample->counters[FL_TELEMETRY_RESERVED]);
    put_number(out, active_of(sample));
    put_number(out, fl_or(sample->counters[FL_TELEMETRY_INACTIVE], 0));
    put_number(out, sample->origin.numbers.device);
    end_row(out);
}

void fl_put_snapshot_object(struct fl_buffer *out, const struct fl_stormlog_event *sample,
                            const struct fl_tallied_rank *rank)
{
    const int64_t *counters = sample->counters;
    int64_t device = sample->origin.numbers.device;
    const struct {
        enum key key;
        int64_t value;
    } figures[] = {
        { ALLOCATED_MEMORY, counters[FL_TELEMETRY_ALLOCATED] },
        { RESERVED_MEMORY, counters[FL_TELEMETRY_RESERVED] },
        { MAX_ALLOCATED, rank->peak },
        { MAX_RESERVED, rank->peak_reserved },
        { ACTIVE_MEMORY, active_of(sample) },
        { INACTIVE_MEMORY, counters[FL_TELEMETRY_INACTIVE] },
        { CPU_MEMORY,
          device == FL_STORMLOG_CPU ? counters[FL_TELEMETRY_ALLOCATED] : rank->host_memory },
        { DEVICE, device },
    };
    fl_buffer_printf(out, "{\"%s\": ", name_of(TIMESTAMP));
    put_timestamp(out, sample->time);
    for (size_t i = 0; i < FL_COUNT(figures); i++)
        fl_buffer_printf(out, ", \"%s\": %" PRId64, name_of(figures[i].key),
                         fl_or(figures[i].value, 0));
    fl_buffer_printf(out, ", \"%s\": \"monitor\", \"%s\": null}", name_of(OPERATION),
                     name_of(STACK_TRACE));
}
