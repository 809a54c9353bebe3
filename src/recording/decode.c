#include "recording/decode.h"

#include <errno.h>
#include <stdlib.h>

#include "base/array.h"
#include "recording/column_reader.h"

void fl_decoder_free(struct fl_decoder *decoder)
{
    free(decoder->cells);
}

bool fl_decoder_wants(const struct fl_decoder *decoder, uint8_t kind)
{
    return ((kind == FL_BLOCK_ROWS || kind == FL_BLOCK_CARRIED) && decoder->rows) ||
           (kind == FL_BLOCK_MARKS && decoder->mark) || (kind == FL_BLOCK_LINES && decoder->line);
}

struct group {
    uint32_t track, layout_id;
    size_t rows, columns;
};

static bool shift_times(int64_t *times, const int64_t *stored, size_t count, int64_t shift)
{
    int64_t before = -FL_MAX_TIME;
    bool fell = false;
    for (size_t i = 0; i < count; i++) {
        fell |= stored[i] < before;
        before = stored[i];
        times[i] = (int64_t)((uint64_t)before + (uint64_t)shift);
    }
    return !fell && before <= FL_MAX_TIME;
}

static int deliver_group(struct fl_decoder *decoder, struct group group,
                         struct fl_column_reader *columns, bool carried)
{
    struct fl_entry *entry = fl_catalog_find(decoder->catalog, group.track);
    const struct fl_layout *layout = fl_catalog_layout(decoder->catalog, group.layout_id);
    if (!entry || !layout ||
        (decoder->takes_rows && !decoder->takes_rows(decoder->context, &entry->track, layout)))
        return 0;
    /* A column may be relative to the times as they were stored, so those stay as they are. */
    int64_t *times = decoder->cells + group.rows * (group.columns + 1);
    if (layout->column_count != group.columns ||
        !shift_times(times, fl_columns_get(columns, 0), group.rows, decoder->shift))
        return -EBADMSG;
    struct fl_table *table = fl_catalog_table(decoder->catalog, entry, group.layout_id);
    if (!table)
        return -ENOMEM;
    if (carried && times[0] <= table->latest)
        return 0;
    if (times[0] < table->latest)
        return -EBADMSG;
    if (!decoder->aside)
        table->latest = times[group.rows - 1];
    struct fl_rows rows = { &entry->track, layout, group.rows, times, NULL, columns };
    decoder->rows(decoder->context, table, &rows);
    return columns->failed ? -EBADMSG : 0;
}

static int decode_rows(struct fl_decoder *decoder, struct fl_cursor *in, bool carried)
{
    struct fl_column_reader columns;
    size_t cells_in_block = 0;
    int result = 0;
    while (in->left && !result) {
        struct group group;
        group.track = fl_get_at_most(in, UINT32_MAX);
        group.layout_id = fl_get_at_most(in, FL_MAX_LAYOUTS - 1);
        group.rows = fl_get_at_most(in, FL_MAX_CELLS);
        group.columns = fl_get_at_most(in, FL_MAX_COLUMNS);
        size_t cells = group.rows * (group.columns + 1);
        cells_in_block += cells;
        if (in->failed || !cells || cells_in_block > FL_MAX_CELLS)
            return -EBADMSG;
        if (!FL_RESERVE(decoder->cells, decoder->cell_capacity, cells + group.rows))
            return -ENOMEM;
        fl_columns_locate(&columns, in, decoder->cells, group.rows, group.columns + 1);
        result = in->failed ? -EBADMSG : deliver_group(decoder, group, &columns, carried);
    }
    return result;
}

static void decode_mark(struct fl_decoder *decoder, struct fl_cursor *in, struct fl_entry *entry,
                        int64_t time)
{
    struct fl_attr items[FL_MAX_ATTRS];
    const char *name = fl_get_text(in);
    struct fl_attrs attrs = fl_get_attrs(in, items, decoder->shift);
    if (entry && !in->failed)
        decoder->mark(decoder->context, entry,
                      &(struct fl_mark){ &entry->track, time, name, attrs });
}

static void decode_line(struct fl_decoder *decoder, struct fl_cursor *in, struct fl_entry *entry,
                        int64_t time, bool unfinished)
{
    const char *text = fl_get_text(in);
    if (entry && !in->failed)
        decoder->line(decoder->context, entry, &(struct fl_line){ &entry->track, time, text },
                      unfinished);
}

static int decode_notes(struct fl_decoder *decoder, uint8_t kind, struct fl_cursor *in)
{
    int64_t time = 0;
    while (in->left) {
        uint64_t tag = fl_get_unsigned(in);
        if (__builtin_add_overflow(time, fl_get_signed(in), &time) || time != fl_clamp_time(time) ||
            tag >> 1 > UINT32_MAX)
            return -EBADMSG;
        struct fl_entry *entry = fl_catalog_find(decoder->catalog, (uint32_t)(tag >> 1));
        if (kind == FL_BLOCK_MARKS)
            decode_mark(decoder, in, entry, time + decoder->shift);
        else
            decode_line(decoder, in, entry, time + decoder->shift, tag & 1);
    }
    return in->failed ? -EBADMSG : 0;
}

int fl_decode(struct fl_decoder *decoder, uint8_t kind, struct fl_cursor in)
{
    if (kind == FL_BLOCK_MARKS || kind == FL_BLOCK_LINES)
        return decode_notes(decoder, kind, &in);
    return decode_rows(decoder, &in, kind == FL_BLOCK_CARRIED);
}
