#include "recording/definitions.h"

#include <errno.h>

#include "recording/block.h"
#include "recording/open_spans.h"

enum record_type {
    RECORD_LAYOUT = 1,
    RECORD_TRACK,
    RECORD_LOST,
    RECORD_CLOCK = 8,
    RECORD_OPEN_SPANS,
    RECORD_UNREADABLE,
    RECORD_TOTALLED,
};

enum {
    COLUMN_COUNTER = 1,
    COLUMN_REAL = 2,
    TRACK_RETIRED = 1,
    SPLIT_SIZE = 128 << 10,
};

struct drafter {
    struct fl_buffer *drafts;
    struct fl_buffer record;
    size_t start;
    bool open;
};

static void close_block(struct drafter *drafter)
{
    if (drafter->open)
        fl_draft_end(drafter->drafts, drafter->start, fl_block_of(FL_BLOCK_DEFINITIONS));
    drafter->open = false;
}

static void end_record(struct drafter *drafter, enum record_type type)
{
    struct fl_buffer *drafts = drafter->drafts;
    if (!drafter->open)
        drafter->start = fl_draft_begin(drafts);
    drafter->open = true;
    drafts->failed |= drafter->record.failed;
    fl_put_unsigned(drafts, type);
    fl_put_unsigned(drafts, drafter->record.len);
    fl_buffer_append(drafts, drafter->record.data, drafter->record.len);
    fl_buffer_clear(&drafter->record);
    if (drafts->len - drafter->start >= SPLIT_SIZE)
        close_block(drafter);
}

static void put_layout(struct fl_buffer *out, size_t id, const struct fl_layout *layout)
{
    fl_put_unsigned(out, id);
    fl_put_text(out, layout->name);
    fl_put_unsigned(out, layout->column_count);
    for (size_t i = 0; i < layout->column_count; i++) {
        fl_put_text(out, layout->columns[i].name);
        fl_put_text(out, layout->columns[i].unit);
        fl_put_unsigned(out, (layout->columns[i].counter ? COLUMN_COUNTER : 0) |
                                 (layout->columns[i].real ? COLUMN_REAL : 0));
    }
}

static void put_track(struct fl_buffer *out, const struct fl_entry *entry, uint64_t since)
{
    fl_put_unsigned(out, entry->track.id);
    fl_put_unsigned(out, entry->track.parent);
    fl_put_text(out, entry->track.kind);
    fl_put_unsigned(out, entry->retired ? TRACK_RETIRED : 0);
    if (entry->retired)
        fl_put_signed(out, entry->importance);
    size_t changed = 0;
    for (size_t i = 0; i < entry->track.attrs.count; i++)
        changed += entry->attr_stamps[i] >= since;
    fl_put_unsigned(out, changed);
    for (size_t i = 0; i < entry->track.attrs.count; i++)
        if (entry->attr_stamps[i] >= since)
            fl_put_attr(out, &entry->attrs[i]);
}

size_t fl_definitions_draft(const struct fl_catalog *catalog, uint64_t since,
                            struct fl_buffer *drafts)
{
    struct drafter drafter = { .drafts = drafts };
    size_t open_bytes = 0;
    if (catalog->lost && catalog->lost_stamp >= since) {
        fl_put_unsigned(&drafter.record, catalog->lost);
        end_record(&drafter, RECORD_LOST);
    }
    if (catalog->unreadable) {
        fl_put_unsigned(&drafter.record, catalog->unreadable);
        end_record(&drafter, RECORD_UNREADABLE);
    }
    if (catalog->totalled && catalog->totalled_stamp >= since) {
        fl_put_unsigned(&drafter.record, catalog->totalled);
        fl_put_unsigned(&drafter.record, catalog->released);
        end_record(&drafter, RECORD_TOTALLED);
    }
    for (size_t source = 0; source < FL_CLOCK_SOURCES; source++) {
        if (catalog->clocks[source] && catalog->clocks[source]->stamp >= since) {
            fl_put_unsigned(&drafter.record, source);
            fl_clock_log_put(&drafter.record, catalog->clocks[source]);
            end_record(&drafter, RECORD_CLOCK);
        }
    }
    for (size_t id = 0; id < catalog->layout_count; id++) {
        if (catalog->layouts[id].layout && catalog->layouts[id].stamp >= since) {
            put_layout(&drafter.record, id, catalog->layouts[id].layout);
            end_record(&drafter, RECORD_LAYOUT);
        }
    }
    for (size_t i = 0; i < catalog->count; i++) {
        const struct fl_entry *entry = catalog->entries[i];
        if (entry->stamp >= since) {
            put_track(&drafter.record, entry, since);
            end_record(&drafter, RECORD_TRACK);
        }
        if (entry->open.len && entry->open_stamp >= since) {
            fl_put_unsigned(&drafter.record, entry->track.id);
            fl_buffer_append(&drafter.record, entry->open.data, entry->open.len);
            end_record(&drafter, RECORD_OPEN_SPANS);
            open_bytes += entry->open.len;
        }
    }
    close_block(&drafter);
    fl_buffer_free(&drafter.record);
    return drafts->failed ? 0 : open_bytes;
}

static int apply_layout(struct fl_catalog *catalog, struct fl_cursor *in)
{
    struct fl_column columns[FL_MAX_COLUMNS];
    uint32_t id = fl_get_at_most(in, FL_MAX_LAYOUTS - 1);
    struct fl_layout layout = { .name = fl_get_text(in), .columns = columns };
    layout.column_count = fl_get_at_most(in, FL_MAX_COLUMNS);
    for (size_t i = 0; i < layout.column_count; i++) {
        columns[i].name = fl_get_text(in);
        columns[i].unit = fl_get_text(in);
        uint64_t flags = fl_get_unsigned(in);
        columns[i].counter = flags & COLUMN_COUNTER;
        columns[i].real = flags & COLUMN_REAL;
    }
    return in->failed ? -EBADMSG : fl_catalog_add_layout(catalog, id, &layout);
}

static int apply_track(struct fl_catalog *catalog, struct fl_cursor *in)
{
    struct fl_attr items[FL_MAX_ATTRS];
    uint32_t id = fl_get_at_most(in, UINT32_MAX);
    uint32_t parent = fl_get_at_most(in, UINT32_MAX);
    const char *kind = fl_get_text(in);
    bool retired = fl_get_unsigned(in) & TRACK_RETIRED;
    int64_t importance = retired ? fl_get_signed(in) : 0;
    struct fl_attrs attrs = fl_get_attrs(in, items, 0);
    struct fl_entry *entry = fl_catalog_find(catalog, id);
    /* Parents come first, so no walk up the tree can loop. */
    if (in->failed || parent >= id || (!entry && catalog->count >= FL_MAX_TRACKS))
        return -EBADMSG;
    if (!entry)
        entry = fl_catalog_add(catalog, id, parent, kind);
    if (!entry)
        return -ENOMEM;
    if (retired)
        fl_catalog_retire(catalog, entry, importance);
    return fl_catalog_annotate(catalog, entry, attrs);
}

static int apply_open_spans(struct fl_catalog *catalog, struct fl_cursor *in)
{
    struct fl_entry *entry = fl_catalog_find(catalog, fl_get_at_most(in, UINT32_MAX));
    if (in->failed)
        return -EBADMSG;
    return entry ? fl_open_spans_apply(catalog, entry, *in) : 0;
}

static int apply_clock(struct fl_catalog *catalog, struct fl_cursor *in)
{
    uint64_t source = fl_get_unsigned(in);
    if (source >= FL_CLOCK_SOURCES)
        return 0;
    struct fl_clock_log *log = fl_catalog_clock(catalog, (enum fl_clock_source)source);
    return log ? fl_clock_log_get(in, log) : -ENOMEM;
}

static int apply_count(uint64_t *largest, struct fl_cursor *in)
{
    uint64_t count = fl_get_unsigned(in);
    if (count > *largest)
        *largest = count;
    return in->failed ? -EBADMSG : 0;
}

static int apply_totalled(struct fl_catalog *catalog, struct fl_cursor *in)
{
    int result = apply_count(&catalog->totalled, in);
    return result ? result : apply_count(&catalog->released, in);
}

int fl_definitions_apply(struct fl_catalog *catalog, struct fl_cursor in)
{
    int result = 0;
    while (in.left && !result) {
        uint64_t type = fl_get_unsigned(&in);
        struct fl_cursor record = fl_get_bytes(&in, fl_get_at_most(&in, FL_MAX_PAYLOAD));
        if (record.failed)
            result = -EBADMSG;
        else if (type == RECORD_LAYOUT)
            result = apply_layout(catalog, &record);
        else if (type == RECORD_TRACK)
            result = apply_track(catalog, &record);
        else if (type == RECORD_LOST)
            result = apply_count(&catalog->lost, &record);
        else if (type == RECORD_CLOCK)
            result = apply_clock(catalog, &record);
        else if (type == RECORD_OPEN_SPANS)
            result = apply_open_spans(catalog, &record);
        else if (type == RECORD_UNREADABLE)
            result = apply_count(&catalog->unreadable, &record);
        else if (type == RECORD_TOTALLED)
            result = apply_totalled(catalog, &record);
    }
    return result;
}
