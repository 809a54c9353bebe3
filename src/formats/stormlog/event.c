#include "formats/stormlog/event.h"

#include "base/array.h"
#include "formats/stormlog/record.h"
#include "formats/stormlog/record_keys.h"
#include "formats/tables/table.h"

static void put_key(struct fl_buffer *out, enum key key)
{
    fl_buffer_puts(out, key == VERSION ? "{\"" : ", \"");
    fl_buffer_puts(out, fl_stormlog_keys[key].name);
    fl_buffer_puts(out, "\": ");
}

static void put_number(struct fl_buffer *out, enum key key, int64_t number)
{
    put_key(out, key);
    if (number == FL_UNKNOWN)
        fl_buffer_puts(out, "null");
    else
        fl_put_cell_number(out, (struct fl_cell){ .number = number });
}

static void put_text(struct fl_buffer *out, enum key key, const char *text)
{
    put_key(out, key);
    if (text)
        fl_text_for_json(out, text);
    else
        fl_buffer_puts(out, "null");
}

void fl_put_stormlog_event(struct fl_buffer *out, const struct fl_stormlog_event *event,
                           const char *metadata)
{
    const struct fl_stormlog_origin *origin = &event->origin;
    /* Version 4 may have nulls where 3 may not. */
    put_number(out, VERSION, fl_max(origin->numbers.version, 3));
    put_text(out, SESSION, origin->session);
    put_number(out, TIME, fl_max(event->time, 0));
    put_text(out, TYPE, event->type);
    put_text(out, COLLECTOR, origin->collector);
    put_number(out, INTERVAL, origin->numbers.interval_ms);
    put_number(out, PID, origin->numbers.pid);
    put_text(out, HOST, origin->host);
    put_text(out, JOB, origin->job);
    put_number(out, RANK, origin->numbers.rank);
    put_number(out, LOCAL_RANK, origin->numbers.local_rank);
    put_number(out, WORLD_SIZE, origin->numbers.world_size);
    put_number(out, DEVICE, origin->numbers.device);
    for (enum key key = ALLOCATED; key <= TOTAL; key++)
        put_number(out, key, event->counters[key - ALLOCATED]);
    put_text(out, CONTEXT, event->context);
    put_key(out, METADATA);
    fl_buffer_puts(out, metadata);
    fl_buffer_byte(out, '}');
}
