#include "views/moose/row.h"

#include <inttypes.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"

static const struct fl_column columns[FL_MOOSE_COLUMNS] = {
    [FL_MOOSE_TOTAL] = { "all_hosts", "bytes", false, false },
    [FL_MOOSE_MEMORY] = { "this_host", "bytes", false, false },
    [FL_MOOSE_ROW] = { "row", "count", false, false },
};
const struct fl_layout fl_moose_layout = { "memory_logger", columns, FL_MOOSE_COLUMNS };

static void put_field(struct fl_buffer *out, struct fl_moose_text text)
{
    bool quoted = false;
    for (size_t i = 0; i < text.len && !quoted; i++)
        quoted = text.data[i] && strchr(",|\\\r\n", text.data[i]);
    fl_buffer_puts(out, quoted ? ",|" : ",");
    while (text.len) {
        const char *bar = memchr(text.data, '|', text.len);
        size_t len = bar ? (size_t)(bar - text.data) + 1 : text.len;
        fl_buffer_append(out, text.data, len);
        fl_buffer_puts(out, bar ? "|" : "");
        text = (struct fl_moose_text){ text.data + len, text.len - len };
    }
    fl_buffer_puts(out, quoted ? "|" : "");
}

void fl_moose_put_row(struct fl_buffer *out, const struct fl_moose_row *row)
{
    int64_t time = fl_max(row->time, 0);
    fl_buffer_printf(out, "%" PRId64 ".%06" PRId64 ",%" PRId64, time / FL_SECOND,
                     time % FL_SECOND / FL_MICROSECOND, row->total / FL_KIB);
    put_field(out, row->output);
    put_field(out, row->backtrace);
    put_field(out, row->host);
    fl_buffer_printf(out, ",%" PRId64 "\r\n", row->memory / FL_KIB);
}

static void put_call(struct fl_buffer *out, size_t number, const struct fl_frame *frame,
                     const struct fl_location *location)
{
    fl_buffer_printf(out, "#%-2zu ", number);
    if (frame->module)
        fl_buffer_printf(out, "0x%016" PRIx64 " in ", frame->offset);
    fl_buffer_printf(out, "%s ()", *location->function ? location->function : "??");
    if (*location->file && location->line)
        fl_buffer_printf(out, " at %s:%" PRIu32, location->file, location->line);
    else if (frame->module && *frame->module->path)
        fl_buffer_printf(out, " from %s", frame->module->path);
    fl_buffer_byte(out, '\n');
}

void fl_backtrace_put(struct fl_buffer *out, const struct fl_stack *stack)
{
    for (size_t number = 0; stack; stack = stack->caller) {
        const struct fl_frame *frame = stack->frame;
        if (!frame->location_count)
            put_call(out, number++, frame, &(struct fl_location){ "", "", 0 });
        for (size_t i = 0; i < frame->location_count; i++)
            put_call(out, number++, frame, &frame->locations[i]);
    }
}
